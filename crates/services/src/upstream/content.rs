//! The bytes of an upstream's file, wherever they are.

use std::fs::File;
use std::sync::Arc;

use model::hash::Sha256;
use store::blobs::{Object, Pieces};

pub enum Content {
    Whole(Arc<File>, u64),
    InBucket(Object),
    /// In the database, under this hash.
    Metadata(Sha256),
    Growing(Growing),
}

/// A file that is still being fetched or checked.
pub struct Growing {
    pub size: Option<u64>,
    pub pieces: Pieces,
}
