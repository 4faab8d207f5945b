//! The Simple API: what its paths mean, writing our pages, and reading those of other indexes.

pub mod accept;
pub mod read;
pub mod route;
pub mod write;

use std::io;
use std::io::Read;

use flate2::Compression;
use flate2::bufread::GzEncoder;
use serde::{Deserialize, Serialize};

pub use crate::release::link::Link;

pub const GZIP_FROM_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// `text/html`, which every client and browser takes.
    LegacyHtml,
    Html,
    Json,
    /// JSON for another Wheelyard, with what `Relayed` says of each file.
    Relay,
}

impl Format {
    pub fn is_json(self) -> bool {
        matches!(self, Self::Json | Self::Relay)
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::LegacyHtml => "text/html; charset=utf-8",
            Self::Html => "application/vnd.pypi.simple.v1+html",
            Self::Json | Self::Relay => "application/vnd.pypi.simple.v1+json",
        }
    }
}

/// What an index says of a whole project, as PEP 792 has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProjectStatus {
    pub status: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl ProjectStatus {
    pub fn is_quarantined(&self) -> bool {
        self.status == "quarantined"
    }
}

/// Compresses a body, or returns None if it fits in one packet anyway. Blocks the thread.
pub fn gzip(body: &[u8]) -> io::Result<Option<Vec<u8>>> {
    if body.len() < GZIP_FROM_BYTES {
        return Ok(None);
    }
    let mut gzipped = Vec::new();
    GzEncoder::new(body, Compression::default()).read_to_end(&mut gzipped)?;
    Ok(Some(gzipped))
}
