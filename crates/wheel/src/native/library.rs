//! What one library or program says about itself.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::packaging::text::ascii_line;

/// Real libraries have a few dozen at most.
pub(super) const MOST_NEEDS: usize = 500;
pub(super) const LONGEST_NAME: usize = 255;
const MOST_TARGETS: usize = 100;
/// How much of a hash auditwheel and its like put into a name.
const HASH_DIGITS: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Elf,
    Pe,
    MachO,
    /// NVIDIA code in a file of its own, which is for no processor.
    Fatbin,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Library {
    pub path: String,
    pub format: Format,
    /// As platform tags spell them. A universal Mach-O file has several.
    pub machines: Vec<String>,
    /// It is started, and not loaded.
    pub is_program: bool,
    /// It has a `PyInit_` function.
    pub is_module: bool,
    #[serde(flatten)]
    pub kernels: Kernels,
    /// PTX that only stray objects have, which nvcc compiled for its default target. It stands in for no other kernel.
    #[schema(value_type = Option<String>)]
    pub stray_ptx: Option<Arch>,
    /// Some of its NVIDIA code is compressed with zstd, which older drivers cannot unpack. A server does not store this.
    #[serde(skip)]
    pub has_zstd_kernels: bool,
    pub needs: Vec<String>,
    /// Why the dynamic loader will not load it, on some systems or on all.
    pub defects: Vec<Defect>,
    /// The newest version that it needs of each.
    pub glibc: Option<Dotted>,
    pub glibcxx: Option<Dotted>,
    pub cxxabi: Option<Dotted>,
    /// None where no torch symbol shows it.
    pub cxx11_abi: Option<bool>,
}

/// The GPU code in a library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Kernels {
    #[schema(value_type = Vec<String>)]
    pub cubins: BTreeSet<Arch>,
    #[schema(value_type = Vec<String>)]
    pub ptx: BTreeSet<Arch>,
    /// The newest version of the PTX language among them.
    pub ptx_isa: Option<Dotted>,
    pub gfx: BTreeSet<String>,
    /// The kinds of its code whose targets cannot be told.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub opaque: BTreeSet<Opaque>,
}

/// GPU code whose targets cannot be told. It may be just what a GPU needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Opaque {
    /// NVIDIA code of a kind that this reader does not know.
    Nvidia,
    /// AMD code for a target that this reader does not know.
    Amd,
    /// AMD code that is kept in other wheels.
    AmdElsewhere,
}

/// Something about a library for which the dynamic loader refuses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Defect {
    /// It asks for an executable stack.
    ExecutableStack,
    /// Its segments are aligned for pages of 4 KiB, on a processor whose kernels may have larger ones.
    SmallPages,
    /// A segment's place in the file does not fit its address, as after `strip` on what `patchelf` has changed.
    Misaligned,
    /// It is marked as not to be loaded while a program runs.
    NotLoadable,
}

/// What NVIDIA code was compiled for, such as `sm90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Arch {
    pub number: u32,
    pub reach: Reach,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Plain,
    /// The suffix `a`: this very capability.
    Exact,
    /// The suffix `f`: later capabilities of its family too.
    Family,
}

/// A version of plain numbers, such as 2.17.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct Dotted(pub Vec<u32>);

/// Why a library cannot be read. It continues a sentence.
#[derive(Debug, thiserror::Error)]
#[error("{}", ascii_line(.what))]
pub struct Flaw {
    what: String,
    /// Whether the fault may be this reader's, so that the library may be the very one that makes the wheel work.
    pub(super) may_load: bool,
}

impl Flaw {
    pub(super) fn new(what: &str) -> Self {
        Self {
            what: what.to_owned(),
            may_load: false,
        }
    }

    pub(super) fn beyond_reader(what: &str) -> Self {
        Self {
            may_load: true,
            ..Self::new(what)
        }
    }
}

impl From<object::Error> for Flaw {
    fn from(error: object::Error) -> Self {
        Self::new(&error.to_string())
    }
}

impl From<std::io::Error> for Flaw {
    fn from(error: std::io::Error) -> Self {
        Self::beyond_reader(&error.to_string())
    }
}

impl Library {
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Whether it was copied in from elsewhere, and so is perhaps someone else's.
    /// The tools that do so put it into a `.libs` folder, or a hash into its name.
    pub fn is_vendored(&self) -> bool {
        let is_hash = |word: &str| {
            word.len() == HASH_DIGITS && word.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let has_hash = self.file_name().split(['-', '.']).skip(1).any(is_hash);
        has_hash || self.folders().any(|folder| folder.ends_with(".libs"))
    }

    /// Whether it belongs to the package's own tests.
    pub(super) fn is_of_tests(&self) -> bool {
        self.folders()
            .any(|folder| matches!(folder, "test" | "tests"))
    }

    fn folders(&self) -> impl Iterator<Item = &str> {
        self.path.rsplit('/').skip(1)
    }
}

impl Kernels {
    pub fn is_for_nvidia(&self) -> bool {
        !self.cubins.is_empty() || !self.ptx.is_empty() || self.opaque.contains(&Opaque::Nvidia)
    }

    pub fn is_for_amd(&self) -> bool {
        !self.gfx.is_empty() || self.opaque.iter().any(|kind| *kind != Opaque::Nvidia)
    }

    /// Takes in the code of `other`.
    pub(super) fn add(&mut self, other: &Self) {
        self.cubins.extend(&other.cubins);
        self.ptx.extend(&other.ptx);
        self.ptx_isa = self.ptx_isa.take().max(other.ptx_isa.clone());
        self.gfx.extend(other.gfx.iter().cloned());
        self.opaque.extend(&other.opaque);
    }

    /// The compute capabilities that it has cubins or PTX for, each times ten.
    pub(super) fn capabilities(&self) -> BTreeSet<u32> {
        self.cubins
            .iter()
            .chain(&self.ptx)
            .map(|arch| arch.number)
            .collect()
    }

    pub(super) fn check_size(&self) -> Result<(), Flaw> {
        if self.cubins.len() + self.ptx.len() + self.gfx.len() > MOST_TARGETS {
            return Err(Flaw::beyond_reader("it names too many GPU targets"));
        }
        Ok(())
    }
}

impl fmt::Display for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cubins = self.cubins.iter().map(Arch::to_string);
        let ptx = self.ptx.iter().map(|arch| format!("{arch} (PTX)"));
        let mut targets: Vec<String> = cubins.chain(ptx).chain(self.gfx.iter().cloned()).collect();
        if !self.opaque.is_empty() {
            targets.push("unknown targets".to_owned());
        }
        f.write_str(&targets.join(", "))
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.reach {
            Reach::Plain => "",
            Reach::Exact => "a",
            Reach::Family => "f",
        };
        write!(f, "sm{}{suffix}", self.number)
    }
}

impl TryFrom<String> for Arch {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let reach = match text.chars().last() {
            Some('a') => Reach::Exact,
            Some('f') => Reach::Family,
            _ => Reach::Plain,
        };
        Ok(Self {
            number: text.trim_matches(char::is_alphabetic).parse()?,
            reach,
        })
    }
}

impl From<Arch> for String {
    fn from(arch: Arch) -> Self {
        arch.to_string()
    }
}

impl FromStr for Dotted {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.splitn(4, '.')
            .map(str::parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl TryFrom<String> for Dotted {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Dotted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers: Vec<String> = self.0.iter().map(u32::to_string).collect();
        f.write_str(&numbers.join("."))
    }
}

impl From<Dotted> for String {
    fn from(version: Dotted) -> Self {
        version.to_string()
    }
}
