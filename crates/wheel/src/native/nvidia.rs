//! NVIDIA's fat binaries: containers, one after another, of cubins and PTX. Only their headers are read.

use std::collections::BTreeSet;
use std::ops::Range;

use super::library::{Arch, Dotted, Flaw, Format, Kernels, Library, Opaque, Reach};
use super::source::{Source, number};

pub const MAGIC: u32 = 0xBA55_ED50;
const CONTAINER_HEADER_BYTES: u64 = 16;
/// Up to the end of the flags, which is all that is needed.
const ENTRY_HEADER_BYTES: u64 = 48;
const PTX: u64 = 1;
const CUBIN: u64 = 2;
/// An entry that holds several others, as `nvcc --concat` writes it.
const CONCATENATED: u64 = 0x100;
const COMPRESSED_WITH_ZSTD: u64 = 0x8000;
const SUFFIX_A: u64 = 0x10_0000;
const SUFFIX_F: u64 = 0x20_0000;

/// In a concatenated entry's header: where the number of its parts is, and where their own headers begin.
const PART_COUNT_AT: usize = 64;
const FIRST_PART_AT: usize = 72;
const PART_HEADER_BYTES: usize = 64;
/// A part's header is followed by options of this size if its field at `OPTIONS_AT` is set.
const PART_OPTIONS_BYTES: usize = 56;
const OPTIONS_AT: usize = 20;
/// What nvcc compiles for when it is given no target: up to CUDA 12, and since.
const DEFAULT_TARGETS: [u32; 2] = [52, 75];

/// Reads a `.fatbin` file, which a package hands to the driver by itself.
pub fn read_file(source: &mut Source) -> Result<Option<Library>, Flaw> {
    let mut library = Library {
        format: Format::Fatbin,
        ..Library::default()
    };
    read(source, 0..source.size, &mut library)?;
    Ok(Some(library))
}

/// Adds the code in `section` to a library. Each container is from one object file.
pub fn read(source: &mut Source, section: Range<u64>, library: &mut Library) -> Result<(), Flaw> {
    let mut targeted = Kernels::default();
    let mut default_ptx = None;
    let mut at = section.start;
    while let Some(start) = source.skip_zeros(at..section.end)? {
        let header = source.bytes(start, CONTAINER_HEADER_BYTES)?;
        let magic = number::<4>(header, 0)?;
        let header_size = number::<2>(header, 6)?;
        let size = number::<8>(header, 8)?;
        if magic != u64::from(MAGIC) || header_size < CONTAINER_HEADER_BYTES {
            return Err(damaged());
        }
        at = end_within(start + header_size, size, section.end)?;
        let container = read_entries(source, start + header_size..at, library)?;
        library.kernels.add(&container);
        library.kernels.check_size()?;
        match ptx_of_default_target(&container) {
            Some(ptx) => default_ptx = Some(ptx),
            None => targeted.add(&container),
        }
    }
    // Where all was compiled for the default target, that is the library's code.
    if !targeted.cubins.is_empty() {
        library.stray_ptx = default_ptx.filter(|ptx| !targeted.ptx.contains(ptx));
    }
    Ok(())
}

/// The PTX of a container that has just what nvcc makes when it is given no target.
fn ptx_of_default_target(container: &Kernels) -> Option<Arch> {
    let ptx = *container.ptx.first()?;
    let only = BTreeSet::from([ptx]);
    let is_default =
        DEFAULT_TARGETS.contains(&ptx.number) && container.ptx == only && container.cubins == only;
    is_default.then_some(ptx)
}

/// The code in one container. How it is compressed is noted in `library`.
fn read_entries(
    source: &mut Source,
    entries: Range<u64>,
    library: &mut Library,
) -> Result<Kernels, Flaw> {
    let mut kernels = Kernels::default();
    let mut at = entries.start;
    while at < entries.end {
        let header = source.bytes(at, ENTRY_HEADER_BYTES)?;
        let header_size = number::<4>(header, 4)?;
        let payload_size = number::<8>(header, 8)?;
        if header_size < ENTRY_HEADER_BYTES {
            return Err(damaged());
        }
        let end = end_within(at + header_size, payload_size, entries.end)?;
        library.has_zstd_kernels |= number::<8>(header, 40)? & COMPRESSED_WITH_ZSTD != 0;
        if number::<2>(header, 0)? != CONCATENATED {
            add_entry(header, &mut kernels)?;
        } else if add_parts(source.bytes(at, header_size)?, &mut kernels).is_err() {
            kernels.opaque.insert(Opaque::Nvidia);
        }
        kernels.check_size()?;
        at = end;
    }
    Ok(kernels)
}

/// Adds the parts that the header of a concatenated entry lists. It fails if they are not laid out as expected.
fn add_parts(header: &[u8], kernels: &mut Kernels) -> Result<(), Flaw> {
    let mut at = FIRST_PART_AT;
    for _ in 0..number::<4>(header, PART_COUNT_AT)? {
        let part = header.get(at..at + PART_HEADER_BYTES).ok_or_else(damaged)?;
        add_entry(part, kernels)?;
        at += PART_HEADER_BYTES;
        if number::<4>(part, OPTIONS_AT)? != 0 {
            at += PART_OPTIONS_BYTES;
        }
    }
    Ok(())
}

fn add_entry(header: &[u8], kernels: &mut Kernels) -> Result<(), Flaw> {
    let reach = match number::<8>(header, 40)? {
        flags if flags & SUFFIX_A != 0 => Reach::Exact,
        flags if flags & SUFFIX_F != 0 => Reach::Family,
        _ => Reach::Plain,
    };
    let arch = Arch {
        number: number::<4>(header, 28)? as u32,
        reach,
    };
    match number::<2>(header, 0)? {
        CUBIN => _ = kernels.cubins.insert(arch),
        PTX => {
            let major = number::<2>(header, 26)? as u32;
            let minor = number::<2>(header, 24)? as u32;
            let isa = Some(Dotted(vec![major, minor]));
            kernels.ptx_isa = kernels.ptx_isa.take().max(isa);
            kernels.ptx.insert(arch);
        }
        _ => _ = kernels.opaque.insert(Opaque::Nvidia),
    }
    Ok(())
}

fn end_within(start: u64, size: u64, limit: u64) -> Result<u64, Flaw> {
    start
        .checked_add(size)
        .filter(|end| *end <= limit)
        .ok_or_else(damaged)
}

fn damaged() -> Flaw {
    Flaw::new("its section of NVIDIA code is damaged")
}
