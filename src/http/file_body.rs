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
use tokio::task::{JoinHandle, spawn_blocking};

use super::sendfile::{Handover, STRETCH_BYTES, is_in_memory, load};

const READ_BYTES: u64 = 256 << 10;
const LOAD_BYTES: u64 = 2 * STRETCH_BYTES;
/// Touching a file that is coming from disk makes the thread read ahead, so after a miss this much is loaded unasked.
const COLD_RUN_BYTES: u64 = 64 << 20;

enum Step {
    Reading(JoinHandle<io::Result<Bytes>>),
    Loading(JoinHandle<io::Result<()>>),
    HandingOver(Arc<Handover>, Range<u64>),
}

pub struct FileBody {
    file: Arc<File>,
    left: Range<u64>,
    handover: Option<Arc<Handover>>,
    is_in_memory: fn(&File, &Range<u64>) -> bool,
    cold_until: u64,
    loaded_until: u64,
    step: Option<Step>,
}

impl FileBody {
    pub fn new(file: Arc<File>, range: Range<u64>, handover: Option<Arc<Handover>>) -> Self {
        Self { file, left: range, handover, is_in_memory, cold_until: 0, loaded_until: 0, step: None }
    }

    /// For a file that is never on a disk.
    pub fn assuming_memory(self) -> Self {
        Self { is_in_memory: |_, _| true, ..self }
    }

    fn next_step(&mut self) -> Step {
        let (Range { start, end }, file) = (self.left.clone(), self.file.clone());
        let Some(handover) = &self.handover else {
            return Step::Reading(spawn_blocking(move || {
                let mut chunk = vec![0; (end - start).min(READ_BYTES) as usize];
                file.read_exact_at(&mut chunk, start).map(|()| chunk.into())
            }));
        };
        let (stretch, is_in_cold_run) = (start..end.min(start + STRETCH_BYTES), start < self.cold_until);
        if stretch.end <= self.loaded_until || (!is_in_cold_run && (self.is_in_memory)(&file, &stretch)) {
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

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        if this.left.is_empty() {
            return Poll::Ready(None);
        }
        let chunk = loop {
            let step = this.step.take().unwrap_or_else(|| this.next_step());
            match this.step.insert(step) {
                Step::Reading(task) => break ready!(Pin::new(task).poll(cx)).unwrap_or_else(|error| Err(error.into())),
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
        Poll::Ready(Some(chunk.inspect(|chunk| this.left.start += chunk.len() as u64).map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.left.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left.end - self.left.start)
    }
}
