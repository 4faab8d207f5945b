//! Leases on background work, and the removal of rows that have served their time.

use std::time::Duration;

use super::Conn;
use crate::model::refusal::Result;
use crate::model::time::{DAY, Moment};

impl Conn {
    /// Takes or renews a lease. False while another server holds it.
    pub async fn take_lease(&mut self, name: &str, holder: &str, length: Duration) -> Result<bool> {
        let sql = "INSERT INTO leases (name, holder, expires_at) VALUES ($1, $2, $3) ON CONFLICT (name) \
                   DO UPDATE SET holder = $2, expires_at = $3 WHERE leases.holder = $2 OR leases.expires_at < $4";
        let now = Moment::now();
        Ok(self.run(sql, args![name, holder, now.plus(length), now]).await? == 1)
    }

    pub async fn release_leases(&mut self, holder: &str) -> Result<()> {
        self.run("DELETE FROM leases WHERE holder = $1", args![holder]).await.map(drop)
    }

    pub async fn delete_stale_rows(&mut self, now: Moment) -> Result<()> {
        for sql in [
            "DELETE FROM sessions WHERE expires_at < $1",
            "DELETE FROM spent_identity_tokens WHERE expires_at < $1",
            "DELETE FROM tokens WHERE publisher IS NOT NULL AND expires_at < $1",
        ] {
            self.run(sql, args![now]).await?;
        }
        // An absence is worth keeping only where it leads to a later upstream's page.
        let sql = "DELETE FROM upstream_pages WHERE LENGTH(links) = 0 AND project NOT IN \
                   (SELECT project FROM upstream_pages WHERE LENGTH(links) > 0)";
        self.run(sql, args![]).await?;
        self.run("DELETE FROM drops WHERE state = 'published' AND at < $1", args![now.minus(DAY * 7)]).await?;
        self.run("DELETE FROM files WHERE NOT EXISTS (SELECT 1 FROM entries e WHERE e.file_id = files.id)", args![])
            .await?;
        let sql = "DELETE FROM core_metadata WHERE sha256 IN (SELECT sha256 FROM core_metadata EXCEPT \
                   SELECT f.metadata_sha256 FROM files f JOIN entries e ON e.file_id = f.id WHERE e.expired = 0)";
        self.run(sql, args![]).await.map(drop)
    }
}
