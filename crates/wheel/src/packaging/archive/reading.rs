//! What zip and tar archives share: how far they are read, and which members matter.

use std::io;
use std::io::Read;

use super::error::{ArchiveError, broken};

#[derive(Clone, Copy, Debug)]
pub struct ArchiveLimits {
    pub metadata_bytes: u64,
    pub members: u64,
    /// Bounds the work of reading a whole archive.
    pub unpacked_bytes: u64,
    /// For the window of xz or LZMA, whose size the archive chooses.
    pub dictionary_bytes: u64,
}

/// How much of a zip archive to read. A tarball is always read whole, having no index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The index and the metadata: enough where the transport has vouched for the bytes.
    Index,
    /// Every member against its checksum, which finds the holes in a file that is still being written.
    Whole,
}

#[derive(Clone, Copy)]
pub struct Check<'a> {
    pub limits: ArchiveLimits,
    pub depth: Depth,
    /// Asked as the reading goes on. It ends once nobody waits for the answer.
    pub is_wanted: &'a dyn Fn() -> bool,
}

/// Unpacked bytes, for as long as the check is wanted.
pub(super) struct WhileWanted<'a, R>(pub R, pub Check<'a>);

impl<R: Read> Read for WhileWanted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if (self.1.is_wanted)() {
            self.0.read(buffer)
        } else {
            Err(io::Error::other("its sender has left"))
        }
    }
}

impl ArchiveLimits {
    pub(super) fn dictionary_kib(&self) -> u32 {
        u32::try_from(self.dictionary_bytes / 1024).unwrap_or(u32::MAX)
    }

    pub(super) fn unreadable(&self, error: io::Error) -> ArchiveError {
        match error.kind() {
            io::ErrorKind::OutOfMemory => ArchiveError::NeedsMemory(self.dictionary_bytes),
            _ => broken(error),
        }
    }
}

pub(super) fn read_metadata(
    member: impl Read,
    limits: ArchiveLimits,
) -> Result<Vec<u8>, ArchiveError> {
    let mut bytes = Vec::new();
    member
        .take(limits.metadata_bytes + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| limits.unreadable(error))?;
    if bytes.len() as u64 > limits.metadata_bytes {
        return Err(ArchiveError::MetadataTooLarge(limits.metadata_bytes));
    }
    Ok(bytes)
}

/// How deep a member lies, if it is `file` at the top of an sdist: 0 bare, 1 in the root folder.
pub(super) fn top_level_depth(path: &[u8], file: &str) -> Option<usize> {
    let parts: Vec<&[u8]> = path
        .split(|byte| *byte == b'/')
        .filter(|part| !matches!(*part, b"" | b"."))
        .collect();
    match parts[..] {
        [name] if name == file.as_bytes() => Some(0),
        [folder, name] if name == file.as_bytes() && !folder.ends_with(b".egg-info") => Some(1),
        _ => None,
    }
}

/// Whether pip could build the sdist from this member alone.
pub(super) fn is_build_file(path: &[u8]) -> bool {
    ["setup.py", "pyproject.toml"]
        .iter()
        .any(|file| top_level_depth(path, file).is_some())
}

pub(super) const NO_SOURCE: ArchiveError =
    ArchiveError::Missing("PKG-INFO, pyproject.toml or setup.py at its top");
