//! The home page and a channel's page.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use askama::Template;

use super::snippets::{self, Snippet};
use super::visit::{Visit, query_of, render};
use crate::db::ProjectSummary;
use crate::http::Response;
use crate::model::access::Role;
use crate::model::api::ChannelInfo;
use crate::model::channel::{Channel, MAIN};
use crate::model::matrix::releases;
use crate::model::refusal::Result;
use crate::packaging::name::normalize;

const PROJECTS_PER_PAGE: usize = 50;
const RECENT_PROJECTS: usize = 8;

struct Row {
    project: ProjectSummary,
    channel: String,
    version: String,
    variants: Vec<String>,
}

/// One page of projects.
struct Projects {
    rows: Vec<Row>,
    total: usize,
    bytes: u64,
    earlier: Option<String>,
    later: Option<String>,
}

#[derive(Template)]
#[template(path = "home.html")]
struct HomePage<'a> {
    visit: &'a Visit,
    channels: Vec<ChannelInfo>,
    found: Option<Projects>,
    recent: Option<Projects>,
    first_steps: Vec<Snippet>,
}

#[derive(Template)]
#[template(path = "channel.html")]
struct ChannelPage<'a> {
    visit: &'a Visit,
    channel: &'a Channel,
    projects: Projects,
    snippets: Vec<Snippet>,
}

enum Order {
    ByName,
    NewestFirst,
}

async fn projects(visit: &Visit, channel_ids: &[i64], order: Order) -> Result<Projects> {
    let (mut conn, channels) = (visit.app.store.db.read().await?, visit.app.store.db.mirror.channels());
    let search = visit.query.get("q").trim().to_lowercase();
    let words: Vec<(&str, String)> = search.split_whitespace().take(20).map(|word| (word, normalize(word))).collect();
    let mut all = conn.project_summaries(channel_ids).await?;
    all.retain(|project| {
        let summary = project.summary.as_deref().unwrap_or_default().to_lowercase();
        words.iter().all(|(word, as_name)| project.project.contains(as_name) || summary.contains(word))
    });
    let as_name = normalize(&search);
    all.sort_by_cached_key(|project| {
        (!project.project.starts_with(&as_name), project.project.clone(), project.channel_id)
    });
    if matches!(order, Order::NewestFirst) {
        all.sort_by_key(|project| Reverse(project.updated_at));
        all.truncate(RECENT_PROJECTS);
    }
    let pages = all.len().div_ceil(PROJECTS_PER_PAGE).max(1);
    let page = visit.query.get("page").parse().unwrap_or(1).clamp(1, pages);
    let link = |page: usize| {
        (1..=pages).contains(&page).then(|| query_of([("q", search.as_str()), ("page", &page.to_string())]))
    };
    let (total, bytes, mut rows) = (all.len(), all.iter().map(|project| project.bytes).sum(), Vec::new());
    for project in all.into_iter().skip((page - 1) * PROJECTS_PER_PAGE).take(PROJECTS_PER_PAGE) {
        let entries = conn.project_entries(&[project.channel_id], &project.project).await?;
        let releases = releases(&entries);
        let Some(latest) =
            releases.iter().rfind(|files| files.iter().any(|entry| entry.is_offered())).or(releases.last())
        else {
            continue;
        };
        let variants: BTreeSet<_> =
            latest.iter().map(|entry| entry.matrix_variant()).filter(|variant| !variant.is_empty()).collect();
        let channel = channels.by_id(project.channel_id).map(|channel| channel.name.to_string()).unwrap_or_default();
        rows.push(Row {
            project,
            channel,
            version: latest[0].release().to_string(),
            variants: variants.iter().map(ToString::to_string).collect(),
        });
    }
    Ok(Projects { rows, total, bytes, earlier: link(page - 1), later: link(page + 1) })
}

pub async fn home(visit: Visit) -> Response {
    let page = async {
        let (channels, known) = (visit.app.index.channels(&visit.caller).await?, visit.app.store.db.mirror.channels());
        let ids: Vec<i64> = known.readable_by(&visit.caller).map(|channel| channel.id).collect();
        let (mut found, mut recent, mut first_steps) = (None, None, Vec::new());
        if visit.query.given("q").is_some() {
            found = Some(projects(&visit, &ids, Order::ByName).await?);
        } else if channels.iter().all(|channel| channel.usage.files == 0) {
            let text = "export WHEELYARD_TOKEN=$(wheelyard token create first --role publish)".to_owned();
            let target = channels.iter().map(|channel| channel.name.as_str()).min_by_key(|name| *name != MAIN);
            first_steps = vec![
                Snippet { label: "On the server", text },
                snippets::twine(&visit.sender.site, target.unwrap_or(MAIN)),
            ];
        } else {
            recent = Some(projects(&visit, &ids, Order::NewestFirst).await?);
        }
        render(&HomePage { visit: &visit, channels, found, recent, first_steps })
    };
    visit.answer(page).await
}

pub async fn channel(visit: Visit) -> Response {
    let page = async {
        let channel = visit.app.store.db.channel(&visit.segment(1), &visit.caller, Role::Read).await?;
        let (projects, snippets) =
            (projects(&visit, &[channel.id], Order::ByName).await?, snippets::settings(&visit.sender.site, &channel));
        render(&ChannelPage { visit: &visit, channel: &channel, projects, snippets })
    };
    visit.answer(page).await
}
