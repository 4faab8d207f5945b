//! What a wheel's text files say about its binaries.

use std::io::Read;

use serde::{Deserialize, Serialize};

use super::library::Dotted;
use crate::packaging::archive::Open;
use crate::packaging::metadata::CoreMetadata;
use crate::packaging::variants_json::{LONGEST_VARIANT_JSON, Variants};

/// The project whose wheels others are checked against.
pub const TORCH: &str = "torch";
/// The requirements stand among the first fields, and a `version.py` has a few lines.
const START_OF_METADATA: u64 = 256 << 10;
const START_OF_VERSION_FILE: u64 = 4 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Descriptions {
    /// The CUDA toolkit that built it, where a package's `version.py` says, as torch's does.
    pub toolkit: Option<Dotted>,
    /// What its `Requires-Dist` says after `torch`. It is empty where any version will do.
    pub requires_torch: Option<String>,
    /// Its `variant.json`.
    pub variant: Option<Variants>,
}

/// The member that `Descriptions` reads, by its place in the wheel.
pub(super) enum Text {
    Metadata,
    Variant,
    VersionFile,
}

impl Text {
    pub fn at(path: &[u8]) -> Option<Self> {
        let (folder, name) = str::from_utf8(path).ok()?.split_once('/')?;
        match name {
            "METADATA" if folder.ends_with(".dist-info") => Some(Self::Metadata),
            "variant.json" if folder.ends_with(".dist-info") => Some(Self::Variant),
            "version.py" => Some(Self::VersionFile),
            _ => None,
        }
    }

    /// How much of it is read.
    pub fn most_bytes(&self) -> u64 {
        match self {
            Self::Metadata => START_OF_METADATA,
            Self::Variant => LONGEST_VARIANT_JSON,
            Self::VersionFile => START_OF_VERSION_FILE,
        }
    }
}

impl Descriptions {
    /// Takes in one member. One that cannot be read says nothing.
    pub(super) fn read(&mut self, text: &Text, open: &Open) {
        let mut bytes = Vec::new();
        let read = open().and_then(|member| member.take(text.most_bytes()).read_to_end(&mut bytes));
        if read.is_err() {
            return;
        }
        match text {
            Text::Metadata => {
                self.requires_torch = CoreMetadata::parse(&bytes).requirement_on(TORCH)
            }
            Text::Variant => self.variant = Variants::parse(&bytes).ok(),
            Text::VersionFile => {
                let stated = String::from_utf8_lossy(&bytes).lines().find_map(toolkit_in);
                self.toolkit = self.toolkit.take().or(stated);
            }
        }
    }
}

/// The version in a line such as `cuda: Optional[str] = '13.2'`.
fn toolkit_in(line: &str) -> Option<Dotted> {
    let (name, value) = line.split_once('=')?;
    if name.split(':').next()?.trim_end() != "cuda" {
        return None;
    }
    let version: Dotted = value.trim().trim_matches(['\'', '"']).parse().ok()?;
    (version.0.len() > 1).then_some(version)
}
