//! How much each channel lists, of each project and in all. These are kept, so that asking costs no counting.

use std::collections::{BTreeMap, HashMap};

use sqlx::{AssertSqlSafe, FromRow};

use model::api::Usage;
use model::refusal::Result;
use model::release::entry::Entry;
use model::time::Moment;
use wheel::packaging::name::ProjectName;

use super::connection::Conn;
use super::value::id_list;

const SELECT_PROJECTS: &str = "SELECT p.channel_id, p.project, f.display_name, f.summary, p.files, p.bytes, p.updated_at \
                               FROM project_summaries p JOIN files f ON f.id = p.last_file_id";

/// A project in one channel. Its name and summary are those of the file that came last.
#[derive(Default, FromRow)]
pub struct ProjectSummary {
    pub channel_id: i64,
    pub project: String,
    pub display_name: String,
    pub summary: Option<String>,
    #[sqlx(try_from = "i64")]
    pub files: u64,
    #[sqlx(try_from = "i64")]
    pub bytes: u64,
    #[sqlx(try_from = "i64")]
    pub updated_at: Moment,
}

/// What a transaction has listed and unlisted, by channel id and project.
#[derive(Default)]
pub struct Tally(BTreeMap<(i64, ProjectName), Difference>);

#[derive(Default)]
struct Difference {
    files: i64,
    bytes: i64,
    /// When a file last came, by any way in. A promoted or imported one keeps an older upload time.
    updated_at: Moment,
    last_file_id: i64,
    /// The highest id among the files that were unlisted.
    last_removed_file_id: i64,
}

impl Tally {
    pub fn add(&mut self, entry: &Entry) {
        let difference = self.of(entry);
        difference.files += 1;
        difference.bytes += entry.size.cast_signed();
        difference.updated_at = difference.updated_at.max(entry.added_at);
        difference.last_file_id = difference.last_file_id.max(entry.file_id);
    }

    pub fn remove(&mut self, entry: &Entry) {
        let difference = self.of(entry);
        difference.files -= 1;
        difference.bytes -= entry.size.cast_signed();
        difference.last_removed_file_id = difference.last_removed_file_id.max(entry.file_id);
    }

    /// By how much a channel's listed bytes have grown.
    pub fn bytes_of(&self, channel_id: i64) -> i64 {
        let own = self.0.iter().filter(|((id, _), _)| *id == channel_id);
        own.map(|(_, difference)| difference.bytes).sum()
    }

    fn of(&mut self, entry: &Entry) -> &mut Difference {
        self.0
            .entry((entry.channel_id, entry.filename.project.clone()))
            .or_default()
    }
}

/// Sets a column of an upsert to the greater of the stored and the new value. The databases name that differently.
fn keep_greater(table: &str, column: &str) -> String {
    format!(
        "{column} = CASE WHEN excluded.{column} > {table}.{column} THEN excluded.{column} ELSE {table}.{column} END"
    )
}

/// The queries about counts and sizes.
pub struct SummaryQueries<'a> {
    pub(super) conn: &'a mut Conn,
}

impl Conn {
    pub fn summaries(&mut self) -> SummaryQueries<'_> {
        SummaryQueries { conn: self }
    }
}

impl SummaryQueries<'_> {
    pub(super) async fn save_tally(&mut self, tally: Tally) -> Result<()> {
        let mut channels: BTreeMap<i64, (i64, Difference)> = BTreeMap::new();
        for ((channel_id, project), difference) in tally.0 {
            let (projects, sum) = channels.entry(channel_id).or_default();
            *projects += self
                .update_project_summary(channel_id, &project, &difference)
                .await?;
            sum.files += difference.files;
            sum.bytes += difference.bytes;
            sum.updated_at = sum.updated_at.max(difference.updated_at);
        }
        for (channel_id, (projects, sum)) in channels {
            let sql = format!(
                "INSERT INTO channel_summaries AS s (channel_id, projects, files, bytes, updated_at) \
                 VALUES ($1, $2, $3, $4, $5) ON CONFLICT (channel_id) \
                 DO UPDATE SET projects = s.projects + $2, files = s.files + $3, bytes = s.bytes + $4, {}",
                keep_greater("s", "updated_at")
            );
            self.conn
                .run(
                    AssertSqlSafe(sql),
                    args![channel_id, projects, sum.files, sum.bytes, sum.updated_at],
                )
                .await?;
        }
        Ok(())
    }

    /// Applies a difference to a project's summary. Returns the change in the channel's number of projects.
    async fn update_project_summary(
        &mut self,
        channel_id: i64,
        project: &ProjectName,
        by: &Difference,
    ) -> Result<i64> {
        let sql = format!(
            "INSERT INTO project_summaries AS s (channel_id, project, files, bytes, updated_at, last_file_id) \
             VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (channel_id, project) \
             DO UPDATE SET files = s.files + $3, bytes = s.bytes + $4, {}, {} RETURNING files, last_file_id",
            keep_greater("s", "updated_at"),
            keep_greater("s", "last_file_id")
        );
        let values = args![
            channel_id,
            project.as_str(),
            by.files,
            by.bytes,
            by.updated_at,
            by.last_file_id
        ];
        let (files, last_file_id): (i64, i64) = self
            .conn
            .all(AssertSqlSafe(sql), values, Ok)
            .await?
            .remove(0);
        let key = args![channel_id, project.as_str()];
        if files == 0 {
            self.conn
                .run(
                    "DELETE FROM project_summaries WHERE channel_id = $1 AND project = $2",
                    key,
                )
                .await?;
        } else if last_file_id <= by.last_removed_file_id {
            let sql = "UPDATE project_summaries SET (last_file_id, updated_at) = (SELECT MAX(file_id), MAX(added_at) \
                       FROM entries WHERE channel_id = $1 AND project = $2 AND state = 'listed') \
                       WHERE channel_id = $1 AND project = $2";
            self.conn.run(sql, key).await?;
        }
        Ok(i64::from(files > 0) - i64::from(files - by.files > 0))
    }

    pub async fn of_projects(&mut self, channel_ids: &[i64]) -> Result<Vec<ProjectSummary>> {
        let sql = format!(
            "{SELECT_PROJECTS} WHERE p.channel_id IN ({})",
            id_list(channel_ids)
        );
        self.conn.all(AssertSqlSafe(sql), args![], Ok).await
    }

    /// The summaries of a project, and of the projects whose names begin with it and a hyphen.
    pub async fn named_after(
        &mut self,
        channel_ids: &[i64],
        name: &str,
    ) -> Result<Vec<ProjectSummary>> {
        // SQLite has an index for a range only, and PostgreSQL's collation may put other names into one.
        let named = if self.conn.is_postgres() {
            "(p.project = $1 OR p.project LIKE $1 || '-%')"
        } else {
            "p.project >= $1 AND p.project < $1 || '.'"
        };
        let sql = format!(
            "{SELECT_PROJECTS} WHERE p.channel_id IN ({}) AND {named}",
            id_list(channel_ids)
        );
        self.conn.all(AssertSqlSafe(sql), args![name], Ok).await
    }

    /// Channel id, project and variant, of what is listed with a variant.
    pub async fn listed_variants(
        &mut self,
        channel_ids: &[i64],
    ) -> Result<Vec<(i64, String, String)>> {
        let sql = format!(
            "SELECT DISTINCT channel_id, project, variant FROM entries WHERE state = 'listed' AND variant <> '' AND channel_id IN ({})",
            id_list(channel_ids)
        );
        self.conn.all(AssertSqlSafe(sql), args![], Ok).await
    }

    /// The projects that got a file last, newest first.
    pub async fn lately_updated(
        &mut self,
        channel_ids: &[i64],
        most: usize,
    ) -> Result<Vec<ProjectSummary>> {
        let sql = format!(
            "SELECT channel_id FROM channel_summaries WHERE files > 0 AND channel_id IN ({}) ORDER BY updated_at DESC LIMIT $1",
            id_list(channel_ids)
        );
        let mut projects: Vec<ProjectSummary> = Vec::new();
        for channel_id in self
            .conn
            .column::<i64>(AssertSqlSafe(sql), args![most])
            .await?
        {
            let sql = format!(
                "{SELECT_PROJECTS} WHERE p.channel_id = $1 ORDER BY p.updated_at DESC LIMIT $2"
            );
            projects.extend(
                self.conn
                    .all(AssertSqlSafe(sql), args![channel_id, most], Ok)
                    .await?,
            );
        }
        projects.sort_by(|a, b| {
            b.updated_at
                .cmp(&a.updated_at)
                .then_with(|| a.project.cmp(&b.project))
        });
        projects.truncate(most);
        Ok(projects)
    }

    /// Each project that the channels list, with its number of files.
    pub async fn listed_projects(&mut self, channel_ids: &[i64]) -> Result<Vec<(String, u64)>> {
        let sql = format!(
            "SELECT project, CAST(SUM(files) AS BIGINT) FROM project_summaries WHERE channel_id IN ({}) GROUP BY project",
            id_list(channel_ids)
        );
        self.conn
            .all(
                AssertSqlSafe(sql),
                args![],
                |(project, files): (String, i64)| Ok((project, files.unsigned_abs())),
            )
            .await
    }

    /// How many files of a project the channels list.
    pub async fn listed_files(&mut self, channel_ids: &[i64], project: &str) -> Result<u64> {
        let sql = format!(
            "SELECT CAST(SUM(files) AS BIGINT) FROM project_summaries WHERE project = $1 AND channel_id IN ({})",
            id_list(channel_ids)
        );
        Ok(self
            .conn
            .number(AssertSqlSafe(sql), args![project])
            .await?
            .unsigned_abs())
    }

    /// Each channel's usage, by its id. One that has never listed a file is left out.
    pub async fn usage(&mut self, channel_ids: &[i64]) -> Result<HashMap<i64, Usage>> {
        let sql = format!(
            "SELECT channel_id, projects, files, bytes FROM channel_summaries WHERE channel_id IN ({})",
            id_list(channel_ids)
        );
        let usage = |(id, projects, files, bytes): (i64, i64, i64, i64)| {
            let [projects, files, bytes] = [projects, files, bytes].map(i64::unsigned_abs);
            Ok((
                id,
                Usage {
                    projects,
                    files,
                    bytes,
                },
            ))
        };
        Ok(self
            .conn
            .all(AssertSqlSafe(sql), args![], usage)
            .await?
            .into_iter()
            .collect())
    }

    /// Each channel that has ever listed a file: its id, its files and bytes, and when a file last came.
    pub async fn channel_totals(&mut self) -> Result<Vec<(i64, i64, i64, i64)>> {
        self.conn
            .all(
                "SELECT channel_id, files, bytes, updated_at FROM channel_summaries",
                args![],
                Ok,
            )
            .await
    }

    pub async fn total_usage(&mut self, channel_ids: &[i64]) -> Result<Usage> {
        let add = |sum: Usage, more: Usage| Usage {
            projects: sum.projects + more.projects,
            files: sum.files + more.files,
            bytes: sum.bytes + more.bytes,
        };
        Ok(self
            .usage(channel_ids)
            .await?
            .into_values()
            .fold(Usage::default(), add))
    }
}
