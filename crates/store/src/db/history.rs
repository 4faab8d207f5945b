//! What history needs besides entries: where it begins, what was included when, and which moments can no longer change.

use std::collections::HashMap;
use std::time::Duration;

use sqlx::AssertSqlSafe;

use model::channel::Channel;
use model::channel::all::Channels;
use model::channel::reach::{Member, PastSettings, Reach};
use model::history::past::Availability;
use model::history::when::Cut;
use model::refusal::Result;
use model::release::entry::Entry;
use model::time::Moment;

use super::connection::Conn;
use super::journal::SEALED_FACT;
use super::value::{from_json, id_list, to_json};

/// A prune whose next batch has not come within this is taken to have been killed.
const NEXT_BATCH_WITHIN: Duration = Duration::from_secs(60);

/// The queries about a channel's past.
pub struct HistoryQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn history(&mut self) -> HistoryQueries<'_> {
        HistoryQueries { conn: self }
    }
}

impl HistoryQueries<'_> {
    /// Records the settings of the channels that have none in history, which are those from before format 10.
    pub(super) async fn begin(&mut self, now: Moment) -> Result<()> {
        let sql = "SELECT id FROM channels c WHERE NOT EXISTS (SELECT 1 FROM inclusions i WHERE i.channel_id = c.id \
                   AND i.settings IS NOT NULL)";
        let ids: Vec<i64> = self.conn.column(sql, args![]).await?;
        if ids.is_empty() {
            return Ok(());
        }
        let channels = Channels::from_iter(self.conn.channels().all().await?);
        let at = self.conn.journal().head().await?.next_moment(now);
        for channel in ids.into_iter().filter_map(|id| channels.by_id(id)) {
            self.note_inclusions(channel, &channels, at).await?;
        }
        self.seal(at).await
    }

    /// Makes sure that every later change gets a later time than `at`, whatever its server's clock says.
    pub(super) async fn seal(&mut self, at: Moment) -> Result<()> {
        self.conn
            .schema()
            .set_fact(SEALED_FACT, &at.0.to_string())
            .await
    }

    /// Records what a channel includes from `at` on, and the settings that say which files it has.
    pub async fn note_inclusions(
        &mut self,
        channel: &Channel,
        channels: &Channels,
        at: Moment,
    ) -> Result<()> {
        let included = channel
            .settings
            .include
            .iter()
            .filter_map(|name| channels.get(name.as_str()));
        let ids: Vec<i64> = included.map(|other| other.id).collect();
        let sql = "INSERT INTO inclusions (channel_id, since, included, settings) VALUES ($1, $2, $3, $4)";
        self.conn
            .run(
                sql,
                args![
                    channel.id,
                    at,
                    to_json(&ids)?,
                    to_json(&PastSettings::of(&channel.settings))?
                ],
            )
            .await
            .map(drop)
    }

    pub(super) async fn beginning(&mut self, channel_id: i64) -> Result<Moment> {
        self.conn
            .number(
                "SELECT MIN(since) FROM inclusions WHERE channel_id = $1",
                args![channel_id],
            )
            .await
            .map(Moment)
    }

    /// The channel and all that it included then, in the order of `Channels::reach_of`.
    pub(super) async fn reach_at(&mut self, channel_id: i64, at: Moment) -> Result<Reach> {
        let sql = "SELECT included, settings FROM inclusions WHERE channel_id = $1 AND since <= $2 ORDER BY since DESC LIMIT 1";
        let read = |(included, settings): (String, Option<String>)| {
            let settings: Option<PastSettings> = settings.as_deref().map(from_json).transpose()?;
            Ok((
                from_json::<Vec<i64>>(&included)?,
                settings.unwrap_or_default(),
            ))
        };
        let mut reach = Reach::default();
        let mut waiting = vec![(channel_id, None)];
        while let Some((id, includer)) = waiting.pop() {
            let is_reached_already = includer.is_some_and(|index| reach.note_includer(id, index));
            if is_reached_already {
                continue;
            }
            let (included, settings) = self
                .conn
                .optional(sql, args![id, at], read)
                .await?
                .unwrap_or_default();
            let index = reach.0.len();
            for other in included.into_iter().rev() {
                waiting.push((other, Some(index)));
            }
            reach.0.push(Member {
                id,
                includers: Vec::from_iter(includer),
                then: Some(settings),
            });
        }
        Ok(reach)
    }

    /// The ids of the channels, among these, that had hosted a project by `at`.
    pub async fn hosts_by(
        &mut self,
        channel_ids: &[i64],
        project: &str,
        at: Moment,
    ) -> Result<Vec<i64>> {
        let has_row = |table: &str| {
            format!(
                "EXISTS (SELECT 1 FROM {table} e WHERE e.project = $1 AND e.channel_id = c.id AND e.shown_from <= $2)"
            )
        };
        let ids = id_list(channel_ids);
        let today = has_row("entries");
        let earlier = has_row("past_entries");
        let sql =
            format!("SELECT id FROM channels c WHERE id IN ({ids}) AND ({today} OR {earlier})");
        self.conn
            .column(AssertSqlSafe(sql), args![project, at])
            .await
    }

    pub async fn cut_at(&mut self, channel_ids: &[i64], at: Moment) -> Result<Cut> {
        let sql = format!(
            "SELECT MIN(began_at) FROM long_prunes WHERE channel_id IN ({}) AND began_at <= $1 AND ended_at > $1",
            id_list(channel_ids)
        );
        let began: Option<i64> = self
            .conn
            .column(AssertSqlSafe(sql), args![at])
            .await?
            .pop()
            .flatten();
        Ok(Cut {
            at,
            pruned_by: began.map_or(at, |began| Moment(began - 1)),
        })
    }

    /// Notes one batch of a prune that has several, and gives what the next is to pass as `began_at`.
    pub async fn note_prune_batch(
        &mut self,
        channel_id: i64,
        began_at: Option<Moment>,
        at: Moment,
        is_last: bool,
    ) -> Result<Moment> {
        let ends_at = if is_last {
            at
        } else {
            at.plus(NEXT_BATCH_WITHIN)
        };
        let sql = "UPDATE long_prunes SET ended_at = $3 WHERE channel_id = $1 AND began_at = $2 AND ended_at >= $4";
        if let Some(began_at) = began_at
            && self
                .conn
                .run(sql, args![channel_id, began_at, ends_at, at])
                .await?
                == 1
        {
            return Ok(began_at);
        }
        let sql = "INSERT INTO long_prunes (channel_id, began_at, ended_at) VALUES ($1, $2, $3)";
        self.conn
            .run(sql, args![channel_id, at, ends_at])
            .await
            .map(|_| at)
    }

    /// Today's availability of each of `entries`, which may be as they once were.
    pub async fn availability_of(&mut self, entries: &[&Entry]) -> Result<Vec<Availability>> {
        let mut availabilities = Vec::new();
        for batch in entries.chunks(500) {
            let file_ids: Vec<i64> = batch.iter().map(|entry| entry.file_id).collect();
            let mut by_file: HashMap<i64, Vec<Entry>> = HashMap::new();
            for entry in self.conn.entries().of_files(&file_ids).await? {
                by_file.entry(entry.file_id).or_default().push(entry);
            }
            for entry in batch {
                let today = by_file.get(&entry.file_id).map_or(&[][..], Vec::as_slice);
                availabilities.push(Availability::of(entry, today));
            }
        }
        Ok(availabilities)
    }
}
