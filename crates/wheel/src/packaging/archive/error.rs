//! What can be wrong with an archive. Each message continues a sentence that begins with its filename.

use crate::packaging::metadata::MAX_FIELDS;
use crate::packaging::text::{ascii_line, human_bytes, quote};

/// More than this many are not counted.
pub(super) const MOST_NAMED_FOLDERS: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("is broken or cut short ({}). Copy or build it again.", ascii_line(.0))]
    Broken(String),
    #[error("has {}, and a wheel needs exactly one. Build it again from a clean tree.", dist_info_folders(.0))]
    DistInfoCount(Vec<String>),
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
    #[error(
        "has metadata that gives the version {}. Do not rename a built file: 'wheelyard relabel' changes its label.",
        quote(.0)
    )]
    OtherLabel(String),
    #[error("has a variant.json that {0}. Write it again with 'wheelyard relabel --variant'.")]
    Variant(String),
    #[error("has a {0} of over {LINE_LIMIT} bytes in its metadata. Shorten it.")]
    LongField(&'static str),
    #[error("has over {MAX_FIELDS} fields in its metadata. Declare fewer.")]
    TooManyFields,
    #[error("needs over {} of memory to unpack. Compress it with gzip, or a smaller dictionary.", human_bytes(*.0))]
    NeedsMemory(u64),
}

/// For the fields that go on every page that lists the file.
pub(super) const LINE_LIMIT: usize = 4096;

pub(super) fn broken(error: impl ToString) -> ArchiveError {
    ArchiveError::Broken(error.to_string())
}

fn dist_info_folders(names: &[String]) -> String {
    let more = if names.len() == MOST_NAMED_FOLDERS {
        " or more"
    } else {
        ""
    };
    let quoted: Vec<String> = names.iter().map(|name| quote(name)).collect();
    let list = if names.is_empty() {
        String::new()
    } else {
        format!(" ({})", quoted.join(", "))
    };
    format!("{}{more} top-level .dist-info folders{list}", names.len())
}
