//! Reading a file while it is still being fetched, from an upstream or from the bucket.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use model::hash::Sha256;
use model::refusal::Result;

const READ_BYTES: u64 = 256 << 10;
/// Readers are woken for this much, since there may be thousands. What trickles in is passed on as it comes.
const ANNOUNCED_BYTES: u64 = 1 << 20;
const ANNOUNCE_WITHIN: Duration = Duration::from_millis(100);

pub type ByteStream = BoxStream<'static, io::Result<Bytes>>;

/// A part of a download. One that is on disk takes no memory, however many clients wait to send it.
pub enum Piece {
    Bytes(Bytes),
    /// All stretches of one download are of the same file.
    Stretch(Arc<File>, Range<u64>),
}

pub type Pieces = BoxStream<'static, io::Result<Piece>>;

impl Piece {
    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Stretch(_, range) => range.end - range.start,
        }
    }

    /// Takes up to `size` bytes off its start.
    pub fn take_start(&mut self, size: u64) -> Self {
        let size = size.min(self.size());
        match self {
            Self::Bytes(bytes) => Self::Bytes(bytes.split_to(size as usize)),
            Self::Stretch(file, range) => {
                let start = range.start..range.start + size;
                range.start = start.end;
                Self::Stretch(file.clone(), start)
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct Progress {
    pub file: Option<Arc<File>>,
    pub size: Option<u64>,
    /// How many bytes clients may read. The last byte counts only once the file has passed its checks, so that wrong bytes never complete a response.
    pub readable: u64,
    received: u64,
    announced: Option<(u64, Instant)>,
    /// Where the storage turned out to have the file, so that nothing was fetched.
    pub stored: Option<Sha256>,
    pub end: Option<Result<()>>,
}

impl Progress {
    /// Notes how many bytes are in the file. Returns whether readers should be woken.
    pub fn received(&mut self, bytes: u64) -> bool {
        self.received = bytes;
        self.readable = bytes.saturating_sub(1);
        let is_due = self.announced.is_none_or(|(then, at)| {
            then < ANNOUNCED_BYTES
                || bytes - then >= ANNOUNCED_BYTES
                || at.elapsed() > ANNOUNCE_WITHIN
        });
        if is_due || Some(bytes) == self.size {
            self.announced = Some((bytes, Instant::now()));
            return true;
        }
        false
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

/// A file that is whole, as one piece.
pub fn in_one_piece(file: Arc<File>, size: u64) -> Pieces {
    stream::iter([Ok(Piece::Stretch(file, 0..size))]).boxed()
}

/// A range of a file, as its fetch makes it readable. The range may reach past the file's end.
pub fn follow(file: Arc<File>, fetch: Fetch, range: Range<u64>) -> Pieces {
    let next = async |(file, mut fetch, left): (Arc<File>, Fetch, Range<u64>)| {
        if left.is_empty() {
            return Ok(None);
        }
        let ready =
            fetch.wait_for(|progress| progress.readable > left.start || progress.end.is_some());
        let progress = ready.await.map_err(io::Error::other)?.clone();
        progress.end.transpose().map_err(io::Error::other)?;
        if progress.readable <= left.start {
            return Ok(None);
        }
        let end = progress.readable.min(left.end);
        let piece = Piece::Stretch(file.clone(), left.start..end);
        Ok(Some((piece, (file, fetch, end..left.end))))
    };
    stream::try_unfold((file, fetch, range), next).boxed()
}

/// The bytes of the pieces, for the server's own reading.
pub fn bytes_of(pieces: Pieces) -> ByteStream {
    let next = async |mut rest: Piece| {
        let chunk = match rest.take_start(READ_BYTES) {
            Piece::Bytes(bytes) => bytes,
            Piece::Stretch(file, range) => {
                let mut chunk = vec![0; (range.end - range.start) as usize];
                let read = move || {
                    file.read_exact_at(&mut chunk, range.start)
                        .map(|()| Bytes::from(chunk))
                };
                spawn_blocking(read).await??
            }
        };
        io::Result::Ok((!chunk.is_empty()).then_some((chunk, rest)))
    };
    pieces
        .map_ok(move |piece| stream::try_unfold(piece, next))
        .try_flatten()
        .boxed()
}
