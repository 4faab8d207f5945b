//! AMD's code, in the bundles of Clang's offload bundler. Only the list at the start of each is read.

use std::io::Read;
use std::ops::Range;

use super::library::{Flaw, Kernels, Opaque};
use super::source::{Source, number};

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
const ZLIB: u64 = 0;
const ZSTD: u64 = 1;
/// Holds the list of any real bundle.
const LIST_BYTES: u64 = 16 << 10;
/// The list is in the first block, which has 128 KiB at most.
const PACKED_LIST_BYTES: u64 = 192 << 10;
const LONGEST_TARGET: usize = 40;
const SEARCH_BYTES: u64 = 64 << 10;

pub fn read(source: &mut Source, section: Range<u64>, kernels: &mut Kernels) -> Result<(), Flaw> {
    let mut at = section.start;
    while let Some(start) = source.skip_zeros(at..section.end)? {
        let left = section.end - start;
        let head = source.bytes(start, left.min(LIST_BYTES))?;
        let size = if head.starts_with(COMPRESSED) {
            read_compressed(source, start..section.end, kernels)?
        } else {
            read_list(head, kernels)?
        };
        if size > left {
            return Err(damaged());
        }
        at = start + size;
    }
    Ok(())
}

/// Adds the targets in a plain bundle's list to `kernels`, and returns the bundle's size.
fn read_list(bundle: &[u8], kernels: &mut Kernels) -> Result<u64, Flaw> {
    if !bundle.starts_with(PLAIN) {
        return Err(damaged());
    }
    let mut at = PLAIN.len() + 8;
    let mut size = 0;
    for _ in 0..number::<8>(bundle, PLAIN.len())? {
        let offset = number::<8>(bundle, at)?;
        let length = number::<8>(bundle, at + 8)?;
        let id_length = usize::try_from(number::<8>(bundle, at + 16)?).map_err(|_| damaged())?;
        let id = bundle[at + 24..].get(..id_length).ok_or_else(damaged)?;
        add_target(&String::from_utf8_lossy(id), kernels);
        kernels.check_size()?;
        at += 24 + id_length;
        size = size.max(offset.checked_add(length).ok_or_else(damaged)?);
    }
    Ok(size.max(at as u64))
}

/// Adds the target of an entry in a bundle's list. The host's entry has none.
fn add_target(id: &str, kernels: &mut Kernels) {
    match target_in(id) {
        Some(target) => _ = kernels.gfx.insert(target.to_owned()),
        None if id.starts_with("host") => {}
        None => _ = kernels.opaque.insert(Opaque::Amd),
    }
}

/// `gfx90a` in `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
fn target_in(id: &str) -> Option<&str> {
    let start = id.find("gfx").or_else(|| id.find("amdgcnspirv"))?;
    let target = id[start..].split(':').next()?;
    let is_plain = target
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (is_plain && target.len() <= LONGEST_TARGET).then_some(target)
}

/// As `read_list`, for the compressed bundle with which `rest` begins.
fn read_compressed(
    source: &mut Source,
    rest: Range<u64>,
    kernels: &mut Kernels,
) -> Result<u64, Flaw> {
    let header = source.up_to(rest.start, 16)?;
    let method = number::<2>(header, 6)?;
    let (header_size, size) = match number::<2>(header, 4)? {
        1 => (20, None),
        2 => (24, Some(number::<4>(header, 8)?)),
        3 => (32, Some(number::<8>(header, 8)?)),
        _ => {
            return Err(Flaw::beyond_reader(
                "its AMD code is in a bundle of a newer version",
            ));
        }
    };
    let payload = size
        .unwrap_or(u64::MAX)
        .min(rest.end - rest.start)
        .checked_sub(header_size)
        .ok_or_else(damaged)?;
    // Unpacking is work too, and a section may hold any number of tiny bundles.
    source.spend(PACKED_LIST_BYTES)?;
    let packed = source.bytes(rest.start + header_size, payload.min(PACKED_LIST_BYTES))?;
    let unpacker: Box<dyn Read> = match method {
        ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
        ZSTD => {
            let mut decoder = zstd::Decoder::with_buffer(packed)?.single_frame();
            // The window is as large as the bundle, but only its start is ever touched.
            decoder.window_log_max(31)?;
            Box::new(decoder)
        }
        _ => {
            return Err(Flaw::beyond_reader(
                "its AMD code is compressed in an unknown way",
            ));
        }
    };
    let mut list = Vec::new();
    // What came before an error is kept, and the list says whether that is enough.
    let _ = unpacker.take(LIST_BYTES).read_to_end(&mut list);
    read_list(&list, kernels)?;
    match size {
        Some(size) => Ok(size),
        None => Ok(next_compressed(source, rest.start + header_size..rest.end)? - rest.start),
    }
}

/// Where the next bundle of version 1 begins, or the section ends. That version does not state its size.
fn next_compressed(source: &mut Source, mut rest: Range<u64>) -> Result<u64, Flaw> {
    let start_of_one = b"CCOB\x01\0";
    while rest.end - rest.start > start_of_one.len() as u64 {
        let bytes = source.bytes(rest.start, (rest.end - rest.start).min(SEARCH_BYTES))?;
        match bytes
            .windows(start_of_one.len())
            .position(|window| window == start_of_one)
        {
            Some(at) => return Ok(rest.start + at as u64),
            None => rest.start += (bytes.len() - start_of_one.len() + 1) as u64,
        }
    }
    Ok(rest.end)
}

fn damaged() -> Flaw {
    Flaw::new("its section of AMD code is damaged")
}
