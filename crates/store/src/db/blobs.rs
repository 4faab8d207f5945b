//! Which stored object holds which bytes, and which objects no blob names.

use sqlx::{AssertSqlSafe, FromRow};

use model::hash::Sha256;
use model::object_key::ObjectKey;
use model::refusal::Result;
use model::time::{DAY, Moment};

use super::connection::Conn;
use super::value::{Value, parsed, placeholders};

/// The owner of an object that only waits to be removed.
const NOBODY: &str = "";

#[derive(Clone, Debug)]
pub struct Blob {
    pub sha256: Sha256,
    pub size: u64,
    pub key: ObjectKey,
    /// `verify` found its bytes missing or wrong.
    pub damaged: bool,
}

pub struct LooseObject {
    pub key: ObjectKey,
    pub multipart_id: Option<String>,
}

#[derive(FromRow)]
struct BlobRow {
    sha256: String,
    size: i64,
    object_key: String,
    damaged: i64,
}

fn blob(row: BlobRow) -> Result<Blob> {
    Ok(Blob {
        sha256: parsed(&row.sha256)?,
        size: row.size.unsigned_abs(),
        key: parsed(&row.object_key)?,
        damaged: row.damaged != 0,
    })
}

/// The condition that the use `s` keeps its file: by a pin, `mirror` or the channel's settings, by a snapshot, or by
/// a saved environment.
pub(super) const USE_KEEPS: &str = "(s.kept_at IS NOT NULL OR EXISTS \
    (SELECT 1 FROM snapshot_holds h WHERE h.held_channel_id = s.channel_id AND h.at >= s.held_from) \
    OR EXISTS (SELECT 1 FROM environment_files saved WHERE saved.url_key = s.url_key))";

/// The condition that some channel keeps the fetched bytes of a row of `table`.
pub(super) fn is_kept(table: &str) -> String {
    format!(
        "EXISTS (SELECT 1 FROM upstream_files u JOIN upstream_uses s ON s.url_key = u.url_key AND s.source = u.source \
         WHERE u.sha256 = {table}.sha256 AND {USE_KEEPS})"
    )
}

fn is_unused() -> String {
    format!(
        "NOT EXISTS (SELECT 1 FROM files f JOIN entries e ON e.file_id = f.id WHERE f.sha256 = blobs.sha256 AND e.expired = 0) \
         AND NOT {}",
        is_kept("blobs")
    )
}

/// The queries about stored objects and their keys.
pub struct BlobQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn blobs(&mut self) -> BlobQueries<'_> {
        BlobQueries { conn: self }
    }
}

impl BlobQueries<'_> {
    pub async fn get(&mut self, sha256: Sha256) -> Result<Option<Blob>> {
        let sql = "SELECT sha256, size, object_key, damaged FROM blobs WHERE sha256 = $1";
        self.conn.optional(sql, args![sha256], blob).await
    }

    /// The next blobs in the order of their hashes.
    pub async fn after(&mut self, last: Option<Sha256>) -> Result<Vec<Blob>> {
        let sql = "SELECT sha256, size, object_key, damaged FROM blobs WHERE sha256 > $1 ORDER BY sha256 LIMIT 1000";
        self.conn
            .all(
                sql,
                args![last.map(|last| last.to_string()).unwrap_or_default()],
                blob,
            )
            .await
    }

    pub async fn stored_bytes(&mut self) -> Result<u64> {
        Ok(self
            .conn
            .number("SELECT CAST(SUM(size) AS BIGINT) FROM blobs", args![])
            .await?
            .unsigned_abs())
    }

    /// Makes `key` the home of these bytes. Gives their home before, if they had one.
    pub async fn save(
        &mut self,
        sha256: Sha256,
        size: u64,
        key: &ObjectKey,
    ) -> Result<Option<Blob>> {
        let sql = "INSERT INTO blobs (sha256, size, object_key, damaged) VALUES ($1, $2, $3, 0) ON CONFLICT (sha256) DO NOTHING";
        if self.conn.run(sql, args![sha256, size, key]).await? == 1 {
            return Ok(None);
        }
        let old = self.get(sha256).await?;
        self.conn
            .run(
                "UPDATE blobs SET object_key = $2, damaged = 0 WHERE sha256 = $1",
                args![sha256, key],
            )
            .await?;
        Ok(old)
    }

    pub async fn set_damaged(&mut self, sha256: Sha256, is_damaged: bool) -> Result<()> {
        self.conn
            .run(
                "UPDATE blobs SET damaged = $2 WHERE sha256 = $1",
                args![sha256, is_damaged],
            )
            .await
            .map(drop)
    }

    /// The names of the files that have this core metadata. `sha256` is the text as stored.
    pub async fn files_with_metadata(&mut self, sha256: &str) -> Result<Vec<String>> {
        self.conn
            .column(
                "SELECT filename FROM files WHERE metadata_sha256 = $1",
                args![sha256],
            )
            .await
    }

    /// The next blobs that no entry needs. `release_blobs` checks again.
    pub async fn unused_after(&mut self, last: Option<Sha256>, most: usize) -> Result<Vec<Sha256>> {
        let sql = format!(
            "SELECT sha256 FROM blobs WHERE sha256 > $1 AND {} ORDER BY sha256 LIMIT $2",
            is_unused()
        );
        let last = last.map(|last| last.to_string()).unwrap_or_default();
        self.conn
            .all(
                AssertSqlSafe(sql),
                args![last, most],
                |(sha256,): (String,)| parsed(&sha256),
            )
            .await
    }

    /// Gives the objects of those blobs that no entry needs up for removal.
    pub async fn release(&mut self, hashes: &[Sha256], now: Moment) -> Result<()> {
        let sql = format!(
            "DELETE FROM blobs WHERE sha256 IN ({}) AND {} RETURNING object_key",
            placeholders(1, hashes.len()),
            is_unused()
        );
        let hashes = hashes.iter().copied().map(Value::from).collect();
        let keys = self
            .conn
            .all(AssertSqlSafe(sql), hashes, |(key,): (String,)| parsed(&key))
            .await?;
        self.remove_at(&keys, now).await
    }

    /// Records keys that `owner` is about to store bytes under.
    pub async fn reserve_keys(
        &mut self,
        keys: &[ObjectKey],
        owner: &str,
        now: Moment,
    ) -> Result<()> {
        let rows = keys
            .iter()
            .map(|key| args![key, owner, now.plus(DAY)])
            .collect();
        self.conn
            .insert_many(
                "INSERT INTO loose_objects (object_key, owner, due_at)",
                rows,
                "",
            )
            .await
    }

    /// Schedules objects that no blob names for removal once `due_at` has come.
    pub async fn remove_at(&mut self, keys: &[ObjectKey], due_at: Moment) -> Result<()> {
        let rows = keys.iter().map(|key| args![key, NOBODY, due_at]).collect();
        let tail = "ON CONFLICT (object_key) DO UPDATE SET owner = excluded.owner, due_at = excluded.due_at";
        self.conn
            .insert_many(
                "INSERT INTO loose_objects (object_key, owner, due_at)",
                rows,
                tail,
            )
            .await
    }

    pub async fn note_multipart(&mut self, key: &ObjectKey, multipart_id: &str) -> Result<()> {
        let sql = "UPDATE loose_objects SET multipart_id = $2 WHERE object_key = $1";
        self.conn.run(sql, args![key, multipart_id]).await.map(drop)
    }

    /// Takes a reserved key for a blob. Returns false if the key is no longer reserved.
    pub async fn claim_key(&mut self, key: &ObjectKey, owner: &str) -> Result<bool> {
        Ok(self
            .conn
            .run(
                "DELETE FROM loose_objects WHERE object_key = $1 AND owner = $2",
                args![key, owner],
            )
            .await?
            == 1)
    }

    /// Gives reserved keys up for removal. One that a blob has claimed is not touched.
    pub async fn abandon_keys(&mut self, keys: &[ObjectKey]) -> Result<()> {
        self.on_keys("UPDATE loose_objects SET owner = '', due_at = 0", keys)
            .await
    }

    /// Forgets objects that have been removed.
    pub async fn forget_keys(&mut self, keys: &[ObjectKey]) -> Result<()> {
        self.on_keys("DELETE FROM loose_objects", keys).await
    }

    async fn on_keys(&mut self, statement: &str, keys: &[ObjectKey]) -> Result<()> {
        if !keys.is_empty() {
            let sql = format!(
                "{statement} WHERE object_key IN ({})",
                placeholders(1, keys.len())
            );
            self.conn
                .run(AssertSqlSafe(sql), keys.iter().map(Value::from).collect())
                .await?;
        }
        Ok(())
    }

    pub async fn abandon_all_of(&mut self, owner: &str) -> Result<()> {
        self.conn
            .run(
                "UPDATE loose_objects SET owner = '', due_at = 0 WHERE owner = $1",
                args![owner],
            )
            .await
            .map(drop)
    }

    /// Gives up the keys of servers that are gone. A key must be found overdue twice, a day apart, so that a clock
    /// which jumps takes none from a running upload. `living` is this server, which knows its own keys.
    pub async fn abandon_overdue_keys(&mut self, living: &str, now: Moment) -> Result<()> {
        let sql = "UPDATE loose_objects SET owner = '' WHERE due_at <= $1 AND owner NOT IN ('', $2) AND is_overdue = 1";
        self.conn.run(sql, args![now, living]).await?;
        let sql = "UPDATE loose_objects SET is_overdue = 1, due_at = $3 WHERE due_at <= $1 AND owner NOT IN ('', $2)";
        self.conn
            .run(sql, args![now, living, now.plus(DAY)])
            .await
            .map(drop)
    }

    /// Objects whose time to be removed has come. Nobody can claim them any more.
    pub async fn due_objects(&mut self, now: Moment, most: usize) -> Result<Vec<LooseObject>> {
        let sql = "SELECT object_key, multipart_id FROM loose_objects WHERE due_at <= $1 AND owner = '' ORDER BY due_at LIMIT $2";
        let object = |(key, multipart_id): (String, _)| {
            Ok(LooseObject {
                key: parsed(&key)?,
                multipart_id,
            })
        };
        self.conn.all(sql, args![now, most], object).await
    }

    /// Filenames of entries that need bytes or metadata for which there is no row.
    pub async fn entries_without_rows(&mut self) -> Result<Vec<String>> {
        // EXCEPT walks two indexes in order. A lookup for each entry would jump about in them, and slow down as they grow.
        let sql = "SELECT DISTINCT filename FROM entries WHERE expired = 0 AND file_id IN ( \
                   SELECT id FROM files WHERE sha256 IN (SELECT sha256 FROM files EXCEPT SELECT sha256 FROM blobs) \
                   UNION SELECT id FROM files WHERE metadata_sha256 IN \
                   (SELECT metadata_sha256 FROM files EXCEPT SELECT sha256 FROM core_metadata))";
        self.conn.column(sql, args![]).await
    }
}
