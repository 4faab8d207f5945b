//! What an action did to an entry, and what the entry becomes when that is undone.

use std::time::Duration;

use crate::access::actor::Actor;
use crate::release::entry::{Entry, State};
use crate::time::{DAY, Moment};

/// How long an action can be undone. `undelete` works for the whole grace period, however long that is.
pub const UNDO_LASTS: Duration = Duration::from_secs(90 * DAY.as_secs());

/// One action's change to one entry.
#[derive(Clone, Debug)]
pub struct UndoStep {
    /// The serial of the action's first event.
    pub action: i64,
    pub entry_id: i64,
    pub at: Moment,
    /// The entry as it was, or None if the action made it.
    pub before: Option<Before>,
    pub state: State,
    pub yanked: Option<String>,
    pub pinned: bool,
}

/// An entry as it was before an action.
#[derive(Clone, Debug)]
pub struct Before {
    pub state: State,
    pub yanked: Option<String>,
    pub pinned: bool,
    pub added_at: Moment,
    pub removed_at: Option<Moment>,
    pub shown_until: Moment,
}

/// The action that deleted or pruned an entry.
#[derive(Clone, Debug)]
pub struct Removal {
    pub step: UndoStep,
    /// Who did it, if the journal says.
    pub by: Option<Actor>,
    pub reason: String,
}

impl Removal {
    /// Who did it and why, as `by user:ada (leaks a key)`.
    pub fn describe(&self) -> String {
        let who = match &self.by {
            Some(actor) => format!("by {actor}"),
            None => format!("on {}", self.step.at.date()),
        };
        if self.reason.is_empty() {
            who
        } else {
            format!("{who} ({})", self.reason)
        }
    }
}

impl UndoStep {
    /// Whether it is what deleted `entry`, or for a pruned entry what pruned it, unless a later step did so again.
    pub fn removes(&self, entry: &Entry) -> bool {
        let Some(before) = &self.before else {
            return false;
        };
        if entry.is_deleted() {
            self.state.is_deleted() && !before.state.is_deleted()
        } else {
            self.state == entry.state && before.state == State::Listed
        }
    }

    /// Whether it has changed something that `other` has changed too: the state, the yank or the pin.
    pub fn overlaps(&self, other: &Self) -> bool {
        let changed = |step: &Self| match &step.before {
            Some(before) => [
                before.state != step.state,
                before.yanked != step.yanked,
                before.pinned != step.pinned,
            ],
            None => [true, false, false],
        };
        changed(self)
            .into_iter()
            .zip(changed(other))
            .any(|(ours, theirs)| ours && theirs)
    }

    /// The entry with all that this step changed as it was before, and the rest as it is now.
    /// None if some of that has been changed again since, or if the file can no longer be listed.
    pub fn undone(&self, entry: &Entry, grace: Duration, now: Moment) -> Option<Entry> {
        let mut entry = entry.clone();
        let Some(before) = &self.before else {
            if entry.state != self.state {
                return None;
            }
            entry.linger(State::Reverted, grace, now);
            return Some(entry);
        };
        if before.yanked != self.yanked {
            if entry.yanked != self.yanked {
                return None;
            }
            entry.yanked = before.yanked.clone();
        }
        if before.pinned != self.pinned {
            if entry.pinned != self.pinned {
                return None;
            }
            entry.pinned = before.pinned;
        }
        if before.state != self.state {
            if entry.state != self.state {
                return None;
            }
            return self.with_earlier_state(entry, grace, now);
        }
        Some(entry)
    }

    /// The entry in the state that it had before this step. None if that needs bytes which are past keeping.
    pub fn with_earlier_state(
        &self,
        mut entry: Entry,
        grace: Duration,
        now: Moment,
    ) -> Option<Entry> {
        let before = self.before.as_ref()?;
        let is_lost = entry.expired || (entry.is_deleted() && entry.is_past(grace, now));
        let would_be_on_page =
            before.state == State::Listed || (before.state.lingers() && now < before.shown_until);
        // A deletion that has cost the bytes stays one, so that a snapshot of the file can say why they are gone.
        // Deleting a file whose bytes were gone already leaves `removed_at` as it was.
        let had_bytes_when_deleted = entry.is_deleted() && entry.removed_at != before.removed_at;
        if is_lost && (would_be_on_page || had_bytes_when_deleted) {
            return None;
        }
        entry.state = before.state;
        entry.added_at = before.added_at;
        entry.shown_until = before.shown_until;
        entry.removed_at = if before.state == State::Listed {
            None
        } else {
            before.removed_at
        };
        // Its grace period has run out while the action held. Without a new one, the undo would cost its bytes.
        if entry
            .end_of_grace(grace)
            .is_some_and(|end| self.at < end && end <= now)
        {
            entry.removed_at = Some(now);
        }
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(before: &Entry, after: &Entry) -> UndoStep {
        let before = Before {
            state: before.state,
            yanked: before.yanked.clone(),
            pinned: before.pinned,
            added_at: before.added_at,
            removed_at: before.removed_at,
            shown_until: before.shown_until,
        };
        let Entry {
            state,
            yanked,
            pinned,
            ..
        } = after.clone();
        UndoStep {
            action: 1,
            entry_id: 1,
            at: Moment(10),
            before: Some(before),
            state,
            yanked,
            pinned,
        }
    }

    #[test]
    fn an_undo_leaves_alone_what_its_action_did_not_change() {
        let listed = Entry::sample(1, "kern-1.0.tar.gz");
        let yanked = Entry {
            yanked: Some("slow".to_owned()),
            ..listed.clone()
        };
        let yank = step(&listed, &yanked);

        let mut since = Entry {
            pinned: true,
            ..yanked.clone()
        };
        since.delete(Moment(20));
        let undone = yank.undone(&since, DAY, Moment(30)).unwrap();
        assert_eq!(
            (undone.state, undone.yanked, undone.pinned),
            (State::Deleted, None, true)
        );

        let yanked_anew = Entry {
            yanked: Some("wrong results".to_owned()),
            ..yanked
        };
        assert!(yank.undone(&yanked_anew, DAY, Moment(30)).is_none());
    }

    #[test]
    fn a_late_undo_of_a_restore_starts_a_new_grace_period() {
        let listed = Entry::sample(1, "kern-1.0.tar.gz");
        let mut deleted = listed.clone();
        deleted.delete(Moment(5));
        let restore = step(&deleted, &listed);

        assert_eq!(
            restore.undone(&listed, DAY, Moment(30)).unwrap().removed_at,
            Some(Moment(5))
        );
        let late = Moment(0).plus(DAY * 2);
        assert_eq!(
            restore.undone(&listed, DAY, late).unwrap().removed_at,
            Some(late)
        );
    }

    #[test]
    fn a_deletion_that_has_cost_the_bytes_stays_and_one_that_found_them_gone_is_undone() {
        let mut pruned = Entry::sample(1, "kern-1.0.tar.gz");
        pruned.linger(State::Pruned, DAY, Moment(5));
        let late = Moment(0).plus(DAY * 3);
        let undone_late = |before: &Entry| {
            let mut deleted = before.clone();
            deleted.delete(Moment(10));
            let deletion = step(before, &deleted);
            deleted.expired = true;
            deletion
                .undone(&deleted, DAY, late)
                .map(|entry| entry.state)
        };

        assert_eq!(undone_late(&pruned), None);
        pruned.expired = true;
        assert_eq!(undone_late(&pruned), Some(State::Pruned));
    }
}
