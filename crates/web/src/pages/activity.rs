//! The journal, and the drop folder.

use askama::Template;

use model::api::{Activity, DropInfo, LogQuery};
use model::journal::event::actions;
use model::refusal::{Cause, Result};

use crate::form::{Field, Form, Mistake};
use crate::visit::{Visit, query_of, render};
use serving::Response;

const PER_PAGE: u32 = 50;
const FILTERS: [&str; 6] = ["channel", "project", "actor", "action", "since", "rows"];
const SINCE: [(&str, &str); 4] = [
    ("", "Any time"),
    ("1d", "The last day"),
    ("7d", "The last 7 days"),
    ("30d", "The last 30 days"),
];

#[derive(Template)]
#[template(path = "activity.html")]
struct ActivityPage<'a> {
    visit: &'a Visit,
    form: Form,
    events: Vec<Activity>,
    newer: Option<String>,
    older: Option<String>,
}

#[derive(Template)]
#[template(path = "drops.html")]
struct DropsPage<'a> {
    visit: &'a Visit,
    files: Vec<DropInfo>,
}

fn filters(visit: &Visit) -> Form {
    let channels = visit.app.index.all_channels();
    let names = channels
        .readable_by(&visit.caller)
        .map(|channel| &channel.name);
    let fields = vec![
        Field::one_of("channel", "Channel", &[("", "All")]).offering(names),
        Field::text("project", "Project or release"),
        Field::text("actor", "Who"),
        Field::one_of("action", "Action", &[("", "All")]).offering(actions()),
        Field::one_of("since", "When", &SINCE),
        Field::one_of(
            "rows",
            "A row for",
            &[("", "Each action"), ("files", "Each file")],
        ),
    ];
    Form::query("Filter", fields, &visit.query)
}

pub async fn events(visit: Visit) -> Response {
    visit.answer(build(&visit)).await
}

async fn build(visit: &Visit) -> Result<Response> {
    let mut form = filters(visit);
    let query = log_query(visit);
    let found = match visit.query.pasted("project") {
        Ok(selector) => {
            form = form.reading("project", selector);
            read_rows(visit, &query).await.map_err(Mistake::from)
        }
        Err(mistake) => Err(mistake),
    };
    let mut events = match found {
        Ok(events) => events,
        Err(mistake) if mistake.refusal.cause == Cause::Invalid => {
            form = form.blaming(&mistake);
            Vec::new()
        }
        Err(mistake) => return Err(mistake.refusal),
    };
    events.sort_by_key(|event| std::cmp::Reverse(event.last_serial));
    render(&ActivityPage {
        visit,
        form,
        newer: newer_link(visit, &query, &events),
        older: older_link(visit, &query, &events),
        events,
    })
}

fn log_query(visit: &Visit) -> LogQuery {
    let filter = |name: &str| visit.query.given(name).map(str::to_owned);
    LogQuery {
        channel: filter("channel"),
        project: filter("project"),
        actor: filter("actor"),
        action: filter("action"),
        since: filter("since"),
        after: visit.query.get("after").parse().ok(),
        before: visit.query.get("before").parse().ok(),
        limit: Some(PER_PAGE),
    }
}

/// A row for each action, or for each file if the visitor asks for that.
async fn read_rows(visit: &Visit, query: &LogQuery) -> Result<Vec<Activity>> {
    let reports = &visit.app.reports;
    if visit.query.given("rows").is_none() {
        return reports.activity(query, &visit.caller).await;
    }
    let events = reports.journal(query, &visit.caller).await?;
    Ok(events.into_iter().map(Activity::from).collect())
}

fn is_full(events: &[Activity]) -> bool {
    events.len() == PER_PAGE as usize
}

fn newer_link(visit: &Visit, query: &LogQuery, events: &[Activity]) -> Option<String> {
    let has_newer = if query.after.is_some() {
        is_full(events)
    } else {
        query.before.is_some()
    };
    if !has_newer {
        return None;
    }
    Some(page_link(visit, "after", events.first()?.last_serial))
}

fn older_link(visit: &Visit, query: &LogQuery, events: &[Activity]) -> Option<String> {
    let has_older = query.after.is_some() || is_full(events);
    if !has_older {
        return None;
    }
    let oldest = events.iter().map(|event| event.first_serial).min();
    let serial = oldest.or(query.after.map(|serial| serial.saturating_add(1)))?;
    Some(page_link(visit, "before", serial))
}

/// The link to the events on one side of a serial, with the same filters.
fn page_link(visit: &Visit, side: &'static str, serial: i64) -> String {
    let serial = serial.to_string();
    let filters = FILTERS.map(|name| (name, visit.query.get(name)));
    query_of(filters.into_iter().chain([(side, serial.as_str())]))
}

pub async fn drops(visit: Visit) -> Response {
    visit
        .answer(async {
            render(&DropsPage {
                visit: &visit,
                files: visit.app.reports.drops(&visit.caller).await?,
            })
        })
        .await
}
