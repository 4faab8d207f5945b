//! The journal: both the audit log and the feed that keeps each replica's copy in memory current.

use sqlx::{AssertSqlSafe, FromRow};

use model::access::actor::Actor;
use model::api::Event;
use model::journal::event::Change;
use model::refusal::Result;
use model::time::Moment;

use super::connection::Conn;
use super::value::{Value, parsed, placeholders, to_json};

/// The fact that holds the latest moment that was read, in microseconds.
pub(super) const SEALED_FACT: &str = "history-sealed";

/// An event's place. After a failover another event may get the same serial, but not the same microsecond too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub serial: i64,
    pub at: Moment,
}

/// Where the journal ends, and which release the data is from.
#[derive(FromRow)]
pub struct Head {
    pub format: i64,
    parser: Option<String>,
    sealed: Option<String>,
    serial: Option<i64>,
    at: Option<i64>,
}

/// An event on its way into the journal.
pub struct Logged {
    pub serial: i64,
    pub first_of_action: i64,
    pub actor: Actor,
    pub change: Change,
}

/// As much of an event as the copy in memory needs.
pub enum News {
    /// Some file of this project has changed.
    Project(String),
    Change(Box<Change>),
    /// An event about channels or credentials, whose fields this release cannot read.
    Unknown,
}

#[derive(Clone, Default)]
pub struct JournalFilter<'a> {
    /// The channels whose events are wanted. None means all events, also those of no channel.
    pub channels: Option<Vec<&'a str>>,
    pub project: Option<&'a str>,
    pub only_files: bool,
    /// As `user:ada`, or just `ada`.
    pub actor: Option<&'a str>,
    /// Empty for all.
    pub actions: Vec<&'a str>,
    pub since: Option<Moment>,
    /// Only events with a higher serial. With this, the oldest come first.
    pub after: Option<i64>,
    pub before: Option<i64>,
    pub limit: u32,
}

#[derive(FromRow)]
struct EventRow {
    serial: i64,
    first_of_action: Option<i64>,
    at: i64,
    actor: String,
    action: String,
    channel: Option<String>,
    project: Option<String>,
    detail: String,
    source_channel: Option<String>,
    fields: Option<String>,
}

#[derive(FromRow)]
struct NewsRow {
    serial: i64,
    at: i64,
    project: Option<String>,
    fields: Option<String>,
}

impl Head {
    pub fn position(&self) -> Position {
        Position {
            serial: self.serial.unwrap_or(0),
            at: Moment(self.at.unwrap_or(0)),
        }
    }

    /// History is settled up to here.
    pub fn last_moment(&self) -> Moment {
        let sealed = self.sealed.as_deref().and_then(|text| text.parse().ok());
        Moment(self.at.max(sealed).unwrap_or(0))
    }

    /// The place in history of the next change. Times only go forward, whatever the replicas' clocks say.
    pub fn next_moment(&self, now: Moment) -> Moment {
        now.max(Moment(self.last_moment().0 + 1))
    }

    pub fn parser_version(&self) -> i64 {
        self.parser
            .as_deref()
            .and_then(|text| text.parse().ok())
            .unwrap_or(0)
    }
}

impl News {
    pub fn of(change: &Change) -> Self {
        match change.project() {
            Some(project) => Self::Project(project.to_owned()),
            None => Self::Change(Box::new(change.clone())),
        }
    }
}

fn news(row: NewsRow) -> Result<(Position, News)> {
    let position = Position {
        serial: row.serial,
        at: Moment(row.at),
    };
    let news = match (row.project, change_in(row.fields)) {
        (Some(project), _) => News::Project(project),
        (None, Some(change)) => News::Change(Box::new(change)),
        (None, None) => News::Unknown,
    };
    Ok((position, news))
}

fn event(row: EventRow) -> Result<Event> {
    let change = change_in(row.fields);
    Ok(Event {
        is_public: change.as_ref().is_some_and(Change::is_public),
        has_undo: matches!(&change, Some(Change::File { change, .. }) if change.can_be_undone()),
        file: change.as_ref().and_then(Change::file),
        serial: row.serial,
        group: row.first_of_action.unwrap_or(row.serial),
        at: Moment(row.at),
        actor: parsed(&row.actor)?,
        action: row.action,
        channel: row.channel,
        project: row.project,
        detail: row.detail,
        source: row.source_channel,
    })
}

fn change_in(fields: Option<String>) -> Option<Change> {
    serde_json::from_str(&fields?).ok()
}

/// The queries about the journal.
pub struct JournalQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn journal(&mut self) -> JournalQueries<'_> {
        JournalQueries { conn: self }
    }
}

impl JournalQueries<'_> {
    /// Reads where the journal ends. Every format must go on answering this, since it is how a replica learns of a later one.
    pub(super) async fn head(&mut self) -> Result<Head> {
        let sql = "SELECT (SELECT MAX(version) FROM migrations) AS format, \
                   (SELECT value FROM facts WHERE name = 'filename-parser') AS parser, \
                   (SELECT value FROM facts WHERE name = $1) AS sealed, \
                   (SELECT MAX(serial) FROM journal) AS serial, \
                   (SELECT at FROM journal ORDER BY serial DESC LIMIT 1) AS at";
        Ok(self.conn.all(sql, args![SEALED_FACT], Ok).await?.remove(0))
    }

    pub async fn last_serial(&mut self) -> Result<i64> {
        self.conn
            .number("SELECT MAX(serial) FROM journal", args![])
            .await
    }

    /// The serial of the last change to a project in these channels, up to `at` if that is given.
    pub async fn last_serial_of(
        &mut self,
        project: &str,
        channels: Vec<&str>,
        at: Option<Moment>,
    ) -> Result<i64> {
        let sql = format!(
            "SELECT serial FROM journal WHERE project = $1 AND at <= $2 AND channel IN ({}) ORDER BY serial DESC LIMIT 1",
            placeholders(3, channels.len())
        );
        let mut values = args![project, at.unwrap_or(Moment(i64::MAX))];
        values.extend(channels.into_iter().map(Into::into));
        self.conn.number(AssertSqlSafe(sql), values).await
    }

    /// Stores events. `reset-admin-token` leaves a database in its format, so this writes to format 1 too.
    pub(super) async fn append(
        &mut self,
        events: &[Logged],
        at: Moment,
        format: i64,
    ) -> Result<()> {
        let has_fields = format > 1;
        let mut columns = String::from("serial, at, actor, action, channel, project, detail");
        if has_fields {
            columns.push_str(", source_channel, first_of_action, fields");
        }
        let mut rows = Vec::new();
        for event in events {
            let change = &event.change;
            let mut row = args![
                event.serial,
                at,
                &event.actor,
                change.action(),
                change.channel(),
                change.project(),
                change.detail()
            ];
            if has_fields {
                row.extend(args![
                    change.source(),
                    event.first_of_action,
                    to_json(change)?
                ]);
            }
            rows.push(row);
        }
        let head = format!("INSERT INTO journal ({columns})");
        self.conn.insert_many(&head, rows, "").await
    }

    /// The event with this serial, and some that follow it.
    pub(super) async fn news_from(&mut self, serial: i64) -> Result<Vec<(Position, News)>> {
        let sql = "SELECT serial, at, project, CASE WHEN project IS NULL THEN fields END AS fields \
                   FROM journal WHERE serial >= $1 ORDER BY serial LIMIT 2000";
        self.conn.all(sql, args![serial], news).await
    }

    /// Who took an action, and its first event. None if no action begins at this serial.
    pub async fn first_event_of(&mut self, action: i64) -> Result<Option<(Actor, Change)>> {
        let sql = "SELECT actor, fields FROM journal WHERE serial = $1 AND first_of_action = $1";
        let row: Option<(String, Option<String>)> =
            self.conn.optional(sql, args![action], Ok).await?;
        let Some((actor, fields)) = row else {
            return Ok(None);
        };
        let actor: Actor = parsed(&actor)?;
        Ok(change_in(fields).map(|change| (actor, change)))
    }

    /// What has happened in a channel since `serial`. None stands for an event whose fields cannot be read.
    pub async fn changes_after(
        &mut self,
        serial: i64,
        channel: &str,
    ) -> Result<Vec<Option<Change>>> {
        let sql = "SELECT fields FROM journal WHERE serial > $1 AND channel = $2 ORDER BY serial";
        self.conn
            .all(sql, args![serial, channel], |(fields,)| {
                Ok(change_in(fields))
            })
            .await
    }

    /// The events that fit a filter. The newest come first, unless it has `after`.
    pub async fn events(&mut self, filter: JournalFilter<'_>) -> Result<Vec<Event>> {
        let mut sql =
            "SELECT serial, first_of_action, at, actor, action, channel, project, detail, source_channel, fields \
                       FROM journal WHERE serial > $1 AND serial < $2 AND at >= $3"
                .to_owned();
        let mut values = args![
            filter.after.unwrap_or(0),
            filter.before.unwrap_or(i64::MAX),
            filter.since.unwrap_or_default(),
            i64::from(filter.limit)
        ];
        // Adds values to the statement, and returns their placeholders.
        let mut bind = |texts: &[&str]| {
            values.extend(texts.iter().copied().map(Value::from));
            placeholders(values.len() + 1 - texts.len(), texts.len())
        };
        if let Some(project) = filter.project {
            sql.push_str(&format!(" AND project = {}", bind(&[project])));
        } else if filter.only_files {
            sql.push_str(" AND project IS NOT NULL");
        }
        match filter.channels {
            Some(channels) if channels.is_empty() => return Ok(Vec::new()),
            Some(channels) => sql.push_str(&format!(" AND channel IN ({})", bind(&channels))),
            None => {}
        }
        if !filter.actions.is_empty() {
            sql.push_str(&format!(" AND action IN ({})", bind(&filter.actions)));
        }
        if let Some(actor) = filter.actor {
            let actor = bind(&[actor]);
            let (stored, asked) = ("LOWER(actor)", format!("LOWER({actor})"));
            // A publisher's name is followed by its run.
            let start = format!("'publisher:' || REPLACE({asked}, 'publisher:', '') || ' ('");
            sql.push_str(&format!(
                " AND ({stored} IN ({asked}, 'user:' || {asked}, 'token:' || {asked}) OR SUBSTR({stored}, 1, LENGTH({start})) = {start})"
            ));
        }
        let order = if filter.after.is_some() {
            "ASC"
        } else {
            "DESC"
        };
        self.conn
            .all(
                AssertSqlSafe(format!("{sql} ORDER BY serial {order} LIMIT $4")),
                values,
                event,
            )
            .await
    }
}
