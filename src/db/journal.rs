//! The journal: both the audit log and the feed that invalidates caches.

use sqlx::AssertSqlSafe;

use super::connection::{Row, placeholders};
use super::{Conn, Write};
use crate::model::api::Event;
use crate::model::entry::Entry;
use crate::model::refusal::Result;
use crate::model::time::Moment;

const COLUMNS: &str = "serial, at, actor, action, channel, project, detail, source";

/// Something to put in the journal. With a project it concerns files; without, channels or credentials.
pub struct Change<'a> {
    pub actor: &'a str,
    pub action: &'a str,
    pub channel: Option<&'a str>,
    pub project: Option<&'a str>,
    pub detail: String,
}

pub struct JournalFilter<'a> {
    /// None for all events, those of no channel included.
    pub channels: Option<Vec<&'a str>>,
    pub project: Option<&'a str>,
    pub only_files: bool,
    pub before: i64,
    pub limit: u32,
}

fn event(row: &mut Row) -> Result<Event> {
    Ok(Event {
        serial: row.next()?,
        at: row.moment()?,
        actor: row.next()?,
        action: row.next()?,
        channel: row.next()?,
        project: row.next()?,
        detail: row.next()?,
        source: row.next()?,
    })
}

impl Write<'_> {
    /// Logs what happened to a file. `note` may be empty.
    pub async fn log_file(
        &mut self,
        actor: &str,
        action: &str,
        channel: &str,
        entry: &Entry,
        note: &str,
    ) -> Result<()> {
        let detail = if note.is_empty() { entry.label() } else { format!("{} ({note})", entry.label()) };
        let (channel, project) = (Some(channel), Some(entry.filename.project.as_str()));
        self.log(Change { actor, action, channel, project, detail }).await
    }

    pub async fn log_promotion(
        &mut self,
        actor: &str,
        action: &str,
        from: &str,
        to: &str,
        entry: &Entry,
    ) -> Result<()> {
        let (channel, project) = (Some(to), Some(entry.filename.project.as_str()));
        self.append(Change { actor, action, channel, project, detail: entry.label() }, Some(from)).await
    }

    pub async fn log_credential(&mut self, actor: &str, action: &str, detail: String) -> Result<()> {
        self.log(Change { actor, action, channel: None, project: None, detail }).await
    }

    pub async fn log(&mut self, change: Change<'_>) -> Result<()> {
        self.append(change, None).await
    }

    async fn append(&mut self, change: Change<'_>, source: Option<&str>) -> Result<()> {
        let Change { actor, action, channel, project, detail } = change;
        let at = Moment::now();
        let sql = "INSERT INTO journal (serial, at, actor, action, channel, project, detail, source) \
                   VALUES ((SELECT COALESCE(MAX(serial), 0) + 1 FROM journal), $1, $2, $3, $4, $5, $6, $7) RETURNING serial";
        let serial = self.number(sql, args![at, actor, action, channel, project, &detail, source]).await?;
        let [channel, project, source] = [channel, project, source].map(|name| name.map(str::to_owned));
        let (actor, action) = (actor.to_owned(), action.to_owned());
        self.events.push(Event { serial, at, actor, action, channel, project, detail, source });
        Ok(())
    }
}

impl Conn {
    pub async fn last_serial(&mut self) -> Result<i64> {
        self.number("SELECT MAX(serial) FROM journal", args![]).await
    }

    pub async fn last_serial_of(&mut self, project: &str, channels: Vec<&str>) -> Result<i64> {
        let filter = JournalFilter {
            channels: Some(channels),
            project: Some(project),
            only_files: true,
            before: i64::MAX,
            limit: 1,
        };
        Ok(self.journal(filter).await?.first().map_or(0, |event| event.serial))
    }

    pub(super) async fn events_after(&mut self, serial: i64, limit: i64) -> Result<Vec<Event>> {
        let sql = format!("SELECT {COLUMNS} FROM journal WHERE serial > $1 ORDER BY serial LIMIT $2");
        self.all(AssertSqlSafe(sql), args![serial, limit], event).await
    }

    /// Newest first.
    pub async fn journal(&mut self, filter: JournalFilter<'_>) -> Result<Vec<Event>> {
        let mut sql = format!("SELECT {COLUMNS} FROM journal WHERE serial < $1");
        let mut values = args![filter.before, i64::from(filter.limit)];
        if let Some(project) = filter.project {
            sql.push_str(" AND project = $3");
            values.push(project.into());
        } else if filter.only_files {
            sql.push_str(" AND project IS NOT NULL");
        }
        if let Some(channels) = filter.channels {
            if channels.is_empty() {
                return Ok(Vec::new());
            }
            sql.push_str(&format!(" AND channel IN ({})", placeholders(values.len() + 1, channels.len())));
            values.extend(channels.into_iter().map(Into::into));
        }
        self.all(AssertSqlSafe(sql + " ORDER BY serial DESC LIMIT $2"), values, event).await
    }
}
