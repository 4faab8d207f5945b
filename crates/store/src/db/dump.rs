//! Tables as rows of JSON, which either database can load. The columns are those that the database has, so this
//! serves every format.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;

use model::refusal::{Refusal, Result};

use super::connection::Conn;
use super::value::{Value, placeholders};

pub type Record = serde_json::Map<String, Json>;

pub struct Table {
    pub name: &'static str,
    primary_key: &'static [&'static str],
    /// Few where a row may have many megabytes.
    pub rows_at_once: usize,
}

const fn table(name: &'static str, primary_key: &'static [&'static str]) -> Table {
    Table {
        name,
        primary_key,
        rows_at_once: 2000,
    }
}

/// All that outlasts a server's run, in any format, each table after those that it refers to.
pub const TABLES: [Table; 39] = [
    table("facts", &["name"]),
    table("journal", &["serial"]),
    table("channels", &["id"]),
    table("blobs", &["sha256"]),
    Table {
        rows_at_once: 8,
        ..table("core_metadata", &["sha256"])
    },
    table("files", &["id"]),
    Table {
        rows_at_once: 8,
        ..table("wheel_contents", &["file_id"])
    },
    Table {
        rows_at_once: 8,
        ..table("torch_symbols", &["file_id"])
    },
    table("entries", &["id"]),
    table("past_entries", &["id", "shown_from"]),
    table("undo_steps", &["action", "entry_id"]),
    table("blocks", &["id"]),
    table(
        "reported_advisories",
        &["channel_id", "filename", "advisory"],
    ),
    table("inclusions", &["channel_id", "since"]),
    table("long_prunes", &["channel_id", "began_at"]),
    table("snapshots", &["channel_id", "name"]),
    table("snapshot_holds", &["channel_id", "name", "held_channel_id"]),
    table("project_summaries", &["channel_id", "project"]),
    table("channel_summaries", &["channel_id"]),
    table("retired_projects", &["project"]),
    table("downloads", &["entry_id", "day"]),
    table("tokens", &["name"]),
    table("users", &["name"]),
    table("user_groups", &["name"]),
    table("publishers", &["name"]),
    table("hooks", &["id"]),
    Table {
        rows_at_once: 100,
        ..table("deliveries", &["id"])
    },
    table(
        "download_counts",
        &[
            "day",
            "project",
            "filename",
            "variant",
            "channel_id",
            "home_id",
            "actor",
            "credential",
        ],
    ),
    table("spent_identity_tokens", &["sha256"]),
    table("watched_files", &["folder", "path"]),
    Table {
        rows_at_once: 8,
        ..table("upstream_pages", &["url"])
    },
    table("upstream_files", &["url_key", "source"]),
    table(
        "upstream_uses",
        &["url_key", "source", "channel_id", "actor"],
    ),
    table(
        "snapshot_downloads",
        &["channel_id", "snapshot_at", "project", "url_key", "source"],
    ),
    table("machines", &["name"]),
    Table {
        rows_at_once: 2,
        ..table("environments", &["name"])
    },
    table(
        "environment_releases",
        &["environment", "project", "version"],
    ),
    table("environment_files", &["environment", "url_key"]),
    Table {
        rows_at_once: 8,
        ..table("wheel_facts", &["sha256"])
    },
];

/// A table as one database has it.
pub struct Layout {
    table: &'static Table,
    columns: Vec<String>,
    /// An empty value of each column's type.
    kinds: Vec<Value>,
}

fn to_json(value: Value) -> Json {
    match value {
        Value::Int(number) => number.into(),
        Value::Text(text) => text.into(),
        Value::Bytes(bytes) => STANDARD.encode(bytes).into(),
    }
}

impl Layout {
    fn value(&self, record: &Record, column: &str) -> Result<Value> {
        let kind = self
            .columns
            .iter()
            .position(|name| name == column)
            .map(|at| &self.kinds[at]);
        let value = match (kind, record.get(column)) {
            (Some(kind @ (Value::Int(_) | Value::Text(_))), Some(Json::Null)) => Some(kind.clone()),
            (Some(Value::Int(_)), Some(Json::Number(number))) => number.as_i64().map(Value::from),
            (Some(Value::Text(_)), Some(Json::String(text))) => Some(text.into()),
            (Some(Value::Bytes(_)), Some(Json::String(text))) => {
                STANDARD.decode(text).ok().map(Value::Bytes)
            }
            _ => None,
        };
        let table = self.table.name;
        value.ok_or_else(|| {
            Refusal::invalid(format!(
                "A row of {table} has no proper {column}. Use another backup."
            ))
        })
    }
}

/// The queries about whole tables, for backups.
pub struct DumpQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn dump(&mut self) -> DumpQueries<'_> {
        DumpQueries { conn: self }
    }
}

impl DumpQueries<'_> {
    /// A table's columns and their types, or None if this database's format has no such table.
    pub async fn layout(&mut self, table: &'static Table) -> Result<Option<Layout>> {
        let kind = |name: &str| match name {
            "bigint" | "integer" => Ok(Value::Int(None)),
            "text" => Ok(Value::Text(None)),
            "bytea" | "blob" => Ok(Value::Bytes(Vec::new())),
            other => Err(Refusal::internal(format!(
                "{} has a column of the type {other}",
                table.name
            ))),
        };
        let (columns, types): (Vec<String>, Vec<String>) = self
            .conn
            .schema()
            .columns_of(table.name)
            .await?
            .into_iter()
            .unzip();
        let kinds = types.iter().map(|name| kind(name)).collect::<Result<_>>()?;
        if columns.is_empty() {
            return Ok(None);
        }
        Ok(Some(Layout {
            table,
            columns,
            kinds,
        }))
    }

    /// The next rows after `last`, in the order of the primary key.
    pub async fn export(&mut self, layout: &Layout, last: Option<&Record>) -> Result<Vec<Record>> {
        let Table {
            name,
            primary_key,
            rows_at_once,
        } = layout.table;
        let columns = layout.columns.join(", ");
        let key = primary_key.join(", ");
        let mut after = String::new();
        let mut values = Vec::new();
        if let Some(last) = last {
            after = format!("WHERE ({key}) > ({})", placeholders(1, primary_key.len()));
            values = primary_key
                .iter()
                .map(|column| layout.value(last, column))
                .collect::<Result<_>>()?;
        }
        let sql =
            format!("SELECT {columns} FROM {name} {after} ORDER BY {key} LIMIT {rows_at_once}");
        let record = |row: Vec<Value>| {
            layout
                .columns
                .iter()
                .cloned()
                .zip(row.into_iter().map(to_json))
                .collect()
        };
        Ok(self
            .conn
            .values(sql, values, &layout.kinds)
            .await?
            .into_iter()
            .map(record)
            .collect())
    }

    pub async fn import(&mut self, layout: &Layout, records: &[Record]) -> Result<()> {
        let row = |record| {
            layout
                .columns
                .iter()
                .map(|column| layout.value(record, column))
                .collect()
        };
        let head = format!(
            "INSERT INTO {} ({})",
            layout.table.name,
            layout.columns.join(", ")
        );
        self.conn
            .insert_many(&head, records.iter().map(row).collect::<Result<_>>()?, "")
            .await
    }
}
