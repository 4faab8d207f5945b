//! A multipart form, read no faster than it is used.
//!
//! multer takes in all that its stream has ready, and holds a part's headers however long they are. So it is given
//! one chunk each time that it runs dry.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use futures_util::FutureExt;
use multer::{Field, Multipart};
use parking_lot::Mutex;

use model::refusal::{Refusal, Result};

use serving::inbound::Inbound;

const MAX_PART_HEADER_BYTES: usize = 1 << 20;
/// Beyond this size, a part's headers count against the budget.
const LARGE_PART_HEADER_BYTES: usize = 16 << 10;

pub struct Form {
    parts: Multipart<'static>,
    feed: Feed,
}

struct Feed {
    body: Inbound,
    /// What multer's stream gives when it is next polled: a chunk, the end, or nothing yet.
    next: Arc<Mutex<Poll<Option<Bytes>>>>,
    has_ended: bool,
}

fn malformed(why: impl std::fmt::Display) -> Refusal {
    Refusal::invalid(format!(
        "The upload form is malformed or cut short ({why}). Send it again with twine or uv."
    ))
}

impl Form {
    pub fn new(body: Inbound, content_type: &str) -> Result<Self> {
        let boundary = multer::parse_boundary(content_type).map_err(|_| {
            Refusal::invalid(
                "An upload is a multipart/form-data form. Use twine, uv publish or 'curl -F content=@FILE'.",
            )
        })?;
        let next = Arc::new(Mutex::new(Poll::<Option<Bytes>>::Pending));
        let given = next.clone();
        let chunks = futures_util::stream::poll_fn(move |_| {
            let polled = std::mem::replace(&mut *given.lock(), Poll::Pending);
            polled.map(|chunk| chunk.map(Ok::<_, Infallible>))
        });
        Ok(Self {
            parts: Multipart::new(chunks, boundary),
            feed: Feed {
                body,
                next,
                has_ended: false,
            },
        })
    }

    pub async fn next_field(&mut self) -> Result<Option<Field<'static>>> {
        self.feed.drive(self.parts.next_field()).await
    }

    pub async fn next_chunk(&mut self, field: &mut Field<'static>) -> Result<Option<Bytes>> {
        self.feed.drive(field.chunk()).await
    }
}

impl Feed {
    /// Runs one step of the parser to its end, and gives it a chunk of the body whenever it runs dry.
    async fn drive<T>(&mut self, step: impl Future<Output = multer::Result<T>>) -> Result<T> {
        let mut step = pin!(step);
        let mut given = 0;
        let mut room = None;
        loop {
            if let Some(outcome) = step.as_mut().now_or_never() {
                return outcome
                    .map_err(|error| malformed(wheel::packaging::text::quote(&error.to_string())));
            }
            if self.has_ended {
                return Err(malformed("it has no end"));
            }
            if given > MAX_PART_HEADER_BYTES {
                return Err(malformed("a part's headers are over 1 MiB"));
            }
            if room.is_none() && given > LARGE_PART_HEADER_BYTES {
                room = Some(self.body.room_for(2 * MAX_PART_HEADER_BYTES as u64).await?);
            }
            let chunk = self.body.next().await?;
            match &chunk {
                Some(chunk) => given += chunk.len(),
                None => self.has_ended = true,
            }
            *self.next.lock() = Poll::Ready(chunk);
        }
    }
}
