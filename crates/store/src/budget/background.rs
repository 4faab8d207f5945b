//! Heavy reading runs in the background: on a thread of low priority, with database connections that are kept for it.

use std::cell::RefCell;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use model::refusal::{Refusal, Result};

use super::lane::Permit;
use super::share::{Share, Taken};

tokio::task_local! {
    /// The memory that the running work has taken.
    static HELD: RefCell<Option<Taken>>;
}

/// Runs `work` in the background. It stops at its next `await` if this future is dropped, as it is when a client leaves.
pub async fn run_in_background<T: Send + 'static>(
    permit: Permit,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let runtime = Handle::current();
    let stop = CancellationToken::new();
    let _stop_when_dropped = stop.clone().drop_guard();
    let work = stop.run_until_cancelled_owned(HELD.scope(RefCell::default(), work));
    let outcome = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        runtime.block_on(work)
    });
    outcome
        .await?
        .unwrap_or_else(|| Err(Refusal::internal("work was stopped while it was awaited")))
}

/// Runs what blocks its thread: right here if this is in the background, and else on another thread.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if is_in_background() {
        work()
    } else {
        tokio::task::spawn_blocking(work).await?
    }
}

/// Whether the caller runs in the background.
pub fn is_in_background() -> bool {
    HELD.try_with(|_| ()).is_ok()
}

/// Holds at least `bytes` of `share` until the work in the background has ended.
pub(super) async fn hold(share: &Share, bytes: u64, patience: Duration) -> Result<()> {
    let held = HELD.try_with(|held| held.borrow().as_ref().map_or(0, Taken::bytes));
    let held = held.map_err(|_| Refusal::internal("heavy work does not run in the background"))?;
    if held < bytes.min(share.size()) {
        // Two that each waited for more while holding some would wait for each other.
        HELD.with(RefCell::take);
        let taken = share.take(bytes, patience).await?;
        HELD.with(|held| held.replace(Some(taken)));
    }
    Ok(())
}
