//! The stored bytes of fetched files: evicted by last use, or moved among the blobs once they are kept.

use sqlx::AssertSqlSafe;

use model::hash::Sha256;
use model::object_key::ObjectKey;
use model::refusal::Result;
use model::time::Moment;

use super::blobs::{Blob, is_kept};
use super::connection::Conn;
use super::value::{Value, parsed};

const EVICTED_AT_ONCE: usize = 200;

/// The queries about the fetched bytes that may be evicted.
pub struct CacheQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn cached(&mut self) -> CacheQueries<'_> {
        CacheQueries { conn: self }
    }
}

impl CacheQueries<'_> {
    /// Where these bytes are, be they hosted, kept or only cached.
    pub async fn stored_object(&mut self, sha256: Sha256) -> Result<Option<Blob>> {
        if let Some(blob) = self
            .conn
            .blobs()
            .get(sha256)
            .await?
            .filter(|blob| !blob.damaged)
        {
            return Ok(Some(blob));
        }
        let cached = |(size, key): (i64, String)| {
            Ok(Blob {
                sha256,
                size: size.unsigned_abs(),
                key: parsed(&key)?,
                damaged: false,
            })
        };
        self.conn
            .optional(
                "SELECT size, object_key FROM cached_objects WHERE sha256 = $1",
                args![sha256],
                cached,
            )
            .await
    }

    /// Makes `key` the home of these bytes, and gives the copies that are then not needed. It mends a blob too.
    pub async fn save(
        &mut self,
        sha256: Sha256,
        size: u64,
        key: &ObjectKey,
        now: Moment,
    ) -> Result<Vec<ObjectKey>> {
        let sql = "DELETE FROM cached_objects WHERE sha256 = $1 RETURNING object_key";
        let mut old: Vec<ObjectKey> = self
            .conn
            .all(sql, args![sha256], |(key,): (String,)| parsed(&key))
            .await?;
        if self.conn.blobs().get(sha256).await?.is_some() {
            if let Some(replaced) = self.conn.blobs().save(sha256, size, key).await? {
                old.push(replaced.key);
            }
        } else {
            let sql = "INSERT INTO cached_objects (sha256, size, object_key, used_at) VALUES ($1, $2, $3, $4)";
            self.conn.run(sql, args![sha256, size, key, now]).await?;
        }
        Ok(old)
    }

    /// Moves the cached bytes that are kept among the blobs: those with this hash, or all.
    pub async fn secure_kept(&mut self, sha256: Option<Sha256>) -> Result<()> {
        let which = if sha256.is_some() {
            "sha256 = $1"
        } else {
            "1 = 1"
        };
        let values: Vec<Value> = sha256.into_iter().map(Value::from).collect();
        let sql = format!(
            "INSERT INTO blobs (sha256, size, object_key, damaged) SELECT sha256, size, object_key, 0 FROM cached_objects \
             WHERE {which} AND {} ON CONFLICT (sha256) DO NOTHING",
            is_kept("cached_objects")
        );
        if self.conn.run(AssertSqlSafe(sql), values.clone()).await? > 0 {
            let sql = format!(
                "DELETE FROM cached_objects WHERE {which} AND EXISTS (SELECT 1 FROM blobs b \
                 WHERE b.sha256 = cached_objects.sha256 AND b.object_key = cached_objects.object_key)"
            );
            self.conn.run(AssertSqlSafe(sql), values).await?;
        }
        Ok(())
    }

    pub async fn touch(&mut self, sha256: Sha256, at: Moment) -> Result<()> {
        self.conn
            .run(
                "UPDATE cached_objects SET used_at = $2 WHERE sha256 = $1",
                args![sha256, at],
            )
            .await
            .map(drop)
    }

    pub async fn total_bytes(&mut self) -> Result<u64> {
        Ok(self
            .conn
            .number(
                "SELECT CAST(SUM(size) AS BIGINT) FROM cached_objects",
                args![],
            )
            .await?
            .unsigned_abs())
    }

    /// Gives the least recently used up for removal at `due_at`, until the rest fit in `room` or one batch is done.
    pub async fn evict(&mut self, room: u64, due_at: Moment) -> Result<()> {
        let mut total = self.total_bytes().await?;
        let sql = "SELECT sha256, size, object_key FROM cached_objects ORDER BY used_at LIMIT $1";
        let oldest: Vec<(String, i64, String)> =
            self.conn.all(sql, args![EVICTED_AT_ONCE], Ok).await?;
        for (sha256, size, key) in oldest {
            if total <= room {
                break;
            }
            self.conn
                .run(
                    "DELETE FROM cached_objects WHERE sha256 = $1",
                    args![sha256],
                )
                .await?;
            self.conn
                .blobs()
                .remove_at(&[parsed(&key)?], due_at)
                .await?;
            total -= size.unsigned_abs();
        }
        Ok(())
    }
}
