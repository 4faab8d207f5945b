//! Fills in what rows from before format 10 lack, where SQL alone cannot. This runs once, at the upgrade.

use sqlx::FromRow;

use model::channel::ChannelSettings;
use model::journal::event::{Change, FileChange};
use model::refusal::Result;
use model::upstream::Upstream;

use super::schema::SchemaQueries;
use super::value::{from_json, to_json};

/// Format 1 did not record an event's entry. Zero would mean that the file has none, as an upstream's does.
const UNKNOWN_ENTRY: i64 = -1;

/// An event about a file as format 1 wrote it, with words and no fields.
#[derive(FromRow)]
struct WordedEvent {
    serial: i64,
    action: String,
    channel: String,
    project: String,
    detail: String,
    source_channel: Option<String>,
}

impl WordedEvent {
    /// The change that the words describe. They are `LABEL` or `LABEL (NOTE)`.
    fn change(&self) -> Option<Change> {
        let (label, note) = match self.detail.split_once(" (") {
            Some((label, rest)) => (label, rest.strip_suffix(')')?),
            None => (self.detail.as_str(), ""),
        };
        Some(Change::File {
            channel: self.channel.parse().ok()?,
            project: self.project.clone(),
            entry_id: UNKNOWN_ENTRY,
            label: label.to_owned(),
            change: self.file_change(note)?,
        })
    }

    /// Covers every action that format 1 logged of a file.
    fn file_change(&self, note: &str) -> Option<FileChange> {
        if let Some(source) = &self.source_channel {
            let from = source.parse().ok()?;
            return match self.action.as_str() {
                "promote" => Some(FileChange::Promote { from }),
                "skip" => Some(FileChange::SkipPromotion { from }),
                _ => None,
            };
        }
        let reason = note.to_owned();
        Some(match self.action.as_str() {
            "publish" => FileChange::Publish,
            "relist" => FileChange::Relist,
            "replace" => FileChange::Replace {
                sha256: note.strip_prefix("now sha256 ")?.parse().ok()?,
            },
            "skip" => {
                let (kept, offered) = note.strip_prefix("kept sha256 ")?.split_once(", not ")?;
                FileChange::Skip {
                    kept: kept.parse().ok()?,
                    offered: offered.parse().ok()?,
                }
            }
            "yank" => FileChange::Yank { reason },
            "unyank" => FileChange::Unyank { reason },
            "delete" => FileChange::Delete { reason },
            "undelete" => FileChange::Undelete { reason },
            "purge" => FileChange::Purge { reason },
            "pin" => FileChange::Pin { reason },
            "unpin" => FileChange::Unpin { reason },
            "prune" => FileChange::Prune,
            "withdraw" => FileChange::Withdraw,
            "expire" => FileChange::Expire,
            "damage" => FileChange::Damage { problem: reason },
            "repair" => FileChange::Repair,
            _ => return None,
        })
    }
}

impl SchemaQueries<'_> {
    /// Completes the rows of a database that has just been migrated to format 10. No channel can be read before that.
    pub(super) async fn backfill_for_format_10(&mut self) -> Result<()> {
        self.backfill_upstream_identities().await?;
        self.backfill_event_fields().await
    }

    /// Numbers each channel's upstreams from 1, and stores their sources where those are missing.
    async fn backfill_upstream_identities(&mut self) -> Result<()> {
        let select = "SELECT id, settings FROM channels WHERE upstream_numbers IS NULL";
        let update = "UPDATE channels SET upstream_sources = COALESCE(upstream_sources, $2), upstream_numbers = $3, \
                      limited_upstreams = '[]' WHERE id = $1";
        let channels: Vec<(i64, String)> = self.conn.all(select, args![], Ok).await?;
        for (id, settings) in channels {
            let settings: ChannelSettings = from_json(&settings)?;
            let sources: Vec<String> = settings.upstreams.iter().map(Upstream::source).collect();
            let numbers: Vec<usize> = (1..=sources.len()).collect();
            let values = args![id, to_json(&sources)?, to_json(&numbers)?];
            self.conn.run(update, values).await?;
        }
        Ok(())
    }

    /// Gives format 1's events about files the fields that later events have.
    async fn backfill_event_fields(&mut self) -> Result<()> {
        let select = "SELECT serial, action, channel, project, detail, source_channel FROM journal \
                      WHERE serial > $1 AND fields IS NULL AND channel IS NOT NULL AND project IS NOT NULL \
                      ORDER BY serial LIMIT 5000";
        let mut last_serial = 0_i64;
        loop {
            let events: Vec<WordedEvent> = self.conn.all(select, args![last_serial], Ok).await?;
            let Some(last) = events.last() else {
                return Ok(());
            };
            last_serial = last.serial;
            let mut rows = Vec::new();
            for event in &events {
                if let Some(change) = event.change() {
                    rows.push(args![event.serial, to_json(&change)?]);
                }
            }
            self.conn
                .insert_many(
                    "UPDATE journal SET fields = fresh.column2 FROM (",
                    rows,
                    ") fresh WHERE journal.serial = fresh.column1",
                )
                .await?;
        }
    }
}
