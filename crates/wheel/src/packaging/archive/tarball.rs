//! Sdists that are compressed tar archives.

use std::cell::Cell;
use std::io;
use std::io::{BufReader, Read};

use super::error::{ArchiveError, broken};
use super::reading::{
    ArchiveLimits, Check, NO_SOURCE, WhileWanted, is_build_file, read_metadata, top_level_depth,
};
use crate::packaging::filename::SdistFormat;

/// The tar reader holds long names and extended headers in memory.
const HEADER_BYTES: u64 = 1 << 20;

pub(super) fn sdist_metadata(
    file: impl Read,
    format: SdistFormat,
    check: Check,
) -> Result<Option<Vec<u8>>, ArchiveError> {
    let limits = check.limits;
    let file = BufReader::with_capacity(1 << 16, file);
    let unpacked: Box<dyn Read> = match format {
        SdistFormat::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        SdistFormat::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(
            file,
            true,
            limits.dictionary_kib(),
        )),
        _ => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
    };
    let allowance = Cell::new(HEADER_BYTES);
    let mut archive = tar::Archive::new(Metered {
        inner: WhileWanted(unpacked, check).take(limits.unpacked_bytes),
        allowance: &allowance,
    });
    let found = scan(&mut archive, &allowance, limits);
    // The compressor's checksum is at the very end, past the last member.
    let mut rest = archive.into_inner().inner;
    let found = found.and_then(|found| {
        io::copy(&mut rest, &mut io::sink())
            .map(|_| found)
            .map_err(|error| limits.unreadable(error))
    });
    if rest.limit() == 0 {
        Err(ArchiveError::UnpacksTooLarge(limits.unpacked_bytes))
    } else {
        found
    }
}

fn scan(
    archive: &mut tar::Archive<impl Read>,
    allowance: &Cell<u64>,
    limits: ArchiveLimits,
) -> Result<Option<Vec<u8>>, ArchiveError> {
    let mut best: Option<(usize, Vec<u8>)> = None;
    let unreadable = |error| limits.unreadable(error);
    let mut is_buildable = false;
    let mut unpacked = 0u64;
    for (number, member) in archive.entries().map_err(broken)?.enumerate() {
        if number as u64 >= limits.members {
            return Err(ArchiveError::TooManyMembers(limits.members));
        }
        let mut member = member.map_err(unreadable)?;
        unpacked = unpacked.saturating_add(member.size());
        if unpacked > limits.unpacked_bytes {
            return Err(ArchiveError::UnpacksTooLarge(limits.unpacked_bytes));
        }
        allowance.set(member.size().saturating_add(HEADER_BYTES));
        let path = member.path_bytes().into_owned();
        is_buildable |= is_build_file(&path);
        if let Some(depth) = top_level_depth(&path, "PKG-INFO")
            && member.header().entry_type().is_file()
            && best.as_ref().is_none_or(|(least, _)| depth < *least)
        {
            best = Some((depth, read_metadata(&mut member, limits)?));
        }
        // A sparse member is stored in less than its size, and the rest must not be left over for the next header.
        io::copy(&mut member, &mut io::sink()).map_err(unreadable)?;
        allowance.set(HEADER_BYTES);
    }
    if best.is_none() && !is_buildable {
        Err(NO_SOURCE)
    } else {
        Ok(best.map(|(_, bytes)| bytes))
    }
}

/// Fails once more is read than the current member and one header account for.
struct Metered<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("a tar header is over 1 MiB"))?);
        Ok(length)
    }
}
