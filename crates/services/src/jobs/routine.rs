//! The server's own rounds. Each of these runs until the server stops.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use model::access::Caller;
use model::access::actor::System;
use model::api::PruneRequest;
use model::channel::Channel;
use model::refusal::Result;
use store::budget::{Budget, run_in_background};
use store::db::Db;
use system::crash;

use crate::catalog::Catalog;
use crate::metrics::Metrics;

/// Well within the second in which every replica must know of a change.
const FOLLOW_EVERY: Duration = Duration::from_millis(200);
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// A server that is restarted more often than its job-interval must still do its jobs.
const FIRST_UPKEEP_WITHIN: Duration = Duration::from_secs(60);

pub struct Jobs {
    pub db: Arc<Db>,
    pub catalog: Arc<Catalog>,
    pub budget: Arc<Budget>,
    pub metrics: Arc<Metrics>,
    pub node: String,
    pub interval: Duration,
}

impl Jobs {
    pub async fn follow_journal(self: Arc<Self>) {
        let mut last_fault = None;
        loop {
            sleep(FOLLOW_EVERY).await;
            crash::panic_point("job-journal");
            let fault = self
                .db
                .catch_up()
                .await
                .err()
                .map(|refusal| refusal.to_string());
            match &fault {
                _ if fault == last_fault => {}
                Some(why) => tracing::error!(why, "cannot follow the journal"),
                None => tracing::info!("the database answers again"),
            }
            last_fault = fault;
        }
    }

    pub async fn sweep(self: Arc<Self>) {
        loop {
            self.catalog.wait_until_sweep_is_wanted().await;
            while !self.report("sweep", self.catalog.sweep().await) {
                sleep(RETRY_AFTER).await;
            }
        }
    }

    /// Retention and collection, on one replica at a time.
    pub async fn upkeep(self: Arc<Self>) {
        sleep(self.interval.min(FIRST_UPKEEP_WITHIN)).await;
        loop {
            crash::panic_point("job-upkeep");
            if self
                .db
                .hold_lease("upkeep", &self.node, self.interval * 2 + RETRY_AFTER)
                .await
            {
                let channels = self.db.in_memory.channels();
                for channel in channels
                    .iter()
                    .filter(|channel| channel.settings.has_retention())
                {
                    self.report("retention", self.prune(channel).await);
                }
                self.report("collection", self.collect().await);
            }
            sleep(self.interval).await;
        }
    }

    async fn prune(&self, channel: &Channel) -> Result<()> {
        let catalog = self.catalog.clone();
        let caller = Caller::internal(System::Retention);
        let request = PruneRequest {
            channel: channel.name.clone(),
            dry_run: false,
            plan: None,
        };
        let permit = self.budget.prunes.enter(caller.actor()).await?;
        run_in_background(permit, async move {
            catalog.prune(&request, &caller, |_| Ok(())).await.map(drop)
        })
        .await
    }

    async fn collect(&self) -> Result<()> {
        let catalog = self.catalog.clone();
        let permit = self
            .budget
            .collections
            .enter(&System::Retention.into())
            .await?;
        run_in_background(permit, async move { catalog.collect().await }).await
    }

    /// Counts a run of a job, logs its failure, and gives whether it worked.
    fn report(&self, job: &'static str, outcome: Result<()>) -> bool {
        self.metrics.count_job(job, outcome.is_ok());
        if let Err(error) = &outcome {
            tracing::warn!(job, %error, "a job failed, and will run again");
        }
        outcome.is_ok()
    }
}
