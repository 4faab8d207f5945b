//! A download whose end waits for a verdict.

use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::timeout;

use model::refusal::Result;
use store::blobs::ByteStream;

/// How much is held back. A zip archive's index is at its end, so no installer can do without these bytes.
const TAIL_BYTES: usize = 1024;
/// One of them is sent this often, since pip gives up after 15 s without a byte. The tail lasts for 50 minutes.
const BYTE_EVERY: Duration = Duration::from_secs(3);

/// It fails with the reason if the file must not be given out.
pub type Verdict = BoxFuture<'static, Result<()>>;

struct HeldBack {
    /// How often a byte of the tail is sent.
    pace: Duration,
    /// None once all of it has been taken.
    source: Option<ByteStream>,
    tail: Bytes,
    verdict: Verdict,
}

/// Passes `bytes` on as they come, but for their tail. That follows once `verdict` allows it, and otherwise the stream fails.
pub fn hold_back(bytes: ByteStream, verdict: Verdict) -> ByteStream {
    hold_back_at(BYTE_EVERY, bytes, verdict)
}

fn hold_back_at(pace: Duration, bytes: ByteStream, verdict: Verdict) -> ByteStream {
    let state = HeldBack {
        pace,
        source: Some(bytes),
        tail: Bytes::new(),
        verdict,
    };
    let next = async |mut state: HeldBack| Ok(state.next().await?.map(|chunk| (chunk, state)));
    stream::try_unfold(state, next).boxed()
}

impl HeldBack {
    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        loop {
            match timeout(self.pace, self.next_free_bytes()).await {
                Ok(chunk) => return chunk,
                Err(_) if self.tail.len() > 1 => return Ok(Some(self.tail.split_to(1))),
                Err(_) => {}
            }
        }
    }

    /// Waits for bytes that may be sent. It may be dropped and called again.
    async fn next_free_bytes(&mut self) -> io::Result<Option<Bytes>> {
        while let Some(source) = &mut self.source {
            let Some(chunk) = source.try_next().await? else {
                self.source = None;
                break;
            };
            let mut joined = BytesMut::with_capacity(self.tail.len() + chunk.len());
            joined.extend_from_slice(&self.tail);
            joined.extend_from_slice(&chunk);
            let free = joined.len().saturating_sub(TAIL_BYTES);
            self.tail = Bytes::copy_from_slice(&joined[free..]);
            if free > 0 {
                joined.truncate(free);
                return Ok(Some(joined.freeze()));
            }
        }
        if self.tail.is_empty() {
            return Ok(None);
        }
        (&mut self.verdict).await.map_err(io::Error::other)?;
        Ok(Some(std::mem::take(&mut self.tail)))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::sync::oneshot;

    use model::refusal::Refusal;

    use super::*;

    const SIZE: usize = 5000;

    fn whole() -> Vec<u8> {
        (0..SIZE).map(|at| (at % 251) as u8).collect()
    }

    /// What a client gets, and whether that ends well. The verdict comes only once five bytes of the tail have.
    async fn download(verdict: Result<()>) -> (Vec<u8>, bool) {
        let chunks: Vec<io::Result<Bytes>> = whole()
            .chunks(500)
            .map(|chunk| Ok(chunk.to_vec().into()))
            .collect();
        let (give, given) = oneshot::channel();
        let source = stream::iter(chunks).boxed();
        let mut bytes = hold_back_at(
            Duration::from_millis(1),
            source,
            given.map(Result::unwrap).boxed(),
        );
        let mut received = Vec::new();
        while received.len() < SIZE - TAIL_BYTES + 5 {
            received.extend(bytes.try_next().await.unwrap().unwrap());
        }
        give.send(verdict).unwrap();
        loop {
            match bytes.try_next().await {
                Ok(Some(chunk)) => received.extend(chunk),
                end => return (received, end.is_ok()),
            }
        }
    }

    #[tokio::test]
    async fn bytes_keep_coming_before_the_verdict_and_are_whole_only_if_it_passes() {
        assert_eq!(download(Ok(())).await, (whole(), true));
        let cut_short = whole()[..SIZE - TAIL_BYTES + 5].to_vec();
        assert_eq!(
            download(Err(Refusal::forbidden("no"))).await,
            (cut_short, false)
        );
    }
}
