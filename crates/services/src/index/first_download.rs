//! A download through a view with GPUs, of a wheel that has not been read. It ends well only if the wheel then passes.
//!
//! A refusal that comes too late for the status line breaks the connection. Installers try again, and then get the reason.

use std::sync::Arc;
use std::time::Duration;

use boxed::boxed;
use futures_util::FutureExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use model::refusal::{Cause, Refusal, Result};
use model::release::binaries::Inspected;
use store::blobs::growing::in_one_piece;
use wheel::native::Summary;

use super::Index;
use super::held_back::{Verdict, hold_back};
use super::items::HostedFile;
use super::reading::Reading;
use crate::upstream::{Content, Growing, Listed};

/// How long after a request came its answer may still wait for the verdict, so that a refusal can have its reason.
const HEAD_WAITS: Duration = Duration::from_secs(4);
const GIVE_UP_AFTER: Duration = Duration::from_secs(30 * 60);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(500);

fn not_read(name: &str) -> Refusal {
    Refusal::new(
        Cause::Pending,
        format!(
            "The server has yet to read {name}, and so cannot say that it runs on these GPUs. Try again in a moment."
        ),
    )
}

/// Whether a view with GPUs has yet to learn if it may give out an upstream's file.
pub(super) fn lacks_verdict(reading: &Reading, file: &Listed) -> bool {
    let candidate = &file.candidate;
    // An archive that contradicts its name has no facts, and never will.
    let is_unreadable = file.was_fetched() && candidate.file_id.is_none();
    // Another Wheelyard's facts do not say how a wheel links against this channel's torch.
    let is_known =
        |summary: &Arc<Summary>| candidate.file_id.is_some() || summary.torch_needs.is_none();
    let is_unread =
        !candidate.binaries.summary.as_ref().is_some_and(is_known) || candidate.is_pending();
    !reading.scope.gpus.is_empty() && candidate.filename.is_wheel() && is_unread && !is_unreadable
}

/// Works a verdict out in a task of its own, which ends if the download does.
/// The download looks at it only between bytes, and would leave it stopped with a database connection in its hand.
fn in_background(judging: impl Future<Output = Result<()>> + Send + 'static) -> Verdict {
    let mut task = JoinSet::new();
    task.spawn(judging);
    async move { task.join_next().await.expect("one task was spawned")? }.boxed()
}

impl Index {
    /// The content of an upstream's wheel, whose end waits for its verdict unless that comes soon after `asked_at`.
    pub(super) async fn until_judged(
        self: &Arc<Self>,
        reading: &Reading,
        file: Listed,
        content: Content,
        asked_at: Instant,
    ) -> Result<Content> {
        let mut verdict = in_background(self.clone().judge_fetched(reading.clone(), file));
        let is_at_hand = !matches!(content, Content::Growing(_));
        if is_at_hand && let Ok(verdict) = timeout_at(asked_at + HEAD_WAITS, &mut verdict).await {
            return verdict.map(|()| content);
        }
        let (size, pieces) = match content {
            Content::Growing(Growing { size, pieces }) => (size, pieces),
            Content::Whole(file, size) => (Some(size), in_one_piece(file, size)),
            Content::InBucket(object) => {
                let source = self.blobs.download(&object, 0..object.size).await?;
                let source = source.ok_or_else(|| Refusal::busy("other files from upstreams"))?;
                (Some(object.size), source.into_pieces(object.size))
            }
            Content::Metadata(_) => return Ok(content),
        };
        let pieces = hold_back(pieces, verdict);
        Ok(Content::Growing(Growing { size, pieces }))
    }

    /// Waits until an upstream's wheel has been fetched and read, and fails if the view then refuses it.
    async fn judge_fetched(self: Arc<Self>, reading: Reading, file: Listed) -> Result<()> {
        let key = file.file_key().key;
        let name = file.filename().as_str();
        self.upstreams.await_fetch(&file).await;
        let deadline = Instant::now() + GIVE_UP_AFTER;
        while Instant::now() < deadline {
            let reading = reading.renewed(&self.db.in_memory.channels());
            let found = self.find_allowed(&reading, &key, name).await?;
            if !lacks_verdict(&reading, &found) {
                return Ok(());
            }
            // It could not be stored, or was evicted before it was read.
            if !found.candidate.is_pending() {
                break;
            }
            self.inspector
                .read_now(&mut [found.candidate], &reading.torches(), |_| true)
                .await?;
        }
        Err(not_read(name))
    }

    /// The bytes of a hosted wheel that is unread, whose end waits for its verdict. `hash` and `name` are from its URL.
    #[boxed]
    pub async fn hosted_until_judged(
        self: &Arc<Self>,
        reading: &Reading,
        file: &HostedFile,
        hash: &str,
        name: &str,
    ) -> Result<Growing> {
        let index = self.clone();
        let reading = reading.clone();
        let hash = hash.to_owned();
        let name = name.to_owned();
        let verdict = in_background(async move {
            let deadline = Instant::now() + GIVE_UP_AFTER;
            while index.file(&reading, &hash, &name).await?.lacks_verdict {
                if Instant::now() >= deadline {
                    return Err(not_read(&name));
                }
                sleep(LOOK_AGAIN_AFTER).await;
            }
            Ok(())
        });
        let source = self.open_bytes(file, 0..file.size).await?;
        Ok(Growing {
            size: Some(file.size),
            pieces: hold_back(source.into_pieces(file.size), verdict),
        })
    }
}
