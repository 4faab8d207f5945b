//! The files that were deleted or pruned, and can still be restored.

use std::collections::BTreeMap;

use askama::Template;

use model::access::Role;
use model::api::Activity;
use model::channel::Channel;
use model::refusal::Result;
use model::release::entry::Entry;
use model::time::Moment;
use services::index::Reading;
use services::reports::REMOVED_PER_PAGE;

use crate::visit::{Visit, render};
use model::release::binaries::Inspected;
use serving::Response;

#[derive(Template)]
#[template(path = "removed.html")]
pub struct RemovedPage<'a> {
    pub visit: &'a Visit,
    pub channel: &'a Channel,
    /// For the page of one release that lists nothing: its project and version.
    pub release: Option<(&'a str, String)>,
    pub removals: Vec<Removal>,
    /// What has happened to that release.
    pub events: Vec<Activity>,
    pub next_page: Option<usize>,
}

/// The files of one release that one action has removed.
pub struct Removal {
    pub project: String,
    pub version: String,
    pub state: String,
    pub at: Moment,
    /// Who did that, and why.
    pub cause: String,
    pub until: Moment,
    pub files: Vec<String>,
    pub restore: Option<String>,
}

/// Groups removed entries by their release and the action that removed them, latest first.
pub async fn removals(visit: &Visit, reading: &Reading, entries: &[Entry]) -> Result<Vec<Removal>> {
    let channel = reading.channel.name.as_str();
    let causes = visit.app.reports.removals(entries).await?;
    let mut groups: BTreeMap<_, Vec<(&Entry, Moment)>> = BTreeMap::new();
    for entry in entries {
        let Some(until) = visit.app.reports.restorable_until(reading, entry) else {
            continue;
        };
        let action = causes.get(&entry.id).map(|cause| cause.step.action);
        let key = (
            action,
            entry.filename.project.to_string(),
            entry.release().to_string(),
            entry.state.to_string(),
        );
        groups.entry(key).or_default().push((entry, until));
    }
    let mut removals = Vec::new();
    for ((action, project, version, state), files) in groups.into_iter().rev() {
        let mut link = visit.confirm_link("restore", channel, &format!("{project}=={version}"));
        if let Some(action) = action {
            link.push_str(&format!("&removal={action}"));
        }
        removals.push(Removal {
            restore: visit
                .caller
                .has_for(Role::Maintain, channel, &project)
                .then_some(link),
            at: files
                .iter()
                .filter_map(|(entry, _)| entry.removed_at)
                .max()
                .unwrap_or_default(),
            cause: causes
                .get(&files[0].0.id)
                .map(|cause| cause.describe())
                .unwrap_or_default(),
            until: files
                .iter()
                .map(|(_, until)| *until)
                .min()
                .unwrap_or_default(),
            files: files.iter().map(|(entry, _)| entry.label()).collect(),
            project,
            version,
            state,
        });
    }
    removals.sort_by_key(|removal| std::cmp::Reverse(removal.at));
    Ok(removals)
}

pub async fn page(visit: Visit) -> Response {
    let page = async {
        let reading = visit.open().await?;
        let page = visit
            .query
            .get("page")
            .parse::<u16>()
            .map_or(0, usize::from);
        let entries = visit.app.reports.removed(&reading, page).await?;
        render(&RemovedPage {
            visit: &visit,
            channel: &reading.channel,
            release: None,
            removals: removals(&visit, &reading, &entries).await?,
            events: Vec::new(),
            next_page: (entries.len() == REMOVED_PER_PAGE).then_some(page + 1),
        })
    };
    visit.answer(page).await
}
