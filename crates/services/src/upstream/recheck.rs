//! Checking a project's page before a download. A lock file asks for no page, so its user would never hear of a quarantine.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use model::refusal::Result;
use model::time::Moment;
use wheel::packaging::name::ProjectName;

use super::{Recheck, Upstreams};
use crate::remote::Remote;

/// Stored files must outlast a silent upstream, so downloads wait only this long after a check has begun.
const DOWNLOADS_WAIT: Duration = Duration::from_secs(2);
const WAIT_FOR_A_TURN: Duration = Duration::from_secs(60);

impl Upstreams {
    /// Begins a check if one is due, and waits briefly for any that is under way.
    pub(super) async fn recheck_page(self: &Arc<Self>, remote: &Remote, project: &ProjectName) {
        let name = remote.page_name(project);
        let now = self.db.clock.now();
        let is_outdated = |check: &Recheck| {
            let has_ended = check.running.has_changed().is_err();
            has_ended && (check.began_at > now || check.began_at.plus(self.ttl) <= now)
        };
        let _ = self.page_checks.remove_if(&name, is_outdated);
        let begin = || Ok::<_, ()>(self.begin_recheck(remote.clone(), project.clone(), now));
        if let Ok(mut check) = self.page_checks.get_or_insert_with(&name, begin) {
            let _ = timeout_at(check.awaited_until, check.running.changed()).await;
        }
    }

    /// Begins a check as a task of its own, so that a slow answer is stored for the next download.
    fn begin_recheck(
        self: &Arc<Self>,
        remote: Remote,
        project: ProjectName,
        now: Moment,
    ) -> Recheck {
        let (sender, running) = watch::channel(());
        let this = self.clone();
        tokio::spawn(async move {
            let _until_the_end = sender;
            if let Ok(_turn) = timeout(WAIT_FOR_A_TURN, this.recheck_turns.acquire()).await {
                // A failure leaves the stored page in force, and is counted in the metrics.
                let _ = this.refresh_if_outdated(remote, project).await;
            }
        });
        Recheck {
            began_at: now,
            awaited_until: Instant::now() + DOWNLOADS_WAIT,
            running,
        }
    }

    async fn refresh_if_outdated(
        self: &Arc<Self>,
        remote: Remote,
        project: ProjectName,
    ) -> Result<()> {
        let stored = self
            .db
            .read()
            .await?
            .upstream_pages()
            .get(&remote.page_name(&project))
            .await?;
        if let Some(page) = stored
            && self.good_until(&page) <= self.db.clock.now()
        {
            let fetched_at = page.fetched_at;
            drop(page);
            drop(
                self.clone()
                    .refresh(remote, project, Some(fetched_at))
                    .await?,
            );
        }
        Ok(())
    }
}
