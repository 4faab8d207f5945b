//! The journal, and the drop folder.

use askama::Template;

use model::api::{Activity, DropInfo, LogQuery};
use model::journal::event::actions;
use model::refusal::Cause;
use wheel::packaging::name::ProjectName;

use crate::http::Response;
use crate::web::form::{Field, Form};
use crate::web::visit::{Visit, query_of, render};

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
        Field::text("project", "Project"),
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
    let page = async {
        let index = &visit.app.index;
        let mut form = filters(&visit);
        let [channel, project, actor, action, since, rows] =
            FILTERS.map(|name| visit.query.given(name).map(str::to_owned));
        if let Err(mistake) = visit.query.optional::<ProjectName>("project") {
            form = form.blaming(&mistake);
        }
        let [after, before] = ["after", "before"].map(|name| visit.query.get(name).parse().ok());
        let query = LogQuery {
            channel,
            project,
            actor,
            action,
            since,
            after,
            before,
            limit: Some(PER_PAGE),
        };
        let found = match rows {
            Some(_) => index
                .journal(&query, &visit.caller)
                .await
                .map(|all| all.into_iter().map(Activity::from).collect()),
            None => index.activity(&query, &visit.caller).await,
        };
        let mut events = match found {
            Err(refusal) if refusal.cause == Cause::Invalid => {
                form = form.blaming(&refusal.into());
                Vec::new()
            }
            found => found?,
        };
        events.sort_by_key(|event| std::cmp::Reverse(event.last_serial));
        let link = |side, serial: Option<i64>| {
            let serial = serial?.to_string();
            Some(query_of(
                FILTERS
                    .map(|name| (name, visit.query.get(name)))
                    .into_iter()
                    .chain([(side, &*serial)]),
            ))
        };
        let is_full = events.len() == PER_PAGE as usize;
        let (has_newer, has_older) = if after.is_some() {
            (is_full, true)
        } else {
            (before.is_some(), is_full)
        };
        let newest = events.first().map(|event| event.last_serial);
        let oldest = events
            .iter()
            .map(|event| event.first_serial)
            .min()
            .or(after.map(|serial| serial.saturating_add(1)));
        let newer = if has_newer {
            link("after", newest)
        } else {
            None
        };
        let older = if has_older {
            link("before", oldest)
        } else {
            None
        };
        render(&ActivityPage {
            visit: &visit,
            form,
            events,
            newer,
            older,
        })
    };
    visit.answer(page).await
}

pub async fn drops(visit: Visit) -> Response {
    visit
        .answer(async {
            render(&DropsPage {
                visit: &visit,
                files: visit.app.index.drops(&visit.caller).await?,
            })
        })
        .await
}
