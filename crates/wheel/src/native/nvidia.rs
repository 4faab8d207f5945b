//! NVIDIA's fat binaries: containers, one after another, of cubins and PTX. Only their headers are read.

use std::ops::Range;

use super::library::{Arch, Dotted, Flaw, Kernels, Reach};
use super::source::{Source, number};

const MAGIC: u64 = 0xBA55_ED50;
const CONTAINER_HEADER_BYTES: u64 = 16;
/// Up to the end of the flags, which is all that is needed.
const ENTRY_HEADER_BYTES: u64 = 48;
const PTX: u64 = 1;
const CUBIN: u64 = 2;
const SUFFIX_A: u64 = 0x10_0000;
const SUFFIX_F: u64 = 0x20_0000;

pub fn read(source: &mut Source, section: Range<u64>, kernels: &mut Kernels) -> Result<(), Flaw> {
    let mut at = section.start;
    while let Some(start) = source.skip_zeros(at..section.end)? {
        let header = source.bytes(start, CONTAINER_HEADER_BYTES)?;
        let magic = number::<4>(header, 0)?;
        let header_size = number::<2>(header, 6)?;
        let size = number::<8>(header, 8)?;
        if magic != MAGIC || header_size < CONTAINER_HEADER_BYTES {
            return Err(damaged());
        }
        at = end_within(start + header_size, size, section.end)?;
        read_entries(source, start + header_size..at, kernels)?;
    }
    Ok(())
}

fn read_entries(
    source: &mut Source,
    entries: Range<u64>,
    kernels: &mut Kernels,
) -> Result<(), Flaw> {
    let mut at = entries.start;
    while at < entries.end {
        let header = source.bytes(at, ENTRY_HEADER_BYTES)?;
        let header_size = number::<4>(header, 4)?;
        let payload_size = number::<8>(header, 8)?;
        if header_size < ENTRY_HEADER_BYTES {
            return Err(damaged());
        }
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
                let isa = Dotted(vec![
                    number::<2>(header, 26)? as u32,
                    number::<2>(header, 24)? as u32,
                ]);
                kernels.ptx_isa = kernels.ptx_isa.take().max(Some(isa));
                kernels.ptx.insert(arch);
            }
            _ => {}
        }
        kernels.check_size()?;
        at = end_within(at + header_size, payload_size, entries.end)?;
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
