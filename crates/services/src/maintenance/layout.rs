//! What a backup's folder holds.

use std::fs::File;
use std::io;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};

use model::hash::Sha256;
use model::refusal::{Refusal, Result};
use store::db::{Blob, FORMAT_VERSION, Record, TABLES, need_known};

pub const MANIFEST: &str = "backup.json";
/// One `Line` of JSON for each row. It is replaced in one step, once all the bytes that it names are there.
pub const ROWS: &str = "rows.jsonl.gz";

const FORMAT_TABLE: &str = "migrations";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: i64,
    pub instance: String,
}

#[derive(Serialize, Deserialize)]
pub struct Line {
    pub table: String,
    pub row: Record,
}

impl Line {
    /// The first line says which format the rows have, since the manifest is not replaced in the same step.
    pub fn of_format(format: i64) -> Self {
        Self {
            table: FORMAT_TABLE.to_owned(),
            row: Record::from_iter([("version".to_owned(), format.into())]),
        }
    }

    pub fn format(&self) -> Option<i64> {
        if self.table != FORMAT_TABLE {
            return None;
        }
        self.row.get("version")?.as_i64()
    }
}

impl Manifest {
    /// Reads a folder's manifest, or returns None if the folder is no backup.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let bytes = match std::fs::read(folder.join(MANIFEST)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| unusable(folder, error))?,
        };
        let manifest: serde_json::Value =
            serde_json::from_slice(&bytes).map_err(|error| unusable(folder, error))?;
        if let Some(format) = manifest["format"]
            .as_i64()
            .filter(|format| *format > FORMAT_VERSION)
        {
            return Err(Refusal::invalid(format!(
                "The backup is from a newer Wheelyard: it has format {format}, and this release knows {FORMAT_VERSION}. Run the newer release."
            )));
        }
        serde_json::from_value(manifest)
            .map(Some)
            .map_err(|error| unusable(folder, error))
    }
}

pub fn unusable(folder: &Path, why: impl std::fmt::Display) -> Refusal {
    Refusal::invalid(format!(
        "Cannot use the backup in {} ({why}). Check the folder and its disk.",
        folder.display()
    ))
}

pub fn blob_path(folder: &Path, sha256: Sha256) -> PathBuf {
    folder
        .join("blobs")
        .join(sha256.first_digits(2))
        .join(sha256.to_string())
}

pub fn lines(folder: &Path) -> Result<impl Iterator<Item = Result<Line>>> {
    let file = File::open(folder.join(ROWS))
        .map_err(|error| unusable(folder, format!("{ROWS}: {error}")))?;
    let lines = BufReader::new(GzDecoder::new(file))
        .lines()
        .map(|line| io::Result::Ok(serde_json::from_str(&line?)?));
    Ok(lines.map(move |line| line.map_err(|error| unusable(folder, format!("{ROWS}: {error}")))))
}

pub struct Contents {
    pub format: i64,
    pub blobs: Vec<Blob>,
}

impl Contents {
    /// Reads every row, so that a damaged backup is refused before anything is done with it.
    pub fn read(folder: &Path) -> Result<Self> {
        let no_backup = || {
            Refusal::invalid(format!(
                "{} is no backup. Give the folder that 'wheelyard backup' wrote.",
                folder.display()
            ))
        };
        Manifest::read(folder)?.ok_or_else(no_backup)?;
        let blob = |row: &Record| {
            Some(Blob {
                sha256: row.get("sha256")?.as_str()?.parse().ok()?,
                key: row.get("object_key")?.as_str()?.parse().ok()?,
                size: row.get("size")?.as_u64()?,
                damaged: row.get("damaged")?.as_i64()? != 0,
            })
        };
        // The first release wrote no line with its format.
        let mut contents = Self {
            format: 1,
            blobs: Vec::new(),
        };
        for line in lines(folder)? {
            let line = line?;
            if let Some(format) = line.format() {
                need_known(format, 0)?;
                contents.format = format;
            } else if line.table == "blobs" {
                contents.blobs.push(
                    blob(&line.row).ok_or_else(|| unusable(folder, "a row of blobs is damaged"))?,
                );
            } else if !TABLES.iter().any(|table| table.name == line.table) {
                return Err(unusable(folder, "it has an unknown table"));
            }
        }
        Ok(contents)
    }
}

/// Whether the backup has a blob's bytes, with the right hash.
pub async fn has_bytes(folder: &Path, blob: &Blob) -> Result<bool> {
    let path = blob_path(folder, blob.sha256);
    match tokio::task::spawn_blocking(move || Sha256::of_reader(File::open(path)?)).await? {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(unusable(folder, error)),
        found => Ok(found.is_ok_and(|found| found == blob.sha256)),
    }
}
