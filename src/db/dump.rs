//! Tables as rows of JSON, which either database can load.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;
use sqlx::AssertSqlSafe;

use super::Conn;
use super::connection::{Row, Value, placeholders};
use crate::model::refusal::{Refusal, Result};

pub type Record = serde_json::Map<String, Json>;

pub struct Table {
    pub name: &'static str,
    /// How many of the first columns make the primary key.
    key_length: usize,
    /// `#` marks a number and `%` bytes. The rest is text.
    columns: &'static str,
    /// Few where a row may have many megabytes.
    pub rows_at_once: usize,
}

const fn table(name: &'static str, key_length: usize, columns: &'static str) -> Table {
    Table { name, key_length, columns, rows_at_once: 2000 }
}

pub const CORE_METADATA: Table = Table { rows_at_once: 8, ..table("core_metadata", 1, "sha256 %content") };

/// All that outlasts a server's run, each table after those that it refers to.
pub const TABLES: [Table; 16] = [
    table("facts", 1, "name value"),
    table("journal", 1, "#serial #at actor action channel project detail source"),
    table("channels", 1, "#id name settings"),
    table("blobs", 1, "sha256 #size object_key #damaged"),
    CORE_METADATA,
    table(
        "files",
        1,
        "#id sha256 filename display_name #size metadata_sha256 requires_python summary exact_pins #lacks_local_version",
    ),
    table(
        "entries",
        1,
        "#id #channel_id #file_id project filename placement variant state #expired yanked #pinned #uploaded_at #added_at added_by #removed_at",
    ),
    table("retired_projects", 1, "project"),
    table("downloads", 2, "#entry_id #day #total"),
    table("tokens", 1, "name secret_sha256 access publisher #created_at created_by #expires_at #last_used_at"),
    table("users", 1, "name password_hash access #created_at"),
    table("publishers", 1, "name definition"),
    table("spent_identity_tokens", 1, "sha256 #expires_at"),
    table("watched_files", 2, "folder path stamp #entry_id"),
    Table { rows_at_once: 8, ..table("upstream_pages", 1, "url source project etag last_modified #fetched_at %links") },
    table("upstream_files", 2, "url_key source project link"),
];

fn bare(column: &str) -> &str {
    column.trim_start_matches(['#', '%'])
}

impl Table {
    fn names(&self, count: usize) -> String {
        self.columns.split(' ').take(count).map(bare).collect::<Vec<_>>().join(", ")
    }

    fn read(&self, row: &mut Row) -> Result<Record> {
        let field = |column: &str| {
            let value = match column.as_bytes()[0] {
                b'#' => row.next::<Option<i64>>()?.into(),
                b'%' => STANDARD.encode(row.next::<Vec<u8>>()?).into(),
                _ => row.next::<Option<String>>()?.into(),
            };
            Ok((bare(column).to_owned(), value))
        };
        self.columns.split(' ').map(field).collect()
    }

    fn values(&self, record: &Record, count: usize) -> Result<Vec<Value>> {
        let value = |column: &str| {
            let field = record.get(bare(column)).unwrap_or(&Json::Null);
            Ok(match column.as_bytes()[0] {
                b'#' => field.as_i64().into(),
                b'%' => Value::Bytes(STANDARD.decode(field.as_str().unwrap_or_default()).map_err(Refusal::internal)?),
                _ => field.as_str().into(),
            })
        };
        self.columns.split(' ').take(count).map(value).collect()
    }
}

impl Conn {
    /// The next rows after `last`, in the order of the primary key.
    pub async fn export(&mut self, table: &Table, last: Option<&Record>) -> Result<Vec<Record>> {
        let key = table.names(table.key_length);
        let after =
            last.map(|_| format!("WHERE ({key}) > ({})", placeholders(1, table.key_length))).unwrap_or_default();
        let sql = format!(
            "SELECT {} FROM {} {after} ORDER BY {key} LIMIT {}",
            table.names(usize::MAX),
            table.name,
            table.rows_at_once
        );
        let values = last.map(|record| table.values(record, table.key_length)).transpose()?.unwrap_or_default();
        self.all(AssertSqlSafe(sql), values, |row| table.read(row)).await
    }

    pub async fn import(&mut self, table: &Table, records: &[Record]) -> Result<()> {
        let rows = records.iter().map(|record| table.values(record, usize::MAX)).collect::<Result<_>>()?;
        self.insert_many(&format!("INSERT INTO {} ({})", table.name, table.names(usize::MAX)), rows, "").await
    }
}
