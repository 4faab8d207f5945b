//! Wheels, and sdists that are zip archives. The index is read as a stream, so its size costs no memory.

use std::collections::BTreeSet;
use std::io;
use std::io::{BufReader, Read, Seek};

use rawzip::{
    CompressionMethod, ReaderAt, ZipArchive, ZipArchiveEntryWayfinder, ZipFileHeaderRecord,
};

use super::error::{ArchiveError, MOST_NAMED_FOLDERS, broken};
use super::reading::{
    Check, Depth, NO_SOURCE, WhileWanted, is_build_file, read_metadata, top_level_depth,
};
use crate::packaging::filename::Filename;
use crate::packaging::name::normalize;
use crate::packaging::variants_json::LONGEST_VARIANT_JSON;

/// Where the end record has the index's offset, unless that is in a ZIP64 record.
const INDEX_OFFSET_IN_END_RECORD: u64 = 16;

/// The metadata, if there is any, and whether some member is compressed otherwise than by deflate.
type Found = (Option<Vec<u8>>, bool);

#[derive(Clone, Copy)]
struct Member {
    place: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
    is_encrypted: bool,
}

/// What a wheel's one `.dist-info` folder holds.
pub struct DistInfo {
    pub folder: String,
    pub metadata: Vec<u8>,
    /// The start of its `variant.json`, if its filename names a variant and it has that file.
    pub(super) variant_json: Option<Vec<u8>>,
    /// Whether some member of the wheel is compressed otherwise than by deflate.
    pub(super) is_oddly_compressed: bool,
}

pub fn dist_info(
    file: impl Read + Seek,
    filename: &Filename,
    check: Check,
) -> Result<DistInfo, ArchiveError> {
    let mut folders = BTreeSet::new();
    let mut metadata = None;
    let mut variant = None;
    let mut has_wheel_file = false;
    let mut zip = Zip::open(file, check)?;
    let is_odd = zip.walk(|path, member| {
        let slash = path.iter().position(|byte| *byte == b'/');
        let (folder, below) = path.split_at(slash.unwrap_or(path.len()));
        if folder.ends_with(b".dist-info") && folders.len() < MOST_NAMED_FOLDERS {
            folders.insert(String::from_utf8_lossy(folder).into_owned());
            // Of two members with one name, installers take the last.
            if below == b"/METADATA" {
                metadata = Some(member);
            }
            if below == b"/variant.json" && filename.pep825_label().is_some() {
                variant = Some(member);
            }
            has_wheel_file |= below == b"/WHEEL";
        }
    })?;
    let [folder] =
        <[String; 1]>::try_from(Vec::from_iter(folders)).map_err(ArchiveError::DistInfoCount)?;
    let metadata = metadata.ok_or(ArchiveError::Missing("METADATA"))?;
    if !has_wheel_file {
        return Err(ArchiveError::Missing("WHEEL file in its .dist-info"));
    }
    if !normalize(&folder).starts_with(filename.project.as_str()) {
        return Err(ArchiveError::Mismatch {
            field: "folder",
            found: folder,
        });
    }
    let metadata = read_metadata(unpack(&zip.archive, metadata, check)?, check.limits)?;
    let mut variant_json = None;
    if let Some(member) = variant {
        let mut start = unpack(&zip.archive, member, check)?.take(LONGEST_VARIANT_JSON);
        start
            .read_to_end(variant_json.insert(Vec::new()))
            .map_err(broken)?;
    }
    Ok(DistInfo {
        folder,
        metadata,
        variant_json,
        is_oddly_compressed: is_odd,
    })
}

pub(super) fn sdist_metadata(file: impl Read + Seek, check: Check) -> Result<Found, ArchiveError> {
    let mut best = None;
    let mut is_buildable = false;
    let mut zip = Zip::open(file, check)?;
    let is_odd = zip.walk(|path, member| {
        is_buildable |= is_build_file(path);
        if let Some(depth) = top_level_depth(path, "PKG-INFO")
            && best.is_none_or(|(least, _)| depth < least)
        {
            best = Some((depth, member));
        }
    })?;
    match best {
        Some((_, member)) => {
            let metadata = read_metadata(unpack(&zip.archive, member, check)?, check.limits)?;
            Ok((Some(metadata), is_odd))
        }
        None if is_buildable => Ok((None, is_odd)),
        None => Err(NO_SOURCE),
    }
}

/// Unpacks a member from its start, as often as it is called.
pub type Open<'a> = dyn Fn() -> io::Result<Box<dyn Read + 'a>> + 'a;

/// Shows `visit` each member's path and size, for as long as it answers true. Returns whether it saw them all.
pub fn each_member(
    file: impl Read + Seek,
    check: Check,
    mut visit: impl FnMut(&[u8], u64, &Open) -> bool,
) -> Result<bool, ArchiveError> {
    let Zip {
        archive,
        mut buffer,
        ..
    } = Zip::open(file, check)?;
    let mut records = archive.entries(&mut buffer);
    let mut count = 0;
    while let Some(record) = records.next_entry().map_err(broken)? {
        count += 1;
        if count > check.limits.members {
            return Err(ArchiveError::TooManyMembers(check.limits.members));
        }
        let member = Member::of(&record);
        let open = || match unpack(&archive, member, check) {
            Ok(bytes) => Ok(Box::new(bytes) as Box<dyn Read>),
            Err(_) => Err(io::Error::other("it cannot be unpacked")),
        };
        if !visit(
            record.file_path().as_bytes(),
            record.uncompressed_size_hint(),
            &open,
        ) {
            return Ok(false);
        }
    }
    Ok(true)
}

struct Zip<'a, R> {
    archive: ZipArchive<R>,
    buffer: Vec<u8>,
    check: Check<'a>,
}

impl<'a> Zip<'a, ()> {
    fn open(
        file: impl Read + Seek,
        check: Check<'a>,
    ) -> Result<Zip<'a, impl ReaderAt>, ArchiveError> {
        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let archive = ZipArchive::from_seekable(file, &mut buffer)
            .map_err(|_| broken("the zip index at its end is missing"))?;
        if archive.entries_hint() > check.limits.members {
            return Err(ArchiveError::TooManyMembers(check.limits.members));
        }
        // A truncated wheel must not pass as an archive that is stored inside it, whose offsets count from there.
        let mut declared = [0; 4];
        let at = archive.eocd_offset() + INDEX_OFFSET_IN_END_RECORD;
        archive
            .get_ref()
            .read_exact_at(&mut declared, at)
            .map_err(broken)?;
        if declared != [0xff; 4]
            && u64::from(u32::from_le_bytes(declared)) != archive.directory_offset()
        {
            return Err(broken("its index is not where it says"));
        }
        Ok(Zip {
            archive,
            buffer,
            check,
        })
    }
}

impl<R: ReaderAt> Zip<'_, R> {
    /// Shows each member to `visit`, and reads it if the whole is to be checked. Returns whether one is oddly compressed.
    fn walk(&mut self, mut visit: impl FnMut(&[u8], Member)) -> Result<bool, ArchiveError> {
        let check = self.check;
        let limits = check.limits;
        let mut count = 0;
        let mut is_odd = false;
        let mut packed_left = self.archive.directory_offset();
        let mut unpacked_left = limits.unpacked_bytes;
        let mut records = self.archive.entries(&mut self.buffer);
        while let Some(record) = records.next_entry().map_err(broken)? {
            count += 1;
            if count > limits.members {
                return Err(ArchiveError::TooManyMembers(limits.members));
            }
            let member = Member::of(&record);
            is_odd |= matches!(
                member.method,
                CompressionMethod::BZIP2 | CompressionMethod::LZMA | CompressionMethod::XZ
            );
            visit(record.file_path().as_bytes(), member);
            if check.depth == Depth::Whole {
                let packed = packed_left.checked_sub(record.compressed_size_hint());
                packed_left = packed.ok_or_else(|| broken("its members overlap"))?;
                // Unpacking fails as soon as a member has more than it declares.
                let unpacked = unpacked_left.checked_sub(record.uncompressed_size_hint());
                unpacked_left =
                    unpacked.ok_or(ArchiveError::UnpacksTooLarge(limits.unpacked_bytes))?;
                let mut bytes = unpack(&self.archive, member, check)?;
                io::copy(&mut bytes, &mut io::sink()).map_err(|error| limits.unreadable(error))?;
            }
        }
        // Without ZIP64 the count has 16 bits, and some writers let it wrap.
        if count < self.archive.entries_hint() {
            Err(broken("its index is cut short"))
        } else {
            Ok(is_odd)
        }
    }
}

impl Member {
    fn of(record: &ZipFileHeaderRecord) -> Self {
        Self {
            place: record.wayfinder(),
            method: record.compression_method(),
            is_encrypted: record.flags().is_encrypted(),
        }
    }
}

/// A member's bytes, which fail at their end if they are not those of its checksum.
fn unpack<'a>(
    archive: &'a ZipArchive<impl ReaderAt>,
    member: Member,
    check: Check<'a>,
) -> Result<impl Read + 'a, ArchiveError> {
    if member.is_encrypted {
        return Err(broken("a member is encrypted"));
    }
    let entry = archive.get_entry(member.place).map_err(broken)?;
    let buffer_size = member.place.compressed_size_hint().clamp(1, 1 << 16) as usize;
    let packed = BufReader::with_capacity(buffer_size, entry.reader());
    let unpacked: Box<dyn Read> = match member.method {
        CompressionMethod::STORE => Box::new(packed),
        CompressionMethod::DEFLATE => Box::new(flate2::bufread::DeflateDecoder::new(packed)),
        CompressionMethod::BZIP2 => Box::new(bzip2::bufread::BzDecoder::new(packed)),
        CompressionMethod::XZ => Box::new(lzma_rust2::XzReader::new_mem_limit(
            packed,
            false,
            check.limits.dictionary_kib(),
        )),
        CompressionMethod::LZMA => {
            Box::new(lzma(packed, member.place.uncompressed_size_hint(), check)?)
        }
        other => {
            return Err(broken(format!(
                "a member has the unknown compression method {}",
                other.as_u16()
            )));
        }
    };
    Ok(WhileWanted(entry.verifying_reader(unpacked), check))
}

/// In a zip archive, LZMA has a header of its own: a version, a length, the properties and the dictionary's size.
fn lzma(mut packed: impl Read, size: u64, check: Check) -> Result<impl Read, ArchiveError> {
    let mut header = [0; 9];
    packed.read_exact(&mut header).map_err(broken)?;
    let [_, _, _, _, properties, dictionary @ ..] = header;
    let dictionary = u64::from(u32::from_le_bytes(dictionary)).min(size.max(4096));
    if dictionary > check.limits.dictionary_bytes {
        return Err(ArchiveError::NeedsMemory(check.limits.dictionary_bytes));
    }
    lzma_rust2::LzmaReader::new_with_props(packed, size, properties, dictionary as u32, None)
        .map_err(broken)
}
