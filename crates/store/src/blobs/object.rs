//! An object that a client wants, and where its bytes come from.

use std::fs::File;
use std::sync::Arc;

use model::hash::Sha256;
use model::object_key::ObjectKey;
use model::refusal::Refusal;

use super::growing::{Pieces, in_one_piece};

#[derive(Clone)]
pub struct Object {
    pub key: ObjectKey,
    pub size: u64,
    pub sha256: Sha256,
}

impl Object {
    pub fn damaged(&self) -> Refusal {
        let sha256 = self.sha256;
        Refusal::internal(format!(
            "the bytes of sha256 {sha256} are missing or damaged. Run 'wheelyard verify', and upload them again."
        ))
    }
}

pub enum Source {
    /// The whole object, whatever the range that was asked for.
    File(Arc<File>),
    Pieces(Pieces),
}

impl Source {
    /// For a source of all of an object of this size.
    pub fn into_pieces(self, size: u64) -> Pieces {
        match self {
            Self::File(file) => in_one_piece(file, size),
            Self::Pieces(pieces) => pieces,
        }
    }
}
