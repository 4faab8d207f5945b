//! Listing releases of one channel in another: all or nothing, and with no bytes copied.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::access::{Caller, Role};
use model::api::{PromoteRequest, Published};
use model::channel::conflict::{Outcome, Skipping};
use model::channel::gpu_gate::GpuGate;
use model::channel::{Channel, conflict};
use model::history::past::Availability;
use model::history::plan;
use model::journal::event::FileChange;
use model::refusal::{Cause, Refusal, Result};
use model::release::entry::Entry;
use model::release::expect::{Gap, PUBLISH_THE_REST, check_total, gaps};
use model::release::promotion::PromotionWarning;
use store::db::{Conn, Which, Write};
use system::crash;
use wheel::native::Gpus;

use super::Catalog;
use super::edit::can_rescue;
use super::gates::absent_siblings;
use super::record::admit;
use super::select::Selection;
use crate::inspector::{Torches, need_read};

const NOT_DONE: &str = "Nothing was promoted";

impl Catalog {
    pub async fn promote(
        &self,
        request: &PromoteRequest,
        caller: &Caller,
    ) -> Result<Vec<Published>> {
        need_versions(request)?;
        let target = self
            .find_channel(&request.to, caller, Role::Promote)
            .await?;
        let source = self
            .find_channel(&request.from.channel, caller, Role::Read)
            .await?;
        let which = match &request.from.when {
            Some(when) => Which::OnPageAt(self.past(&source, when, caller).await?.cut),
            None => Which::All,
        };
        check_total(&request.expect)?;
        let gpus = Gpus::of(request.gpus.iter().copied())?;
        let gpu_gate = GpuGate {
            gpus: &gpus,
            is_strict: request.strict,
        };
        let has_gates = !target.settings.gates.is_empty() || !target.settings.gate_gpus.is_empty();
        if gpu_gate.is_asked_for()
            || target.rejects_mismatches()
            || has_gates
            || !request.expect.is_empty()
        {
            self.have_read(request, [&source, &target], which, caller)
                .await?;
        }
        self.admit_promoted_names(request, &source, &target, which, caller)
            .await?;

        let (mut write, caller) = self.begin(caller).await?;
        let target = self.channel(&request.to, &caller, Role::Promote)?;
        let source = self.channel(&request.from.channel, &caller, Role::Read)?;
        if source.id == target.id {
            let cure = if request.from.when.is_some() {
                "Use 'wheelyard rollback'"
            } else {
                "Give another --to"
            };
            return Err(Refusal::invalid(format!(
                "The files are in {} already. {cure}.",
                target.name
            )));
        }
        target.admit_promotion(&source.name)?;
        let mut selected = resolve(&mut write, request, &source, which).await?;
        self.need_unblocked(&selected, &source)?;
        self.inspector
            .check_torch(&mut selected, &Torches::of(&source))
            .await?;
        let (mut outcomes, mut promoted) = (Vec::new(), Vec::new());
        for entry in selected {
            let (outcome, entry) = list_in(&mut write, &target, entry, &source, &caller).await?;
            outcomes.push(outcome);
            promoted.push(entry);
            crash::point("promote-first-file");
        }
        self.need_unblocked(&promoted, &target)?;
        self.inspector
            .check_torch(&mut promoted, &Torches::of(&target))
            .await?;
        for (entry, outcome) in promoted.iter().zip(&outcomes) {
            // The target's torch may be another than the source's.
            if !matches!(outcome, Outcome::Identical | Outcome::Skipped) {
                target.admit_mismatches(&entry.filename, &entry.mismatches())?;
            }
        }
        Gap::refuse(
            &gaps(&request.expect, &promoted),
            NOT_DONE,
            PUBLISH_THE_REST,
        )?;
        if gpu_gate.is_asked_for() {
            // A file that the target keeps in place of a skipped one may not have been read.
            need_read(&promoted)?;
            gpu_gate.refuse(&promoted, NOT_DONE)?;
        }
        let mut doubts = absent_siblings(&mut write, request, &source, which, &promoted).await?;
        doubts.extend(
            self.admit_promoted(&mut write, &target, &source, &promoted)
                .await?,
        );
        refuse_doubts(&doubts, &target, request.strict)?;
        let each = outcomes.into_iter().zip(&promoted);
        let mut answers: Vec<Published> = each
            .map(|(outcome, entry)| Published::new(outcome, entry, &target.name))
            .collect();
        for doubt in doubts {
            let at = promoted
                .iter()
                .position(|entry| entry.filename.project == doubt.project);
            answers[at.unwrap_or(0)].warnings.push(doubt.message);
        }
        let plan = plan::of(answers.iter().map(describe));
        plan::need_as_shown(request.plan.as_deref(), &plan)?;
        let has_changed = answers
            .iter()
            .any(|answer| !matches!(answer.outcome, Outcome::Identical | Outcome::Skipped));
        for answer in &mut answers {
            answer.plan = Some(plan.clone());
            answer.action = write.action().filter(|_| has_changed && !request.dry_run);
        }
        if !request.dry_run {
            write.commit().await?;
            crash::point("promote-committed");
        }
        Ok(answers)
    }

    /// Waits, without the write lock, for the selected wheels' binaries and for the torches of the source and the target.
    async fn have_read(
        &self,
        request: &PromoteRequest,
        [source, target]: [&Arc<Channel>; 2],
        which: Which,
        caller: &Caller,
    ) -> Result<()> {
        let _place = self.budget.reports.enter(caller.actor()).await?;
        let mut entries = resolve(&mut self.db.read().await?, request, source, which).await?;
        for channel in [source, target] {
            self.inspector
                .read_now(&mut entries, &Torches::of(channel), |_| true)
                .await?;
            need_read(&entries)?;
        }
        Ok(())
    }

    /// A promotion may bring a new name into a channel, as an upload does.
    async fn admit_promoted_names(
        &self,
        request: &PromoteRequest,
        source: &Channel,
        target: &Arc<Channel>,
        which: Which,
        caller: &Caller,
    ) -> Result<()> {
        if !self.checks_names_for(target) {
            return Ok(());
        }
        let entries = resolve(&mut self.db.read().await?, request, source, which).await?;
        let by_project: BTreeMap<_, _> = entries
            .iter()
            .map(|entry| (&entry.filename.project, entry))
            .collect();
        for entry in by_project.into_values() {
            self.admit_name(&entry.filename, target, caller).await?;
        }
        Ok(())
    }

    /// A block that names only the source would not follow the file, and one in the target would leave a hole there.
    fn need_unblocked(&self, entries: &[Entry], channel: &Arc<Channel>) -> Result<()> {
        let policy = self.db.policy_of(channel);
        for entry in entries {
            if let Some(why) = policy.rule_against(entry) {
                return Err(Refusal::forbidden(format!(
                    "{NOT_DONE}: {} is {why}. Promote other files.",
                    entry.label()
                )));
            }
        }
        Ok(())
    }
}

/// A project's name alone stands for all its releases, which is seldom what someone means to promote.
fn need_versions(request: &PromoteRequest) -> Result<()> {
    match request
        .select
        .iter()
        .find(|selector| !selector.has_versions())
    {
        Some(selector) if !request.all => Err(Refusal::invalid(format!(
            "{selector} names no version. Write {selector}==VERSION, or give --all for every release."
        ))),
        _ => Ok(()),
    }
}

/// A file's line of the plan.
fn describe(Published { outcome, file, .. }: &Published) -> String {
    format!("{outcome} {} {} {}", file.label(), file.sha256, file.yanked)
}

async fn resolve(
    conn: &mut Conn,
    request: &PromoteRequest,
    source: &Channel,
    which: Which,
) -> Result<Vec<Entry>> {
    let selection = Selection {
        channel: source,
        scope: &request.from,
        which,
        takes_neutral_files: true,
        only: &[],
    };
    let entries = selection
        .resolve(conn, &request.select, |entry, by| {
            entry.is_listed() || can_rescue(entry, by)
        })
        .await?;
    if request.from.when.is_some() {
        let fates = conn
            .availability_of(&entries.iter().collect::<Vec<_>>())
            .await?;
        if let Some((entry, fate)) = entries
            .iter()
            .zip(fates)
            .find(|(_, fate)| *fate != Availability::Stored)
        {
            let message = format!(
                "{NOT_DONE}: {} {}. First {}.",
                entry.label(),
                fate.describe(),
                fate.cure()
            );
            return Err(Refusal::new(Cause::Gone, message));
        }
    }
    Ok(entries)
}

/// Gives the entry that has the name afterwards.
async fn list_in(
    write: &mut Write<'_>,
    target: &Channel,
    entry: Entry,
    source: &Channel,
    caller: &Caller,
) -> Result<(Outcome, Entry)> {
    caller.need_to_write(Role::Promote, target.name.as_str(), &entry.filename.project)?;
    let holder = write
        .holder_of(target.id, entry.filename.as_str(), &entry.placement)
        .await?;
    let outcome = conflict::decide(holder.as_ref(), entry.sha256, target, Skipping::CannotAsk)?;
    if target.rejects_mismatches() && !matches!(outcome, Outcome::Identical | Outcome::Skipped) {
        need_read([&entry])?;
        target.admit_mismatches(&entry.filename, &entry.mismatches())?;
    }
    let mut candidate = Entry {
        channel_id: target.id,
        pinned: false,
        ..entry
    };
    candidate.is_third_party |= source.settings.no_claim;
    candidate.relist(write.now);
    candidate.pass_to(caller.actor());
    let (entry, from) = (
        admit(write, outcome, holder, candidate).await?,
        source.name.clone(),
    );
    if matches!(outcome, Outcome::New | Outcome::Replaced) {
        write.note_new_entry(&entry).await?;
    }
    match outcome {
        Outcome::Identical => {}
        Outcome::Skipped => write.log_file(
            caller.actor(),
            &target.name,
            &entry,
            FileChange::SkipPromotion { from },
        ),
        Outcome::New | Outcome::Relisted | Outcome::Replaced => {
            write.log_file(
                caller.actor(),
                &target.name,
                &entry,
                FileChange::Promote { from },
            );
            write.log_mismatches(&target.name, &entry);
        }
    }
    Ok((outcome, entry))
}

fn refuse_doubts(doubts: &[PromotionWarning], target: &Channel, is_strict: bool) -> Result<()> {
    let fatal: Vec<&PromotionWarning> = doubts
        .iter()
        .filter(|doubt| is_strict || target.settings.is_gated(&doubt.project))
        .collect();
    if fatal.is_empty() {
        return Ok(());
    }
    let cure = match fatal
        .iter()
        .any(|doubt| target.settings.is_gated(&doubt.project))
    {
        true => format!(
            "The gate of {} refuses that. Mend it, or have an admin lift the gate for once.",
            target.name
        ),
        false => "Mend that, or leave --strict out.".to_owned(),
    };
    let messages: Vec<&str> = fatal.iter().map(|doubt| doubt.message.as_str()).collect();
    let refusal = Refusal::new(
        Cause::Incomplete,
        format!("{NOT_DONE}. {} {cure}", messages.join(" ")),
    );
    Err(refusal.lacking(
        fatal
            .iter()
            .flat_map(|doubt| doubt.missing.clone())
            .collect(),
    ))
}
