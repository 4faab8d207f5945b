//! The finished answers that are cached, and the keys that they are cached under.

use std::sync::Arc;

use http::HeaderValue;

use model::channel::view::Scope;
use model::hash::Sha256;
use model::object_key::ObjectKey;
use model::simple::Format;
use model::simple::route::{Base, PageKind};
use model::time::Moment;
use model::upstream::address::Address;
use store::blobs::Content;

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
    /// The two last segments of the URL of an upstream's file.
    UpstreamFile {
        key: String,
        name: String,
    },
    /// What the proxy has at an upstream's address.
    Address(Address),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PageRequest {
    pub kind: PageKind,
    pub format: Format,
    pub base: Base,
}

pub struct RenderedPage {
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
    /// The bytes themselves, for metadata and small files.
    pub content: Option<Content>,
    /// Where the bytes are stored. Metadata has no key, since it is in the database.
    pub object_key: Option<ObjectKey>,
    /// The download counter. Downloads of metadata are not counted.
    pub counted: Option<Arc<Counted>>,
    /// It is a wheel that is asked for through a view with GPUs, and has not been read.
    pub lacks_verdict: bool,
    pub(super) sha256: Sha256,
    pub(super) cached_as: Key,
}
