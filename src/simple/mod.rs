//! Documents of the Simple API: writing ours, and reading those of other indexes.

pub mod accept;
pub mod read;
pub mod write;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// `text/html`, which every client and browser takes.
    LegacyHtml,
    Html,
    Json,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::LegacyHtml => "text/html; charset=utf-8",
            Self::Html => "application/vnd.pypi.simple.v1+html",
            Self::Json => "application/vnd.pypi.simple.v1+json",
        }
    }
}

/// One file on a project's page. Upstreams' pages are stored as a list of these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub filename: String,
    pub url: String,
    pub sha256: Option<String>,
    pub size: Option<u64>,
    pub upload_time: Option<String>,
    pub requires_python: Option<String>,
    /// Present where `.metadata` is served: its SHA-256, or empty if that is not known.
    pub metadata: Option<String>,
    /// The reason, which may be empty.
    pub yanked: Option<String>,
}
