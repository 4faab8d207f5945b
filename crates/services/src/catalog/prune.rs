//! Applying a channel's retention: planned without a lock, and carried out in short transactions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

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

/// An upload waits for one batch at most.
const BATCH: usize = 200;
/// Each plan is overtaken only by a change that concerns it, so this many mean that someone keeps making those.
const MOST_PLANS: usize = 20;

/// What makes all the batches of a prune one action, in the journal and in history.
#[derive(Default)]
struct Progress {
    action: Option<i64>,
    began_at: Option<Moment>,
    is_at_last_batch: bool,
}

/// The files that a retention would prune at once.
pub struct Due {
    pub files: usize,
    /// Stands for these very files.
    pub plan: String,
}

impl Catalog {
    /// Each pruned file goes to `tell`, and not into the report. It blocks its thread, so run it aside, in the lane for prunes.
    pub async fn prune(
        &self,
        request: &PruneRequest,
        caller: &Caller,
        mut tell: impl FnMut(FileInfo) -> Result<()>,
    ) -> Result<PruneReport> {
        let (mut report, mut progress) = (PruneReport::default(), Progress::default());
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
                    agreed = request
                        .plan
                        .as_ref()
                        .map(|_| plan.doomed.iter().map(|doomed| doomed.id).collect());
                }
            }
            (report.spared, report.kept) = (std::mem::take(&mut plan.spared), plan.kept);
            let (doomed, mut is_whole) = (std::mem::take(&mut plan.doomed), true);
            for (number, batch) in doomed.chunks(BATCH).enumerate() {
                progress.is_at_last_batch = (number + 1) * BATCH >= doomed.len();
                let entries = self.entries_of(batch).await?;
                if !request.dry_run
                    && !self
                        .carry_out(&mut plan, &entries, caller, &mut progress)
                        .await?
                {
                    is_whole = false;
                    break;
                }
                report.bytes_freed += batch.iter().map(|doomed| doomed.frees_bytes).sum::<u64>();
                for entry in &entries {
                    let state = if request.dry_run {
                        State::Listed
                    } else {
                        State::Pruned
                    };
                    tell(FileInfo {
                        state,
                        ..FileInfo::new(entry, &plan.channel.name)
                    })?;
                }
            }
            if is_whole {
                return Ok(PruneReport {
                    action: progress.action,
                    ..report
                });
            }
        }
        Err(Refusal::busy(
            "other changes to the files that are to be pruned",
        ))
    }

    /// What a prune would take now, if the channel were as given.
    pub async fn due(self: &Arc<Self>, channel: Channel, caller: &Caller) -> Result<Due> {
        let place = self.budget.prunes.enter(caller.actor()).await?;
        let catalog = self.clone();
        let caller = caller.clone();
        let count = async move {
            let plan = Plan::make(
                &mut catalog.db.snapshot().await?,
                channel.into(),
                &caller,
                &catalog.db,
            )
            .await?;
            Ok(Due {
                files: plan.doomed.len(),
                plan: plan.fingerprint(),
            })
        };
        run_in_background(place, count).await
    }

    /// In the order of the plan.
    async fn entries_of(&self, batch: &[Doomed]) -> Result<Vec<Entry>> {
        let ids: Vec<i64> = batch.iter().map(|doomed| doomed.id).collect();
        let found = self.db.read().await?.entries(&ids).await?;
        let mut by_id: HashMap<i64, Entry> =
            found.into_iter().map(|entry| (entry.id, entry)).collect();
        Ok(ids.iter().filter_map(|id| by_id.remove(id)).collect())
    }

    /// False, with nothing changed, if the plan no longer holds.
    async fn carry_out(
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
        write.set_action(progress.action);
        write
            .prune_entries(batch, channel.settings.grace(self.grace))
            .await?;
        if progress.began_at.is_some() || !progress.is_at_last_batch {
            let at = write.at;
            progress.began_at = Some(
                write
                    .note_prune_batch(channel.id, progress.began_at, at, progress.is_at_last_batch)
                    .await?,
            );
        }

        for entry in batch {
            caller.need_to_write(
                Role::Maintain,
                channel.name.as_str(),
                &entry.filename.project,
            )?;
            write.log_file(caller.actor(), &channel.name, entry, FileChange::Prune);
        }
        (plan.serial, progress.action) = (write.serial(), write.action());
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
            .changes_after(self.serial, self.channel.name.as_str())
            .await?
        {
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
        let (entries, requirements) = (
            write.entries(&arrivals).await?,
            write.requirements_of(&arrivals).await?,
        );
        // A yanked file may have replaced the build that was to be kept.
        let is_yanked =
            |entry: &Entry| entry.yanked.is_some() && self.dooms_some_of(&entry.filename.project);
        Ok(entries.iter().any(|entry| {
            is_yanked(entry) || self.dooms(&entry.filename.project, &entry.filename.version)
        }) || requirements
            .values()
            .flatten()
            .any(|(project, version)| self.dooms(project, version)))
    }
}
