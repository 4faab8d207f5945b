//! Undoing an action: each of its files gets the state, reason and pin that it had, and no other file is touched.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use boxed::boxed;
use model::access::{Caller, Role};
use model::api::{ChangeReport, FileInfo, UndoReport, UndoRequest};
use model::channel::Channel;
use model::history::plan;
use model::history::undo::{UNDO_LASTS, UndoStep};
use model::journal::event::{Change, FileChange};
use model::refusal::{Refusal, Result};
use model::release::entry::{Entry, State};
use store::db::Write;
use wheel::packaging::text::count;

use super::Catalog;
use super::changed::{Changed, warn_of_deleted};
use model::release::binaries::Inspected;

/// The largest action that can be undone. An undo is one transaction, which holds up every other change.
const MOST_FILES: usize = 50_000;
const IDS_AT_ONCE: usize = 1000;

/// An entry as it is, and as the undo leaves it.
struct Reversal {
    before: Entry,
    after: Entry,
}

impl Catalog {
    #[boxed]
    pub async fn undo(&self, request: &UndoRequest, caller: &Caller) -> Result<UndoReport> {
        caller.need_role(Role::Maintain)?;
        let (mut write, caller) = self.begin(caller).await?;
        let (channel, undone) = self
            .find_action(&mut write, request.action, &caller)
            .await?;
        let steps = read_steps(&mut write, request.action).await?;

        let mut report = ChangeReport::default();
        let reversals = self
            .plan_reversals(&mut write, &channel, &steps, &caller, &mut report)
            .await?;
        if reversals.is_empty() {
            return Err(Refusal::invalid(format!(
                "The files of the {undone} have all been changed or removed since, so there is nothing to undo. \
                 'wheelyard log' shows what happened to them."
            )));
        }
        self.warn_of_reversals(&mut write, &channel, &reversals, &caller, &mut report)
            .await?;

        let mut changes = Vec::new();
        for reversal in reversals {
            let file =
                store_reversal(&mut write, &channel, &reversal, request.action, &caller).await?;
            report.changed.push(file);
            changes.push(Changed::new(&reversal.before, reversal.after));
        }
        let holes = self.admit_changes(&mut write, &channel, &changes).await?;
        report.warnings.extend(holes);

        report.plan = plan::of(changes.iter().map(Changed::describe));
        plan::need_as_shown(request.plan.as_deref(), &report.plan)?;
        if !request.dry_run {
            report.action = write.action();
            write.commit().await?;
        }
        Ok(UndoReport {
            undone,
            channel: channel.name.clone(),
            change: report,
        })
    }

    /// The channel of an action that `caller` may undo, and the action in words.
    async fn find_action(
        &self,
        write: &mut Write<'_>,
        action: i64,
        caller: &Caller,
    ) -> Result<(Arc<Channel>, String)> {
        let absent = || {
            Refusal::absent(format!(
                "There is no action {action} on files. Its number is the group of its events in 'wheelyard log --json'."
            ))
        };
        let (actor, event) = write
            .journal()
            .first_event_of(action)
            .await?
            .ok_or_else(absent)?;
        let Change::File {
            channel: name,
            change,
            ..
        } = &event
        else {
            return Err(absent());
        };
        // A channel's id is the serial of its first event. What came before belongs to another of the same name.
        let channels = self.db.in_memory.channels();
        if !channels
            .get(name.as_str())
            .is_some_and(|channel| channel.id <= action && caller.is_insider_of(channel))
        {
            return Err(absent());
        }
        let channel = self.channel(name, caller, Role::Maintain)?;
        if !change.can_be_undone() {
            let cure = match change {
                FileChange::Purge { .. } => "Publish the files again.",
                _ => "Delete the files, or roll the channel back.",
            };
            return Err(Refusal::invalid(format!(
                "Action {action} ({}) has no undo. {cure}",
                event.action()
            )));
        }
        Ok((channel, format!("{} by {actor}", event.action())))
    }

    /// The reversals that undo `steps`. Files that were changed or removed since go into `report` instead.
    async fn plan_reversals(
        &self,
        write: &mut Write<'_>,
        channel: &Channel,
        steps: &[UndoStep],
        caller: &Caller,
        report: &mut ChangeReport,
    ) -> Result<Vec<Reversal>> {
        let overtaken = write.undo().overtaken(steps).await?;
        let by_name = with_entries_by_name(write, steps).await?;
        let gone = steps.len() - by_name.values().map(Vec::len).sum::<usize>();
        let mut reversals = Vec::new();
        for namesakes in by_name.into_values() {
            let (_, first) = &namesakes[0];
            caller.need_to_write(
                Role::Maintain,
                channel.name.as_str(),
                &first.filename.project,
            )?;
            let is_overtaken = namesakes
                .iter()
                .any(|(step, _)| overtaken.contains(&step.entry_id));
            match self.reverse(write, channel, &namesakes).await? {
                Some(found) if !is_overtaken => reversals.extend(found),
                _ => {
                    for (_, entry) in &namesakes {
                        report.unchanged.push(FileInfo::new(entry, &channel.name));
                    }
                }
            }
        }
        if gone > 0 {
            report.warnings.push(format!(
                "It cannot bring back {}, removed for good since.",
                count(gone, "file")
            ));
        }
        Ok(reversals)
    }

    /// The reversals for the steps of one filename, or `None` if any cannot be undone: one entry may have taken the name
    /// from another. Entries that give the name up come first.
    async fn reverse(
        &self,
        write: &mut Write<'_>,
        channel: &Channel,
        namesakes: &[(&UndoStep, Entry)],
    ) -> Result<Option<Vec<Reversal>>> {
        let grace = channel.settings.grace(self.grace);
        let mut reversals = Vec::new();
        for (step, entry) in namesakes {
            let Some(after) = step.undone(entry, grace, write.now) else {
                return Ok(None);
            };
            reversals.push(Reversal {
                before: entry.clone(),
                after,
            });
        }
        let takes_name =
            |reversal: &Reversal| reversal.after.holds_name() && !reversal.before.holds_name();
        if reversals.iter().any(takes_name) {
            for (reversal, (step, _)) in reversals.iter_mut().zip(namesakes) {
                if step.before.is_none() {
                    reversal.after.state = State::Replaced;
                }
            }
            let any = &reversals[0].before;
            let holder = write
                .entries()
                .holder_of(channel.id, any.filename.as_str(), &any.placement)
                .await?;
            let gives_way = |holder: Entry| {
                reversals
                    .iter()
                    .any(|one| one.after.id == holder.id && !one.after.holds_name())
            };
            if !holder.is_none_or(gives_way) {
                return Ok(None);
            }
        }
        reversals.sort_by_key(|reversal| reversal.after.holds_name());
        Ok(Some(reversals))
    }

    async fn warn_of_reversals(
        &self,
        write: &mut Write<'_>,
        channel: &Channel,
        reversals: &[Reversal],
        caller: &Caller,
        report: &mut ChangeReport,
    ) -> Result<()> {
        let entries_where = |change: fn(&Entry, &Entry) -> bool| -> Vec<Entry> {
            reversals
                .iter()
                .filter(|one| change(&one.before, &one.after))
                .map(|one| one.before.clone())
                .collect()
        };
        let undeleted = entries_where(|before, after| before.is_deleted() && !after.is_deleted());
        let removals = write.undo().removals(&undeleted).await?;
        report
            .warnings
            .extend(warn_of_deleted(&undeleted, &removals));

        let deleted = entries_where(|before, after| after.is_deleted() && !before.is_deleted());
        report.snapshots = self
            .snapshots_holding(write, channel, &deleted, caller)
            .await?;

        let unpruned = entries_where(|before, after| {
            before.state == State::Pruned && after.is_listed() && !after.pinned
        });
        if !unpruned.is_empty() && channel.settings.has_retention() {
            let files = count(unpruned.len(), "file");
            report.warnings.push(format!(
                "Retention will prune {files} again. Pin those, or change the retention."
            ));
        }
        Ok(())
    }
}

/// Stores and logs one reversal of `action`, and returns the file as it then is.
async fn store_reversal(
    write: &mut Write<'_>,
    channel: &Channel,
    reversal: &Reversal,
    action: i64,
    caller: &Caller,
) -> Result<FileInfo> {
    let Reversal { before, after } = reversal;
    write.update_entry(after, before.state).await?;
    let file = FileInfo::new(after, &channel.name);
    let outcome = file.condition();
    let change = FileChange::Undo { action, outcome };
    write.log_file(caller.actor(), &channel.name, after, change);
    Ok(file)
}

async fn read_steps(write: &mut Write<'_>, action: i64) -> Result<Vec<UndoStep>> {
    let steps = write.undo().steps(action, MOST_FILES + 1).await?;
    let why = match steps.first() {
        Some(_) if steps.len() > MOST_FILES => format!("it changed over {MOST_FILES} files"),
        Some(first) if write.now.since(first.at) < UNDO_LASTS => return Ok(steps),
        _ => "it is over 90 days old, from before version 0.3.0, or changed no hosted file"
            .to_owned(),
    };
    Err(Refusal::invalid(format!(
        "Action {action} cannot be undone, since {why}. Roll the channel back instead."
    )))
}

/// Each step whose entry is still there, with that entry, by filename and placement.
async fn with_entries_by_name<'a>(
    write: &mut Write<'_>,
    steps: &'a [UndoStep],
) -> Result<BTreeMap<String, Vec<(&'a UndoStep, Entry)>>> {
    let mut by_name: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for batch in steps.chunks(IDS_AT_ONCE) {
        let ids: Vec<i64> = batch.iter().map(|step| step.entry_id).collect();
        let mut entries: HashMap<i64, Entry> = write
            .entries()
            .by_ids(&ids)
            .await?
            .into_iter()
            .map(|entry| (entry.id, entry))
            .collect();
        for step in batch {
            if let Some(entry) = entries.remove(&step.entry_id) {
                by_name
                    .entry(entry.label())
                    .or_default()
                    .push((step, entry));
            }
        }
    }
    Ok(by_name)
}
