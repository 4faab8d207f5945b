//! The format of the data, and the migrations from each to the next.

use model::access::actor::{Actor, System};
use model::refusal::{Cause, Refusal, Result};
use model::release::link::Link;
use model::time::Moment;
use system::crash;
use wheel::packaging::FILENAME_PARSER_VERSION;

use super::connection::Conn;
use super::fault::damaged;
use super::fetched::Use;
use super::value::{from_json, to_json};

/// In order. A released one is never edited. They are written for PostgreSQL, and two type names differ in SQLite.
const MIGRATIONS: [&str; 11] = [
    include_str!("../../../../migrations/0001_initial.sql"),
    include_str!("../../../../migrations/0002_journal_events.sql"),
    include_str!("../../../../migrations/0003_summaries.sql"),
    include_str!("../../../../migrations/0004_binaries.sql"),
    include_str!("../../../../migrations/0005_torch_symbols.sql"),
    include_str!("../../../../migrations/0006_history.sql"),
    include_str!("../../../../migrations/0007_fetched_files.sql"),
    include_str!("../../../../migrations/0008_people.sql"),
    include_str!("../../../../migrations/0009_release_order.sql"),
    include_str!("../../../../migrations/0010_safe_defaults.sql"),
    include_str!("../../../../migrations/0011_fleet.sql"),
];
pub const FORMAT_VERSION: i64 = MIGRATIONS.len() as i64;
/// The fact that says which version of the parser derived the stored variants and release keys.
const PARSER_FACT: &str = "filename-parser";
/// The fact that says that no fetched file's row is as format 1 wrote it. The format does not say so, since later
/// formats were reached with such rows left in place.
const FETCHED_CONVERTED_FACT: &str = "fetched-files-converted";

/// A row of `upstream_files` that lacks its hash, or whose link lacks its key.
#[derive(sqlx::FromRow)]
struct OldFetched {
    url_key: String,
    source: String,
    link: String,
    sha256: Option<String>,
}

/// Refuses data that a later release has written, which this one would misread or spoil.
pub fn need_known(format: i64, parser: i64) -> Result<()> {
    let why = if format > FORMAT_VERSION {
        format!("it has format {format}, and this release knows {FORMAT_VERSION}")
    } else if parser > FILENAME_PARSER_VERSION {
        format!(
            "it reads filenames by version {parser}, and this release by {FILENAME_PARSER_VERSION}"
        )
    } else {
        return Ok(());
    };
    let message = format!("The database is from a newer Wheelyard: {why}. Run the newer release.");
    Err(Refusal::new(Cause::Unavailable, message))
}

/// The queries about the format of the data and the facts that are stored with it.
pub struct SchemaQueries<'a> {
    pub(super) conn: &'a mut Conn,
}

impl Conn {
    pub fn schema(&mut self) -> SchemaQueries<'_> {
        SchemaQueries { conn: self }
    }
}

impl SchemaQueries<'_> {
    /// The format of the data, which is zero for a database that no server has used.
    pub async fn format(&mut self) -> Result<i64> {
        if self.columns_of("migrations").await?.is_empty() {
            return Ok(0);
        }
        self.conn
            .number("SELECT MAX(version) FROM migrations", args![])
            .await
    }

    /// Each column's name and type. Empty if there is no such table.
    pub(super) async fn columns_of(&mut self, table: &str) -> Result<Vec<(String, String)>> {
        let sql = if self.conn.is_postgres() {
            "SELECT CAST(attname AS TEXT), format_type(atttypid, NULL) FROM pg_attribute \
             WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        } else {
            "SELECT name, LOWER(type) FROM pragma_table_info($1) ORDER BY cid"
        };
        self.conn.all(sql, args![table], Ok).await
    }

    /// Applies the migrations that are missing, up to `format`.
    pub async fn migrate_to(&mut self, format: i64) -> Result<()> {
        let found = self.format().await?;
        need_known(found, 0)?;
        if found == 0 {
            self.conn
                .script(
                    "CREATE TABLE IF NOT EXISTS migrations (version BIGINT NOT NULL)".to_owned(),
                )
                .await?;
        }
        for (version, sql) in (1..=format)
            .zip(MIGRATIONS)
            .filter(|(version, _)| *version > found)
        {
            if found > 0 {
                tracing::info!(format = version, "migrating the database");
            }
            let script = if self.conn.is_postgres() {
                sql.to_owned()
            } else {
                sql.replace("BIGINT PRIMARY KEY", "INTEGER PRIMARY KEY")
                    .replace("BYTEA", "BLOB")
            };
            self.conn.script(script).await?;
            self.conn
                .run(
                    "INSERT INTO migrations (version) VALUES ($1)",
                    args![version],
                )
                .await?;
            crash::point("migration-applied");
        }
        Ok(())
    }

    /// Brings the schema, and what is derived from filenames, to this release's.
    pub async fn upgrade(&mut self, now: Moment) -> Result<()> {
        let found = self.format().await?;
        self.migrate_to(FORMAT_VERSION).await?;
        if found < 10 {
            self.backfill_for_format_10().await?;
        }
        self.conn.history().begin(now).await?;
        if self.fact(FETCHED_CONVERTED_FACT).await?.is_none() {
            self.convert_old_fetched(now).await?;
            self.set_fact(FETCHED_CONVERTED_FACT, "1").await?;
        }
        let parser = self
            .fact(PARSER_FACT)
            .await?
            .and_then(|text| text.parse().ok())
            .unwrap_or(0);
        need_known(FORMAT_VERSION, parser)?;
        if parser < FILENAME_PARSER_VERSION {
            self.derive_from_filenames("entries").await?;
            self.derive_from_filenames("past_entries").await?;
            self.set_fact(PARSER_FACT, &FILENAME_PARSER_VERSION.to_string())
                .await?;
            crash::point("migration-derived");
        }
        Ok(())
    }

    /// Gives the files that format 1 fetched their hash, their key and their uses. Who asked for them is not known, so
    /// each channel that has their upstream counts as having done so.
    async fn convert_old_fetched(&mut self, now: Moment) -> Result<()> {
        let sql = "SELECT url_key, source, link, sha256 FROM upstream_files WHERE (url_key, source) > ($1, $2) \
                   AND (sha256 IS NULL OR link NOT LIKE '%\"key\":\"%') ORDER BY url_key, source LIMIT 200";
        let channels = self.conn.channels().all().await?;
        let at = self.conn.journal().head().await?.next_moment(now);
        let mut last_key = String::new();
        let mut last_source = String::new();
        loop {
            let batch: Vec<OldFetched> = self
                .conn
                .all(sql, args![&last_key, &last_source], Ok)
                .await?;
            let Some(last) = batch.last() else {
                return Ok(());
            };
            last_key.clone_from(&last.url_key);
            last_source.clone_from(&last.source);
            for row in &batch {
                self.convert_link(row).await?;
                // A row got its hash and its uses together.
                if row.sha256.is_some() {
                    continue;
                }
                for channel in &channels {
                    let upstreams = &channel.settings.upstreams;
                    if upstreams.iter().any(|one| one.source() == row.source) {
                        let used = Use {
                            key: row.url_key.clone(),
                            source: row.source.clone(),
                            channel_id: channel.id,
                            actor: Actor::from(System::Server).to_string(),
                            is_kept: false,
                            snapshot_at: None,
                            offered_on: None,
                        };
                        self.conn.fetched().note_use(&used, at).await?;
                    }
                }
            }
        }
    }

    /// Copies the hash from a row's link to its own column, and gives the link the key that its URL has.
    async fn convert_link(&mut self, row: &OldFetched) -> Result<()> {
        let mut link: Link = from_json(&row.link)?;
        let in_link = link.sha256.map(|sha256| sha256.to_string());
        let sha256 = row.sha256.clone().or(in_link);
        if link.key.is_none() {
            // Format 1 wrote the hash of the bytes into the link, also where the page gave none. The key was made
            // from what the page gave, so it tells the two apart.
            if link.key_by_address() != row.url_key {
                link.sha256 = None;
            }
            link.key = Some(row.url_key.clone());
        }
        let sql =
            "UPDATE upstream_files SET link = $3, sha256 = $4 WHERE url_key = $1 AND source = $2";
        let values = args![
            &row.url_key,
            &row.source,
            to_json(&link)?,
            sha256.as_deref()
        ];
        self.conn.run(sql, values).await.map(drop)
    }

    /// Derives each entry's variant and release key again. All else that a filename says is derived whenever it is read.
    async fn derive_from_filenames(&mut self, table: &str) -> Result<()> {
        let mut last_id = 0;
        loop {
            let batch = self.conn.entries().derived_after(table, last_id).await?;
            let Some(last) = batch.last() else {
                return Ok(());
            };
            last_id = last.id;
            let outdated = batch.into_iter().filter(|entry| entry.is_outdated);
            let rows = outdated
                .map(|entry| args![entry.id, entry.variant, entry.release_key])
                .collect();
            let head = format!(
                "UPDATE {table} SET variant = fresh.column2, release_key = fresh.column3 FROM ("
            );
            self.conn
                .insert_many(
                    &head,
                    rows,
                    &format!(") fresh WHERE {table}.id = fresh.column1"),
                )
                .await?;
        }
    }

    /// Reads every page of a SQLite file. PostgreSQL has its own tools for that.
    pub async fn check_integrity(&mut self) -> Result<()> {
        if self.conn.is_postgres() {
            return Ok(());
        }
        let lines: Vec<String> = self.conn.column("PRAGMA quick_check(1)", args![]).await?;
        let verdict = lines.concat();
        if verdict != "ok" {
            return Err(damaged(&verdict.replace('\n', " ")));
        }
        Ok(())
    }

    pub async fn fact(&mut self, name: &str) -> Result<Option<String>> {
        Ok(self
            .conn
            .column("SELECT value FROM facts WHERE name = $1", args![name])
            .await?
            .pop())
    }

    pub async fn delete_fact(&mut self, name: &str) -> Result<()> {
        self.conn
            .run("DELETE FROM facts WHERE name = $1", args![name])
            .await
            .map(drop)
    }

    pub async fn set_fact(&mut self, name: &str, value: &str) -> Result<()> {
        let sql = "INSERT INTO facts (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
        self.conn.run(sql, args![name, value]).await.map(drop)
    }
}
