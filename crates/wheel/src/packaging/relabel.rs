//! Writing a wheel again, so that its name, its folders, its METADATA and its RECORD give one version.

use std::io;
use std::io::{BufReader, Read, Seek, Write};
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::archive::{ArchiveError, Check, DistInfo};
use super::filename::{Filename, FilenameError};
use super::metadata::CoreMetadata;
use super::text::{ascii_line, quote, without_bom};
use super::variants_json::Variants;
use super::version::{local_label, release_of};
use super::{archive, version};

/// The members that sign RECORD. They are left out, since RECORD changes.
const SIGNATURES: [&str; 2] = ["RECORD.jws", "RECORD.p7s"];
const VARIANT_JSON: &str = "variant.json";
/// Enough for a wheel with a million members.
const LONGEST_RECORD: u64 = 256 << 20;

/// The part of a version after its `+`, normalised.
#[derive(Clone, Debug)]
pub struct Label(String);

#[derive(Debug, thiserror::Error)]
#[error("{} is not a label. Write letters, digits and dots, such as cu124 or cu124.torch2.5.", quote(.0))]
pub struct InvalidLabel(String);

impl Label {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Label {
    type Err = InvalidLabel;

    /// A view's spelling, `cu124/torch2.5`, is taken too.
    fn from_str(text: &str) -> Result<Self, InvalidLabel> {
        let label = text.trim().trim_start_matches('+').replace('/', ".");
        let parsed =
            version::parse(&format!("0+{label}")).map_err(|_| InvalidLabel(text.to_owned()))?;
        Ok(Self(local_label(&parsed)))
    }
}

/// Each message continues a sentence that begins with the wheel's filename.
#[derive(Debug, thiserror::Error)]
pub enum RelabelError {
    #[error(transparent)]
    Archive(#[from] ArchiveError),
    #[error("cannot have that label. {0}")]
    Name(#[from] FilenameError),
    #[error("cannot be written again ({}). Check the wheel, and the free space.", ascii_line(&.0.to_string()))]
    Copy(#[from] ZipError),
    #[error("has a RECORD that cannot be read ({}). Build it again.", ascii_line(&.0.to_string()))]
    Record(#[from] csv::Error),
}

impl From<io::Error> for RelabelError {
    fn from(error: io::Error) -> Self {
        Self::Copy(error.into())
    }
}

/// What is to be done to one wheel.
pub struct Relabelling {
    pub filename: Filename,
    /// `NAME-VERSION`, as its `.dist-info` and `.data` folders have it and will have it.
    old_stem: String,
    new_stem: String,
    /// The new METADATA, or None if it stays as it is.
    metadata: Option<Vec<u8>>,
    /// The new `variant.json`, if it is to be a variant.
    variant_json: Option<Vec<u8>>,
}

/// The variant that a wheel is to become.
pub struct NewVariant<'a> {
    pub label: &'a str,
    pub description: Variants,
}

impl Relabelling {
    /// Without a label, the filename's is adopted. If that has none either, the metadata keeps its own.
    /// A variant gets no label unless one is given, since installers choose only among the variants of one version.
    pub fn plan(
        wheel: impl Read + Seek,
        original: &Filename,
        label: Option<&Label>,
        variant: Option<NewVariant>,
        check: Check,
    ) -> Result<Self, RelabelError> {
        let DistInfo {
            folder, metadata, ..
        } = archive::dist_info(wheel, original, check)?;
        let old_stem = folder.trim_end_matches(".dist-info").to_owned();
        let stated = stated_version(&metadata, original)?;
        let label = match label {
            Some(label) => label.as_str().to_owned(),
            None if variant.is_some() => String::new(),
            None if original.version.is_local() => local_label(&original.version),
            None => local_label(&stated),
        };
        let filename = renamed_file(
            original,
            &label,
            variant.as_ref().map(|variant| variant.label),
        )?;
        let mut plan = Self {
            new_stem: old_stem.clone(),
            metadata: None,
            variant_json: variant.map(|variant| variant.description.to_bytes()),
            old_stem,
            filename,
        };
        let wanted = &plan.filename.version;
        let in_folder = plan
            .old_stem
            .rsplit('-')
            .next()
            .and_then(|spelled| version::parse(spelled).ok());
        if stated == *wanted && in_folder.as_ref() == Some(wanted) {
            return Ok(plan);
        }
        let metadata = with_version(&metadata, &wanted.to_string());
        if stated_version(&metadata, original)? != *wanted {
            return Err(ArchiveError::Missing("Version line in UTF-8 in its metadata").into());
        }
        let name_and_version: Vec<&str> = plan.filename.as_str().split('-').take(2).collect();
        plan.new_stem = name_and_version.join("-");
        plan.metadata = Some(metadata);
        Ok(plan)
    }

    /// Whether the wheel must be written again, and not only renamed.
    pub fn changes_bytes(&self) -> bool {
        self.metadata.is_some() || self.variant_json.is_some()
    }

    /// The new content of a file in `.dist-info`, if it gets any.
    fn new_content(&self, name: &str) -> Option<&[u8]> {
        match name {
            "METADATA" => self.metadata.as_deref(),
            VARIANT_JSON => self.variant_json.as_deref(),
            _ => None,
        }
    }

    fn variant_path(&self) -> String {
        format!("{}.dist-info/{VARIANT_JSON}", self.new_stem)
    }

    /// Writes the new wheel, and returns whether a signature was left out. The same wheel always gives the same bytes.
    pub fn write(
        &self,
        mut wheel: impl Read + Seek,
        mut out: impl Write + Seek,
    ) -> Result<bool, RelabelError> {
        wheel.rewind()?;
        if !self.changes_bytes() {
            io::copy(&mut wheel, &mut out)?;
            return Ok(out.flush().map(|()| false)?);
        }
        let mut source = ZipArchive::new(BufReader::new(wheel))?;
        let mut copy = ZipWriter::new(out);
        let mut was_signed = false;
        for index in 0..source.len() {
            let member = source.by_index_raw(index)?;
            let path = member.name()?.into_owned();
            // Uncompressed, so that the bytes do not depend on a compressor's version.
            let options: SimpleFileOptions = member
                .options()
                .compression_method(CompressionMethod::Stored);
            match self.in_dist_info(&path) {
                Some(name) if SIGNATURES.contains(&name) => was_signed = true,
                // The new one is written beside RECORD.
                Some(VARIANT_JSON) if self.variant_json.is_some() => {}
                Some(name) if let Some(content) = self.new_content(name) => {
                    copy.start_file(self.renamed(&path), options)?;
                    copy.write_all(content)?;
                }
                Some("RECORD") => {
                    drop(member);
                    if let Some(json) = &self.variant_json {
                        copy.start_file(self.variant_path(), options)?;
                        copy.write_all(json)?;
                    }
                    copy.start_file(self.renamed(&path), options)?;
                    self.write_record(source.by_index(index)?, &mut copy)?;
                }
                _ if self.renamed(&path) == path => copy.raw_copy_file(member)?,
                _ => copy.raw_copy_file_rename(member, self.renamed(&path))?,
            }
        }
        copy.finish()?.flush()?;
        Ok(was_signed)
    }

    fn write_record(&self, old: impl Read, new: impl Write) -> Result<(), RelabelError> {
        let mut old = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .from_reader(old.take(LONGEST_RECORD));
        let mut new = csv::WriterBuilder::new().flexible(true).from_writer(new);
        for row in old.records() {
            let mut row: Vec<String> = row?.iter().map(str::to_owned).collect();
            match self.in_dist_info(&row[0]) {
                Some(name) if SIGNATURES.contains(&name) => continue,
                Some(VARIANT_JSON) if self.variant_json.is_some() => continue,
                Some(name) if let Some(content) = self.new_content(name) => {
                    row = record_row(&row[0], content)
                }
                _ => {}
            }
            row[0] = self.renamed(&row[0]);
            new.write_record(&row)?;
        }
        if let Some(json) = &self.variant_json {
            new.write_record(record_row(&self.variant_path(), json))?;
        }
        if old.get_ref().limit() == 0 {
            return Err(io::Error::other("its RECORD is too long").into());
        }
        Ok(new.flush()?)
    }

    fn in_dist_info<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_prefix(&self.old_stem)?
            .strip_prefix(".dist-info/")
    }

    fn renamed(&self, path: &str) -> String {
        if let Some((stem, rest)) = path.split_at_checked(self.old_stem.len())
            && stem.eq_ignore_ascii_case(&self.old_stem)
            && (rest.starts_with(".dist-info/") || rest.starts_with(".data/"))
        {
            return format!("{}{rest}", self.new_stem);
        }
        path.to_owned()
    }
}

/// A member's line in RECORD: its path, its hash and its size.
fn record_row(path: &str, content: &[u8]) -> Vec<String> {
    let digest = URL_SAFE_NO_PAD.encode(Sha256::digest(content));
    vec![
        path.to_owned(),
        format!("sha256={digest}"),
        content.len().to_string(),
    ]
}

/// A wheel's filename with `label` after its version, or none if that is empty, and with `variant` at its end.
pub fn renamed_file(
    original: &Filename,
    label: &str,
    variant: Option<&str>,
) -> Result<Filename, FilenameError> {
    let stem = original.as_str().trim_end_matches(".whl");
    let mut parts: Vec<String> = stem.split('-').map(str::to_owned).collect();
    if label != local_label(&original.version) {
        let plus = if label.is_empty() { "" } else { "+" };
        parts[1] = format!("{}{plus}{label}", release_of(&original.version));
    }
    if let Some(variant) = variant {
        if original.pep825_label().is_some() {
            parts.pop();
        }
        parts.push(variant.to_owned());
    }
    format!("{}.whl", parts.join("-")).parse()
}

/// The version in the metadata. Only its label may differ from the filename's: anything else is another wheel under a wrong name.
fn stated_version(metadata: &[u8], filename: &Filename) -> Result<version::Version, ArchiveError> {
    let metadata = CoreMetadata::parse(metadata);
    let name = metadata
        .get("name")
        .ok_or(ArchiveError::Missing("Name in its metadata"))?;
    if super::name::normalize(&name.replace(' ', "-")) != filename.project.as_str() {
        return Err(ArchiveError::Mismatch {
            field: "project",
            found: name.to_owned(),
        });
    }
    let spelled = metadata
        .get("version")
        .ok_or(ArchiveError::Missing("Version in its metadata"))?;
    let stated = version::parse(spelled)
        .ok()
        .filter(|stated| release_of(stated) == release_of(&filename.version));
    stated.ok_or_else(|| ArchiveError::Mismatch {
        field: "version",
        found: spelled.to_owned(),
    })
}

/// Changes the first `Version` line, and drops a byte order mark, which installers stumble over.
fn with_version(metadata: &[u8], version: &str) -> Vec<u8> {
    const KEY: &[u8] = b"version:";
    let mut changed = Vec::with_capacity(metadata.len());
    let mut is_done = false;
    for line in without_bom(metadata).split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
        let is_version = line
            .get(..KEY.len())
            .is_some_and(|key| key.eq_ignore_ascii_case(KEY));
        if is_version && !is_done {
            changed.extend(format!("Version: {version}").bytes());
            changed.extend(line.last().filter(|last| matches!(last, b'\n' | b'\r')));
            is_done = true;
        } else {
            changed.extend(line);
        }
    }
    changed
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn only_the_version_changes(
            mark in "(\u{feff})?",
            before in "(Name: kern|Metadata-Version: 2\\.1)?",
            key in "Version|version|VERSION",
            ending in "\n|\r\n",
            body in "(Version: 9|[ -~]{0,20})",
        ) {
            let before = if before.is_empty() { before } else { before + &ending };
            let text = |line: &str| format!("{before}{line}{ending}{ending}{body}");
            let changed = with_version((mark + &text(&format!("{key}:1.0 "))).as_bytes(), "1.0+cu124");
            prop_assert_eq!(String::from_utf8(changed).unwrap(), text("Version: 1.0+cu124"));
        }

        #[test]
        fn a_label_is_refused_or_fits_a_filename(text in "[ -~]{0,12}") {
            if let Ok(Label(label)) = text.parse() {
                let filename: Filename = format!("kern-1+{label}-py3-none-any.whl").parse().unwrap();
                prop_assert_eq!(local_label(&filename.version), label);
            }
        }
    }
}
