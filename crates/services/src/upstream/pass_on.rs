//! Passing an upstream's file on to one client, where the disk has no room for it. Nothing is stored or recorded.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use reqwest::Response;

use model::hash::{Hasher, Sha256};
use model::refusal::Result;
use store::blobs::Piece;
use store::budget::{READ_PATIENCE, Taken};

use super::content::Growing;
use super::fetch::{Part, Wanted};
use super::listed::Purpose;
use super::{BYTES_PER_FETCH, Upstreams};

struct Passing {
    response: Response,
    expected: Option<Sha256>,
    /// None once the file has ended.
    hasher: Option<Hasher>,
    /// The chunk that came last. It is sent only when another has come or the hash is right.
    held: Option<Bytes>,
    bytes_allowed: u64,
    _memory: Taken,
}

impl Passing {
    async fn next_chunk(&mut self) -> io::Result<Option<Bytes>> {
        while let Some(hasher) = &mut self.hasher {
            let chunk = self
                .response
                .chunk()
                .await
                .map_err(|_| io::Error::other("the upstream failed"))?;
            let Some(chunk) = chunk else {
                let sha256 = self.hasher.take().map(Hasher::finish);
                if sha256 != self.expected {
                    return Err(io::Error::other("the upstream sent other bytes"));
                }
                break;
            };
            hasher.update(&chunk);
            self.bytes_allowed = self
                .bytes_allowed
                .checked_sub(chunk.len() as u64)
                .ok_or(io::ErrorKind::FileTooLarge)?;
            if let Some(earlier) = self.held.replace(chunk) {
                return Ok(Some(earlier));
            }
        }
        Ok(self.held.take())
    }
}

impl Wanted {
    /// The hash that its bytes must have, if that is known.
    fn sha256(&self) -> Option<Sha256> {
        let link = &self.file.link;
        let listed = match self.part {
            Part::Metadata => link.metadata.as_ref().and_then(|hash| hash.parse().ok()),
            Part::Itself | Part::Variants => link.sha256,
        };
        listed.or(self.file.fetched.as_ref().map(|file| file.sha256))
    }

    /// Whether a client may get it with no copy here: not if it must be read or kept for a snapshot, or has no SHA-256 to check.
    pub(super) fn may_be_passed_on(&self) -> bool {
        let can_be_checked = self.sha256().is_some();
        let is_for_client = matches!(self.purpose, Purpose::Download | Purpose::Head);
        is_for_client && can_be_checked && !self.is_awaited && self.used.snapshot_at.is_none()
    }
}

impl Upstreams {
    pub(super) async fn pass_on(self: &Arc<Self>, wanted: &Wanted) -> Result<Growing> {
        let remote = wanted.file.remote()?;
        let asked = self.request_wherever(remote, wanted).await;
        let (_, response) = asked.map_err(|fault| self.blame(remote, &fault))?;
        let size = response.content_length();
        let passing = Passing {
            response,
            expected: wanted.sha256(),
            hasher: Some(Hasher::default()),
            held: None,
            bytes_allowed: wanted.limit.0,
            _memory: self
                .budget
                .relays
                .take(BYTES_PER_FETCH, READ_PATIENCE)
                .await?,
        };
        let next = async |mut passing: Passing| {
            Ok(passing
                .next_chunk()
                .await?
                .map(|chunk| (Piece::Bytes(chunk), passing)))
        };
        Ok(Growing {
            size,
            pieces: stream::try_unfold(passing, next).boxed(),
        })
    }
}
