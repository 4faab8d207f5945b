//! Which stored object holds which bytes, and which objects nothing names.

use super::Conn;
use super::connection::Row;
use crate::model::refusal::Result;
use crate::model::time::Moment;

#[derive(Clone, Debug)]
pub struct Blob {
    pub sha256: String,
    pub size: u64,
    pub key: String,
    /// `verify` found its bytes missing or wrong.
    pub damaged: bool,
}

pub struct LooseObject {
    pub key: String,
    pub multipart_id: Option<String>,
}

fn blob(row: &mut Row) -> Result<Blob> {
    Ok(Blob { sha256: row.next()?, size: row.size()?, key: row.next()?, damaged: row.flag()? })
}

impl Conn {
    pub async fn blob(&mut self, sha256: &str) -> Result<Option<Blob>> {
        self.optional("SELECT sha256, size, object_key, damaged FROM blobs WHERE sha256 = $1", args![sha256], blob)
            .await
    }

    /// The next blobs in the order of their hashes.
    pub async fn blobs_after(&mut self, sha256: &str) -> Result<Vec<Blob>> {
        let sql = "SELECT sha256, size, object_key, damaged FROM blobs WHERE sha256 > $1 ORDER BY sha256 LIMIT 1000";
        self.all(sql, args![sha256], blob).await
    }

    /// How many blobs there are, and their bytes.
    pub async fn blob_totals(&mut self) -> Result<(u64, u64)> {
        let sql = "SELECT COUNT(*), CAST(COALESCE(SUM(size), 0) AS BIGINT) FROM blobs";
        Ok(self.optional(sql, args![], |row| Ok((row.size()?, row.size()?))).await?.unwrap_or_default())
    }

    /// Makes `key` the home of these bytes. Gives their home before, if they had one.
    pub async fn save_blob(&mut self, sha256: &str, size: u64, key: &str) -> Result<Option<Blob>> {
        let sql = "INSERT INTO blobs (sha256, size, object_key, damaged) VALUES ($1, $2, $3, 0) ON CONFLICT (sha256) DO NOTHING";
        if self.run(sql, args![sha256, size, key]).await? == 1 {
            return Ok(None);
        }
        let old = self.blob(sha256).await?;
        self.run("UPDATE blobs SET object_key = $2, damaged = 0 WHERE sha256 = $1", args![sha256, key]).await?;
        Ok(old)
    }

    pub async fn set_damaged(&mut self, sha256: &str, is_damaged: bool) -> Result<()> {
        self.run("UPDATE blobs SET damaged = $2 WHERE sha256 = $1", args![sha256, is_damaged]).await.map(drop)
    }

    pub async fn files_with_metadata(&mut self, sha256: &str) -> Result<Vec<String>> {
        self.all("SELECT filename FROM files WHERE metadata_sha256 = $1", args![sha256], Row::next).await
    }

    /// Blobs that no entry needs. Check again with `release_blob` before acting on it.
    pub async fn unused_blobs(&mut self) -> Result<Vec<String>> {
        let sql = "SELECT sha256 FROM blobs b WHERE NOT EXISTS \
                   (SELECT 1 FROM files f JOIN entries e ON e.file_id = f.id WHERE f.sha256 = b.sha256 AND e.expired = 0)";
        self.all(sql, args![], Row::next).await
    }

    /// Turns a blob that no entry needs into a loose object.
    pub async fn release_blob(&mut self, sha256: &str, due_at: Moment) -> Result<()> {
        let sql = "DELETE FROM blobs WHERE sha256 = $1 AND NOT EXISTS \
                   (SELECT 1 FROM files f JOIN entries e ON e.file_id = f.id WHERE f.sha256 = $1 AND e.expired = 0) RETURNING object_key";
        let keys = self.all(sql, args![sha256], Row::next).await?;
        self.add_loose(&keys, "", due_at).await
    }

    /// With an empty `owner` the objects only wait to be removed.
    pub async fn add_loose(&mut self, keys: &[String], owner: &str, due_at: Moment) -> Result<()> {
        let rows = keys.iter().map(|key| args![key, owner, due_at]).collect();
        self.insert_many("INSERT INTO loose_objects (object_key, owner, due_at)", rows, "").await
    }

    pub async fn note_multipart(&mut self, key: &str, multipart_id: &str) -> Result<()> {
        self.run("UPDATE loose_objects SET multipart_id = $2 WHERE object_key = $1", args![key, multipart_id])
            .await
            .map(drop)
    }

    /// Takes an object out of the loose ones. False if it was given up for removal meanwhile.
    pub async fn claim_loose(&mut self, key: &str, owner: &str) -> Result<bool> {
        Ok(self.run("DELETE FROM loose_objects WHERE object_key = $1 AND owner = $2", args![key, owner]).await? == 1)
    }

    /// Gives one loose object up for removal. A key that a blob has claimed is not touched.
    pub async fn abandon_loose(&mut self, key: &str) -> Result<()> {
        self.run("UPDATE loose_objects SET owner = '', due_at = 0 WHERE object_key = $1", args![key]).await.map(drop)
    }

    pub async fn abandon_all_of(&mut self, owner: &str) -> Result<()> {
        self.run("UPDATE loose_objects SET owner = '', due_at = 0 WHERE owner = $1", args![owner]).await.map(drop)
    }

    /// The loose objects whose time has come. From here on nobody can claim them.
    pub async fn take_due_loose(&mut self, now: Moment) -> Result<Vec<LooseObject>> {
        let sql = "UPDATE loose_objects SET owner = '' WHERE due_at <= $1 RETURNING object_key, multipart_id";
        self.all(sql, args![now], |row| Ok(LooseObject { key: row.next()?, multipart_id: row.next()? })).await
    }

    /// Filenames of entries that need bytes or metadata for which there is no row.
    pub async fn entries_without_rows(&mut self) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT e.filename FROM entries e JOIN files f ON f.id = e.file_id WHERE e.expired = 0 AND \
                   (NOT EXISTS (SELECT 1 FROM blobs b WHERE b.sha256 = f.sha256) \
                   OR NOT EXISTS (SELECT 1 FROM core_metadata m WHERE m.sha256 = f.metadata_sha256))";
        self.all(sql, args![], Row::next).await
    }
}
