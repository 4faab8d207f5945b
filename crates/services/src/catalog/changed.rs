//! An entry that an action has changed, and what is said about such entries.

use std::collections::{BTreeMap, HashMap};

use model::history::undo::Removal;
use model::release::binaries::Inspected;
use model::release::entry::{Entry, State};

/// The most deletions that get a warning. More would bury the first.
const MOST_REMOVALS_NAMED: usize = 20;

pub struct Changed {
    /// As it is afterwards.
    pub entry: Entry,
    /// Its state before, or `None` if the action made it.
    pub was: Option<State>,
    pub was_offered: bool,
}

impl Changed {
    pub fn new(before: &Entry, entry: Entry) -> Self {
        Self {
            entry,
            was: Some(before.state),
            was_offered: before.is_offered(),
        }
    }

    pub fn made(entry: Entry) -> Self {
        Self {
            entry,
            was: None,
            was_offered: false,
        }
    }

    pub fn is_listed_again(&self) -> bool {
        self.entry.is_listed() && self.was != Some(State::Listed)
    }

    /// Its line of a plan. A yank's reason is not in it, since that may be typed after the plan was shown.
    pub fn describe(&self) -> String {
        let Entry {
            sha256,
            state,
            yanked,
            pinned,
            ..
        } = &self.entry;
        format!(
            "{} {sha256} {:?} {state} {} {pinned}",
            self.entry.label(),
            self.was,
            yanked.is_some()
        )
    }
}

/// A sentence for each deletion among `entries`: a file of it, then `what`, then who deleted it and why.
pub fn describe_removals(
    entries: &[Entry],
    removals: &HashMap<i64, Removal>,
    what: &str,
) -> Vec<String> {
    let mut by_action: BTreeMap<i64, (&Removal, Vec<&Entry>)> = BTreeMap::new();
    for entry in entries {
        if let Some(removal) = removals.get(&entry.id) {
            by_action
                .entry(removal.step.action)
                .or_insert((removal, Vec::new()))
                .1
                .push(entry);
        }
    }
    let sentence = |(removal, files): (&Removal, Vec<&Entry>)| {
        let more = if files.len() > 1 {
            format!(", with {} more,", files.len() - 1)
        } else {
            String::new()
        };
        format!("{}{more} {what} {}.", files[0].label(), removal.describe())
    };
    by_action
        .into_values()
        .take(MOST_REMOVALS_NAMED)
        .map(sentence)
        .collect()
}

/// The warnings for deleted entries that an action brings back.
pub fn warn_of_deleted(entries: &[Entry], removals: &HashMap<i64, Removal>) -> Vec<String> {
    describe_removals(entries, removals, "is served again, though it was deleted")
}
