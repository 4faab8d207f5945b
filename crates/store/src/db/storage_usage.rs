//! How much of the storage each channel takes.

use std::collections::HashMap;

use sqlx::AssertSqlSafe;

use model::refusal::Result;

use super::blobs::USE_KEEPS;
use super::snapshots::held_where;
use super::summaries::SummaryQueries;

impl SummaryQueries<'_> {
    /// By channel id: the bytes that only its entries need, and the part of those that only waits for its grace period.
    pub async fn unique_bytes(&mut self) -> Result<HashMap<i64, (u64, u64)>> {
        let held =
            held_where("own.state NOT IN ('listed', 'deleted', 'discarded') AND own.expired = 0");
        let sql = format!(
            "SELECT channel_id, CAST(SUM(size) AS BIGINT), CAST(SUM(size * (1 - is_needed)) AS BIGINT) FROM ( \
             SELECT MIN(x.channel_id) AS channel_id, MAX(f.size) AS size, \
             MAX(CASE WHEN x.state = 'listed' OR x.id IN ({held}) THEN 1 ELSE 0 END) AS is_needed \
             FROM entries x JOIN files f ON f.id = x.file_id WHERE x.expired = 0 \
             GROUP BY f.sha256 HAVING MIN(x.channel_id) = MAX(x.channel_id)) AS own_bytes GROUP BY channel_id"
        );
        let row = |(id, unique, spare): (i64, i64, i64)| {
            Ok((id, (unique.unsigned_abs(), spare.unsigned_abs())))
        };
        Ok(self
            .conn
            .all(AssertSqlSafe(sql), args![], row)
            .await?
            .into_iter()
            .collect())
    }

    /// The bytes of upstream files that each channel keeps, by its id.
    pub async fn kept_upstream_bytes(&mut self) -> Result<HashMap<i64, u64>> {
        self.upstream_bytes("blobs", USE_KEEPS).await
    }

    /// The bytes of those that it was asked for, and that may be evicted.
    pub async fn cached_upstream_bytes(&mut self) -> Result<HashMap<i64, u64>> {
        self.upstream_bytes("cached_objects", "1 = 1").await
    }

    async fn upstream_bytes(&mut self, table: &str, condition: &str) -> Result<HashMap<i64, u64>> {
        let sql = format!(
            "SELECT channel_id, CAST(SUM(size) AS BIGINT) FROM (SELECT DISTINCT s.channel_id, b.sha256, b.size \
             FROM upstream_uses s JOIN upstream_files u ON s.url_key = u.url_key AND s.source = u.source \
             JOIN {table} b ON b.sha256 = u.sha256 WHERE {condition}) AS found GROUP BY channel_id"
        );
        let row = |(id, bytes): (i64, i64)| Ok((id, bytes.unsigned_abs()));
        Ok(self
            .conn
            .all(AssertSqlSafe(sql), args![], row)
            .await?
            .into_iter()
            .collect())
    }
}
