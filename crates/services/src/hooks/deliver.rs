//! Sending what is due. Any replica may, once it has claimed the hook in the database.

use std::sync::Arc;
use std::time::Duration;

use boxed::boxed;
use tokio::task::JoinSet;

use model::refusal::{Refusal, Result};
use store::db::{Delivery, StoredHook};
use system::crash;

use super::Hooks;
use super::queue::drop_stale;
use super::send::{ANSWER_WITHIN, Undelivered};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// After this long, the sender is taken to be gone.
const CLAIM_LASTS: Duration = Duration::from_secs(ANSWER_WITHIN.as_secs() + 5);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);

fn pause_after(failures: i64) -> Duration {
    Duration::from_secs(1 << (failures - 1).clamp(0, 16)).min(LONGEST_PAUSE)
}

impl Hooks {
    /// Runs until the server stops.
    #[boxed]
    pub async fn run(self: Arc<Self>) {
        let mut senders = JoinSet::new();
        let mut queued_up_to = 0;
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            while senders.try_join_next().is_some() {}
            // What fails now is still in the database for the next round.
            for hook_id in self.due_hooks(&mut queued_up_to).await.unwrap_or_default() {
                // A slow receiver holds up no other.
                senders.spawn(self.clone().drain(hook_id));
            }
        }
    }

    async fn due_hooks(&self, queued_up_to: &mut i64) -> Result<Vec<i64>> {
        self.db.need_reachable()?;
        let last_serial = self.db.read().await?.journal().last_serial().await?;
        if last_serial != *queued_up_to {
            self.queue().await?;
            *queued_up_to = last_serial;
        }
        self.db.read().await?.hooks().due(self.db.clock.now()).await
    }

    async fn drain(self: Arc<Self>, hook_id: i64) {
        while let Ok(true) = self.deliver_next(hook_id).await {}
    }

    /// Sends a hook's next delivery that is due. Returns whether there was one and the receiver took it.
    async fn deliver_next(&self, hook_id: i64) -> Result<bool> {
        let mut write = self.db.write().await?;
        let now = write.now;
        let Some(mut delivery) = write.hooks().due_delivery(hook_id, now).await? else {
            return Ok(false);
        };
        let Some(stored) = write
            .hooks()
            .claim(hook_id, now, now.plus(CLAIM_LASTS))
            .await?
        else {
            return Ok(false);
        };
        // From here on its text stays as it is, since its id may have been seen.
        delivery.attempts += 1;
        write.hooks().save_delivery(&delivery).await?;
        write.commit().await?;
        crash::point("hook-claimed");

        let notice = serde_json::from_str(&delivery.notice).map_err(Refusal::internal)?;
        let outcome = self
            .sender
            .send(&stored.hook, &delivery.id, &notice, now)
            .await;
        self.record_attempt(&stored, &delivery, &outcome).await?;
        Ok(outcome.is_ok())
    }

    /// Deletes a delivery that was taken, or postpones one that was not.
    async fn record_attempt(
        &self,
        stored: &StoredHook,
        delivery: &Delivery,
        outcome: &Result<(), Undelivered>,
    ) -> Result<()> {
        let hook_id = stored.id;
        let mut write = self.db.write().await?;
        let now = write.now;
        match outcome {
            Ok(()) => {
                write.hooks().delete_delivery(&delivery.id).await?;
                write.hooks().note_delivered(hook_id, now).await?;
            }
            Err(Undelivered { why, pause }) => {
                tracing::warn!(
                    hook = stored.hook.name,
                    why,
                    "a hook failed, and will be tried again"
                );
                // It goes behind the others, in case it is this one that the receiver refuses.
                write
                    .hooks()
                    .postpone_delivery(&delivery.id, now.plus(pause_after(delivery.attempts)))
                    .await?;
                write
                    .hooks()
                    .note_undelivered(
                        hook_id,
                        why,
                        now.plus(pause_after(stored.failures + 1).max(*pause)),
                    )
                    .await?;
                drop_stale(&mut write, stored).await?;
            }
        }
        write.commit().await
    }
}
