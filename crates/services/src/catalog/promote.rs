//! Listing releases of one channel in another: all or nothing, and with no bytes copied.

use std::collections::BTreeMap;
use std::sync::Arc;

use boxed::boxed;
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
use model::release::binaries::Inspected;

const NOT_DONE: &str = "Nothing was promoted";

impl Catalog {
    #[boxed]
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
        if needs_binaries(request, &gpu_gate, &target) {
            self.wait_for_binaries(request, [&source, &target], which, caller)
                .await?;
        }
        self.admit_promoted_names(request, &source, &target, which, caller)
            .await?;

        let (mut write, caller) = self.begin(caller).await?;
        let target = self.channel(&request.to, &caller, Role::Promote)?;
        let source = self.channel(&request.from.channel, &caller, Role::Read)?;
        need_other_channel(request, &source, &target)?;
        target.admit_promotion(&source.name)?;
        let mut selected = resolve(&mut write, request, &source, which).await?;
        self.check_in_channel(&mut selected, &source).await?;

        let listed = write.listed_bytes(target.id).await?;
        let (outcomes, mut promoted) =
            list_all_in(&mut write, &target, selected, &source, &caller).await?;
        target.admit_bytes(
            listed,
            write.listed_bytes(target.id).await?.saturating_sub(listed),
        )?;
        self.check_in_channel(&mut promoted, &target).await?;
        refuse_mismatches(&outcomes, &promoted, &target)?;
        need_expected(request, &gpu_gate, &promoted)?;
        let mut warnings = absent_siblings(&mut write, request, &source, which, &promoted).await?;
        warnings.extend(
            self.admit_promoted(&mut write, &target, &source, &promoted)
                .await?,
        );
        refuse_warnings(&warnings, &target, request.strict)?;

        let has_changed = outcomes.iter().copied().any(changes_target);
        let mut answers = answers_for(outcomes, &promoted, warnings, &target);
        if let Some(first) = answers.first_mut() {
            first
                .warnings
                .extend(remarks_on_gpus(&gpu_gate, &target, &promoted));
        }
        let plan = plan::of(answers.iter().map(describe));
        plan::need_as_shown(request.plan.as_deref(), &plan)?;
        for answer in &mut answers {
            answer.plan = Some(plan.clone());
            if has_changed && !request.dry_run {
                answer.action = write.action();
            }
        }
        if !request.dry_run {
            write.commit().await?;
            crash::point("promote-committed");
        }
        Ok(answers)
    }

    /// Refuses files that are blocked in `channel`, and notes in each entry how it links against that channel's torch.
    async fn check_in_channel(&self, entries: &mut [Entry], channel: &Arc<Channel>) -> Result<()> {
        self.need_unblocked(entries, channel)?;
        self.inspector
            .check_torch(entries, &Torches::of(channel))
            .await?;
        Ok(())
    }

    /// Waits, without the write lock, for the selected wheels' binaries and for the torches of the source and the target.
    async fn wait_for_binaries(
        &self,
        request: &PromoteRequest,
        [source, target]: [&Arc<Channel>; 2],
        which: Which,
        caller: &Caller,
    ) -> Result<()> {
        let _permit = self.budget.reports.enter(caller.actor()).await?;
        let mut entries = resolve(&mut self.db.read().await?, request, source, which).await?;
        for channel in [source, target] {
            self.inspector
                .read_now(&mut entries, &Torches::of(channel), |_| true)
                .await?;
            need_read(&entries)?;
        }
        Ok(())
    }

    /// Checks the projects' names, since a promotion may bring a new one into a channel, as an upload does.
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

    /// Refuses blocked files. A block that names only the source would not follow the file, and one in the target would
    /// leave a hole there.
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

/// Refuses a selector without a version. It stands for all releases, which is seldom what someone means to promote.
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

/// Whether any check of this promotion looks at the wheels' binaries.
fn needs_binaries(request: &PromoteRequest, gpu_gate: &GpuGate<'_>, target: &Channel) -> bool {
    let has_gates = !target.settings.gates.is_empty() || !target.settings.gate_gpus.is_empty();
    gpu_gate.is_asked_for()
        || target.rejects_mismatches()
        || has_gates
        || !request.expect.is_empty()
}

fn need_other_channel(request: &PromoteRequest, source: &Channel, target: &Channel) -> Result<()> {
    if source.id != target.id {
        return Ok(());
    }
    let cure = if request.from.when.is_some() {
        "Use 'wheelyard rollback'"
    } else {
        "Give another --to"
    };
    Err(Refusal::invalid(format!(
        "The files are in {} already. {cure}.",
        target.name
    )))
}

fn changes_target(outcome: Outcome) -> bool {
    !matches!(outcome, Outcome::Identical | Outcome::Skipped)
}

/// Applies the target's `on-mismatch` once more, since its torch may be another than the source's.
fn refuse_mismatches(outcomes: &[Outcome], promoted: &[Entry], target: &Channel) -> Result<()> {
    for (entry, outcome) in promoted.iter().zip(outcomes) {
        if changes_target(*outcome) {
            target.admit_mismatches(&entry.filename, &entry.mismatches())?;
        }
    }
    Ok(())
}

/// Refuses files that lack a cell or a GPU that the request itself asks for.
fn need_expected(
    request: &PromoteRequest,
    gpu_gate: &GpuGate<'_>,
    promoted: &[Entry],
) -> Result<()> {
    let missing = gaps(&request.expect, promoted);
    Gap::refuse(&missing, NOT_DONE, PUBLISH_THE_REST)?;
    if gpu_gate.is_asked_for() {
        // A file that the target keeps in place of a skipped one may not have been read.
        need_read(promoted)?;
        gpu_gate.refuse(promoted, NOT_DONE)?;
    }
    Ok(())
}

/// The remarks on the wheels that have passed the request's GPUs and the target's only because their kernels cannot be seen.
fn remarks_on_gpus(asked: &GpuGate<'_>, target: &Channel, promoted: &[Entry]) -> Vec<String> {
    let gpus = [asked.gpus, &target.settings.gate_gpus].concat();
    let gate = GpuGate {
        gpus: &gpus,
        ..*asked
    };
    gate.remarks(&Vec::from_iter(promoted))
}

/// One answer for each file. A warning goes with the first file of its project, or else with the first of all.
fn answers_for(
    outcomes: Vec<Outcome>,
    promoted: &[Entry],
    warnings: Vec<PromotionWarning>,
    target: &Channel,
) -> Vec<Published> {
    let mut answers = Vec::new();
    for (outcome, entry) in outcomes.into_iter().zip(promoted) {
        answers.push(Published::new(outcome, entry, &target.name));
    }
    for warning in warnings {
        let at = promoted
            .iter()
            .position(|entry| entry.filename.project == warning.project);
        answers[at.unwrap_or(0)].warnings.push(warning.message);
    }
    answers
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
        need_stored(conn, &entries).await?;
    }
    Ok(entries)
}

/// Refuses entries of a past moment whose bytes are no longer served.
async fn need_stored(conn: &mut Conn, entries: &[Entry]) -> Result<()> {
    let availabilities = conn
        .history()
        .availability_of(&Vec::from_iter(entries))
        .await?;
    for (entry, availability) in entries.iter().zip(availabilities) {
        if availability != Availability::Stored {
            let message = format!(
                "{NOT_DONE}: {} {}. First {}.",
                entry.label(),
                availability.describe(),
                availability.cure()
            );
            return Err(Refusal::new(Cause::Gone, message));
        }
    }
    Ok(())
}

/// Calls `list_in` for each entry, and returns the results in the same order.
async fn list_all_in(
    write: &mut Write<'_>,
    target: &Channel,
    entries: Vec<Entry>,
    source: &Channel,
    caller: &Caller,
) -> Result<(Vec<Outcome>, Vec<Entry>)> {
    let mut outcomes = Vec::new();
    let mut promoted = Vec::new();
    for entry in entries {
        let (outcome, entry) = list_in(write, target, entry, source, caller).await?;
        outcomes.push(outcome);
        promoted.push(entry);
        crash::point("promote-first-file");
    }
    Ok((outcomes, promoted))
}

/// Lists one file in `target`, and returns the entry that has its name there afterwards.
async fn list_in(
    write: &mut Write<'_>,
    target: &Channel,
    entry: Entry,
    source: &Channel,
    caller: &Caller,
) -> Result<(Outcome, Entry)> {
    caller.need_to_write(Role::Promote, target.name.as_str(), &entry.filename.project)?;
    let holder = write
        .entries()
        .holder_of(target.id, entry.filename.as_str(), &entry.placement)
        .await?;
    let outcome = conflict::decide(holder.as_ref(), entry.sha256, target, Skipping::CannotAsk)?;
    if target.rejects_mismatches() && changes_target(outcome) {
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
    let entry = admit(write, outcome, holder, candidate).await?;
    let from = source.name.clone();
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

/// Turns warnings into a refusal: all of them under `--strict`, and otherwise those about gated projects.
fn refuse_warnings(warnings: &[PromotionWarning], target: &Channel, is_strict: bool) -> Result<()> {
    let is_gated = |warning: &PromotionWarning| target.settings.is_gated(&warning.project);
    let fatal: Vec<&PromotionWarning> = warnings
        .iter()
        .filter(|warning| is_strict || is_gated(warning))
        .collect();
    if fatal.is_empty() {
        return Ok(());
    }
    let cure = if warnings.iter().any(is_gated) {
        format!(
            "The gate of {} refuses that. Mend it, or have an admin lift the gate for once.",
            target.name
        )
    } else {
        "Mend that, or leave --strict out.".to_owned()
    };
    let messages: Vec<&str> = fatal
        .iter()
        .map(|warning| warning.message.as_str())
        .collect();
    let message = format!("{NOT_DONE}. {} {cure}", messages.join(" "));
    let missing = fatal
        .iter()
        .flat_map(|warning| warning.missing.clone())
        .collect();
    Err(Refusal::new(Cause::Incomplete, message).lacking(missing))
}
