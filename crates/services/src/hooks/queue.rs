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
    let hooks = conn.hooks().all().await?;
    let Some(oldest_hook) = hooks.iter().map(|hook| hook.id).min() else {
        return Ok(Default::default());
    };
    let cursor = conn
        .schema()
        .fact(CURSOR)
        .await?
        .and_then(|text| text.parse().ok())
        .unwrap_or(0);
    let filter = JournalFilter {
        after: Some(oldest_hook.max(cursor)),
        limit: BATCH,
        ..JournalFilter::default()
    };
    Ok((conn.journal().events(filter).await?, hooks))
}

fn is_for(event: &Event, stored: &StoredHook) -> bool {
    event.serial > stored.id && stored.hook.wants(&event.action, event.channel.as_deref())
}

/// Drops what a hook has not taken in time.
pub async fn drop_stale(write: &mut Write<'_>, stored: &StoredHook) -> Result<()> {
    let oldest = write.now.minus(KEPT_FOR);
    let dropped = write
        .hooks()
        .drop_deliveries(stored.id, oldest, MOST_WAITING)
        .await?;
    if dropped > 0 {
        tracing::warn!(
            hook = stored.hook.name,
            dropped,
            "a hook has failed for too long, and loses deliveries"
        );
    }
    Ok(())
}

impl Hooks {
    pub(super) async fn queue(&self) -> Result<()> {
        loop {
            // Looking needs no lock. Events that nobody wants are passed over once there is a whole batch of them.
            let (events, hooks) = next_events(&mut self.db.read().await?).await?;
            let is_any_wanted = events
                .iter()
                .any(|event| hooks.iter().any(|hook| is_for(event, hook)));
            if !is_any_wanted && events.len() < BATCH as usize {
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
            write
                .schema()
                .set_fact(CURSOR, &last.serial.to_string())
                .await?;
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
        if topics.is_empty() {
            return Ok(());
        }
        for (topic, (first, notice)) in topics {
            self.queue_notice(write, stored.id, topic, first, notice)
                .await?;
        }
        drop_stale(write, stored).await
    }

    /// Adds a notice to the delivery that is still open for its topic, or else makes a new delivery of it.
    async fn queue_notice(
        &self,
        write: &mut Write<'_>,
        hook_id: i64,
        topic: String,
        first: &Event,
        notice: Notice,
    ) -> Result<()> {
        let now = write.now;
        let made_after = now.minus(LONGEST_ACTION.max(self.delay));
        let (id, created_at, notice) = match write
            .hooks()
            .open_delivery(hook_id, &topic, made_after)
            .await?
        {
            Some(open) => {
                let mut joined: Notice =
                    serde_json::from_str(&open.notice).map_err(Refusal::internal)?;
                joined.join(notice);
                (open.id, open.created_at, joined)
            }
            None => {
                let id = format!("msg_{:016x}{}", first.serial, random::hex(6));
                (id, now, notice)
            }
        };
        let delivery = Delivery {
            id,
            hook_id,
            topic,
            notice: serde_json::to_string(&notice).map_err(Refusal::internal)?,
            created_at,
            due_at: now.plus(self.wait_after(first)),
            attempts: 0,
        };
        write.hooks().save_delivery(&delivery).await
    }

    /// How long a delivery waits for more events of the same action.
    fn wait_after(&self, event: &Event) -> Duration {
        // Retention and collection take many transactions.
        let is_slow =
            event.comes_file_by_file() || ["prune", "expire"].contains(&event.action.as_str());
        if is_slow {
            self.delay.max(SETTLED_AFTER)
        } else {
            SETTLED_AFTER
        }
    }
}
