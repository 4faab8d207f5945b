//! What a wheel needs from torch, and what a torch wheel has to give.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::gpu::Vendor;
use super::library::Library;
use super::links::{LinkReader, Role};
use super::symbols::{Fingerprint, Symbols, hash};
use super::torch::is_torch_symbol;

/// Limits for all a wheel's libraries together. torch itself has about a third of each.
const MOST_DEFINED: usize = 300_000;
const MOST_NEEDED_BYTES: usize = 2 << 20;
const BYTES_PER_NAME: usize = 40;

/// The torch symbols of one library, or of several.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Linkage {
    needed: BTreeSet<String>,
    needed_bytes: usize,
    defined: Vec<u64>,
    /// There were more than may be held, so nothing can be said.
    is_too_large: bool,
    /// Collects all other symbols too, where they are wanted.
    pub(super) links: Option<LinkReader>,
}

impl Linkage {
    pub(super) fn with_links() -> Self {
        Self {
            links: Some(LinkReader::default()),
            ..Self::default()
        }
    }

    pub(super) fn note(&mut self, name: &[u8], role: Role) {
        if let Some(links) = &mut self.links {
            links.note_symbol(name, role);
        }
        if self.is_too_large || !is_torch_symbol(name) {
            return;
        }
        match role {
            Role::Needed { .. } => self.need(String::from_utf8_lossy(name).into_owned()),
            Role::Defined { .. } => self.defined.push(hash(name)),
        }
        self.check_size();
    }

    /// Notes that the library's symbols are not read at all.
    pub(super) fn skip_symbols(&mut self) {
        if let Some(links) = &mut self.links {
            links.has_too_many_symbols = true;
        }
        self.give_up();
    }

    fn give_up(&mut self) {
        *self = Self {
            is_too_large: true,
            links: self.links.take(),
            ..Self::default()
        };
    }

    fn need(&mut self, name: String) {
        let bytes = name.len() + BYTES_PER_NAME;
        if self.needed.insert(name) {
            self.needed_bytes += bytes;
        }
    }

    fn check_size(&mut self) {
        if self.is_too_large
            || self.defined.len() > MOST_DEFINED
            || self.needed_bytes > MOST_NEEDED_BYTES
        {
            self.give_up();
        }
    }

    fn absorb(&mut self, other: Self) {
        for name in other.needed {
            self.need(name);
        }
        self.defined.extend(other.defined);
        self.is_too_large |= other.is_too_large;
        self.check_size();
    }
}

pub(super) fn is_of_torch(library_name: &str) -> bool {
    library_name.starts_with("libc10") || library_name.starts_with("libtorch")
}

/// Adds up a wheel's libraries.
#[derive(Default)]
pub(super) struct Gathering {
    all: Linkage,
    /// What the libraries that are named like torch's own define.
    exported: Vec<u64>,
}

impl Gathering {
    /// Adds a library's symbols. A program is left out, since importing the wheel does not load it.
    pub fn add(&mut self, library: &Library, linkage: Linkage) {
        if library.is_program {
            return;
        }
        if is_of_torch(library.file_name()) && !self.all.is_too_large {
            self.exported.extend(&linkage.defined);
        }
        self.all.absorb(linkage);
    }

    /// The names that are needed and not defined, and the exports if the wheel is a whole torch. None if there are too many.
    pub fn finish(self, libraries: &[Library]) -> Option<(BTreeSet<String>, Symbols)> {
        let Linkage {
            mut needed,
            defined,
            is_too_large,
            ..
        } = self.all;
        if is_too_large {
            return None;
        }
        let defined = Symbols::new(defined);
        needed.retain(|name| !defined.has(name));
        // Some builds of torch keep their libraries in another wheel.
        let own = || {
            libraries
                .iter()
                .filter(|library| is_of_torch(library.file_name()))
        };
        let names: BTreeSet<&str> = own().map(Library::file_name).collect();
        let is_whole = own()
            .flat_map(|library| &library.needs)
            .all(|need| !is_of_torch(need) || names.contains(&**need));
        let exported = if is_whole { self.exported } else { Vec::new() };
        Some((needed, Symbols::new(exported)))
    }
}

/// As much of a wheel's needs as goes into its summary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TorchNeeds {
    pub fingerprint: Fingerprint,
    pub count: usize,
    /// The vendor whose GPUs the torch libraries that it is linked to are for.
    pub vendor: Option<Vendor>,
    pub cxx11_abi: Option<bool>,
    /// What its `Requires-Dist` says after `torch`. It is empty where any version will do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requires: Option<String>,
}

/// As much of a torch wheel's exports as goes into its summary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TorchExports {
    pub fingerprint: Fingerprint,
    pub cxx11_abi: Option<bool>,
}

impl TorchNeeds {
    pub fn new(symbols: &Symbols, vendor: Option<Vendor>, cxx11_abi: Option<bool>) -> Self {
        Self {
            fingerprint: symbols.fingerprint(),
            count: symbols.len(),
            vendor,
            cxx11_abi,
            requires: None,
        }
    }
}

/// Whose GPUs the torch libraries are for that these are linked to.
pub fn vendor_of_torch(libraries: &[Library]) -> Option<Vendor> {
    let needs = || {
        libraries
            .iter()
            .flat_map(|library| &library.needs)
            .filter(|need| is_of_torch(need))
    };
    let needs_cuda = needs().any(|need| need.contains("_cuda"));
    let needs_hip = needs().any(|need| need.contains("_hip"));
    match (needs_cuda, needs_hip) {
        (true, false) => Some(Vendor::Nvidia),
        (false, true) => Some(Vendor::Amd),
        _ => None,
    }
}
