//! Part of a file as a response body: by `sendfile` where it is in memory, and else read on another thread.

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

use super::sendfile::{Handover, STRETCH_BYTES, is_in_memory};

const READ_BYTES: u64 = 256 << 10;
/// Touching a file that is coming from disk makes the thread read ahead, so after a miss this much is left to the readers.
const COLD_RUN_BYTES: u64 = 64 << 20;

enum Step {
    Reading(JoinHandle<io::Result<Bytes>>),
    HandingOver(Arc<Handover>, Range<u64>),
}

pub struct FileBody {
    file: Arc<File>,
    left: Range<u64>,
    handover: Option<Arc<Handover>>,
    is_in_memory: fn(&File, &Range<u64>) -> bool,
    cold_until: u64,
    step: Option<Step>,
}

impl FileBody {
    pub fn new(file: Arc<File>, range: Range<u64>, handover: Option<Arc<Handover>>) -> Self {
        Self { file, left: range, handover, is_in_memory, cold_until: 0, step: None }
    }

    /// For a file that is never on a disk.
    pub fn assuming_memory(self) -> Self {
        Self { is_in_memory: |_, _| true, ..self }
    }

    fn next_step(&mut self) -> Step {
        let Range { start, end } = self.left;
        let stretch = start..end.min(start + STRETCH_BYTES);
        if let Some(handover) = self.handover.as_ref().filter(|_| start >= self.cold_until) {
            if (self.is_in_memory)(&self.file, &stretch) {
                return Step::HandingOver(handover.clone(), stretch);
            }
            self.cold_until = start + COLD_RUN_BYTES;
        }
        let file = self.file.clone();
        Step::Reading(spawn_blocking(move || {
            let mut chunk = vec![0; (end - start).min(READ_BYTES) as usize];
            file.read_exact_at(&mut chunk, start).map(|()| chunk.into())
        }))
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
        let step = this.step.take().unwrap_or_else(|| this.next_step());
        let chunk = match this.step.insert(step) {
            Step::Reading(task) => ready!(Pin::new(task).poll(cx)).unwrap_or_else(|error| Err(error.into())),
            Step::HandingOver(handover, stretch) => Ok(ready!(handover.poll_send(cx, &this.file, stretch.clone()))),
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
