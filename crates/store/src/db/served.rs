//! Who has got which files, and which advisories about those have been told of.

use model::access::actor::Actor;
use model::refusal::Result;
use model::time::Moment;

use super::connection::Conn;
use super::value::parsed;

/// A file that a credential got.
pub struct Served {
    pub filename: String,
    /// The channel that was asked.
    pub channel_id: i64,
    /// The channel that hosts it. None for an upstream's file.
    pub home_id: Option<i64>,
    pub actor: Actor,
    /// To the day.
    pub first_at: Moment,
    pub last_at: Moment,
}

/// Which files are meant.
#[derive(Clone, Copy, PartialEq)]
pub enum Origins {
    All,
    /// Only upstreams' files, which are far fewer rows to read.
    Upstreams,
}

/// The queries about who has got which files.
pub struct ServedQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn served(&mut self) -> ServedQueries<'_> {
        ServedQueries { conn: self }
    }
}

impl ServedQueries<'_> {
    /// The projects of which some file was downloaded.
    pub async fn projects(&mut self, origins: Origins) -> Result<Vec<String>> {
        let sql = match origins {
            Origins::All => {
                "SELECT project FROM download_counts UNION SELECT project FROM upstream_files"
            }
            Origins::Upstreams => "SELECT DISTINCT project FROM upstream_files",
        };
        self.conn.column(sql, args![]).await
    }

    /// Who got which files of a project, from the counts of downloads and from the requests for upstreams' files.
    /// An upstream's file may be in both.
    pub async fn of_project(&mut self, project: &str, origins: Origins) -> Result<Vec<Served>> {
        if origins == Origins::Upstreams {
            return self.conn.fetched().served_from_upstreams(project).await;
        }
        let sql = "SELECT filename, channel_id, home_id, actor, MIN(day), MAX(day) FROM download_counts WHERE project = $1 \
                   GROUP BY filename, channel_id, home_id, actor";
        let counted = |row: (String, i64, i64, String, i64, i64)| {
            let (filename, channel_id, home_id, actor, first_day, last_day) = row;
            Ok(Served {
                filename,
                channel_id,
                home_id: Some(home_id),
                actor: parsed(&actor)?,
                first_at: Moment::of_day(first_day),
                last_at: Moment::of_day(last_day),
            })
        };
        let mut served = self.conn.all(sql, args![project], counted).await?;
        served.extend(self.conn.fetched().served_from_upstreams(project).await?);
        Ok(served)
    }

    /// Notes that an advisory touches a file. False if that was known.
    pub async fn note_advisory(
        &mut self,
        channel_id: i64,
        filename: &str,
        advisory: &str,
    ) -> Result<bool> {
        let sql = "INSERT INTO reported_advisories (channel_id, filename, advisory) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        Ok(self
            .conn
            .run(sql, args![channel_id, filename, advisory])
            .await?
            == 1)
    }

    pub async fn reported_advisories(
        &mut self,
        channel_id: i64,
        filename: &str,
    ) -> Result<Vec<String>> {
        let sql =
            "SELECT advisory FROM reported_advisories WHERE channel_id = $1 AND filename = $2";
        self.conn.column(sql, args![channel_id, filename]).await
    }
}
