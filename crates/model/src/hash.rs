//! SHA-256, which names files, metadata and secrets.

use std::collections::BTreeSet;
use std::io::{Read, Seek};
use std::str::FromStr;
use std::{fmt, io};

use aws_lc_rs::digest;
use aws_lc_rs::digest::SHA256;
use sha2::Digest;

use crate::refusal::Refusal;

const READ_BYTES: usize = 256 << 10;

/// As text it is 64 hex digits in lower case.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Sha256([u8; 32]);

/// For bytes that come in pieces. Without SHA instructions, aws-lc's assembly is over twice as fast as `sha2`.
pub struct Hasher(digest::Context);

impl Default for Hasher {
    fn default() -> Self {
        Self(digest::Context::new(&SHA256))
    }
}

impl From<digest::Digest> for Sha256 {
    fn from(digest: digest::Digest) -> Self {
        Self(std::array::from_fn(|at| digest.as_ref()[at]))
    }
}

impl Sha256 {
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        digest::digest(&SHA256, bytes.as_ref()).into()
    }

    /// Blocks the thread.
    pub fn of_reader(reader: impl Read) -> io::Result<Self> {
        let mut hasher = Hasher::default();
        for_each_chunk(reader, |chunk| hasher.update(chunk))?;
        Ok(hasher.finish())
    }

    pub fn first_digits(&self, count: usize) -> String {
        hex::encode(&self.0[..count / 2])
    }
}

/// Reads to the end, in pieces that suit any hash.
fn for_each_chunk(mut reader: impl Read, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    let mut chunk = vec![0; READ_BYTES];
    loop {
        match reader.read(&mut chunk)? {
            0 => return Ok(()),
            length => take(&chunk[..length]),
        }
    }
}

/// The digits of one of the hashes that pip knows. None for another name. Blocks the thread.
fn digits_by(name: &str, reader: impl Read) -> io::Result<Option<String>> {
    match name {
        "md5" => digits::<md5::Md5>(reader),
        "sha1" => digits::<sha1::Sha1>(reader),
        "sha224" => digits::<sha2::Sha224>(reader),
        "sha256" => Sha256::of_reader(reader).map(|found| found.to_string()),
        "sha384" => digits::<sha2::Sha384>(reader),
        "sha512" => digits::<sha2::Sha512>(reader),
        _ => return Ok(None),
    }
    .map(Some)
}

pub fn digits<D: Digest>(reader: impl Read) -> io::Result<String> {
    let mut hasher = D::new();
    for_each_chunk(reader, |chunk| hasher.update(chunk))?;
    Ok(hex::encode(hasher.finalize()))
}

/// How a file differs from the first of `hashes`, each `NAME=HEX`, that it does not have. Blocks the thread.
pub fn wrong_hash(
    mut file: impl Read + Seek,
    sha256: Sha256,
    hashes: &[String],
) -> io::Result<Option<String>> {
    for (name, expected) in hashes.iter().filter_map(|hash| hash.split_once('=')) {
        file.rewind()?;
        let found = if name == "sha256" {
            Some(sha256.to_string())
        } else {
            digits_by(name, &mut file)?
        };
        if let Some(found) = found.filter(|found| found != expected) {
            return Ok(Some(format!("{name} {found}, not {expected}")));
        }
    }
    Ok(None)
}

/// Whether a file has one of `hashes`, each `NAME=HEX`. Blocks the thread.
pub fn has_one_of(mut file: impl Read + Seek, hashes: &[String]) -> io::Result<bool> {
    let names: BTreeSet<&str> = hashes
        .iter()
        .filter_map(|hash| Some(hash.split_once('=')?.0))
        .collect();
    for name in names {
        file.rewind()?;
        if digits_by(name, &mut file)?
            .is_some_and(|digits| hashes.contains(&format!("{name}={digits}")))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> Sha256 {
        self.0.finish().into()
    }
}

impl FromStr for Sha256 {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let mut bytes = [0; 32];
        if text.bytes().any(|byte| byte.is_ascii_uppercase())
            || hex::decode_to_slice(text, &mut bytes).is_err()
        {
            return Err(Refusal::invalid(
                "A sha256 is 64 hex digits in lower case. Hash the file again.",
            ));
        }
        Ok(Self(bytes))
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 64];
        hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
        f.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

wheel::serde_as_text!(Sha256);
