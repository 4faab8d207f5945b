//! From the journal to deliveries. One transaction stores them and moves the cursor, so each event is queued once.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use model::api::Event;
use model::journal::activity::LONGEST_ACTION;
use model::random;
use model::refusal::{Refusal, Result};
use model::time::DAY;
use store::db::{Conn, Delivery, JournalFilter, StoredHook, Write};

use super::Hooks;
use super::notice::Notice;

/// The fact that holds the serial of the last event that was queued.
const CURSOR: &str = "hooks-cursor";
const BATCH: u32 = 500;
/// A large action is queued in several batches, which must all find its delivery unsent.
const SETTLED_AFTER: Duration = Duration::from_millis(500);
const KEPT_FOR: Duration = Duration::from_secs(3 * DAY.as_secs());
const MOST_WAITING: usize = 10_000;

/// The next events that some hook may have missed, and the hooks.
async fn next_events(conn: &mut Conn) -> Result<(Vec<Event>, Vec<StoredHook>)> {
    let hooks = conn.hooks().await?;
    let Some(oldest_hook) = hooks.iter().map(|hook| hook.id).min() else {
        return Ok(Default::default());
    };
    let cursor = conn
        .fact(CURSOR)
        .await?
        .and_then(|text| text.parse().ok())
        .unwrap_or(0);
    let filter = JournalFilter {
        after: Some(oldest_hook.max(cursor)),
        limit: BATCH,
        ..JournalFilter::default()
    };
    Ok((conn.journal(filter).await?, hooks))
}

fn is_for(event: &Event, stored: &StoredHook) -> bool {
    event.serial > stored.id && stored.hook.wants(&event.action, event.channel.as_deref())
}

/// Drops what a hook has not taken in time.
pub async fn drop_stale(write: &mut Write<'_>, stored: &StoredHook) -> Result<()> {
    let oldest = write.now.minus(KEPT_FOR);
    match write
        .drop_deliveries(stored.id, oldest, MOST_WAITING)
        .await?
    {
        0 => {}
        dropped => {
            tracing::warn!(
                hook = stored.hook.name,
                dropped,
                "a hook has failed for too long, and loses deliveries"
            )
        }
    }
    Ok(())
}

impl Hooks {
    pub(super) async fn queue(&self) -> Result<()> {
        loop {
            // Looking needs no lock. Events that nobody wants are passed over once there is a whole batch of them.
            let (events, hooks) = next_events(&mut self.db.read().await?).await?;
            if events.len() < BATCH as usize
                && !events
                    .iter()
                    .any(|event| hooks.iter().any(|hook| is_for(event, hook)))
            {
                return Ok(());
            }
            let mut write = self.db.write().await?;
            let (events, hooks) = next_events(&mut write).await?;
            let Some(last) = events.last() else {
                return Ok(());
            };
            for hook in &hooks {
                self.queue_for(&mut write, hook, &events).await?;
            }
            write.set_fact(CURSOR, &last.serial.to_string()).await?;
            write.commit().await?;
        }
    }

    async fn queue_for(
        &self,
        write: &mut Write<'_>,
        stored: &StoredHook,
        events: &[Event],
    ) -> Result<()> {
        let mut topics: BTreeMap<String, (&Event, Notice)> = BTreeMap::new();
        for event in events.iter().filter(|event| is_for(event, stored)) {
            let notice = Notice::of(event, self.public_url.as_deref());
            match topics.entry(event.topic()) {
                Entry::Occupied(known) => known.into_mut().1.join(notice),
                Entry::Vacant(place) => _ = place.insert((event, notice)),
            }
        }
        let (now, is_wanted) = (write.now, !topics.is_empty());
        for (topic, (first, mut notice)) in topics {
            // Retention and collection take many transactions.
            let is_slow =
                first.comes_file_by_file() || ["prune", "expire"].contains(&first.action.as_str());
            let due_at = now.plus(if is_slow {
                self.delay.max(SETTLED_AFTER)
            } else {
                SETTLED_AFTER
            });
            let (mut id, mut created_at) =
                (format!("msg_{:016x}{}", first.serial, random::hex(6)), now);
            if let Some(open) = write
                .open_delivery(stored.id, &topic, now.minus(LONGEST_ACTION.max(self.delay)))
                .await?
            {
                let later = std::mem::replace(
                    &mut notice,
                    serde_json::from_str(&open.notice).map_err(Refusal::internal)?,
                );
                notice.join(later);
                (id, created_at) = (open.id, open.created_at);
            }
            let notice = serde_json::to_string(&notice).map_err(Refusal::internal)?;
            write
                .save_delivery(&Delivery {
                    id,
                    hook_id: stored.id,
                    topic,
                    notice,
                    created_at,
                    due_at,
                    attempts: 0,
                })
                .await?;
        }
        if is_wanted {
            drop_stale(write, stored).await
        } else {
            Ok(())
        }
    }
}
