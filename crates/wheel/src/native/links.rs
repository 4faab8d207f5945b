//! How a library for Linux is tied to the libraries of other wheels. Only the check of an environment reads this.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::library::{Library, MOST_NEEDS};
use super::symbols::{Symbols, hash, namespace_of};

/// Limits for all a wheel's libraries together.
const MOST_DEFINED: usize = 4_000_000;
const MOST_IMPORTED_BYTES: usize = 64 << 20;
const BYTES_PER_IMPORT: usize = 60;
/// No text that is looked for among a library's constants is longer.
pub(super) const LONGEST_SIGN: usize = 100;

/// The starts of the names of the libraries that every Linux has, or that the GPU's driver or Python brings.
const SYSTEM_LIBRARIES: [&str; 21] = [
    "ld-linux",
    "ld64.so",
    "libanl.so",
    "libatomic.so",
    "libc.musl",
    "libc.so",
    "libcrypt.so",
    "libcuda.so",
    "libdl.so",
    "libexpat.so",
    "libgcc_s.so",
    "libm.so",
    "libmvec.so",
    "libnsl.so",
    "libnvidia-ml.so",
    "libpthread.so",
    "libresolv.so",
    "librt.so",
    "libstdc++.so",
    "libutil.so",
    "libz.so",
];

pub(super) fn is_system_library(name: &str) -> bool {
    SYSTEM_LIBRARIES.iter().any(|start| name.starts_with(start))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Links {
    /// The name by which other libraries ask for it.
    pub soname: Option<String>,
    /// The symbols that it needs and its own wheel lacks, by the library that must have them. That is empty for a
    /// symbol without a version.
    pub imports: BTreeMap<String, Vec<String>>,
    /// The symbols that it defines, and their C++ namespaces. None if no other wheel could need it, or there are too many.
    pub exports: Option<Symbols>,
    /// NVIDIA's libraries that it names in its constants, and so may load while it runs.
    pub opens: BTreeSet<String>,
    pub numpy: BTreeSet<NumpySign>,
    pub has_zstd_kernels: bool,
}

/// A text in a library that tells how it uses NumPy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum NumpySign {
    /// It fetches NumPy's table of C functions.
    Api,
    /// It does so with NumPy's own code, which refuses a newer major.
    Header,
    /// It looks for that table where NumPy 1 has it.
    OldModule,
    NewModule,
}

const NUMPY_SIGNS: [(&str, NumpySign); 4] = [
    ("_ARRAY_API", NumpySign::Api),
    ("_ARRAY_API is not PyCapsule", NumpySign::Header),
    ("numpy.core.", NumpySign::OldModule),
    ("numpy._core", NumpySign::NewModule),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// `version` is its number among the library's needed versions, if that was read.
    Needed { version: u16 },
    /// A weak symbol is often a copy of another library's inline function.
    Defined { is_weak: bool },
}

/// Collects one library's links while it is read.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct LinkReader {
    pub links: Links,
    needed: Vec<(String, u16)>,
    needed_bytes: usize,
    defined: Vec<u64>,
    last_namespace: Option<u64>,
    /// The library that must have each needed version, by the version's number.
    pub providers: HashMap<u16, String>,
    pub has_too_many_symbols: bool,
}

impl LinkReader {
    pub fn note_symbol(&mut self, name: &[u8], role: Role) {
        match role {
            Role::Needed { .. } if self.needed_bytes > MOST_IMPORTED_BYTES => {
                self.has_too_many_symbols = true;
            }
            Role::Needed { version } => {
                self.needed_bytes += name.len() + BYTES_PER_IMPORT;
                let name = String::from_utf8_lossy(name).into_owned();
                self.needed.push((name, version));
            }
            Role::Defined { is_weak } => {
                self.defined.push(hash(name));
                let namespace = namespace_of(name).filter(|_| !is_weak).map(hash);
                if namespace.is_some() && namespace != self.last_namespace {
                    self.defined.extend(namespace);
                    self.last_namespace = namespace;
                }
            }
        }
    }

    /// Looks through a part of the library's constants.
    pub fn note_constants(&mut self, bytes: &[u8]) {
        for (text, sign) in NUMPY_SIGNS {
            if memmem::find(bytes, text.as_bytes()).is_some() {
                self.links.numpy.insert(sign);
            }
        }
        for start in memmem::find_iter(bytes, b"libcu") {
            let text = &bytes[start..bytes.len().min(start + LONGEST_SIGN)];
            if let Some(name) = library_name_in(text)
                && self.links.opens.len() < MOST_NEEDS
            {
                self.links.opens.insert(name.to_owned());
            }
        }
    }
}

/// The text up to the first NUL, if that is a name such as `libcudnn.so.8`.
fn library_name_in(text: &[u8]) -> Option<&str> {
    let name = str::from_utf8(&text[..memchr::memchr(0, text)?]).ok()?;
    let (stem, version) = name.split_once(".so.")?;
    let is_stem = stem.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_version = version.split('.').all(|part| part.parse::<u32>().is_ok());
    (is_stem && is_version).then_some(name)
}

/// Collects the links of all a wheel's libraries.
#[derive(Default)]
pub(super) struct WheelLinks {
    by_path: BTreeMap<String, Links>,
    defined: Vec<u64>,
    imported_bytes: usize,
    /// What the wheel defines is not all known, so nothing can be said of what it lacks.
    has_too_many_symbols: bool,
}

impl WheelLinks {
    pub fn add(&mut self, library: &Library, reader: LinkReader) {
        // Some libraries can be started too, as Qt's core can.
        if library.is_program && !library.file_name().contains(".so") {
            return;
        }
        let mut links = reader.links;
        links.has_zstd_kernels = library.has_zstd_kernels;
        self.imported_bytes += reader.needed_bytes;
        self.has_too_many_symbols |= reader.has_too_many_symbols
            || self.defined.len() > MOST_DEFINED
            || self.imported_bytes > MOST_IMPORTED_BYTES;
        if !self.has_too_many_symbols {
            for (name, version) in reader.needed {
                let provider = reader.providers.get(&version).cloned().unwrap_or_default();
                let is_of_python = name.trim_start_matches('_').starts_with("Py");
                if !is_of_python && !is_system_library(&provider) {
                    links.imports.entry(provider).or_default().push(name);
                }
            }
            self.defined.extend(&reader.defined);
            if library.file_name().starts_with("lib") && !library.is_vendored() {
                links.exports = Some(Symbols::new(reader.defined));
            }
        }
        self.by_path.insert(library.path.clone(), links);
    }

    /// The links by the libraries' paths, and whether their symbols could all be held.
    pub fn finish(mut self) -> (BTreeMap<String, Links>, bool) {
        let defined = Symbols::new(self.defined);
        for links in self.by_path.values_mut() {
            for names in links.imports.values_mut() {
                names.retain(|name| !self.has_too_many_symbols && !defined.has(name));
            }
            links.imports.retain(|_, names| !names.is_empty());
        }
        (self.by_path, !self.has_too_many_symbols)
    }
}
