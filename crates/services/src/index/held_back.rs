//! A download whose end waits for a verdict.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::timeout;

use model::refusal::Result;
use store::blobs::{Piece, Pieces};

/// How much is held back. A zip archive's index is at its end, so no installer can do without these bytes.
const TAIL_BYTES: u64 = 1024;
/// One of them is sent this often, since pip gives up after 15 s without a byte. The tail lasts for 50 minutes.
const BYTE_EVERY: Duration = Duration::from_secs(3);

/// It fails with the reason if the file must not be given out.
pub type Verdict = BoxFuture<'static, Result<()>>;

struct HeldBack {
    /// How often a byte of the tail is sent.
    pace: Duration,
    /// None once all of it has been taken.
    source: Option<Pieces>,
    /// What has been taken and not passed on.
    held: VecDeque<Piece>,
    /// None once it has allowed the tail.
    verdict: Option<Verdict>,
}

/// Passes `pieces` on as they come, but for their tail. That follows once `verdict` allows it, and otherwise the stream fails.
pub fn hold_back(pieces: Pieces, verdict: Verdict) -> Pieces {
    hold_back_at(BYTE_EVERY, pieces, verdict)
}

fn hold_back_at(pace: Duration, pieces: Pieces, verdict: Verdict) -> Pieces {
    let state = HeldBack {
        pace,
        source: Some(pieces),
        held: VecDeque::new(),
        verdict: Some(verdict),
    };
    let next = async |mut state: HeldBack| Ok(state.next().await?.map(|piece| (piece, state)));
    stream::try_unfold(state, next).boxed()
}

impl HeldBack {
    async fn next(&mut self) -> io::Result<Option<Piece>> {
        loop {
            match timeout(self.pace, self.next_free_piece()).await {
                Ok(piece) => return piece,
                Err(_) if self.held_bytes() > 1 => return Ok(self.release(1)),
                Err(_) => {}
            }
        }
    }

    fn held_bytes(&self) -> u64 {
        self.held.iter().map(Piece::size).sum()
    }

    /// Up to `size` of the first bytes that are held.
    fn release(&mut self, size: u64) -> Option<Piece> {
        let piece = self.held.front_mut()?.take_start(size);
        self.held.retain(|rest| rest.size() > 0);
        Some(piece)
    }

    /// Waits for bytes that may be sent. It may be dropped and called again.
    async fn next_free_piece(&mut self) -> io::Result<Option<Piece>> {
        while self.held_bytes() <= TAIL_BYTES
            && let Some(source) = &mut self.source
        {
            match source.try_next().await? {
                Some(piece) => self.held.push_back(piece),
                None => self.source = None,
            }
        }
        if self.held_bytes() > TAIL_BYTES {
            return Ok(self.release(self.held_bytes() - TAIL_BYTES));
        }
        if let Some(verdict) = &mut self.verdict {
            verdict.await.map_err(io::Error::other)?;
            self.verdict = None;
        }
        Ok(self.held.pop_front())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::sync::oneshot;

    use model::refusal::Refusal;
    use store::blobs::growing::bytes_of;

    use super::*;

    const SIZE: usize = 5000;

    fn whole() -> Vec<u8> {
        (0..SIZE).map(|at| (at % 251) as u8).collect()
    }

    /// What a client gets, and whether that ends well. The verdict comes only once five bytes of the tail have.
    async fn download(verdict: Result<()>) -> (Vec<u8>, bool) {
        let chunks: Vec<io::Result<Piece>> = whole()
            .chunks(500)
            .map(|chunk| Ok(Piece::Bytes(chunk.to_vec().into())))
            .collect();
        let (give, given) = oneshot::channel();
        let source = stream::iter(chunks).boxed();
        let verdict_to_come = given.map(Result::unwrap).boxed();
        let mut bytes = bytes_of(hold_back_at(
            Duration::from_millis(1),
            source,
            verdict_to_come,
        ));
        let mut received = Vec::new();
        while received.len() < SIZE - TAIL_BYTES as usize + 5 {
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
        let cut_short = whole()[..SIZE - TAIL_BYTES as usize + 5].to_vec();
        assert_eq!(
            download(Err(Refusal::forbidden("no"))).await,
            (cut_short, false)
        );
    }
}
