//! Opens a wheel or sdist and checks that it is what its filename says.

mod tarball;
mod zipfile;

use std::io::{Read, Seek};

use super::filename::{Filename, Kind, SdistFormat};
use super::metadata::{CoreMetadata, MAX_FIELDS};
use super::name::ProjectName;
use super::text::{ascii_line, human_bytes, quote};
use super::version::{self, Version, release_of};

#[derive(Clone, Copy, Debug)]
pub struct ArchiveLimits {
    pub metadata_bytes: u64,
    pub members: u64,
    /// Bounds the work of reading a whole archive.
    pub unpacked_bytes: u64,
}

/// How much of a zip archive to read. A tarball is always read whole, having no index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The index and the metadata: enough where the transport has vouched for the bytes.
    Index,
    /// Every member against its checksum, which finds the holes in a file that is still being written.
    Whole,
}

/// What an archive says about itself.
#[derive(Debug)]
pub struct Inspection {
    pub filename: Filename,
    /// The project's name as its author spells it.
    pub display_name: String,
    pub metadata: Vec<u8>,
    pub requires_python: Option<String>,
    pub summary: Option<String>,
    pub exact_pins: Vec<(ProjectName, Version)>,
    /// The metadata lacks the filename's local version, so pip will not install it from an index.
    pub lacks_local_version: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("is broken or cut short ({}). Copy or build it again.", ascii_line(.0))]
    Broken(String),
    #[error("has {0} top-level .dist-info folders, and a wheel needs exactly one. Build it again from a clean tree.")]
    DistInfoCount(usize),
    #[error("has no {0}. Build it again with 'python -m build'.")]
    Missing(&'static str),
    #[error("has metadata over {}. Shorten the description, or raise max-metadata-size.", human_bytes(*.0))]
    MetadataTooLarge(u64),
    #[error("has over {0} members. Pack fewer, or raise max-archive-members.")]
    TooManyMembers(u64),
    #[error("unpacks to over {}. Pack less, or raise max-unpacked-size.", human_bytes(*.0))]
    UnpacksTooLarge(u64),
    #[error("has metadata that gives the {field} {}. Do not rename a built file: build it again.", quote(.found))]
    Mismatch { field: &'static str, found: String },
    #[error("has a {0} of over {LINE_LIMIT} bytes in its metadata. Shorten it.")]
    LongField(&'static str),
    #[error("has over {MAX_FIELDS} fields in its metadata. Declare fewer.")]
    TooManyFields,
    #[error("needs over {XZ_MEMORY_MIB} MiB of memory to unpack. Compress it with gzip, or a smaller dictionary.")]
    NeedsMemory,
}

/// For the fields that go on every page that lists the file.
const LINE_LIMIT: usize = 4096;
const SUMMARY_CHARS: usize = 512;
const XZ_MEMORY_MIB: u32 = 128;

fn broken(error: impl ToString) -> ArchiveError {
    ArchiveError::Broken(error.to_string())
}

/// A glance at a file's last bytes, which shows most unfinished zip archives for what they are.
pub fn check_ending(filename: &Filename, mut file: impl Read + Seek) -> Result<(), ArchiveError> {
    /// A zip archive's last record, with the longest comment.
    const LONGEST_ENDING: u64 = 22 + 65_535;
    if matches!(filename.kind, Kind::Sdist(format) if format != SdistFormat::Zip) {
        return Ok(());
    }
    let mut ending = Vec::new();
    let size = file.seek(std::io::SeekFrom::End(0)).map_err(broken)?;
    file.seek(std::io::SeekFrom::Start(size.saturating_sub(LONGEST_ENDING))).map_err(broken)?;
    file.by_ref().take(LONGEST_ENDING).read_to_end(&mut ending).and_then(|_| file.rewind()).map_err(broken)?;
    if ending.windows(4).any(|bytes| bytes == b"PK\x05\x06") {
        Ok(())
    } else {
        Err(broken("it does not end as a zip archive does"))
    }
}

pub fn inspect(
    filename: &Filename,
    file: impl Read + Seek,
    limits: ArchiveLimits,
    depth: Depth,
) -> Result<Inspection, ArchiveError> {
    let bytes = match filename.kind {
        Kind::Wheel { .. } => Some(zipfile::wheel_metadata(file, filename, limits, depth)?),
        Kind::Sdist(SdistFormat::Zip) => zipfile::sdist_metadata(file, limits, depth)?,
        Kind::Sdist(format) => tarball::sdist_metadata(file, format, limits)?,
    };
    // pip builds an sdist that has no PKG-INFO, so its filename is all there is to go by.
    let bytes = bytes.unwrap_or_else(|| format!("Name: {}\nVersion: {}\n", filename.project, filename.version).into());
    compare(filename, bytes)
}

fn compare(filename: &Filename, bytes: Vec<u8>) -> Result<Inspection, ArchiveError> {
    let metadata = CoreMetadata::parse(&bytes);
    if metadata.has_too_many_fields() {
        return Err(ArchiveError::TooManyFields);
    }
    let mismatch = |field, found: &str| ArchiveError::Mismatch { field, found: found.to_owned() };
    let name = metadata.get("name").ok_or(ArchiveError::Missing("Name in its metadata"))?;
    let spelled = metadata.get("version").ok_or(ArchiveError::Missing("Version in its metadata"))?;
    // Old setuptools left spaces in the metadata's name.
    let project: ProjectName = name.replace(' ', "-").parse().map_err(|_| mismatch("project", name))?;
    let filename = (Filename::parse(filename.as_str(), Some(&project)).ok())
        .filter(|filename| filename.project == project)
        .ok_or_else(|| mismatch("project", name))?;
    let version = version::parse(spelled).map_err(|_| mismatch("version", spelled))?;
    if version != filename.version && version != release_of(&filename.version) {
        return Err(mismatch("version", spelled));
    }
    let requires_python = metadata.line("requires-python");
    if requires_python.as_ref().is_some_and(|line| line.len() > LINE_LIMIT) {
        return Err(ArchiveError::LongField("Requires-Python"));
    }
    let without_nul = |line: String| line.replace('\0', "");
    Ok(Inspection {
        display_name: name.to_owned(),
        requires_python: requires_python.map(without_nul),
        summary: metadata.line("summary").map(|line| without_nul(line).chars().take(SUMMARY_CHARS).collect()),
        exact_pins: metadata.exact_pins(),
        lacks_local_version: version != filename.version,
        filename,
        metadata: bytes,
    })
}

fn read_metadata(member: impl Read, limits: ArchiveLimits) -> Result<Vec<u8>, ArchiveError> {
    let mut bytes = Vec::new();
    member.take(limits.metadata_bytes + 1).read_to_end(&mut bytes).map_err(broken)?;
    if bytes.len() as u64 > limits.metadata_bytes {
        return Err(ArchiveError::MetadataTooLarge(limits.metadata_bytes));
    }
    Ok(bytes)
}

/// How deep a member lies, if it is `file` at the top of an sdist: 0 bare, 1 in the root folder.
fn top_level_depth(path: &[u8], file: &str) -> Option<usize> {
    let parts: Vec<&[u8]> = path.split(|byte| *byte == b'/').filter(|part| !matches!(*part, b"" | b".")).collect();
    match parts[..] {
        [name] if name == file.as_bytes() => Some(0),
        [folder, name] if name == file.as_bytes() && !folder.ends_with(b".egg-info") => Some(1),
        _ => None,
    }
}

/// Whether pip could build the sdist from this member alone.
fn is_build_file(path: &[u8]) -> bool {
    ["setup.py", "pyproject.toml"].iter().any(|file| top_level_depth(path, file).is_some())
}

const NO_SOURCE: ArchiveError = ArchiveError::Missing("PKG-INFO, pyproject.toml or setup.py at its top");
