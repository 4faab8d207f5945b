//! Reading an upstream's file while it is still being fetched.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use model::hash::Sha256;
use model::object_key::ObjectKey;
use model::refusal::Result;
use store::blobs::ByteStream;

const READ_BYTES: u64 = 256 << 10;

#[derive(Clone, Default)]
pub struct Progress {
    pub file: Option<Arc<File>>,
    pub size: Option<u64>,
    /// How many bytes clients may read. The last byte counts only once the file has passed its checks, so that wrong bytes never complete a response.
    pub readable: u64,
    received: u64,
    /// Where the storage turned out to have the file, so that nothing was fetched.
    pub stored: Option<Sha256>,
    pub end: Option<Result<()>>,
}

impl Progress {
    pub fn received(&mut self, bytes: u64) {
        self.received = bytes;
        self.readable = bytes.saturating_sub(1);
    }

    pub fn finish(&mut self, outcome: Result<()>) {
        if self.end.is_none() {
            if outcome.is_ok() {
                self.readable = self.received;
            }
            self.end = Some(outcome);
        }
    }
}

pub type Fetch = watch::Receiver<Progress>;

pub enum Content {
    Whole(Arc<File>, u64),
    InBucket(ObjectKey, u64),
    /// In the database, under this hash.
    Metadata(Sha256),
    Growing(Growing),
}

pub struct Growing {
    pub size: Option<u64>,
    pub bytes: ByteStream,
}

/// The bytes of a file that is whole.
pub fn read_whole(file: Arc<File>, size: u64) -> ByteStream {
    let mut progress = Progress::default();
    progress.received(size);
    progress.finish(Ok(()));
    follow(file, watch::channel(progress).1)
}

/// The bytes of a file, as its fetch makes them readable.
pub fn follow(file: Arc<File>, fetch: Fetch) -> ByteStream {
    let next = async |(file, mut fetch, at): (Arc<File>, Fetch, u64)| {
        let ready = fetch.wait_for(|progress| progress.readable > at || progress.end.is_some());
        let progress = ready.await.map_err(io::Error::other)?.clone();
        progress.end.transpose().map_err(io::Error::other)?;
        if progress.readable == at {
            return Ok(None);
        }
        let reader = file.clone();
        let mut chunk = vec![0; (progress.readable - at).min(READ_BYTES) as usize];
        let chunk = spawn_blocking(move || {
            reader
                .read_exact_at(&mut chunk, at)
                .map(|()| Bytes::from(chunk))
        })
        .await??;
        let at = at + chunk.len() as u64;
        Ok(Some((chunk, (file, fetch, at))))
    };
    futures_util::stream::try_unfold((file, fetch, 0), next).boxed()
}
