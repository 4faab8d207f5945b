//! The name of an object in the storage.

use std::fmt;
use std::str::FromStr;

use crate::random;
use crate::refusal::Refusal;

/// The one object that has no key: it holds the id of the instance that the storage belongs to.
pub const INSTANCE_OBJECT: &str = "instance";
const DIGITS: usize = 32;

/// Random hex digits. A key is never used twice, so removing old bytes cannot hit a new upload of the same ones.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectKey(String);

impl ObjectKey {
    pub fn random() -> Self {
        Self(random::hex(DIGITS / 2))
    }

    /// Where the object lies below the storage's root, on disk and in a bucket alike.
    pub fn path(&self) -> String {
        format!("blobs/{}/{self}", &self.0[..2])
    }
}

impl FromStr for ObjectKey {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        if text.len() != DIGITS || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Refusal::invalid(format!(
                "An object's key is {DIGITS} hex digits."
            )));
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
