//! A channel's history, and what it gets from upstreams.

use std::collections::BTreeMap;

use askama::Template;
use axum::body::Body;
use axum::response::{IntoResponse, Redirect};

use model::access::Role;
use model::api::{
    CreatedSnapshot, DiffQuery, Explanation, FetchedInfo, FileQuery, NewSnapshot, SnapshotInfo,
    SnapshotQuery, Standing,
};
use model::channel::view::Scope;
use model::channel::{Channel, ChannelSettings};
use model::history::diff::Difference;
use model::history::when::When;
use model::refusal::Result;
use model::upstream::block::Block;
use services::index::Reading;
use wheel::packaging::text::count;

use super::interrupted::{Interruption, interruption};
use crate::form::{Checked, Field, Form, Mistake};
use crate::once::nonce;
use crate::visit::{Fields, News, Visit, query_of, render};
use serving::{Response, error};

const ROWS_SHOWN: usize = 200;

#[derive(Template)]
#[template(path = "history.html")]
struct HistoryPage<'a> {
    visit: &'a Visit,
    channel: &'a Channel,
    browse: Form,
    compare: Form,
    difference: Option<(String, Difference)>,
    snapshots: Vec<SnapshotInfo>,
    new_snapshot: Option<Form>,
    may_maintain: bool,
}

#[derive(Template)]
#[template(path = "upstreams.html")]
struct UpstreamsPage<'a> {
    visit: &'a Visit,
    channel: &'a Channel,
    /// The settings of the channel and of those that it includes, each with the channel's name.
    settings: Vec<(String, ChannelSettings)>,
    blocks: Vec<Block>,
    form: Form,
    explanation: Option<Explanation>,
    projects: BTreeMap<String, Vec<FetchedInfo>>,
}

impl HistoryPage<'_> {
    fn rollback_link(&self, to: &str) -> String {
        format!(
            "{}&{}",
            self.visit
                .confirm_link("rollback", self.channel.name.as_str(), ""),
            &query_of([("to", to)])[1..]
        )
    }
}

/// The moment that the form names. A browser's field for a time has neither seconds nor a zone.
fn moment(asked: &Fields) -> Checked<Option<When>> {
    let Some(date) = asked.given("date") else {
        return Ok(None);
    };
    let text = asked
        .given("time")
        .map_or(date.to_owned(), |time| format!("{date}T{time}:00Z"));
    text.parse().map(Some).map_err(Mistake::in_field("date"))
}

/// The comparison that the query asks for, if any, with a heading that names its two sides.
async fn difference(
    visit: &Visit,
    channel: &Channel,
    snapshots: &[SnapshotInfo],
) -> Checked<Option<(String, Difference)>> {
    let side = |name| -> Checked<Scope> {
        let text = visit.query.get(name).trim();
        let mut own = Scope::whole(channel.name.clone());
        // This channel's snapshot comes first. `/NAME` always means a channel, and nothing always means today.
        let is_snapshot = snapshots
            .iter()
            .any(|snapshot| snapshot.name.as_str() == text);
        if !is_snapshot {
            if ["", "today", "now"].contains(&text.to_ascii_lowercase().as_str()) {
                return Ok(own);
            }
            if visit.has_channel(text) || text.contains(['@', '/']) {
                return text
                    .trim_start_matches('/')
                    .parse()
                    .map_err(Mistake::in_field(name));
            }
        }
        own.when = Some(When::from_words(text).map_err(Mistake::in_field(name))?);
        Ok(own)
    };
    if visit.query.given("from").is_none() {
        return Ok(None);
    }
    let query = DiffQuery {
        from: side("from")?,
        to: side("to")?,
        project: visit.query.pasted("project")?,
    };
    Ok(Some((
        format!("From {} to {}", query.from, query.to),
        visit.app.reports.diff(&query, &visit.caller).await?,
    )))
}

/// The `CHANNEL[@WHEN]` of the moment that the query asks to browse, if it asks for one.
async fn home_to_browse(visit: &Visit, channel: &Channel) -> Checked<Option<String>> {
    let Some(when) = moment(&visit.query)? else {
        return Ok(None);
    };
    // Today has no end yet, so it is the channel as it is.
    let is_today = matches!(when, When::Date(start) if start.day() == visit.app.clock.now().day());
    let mut scope = Scope::whole(channel.name.clone());
    if !is_today {
        scope.when = Some(when);
    }
    let reading = visit.app.index.open(scope, &visit.caller).await?;
    Ok(Some(reading.scope.home()))
}

fn go_to_moment(visit: &Visit, channel: &Channel, home: &str) -> Response {
    if home == channel.name.as_str() {
        let text =
            "Today is not over, so this is the channel as it is. Give a time to see it earlier.";
        return visit.tell(&format!("ui/{home}/"), News::of(text.to_owned()));
    }
    Redirect::to(&format!("{}ui/{home}/", visit.root)).into_response()
}

/// The history page. `refused` is a new snapshot's form that was sent, with anything that was wrong with it.
async fn draw_history(
    visit: &Visit,
    reading: &Reading,
    refused: Option<(&Fields, Option<&Mistake>)>,
) -> Result<Response> {
    let channel = &*reading.channel;
    let reports = &visit.app.reports;
    let fields = vec![
        Field::input("date", "date", "Day (UTC)"),
        Field::input("time", "time", "Time (UTC)").hint("Empty for the end of the day"),
    ];
    let mut browse = Form::query("Browse", fields, &visit.query);
    match home_to_browse(visit, channel).await {
        Ok(Some(home)) => return Ok(go_to_moment(visit, channel, &home)),
        Ok(None) => {}
        Err(mistake) => browse = browse.blaming(&mistake),
    }
    let fields = vec![
        Field::text("from", "From")
            .hint("A day as 2026-12-01, a snapshot, or another channel as /stable"),
        Field::text("to", "To").hint("The same, or empty for today"),
        Field::text("project", "Only this project"),
    ];
    let mut compare = Form::query("Compare", fields, &visit.query);
    let query = SnapshotQuery {
        channel: Some(channel.name.clone()),
    };
    let mut snapshots = reports.snapshots(&query, &visit.caller).await?;
    let mut compared = None;
    if refused.is_none() {
        match difference(visit, channel, &snapshots).await {
            Ok(difference) => compared = difference,
            Err(mistake) => compare = compare.blaming(&mistake),
        }
    }
    snapshots.sort_by_key(|snapshot| std::cmp::Reverse(snapshot.at));
    let name = Field::text("name", "Name")
        .hint("It keeps today's files for good, at a URL of its own. As paper-2026");
    let mut new_snapshot = Form::new("New snapshot", "Make snapshot", vec![name, nonce()]);
    if let Some((typed, mistake)) = refused {
        new_snapshot = new_snapshot.filled(typed);
        if let Some(mistake) = mistake {
            new_snapshot = new_snapshot.blaming(&mistake.clone().or_in("name"));
        }
    }
    render(&HistoryPage {
        visit,
        channel,
        browse,
        compare,
        difference: compared,
        snapshots,
        new_snapshot: visit
            .caller
            .has(Role::Promote, channel.name.as_str())
            .then_some(new_snapshot),
        may_maintain: visit.caller.has(Role::Maintain, channel.name.as_str()),
    })
}

pub async fn history(visit: Visit) -> Response {
    visit
        .answer(async { draw_history(&visit, &visit.open().await?, None).await })
        .await
}

fn news_of(made: &CreatedSnapshot) -> News {
    let mut text = format!(
        "Made the snapshot {}@{}.",
        made.info.channel, made.info.name
    );
    if made.files_not_kept > 0 {
        let files = count(made.files_not_kept as usize, "file");
        text.push_str(&format!(
            " It cannot keep {files}. {}",
            made.not_kept.join(" ")
        ));
    }
    News {
        is_problem: made.files_not_kept > 0,
        ..News::of(text)
    }
}

pub async fn make_snapshot(visit: Visit, body: Body) -> Response {
    let page = async {
        let form = visit.form(body).await?;
        match interruption(&visit, &form).await? {
            Some(Interruption::Asking(page)) => return Ok(page),
            Some(Interruption::Over(back)) => {
                let reading = back.visit.open().await?;
                return Ok(
                    back.with(draw_history(&back.visit, &reading, Some((&form, None))).await?)
                );
            }
            None => {}
        }
        visit.caller.need(Role::Promote, &visit.segment(1))?;
        let reading = visit.open().await?;
        let made = async {
            let request = NewSnapshot {
                channel: reading.scope.clone(),
                name: form.parsed("name")?,
            };
            Checked::Ok(
                visit
                    .app
                    .upstreams
                    .create_snapshot(&request, &visit.caller)
                    .await?,
            )
        };
        match made.await {
            Ok(made) => Ok(visit.tell(
                &format!("ui/{}/+history", made.info.channel),
                news_of(&made),
            )),
            Err(mistake) => {
                let page = draw_history(&visit, &reading, Some((&form, Some(&mistake)))).await?;
                Ok((error::status(&mistake.refusal), page).into_response())
            }
        }
    };
    visit.answer(page).await
}

async fn explanation(visit: &Visit, reading: &Reading) -> Checked<Option<Explanation>> {
    let Some(project) = visit.query.pasted("project")? else {
        return Ok(None);
    };
    let query = FileQuery {
        channel: reading.scope.clone(),
        project: Some(project),
        python: None,
        platform: None,
    };
    let mut explanation = visit.app.reports.why(&query, &visit.caller).await?;
    // What is hidden is what someone comes here for.
    explanation
        .files
        .sort_by_key(|file| !matches!(file.status, Standing::Chosen | Standing::Hidden));
    if explanation.files.len() > ROWS_SHOWN {
        explanation.files.truncate(ROWS_SHOWN);
        explanation.notes.push(format!(
            "Only {ROWS_SHOWN} files are shown. Name a version for the others."
        ));
    }
    Ok(Some(explanation))
}

pub async fn upstreams(visit: Visit) -> Response {
    let page = async {
        let reading = visit.open().await?;
        let query = FileQuery {
            channel: reading.scope.clone(),
            project: None,
            python: None,
            platform: None,
        };
        let mut projects: BTreeMap<String, Vec<FetchedInfo>> = BTreeMap::new();
        for file in visit.app.reports.fetched(&query, &visit.caller).await? {
            projects.entry(file.project.clone()).or_default().push(file);
        }
        let field = Field::text("project", "What would an installer get of")
            .hint("As numpy or numpy==2.1.0");
        let form = Form::query("Look up", vec![field], &visit.query);
        let (form, explanation) = match explanation(&visit, &reading).await {
            Ok(explanation) => (form, explanation),
            Err(mistake) => (form.blaming(&mistake), None),
        };
        let reached = visit
            .app
            .index
            .all_channels()
            .with_included(&reading.channel);
        let known = reached
            .iter()
            .filter(|channel| visit.caller.is_insider_of(channel));
        let settings = known
            .map(|channel| (channel.name.to_string(), channel.settings.redacted()))
            .collect();
        let mut blocks = visit.app.catalog.blocks(&visit.caller).await?;
        blocks.retain(|block| reached.iter().any(|channel| block.holds_in(channel)));
        render(&UpstreamsPage {
            visit: &visit,
            channel: &reading.channel,
            settings,
            blocks,
            form,
            explanation,
            projects,
        })
    };
    visit.answer(page).await
}
