//! macOS's libraries and programs, of which only the processors are read.

use object::macho::CpuType;
use object::read::macho::{FatArch, MachHeader, MachOFatFile};
use object::{Endianness, macho};

use super::library::{Flaw, Format, Library};
use super::source::Source;

const HEAD_BYTES: u64 = 1024;
/// A Java class begins as a universal file does, and has its version, 45 or more, in the place of this count.
const MOST_PROCESSORS: u32 = 20;

pub fn read<Mach: MachHeader<Endian = Endianness>>(
    source: &mut Source,
) -> Result<Option<Library>, Flaw> {
    let header = Mach::parse(source.up_to(0, HEAD_BYTES)?, 0)?;
    let endian = header.endian()?;
    let kind = header.filetype(endian);
    if kind == macho::MH_OBJECT {
        return Ok(None);
    }
    let library = library_for([header.cputype(endian)]);
    Ok(library.map(|library| Library {
        is_program: kind == macho::MH_EXECUTE,
        ..library
    }))
}

pub fn read_universal<Fat: FatArch>(source: &mut Source) -> Result<Option<Library>, Flaw> {
    let head = source.up_to(0, HEAD_BYTES)?;
    if head
        .get(4..8)
        .is_none_or(|count| count > &MOST_PROCESSORS.to_be_bytes()[..])
    {
        return Ok(None);
    }
    let file = MachOFatFile::<Fat>::parse(head)?;
    Ok(library_for(file.arches().iter().map(FatArch::cputype)))
}

fn library_for(processors: impl IntoIterator<Item = CpuType>) -> Option<Library> {
    let machine = |processor| match processor {
        macho::CPU_TYPE_X86_64 => Some("x86_64".to_owned()),
        macho::CPU_TYPE_X86 => Some("i686".to_owned()),
        macho::CPU_TYPE_ARM64 => Some("aarch64".to_owned()),
        _ => None,
    };
    let machines: Vec<String> = processors.into_iter().filter_map(machine).collect();
    (!machines.is_empty()).then(|| Library {
        format: Format::MachO,
        machines,
        ..Library::default()
    })
}
