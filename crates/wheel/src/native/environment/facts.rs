//! What is kept of a wheel to judge environments by. It follows from the wheel's bytes alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use pep440_rs::VersionSpecifiers;
use serde::{Deserialize, Serialize};

use super::finding::{Finding, Kind, Level};
use crate::native::library::Dotted;
use crate::native::links::{Links, WheelLinks};
use crate::native::summary::Summary;
use crate::native::symbols::hash;
use crate::native::wheel::{Contents, Visit, read_members};
use crate::packaging::archive;
use crate::packaging::archive::{ArchiveError, Check, Open};
use crate::packaging::filename::Filename;
use crate::packaging::metadata::CoreMetadata;
use crate::packaging::text::{ascii_line, without_bom};

/// Raise it when a wheel would give other facts, so that those in a cache are not used.
pub const FACTS_VERSION: u32 = 1;
pub const LONGEST_RECORD: u64 = 64 << 20;
/// The requirements stand among the first fields.
const START_OF_METADATA: u64 = 256 << 10;
const CODE_ENDINGS: [&str; 5] = [".py", ".so", ".pyd", ".dll", ".dylib"];

#[derive(Default, Serialize, Deserialize)]
pub struct Facts {
    pub(super) contents: Contents,
    /// By the library's path.
    pub(super) links: BTreeMap<String, Links>,
    /// The files with code, by their folder and name. Each has a short hash of its hash in RECORD.
    pub(super) files: BTreeMap<String, BTreeMap<String, u32>>,
    /// The versions that it requires under no marker, by project.
    requires: BTreeMap<String, String>,
    /// The projects that it requires on some machine.
    dependencies: BTreeSet<String>,
}

impl Facts {
    /// Reads a wheel of `size` bytes. Blocks the thread.
    pub fn of_wheel(file: &File, size: u64, check: Check) -> Result<Self, ArchiveError> {
        // What is no zip archive must not pass as a wheel without binaries.
        archive::each_member(file, check, |_, _, _| true)?;
        Ok(Self::read(size, check, |check, visit| {
            archive::each_member(file, check, visit)
        }))
    }

    /// Reads the members that `walk` shows, which have `size` bytes as they are stored.
    pub fn read(
        size: u64,
        check: Check,
        walk: impl FnOnce(Check, &mut Visit) -> Result<bool, ArchiveError>,
    ) -> Self {
        let mut facts = Self::default();
        let mut links = WheelLinks::default();
        let mut contents = read_members(size, check, Some(&mut links), |check, visit| {
            walk(check, &mut |path, size, open| {
                facts.note_text(path, open);
                visit(path, size, open)
            })
        });
        let (links, has_all_symbols) = links.finish();
        if !has_all_symbols {
            let note = "It has more symbols than may be held, so those are not judged.";
            contents.notes.push(note.to_owned());
        }
        // The links have these too.
        contents.torch_needs = None;
        contents.torch_exports = Default::default();
        Self {
            contents,
            links,
            ..facts
        }
    }

    /// Takes in a member if it is the wheel's METADATA or RECORD.
    fn note_text(&mut self, path: &[u8], open: &Open) {
        let read = |most_bytes| {
            let mut bytes = Vec::new();
            let outcome = open().and_then(|member| member.take(most_bytes).read_to_end(&mut bytes));
            outcome.map(|_| bytes).unwrap_or_default()
        };
        match str::from_utf8(path)
            .ok()
            .and_then(|path| path.split_once('/'))
        {
            Some((folder, "METADATA")) if folder.ends_with(".dist-info") => {
                let metadata = CoreMetadata::parse(&read(START_OF_METADATA));
                self.requires = metadata.plain_requirements().collect();
                self.dependencies = metadata
                    .dependencies()
                    .map(|project| project.to_string())
                    .collect();
            }
            Some((folder, "RECORD")) if folder.ends_with(".dist-info") => {
                self.note_record(&read(LONGEST_RECORD));
            }
            _ => {}
        }
    }

    fn note_record(&mut self, record: &[u8]) {
        for (path, digest) in record_rows(record) {
            let path = ascii_line(installed_path(&path));
            let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
            if is_code(name) && !digest.is_empty() {
                let digest = hash(digest.trim_end_matches('=').as_bytes()) as u32;
                let names = self.files.entry(folder.to_owned()).or_default();
                names.insert(name.to_owned(), digest);
            }
        }
    }
}

/// Whether a package may break without this file.
pub fn is_code(path: &str) -> bool {
    path.contains(".so.") || CODE_ENDINGS.iter().any(|ending| path.ends_with(ending))
}

/// Each row's path and hash.
fn record_rows(record: &[u8]) -> impl Iterator<Item = (String, String)> {
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .from_reader(without_bom(record));
    let rows = reader.into_records().flatten();
    rows.filter_map(|row| Some((row.get(0)?.to_owned(), row.get(1)?.to_owned())))
}

/// The paths that a RECORD lists.
pub fn record_paths(record: &[u8]) -> impl Iterator<Item = String> {
    record_rows(record).map(|(path, _)| path)
}

/// Where an installer puts a member, below site-packages.
pub(super) fn installed_path(member: &str) -> &str {
    let moved = [".data/platlib/", ".data/purelib/"]
        .iter()
        .find_map(|folder| member.split_once(folder));
    match moved {
        Some((name, below)) if !name.contains('/') => below,
        _ => member,
    }
}

/// One wheel of an environment.
#[derive(Clone)]
pub struct Wheel {
    pub filename: Filename,
    pub(super) facts: Arc<Facts>,
    pub(super) summary: Summary,
}

impl Wheel {
    pub fn new(filename: Filename, facts: Arc<Facts>) -> Self {
        Self {
            summary: Summary::new(&facts.contents, &filename),
            filename,
            facts,
        }
    }

    pub fn project(&self) -> &str {
        self.filename.project.as_str()
    }

    /// Whether its requirements under no marker let `other` be installed beside it.
    pub fn admits(&self, other: &Self) -> bool {
        let clauses = self.facts.requires.get(other.project());
        let clauses = clauses.and_then(|text| text.parse::<VersionSpecifiers>().ok());
        let release = other.filename.version.clone().without_local();
        clauses.is_none_or(|clauses| {
            clauses.contains(&other.filename.version) || clauses.contains(&release)
        })
    }

    pub(super) fn depends_on(&self, other: &Self) -> bool {
        self.facts.dependencies.contains(other.project())
    }

    /// Whether it only brings libraries of NVIDIA's for other wheels to use.
    pub(super) fn is_nvidia_runtime(&self) -> bool {
        let libraries = &self.facts.contents.libraries;
        self.project().starts_with("nvidia-") && !libraries.iter().any(|library| library.is_module)
    }

    /// Whether the two are one package built for different CUDA majors, as `nixl-cu12` and `nixl-cu13` are.
    pub(super) fn is_sibling_of(&self, other: &Self) -> bool {
        let family = |wheel: &Self| wheel.project().replace(|c: char| c.is_ascii_digit(), "");
        self.project() != other.project() && family(self) == family(other)
    }

    /// The CUDA toolkit that built it, where it says.
    pub(super) fn toolkit(&self) -> Option<&Dotted> {
        self.summary.toolkit.as_ref()
    }

    /// How bad it is if one of its libraries does not load.
    pub(super) fn level_of_failing_library(&self) -> Level {
        if self.summary.runs_without_kernels {
            Level::Warning
        } else {
            Level::Error
        }
    }

    /// A warning, if some of it could not be read.
    pub(super) fn unread_part(&self) -> Option<Finding> {
        let note = self.facts.contents.notes.last()?;
        Some(Finding::new(
            Kind::Wheel,
            Level::Warning,
            [self.project()],
            format!("{self} is checked only in part. {note}"),
            "Import it once on the machine.".to_owned(),
        ))
    }
}

impl fmt::Display for Wheel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.filename.project, self.filename.version)
    }
}
