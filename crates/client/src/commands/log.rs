//! `wheelyard log` and `drops`

use std::time::Duration;

use anyhow::Result;

use model::api::{Activity, DropInfo, Event, LogQuery};

use crate::connection::api::{Api, Failure, Server};
use crate::terminal::output::{Output, or_dash, say, table, try_print};

const HEADING: [&str; 6] = ["SERIAL", "TIME (UTC)", "WHO", "ACTION", "CHANNEL", "WHAT"];
const FOLLOW_EVERY: Duration = Duration::from_secs(1);
const FOLLOWED_AT_ONCE: u32 = 1000;
const SHOWN_BEFORE_FOLLOWING: u32 = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Only this channel's events
    #[arg(long)]
    channel: Option<String>,
    /// Only the events of this project, or of PROJECT==VERSION
    #[arg(long)]
    project: Option<String>,
    /// Only what this user, token or publisher did
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// Only these actions, such as promote,yank
    #[arg(long, value_delimiter = ',')]
    action: Vec<String>,
    /// Only from then on: a length such as 7d, a date, a UTC time, or with --channel a snapshot
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Only events with a higher serial, oldest first
    #[arg(long, value_name = "SERIAL")]
    after: Option<i64>,
    /// Only events with a lower serial
    #[arg(long, value_name = "SERIAL")]
    before: Option<i64>,
    /// How many lines, newest first [default: 50]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u32>,
    /// Show a line for each file, as --json always does
    #[arg(long)]
    files: bool,
    /// Go on printing what happens, oldest first. With --json, each event is one line
    #[arg(long, short = 'f', conflicts_with = "before")]
    follow: bool,
    #[command(flatten)]
    server: Server,
}

/// An event or an action, ready to be shown.
struct Line {
    last_serial: i64,
    cells: [String; 6],
    /// The event, for `--json`. The line of an action has none.
    json: Option<Event>,
}

fn line_of(action: Activity) -> Line {
    let Activity {
        first_serial,
        last_serial,
        at,
        actor,
        action,
        channel,
        summary,
        source,
        ..
    } = action;
    let what = source
        .map(|source| format!("{summary} (from {source})"))
        .unwrap_or(summary);
    let cells = [
        first_serial.to_string(),
        at.to_the_second(),
        actor.to_string(),
        action,
        or_dash(channel),
        what,
    ];
    Line {
        last_serial,
        cells,
        json: None,
    }
}

async fn lines(api: &Api, query: &LogQuery, by_file: bool) -> Result<Vec<Line>> {
    if !by_file {
        let actions: Vec<Activity> = api.get("activity", query).await?;
        return Ok(actions.into_iter().map(line_of).collect());
    }
    let events: Vec<Event> = api.get("log", query).await?;
    let line = |event: Event| Line {
        json: Some(event.clone()),
        ..line_of(event.into())
    };
    Ok(events.into_iter().map(line).collect())
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let Args {
        channel,
        project,
        actor,
        action,
        since,
        after,
        before,
        limit,
        files,
        follow,
        server,
    } = args;
    let actions = action.join(",");
    let action = if actions.is_empty() {
        None
    } else {
        Some(actions)
    };
    let query = LogQuery {
        channel,
        project,
        actor,
        action,
        since,
        after,
        before,
        limit,
    };
    let api = server.connect()?;
    let by_file = files || out.json;
    if follow {
        return keep_printing(&api, query, by_file, out).await;
    }
    let lines = lines(&api, &query, by_file).await?;
    if out.json {
        let events: Vec<_> = lines.iter().map(|line| &line.json).collect();
        return out.result(&events, Vec::new);
    }
    let rows: Vec<_> = lines.into_iter().map(|line| line.cells).collect();
    out.rows(&rows, "There are no such events.", HEADING, Clone::clone)
}

/// The text for some lines of `--follow`: a table without a heading, or one JSON object a line.
fn followed_text(lines: &[Line], out: Output) -> Result<String> {
    let rows: Vec<String> = if out.json {
        lines
            .iter()
            .map(|line| serde_json::to_string(&line.json))
            .collect::<Result<_, _>>()?
    } else {
        table(lines.iter().map(|line| line.cells.to_vec()))
    };
    Ok(rows.into_iter().map(|row| row + "\n").collect())
}

/// Prints events as they happen. This outlasts a restart of the server, and ends when the reader has gone.
async fn keep_printing(api: &Api, query: LogQuery, by_file: bool, out: Output) -> Result<()> {
    let shown = query.limit.unwrap_or(SHOWN_BEFORE_FOLLOWING);
    let mut next = LogQuery {
        limit: Some(FOLLOWED_AT_ONCE),
        ..query.clone()
    };
    let mut news = Vec::new();
    if query.after.is_none() && query.since.is_none() {
        news = lines(
            api,
            &LogQuery {
                limit: Some(shown.max(1)),
                ..query
            },
            by_file,
        )
        .await?;
        next.after = news.iter().map(|line| line.last_serial).max();
        news = news.into_iter().take(shown as usize).rev().collect();
    }
    let mut is_first = true;
    let mut is_away = false;
    loop {
        next.after = news
            .iter()
            .map(|line| line.last_serial)
            .max()
            .max(next.after)
            .or(Some(0));
        if !try_print(&followed_text(&news, out)?) {
            return Ok(());
        }
        if news.is_empty() && !is_first {
            tokio::time::sleep(FOLLOW_EVERY).await;
        }
        let answer = lines(api, &next, by_file).await;
        let was_away = std::mem::replace(&mut is_away, answer.is_err());
        news = match answer {
            Err(error)
                if !is_first
                    && error
                        .downcast_ref()
                        .is_some_and(|failure: &Failure| failure.may_pass) =>
            {
                if !was_away {
                    say(format!("warning: {error} Waiting for it."));
                }
                Vec::new()
            }
            answer => answer?,
        };
        is_first = false;
    }
}

pub async fn drops(server: Server, out: Output) -> Result<()> {
    let files: Vec<DropInfo> = server.connect()?.get("drops", &()).await?;
    out.rows(
        &files,
        "Nothing is waiting, refused or lately published.",
        ["STATE", "SINCE (UTC)", "FILE", "NOTE"],
        |file| {
            [
                file.state.to_string(),
                file.at.to_the_second(),
                file.path.clone(),
                file.reason.clone(),
            ]
        },
    )
}
