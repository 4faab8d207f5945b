//! What has been read from wheels' binaries, and which wheels are still to be read.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use sqlx::AssertSqlSafe;

use model::hash::Sha256;
use model::refusal::Result;
use model::release::binaries::{Binaries, Findings};
use wheel::native::{Contents, READER_VERSION, Summary, Symbols};

use super::connection::Conn;
use super::value::{from_json, id_list, parsed, to_json};
use model::release::candidate::Candidate;

const SELECT_UNREAD: &str = "SELECT id, filename, sha256, size FROM files WHERE reader < $1";

const SELECT_KNOWN: &str = "SELECT sha256, filename, id, binaries, reader FROM files";
/// How many of the latest files count as new. An upgrade may leave millions of older ones unread.
const NEW_FILES: u64 = 1000;
/// Bounds the facts that an upstream's page takes from hosted files.
const MOST_HOSTED: u64 = 5000;

/// A wheel that has been read.
pub struct KnownFile {
    filename: String,
    id: i64,
    binaries: Binaries,
}

impl KnownFile {
    /// Gives its facts to an upstream's file with the same hash. They hold only under the same name.
    pub fn inform(&self, candidate: &mut Candidate) {
        if self.filename == candidate.filename.as_str() {
            candidate.take_facts(Some(self.id), &self.binaries);
        }
    }
}

fn known(
    (sha256, filename, id, summary, reader): (String, String, i64, Option<String>, i64),
) -> Result<(Sha256, KnownFile)> {
    let binaries = binaries(summary, reader);
    Ok((
        parsed(&sha256)?,
        KnownFile {
            filename,
            id,
            binaries,
        },
    ))
}

pub struct UnreadFile {
    pub id: i64,
    pub filename: String,
    pub sha256: Sha256,
    pub size: u64,
}

/// Parses a file's stored summary. One that another release wrote, and this one cannot read, counts as none.
pub(super) fn binaries(summary: Option<String>, reader: i64) -> Binaries {
    // The wheels of a project mostly have the same one, and come one after another.
    thread_local!(static LAST: RefCell<(String, Option<Arc<Summary>>)> = RefCell::default());
    let summary = summary.and_then(|text| {
        LAST.with_borrow_mut(|last| {
            if last.0 != text {
                *last = (text.clone(), serde_json::from_str(&text).ok().map(Arc::new));
            }
            last.1.clone()
        })
    });
    Binaries {
        summary,
        is_due: reader < READER_VERSION,
        ..Binaries::default()
    }
}

fn unread((id, filename, sha256, size): (i64, String, String, i64)) -> Result<UnreadFile> {
    Ok(UnreadFile {
        id,
        filename,
        sha256: parsed(&sha256)?,
        size: size.unsigned_abs(),
    })
}

/// The queries about what has been read from wheels' binaries.
pub struct BinaryQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn binaries(&mut self) -> BinaryQueries<'_> {
        BinaryQueries { conn: self }
    }
}

impl BinaryQueries<'_> {
    /// The files whose binaries are yet to be read. Those that were never read come first, and of those the newest.
    pub async fn unread_files(&mut self, except: &[i64], most: usize) -> Result<Vec<UnreadFile>> {
        let except = id_list(&[except, &[0]].concat());
        let sql =
            format!("{SELECT_UNREAD} AND id NOT IN ({except}) ORDER BY reader, id DESC LIMIT $2");
        self.conn
            .all(AssertSqlSafe(sql), args![READER_VERSION, most], unread)
            .await
    }

    /// The files of a project that these channels list, and that are new and have never been read.
    pub async fn new_unread(
        &mut self,
        channel_ids: &[i64],
        project: Option<&str>,
    ) -> Result<Vec<UnreadFile>> {
        let sql = format!(
            "SELECT id, filename, sha256, size FROM files f WHERE reader = 0 AND binaries IS NULL \
             AND id > (SELECT MAX(id) FROM files) - {NEW_FILES} AND EXISTS (SELECT 1 FROM entries e WHERE e.file_id = f.id \
             AND e.state = 'listed' AND e.project = COALESCE($1, e.project) AND e.channel_id + 0 IN ({}))",
            id_list(channel_ids)
        );
        self.conn
            .all(AssertSqlSafe(sql), args![project], unread)
            .await
    }

    /// What is known of the bytes that any channel hosts under a project's name, by their hash.
    pub async fn of_hosted(&mut self, project: &str) -> Result<HashMap<Sha256, KnownFile>> {
        let sql = format!(
            "{SELECT_KNOWN} WHERE binaries IS NOT NULL AND id IN (SELECT file_id FROM entries WHERE project = $1 LIMIT {MOST_HOSTED})"
        );
        let files = self
            .conn
            .all(AssertSqlSafe(sql), args![project], known)
            .await?;
        Ok(files.into_iter().collect())
    }

    /// What is known of a file, however the server came by it.
    pub async fn of_bytes(&mut self, sha256: Sha256, filename: &str) -> Result<Option<KnownFile>> {
        let sql =
            format!("{SELECT_KNOWN} WHERE sha256 = $1 AND filename = $2 AND binaries IS NOT NULL");
        let file = self
            .conn
            .optional(AssertSqlSafe(sql), args![sha256, filename], known)
            .await?;
        Ok(file.map(|(_, file)| file))
    }

    /// Those of these files that are still to be read, smallest first.
    pub async fn unread_among(&mut self, file_ids: &[i64]) -> Result<Vec<UnreadFile>> {
        let sql = format!(
            "{SELECT_UNREAD} AND id IN ({}) ORDER BY size",
            id_list(file_ids)
        );
        self.conn
            .all(AssertSqlSafe(sql), args![READER_VERSION], unread)
            .await
    }

    pub async fn of_files(&mut self, file_ids: &[i64]) -> Result<HashMap<i64, Binaries>> {
        let sql = format!(
            "SELECT id, binaries, reader FROM files WHERE id IN ({})",
            id_list(file_ids)
        );
        let row =
            |(id, summary, reader): (i64, Option<String>, i64)| Ok((id, binaries(summary, reader)));
        Ok(self
            .conn
            .all(AssertSqlSafe(sql), args![], row)
            .await?
            .into_iter()
            .collect())
    }

    /// Stores what was found in a file, which is None if it had nothing to read. Returns false if the file is gone, or
    /// another has read it meanwhile.
    pub async fn save_findings(
        &mut self,
        file: &UnreadFile,
        findings: Option<&Findings>,
    ) -> Result<bool> {
        // An evicted file of an upstream loses an older reader's verdicts. They could keep it from being fetched again.
        let sql = "UPDATE files SET reader = $2, binaries = COALESCE($1, \
                       CASE WHEN EXISTS (SELECT 1 FROM entries e WHERE e.file_id = files.id) THEN binaries END) \
                   WHERE id = $3 AND sha256 = $4 AND filename = $5 AND reader < $2";
        let summary = findings
            .map(|findings| to_json(&findings.summary))
            .transpose()?;
        let values = args![
            summary.as_deref(),
            READER_VERSION,
            file.id,
            file.sha256,
            &file.filename
        ];
        if self.conn.run(sql, values).await? == 0 {
            return Ok(false);
        }
        if let Some(Findings {
            contents,
            torch_symbols,
            ..
        }) = findings
        {
            self.conn
                .run(
                    "DELETE FROM wheel_contents WHERE file_id = $1",
                    args![file.id],
                )
                .await?;
            if !contents.libraries.is_empty() || !contents.notes.is_empty() {
                let sql = "INSERT INTO wheel_contents (file_id, contents) VALUES ($1, $2)";
                self.conn
                    .run(sql, args![file.id, to_json(contents)?])
                    .await?;
            }
            if !torch_symbols.is_empty() {
                let sql = "INSERT INTO torch_symbols (file_id, hashes) VALUES ($1, $2) \
                           ON CONFLICT (file_id) DO UPDATE SET hashes = excluded.hashes";
                self.conn
                    .run(sql, args![file.id, &torch_symbols.to_bytes()[..]])
                    .await?;
            }
        }
        Ok(true)
    }

    pub async fn contents_size(&mut self, file_ids: &[i64]) -> Result<u64> {
        let sql = format!(
            "SELECT CAST(SUM(LENGTH(contents)) AS BIGINT) FROM wheel_contents WHERE file_id IN ({})",
            id_list(file_ids)
        );
        Ok(self
            .conn
            .number(AssertSqlSafe(sql), args![])
            .await?
            .unsigned_abs())
    }

    pub async fn contents_of(&mut self, file_id: i64) -> Result<Contents> {
        let stored: Vec<String> = self
            .conn
            .column(
                "SELECT contents FROM wheel_contents WHERE file_id = $1",
                args![file_id],
            )
            .await?;
        stored
            .first()
            .map_or(Ok(Contents::without_binaries()), |text| from_json(text))
    }

    /// The torch symbols of each of these files that has any, with its id.
    pub async fn torch_symbols(&mut self, file_ids: &[i64]) -> Result<Vec<(i64, Symbols)>> {
        let sql = format!(
            "SELECT file_id, hashes FROM torch_symbols WHERE file_id IN ({})",
            id_list(file_ids)
        );
        self.conn
            .all(
                AssertSqlSafe(sql),
                args![],
                |(id, hashes): (i64, Vec<u8>)| Ok((id, Symbols::from_bytes(&hashes))),
            )
            .await
    }
}
