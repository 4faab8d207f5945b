//! Looking into a database, of either kind, without the server.

use std::collections::{BTreeMap, BTreeSet};

use super::select;

fn is_sqlite(url: &str) -> bool {
    url.starts_with("sqlite:")
}

pub fn format_of(url: &str) -> usize {
    select(url, "SELECT CAST(MAX(version) AS TEXT) FROM migrations")[0]
        .parse()
        .unwrap()
}

/// Each table with its columns.
pub fn schema(url: &str) -> BTreeMap<String, BTreeSet<String>> {
    let query = if is_sqlite(url) {
        "SELECT t.name || ' ' || c.name FROM sqlite_master t, pragma_table_info(t.name) c \
         WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite_%'"
    } else {
        "SELECT table_name || ' ' || column_name FROM information_schema.columns WHERE table_schema = 'public'"
    };
    let mut tables: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for pair in select(url, query) {
        let (table, column) = pair.split_once(' ').unwrap();
        tables
            .entry(table.to_owned())
            .or_default()
            .insert(column.to_owned());
    }
    tables
}

/// Each table with its rows, as text that can be compared.
pub fn contents(url: &str) -> BTreeMap<String, Vec<String>> {
    let quote = if is_sqlite(url) {
        "quote"
    } else {
        "quote_nullable"
    };
    let mut tables = BTreeMap::new();
    for (table, columns) in schema(url) {
        let fields: Vec<String> = columns
            .iter()
            .map(|name| format!("' {name}=' || {quote}(\"{name}\")"))
            .collect();
        let rows = select(
            url,
            &format!("SELECT {} FROM \"{table}\" ORDER BY 1", fields.join(" || ")),
        );
        tables.insert(table, rows);
    }
    tables
}
