//! Linux's libraries and programs.
//!
//! Each long step back unpacks the file again. So the small tables come first, and then the large sections in order.

use std::collections::{BTreeSet, HashMap};
use std::mem::take;
use std::ops::Range;

use object::elf::{Vernaux, Verneed};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Bytes, Endian, Endianness, elf};

use super::library::{Dotted, Flaw, Format, LONGEST_NAME, Library, MOST_NEEDS, Opaque};
use super::linkage::Linkage;
use super::links::{LONGEST_SIGN, LinkReader, Role};
use super::source::{Source, cut_short, number};
use super::{amd, loader, nvidia, torch};

const STRINGS_AT_ONCE: u64 = 256 << 10;
const SYMBOLS_AT_ONCE: u64 = 4096;
/// torch's largest library has a fifth of it.
const MOST_SYMBOLS: u64 = 500_000;
/// For the check of an environment, which runs outside a server's budget, and must hold TensorFlow's.
const MOST_SYMBOLS_WITH_LINKS: u64 = 2_000_000;
const LONGEST_SYMBOL: usize = 8 << 10;
/// Packed relative relocations are asked for by this name, which has no number.
const GLIBC_FOR_RELR: [u32; 2] = [2, 36];

/// The sections that are too large to hold.
enum Large {
    Strings,
    Constants,
    NvidiaCode,
    AmdCode,
}

/// What a name in the string table is for.
#[derive(Clone, Copy)]
enum Use {
    Library,
    OwnName,
    /// A symbol version, the offset of the name of the library that must have it, and the number that symbols know it by.
    Version {
        of: u64,
        number: u16,
    },
}

/// Where the parts that are read lie in the file.
#[derive(Default)]
struct Layout {
    large: Vec<(Range<u64>, Large)>,
    /// The offset and size of the table of needed versions.
    versions: Option<(u64, u64)>,
    /// The offset of the symbol table, and the number of its symbols.
    symbol_table: Option<(u64, u64)>,
    /// The offset of the table that has each symbol's version number.
    symbol_versions: Option<u64>,
    /// Whether it refers to AMD code that is kept in other wheels.
    has_code_elsewhere: bool,
}

/// Reads a library or program. Returns None for what is no part of the host's code: an object file, or code for a GPU.
pub fn read<Elf: FileHeader<Endian = Endianness>>(
    source: &mut Source,
    linkage: &mut Linkage,
) -> Result<Option<Library>, Flaw> {
    let header = *Elf::parse(source.bytes(0, size_of::<Elf>() as u64)?)?;
    let endian = header.endian()?;
    let kind = header.e_type(endian);
    if !matches!(kind, elf::ET_DYN | elf::ET_EXEC) {
        return Ok(None);
    }
    let Some(machine) = machine(header.e_machine(endian), header.is_type_64(), endian) else {
        return Ok(None);
    };
    let segments: Vec<Elf::ProgramHeader> =
        source.table(header.e_phoff(endian).into(), header.e_phnum(endian).into())?;
    let has_interpreter = segments
        .iter()
        .any(|segment| segment.p_type(endian) == elf::PT_INTERP);
    let mut library = Library {
        format: Format::Elf,
        machines: vec![machine.into()],
        is_program: kind == elf::ET_EXEC || has_interpreter,
        ..Library::default()
    };
    let dynamic = read_dynamic::<Elf>(source, &segments, endian)?;
    if !library.is_program {
        library.defects = loader::defects::<Elf>(&segments, &dynamic, machine, endian);
    }
    let wants_links = linkage.links.is_some() && !library.is_program;
    let mut names = Vec::new();
    for entry in &dynamic {
        match entry.tag(endian) {
            elf::DT_NEEDED => names.push((entry.val(endian), Use::Library)),
            elf::DT_SONAME if wants_links => names.push((entry.val(endian), Use::OwnName)),
            _ => {}
        }
    }
    let layout = read_layout(source, &header, endian, wants_links)?;
    read_sections::<Elf>(source, layout, names, endian, &mut library, linkage)?;
    Ok(Some(library))
}

/// The entries of the dynamic segment, which a static program lacks.
fn read_dynamic<Elf: FileHeader<Endian = Endianness>>(
    source: &mut Source,
    segments: &[Elf::ProgramHeader],
    endian: Endianness,
) -> Result<Vec<Elf::Dyn>, Flaw> {
    let Some(segment) = segments
        .iter()
        .find(|segment| segment.p_type(endian) == elf::PT_DYNAMIC)
    else {
        return Ok(Vec::new());
    };
    let (offset, size) = segment.file_range(endian);
    let entries: Vec<Elf::Dyn> = source.table(offset, size / size_of::<Elf::Dyn>() as u64)?;
    let is_in_use = |entry: &Elf::Dyn| entry.tag(endian) != elf::DT_NULL;
    Ok(entries.into_iter().take_while(is_in_use).collect())
}

/// Fills in what a library's sections say. `names` are the libraries that it needs.
fn read_sections<Elf: FileHeader<Endian = Endianness>>(
    source: &mut Source,
    layout: Layout,
    mut names: Vec<(u64, Use)>,
    endian: Endianness,
    library: &mut Library,
    linkage: &mut Linkage,
) -> Result<(), Flaw> {
    let Layout {
        mut large,
        versions,
        symbol_table,
        symbol_versions,
        has_code_elsewhere,
    } = layout;
    if has_code_elsewhere {
        library.kernels.opaque.insert(Opaque::AmdElsewhere);
    }
    let most_symbols = match linkage.links {
        Some(_) => MOST_SYMBOLS_WITH_LINKS,
        None => MOST_SYMBOLS,
    };
    let mut symbols = Vec::new();
    match symbol_table {
        Some((_, count)) if count > most_symbols => linkage.skip_symbols(),
        Some((offset, count)) => {
            symbols = read_symbols::<Elf>(source, offset, count, symbol_versions, endian)?
        }
        None => {}
    }
    if let Some((offset, size)) = versions {
        read_versions(Bytes(source.bytes(offset, size)?), endian, &mut names)
            .ok_or_else(cut_short)?;
    }
    large.sort_by_key(|(range, _)| range.start);
    let has_overlap = large.windows(2).any(|pair| pair[0].0.end > pair[1].0.start);
    if names.len() > MOST_NEEDS || has_overlap {
        return Err(Flaw::beyond_reader("its tables overlap or are too long"));
    }
    for (range, kind) in large {
        match kind {
            Large::Strings => {
                read_strings(
                    source,
                    range,
                    &take(&mut names),
                    &take(&mut symbols),
                    library,
                    linkage,
                )?;
            }
            Large::Constants => {
                if let Some(links) = &mut linkage.links {
                    read_constants(source, range, links)?;
                }
            }
            Large::NvidiaCode => nvidia::read(source, range, library)?,
            Large::AmdCode => amd::read(source, range, &mut library.kernels)?,
        }
    }
    Ok(())
}

/// Finds the parts that are read in the section table.
fn read_layout<Elf: FileHeader<Endian = Endianness>>(
    source: &mut Source,
    header: &Elf,
    endian: Endianness,
    wants_links: bool,
) -> Result<Layout, Flaw> {
    let sections: Vec<Elf::SectionHeader> =
        source.table(header.e_shoff(endian).into(), header.e_shnum(endian).into())?;
    let Some(titles) = sections.get(usize::from(header.e_shstrndx(endian).0)) else {
        return Err(Flaw::beyond_reader("it has no section table"));
    };
    let titles = source
        .bytes(
            titles.sh_offset(endian).into(),
            titles.sh_size(endian).into(),
        )?
        .to_vec();
    let mut layout = Layout::default();
    for section in &sections {
        let Some((offset, size)) = section.file_range(endian) else {
            continue;
        };
        let title = titles
            .get(section.sh_name(endian) as usize..)
            .unwrap_or_default();
        let is = |name: &str| {
            title
                .strip_prefix(name.as_bytes())
                .is_some_and(|rest| rest.starts_with(b"\0"))
        };
        let kind = match section.sh_type(endian) {
            elf::SHT_GNU_VERNEED => {
                layout.versions = Some((offset, size));
                continue;
            }
            elf::SHT_DYNSYM => {
                layout.symbol_table = Some((offset, size / size_of::<Elf::Sym>() as u64));
                continue;
            }
            elf::SHT_GNU_VERSYM if wants_links => {
                layout.symbol_versions = Some(offset);
                continue;
            }
            _ if is(".rocm_kpack_ref") => {
                layout.has_code_elsewhere = true;
                continue;
            }
            _ if is(".dynstr") => Large::Strings,
            _ if is(".rodata") && wants_links => Large::Constants,
            _ if is(".nv_fatbin") => Large::NvidiaCode,
            _ if is(".hip_fatbin") => Large::AmdCode,
            _ => continue,
        };
        layout
            .large
            .push((offset..source.end_of(offset, size)?, kind));
    }
    Ok(layout)
}

fn machine(machine: elf::Machine, is_64: bool, endian: Endianness) -> Option<&'static str> {
    Some(match machine {
        elf::EM_X86_64 => "x86_64",
        elf::EM_386 => "i686",
        elf::EM_AARCH64 => "aarch64",
        elf::EM_ARM => "armv7l",
        elf::EM_PPC64 if endian.is_little_endian() => "ppc64le",
        elf::EM_PPC64 => "ppc64",
        elf::EM_S390 => "s390x",
        elf::EM_RISCV if is_64 => "riscv64",
        elf::EM_LOONGARCH => "loongarch64",
        _ => return None,
    })
}

/// Adds the needed symbol versions to `names`. Stops once there are too many, which a list that loops soon has.
fn read_versions(table: Bytes, endian: Endianness, names: &mut Vec<(u64, Use)>) -> Option<()> {
    let mut at = 0;
    while !table.is_empty() {
        let need: &Verneed<Endianness> = table.read_at(at).ok()?;
        let mut version_at = at + need.vn_aux.get(endian) as usize;
        for _ in 0..need.vn_cnt.get(endian) {
            let version: &Vernaux<Endianness> = table.read_at(version_at).ok()?;
            names.push((
                version.vna_name.get(endian).into(),
                Use::Version {
                    of: need.vn_file.get(endian).into(),
                    number: version.vna_other.get(endian).0,
                },
            ));
            version_at += version.vna_next.get(endian) as usize;
        }
        match need.vn_next.get(endian) {
            step if step == 0 || names.len() > MOST_NEEDS => break,
            step => at += step as usize,
        }
    }
    Some(())
}

/// Where each name is in the string table, in order. A symbol that is only needed weakly may be absent, and is left out.
fn read_symbols<Elf: FileHeader<Endian = Endianness>>(
    source: &mut Source,
    offset: u64,
    count: u64,
    versions: Option<u64>,
    endian: Endianness,
) -> Result<Vec<(u32, Role)>, Flaw> {
    let mut symbols = Vec::new();
    let mut needed = Vec::new();
    for first in (0..count).step_by(SYMBOLS_AT_ONCE as usize) {
        let at = offset.saturating_add(first * size_of::<Elf::Sym>() as u64);
        let table = source.table::<Elf::Sym>(at, (count - first).min(SYMBOLS_AT_ONCE))?;
        for (index, symbol) in (first..).zip(table) {
            let name = symbol.st_name(endian);
            let is_weak = symbol.st_bind() != elf::STB_GLOBAL;
            match (symbol.is_undefined(endian), symbol.st_bind()) {
                (_, elf::STB_LOCAL) | (true, elf::STB_WEAK) => {}
                (true, _) => needed.push((name, index)),
                (false, _) => symbols.push((name, Role::Defined { is_weak })),
            }
        }
    }
    for (name, index) in needed {
        let version = match versions {
            Some(table) => read_version_number(source, table.saturating_add(2 * index), endian)?,
            None => 0,
        };
        symbols.push((name, Role::Needed { version }));
    }
    symbols.sort_unstable();
    symbols.dedup();
    Ok(symbols)
}

/// A symbol's version number, without the highest bit, which is a flag.
fn read_version_number(source: &mut Source, at: u64, endian: Endianness) -> Result<u16, Flaw> {
    let stored = number::<2>(source.bytes(at, 2)?, 0)? as u16;
    let number = if endian.is_little_endian() {
        stored
    } else {
        stored.swap_bytes()
    };
    Ok(number & 0x7fff)
}

/// One pass over the constants. The parts overlap, so that no text is missed for lying across two of them.
fn read_constants(
    source: &mut Source,
    section: Range<u64>,
    links: &mut LinkReader,
) -> Result<(), Flaw> {
    for at in section.clone().step_by(STRINGS_AT_ONCE as usize) {
        let length = (section.end - at).min(STRINGS_AT_ONCE + LONGEST_SIGN as u64);
        links.note_constants(source.bytes(at, length)?);
    }
    Ok(())
}

/// One pass over the string table, which may have a hundred megabytes of symbols' names.
fn read_strings(
    source: &mut Source,
    table: Range<u64>,
    names: &[(u64, Use)],
    mut symbols: &[(u32, Role)],
    library: &mut Library,
    linkage: &mut Linkage,
) -> Result<(), Flaw> {
    let mut wanted: BTreeSet<u64> = BTreeSet::new();
    for (offset, purpose) in names {
        wanted.insert(*offset);
        if let Use::Version { of, .. } = purpose {
            wanted.insert(*of);
        }
    }
    let mut found = HashMap::new();
    let mut abis = BTreeSet::new();
    let mut at = table.start;
    while at < table.end {
        let bytes = source.bytes(at, (table.end - at).min(STRINGS_AT_ONCE))?;
        let whole = bytes
            .iter()
            .rposition(|byte| *byte == 0)
            .map_or(bytes.len(), |last| last + 1);
        for symbol in bytes[..whole].split(|byte| *byte == 0) {
            library.is_module |= symbol.starts_with(b"PyInit_");
            abis.extend(torch::abi_of(symbol));
        }
        let start = at - table.start;
        let mut work = 0;
        let here = symbols.partition_point(|(offset, _)| u64::from(*offset) < start + whole as u64);
        // A linker lets a name be the tail of another, so each is found by its offset.
        for (offset, role) in symbols.split_off(..here).unwrap_or_default() {
            let tail = &bytes[(u64::from(*offset) - start) as usize..whole];
            let name = Bytes(&tail[..tail.len().min(LONGEST_SYMBOL)]).read_string();
            work += name.map_or(LONGEST_SYMBOL, <[u8]>::len) as u64;
            if let Ok(name) = name {
                linkage.note(name, *role);
            }
        }
        source.spend(work)?;
        at += whole as u64;
        while let Some(&offset) = wanted.first()
            && offset < at - table.start
        {
            found.insert(offset, source.name(table.start + offset, LONGEST_NAME)?);
            wanted.remove(&offset);
        }
    }
    if abis.len() == 1 {
        library.cxx11_abi = abis.first().copied();
    }
    let name = |offset| found.get(offset).ok_or_else(cut_short);
    for (offset, purpose) in names {
        match purpose {
            Use::Library => library.needs.push(name(offset)?.clone()),
            Use::Version { of, .. } => note_version(library, name(of)?, name(offset)?),
            Use::OwnName => {}
        }
        match (purpose, &mut linkage.links) {
            (Use::OwnName, Some(reader)) => reader.links.soname = Some(name(offset)?.clone()),
            (Use::Version { of, number }, Some(reader)) => {
                reader.providers.insert(*number, name(of)?.clone());
            }
            _ => {}
        }
    }
    Ok(())
}

/// Keeps the newest version that is needed of each system library.
/// A libstdc++ that the wheel brings along has another name, and asks nothing of the system.
fn note_version(library: &mut Library, provider: &str, version: &str) {
    let (newest, number) = match version.split_once('_') {
        Some(("GLIBC", "ABI_DT_RELR")) => (&mut library.glibc, Some(Dotted(GLIBC_FOR_RELR.into()))),
        // On some processors libgcc has versions of this name too.
        Some(("GLIBC", number)) if !provider.starts_with("libgcc") => {
            (&mut library.glibc, number.parse().ok())
        }
        Some(("GLIBCXX", number)) if provider == "libstdc++.so.6" => {
            (&mut library.glibcxx, number.parse().ok())
        }
        Some(("CXXABI", number)) if provider == "libstdc++.so.6" => {
            (&mut library.cxxabi, number.parse().ok())
        }
        _ => return,
    };
    *newest = newest.take().max(number);
}
