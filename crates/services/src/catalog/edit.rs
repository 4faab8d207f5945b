//! What yanking, deleting, pinning and their inverses do to one entry.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use model::advice::Advice;
use model::api::{Action, ChangeRequest, FileInfo};
use model::history::undo::Removal;
use model::refusal::{Refusal, Result};
use model::release::binaries::Inspected;
use model::release::entry::{Entry, State};
use model::release::selector::Selector;
use model::time::Moment;

/// Whether `selector` brings a pruned file back. It must name the version, or `pin kern` would bring back every old nightly.
pub fn can_rescue(entry: &Entry, selector: &Selector) -> bool {
    entry.state == State::Pruned && !entry.expired && selector.version.is_some()
}

pub fn is_eligible(action: Action, entry: &Entry, selector: &Selector) -> bool {
    match action {
        Action::Purge | Action::Delete => true,
        // Files that cannot come back are taken too, so that the answer can say why.
        Action::Undelete => {
            entry.state != State::Withdrawn
                && (entry.state != State::Pruned || selector.version.is_some())
        }
        Action::Pin => entry.is_listed() || can_rescue(entry, selector),
        Action::Yank | Action::Unyank | Action::Unpin => entry.is_listed(),
    }
}

/// The reason for which all of `entries` are yanked, if they have one in common.
pub fn shared_reason(entries: &[Entry]) -> Option<String> {
    entries.first()?.yanked.clone().filter(|reason| {
        entries
            .iter()
            .all(|entry| entry.yanked.as_ref() == Some(reason))
    })
}

/// Takes out of `entries` those that an `undelete` leaves as they are, and gives them.
///
/// An `undelete` takes back one removal: the one that the request names, or for each selector the latest deletion. A file that was
/// deleted earlier had a reason of its own. Pruned files come back only where there is no deletion to take back.
pub fn split_off_other_removals(
    entries: &mut Vec<Entry>,
    request: &ChangeRequest,
    removals: &HashMap<i64, Removal>,
) -> Vec<Entry> {
    let latest_deletion = |selector: &Selector| {
        let deleted = entries
            .iter()
            .filter(|entry| entry.state == State::Deleted && selector.matches(entry));
        let steps = deleted
            .filter_map(|entry| removals.get(&entry.id))
            .map(|removal| &removal.step);
        steps.max_by_key(|step| step.at).map(|step| step.action)
    };
    let wanted: Vec<(&Selector, Option<i64>)> = request
        .select
        .iter()
        .map(|selector| {
            (
                selector,
                request.removal.or_else(|| latest_deletion(selector)),
            )
        })
        .collect();
    let is_of_another_removal = |entry: &mut Entry| {
        let Some(removal) = removals.get(&entry.id) else {
            return false;
        };
        let is_wanted = |(selector, action): &(&Selector, Option<i64>)| {
            selector.matches(entry) && action.is_none_or(|action| action == removal.step.action)
        };
        !wanted.iter().any(is_wanted)
    };
    entries.extract_if(.., is_of_another_removal).collect()
}

/// Where other bytes have taken a filename since it was deleted, none of its builds comes back.
pub fn forget_displaced(entries: &[Entry], removals: &mut HashMap<i64, Removal>) {
    let is_displaced = |entry: &&Entry| {
        let removal = removals.get(&entry.id);
        entry.state == State::Discarded
            && removal.is_some_and(|removal| removal.step.state == State::Deleted)
    };
    let labels: HashSet<String> = entries
        .iter()
        .filter(is_displaced)
        .map(Entry::label)
        .collect();
    for entry in entries
        .iter()
        .filter(|entry| labels.contains(&entry.label()))
    {
        removals.remove(&entry.id);
    }
}

pub struct Edit<'a> {
    pub request: &'a ChangeRequest,
    pub reason: &'a str,
    /// As `shared_reason` gives it.
    pub shared: Option<String>,
    /// By entry id. Only an `undelete` needs them.
    pub removals: &'a HashMap<i64, Removal>,
    pub grace: Duration,
    pub now: Moment,
}

impl Edit<'_> {
    /// Changes the entry, and returns false if it was already as asked.
    pub fn apply(&self, entry: &mut Entry) -> bool {
        let action = self.request.action;
        let before = (entry.state, entry.yanked.clone(), entry.pinned);
        match action {
            Action::Yank if self.keeps_own_reason(entry) => {}
            Action::Yank => entry.yanked = Some(self.reason.to_owned()),
            Action::Unyank => entry.yanked = None,
            // Without a pin, retention would prune it again within the hour.
            Action::Pin | Action::Undelete if entry.state == State::Pruned && !entry.expired => {
                entry.relist(self.now);
                entry.pinned = true;
            }
            Action::Pin | Action::Unpin => entry.pinned = action == Action::Pin,
            Action::Delete | Action::Purge => entry.delete(self.now),
            Action::Undelete => {
                if let Some(undeleted) = self.undeleted(entry) {
                    *entry = undeleted;
                }
            }
        }
        action == Action::Purge || before != (entry.state, entry.yanked.clone(), entry.pinned)
    }

    /// A deleted entry in the state that it had before. None if it is not deleted, or cannot come back.
    fn undeleted(&self, entry: &Entry) -> Option<Entry> {
        if !entry.is_deleted() {
            return None;
        }
        let removal = self.removals.get(&entry.id)?;
        let undeleted = removal
            .step
            .with_earlier_state(entry.clone(), self.grace, self.now)?;
        // Other bytes may have taken its name since it was deleted.
        (undeleted.holds_name() == entry.holds_name()).then_some(undeleted)
    }

    /// Whether a yanked entry keeps its reason.
    /// A new reason takes the place of one that all the files share, or that of a file which is named by itself.
    fn keeps_own_reason(&self, entry: &Entry) -> bool {
        let is_named =
            |selector: &Selector| selector.filename.as_deref() == Some(entry.filename.as_str());
        match entry.yanked.as_deref() {
            None => false,
            Some(_) if self.reason.is_empty() => true,
            Some(own) => {
                !own.is_empty()
                    && self.shared.is_none()
                    && !self.request.select.iter().any(is_named)
            }
        }
    }
}

/// Refuses an `undelete` that has changed nothing and says why, unless all the files are simply listed.
pub fn explain_futile_undelete(files: &[FileInfo]) -> Result<()> {
    let Some(file) = files.iter().find(|file| file.state != State::Listed) else {
        return Ok(());
    };
    let label = file.label();
    let state = file.state;
    Err(match state {
        State::Replaced | State::Reverted => Refusal::invalid(format!(
            "{label} was not deleted but {state}. Bring the earlier files back with 'wheelyard rollback {} --channel {} --to WHEN'. \
             'wheelyard log' shows the times.",
            file.project, file.channel
        )),
        State::Pruned => Refusal::invalid(format!(
            "{label} was pruned longer ago than the grace-period. Publish it again."
        )),
        _ => Refusal::invalid(format!(
            "{label} was deleted longer ago than the grace-period."
        ))
        .advising(Advice::PurgeAndPublishAgain),
    })
}
