//! Opens a wheel or sdist and checks that it is what its filename says.

mod error;
mod reading;
mod tarball;
mod zipfile;

use std::io::{Read, Seek, SeekFrom};

use self::error::{LINE_LIMIT, broken};
use super::filename::{Filename, Kind, SdistFormat};
use super::metadata::CoreMetadata;
use super::name::ProjectName;
use super::variants_json::Variants;
use super::version;
use super::version::{Version, release_of};

pub use error::ArchiveError;
pub use reading::{ArchiveLimits, Check, Depth};
pub use zipfile::{DistInfo, Open, dist_info, each_member};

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
    /// The archive is compressed in a way that pip unpacks and uv refuses.
    pub is_oddly_compressed: bool,
    /// The filename names a variant that the wheel does not describe, so no installer can choose it.
    pub lacks_variant_json: bool,
}

const SUMMARY_CHARS: usize = 512;

impl Inspection {
    pub fn warnings(&self) -> Vec<String> {
        let name = self.filename.as_str();
        let mut warnings = Vec::new();
        if self.is_oddly_compressed {
            let advice = if self.filename.is_wheel() {
                "with deflate"
            } else {
                "as .tar.gz"
            };
            warnings.push(format!(
                "{name} is compressed with bzip2, LZMA or xz, which current uv refuses. Build it {advice}."
            ));
        }
        if self.lacks_variant_json {
            warnings.push(format!(
                "{name} has no variant.json, so no installer chooses it. 'wheelyard relabel --variant' writes one."
            ));
        }
        warnings
    }
}

/// A glance at a file's last bytes, which shows most unfinished zip archives for what they are.
pub fn check_ending(filename: &Filename, mut file: impl Read + Seek) -> Result<(), ArchiveError> {
    /// A zip archive's last record, with the longest comment.
    const LONGEST_ENDING: u64 = 22 + 65_535;
    if matches!(filename.kind, Kind::Sdist(format) if format != SdistFormat::Zip) {
        return Ok(());
    }
    let mut ending = Vec::new();
    let size = file.seek(SeekFrom::End(0)).map_err(broken)?;
    let start = size.saturating_sub(LONGEST_ENDING);
    file.seek(SeekFrom::Start(start)).map_err(broken)?;
    file.by_ref()
        .take(LONGEST_ENDING)
        .read_to_end(&mut ending)
        .and_then(|_| file.rewind())
        .map_err(broken)?;
    if ending.windows(4).any(|bytes| bytes == b"PK\x05\x06") {
        Ok(())
    } else {
        Err(broken("it does not end as a zip archive does"))
    }
}

pub fn inspect(
    filename: &Filename,
    file: impl Read + Seek,
    check: Check,
) -> Result<Inspection, ArchiveError> {
    let mut variant_json = None;
    let (bytes, is_oddly_compressed) = match filename.kind {
        Kind::Wheel { .. } => {
            let found = dist_info(file, filename, check)?;
            variant_json = found.variant_json;
            (Some(found.metadata), found.is_oddly_compressed)
        }
        Kind::Sdist(SdistFormat::Zip) => zipfile::sdist_metadata(file, check)?,
        Kind::Sdist(format) => (
            tarball::sdist_metadata(file, format, check)?,
            format != SdistFormat::Gzip,
        ),
    };
    // pip builds an sdist that has no PKG-INFO, so its filename is all there is to go by.
    let bytes = bytes.unwrap_or_else(|| {
        format!(
            "Name: {}\nVersion: {}\n",
            filename.project, filename.version
        )
        .into()
    });
    let mut inspection = compare(filename, bytes, is_oddly_compressed)?;
    match (filename.pep825_label(), variant_json) {
        (Some(label), Some(json)) => check_variant(label, &json)?,
        (Some(_), None) => inspection.lacks_variant_json = true,
        (None, _) => {}
    }
    Ok(inspection)
}

/// Checks that a wheel's `variant.json` is valid, and describes the variant in its filename.
fn check_variant(label: &str, json: &[u8]) -> Result<(), ArchiveError> {
    let variants =
        Variants::parse(json).map_err(|error| ArchiveError::Variant(error.to_string()))?;
    if !variants.describes_only(label) {
        return Err(ArchiveError::Variant(format!(
            "must describe the variant {label}, and no other"
        )));
    }
    Ok(())
}

fn compare(
    filename: &Filename,
    bytes: Vec<u8>,
    is_oddly_compressed: bool,
) -> Result<Inspection, ArchiveError> {
    let metadata = CoreMetadata::parse(&bytes);
    if metadata.has_too_many_fields() {
        return Err(ArchiveError::TooManyFields);
    }
    let mismatch = |field, found: &str| ArchiveError::Mismatch {
        field,
        found: found.to_owned(),
    };
    let name = metadata
        .get("name")
        .ok_or(ArchiveError::Missing("Name in its metadata"))?;
    let spelled = metadata
        .get("version")
        .ok_or(ArchiveError::Missing("Version in its metadata"))?;
    // Old setuptools left spaces in the metadata's name.
    let project: ProjectName = name
        .replace(' ', "-")
        .parse()
        .map_err(|_| mismatch("project", name))?;
    let filename = Filename::parse(filename.as_str(), Some(&project))
        .ok()
        .filter(|filename| filename.project == project)
        .ok_or_else(|| mismatch("project", name))?;
    let version = version::parse(spelled).map_err(|_| mismatch("version", spelled))?;
    if version != filename.version && version != release_of(&filename.version) {
        let is_other_label =
            filename.is_wheel() && release_of(&version) == release_of(&filename.version);
        return Err(if is_other_label {
            ArchiveError::OtherLabel(spelled.to_owned())
        } else {
            mismatch("version", spelled)
        });
    }
    let requires_python = metadata.line("requires-python");
    if requires_python
        .as_ref()
        .is_some_and(|line| line.len() > LINE_LIMIT)
    {
        return Err(ArchiveError::LongField("Requires-Python"));
    }
    let without_nul = |line: String| line.replace('\0', "");
    Ok(Inspection {
        display_name: name.to_owned(),
        requires_python: requires_python.map(without_nul),
        summary: metadata
            .line("summary")
            .map(|line| without_nul(line).chars().take(SUMMARY_CHARS).collect()),
        exact_pins: metadata.exact_pins(),
        lacks_local_version: version != filename.version,
        is_oddly_compressed,
        lacks_variant_json: false,
        filename,
        metadata: bytes,
    })
}
