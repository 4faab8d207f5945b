//! Snapshots, and which entries they keep.

use sqlx::AssertSqlSafe;

use model::api::SnapshotInfo;
use model::history::past::Past;
use model::history::when::{Cut, SnapshotName};
use model::refusal::Result;
use model::time::Moment;

use super::connection::Conn;
use super::value::{id_list, parsed};
use std::collections::HashMap;
use wheel::packaging::name::ProjectName;

/// When the files of the entries `own` were on their channels' pages, be it through earlier entries. A snapshot keeps a
/// file if its hold has `at >= shown_from` and `pruned_by < shown_until`.
fn spans_where(condition: &str) -> String {
    let same_file =
        "e.file_id = own.file_id AND e.channel_id = own.channel_id AND e.placement = own.placement";
    format!(
        "SELECT own.id, e.channel_id, e.shown_from, e.shown_until \
         FROM entries own JOIN past_entries e ON {same_file} WHERE {condition} UNION ALL \
         SELECT own.id, e.channel_id, e.shown_from, CASE WHEN e.state = 'listed' THEN {} ELSE e.shown_until END \
         FROM entries own JOIN entries e ON {same_file} WHERE {condition} \
         AND (e.state = 'listed' OR (e.state IN ('pruned', 'reverted') AND e.shown_until > e.shown_from))",
        i64::MAX
    )
}

/// A query for the ids of those of the entries `own` that some snapshot keeps.
pub(super) fn held_where(condition: &str) -> String {
    format!(
        "SELECT DISTINCT span.id FROM ({}) span WHERE EXISTS (SELECT 1 FROM snapshot_holds h \
         WHERE h.held_channel_id = span.channel_id AND h.at >= span.shown_from AND h.pruned_by < span.shown_until)",
        spans_where(condition)
    )
}

fn among(entry_ids: &[i64]) -> String {
    format!("own.id IN ({})", id_list(entry_ids))
}

/// A project's page in the snapshots that a channel has of one moment.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SnapshotPage {
    pub channel_id: i64,
    pub at: Moment,
    pub project: ProjectName,
}

/// What tells an upstream's file from every other.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FileKey {
    pub key: String,
    pub source: String,
}

/// The queries about snapshots.
pub struct SnapshotQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn snapshots(&mut self) -> SnapshotQueries<'_> {
        SnapshotQueries { conn: self }
    }
}

impl SnapshotQueries<'_> {
    pub async fn moment_of(
        &mut self,
        channel_id: i64,
        name: &SnapshotName,
    ) -> Result<Option<Moment>> {
        let sql = "SELECT at FROM snapshots WHERE channel_id = $1 AND name = $2";
        self.conn
            .optional(sql, args![channel_id, name.as_str()], |(at,): (i64,)| {
                Ok(Moment(at))
            })
            .await
    }

    /// The snapshots of these channels, by channel and then oldest first.
    pub async fn of_channel(&mut self, channel_ids: &[i64]) -> Result<Vec<SnapshotInfo>> {
        let sql = format!(
            "SELECT c.name, s.name, s.at, s.created_at, s.created_by FROM snapshots s JOIN channels c ON c.id = s.channel_id \
             WHERE s.channel_id IN ({}) ORDER BY c.name, s.at, s.name",
            id_list(channel_ids)
        );
        let info =
            |(channel, name, at, created_at, created_by): (String, String, i64, i64, String)| {
                Ok(SnapshotInfo {
                    channel: parsed(&channel)?,
                    name: parsed(&name)?,
                    at: Moment(at),
                    created_at: Moment(created_at),
                    created_by: parsed(&created_by)?,
                })
            };
        self.conn.all(AssertSqlSafe(sql), args![], info).await
    }

    pub async fn count(&mut self, channel_ids: &[i64]) -> Result<u64> {
        let sql = format!(
            "SELECT COUNT(*) FROM snapshots WHERE channel_id IN ({})",
            id_list(channel_ids)
        );
        Ok(self
            .conn
            .number(AssertSqlSafe(sql), args![])
            .await?
            .unsigned_abs())
    }

    pub async fn insert(&mut self, info: &SnapshotInfo, past: &Past) -> Result<()> {
        let channel_id = past.reach.ids()[0];
        let name = info.name.as_str();
        let Cut { at, pruned_by } = past.cut;
        let sql = "INSERT INTO snapshots (channel_id, name, at, created_at, created_by) VALUES ($1, $2, $3, $4, $5)";
        self.conn
            .run(
                sql,
                args![channel_id, name, at, info.created_at, &info.created_by],
            )
            .await?;
        let rows = past
            .reach
            .ids()
            .into_iter()
            .map(|held| args![channel_id, name, held, at, pruned_by])
            .collect();
        self.conn
            .insert_many(
                "INSERT INTO snapshot_holds (channel_id, name, held_channel_id, at, pruned_by)",
                rows,
                "",
            )
            .await
    }

    pub async fn delete(&mut self, channel_id: i64, name: &SnapshotName) -> Result<()> {
        self.conn
            .run(
                "DELETE FROM snapshot_holds WHERE channel_id = $1 AND name = $2",
                args![channel_id, name.as_str()],
            )
            .await?;
        self.conn
            .run(
                "DELETE FROM snapshots WHERE channel_id = $1 AND name = $2",
                args![channel_id, name.as_str()],
            )
            .await?;
        let sql = "DELETE FROM snapshot_downloads WHERE channel_id = $1 \
                   AND snapshot_at NOT IN (SELECT at FROM snapshots WHERE channel_id = $1)";
        self.conn.run(sql, args![channel_id]).await.map(drop)
    }

    /// Records that a snapshot's page offered a file, and that it was downloaded from there at the moment `at`.
    pub async fn note_download(
        &mut self,
        page: &SnapshotPage,
        file: &FileKey,
        at: Moment,
    ) -> Result<()> {
        let sql = "INSERT INTO snapshot_downloads (channel_id, snapshot_at, project, url_key, source, at) \
                   SELECT $1, $2, $3, $4, $5, $6 WHERE EXISTS (SELECT 1 FROM snapshots WHERE channel_id = $1 AND at = $2) \
                   ON CONFLICT DO NOTHING";
        let values = args![
            page.channel_id,
            page.at,
            page.project.as_str(),
            &file.key,
            &file.source,
            at
        ];
        self.conn.run(sql, values).await.map(drop)
    }

    /// The upstream files that were downloaded from a snapshot's page, each with when that first happened.
    pub async fn downloads(&mut self, page: &SnapshotPage) -> Result<HashMap<FileKey, Moment>> {
        let sql = "SELECT url_key, source, at FROM snapshot_downloads \
                   WHERE channel_id = $1 AND snapshot_at = $2 AND project = $3";
        let download =
            |(key, source, at): (String, String, i64)| Ok((FileKey { key, source }, Moment(at)));
        let values = args![page.channel_id, page.at, page.project.as_str()];
        Ok(self
            .conn
            .all(sql, values, download)
            .await?
            .into_iter()
            .collect())
    }

    /// Whether some snapshot keeps files of the channel: one of its own, or of a channel that included it.
    pub async fn any_holds(&mut self, channel_id: i64) -> Result<bool> {
        let sql = "SELECT channel_id FROM snapshot_holds WHERE held_channel_id = $1 LIMIT 1";
        Ok(self.conn.number(sql, args![channel_id]).await? != 0)
    }

    /// The ids of the entries, among these, that some snapshot keeps.
    pub async fn held_among(&mut self, entry_ids: &[i64]) -> Result<Vec<i64>> {
        self.conn
            .column(AssertSqlSafe(held_where(&among(entry_ids))), args![])
            .await
    }

    /// The channel and name of each snapshot that keeps some of these entries of one channel.
    /// Spans and holds are each read once, since a join would give a row for each pair of them.
    pub async fn holding(
        &mut self,
        channel_id: i64,
        entry_ids: &[i64],
    ) -> Result<Vec<(i64, String)>> {
        let mut spans: Vec<(i64, i64)> = Vec::new();
        for batch in entry_ids.chunks(1000) {
            let sql = format!(
                "SELECT shown_from, shown_until FROM ({}) span",
                spans_where(&among(batch))
            );
            spans.extend(
                self.conn
                    .all::<(i64, i64), _>(AssertSqlSafe(sql), args![], Ok)
                    .await?,
            );
        }
        spans.sort_unstable();
        let sql = "SELECT channel_id, name, at, pruned_by FROM snapshot_holds WHERE held_channel_id = $1 ORDER BY at";
        let holds: Vec<(i64, String, i64, i64)> = self.conn.all(sql, args![channel_id], Ok).await?;

        let mut spans = spans.into_iter().peekable();
        let mut latest_end = i64::MIN;
        let mut found = Vec::new();
        for (snapshot_channel_id, name, at, pruned_by) in holds {
            while let Some((_, until)) = spans.next_if(|(from, _)| *from <= at) {
                latest_end = latest_end.max(until);
            }
            if pruned_by < latest_end {
                found.push((snapshot_channel_id, name));
            }
        }
        Ok(found)
    }
}
