//! Judging saved environments again when something changes, and telling the journal when one turns bad.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use model::access::actor::System;
use model::api::NewCheck;
use model::fleet::{CheckReport, Environment, MachineSpec, Placed, unjudged};
use model::journal::event::{Change, EnvironmentChange};
use model::refusal::{Cause, Refusal, Result};
use model::time::DAY;
use store::db::StoredEnvironment;
use wheel::native::environment::{Kind, Level};

use super::judging::Occasion;
use super::offers::Offers;
use super::supplier::Notes;
use super::{Fleet, Seen};

/// Most changes send no signal, and neither do other replicas.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const RETRY_ROUND_AFTER: Duration = Duration::from_secs(5);
/// An upstream may yank a file without a word in the journal.
const JUDGE_EVERY: Duration = DAY;
const RETRY_INCOMPLETE_AFTER: Duration = Duration::from_secs(5 * 60);
/// So many are judged with one look at each project's files. One that is saved meanwhile waits for no more.
const ENVIRONMENTS_IN_A_ROUND: usize = 25;

/// Tells an error from the others of an environment, however its words change.
fn key_of(placed: &Placed) -> String {
    format!("{} {}", placed.machine, placed.finding.label())
}

/// What the journal is to say of a report, given the errors that it has told of.
fn news_in(errors: &[&Placed], known: &BTreeSet<String>) -> Option<EnvironmentChange> {
    let new: Vec<_> = errors
        .iter()
        .filter(|placed| !known.contains(&key_of(placed)))
        .collect();
    let Some(first) = new.first() else {
        return (errors.is_empty() && !known.is_empty()).then_some(EnvironmentChange::Passes);
    };
    let machines: BTreeSet<String> = new.iter().map(|placed| placed.machine.clone()).collect();
    Some(EnvironmentChange::Fails {
        machines: Vec::from_iter(machines),
        message: first.finding.message.clone(),
    })
}

/// The report of an environment that could not be judged at all, which must not look like one that passes.
fn report_of_failure(
    name: &str,
    machines: &[MachineSpec],
    refusal: &Refusal,
) -> Result<CheckReport> {
    let mut report = CheckReport::default();
    let any_python = "py3".parse().ok();
    for machine in machines {
        let findings = vec![unjudged::not_judged(&refusal.to_string())];
        let mut named = machine.with_python(any_python.as_ref())?;
        named.description = machine.describe();
        report.add(
            Environment {
                name: name.to_owned(),
                findings,
                ..Environment::default()
            },
            &named,
        );
    }
    Ok(report)
}

impl Fleet {
    /// Keeps the saved environments judged. It runs until the server stops.
    pub async fn watch(self: Arc<Self>) {
        loop {
            match self.judge_some().await {
                Ok(true) => {}
                Ok(false) => _ = timeout(LOOK_EVERY, self.work.notified()).await,
                Err(error) => {
                    tracing::warn!(%error, "saved environments could not be judged, which will be tried again");
                    sleep(RETRY_ROUND_AFTER).await;
                }
            }
        }
    }

    /// Raises the revision of each environment that is due, or that a change since the last call concerns.
    pub(super) async fn note_changes(&self) -> Result<()> {
        let mut seen = self.seen.lock().await;
        let advisories = self.db.in_memory.advisories();
        let has_new_advisories =
            advisories.records > 0 && !Weak::ptr_eq(&seen.advisories, &Arc::downgrade(&advisories));
        let mut conn = self.db.read().await?;
        let serial = conn.journal().last_serial().await?;
        let ids = if has_new_advisories {
            let all = conn.environments().all().await?;
            all.iter().map(|environment| environment.id).collect()
        } else {
            // After a failover the journal may have gone back.
            conn.environments()
                .concerned(seen.serial.min(serial), serial, self.db.clock.now())
                .await?
        };
        drop(conn);
        if !ids.is_empty() {
            let mut write = self.db.write().await?;
            write.environments().outdate(&ids, serial).await?;
            write.commit().await?;
            self.work.notify_one();
        }
        *seen = Seen {
            serial,
            advisories: Arc::downgrade(&advisories),
        };
        Ok(())
    }

    /// Judges one round of environments, and returns whether more may be waiting.
    async fn judge_some(self: &Arc<Self>) -> Result<bool> {
        if !self.db.is_reachable() {
            return Ok(false);
        }
        self.note_changes().await?;
        if self
            .db
            .read()
            .await?
            .environments()
            .outdated(1)
            .await?
            .is_empty()
        {
            return Ok(false);
        }
        self.alone("environments", self.judge_round())
            .await
            .unwrap_or(Ok(false))
    }

    async fn judge_round(self: &Arc<Self>) -> Result<bool> {
        // The revisions are read before all that they stand for.
        let round = self
            .db
            .read()
            .await?
            .environments()
            .outdated(ENVIRONMENTS_IN_A_ROUND)
            .await?;
        let machines = self.machines_to_judge_for().await?;
        let occasion = Occasion {
            actor: System::Server.into(),
            is_saved: true,
            offers: Arc::new(Offers::new(self.index.clone())),
        };
        for environment in &round {
            self.judge_saved(environment, &machines, occasion.clone())
                .await?;
        }
        Ok(round.len() == ENVIRONMENTS_IN_A_ROUND)
    }

    async fn judge_saved(
        self: &Arc<Self>,
        saved: &StoredEnvironment,
        machines: &[MachineSpec],
        occasion: Occasion,
    ) -> Result<()> {
        let about = &saved.about;
        let load = async {
            let input = self.db.read().await?.environments().input(saved.id).await?;
            Ok(input.map(|input| NewCheck {
                name: about.name.clone(),
                channel: about.channel.clone(),
                input,
                machines: machines.to_vec(),
            }))
        };
        let (report, notes) = match self.judge(load, occasion).await {
            Ok(Some(judged)) => judged,
            Ok(None) => return Ok(()),
            Err(refusal) if matches!(refusal.cause, Cause::Busy | Cause::Unavailable) => {
                return Err(refusal);
            }
            Err(refusal) => {
                let notes = Notes {
                    is_incomplete: true,
                    ..Notes::default()
                };
                (report_of_failure(&about.name, machines, &refusal)?, notes)
            }
        };
        if self.store_report(saved, &report, notes).await? {
            self.store_kept_files(saved).await?;
        }
        Ok(())
    }

    /// Stores a report, and logs what is new in it. Returns whether the environment keeps other files than before.
    async fn store_report(
        &self,
        saved: &StoredEnvironment,
        report: &CheckReport,
        mut notes: Notes,
    ) -> Result<bool> {
        let name = &saved.about.name;
        let mut write = self.db.write().await?;
        let Some(mut known) = write.environments().known_errors(saved.id).await? else {
            return Ok(false);
        };
        let kept_before = write.environments().files(name).await?;
        let mut errors: Vec<&Placed> = report
            .findings
            .iter()
            .filter(|placed| placed.finding.level == Level::Error)
            .collect();
        // An upstream's outage turns no environment bad, and mends none either.
        if notes.is_incomplete {
            errors.retain(|placed| placed.finding.kind == Kind::Policy);
            notes.fetched.extend(kept_before.iter().cloned());
        }
        let news = news_in(&errors, &known)
            .filter(|news| !notes.is_incomplete || !matches!(news, EnvironmentChange::Passes));
        if !notes.is_incomplete {
            known.clear();
        }
        known.extend(errors.iter().map(|placed| key_of(placed)));
        if let Some(change) = news {
            let channel = saved.about.channel.channel.clone();
            write.log(
                &System::Server.into(),
                Change::Environment {
                    channel,
                    name: name.clone(),
                    change,
                },
            );
        }

        let now = write.now;
        let usual = now.plus(if notes.is_incomplete {
            RETRY_INCOMPLETE_AFTER
        } else {
            JUDGE_EVERY
        });
        let due_at = notes.changes_at.map_or(usual, |at| at.min(usual));
        write
            .environments()
            .save_report(saved, report, &known, now, due_at)
            .await?;
        let keeps_others = notes.fetched != kept_before;
        if keeps_others {
            write.environments().set_files(name, &notes.fetched).await?;
            write.cached().secure_kept(None).await?;
        }
        write.commit().await?;
        Ok(keeps_others)
    }

    /// Fetches again what was evicted while the environment was being judged.
    async fn store_kept_files(&self, saved: &StoredEnvironment) -> Result<()> {
        let channels = self.db.in_memory.channels();
        let Some(channel) = channels.get(saved.about.channel.channel.as_str()) else {
            return Ok(());
        };
        let missing = self
            .index
            .upstreams
            .store_kept(channel.clone(), vec![channel.id], None)
            .await?;
        if let Some(why) = missing.warning() {
            tracing::warn!(
                environment = saved.about.name,
                why,
                "kept files are missing, and will be tried again"
            );
        }
        Ok(())
    }
}
