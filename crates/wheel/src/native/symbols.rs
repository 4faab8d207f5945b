//! Sets of symbols' names, held as 64-bit hashes: 8 bytes a name, where its text has over a hundred.

use std::fmt;
use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::packaging::text::ascii_line;

/// A short name can stand for a text that doubles with each back reference.
const LONGEST_DEMANGLED: usize = 4096;
const MOST_DEMANGLED_BYTES: usize = 2 << 20;
/// How far into a mangled name the `N` that begins a nested name may stand.
const LONGEST_KIND: usize = 16;

/// The hashes of a set of names, sorted, each once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Symbols(Vec<u64>);

impl From<Symbols> for String {
    fn from(symbols: Symbols) -> Self {
        BASE64_STANDARD.encode(symbols.to_bytes())
    }
}

impl TryFrom<String> for Symbols {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self::from_bytes(&BASE64_STANDARD.decode(text)?))
    }
}

/// Stands for one set of symbols. Many builds of a project have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(u64);

/// A name's hash. Hashes are stored, so another function would need a new `READER_VERSION`.
pub(super) fn hash(name: &[u8]) -> u64 {
    xxh3_64(name)
}

/// The outermost namespace or class of a C++ symbol as it is mangled, such as `3c10`. None for `std` and for C names.
pub(super) fn namespace_of(symbol: &[u8]) -> Option<&[u8]> {
    let mangled = symbol.strip_prefix(b"_Z")?;
    // What stands before the `N` says what kind of thing it is: `TV` a vtable, `Thn8_` a thunk, `Z` a local variable.
    let at = mangled
        .iter()
        .take(LONGEST_KIND)
        .position(|byte| *byte == b'N')?;
    let is_known_kind = matches!(
        mangled[..at],
        [] | [b'T', b'V' | b'T' | b'I' | b'S' | b'H' | b'W']
            | [b'G', b'V']
            | [b'G', b'V', b'Z']
            | [b'Z']
            | [b'T', b'h' | b'v', ..]
    );
    if !is_known_kind {
        return None;
    }
    let qualifiers = mangled[at + 1..]
        .iter()
        .take_while(|byte| b"rVKRO".contains(byte))
        .count();
    let name = &mangled[at + 1 + qualifiers..];
    let digits = name.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let length: usize = str::from_utf8(&name[..digits]).ok()?.parse().ok()?;
    name.get(..digits.checked_add(length)?)
}

impl Symbols {
    pub(super) fn new(mut hashes: Vec<u64>) -> Self {
        hashes.sort_unstable();
        hashes.dedup();
        Self(hashes)
    }

    pub fn named<'a>(names: impl IntoIterator<Item = &'a String>) -> Self {
        let hashes = names.into_iter().map(|name| hash(name.as_bytes()));
        Self::new(hashes.collect())
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let (words, _) = bytes.as_chunks::<8>();
        Self::new(words.iter().copied().map(u64::from_le_bytes).collect())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|hash| hash.to_le_bytes()).collect()
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint(xxh3_64(&self.to_bytes()))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, name: impl AsRef<[u8]>) -> bool {
        self.0.binary_search(&hash(name.as_ref())).is_ok()
    }

    /// How many of `needs` are not among these.
    pub fn count_lacking(&self, needs: &Self) -> usize {
        needs
            .0
            .iter()
            .filter(|hash| self.0.binary_search(hash).is_err())
            .count()
    }

    /// Those of `needs` that are not among these.
    pub fn lacking<'a>(&self, needs: impl IntoIterator<Item = &'a String>) -> Vec<&'a str> {
        needs
            .into_iter()
            .map(String::as_str)
            .filter(|name| !self.has(name))
            .collect()
    }
}

/// A buffer that fails once it is full.
struct ShortText(String);

impl Write for ShortText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_DEMANGLED {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}

/// Writes names as a C++ programmer does. Past a total of text, it leaves them as they are.
#[derive(Default)]
pub struct Demangler {
    written: usize,
}

impl Demangler {
    pub fn sorted(&mut self, names: &[&str]) -> Vec<String> {
        let mut names: Vec<String> = names.iter().map(|name| self.demangle(name)).collect();
        names.sort();
        names
    }

    fn demangle(&mut self, name: &str) -> String {
        let mut text = ShortText(String::new());
        let is_demangled = self.written < MOST_DEMANGLED_BYTES
            && cpp_demangle::Symbol::new(name).is_ok_and(|symbol| {
                symbol
                    .structured_demangle(&mut text, &Default::default())
                    .is_ok()
            });
        self.written += text.0.len();
        ascii_line(if is_demangled { &text.0 } else { name })
    }
}
