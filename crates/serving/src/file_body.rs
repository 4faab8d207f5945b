//! Part of a file as a response body: by `sendfile` once it is in memory, or else read on another thread.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::PollSemaphore;

use store::blobs::ScratchFile;
use store::budget::{Share, holding};

use super::sendfile::{Handover, STRETCH_BYTES, is_in_memory, load, read_from_memory};

const READ_BYTES: u64 = 256 << 10;
/// What a connection may hold without a buffer of its own.
const SMALL_READ_BYTES: u64 = 16 << 10;
const LOAD_BYTES: u64 = 2 * STRETCH_BYTES;
/// Touching a file that is coming from disk makes the thread read ahead, so after a miss this much is loaded unasked.
const COLD_RUN_BYTES: u64 = 64 << 20;

enum Step {
    /// Until the chunk before has been sent.
    Waiting,
    Read(Bytes),
    Reading(JoinHandle<io::Result<Bytes>>),
    Loading(JoinHandle<io::Result<()>>),
    HandingOver(Arc<Handover>, Range<u64>),
}

pub struct FileBody {
    file: Arc<File>,
    left: Range<u64>,
    handover: Option<Arc<Handover>>,
    buffers: Share,
    /// Each chunk that is read holds its one permit, so a client that stalls holds one chunk.
    one_at_a_time: PollSemaphore,
    /// Whether the file was written or sent a moment ago, and so is taken to be in memory.
    is_hot: bool,
    _scratch: Option<Arc<ScratchFile>>,
    cold_until: u64,
    loaded_until: u64,
    step: Option<Step>,
}

impl FileBody {
    pub fn new(
        file: Arc<File>,
        range: Range<u64>,
        handover: Option<Arc<Handover>>,
        buffers: Share,
    ) -> Self {
        Self {
            file,
            left: range,
            handover,
            buffers,
            one_at_a_time: PollSemaphore::new(Arc::new(Semaphore::new(1))),
            is_hot: false,
            _scratch: None,
            cold_until: 0,
            loaded_until: 0,
            step: None,
        }
    }

    /// Keeps `scratch` counted until this body is gone.
    pub fn of_scratch(self, scratch: Arc<ScratchFile>) -> Self {
        Self {
            _scratch: Some(scratch),
            ..self.assuming_memory()
        }
    }

    pub fn assuming_memory(self) -> Self {
        Self {
            is_hot: true,
            ..self
        }
    }

    /// Has a body that has ended go on with another range of its file.
    pub fn go_on_with(&mut self, range: Range<u64>) {
        self.left = range;
    }

    /// Reads the next chunk: a large one if there is a buffer to spare. One that must come from disk is read on another thread.
    fn read(&self, turn: Option<OwnedSemaphorePermit>) -> Step {
        let Range { start, end } = self.left;
        let mut length = (end - start).min(READ_BYTES);
        let mut buffer = None;
        if length > SMALL_READ_BYTES {
            buffer = self.buffers.take_spare(length);
        }
        if buffer.is_none() {
            length = length.min(SMALL_READ_BYTES);
        }
        let mut chunk = vec![0; length as usize];
        let is_read = if self.is_hot {
            self.file.read_exact_at(&mut chunk, start).is_ok()
        } else {
            read_from_memory(&self.file, &mut chunk, start)
        };
        if is_read {
            return Step::Read(holding(chunk, (buffer, turn)));
        }
        let file = self.file.clone();
        Step::Reading(spawn_blocking(move || {
            file.read_exact_at(&mut chunk, start)?;
            Ok(holding(chunk, (buffer, turn)))
        }))
    }

    fn next_step(&mut self) -> Step {
        let Range { start, end } = self.left;
        let file = self.file.clone();
        let Some(handover) = &self.handover else {
            return Step::Waiting;
        };
        let stretch = start..end.min(start + STRETCH_BYTES);
        let is_in_cold_run = start < self.cold_until;
        if self.is_hot
            || stretch.end <= self.loaded_until
            || (!is_in_cold_run && is_in_memory(&file, &stretch))
        {
            return Step::HandingOver(handover.clone(), stretch);
        }
        if !is_in_cold_run {
            self.cold_until = start + COLD_RUN_BYTES;
        }
        self.loaded_until = end.min(start + LOAD_BYTES);
        let range = start..self.loaded_until;
        Step::Loading(spawn_blocking(move || load(&file, range)))
    }
}

impl Body for FileBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        if this.left.is_empty() {
            return Poll::Ready(None);
        }
        let chunk = loop {
            let step = this.step.take().unwrap_or_else(|| this.next_step());
            match this.step.insert(step) {
                Step::Waiting => {
                    let turn = ready!(this.one_at_a_time.poll_acquire(cx));
                    this.step = Some(this.read(turn));
                }
                Step::Read(chunk) => break Ok(std::mem::take(chunk)),
                Step::Reading(task) => {
                    break ready!(Pin::new(task).poll(cx))
                        .unwrap_or_else(|error| Err(error.into()));
                }
                Step::HandingOver(handover, stretch) => {
                    break Ok(ready!(handover.poll_send(cx, &this.file, stretch.clone())));
                }
                Step::Loading(task) => {
                    if !matches!(ready!(Pin::new(task).poll(cx)), Ok(Ok(()))) {
                        this.handover = None;
                    }
                    this.step = None;
                }
            }
        };
        this.step = None;
        if let Ok(chunk) = &chunk {
            this.left.start += chunk.len() as u64;
        }
        Poll::Ready(Some(chunk.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.left.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left.end - self.left.start)
    }
}
