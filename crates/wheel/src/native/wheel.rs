//! Finding and reading the binaries among a wheel's members.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::{Read, Seek};

use object::elf::{FileHeader32, FileHeader64};
use object::macho::{FatArch32, FatArch64, MachHeader32, MachHeader64};
use object::pe::{ImageNtHeaders32, ImageNtHeaders64};
use object::{Endianness, FileKind};
use serde::{Deserialize, Serialize};

use super::descriptions::{Descriptions, TORCH, Text};
use super::library::{Dotted, Flaw, Format, Library};
use super::linkage::{Gathering, Linkage};
use super::links::WheelLinks;
use super::source::Source;
use super::symbols::Symbols;
use super::{elf, macho, nvidia, pe};
use crate::packaging::archive;
use crate::packaging::archive::{ArchiveError, ArchiveLimits, Check, Open};
use crate::packaging::filename::Filename;
use crate::packaging::text::{ascii_line, quote};

/// What reading any wheel holds: the kept bytes, the tables, the symbols and the findings. LZMA's dictionary comes on top.
pub const MEMORY_TO_READ: u64 = 12 << 20;
/// The dictionary for members that are compressed by LZMA or xz, which is what those use by default.
const DICTIONARY_BYTES: u64 = 8 << 20;
const MAGIC_BYTES: u64 = 16;
const MOST_NOTES: usize = 50;
const LONGEST_PATH: usize = 400;
/// The limit for all libraries' findings together. Real wheels have a hundredth of it.
const MOST_FINDINGS_BYTES: usize = 4 << 20;
const BYTES_PER_FINDING: usize = 40;
/// Deflate packs a thousand to one at best, and a library is unpacked three times at most.
const MOST_WORK_PER_BYTE: u64 = 3000;
const WORK_FOR_ANY_WHEEL: u64 = 64 << 20;

/// All that a wheel's bytes say, whatever its name.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    pub libraries: Vec<Library>,
    pub descriptions: Descriptions,
    /// What could not be read.
    pub notes: Vec<String>,
    /// Whether something that could not be read may be sound, so that the libraries do not show what the wheel lacks.
    pub is_incomplete: bool,
    /// The torch symbols that its libraries for Linux need, and do not define. None if that cannot be told.
    pub torch_needs: Option<BTreeSet<String>>,
    /// What it has to give, if it is a torch. These are stored apart.
    #[serde(skip)]
    pub torch_exports: Symbols,
}

/// Is shown a member's path, size and bytes, and answers whether it wants the next.
pub type Visit<'a> = dyn FnMut(&[u8], u64, &Open) -> bool + 'a;

/// Reads every binary in a wheel. Whatever is wrong with the wheel becomes a note.
pub fn read_wheel(file: impl Read + Seek, size: u64, check: Check) -> Contents {
    read_members(size, check, None, |check, visit| {
        archive::each_member(file, check, visit)
    })
}

/// Reads the binaries among the members that `walk` shows, which have `size` bytes as they are stored. Their links are
/// read only if there is a place for them.
pub(super) fn read_members(
    size: u64,
    check: Check,
    mut all_links: Option<&mut WheelLinks>,
    walk: impl FnOnce(Check, &mut Visit) -> Result<bool, ArchiveError>,
) -> Contents {
    let work = size
        .saturating_mul(MOST_WORK_PER_BYTE)
        .saturating_add(WORK_FOR_ANY_WHEEL);
    let allowance = Cell::new(work.min(check.limits.unpacked_bytes));
    let check = Check {
        limits: ArchiveLimits {
            dictionary_bytes: DICTIONARY_BYTES,
            ..check.limits
        },
        ..check
    };
    let mut contents = Contents::default();
    let mut findings_bytes = 0;
    let mut gathering = Gathering::default();
    let walk = walk(check, &mut |path, size, open| {
        if let Some(text) = Text::at(path) {
            contents.descriptions.read(&text, open);
            allowance.set(allowance.get().saturating_sub(size.min(text.most_bytes())));
        }
        let path = || {
            ascii_line(&String::from_utf8_lossy(
                &path[..path.len().min(LONGEST_PATH)],
            ))
        };
        let mut linkage = match all_links {
            Some(_) => Linkage::with_links(),
            None => Linkage::default(),
        };
        match read_library(open, size, &allowance, &mut linkage) {
            Ok(None) => {}
            Ok(Some(library)) => {
                let library = Library {
                    path: path(),
                    ..library
                };
                findings_bytes += library.memory();
                if let Some((all, own)) = all_links.as_mut().zip(linkage.links.take()) {
                    all.add(&library, own);
                }
                gathering.add(&library, linkage);
                contents.libraries.push(library);
            }
            Err(flaw) => contents.note_flaw(&flaw, path),
        }
        findings_bytes <= MOST_FINDINGS_BYTES && allowance.get() > 0 && (check.is_wanted)()
    });
    match walk {
        Ok(true) => {}
        // Judging by a part could raise a false alarm.
        Ok(false) => {
            contents.give_up("It has more binaries than may be read, so none is judged.".to_owned())
        }
        Err(error) => contents.give_up(format!("The wheel {error}")),
    }
    contents.libraries.sort_by(|a, b| a.path.cmp(&b.path));
    contents.set_torch_symbols(gathering);
    contents
}

/// Reads one member. Returns None if it is no binary, and then only its first bytes are unpacked.
pub fn read_library(
    open: &Open,
    size: u64,
    allowance: &Cell<u64>,
    linkage: &mut Linkage,
) -> Result<Option<Library>, Flaw> {
    if size < MAGIC_BYTES {
        return Ok(None);
    }
    let source = &mut Source::new(open, size, allowance)?;
    let is_from_windows = source.bytes(0, MAGIC_BYTES)?.starts_with(b"MZ");
    let head_bytes = if is_from_windows {
        pe::HEAD_BYTES
    } else {
        MAGIC_BYTES
    };
    let head = source.up_to(0, head_bytes)?;
    if head.starts_with(&nvidia::MAGIC.to_le_bytes()) {
        return nvidia::read_file(source);
    }
    match FileKind::parse(head) {
        Ok(FileKind::Elf32) => elf::read::<FileHeader32<Endianness>>(source, linkage),
        Ok(FileKind::Elf64) => elf::read::<FileHeader64<Endianness>>(source, linkage),
        Ok(FileKind::Pe32) => pe::read::<ImageNtHeaders32>(source),
        Ok(FileKind::Pe64) => pe::read::<ImageNtHeaders64>(source),
        Ok(FileKind::MachO32) => macho::read::<MachHeader32<Endianness>>(source),
        Ok(FileKind::MachO64) => macho::read::<MachHeader64<Endianness>>(source),
        Ok(FileKind::MachOFat32) => macho::read_universal::<FatArch32>(source),
        Ok(FileKind::MachOFat64) => macho::read_universal::<FatArch64>(source),
        // A text may begin with MZ too, but has no NUL.
        Err(error) if head.starts_with(b"\x7fELF") || (is_from_windows && head.contains(&0)) => {
            Err(error.into())
        }
        _ => Ok(None),
    }
}

impl Library {
    fn memory(&self) -> usize {
        let texts = self
            .needs
            .iter()
            .chain(&self.kernels.gfx)
            .chain([&self.path]);
        let targets = self.kernels.cubins.len() + self.kernels.ptx.len();
        size_of::<Self>()
            + targets * BYTES_PER_FINDING
            + texts
                .map(|text| text.len() + BYTES_PER_FINDING)
                .sum::<usize>()
    }
}

impl Contents {
    pub fn without_binaries() -> Self {
        Self {
            torch_needs: Some(BTreeSet::new()),
            ..Self::default()
        }
    }

    fn note_flaw(&mut self, flaw: &Flaw, path: impl FnOnce() -> String) {
        self.is_incomplete |= flaw.may_load;
        if self.notes.len() < MOST_NOTES {
            let path = quote(&path());
            self.notes
                .push(format!("{path} cannot be read, and is left out: {flaw}."));
        }
    }

    fn set_torch_symbols(&mut self, gathering: Gathering) {
        // A library that was not read may define what the others need.
        if self.is_incomplete {
            return;
        }
        let Some((needs, exports)) = gathering.finish(&self.libraries) else {
            return;
        };
        let is_for_linux = self.libraries.iter().all(|library| {
            matches!(library.format, Format::Elf | Format::Fatbin) || library.is_program
        });
        if is_for_linux || !needs.is_empty() {
            self.torch_needs = Some(needs);
        }
        self.torch_exports = exports;
    }

    fn give_up(&mut self, why: String) {
        self.libraries.clear();
        self.is_incomplete = true;
        self.notes.push(why);
    }

    pub fn machines(&self) -> BTreeSet<String> {
        self.libraries
            .iter()
            .flat_map(|library| library.machines.clone())
            .collect()
    }

    pub fn glibc(&self) -> Option<Dotted> {
        self.libraries
            .iter()
            .filter_map(|library| library.glibc.clone())
            .max()
    }

    /// The symbols that are stored for it: what a torch has to give, or what another wheel needs of that.
    pub fn torch_symbols(&self, filename: &Filename) -> Symbols {
        match filename.project.as_str() {
            TORCH => self.torch_exports.clone(),
            _ => Symbols::named(self.torch_needs.iter().flatten()),
        }
    }

    /// Whether it uses the C++11 ABI, if all libraries that show an ABI agree.
    pub fn cxx11_abi(&self) -> Option<bool> {
        let abis: BTreeSet<bool> = self
            .libraries
            .iter()
            .filter_map(|library| library.cxx11_abi)
            .collect();
        if abis.len() == 1 {
            abis.first().copied()
        } else {
            None
        }
    }
}
