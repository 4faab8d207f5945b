//! From the `WHEN` that someone names to a point in history that can no longer change.

use std::sync::Arc;
use std::time::{Duration, Instant};

use model::advice::Advice;
use model::channel::Channel;
use model::history::past::Past;
use model::history::when::{Cut, SnapshotName, When};
use model::refusal::{Refusal, Result};
use model::time::Moment;

use super::database::Db;

/// A reader can cause a seal, which is a write. So there is at most one in this time, for all readers together.
const BETWEEN_SEALS: Duration = Duration::from_millis(50);

impl Db {
    /// The moment that `when` names in a channel's history. This may write, so call it outside any transaction.
    pub async fn past(&self, channel: &Channel, when: &When) -> Result<Arc<Past>> {
        let key = (channel.id, when.clone());
        if let Some((stamp, past)) = self.known_moments.get(&key)
            && self.in_memory.is_current(stamp)
        {
            return Ok(past);
        }
        // No project has this name, so the stamp moves when a snapshot is deleted, and seldom otherwise.
        let stamp = self.in_memory.stamp(Some(""));
        let past = Arc::new(Box::pin(self.look_up(channel, when)).await?);
        self.known_moments.insert(key, (stamp, past.clone()));
        Ok(past)
    }

    /// A moment that can be read, and that lies after every change so far.
    pub async fn latest_moment(&self) -> Result<Moment> {
        let last_change = self.read().await?.journal().head().await?.last_moment();
        Ok(last_change.max(self.clock.now().minus(Duration::from_micros(1))))
    }

    /// The last change so far. Every later one lies after it, so several reads at this point see one state.
    pub async fn present_cut(&self) -> Result<Cut> {
        let at = self.read().await?.journal().head().await?.last_moment();
        Ok(Cut { at, pruned_by: at })
    }

    async fn look_up(&self, channel: &Channel, when: &When) -> Result<Past> {
        self.need_reachable()?;
        let at = match when {
            When::Snapshot(name) => self
                .read()
                .await?
                .snapshots()
                .moment_of(channel.id, name)
                .await?
                .ok_or_else(|| no_such_snapshot(channel, name))?,
            When::Time(at) => *at,
            When::Date(start) => start.end_of_day(),
        };
        let begins = self.read().await?.history().beginning(channel.id).await?;
        if at < begins {
            let name = &channel.name;
            let begins = begins.in_short();
            return Err(Refusal::invalid(format!(
                "The history of {name} begins at {begins}. Name a later moment than {when}."
            )));
        }
        self.seal(at, when).await?;
        let mut conn = self.read().await?;
        let reach = conn.history().reach_at(channel.id, at).await?;
        Ok(Past {
            cut: conn.history().cut_at(&reach.ids(), at).await?,
            reach,
        })
    }

    /// Makes sure that no change can come to lie at or before `at`: neither one that is being made, nor one by a replica
    /// whose clock is behind.
    async fn seal(&self, at: Moment, when: &When) -> Result<()> {
        let is_sealed = async || {
            Ok::<_, Refusal>(at <= self.read().await?.journal().head().await?.last_moment())
        };
        if is_sealed().await? {
            return Ok(());
        }
        let now = self.clock.now();
        if at >= now {
            let now = Moment(now.seconds() * 1_000_000).in_short();
            let end = if matches!(when, When::Date(_)) {
                "A date means its end, and "
            } else {
                ""
            };
            return Err(Refusal::invalid(format!(
                "{end}{when} is not yet past: the server's time is {now}. Name an earlier moment, or make a snapshot."
            )));
        }
        let mut last_seal = self.last_seal.lock().await;
        if !is_sealed().await? {
            let pause = last_seal.map_or(Duration::ZERO, |last| {
                BETWEEN_SEALS.saturating_sub(last.elapsed())
            });
            tokio::time::sleep(pause).await;
            let mut write = self.write().await?;
            let sealed = write.at.max(at);
            write.history().seal(sealed).await?;
            write.commit().await?;
            *last_seal = Some(Instant::now());
        }
        Ok(())
    }
}

pub fn no_such_snapshot(channel: &Channel, name: &SnapshotName) -> Refusal {
    Refusal::absent(format!("{} has no snapshot {name}.", channel.name))
        .advising(Advice::List("snapshot"))
}
