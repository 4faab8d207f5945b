//! What takes the space, what is downloaded and by whom, and which advisories touch it.

use askama::Template;

use model::api::{AuditFinding, AuditQuery, DownloadRow, DownloadsQuery, StorageUsage};
use model::refusal::Cause;

use crate::form::{Checked, Field, Form};
use crate::visit::{Visit, render};
use serving::Response;

const ROWS_SHOWN: usize = 200;
const SINCE: [(&str, &str); 4] = [
    ("", "All that is kept"),
    ("1d", "Since yesterday"),
    ("7d", "The last 7 days"),
    ("30d", "The last 30 days"),
];

#[derive(Template)]
#[template(path = "usage.html")]
struct UsagePage<'a> {
    visit: &'a Visit,
    storage: Vec<StorageUsage>,
    form: Form,
    downloads: Vec<DownloadRow>,
    rows_left_out: usize,
    /// What the audit has found, or None if the server has no advisories.
    findings: Option<Vec<AuditFinding>>,
}

async fn downloads(visit: &Visit) -> Checked<Vec<DownloadRow>> {
    let asked = &visit.query;
    let query = DownloadsQuery {
        channel: asked.optional("channel")?,
        project: asked.pasted("project")?,
        since: asked.optional("since")?,
        by: asked.given("by").map(|_| asked.choice("by")).transpose()?,
    };
    Ok(visit.app.reports.downloads(&query, &visit.caller).await?)
}

pub async fn page(visit: Visit) -> Response {
    let page = async {
        let storage = visit.app.reports.storage_usage(&visit.caller).await?;
        let fields = vec![
            Field::text("project", "Project or release").hint("As kern or kern==1.2"),
            Field::one_of("channel", "Channel", &[("", "All")])
                .offering(storage.iter().map(|usage| &usage.channel)),
            Field::one_of("since", "When", &SINCE),
            Field::one_of("by", "By", &[]).offering([
                "project", "user", "version", "variant", "python", "file", "day",
            ]),
        ];
        let read = visit.query.pasted("project").ok().flatten();
        let form = Form::query("Count", fields, &visit.query).reading("project", read);
        let (form, mut downloads) = match downloads(&visit).await {
            Ok(rows) => (form, rows),
            Err(mistake) => (form.blaming(&mistake), Vec::new()),
        };
        let rows_left_out = downloads.drain(ROWS_SHOWN.min(downloads.len())..).count();
        let findings = match visit
            .app
            .upstreams
            .audit(&AuditQuery { channel: None }, &visit.caller)
            .await
        {
            Err(refusal) if refusal.cause == Cause::Invalid => None,
            findings => Some(findings?),
        };
        render(&UsagePage {
            visit: &visit,
            storage,
            form,
            downloads,
            rows_left_out,
            findings,
        })
    };
    visit.answer(page).await
}
