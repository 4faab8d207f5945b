//! What Linux's dynamic loader asks of a library, besides the libraries and symbols that it needs.

use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{Endianness, elf};

use super::library::Defect;

const SMALLEST_PAGE_BYTES: u64 = 4 << 10;
/// The processors whose kernels often have pages of 64 KiB, as those of NVIDIA's Grace do.
const WITH_LARGE_PAGES: [&str; 2] = ["aarch64", "ppc64le"];
/// The processors on which a library that says nothing about its stack asks for an executable one.
const WITH_EXECUTABLE_STACK: [&str; 2] = ["x86_64", "i686"];
/// `PF_X` among a segment's flags, and `DF_1_NOOPEN` among the dynamic ones.
const EXECUTABLE: u32 = 1;
const NO_OPEN: u64 = 0x40;

/// The reasons for which the loader refuses a library with these segments and dynamic entries.
pub fn defects<Elf: FileHeader<Endian = Endianness>>(
    segments: &[Elf::ProgramHeader],
    dynamic: &[Elf::Dyn],
    machine: &str,
    endian: Endianness,
) -> Vec<Defect> {
    let of_kind = |kind| {
        segments
            .iter()
            .filter(move |segment| segment.p_type(endian) == kind)
    };
    // A segment is mapped by whole pages, so its place in the file and its address must agree within a page.
    let fits_pages_of = |bytes: u64| {
        of_kind(elf::PT_LOAD).all(|segment| {
            let offset: u64 = segment.p_offset(endian).into();
            let address: u64 = segment.p_vaddr(endian).into();
            offset % bytes == address % bytes
        })
    };
    let mut defects = Vec::new();
    if !fits_pages_of(SMALLEST_PAGE_BYTES) {
        defects.push(Defect::Misaligned);
    } else if WITH_LARGE_PAGES.contains(&machine) && !fits_pages_of(64 << 10) {
        defects.push(Defect::SmallPages);
    }
    let has_executable_stack = match of_kind(elf::PT_GNU_STACK).next() {
        Some(stack) => stack.p_flags(endian).0 & EXECUTABLE != 0,
        None => WITH_EXECUTABLE_STACK.contains(&machine),
    };
    if has_executable_stack {
        defects.push(Defect::ExecutableStack);
    }
    let forbids_loading =
        |entry: &Elf::Dyn| entry.tag(endian) == elf::DT_FLAGS_1 && entry.val(endian) & NO_OPEN != 0;
    if dynamic.iter().any(forbids_loading) {
        defects.push(Defect::NotLoadable);
    }
    defects
}
