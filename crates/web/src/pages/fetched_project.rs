//! The page of a project that a channel gets from an upstream: the files that it has fetched, and the GPUs that they run on.

use askama::Template;

use model::api::{FetchedInfo, FileQuery};
use model::channel::Channel;
use model::refusal::Result;
use model::release::selector::Selector;
use services::index::Reading;
use serving::Response;

use crate::parts::gpus::{Cell, cell};
use crate::visit::{Visit, render};

const FILES_SHOWN: usize = 200;

#[derive(Template)]
#[template(path = "fetched_project.html")]
struct FetchedProjectPage<'a> {
    visit: &'a Visit,
    channel: &'a Channel,
    project: String,
    /// Newest first.
    files: Vec<FetchedInfo>,
    not_shown: usize,
}

impl FetchedProjectPage<'_> {
    /// Each GPU's name, with a file's verdict on it.
    fn verdicts(&self, file: &FetchedInfo) -> Vec<(String, Cell)> {
        let verdicts = file.gpus.iter();
        verdicts
            .map(|found| (found.gpu.to_string(), cell(found.judgement.clone())))
            .collect()
    }
}

/// The page, if the channel has fetched files that `selector` names and the visitor may know of them.
pub async fn page(
    visit: &Visit,
    reading: &Reading,
    selector: &Selector,
) -> Result<Option<Response>> {
    if !reading.is_by_insider() {
        return Ok(None);
    }
    let query = FileQuery {
        channel: reading.scope.clone(),
        project: Some(selector.clone()),
        python: None,
        platform: None,
    };
    let mut files = visit.app.reports.fetched(&query, &visit.caller).await?;
    if files.is_empty() {
        return Ok(None);
    }
    files.reverse();
    let not_shown = files.len().saturating_sub(FILES_SHOWN);
    files.truncate(FILES_SHOWN);
    let page = FetchedProjectPage {
        visit,
        channel: &reading.channel,
        project: selector.projects.to_string(),
        files,
        not_shown,
    };
    render(&page).map(Some)
}
