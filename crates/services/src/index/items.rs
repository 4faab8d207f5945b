//! The finished answers that are cached, and what tells each from all others.

use std::fmt;
use std::sync::Arc;

use http::HeaderValue;

use model::channel::MAIN;
use model::channel::view::Scope;
use model::hash::Sha256;
use model::object_key::ObjectKey;
use model::simple::Format;
use model::time::Moment;
use store::blobs::Content;
use wheel::packaging::name::ProjectName;
use wheel::packaging::version::Version;

use super::counted::Counted;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    /// A channel that is deleted and created again has the same name.
    pub channel_id: i64,
    pub scope: Scope,
    /// A snapshot's name may come to mean another moment.
    pub at: Option<Moment>,
    pub subject: Subject,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    Page(PageRequest),
    /// The two last segments of a file's URL.
    File {
        hash: String,
        name: String,
    },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PageRequest {
    pub kind: PageKind,
    pub format: Format,
    pub base: Base,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PageKind {
    Projects,
    Project(ProjectName),
    /// Every hosted file, for `pip install -f`.
    Links,
    /// PyPI's JSON API, for a project or one of its versions.
    PypiJson(ProjectName, Option<Version>),
}

/// The URL below which a page's files are, as seen from the page. As text it has its last slash.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// This many folders up.
    Above(usize),
    /// The folder `main`, in the one that is this many up.
    MainBelow(usize),
    Absolute(String),
}

pub struct Page {
    pub plain: Content,
    pub plain_etag: HeaderValue,
    pub gzipped: Option<Content>,
    pub gzipped_etag: HeaderValue,
    pub last_serial: Option<i64>,
}

/// A file, or its metadata, that may be downloaded.
pub struct HostedFile {
    pub size: u64,
    pub etag: HeaderValue,
    /// Of metadata and small files.
    pub content: Option<Content>,
    /// None for metadata, which is in the database.
    pub object_key: Option<ObjectKey>,
    /// None for metadata, whose downloads are not counted.
    pub counted: Option<Arc<Counted>>,
    pub(super) sha256: Sha256,
    pub(super) cached_as: Key,
}

impl PageKind {
    pub fn project(&self) -> Option<&ProjectName> {
        match self {
            Self::Project(project) | Self::PypiJson(project, _) => Some(project),
            Self::Projects | Self::Links => None,
        }
    }
}

impl fmt::Display for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Above(folders) => f.write_str(&"../".repeat(*folders)),
            Self::MainBelow(folders) => write!(f, "{}{MAIN}/", "../".repeat(*folders)),
            Self::Absolute(url) => f.write_str(url),
        }
    }
}
