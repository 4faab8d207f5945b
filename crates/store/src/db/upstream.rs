//! Upstreams' pages.

use sqlx::FromRow;

use model::refusal::Result;
use model::simple::ProjectStatus;
use model::time::Moment;

use super::connection::Conn;
use super::value::from_json;

#[derive(Clone, FromRow)]
pub struct StoredPage {
    pub url: String,
    pub source: String,
    pub project: String,
    pub etag: Option<String>,
    pub last_modified: Option<String>,
    #[sqlx(try_from = "i64")]
    pub fetched_at: Moment,
    /// Its links, packed. Empty where the upstream lacks the project.
    pub links: Vec<u8>,
    /// When it was first seen to have the project, in microseconds. Zero if it never was.
    pub served_since: i64,
    /// The links that have lately left it, packed.
    pub departed: Vec<u8>,
    /// The project's status, as JSON.
    pub status: Option<String>,
}

/// The queries about upstreams' pages.
pub struct UpstreamPageQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn upstream_pages(&mut self) -> UpstreamPageQueries<'_> {
        UpstreamPageQueries { conn: self }
    }
}

impl UpstreamPageQueries<'_> {
    pub async fn get(&mut self, url: &str) -> Result<Option<StoredPage>> {
        let sql = "SELECT url, source, project, etag, last_modified, fetched_at, links, served_since, status, departed \
                   FROM upstream_pages WHERE url = $1";
        self.conn.optional(sql, args![url], Ok).await
    }

    /// The URL and source of each stored page of a project.
    pub async fn of_project(&mut self, project: &str) -> Result<Vec<(String, String)>> {
        let sql = "SELECT url, source FROM upstream_pages WHERE project = $1";
        self.conn.all(sql, args![project], Ok).await
    }

    /// The names of a source's latest pages that have had files.
    pub async fn served_by(&mut self, source: &str) -> Result<Vec<String>> {
        let sql = "SELECT url FROM upstream_pages WHERE source = $1 AND served_since <> 0 ORDER BY fetched_at DESC LIMIT 1000";
        self.conn.column(sql, args![source]).await
    }

    pub async fn save(&mut self, page: &StoredPage) -> Result<()> {
        let sql = "INSERT INTO upstream_pages (url, source, project, etag, last_modified, fetched_at, links, served_since, status, departed) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT (url) \
                   DO UPDATE SET source = $2, etag = $4, last_modified = $5, fetched_at = $6, links = $7, served_since = $8, status = $9, \
                   departed = $10";
        self.conn
            .run(
                sql,
                args![
                    &page.url,
                    &page.source,
                    &page.project,
                    page.etag.as_deref(),
                    page.last_modified.as_deref(),
                    page.fetched_at,
                    &page.links[..],
                    page.served_since,
                    page.status.as_deref(),
                    &page.departed[..]
                ],
            )
            .await
            .map(drop)
    }

    /// Whether an upstream has been seen to have a project.
    pub async fn has_served(&mut self, source: &str, project: &str) -> Result<bool> {
        let sql = "SELECT COUNT(*) FROM upstream_pages WHERE project = $1 AND source = $2 AND served_since > 0";
        Ok(self.conn.number(sql, args![project, source]).await? > 0)
    }

    /// Whether any page of a project through `source` says that it is quarantined.
    pub async fn is_quarantined(&mut self, source: &str, project: &str) -> Result<bool> {
        let sql = "SELECT status FROM upstream_pages WHERE project = $1 AND source = $2 AND status IS NOT NULL";
        let statuses: Vec<ProjectStatus> = self
            .conn
            .all(sql, args![project, source], |(text,): (String,)| {
                from_json(&text)
            })
            .await?;
        Ok(statuses.iter().any(ProjectStatus::is_quarantined))
    }
}
