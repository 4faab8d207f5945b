//! Work that no request asks for. Each of these runs until the server stops.

use std::time::Duration;

use tokio::time::sleep;

use crate::catalog::Catalog;
use crate::db::Db;
use crate::metrics::Metrics;
use crate::model::access::Caller;
use crate::model::api::PruneRequest;
use crate::model::refusal::Result;

/// Well within the second in which every replica must know of a change.
const FOLLOW_EVERY: Duration = Duration::from_millis(200);
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// A server that is restarted more often than its job-interval must still do its jobs.
const FIRST_UPKEEP_WITHIN: Duration = Duration::from_secs(60);

pub async fn follow_journal(db: &Db) {
    let mut was_reachable = true;
    loop {
        sleep(FOLLOW_EVERY).await;
        let is_reachable = db.catch_up().await.is_ok();
        match (was_reachable, is_reachable) {
            (true, false) => tracing::error!("the database does not answer"),
            (false, true) => tracing::info!("the database answers again"),
            _ => {}
        }
        was_reachable = is_reachable;
    }
}

pub async fn sweep(catalog: &Catalog, metrics: &Metrics) {
    loop {
        catalog.litter().await;
        while !report(metrics, "sweep", catalog.sweep().await) {
            sleep(RETRY_AFTER).await;
        }
    }
}

/// Retention and collection, on one replica at a time.
pub async fn upkeep(db: &Db, catalog: &Catalog, metrics: &Metrics, node: &str, interval: Duration) {
    sleep(interval.min(FIRST_UPKEEP_WITHIN)).await;
    loop {
        let take_lease = async {
            let mut write = db.write().await?;
            let is_held = write.take_lease("upkeep", node, interval * 2 + RETRY_AFTER).await?;
            write.commit().await.map(|()| is_held)
        };
        if !db.is_shared() || take_lease.await.unwrap_or(false) {
            let (channels, caller) = (db.mirror.channels(), Caller::internal("retention"));
            for channel in channels.0.values().filter(|channel| channel.settings.has_retention()) {
                let request = PruneRequest { channel: channel.name.clone(), dry_run: false };
                report(metrics, "retention", catalog.prune(&request, &caller).await.map(drop));
            }
            report(metrics, "collection", catalog.collect().await);
        }
        sleep(interval).await;
    }
}

fn report(metrics: &Metrics, job: &'static str, outcome: Result<()>) -> bool {
    metrics.count_job(job, outcome.is_ok());
    outcome.inspect_err(|error| tracing::warn!(job, %error, "a job failed, and will run again")).is_ok()
}
