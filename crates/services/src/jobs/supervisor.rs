//! Keeps background tasks running. One that panics or ends is logged, counted and started again.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use boxed::boxed;
use futures_util::FutureExt;
use tokio::task::JoinSet;

use crate::metrics::Metrics;

const RESTART_AFTER: Duration = Duration::from_secs(1);

pub struct Supervisor {
    tasks: JoinSet<()>,
    metrics: Arc<Metrics>,
}

impl Supervisor {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            tasks: JoinSet::new(),
            metrics,
        }
    }

    /// `run` is meant never to return.
    pub fn start<T, F>(
        &mut self,
        task: &'static str,
        owner: Arc<T>,
        run: impl Fn(Arc<T>) -> F + Send + Sync + 'static,
    ) where
        T: Send + Sync + 'static,
        F: Future<Output = ()> + Send,
    {
        let metrics = self.metrics.clone();
        self.tasks.spawn(async move {
            loop {
                let _ = AssertUnwindSafe(async { run(owner.clone()).await })
                    .catch_unwind()
                    .await;
                tracing::error!(task, "a background task failed, and starts again");
                metrics.count_restart(task);
                tokio::time::sleep(RESTART_AFTER).await;
            }
        });
    }

    #[boxed]
    pub async fn shutdown(mut self) {
        self.tasks.shutdown().await;
    }
}
