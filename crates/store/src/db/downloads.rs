//! Download counts. Each entry has its totals by day for as long as it exists. Who downloaded it is kept apart.

use std::collections::BTreeMap;

use sqlx::{AssertSqlSafe, FromRow};

use model::refusal::Result;

use super::connection::Conn;
use super::value::id_list;

/// What downloads are counted by, besides the day. In a report, a column that was not asked for is empty.
#[derive(PartialEq, Eq, PartialOrd, Ord, FromRow)]
pub struct CountKey {
    pub project: String,
    pub filename: String,
    pub variant: String,
    pub channel_id: i64,
    pub home_id: i64,
    pub actor: String,
    pub credential: String,
}

#[derive(FromRow)]
pub struct Count {
    #[sqlx(flatten)]
    pub key: CountKey,
    pub last_day: i64,
    #[sqlx(try_from = "i64")]
    pub total: u64,
}

/// Which counts to read, and what to tell apart in them besides project and channels.
pub struct CountFilter<'a> {
    pub channel_ids: &'a [i64],
    pub project: Option<&'a str>,
    pub first_day: i64,
    pub by_file: bool,
    pub by_sender: bool,
    pub by_day: bool,
}

/// The queries about download counts.
pub struct DownloadQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn downloads(&mut self) -> DownloadQueries<'_> {
        DownloadQueries { conn: self }
    }
}

impl DownloadQueries<'_> {
    pub async fn add_counts(&mut self, day: i64, counts: &BTreeMap<CountKey, u64>) -> Result<()> {
        let columns = "day, project, filename, variant, channel_id, home_id, actor, credential";
        let row = |(key, total): (&CountKey, &u64)| {
            let CountKey {
                project,
                filename,
                variant,
                channel_id,
                home_id,
                actor,
                credential,
            } = key;
            args![
                day,
                project,
                filename,
                variant,
                *channel_id,
                *home_id,
                actor,
                credential,
                *total
            ]
        };
        let tail = format!(
            "ON CONFLICT ({columns}) DO UPDATE SET total = download_counts.total + excluded.total"
        );
        let head = format!("INSERT INTO download_counts ({columns}, total)");
        self.conn
            .insert_many(&head, counts.iter().map(row).collect(), &tail)
            .await
    }

    /// Hands each sum to `take` as it comes, and holds none.
    pub async fn read_counts(
        &mut self,
        filter: CountFilter<'_>,
        take: impl FnMut(Count) -> Result<()> + Send,
    ) -> Result<()> {
        let mut shown = String::new();
        let mut grouped = String::new();
        if filter.by_day {
            grouped.push_str(", day");
        }
        let optional = [
            ("filename", filter.by_file),
            ("variant", filter.by_file),
            ("actor", filter.by_sender),
            ("credential", filter.by_sender),
        ];
        for (column, is_wanted) in optional {
            if is_wanted {
                shown.push_str(&format!(", {column}"));
                grouped.push_str(&format!(", {column}"));
            } else {
                shown.push_str(&format!(", CAST('' AS TEXT) AS {column}"));
            }
        }
        let ids = id_list(filter.channel_ids);
        let mut values = args![filter.first_day];
        let mut of_project = "";
        if let Some(project) = filter.project {
            values.push(project.into());
            of_project = "AND project = $2";
        }
        let sql = format!(
            "SELECT project, channel_id, home_id, MAX(day) AS last_day, CAST(SUM(total) AS BIGINT) AS total{shown} \
             FROM download_counts WHERE day >= $1 {of_project} AND (channel_id IN ({ids}) OR home_id IN ({ids})) \
             GROUP BY project, channel_id, home_id{grouped}"
        );
        self.conn
            .all(AssertSqlSafe(sql), values, take)
            .await
            .map(drop)
    }

    /// Forgets the oldest day, if it is before `first_kept`. False if there was none.
    pub async fn forget_a_day_of_counts(&mut self, first_kept: i64) -> Result<bool> {
        let sql = "DELETE FROM download_counts WHERE day < $1 AND day = (SELECT MIN(day) FROM download_counts)";
        Ok(self.conn.run(sql, args![first_kept]).await? > 0)
    }

    /// Adds to a day's totals. `counts` are by entry id. Entries that are gone are passed over.
    pub async fn add_to_entries(&mut self, day: i64, counts: &BTreeMap<i64, u64>) -> Result<()> {
        let head =
            "INSERT INTO downloads (entry_id, day, total) SELECT column1, column2, column3 FROM (";
        let tail = ") AS counts WHERE EXISTS (SELECT 1 FROM entries WHERE id = column1) \
                    ON CONFLICT (entry_id, day) DO UPDATE SET total = downloads.total + excluded.total";
        self.conn
            .insert_many(
                head,
                counts
                    .iter()
                    .map(|(id, total)| args![*id, day, *total])
                    .collect(),
                tail,
            )
            .await
    }

    /// Each entry's id and its downloads in all.
    pub async fn of_entries(&mut self, entry_ids: &[i64]) -> Result<Vec<(i64, i64)>> {
        let sql = format!(
            "SELECT entry_id, CAST(SUM(total) AS BIGINT) FROM downloads WHERE entry_id IN ({}) GROUP BY entry_id",
            id_list(entry_ids)
        );
        self.conn.all(AssertSqlSafe(sql), args![], Ok).await
    }
}
