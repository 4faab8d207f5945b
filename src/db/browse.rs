//! Summaries over many projects.

use std::collections::HashMap;

use sqlx::AssertSqlSafe;

use super::Conn;
use super::entries::id_list;
use crate::model::api::Usage;
use crate::model::refusal::Result;
use crate::model::time::Moment;

/// A project in one channel. Its name and summary are those of the file that came last.
pub struct ProjectSummary {
    pub channel_id: i64,
    pub project: String,
    pub display_name: String,
    pub summary: Option<String>,
    pub files: u64,
    pub bytes: u64,
    pub updated_at: Moment,
}

impl Conn {
    pub async fn project_summaries(&mut self, channel_ids: &[i64]) -> Result<Vec<ProjectSummary>> {
        let sql = format!(
            "SELECT p.channel_id, p.project, f.display_name, f.summary, p.files, p.bytes, p.updated_at FROM \
             (SELECT e.channel_id, e.project, MAX(e.file_id) AS last, COUNT(*) AS files, CAST(SUM(f.size) AS BIGINT) AS bytes, \
             MAX(e.uploaded_at) AS updated_at FROM entries e JOIN files f ON f.id = e.file_id \
             WHERE e.state = 'listed' AND e.channel_id IN ({}) GROUP BY e.project, e.channel_id) p JOIN files f ON f.id = p.last",
            id_list(channel_ids)
        );
        let summary = |row: &mut super::connection::Row| {
            Ok(ProjectSummary {
                channel_id: row.next()?,
                project: row.next()?,
                display_name: row.next()?,
                summary: row.next()?,
                files: row.size()?,
                bytes: row.size()?,
                updated_at: row.moment()?,
            })
        };
        self.all(AssertSqlSafe(sql), args![], summary).await
    }

    /// By channel id.
    pub async fn usage(&mut self) -> Result<HashMap<i64, Usage>> {
        let sql = "SELECT e.channel_id, COUNT(DISTINCT e.project), COUNT(*), CAST(SUM(f.size) AS BIGINT) \
                   FROM entries e JOIN files f ON f.id = e.file_id WHERE e.state = 'listed' GROUP BY e.channel_id";
        let rows = self.all(sql, args![], |row| {
            Ok((row.next()?, Usage { projects: row.size()?, files: row.size()?, bytes: row.size()? }))
        });
        Ok(rows.await?.into_iter().collect())
    }
}
