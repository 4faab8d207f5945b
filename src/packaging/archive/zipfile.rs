//! Wheels, and sdists that are zip archives.

use std::collections::BTreeSet;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use zip::ZipArchive;

use super::{ArchiveError, ArchiveLimits, Depth, NO_SOURCE, broken, is_build_file, read_metadata, top_level_depth};
use crate::packaging::filename::Filename;
use crate::packaging::name::normalize;

const END_RECORD: &[u8] = b"PK\x05\x06";
const END_RECORD_LENGTH: usize = 22;
const END_RECORD_64: &[u8] = b"PK\x06\x06";
/// The ZIP64 end record and its locator, which stand just before the plain end record.
const END_RECORD_64_LENGTH: usize = 56 + 20;

pub(super) fn wheel_metadata(
    file: impl Read + Seek,
    filename: &Filename,
    limits: ArchiveLimits,
    depth: Depth,
) -> Result<Vec<u8>, ArchiveError> {
    let mut archive = open(file, limits, depth)?;
    let folders: BTreeSet<&[u8]> = (archive.file_names_raw())
        .filter_map(|path| path.split(|byte| *byte == b'/').next())
        .filter(|folder| folder.ends_with(b".dist-info"))
        .collect();
    let (1, Some(folder)) = (folders.len(), folders.first()) else {
        return Err(ArchiveError::DistInfoCount(folders.len()));
    };
    let folder = String::from_utf8_lossy(folder).into_owned();
    let index = archive.index_for_name(&format!("{folder}/METADATA")).ok_or(ArchiveError::Missing("METADATA"))?;
    archive.index_for_name(&format!("{folder}/WHEEL")).ok_or(ArchiveError::Missing("WHEEL file in its .dist-info"))?;
    if !normalize(&folder).starts_with(filename.project.as_str()) {
        return Err(ArchiveError::Mismatch { field: "folder", found: folder });
    }
    read_metadata(archive.by_index(index).map_err(broken)?, limits)
}

pub(super) fn sdist_metadata(
    file: impl Read + Seek,
    limits: ArchiveLimits,
    depth: Depth,
) -> Result<Option<Vec<u8>>, ArchiveError> {
    let mut archive = open(file, limits, depth)?;
    let candidates = archive.file_names_raw().enumerate();
    match candidates.filter_map(|(index, path)| Some((top_level_depth(path, "PKG-INFO")?, index))).min() {
        Some((_, index)) => read_metadata(archive.by_index(index).map_err(broken)?, limits).map(Some),
        None if archive.file_names_raw().any(is_build_file) => Ok(None),
        None => Err(NO_SOURCE),
    }
}

fn open<R: Read + Seek>(
    mut file: R,
    limits: ArchiveLimits,
    depth: Depth,
) -> Result<ZipArchive<BufReader<R>>, ArchiveError> {
    if declared_members(&mut file).map_err(broken)? > limits.members {
        return Err(ArchiveError::TooManyMembers(limits.members));
    }
    let mut unread = file.seek(SeekFrom::End(0)).map_err(broken)?;
    // A fixed offset keeps a truncated wheel from passing as an archive that is stored inside it.
    let config = zip::read::Config { archive_offset: zip::read::ArchiveOffset::Known(0) };
    let mut archive = ZipArchive::with_config(config, BufReader::with_capacity(1 << 16, file)).map_err(broken)?;
    if depth == Depth::Whole {
        if archive.decompressed_size().is_some_and(|declared| declared > limits.unpacked_bytes.into()) {
            return Err(ArchiveError::UnpacksTooLarge(limits.unpacked_bytes));
        }
        let mut left = limits.unpacked_bytes;
        for index in 0..archive.len() {
            let member = archive.by_index(index).map_err(broken)?;
            unread = unread.checked_sub(member.compressed_size()).ok_or_else(|| broken("its members overlap"))?;
            left -= io::copy(&mut member.take(left), &mut io::sink()).map_err(broken)?;
            if left == 0 {
                return Err(ArchiveError::UnpacksTooLarge(limits.unpacked_bytes));
            }
        }
    }
    Ok(archive)
}

/// The count in the end record, read before the zip crate takes the whole index into memory.
fn declared_members(file: &mut (impl Read + Seek)) -> io::Result<u64> {
    let window = (usize::from(u16::MAX) + END_RECORD_LENGTH + END_RECORD_64_LENGTH) as u64;
    let length = file.seek(SeekFrom::End(0))?;
    file.seek(SeekFrom::Start(length.saturating_sub(window)))?;
    let mut tail = Vec::with_capacity(length.min(window) as usize);
    file.take(window).read_to_end(&mut tail)?;
    let number =
        |at: usize, width: usize| tail[at..at + width].iter().rev().fold(0, |n, byte| n << 8 | u64::from(*byte));
    let end = (tail.windows(END_RECORD_LENGTH).rposition(|record| record.starts_with(END_RECORD)))
        .ok_or_else(|| io::Error::other("the zip index at its end is missing"))?;
    Ok(match end.checked_sub(END_RECORD_64_LENGTH).filter(|at| tail[*at..].starts_with(END_RECORD_64)) {
        Some(at) => number(at + 24, 8).max(number(at + 32, 8)),
        None => number(end + 10, 2),
    })
}
