//! The list of an export's files, which `export` writes and `import` reads. Each line is one JSON object.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use model::hash::Sha256;
use model::time::Moment;
use wheel::packaging::filename::Filename;
use wheel::packaging::text::without_bom;

pub const MANIFEST: &str = "wheelyard-export.jsonl";
/// A folder that is there from the start of an export until its end.
pub const UNFINISHED: &str = "wheelyard-unfinished";
pub const FILES: &str = "files";
pub const FORMAT: u32 = 1;
const LONGEST_LINE: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Line {
    Export {
        format: u32,
        channel: String,
    },
    File(Exported),
    /// A lock file names it, and the channel had no file of it.
    Lacking {
        package: String,
    },
    End {
        files: u64,
    },
}

/// What a list says between its first and its last line.
pub enum Entry {
    File(Exported),
    Lacking(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Exported {
    pub filename: String,
    pub placement: String,
    pub sha256: Sha256,
    pub size: Option<u64>,
    pub uploaded_at: Moment,
    /// The reason, which may be empty.
    pub yanked: Option<String>,
    /// Whether the file is the company's own, so that records of malware do not apply to it.
    #[serde(default)]
    pub own: bool,
    /// It is from a URL in a lock file, and not from the channel.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_url: bool,
    pub bytes: Bytes,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bytes {
    Here,
    /// `--since` has left them out.
    Earlier,
    /// The server could not give them.
    Missing,
}

/// A file's path below the export's folder. A `Filename` cannot lead out of that.
pub fn path_of(filename: &Filename, sha256: Sha256) -> String {
    format!("{FILES}/{}/{}", sha256.first_digits(16), filename.as_str())
}

/// Gives each entry to `take` until that says false, and checks that the list is whole. Gives the channel that it is of.
/// Blocks the thread.
pub fn read(list: impl Read, mut take: impl FnMut(Entry) -> bool) -> Result<String> {
    let mut list = BufReader::new(list);
    let mut text = Vec::new();
    let mut seen = 0;
    let mut exported = String::new();
    for number in 1.. {
        text.clear();
        let length = list
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut text)?;
        if length == 0 {
            break;
        }
        let line = without_bom(&text).trim_ascii();
        if line.is_empty() {
            continue;
        }
        let damaged = || format!("{MANIFEST} is damaged at line {number}. Copy the export again");
        match serde_json::from_slice(line).ok().with_context(damaged)? {
            Line::Export { format, channel } => {
                exported = channel;
                ensure!(
                    format <= FORMAT,
                    "The export is of format {format}, from a later Wheelyard. Upgrade this one."
                )
            }
            Line::File(file) => {
                seen += 1;
                if !take(Entry::File(file)) {
                    return Ok(exported);
                }
            }
            Line::Lacking { package } => _ = take(Entry::Lacking(package)),
            Line::End { files } if files == seen => return Ok(exported),
            Line::End { files } => {
                bail!("{MANIFEST} has {seen} of its {files} files. Copy the export again.")
            }
        }
    }
    bail!("{MANIFEST} is cut short after {seen} files. Copy the export again.")
}
