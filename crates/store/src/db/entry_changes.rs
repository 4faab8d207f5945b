//! Changing entries. Each change first copies what the entry was into `past_entries`, so an upload writes no history.

use std::time::Duration;

use sqlx::AssertSqlSafe;

use model::refusal::Result;
use model::release::entry::Entry;
use model::time::Moment;
use wheel::packaging::version::release_key;

use super::entries::EntryQueries;
use super::value::id_list;

const KEPT_COLUMNS: &str = "id, shown_from, channel_id, file_id, project, filename, placement, variant, state, yanked, \
                            pinned, uploaded_at, added_at, added_by, removed_at, release_key, is_third_party";

/// `at` is the transaction's place in history throughout.
impl EntryQueries<'_> {
    /// Inserts a listed entry and returns its id, which no past entry has either.
    pub(super) async fn insert_row(&mut self, entry: &Entry, at: Moment) -> Result<i64> {
        let sql = "INSERT INTO entries (id, channel_id, file_id, project, filename, placement, variant, state, expired, yanked, \
                   pinned, uploaded_at, added_at, added_by, shown_from, release_key, is_third_party) \
                   VALUES ((SELECT COALESCE(MAX(id), 0) + 1 FROM \
                   (SELECT MAX(id) AS id FROM entries UNION ALL SELECT MAX(id) FROM past_entries) ids), $1, $2, $3, $4, $5, $6, \
                   'listed', 0, $7, $8, $9, $10, $11, $12, $13, $14) RETURNING id";
        let values = args![
            entry.channel_id,
            entry.file_id,
            entry.filename.project.as_str(),
            entry.filename.as_str(),
            entry.placement.to_string(),
            entry.variant.to_string(),
            entry.yanked.as_deref(),
            entry.pinned,
            entry.uploaded_at,
            entry.added_at,
            &entry.added_by,
            at,
            release_key(&entry.filename.version),
            entry.is_third_party,
        ];
        self.conn.number(sql, values).await
    }

    /// Copies into `past_entries` those of the entries that have been on a page in their present state.
    async fn copy_to_past(&mut self, ids: &[i64], at: Moment, is_prune: bool) -> Result<()> {
        let sql = format!(
            "INSERT INTO past_entries ({KEPT_COLUMNS}, shown_until, expired, was_pruned) SELECT {KEPT_COLUMNS}, \
             CASE WHEN state <> 'listed' AND shown_until < $1 THEN shown_until ELSE $1 END, 0, $2 FROM entries \
             WHERE id IN ({}) AND shown_from < $1 AND (state = 'listed' OR (state IN ('pruned', 'reverted') AND shown_until > shown_from))",
            id_list(ids)
        );
        self.conn
            .run(AssertSqlSafe(sql), args![at, is_prune])
            .await
            .map(drop)
    }

    pub(super) async fn update_row(&mut self, entry: &Entry, at: Moment) -> Result<()> {
        self.copy_to_past(&[entry.id], at, false).await?;
        let sql = "UPDATE entries SET state = $2, expired = $3, yanked = $4, pinned = $5, added_at = $6, removed_at = $7, \
                   added_by = $8, shown_from = $9, shown_until = $10 WHERE id = $1";
        let values = args![
            entry.id,
            entry.state.to_string(),
            entry.expired,
            entry.yanked.as_deref(),
            entry.pinned,
            entry.added_at,
            entry.removed_at,
            &entry.added_by,
            at,
            entry.shown_until,
        ];
        self.conn.run(sql, values).await.map(drop)
    }

    /// Changes who sent a file. No page shows that, so this is no part of history.
    pub async fn update_sender(&mut self, entry: &Entry) -> Result<()> {
        self.conn
            .run(
                "UPDATE entries SET added_by = $2 WHERE id = $1",
                args![entry.id, &entry.added_by],
            )
            .await
            .map(drop)
    }

    /// Marks an imported file as the company's own, at every moment and in every placement of its channel.
    pub async fn mark_as_own(&mut self, entry: &Entry) -> Result<()> {
        for table in ["entries", "past_entries"] {
            let sql = format!(
                "UPDATE {table} SET is_third_party = 0 WHERE file_id = $1 AND channel_id = $2"
            );
            self.conn
                .run(AssertSqlSafe(sql), args![entry.file_id, entry.channel_id])
                .await?;
        }
        Ok(())
    }

    pub(super) async fn prune_rows(
        &mut self,
        ids: &[i64],
        now: Moment,
        until: Moment,
        at: Moment,
    ) -> Result<()> {
        self.copy_to_past(ids, at, true).await?;
        let sql = format!(
            "UPDATE entries SET state = 'pruned', removed_at = $1, shown_until = $2, shown_from = $3 WHERE id IN ({})",
            id_list(ids)
        );
        self.conn
            .run(AssertSqlSafe(sql), args![now, until, at])
            .await
            .map(drop)
    }

    pub(super) async fn delete_row(&mut self, id: i64, at: Moment) -> Result<()> {
        self.copy_to_past(&[id], at, false).await?;
        self.conn
            .run("DELETE FROM entries WHERE id = $1", args![id])
            .await
            .map(drop)
    }

    /// Stops every past moment from serving the file, even if another channel keeps its bytes.
    pub(super) async fn forbid_past(&mut self, entry: &Entry) -> Result<()> {
        let sql = "UPDATE past_entries SET expired = 1 WHERE file_id = $1 AND channel_id = $2 AND placement = $3";
        self.conn
            .run(
                sql,
                args![entry.file_id, entry.channel_id, entry.placement.to_string()],
            )
            .await
            .map(drop)
    }

    /// As `forbid_past`, for the earlier bytes of a name that no entry is left of.
    pub async fn forbid_forgotten_namesakes(&mut self, entry: &Entry) -> Result<()> {
        let sql = "UPDATE past_entries SET expired = 1 WHERE project = $4 AND filename = $1 \
                   AND channel_id = $2 AND placement = $3 AND NOT EXISTS (SELECT 1 FROM entries e \
                   WHERE e.file_id = past_entries.file_id AND e.channel_id = $2 AND e.placement = $3)";
        let name = &entry.filename;
        let placement = entry.placement.to_string();
        self.conn
            .run(
                sql,
                args![
                    name.as_str(),
                    entry.channel_id,
                    placement,
                    name.project.as_str()
                ],
            )
            .await
            .map(drop)
    }

    /// Ends the grace period of unlisted entries. A replaced one holds no name, so nothing is left of it.
    pub async fn expire(&mut self, ids: &[i64], at: Moment) -> Result<()> {
        let ids = id_list(ids);
        let discarded =
            format!("SELECT id FROM entries WHERE state = 'discarded' AND id IN ({ids})");
        self.conn
            .run(
                AssertSqlSafe(format!(
                    "UPDATE past_entries SET expired = 1 WHERE id IN ({discarded})"
                )),
                args![],
            )
            .await?;
        let sql = format!(
            "DELETE FROM entries WHERE state IN ('replaced', 'discarded') AND id IN ({ids})"
        );
        self.conn.run(AssertSqlSafe(sql), args![]).await?;
        let sql = format!(
            "UPDATE entries SET expired = 1, shown_until = CASE WHEN shown_until > $1 THEN $1 ELSE shown_until END \
             WHERE id IN ({ids})"
        );
        self.conn.run(AssertSqlSafe(sql), args![at]).await.map(drop)
    }

    /// Gives the unlisted files that are still on a channel's pages a grace period of another length. The past stays as it is.
    pub async fn move_end_of_grace(
        &mut self,
        channel_id: i64,
        grace: Duration,
        at: Moment,
    ) -> Result<()> {
        let sql = "UPDATE entries SET shown_until = CASE WHEN removed_at + $2 > $3 THEN removed_at + $2 ELSE $3 END \
                   WHERE channel_id = $1 AND state IN ('pruned', 'reverted') AND shown_until > $3";
        self.conn
            .run(sql, args![channel_id, Moment(0).plus(grace), at])
            .await
            .map(drop)
    }

    /// Deletes the entries of a channel that lists nothing. Its past stays, since other channels may have included it.
    pub(super) async fn delete_all_of(&mut self, channel_id: i64, at: Moment) -> Result<()> {
        let sql = "SELECT id FROM entries WHERE channel_id = $1 AND state IN ('pruned', 'reverted') AND shown_until > shown_from";
        for batch in self
            .conn
            .column::<i64>(sql, args![channel_id])
            .await?
            .chunks(1000)
        {
            self.copy_to_past(batch, at, false).await?;
        }
        self.conn
            .run(
                "UPDATE past_entries SET expired = 1 WHERE channel_id = $1",
                args![channel_id],
            )
            .await?;
        self.conn
            .run(
                "DELETE FROM entries WHERE channel_id = $1",
                args![channel_id],
            )
            .await
            .map(drop)
    }
}
