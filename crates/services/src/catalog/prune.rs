//! Applying a channel's retention: planned without a lock, and carried out in short transactions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use model::access::actor::{Actor, System};
use model::access::{Caller, Role};
use model::api::{FileInfo, PruneReport, PruneRequest};
use model::channel::Channel;
use model::history::plan::need_as_shown;
use model::journal::event::{Change, FileChange};
use model::refusal::{Refusal, Result};
use model::release::entry::{Entry, State};
use model::time::Moment;
use store::budget::run_in_background;
use store::db::Write;
use system::crash;

use super::Catalog;
use super::prune_plan::{Doomed, Plan};

/// The files in one transaction. An upload waits for one batch at most.
const BATCH: usize = 200;
/// How often a prune plans anew before it gives up. Only a change that concerns a plan overtakes it.
const MOST_PLANS: usize = 20;

/// How far a prune has come. This makes all its batches one action, in the journal and in history.
#[derive(Default)]
struct Progress {
    action: Option<i64>,
    began_at: Option<Moment>,
    is_at_last_batch: bool,
    bytes_freed: u64,
}

/// The files that a retention would prune at once.
pub struct Due {
    pub files: usize,
    /// Stands for these very files.
    pub plan: String,
}

impl Catalog {
    /// Applies the channel's retention. Each pruned file goes to `tell`, and not into the report.
    /// This blocks its thread, so run it in the background, in the lane for prunes.
    pub async fn prune(
        &self,
        request: &PruneRequest,
        caller: &Caller,
        mut tell: impl FnMut(FileInfo) -> Result<()>,
    ) -> Result<PruneReport> {
        let mut report = PruneReport::default();
        let mut progress = Progress::default();
        let mut agreed: Option<HashSet<i64>> = None;
        for _ in 0..MOST_PLANS {
            // Another replica may have changed the retention a moment ago.
            self.db.catch_up().await?;
            let channel = self
                .find_channel(&request.channel, caller, Role::Maintain)
                .await?;
            let mut plan =
                Plan::make(&mut self.db.snapshot().await?, channel, caller, &self.db).await?;
            match &agreed {
                // A later plan must not take what the first did not.
                Some(ids) => plan.narrow_to(ids),
                None => {
                    report.plan = plan.fingerprint();
                    need_as_shown(request.plan.as_deref(), &report.plan)?;
                    if request.plan.is_some() {
                        agreed = Some(plan.doomed.iter().map(|doomed| doomed.id).collect());
                    }
                }
            }
            report.spared = std::mem::take(&mut plan.spared);
            report.kept = plan.kept;
            let is_whole = self
                .follow_plan(&mut plan, request, caller, &mut progress, &mut tell)
                .await?;
            if is_whole {
                return Ok(PruneReport {
                    action: progress.action,
                    bytes_freed: progress.bytes_freed,
                    ..report
                });
            }
        }
        Err(Refusal::busy(
            "other changes to the files that are to be pruned",
        ))
    }

    /// Prunes the plan's files a batch at a time. Returns false if another change overtakes the plan before its end.
    async fn follow_plan(
        &self,
        plan: &mut Plan,
        request: &PruneRequest,
        caller: &Caller,
        progress: &mut Progress,
        tell: &mut impl FnMut(FileInfo) -> Result<()>,
    ) -> Result<bool> {
        let state = if request.dry_run {
            State::Listed
        } else {
            State::Pruned
        };
        let doomed = std::mem::take(&mut plan.doomed);
        for (number, batch) in doomed.chunks(BATCH).enumerate() {
            progress.is_at_last_batch = (number + 1) * BATCH >= doomed.len();
            let entries = self.entries_of(batch).await?;
            if !request.dry_run && !self.prune_batch(plan, &entries, caller, progress).await? {
                return Ok(false);
            }
            progress.bytes_freed += batch.iter().map(|doomed| doomed.frees_bytes).sum::<u64>();
            for entry in &entries {
                let file = FileInfo::new(entry, &plan.channel.name);
                tell(FileInfo { state, ..file })?;
            }
        }
        Ok(true)
    }

    /// What a prune would take now, if the channel were as given.
    pub async fn due(self: &Arc<Self>, channel: Channel, caller: &Caller) -> Result<Due> {
        let plan = self
            .plan(channel.into(), caller.clone(), caller.actor())
            .await?;
        Ok(Due {
            files: plan.doomed.len(),
            plan: plan.fingerprint(),
        })
    }

    /// The ids of the entries that the next prune of a channel will take.
    pub(crate) async fn doomed_entries(
        self: &Arc<Self>,
        channel_id: i64,
        client: &Actor,
    ) -> Result<HashSet<i64>> {
        let Some(channel) = self.db.in_memory.channels().by_id(channel_id).cloned() else {
            return Ok(HashSet::new());
        };
        let plan = self
            .plan(channel, Caller::internal(System::Retention), client)
            .await?;
        Ok(plan.doomed.iter().map(|doomed| doomed.id).collect())
    }

    /// Plans a prune by `caller`, in the background and in `client`'s turn.
    async fn plan(
        self: &Arc<Self>,
        channel: Arc<Channel>,
        caller: Caller,
        client: &Actor,
    ) -> Result<Plan> {
        let permit = self.budget.prunes.enter(client).await?;
        let db = self.db.clone();
        let make =
            async move { Plan::make(&mut db.snapshot().await?, channel, &caller, &db).await };
        run_in_background(permit, make).await
    }

    /// The entries of a batch, in the order of the plan.
    async fn entries_of(&self, batch: &[Doomed]) -> Result<Vec<Entry>> {
        let ids: Vec<i64> = batch.iter().map(|doomed| doomed.id).collect();
        let found = self.db.read().await?.entries().by_ids(&ids).await?;
        let mut by_id: HashMap<i64, Entry> =
            found.into_iter().map(|entry| (entry.id, entry)).collect();
        Ok(ids.iter().filter_map(|id| by_id.remove(id)).collect())
    }

    /// Prunes one batch in one transaction. Returns false, with nothing changed, if the plan no longer holds.
    async fn prune_batch(
        &self,
        plan: &mut Plan,
        batch: &[Entry],
        caller: &Caller,
        progress: &mut Progress,
    ) -> Result<bool> {
        let (mut write, caller) = self.begin(caller).await?;
        let channel = self.channel(&plan.channel.name, &caller, Role::Maintain)?;
        if channel != plan.channel || plan.is_overtaken(&mut write).await? {
            return Ok(false);
        }
        if !plan.saved_among(batch, &mut write).await?.is_empty() {
            return Ok(false);
        }
        write.set_action(progress.action);
        write
            .prune_entries(batch, channel.settings.grace(self.grace))
            .await?;
        if progress.began_at.is_some() || !progress.is_at_last_batch {
            let at = write.at;
            // A moment between the batches of a prune sees none of them.
            let began_at = write
                .history()
                .note_prune_batch(channel.id, progress.began_at, at, progress.is_at_last_batch)
                .await?;
            progress.began_at = Some(began_at);
        }

        for entry in batch {
            caller.need_to_write(
                Role::Maintain,
                channel.name.as_str(),
                &entry.filename.project,
            )?;
            write.log_file(caller.actor(), &channel.name, entry, FileChange::Prune);
        }
        // The next batch must not take this one for a change that has overtaken the plan.
        plan.serial = write.serial();
        progress.action = write.action();
        write.commit().await?;
        crash::point("prune-batch");
        Ok(true)
    }
}

impl Plan {
    /// Whether something has happened since that could spare a doomed file. A new file can do so only by being of
    /// its release, requiring that or being yanked, so a stream of uploads does not keep a prune from ending.
    async fn is_overtaken(&self, write: &mut Write<'_>) -> Result<bool> {
        let mut arrivals = Vec::new();
        for change in write
            .journal()
            .changes_after(self.serial, self.channel.name.as_str())
            .await?
        {
            // Each batch is compared with the saved environments anyway.
            if matches!(change, Some(Change::Environment { .. })) {
                continue;
            }
            let Some(Change::File {
                project,
                entry_id,
                change,
                ..
            }) = change
            else {
                return Ok(true);
            };
            match change {
                FileChange::Skip { .. } | FileChange::SkipPromotion { .. } => {}
                FileChange::Expire
                | FileChange::Damage { .. }
                | FileChange::Repair
                | FileChange::Mismatch(_) => {}
                FileChange::Block { .. } | FileChange::Advisory { .. } | FileChange::MarkOwn => {}
                FileChange::Publish | FileChange::Promote { .. } | FileChange::Replace { .. } => {
                    arrivals.push(entry_id)
                }
                _ if project
                    .parse()
                    .is_ok_and(|project| self.dooms_some_of(&project)) =>
                {
                    return Ok(true);
                }
                // It may have been listed again, or pinned, and so spare what it requires.
                _ => arrivals.push(entry_id),
            }
        }
        if arrivals.is_empty() {
            return Ok(false);
        }
        self.is_overtaken_by_arrivals(write, &arrivals).await
    }

    /// Whether one of the entries with these ids could spare a doomed file.
    async fn is_overtaken_by_arrivals(&self, write: &mut Write<'_>, ids: &[i64]) -> Result<bool> {
        let entries = write.entries().by_ids(ids).await?;
        let requirements = write.entries().requirements_of(ids).await?;
        for entry in &entries {
            let project = &entry.filename.project;
            // A yanked file may have replaced the build that was to be kept.
            let may_replace_kept = entry.yanked.is_some() && self.dooms_some_of(project);
            if may_replace_kept || self.dooms(project, &entry.filename.version) {
                return Ok(true);
            }
        }
        let mut pins = requirements.values().flatten();
        Ok(pins.any(|(project, version)| self.dooms(project, version)))
    }
}
