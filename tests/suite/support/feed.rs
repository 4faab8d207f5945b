//! Feeds of advisories.

use std::io::{Cursor, Write};

use serde_json::{Value, json};

pub fn record(id: &str, project: &str, mut affected: Value) -> Value {
    affected["package"] = json!({ "ecosystem": "PyPI", "name": project });
    json!({ "id": id, "summary": "Bad \u{1b}[2J code", "affected": [affected] })
}

pub fn range(events: Value) -> Value {
    json!({ "ranges": [{ "type": "ECOSYSTEM", "events": events }] })
}

pub fn feed(records: &[Value]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for record in records {
        archive
            .start_file(
                format!("{}.json", record["id"].as_str().unwrap()),
                zip::write::SimpleFileOptions::DEFAULT,
            )
            .unwrap();
        archive.write_all(record.to_string().as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A feed that marks one version as malware.
pub fn feed_of_malware(project: &str, version: &str) -> Vec<u8> {
    feed(&[record("MAL-1", project, json!({ "versions": [version] }))])
}
