//! The changes that make a channel list what it listed at an earlier moment.

use std::collections::{BTreeMap, HashSet};

use crate::channel::retention::Verdict;
use crate::channel::{ChannelSettings, retention};
use crate::release::binaries::Inspected;
use crate::release::entry::{Entry, State};
use crate::time::Moment;

/// One change that a rollback makes. `holder` is the entry that has the name today.
pub enum Step {
    /// The file is on the page as it was then, in the place of any other bytes. `pins` keeps retention from taking it again.
    Restore {
        then: Box<Entry>,
        holder: Option<Entry>,
        pins: bool,
    },
    /// The file is in the state that it had, and only its yank differs.
    SetYank {
        holder: Entry,
        yanked: Option<String>,
    },
    /// The file was not on the page.
    Revert { holder: Entry },
    /// The file was deleted, and has been brought back since.
    Delete { entry: Entry },
}

/// One project of one channel.
pub struct Project {
    /// What was on the pages.
    pub then: Vec<Entry>,
    /// The entries in every state.
    pub today: Vec<Entry>,
    /// The ids of the entries that were deleted then.
    pub deleted_then: HashSet<i64>,
}

impl Step {
    pub fn entry(&self) -> &Entry {
        match self {
            Self::Restore { then, .. } => then,
            Self::SetYank { holder, .. } | Self::Revert { holder } => holder,
            Self::Delete { entry } => entry,
        }
    }

    /// What the file is afterwards, for the journal.
    pub fn outcome(&self) -> &'static str {
        match self {
            Self::Restore { then, .. } if then.state == State::Pruned => "pruned",
            Self::Restore { then, .. } if then.state == State::Reverted => "unlisted",
            Self::Restore { pins: true, .. } => "listed and pinned",
            Self::Restore { .. } => "listed",
            Self::SetYank {
                yanked: Some(_), ..
            } => "yanked",
            Self::SetYank { yanked: None, .. } => "unyanked",
            Self::Revert { .. } => "unlisted",
            Self::Delete { .. } => "deleted",
        }
    }
}

impl Project {
    pub fn plan(&self, settings: &ChannelSettings, now: Moment) -> Vec<Step> {
        let mut names: BTreeMap<String, (Option<&Entry>, Option<&Entry>)> = BTreeMap::new();
        for entry in &self.then {
            names.entry(entry.label()).or_default().0 = Some(entry);
        }
        for entry in self.today.iter().filter(|entry| entry.holds_name()) {
            names.entry(entry.label()).or_default().1 = Some(entry);
        }
        let due = self.due_for_pruning(settings, now);
        let mut steps = Vec::new();
        for (then, holder) in names.into_values() {
            if let Some(then) = then {
                steps.extend(restore(then, holder, due.contains(&then.id)));
            } else if let Some(holder) = holder
                && holder.is_listed()
                && !self.deleted_then.contains(&holder.id)
            {
                steps.push(Step::Revert {
                    holder: holder.clone(),
                });
            }
        }
        // Last, since the steps above may first replace such an entry.
        for entry in &self.today {
            if self.deleted_then.contains(&entry.id) && !entry.is_deleted() {
                steps.push(Step::Delete {
                    entry: entry.clone(),
                });
            }
        }
        steps
    }

    /// The ids of the entries that were listed then, and that today's retention would prune.
    fn due_for_pruning(&self, settings: &ChannelSettings, now: Moment) -> HashSet<i64> {
        let listed: Vec<Entry> = self
            .then
            .iter()
            .filter(|entry| entry.is_listed())
            .cloned()
            .collect();
        let verdicts = retention::decide(&listed, settings, now);
        let due = listed
            .iter()
            .zip(verdicts)
            .filter(|(_, verdict)| *verdict == Verdict::Prune);
        due.map(|(entry, _)| entry.id).collect()
    }
}

/// The step that puts a file back as it was, if one is needed.
fn restore(then: &Entry, holder: Option<&Entry>, is_due: bool) -> Option<Step> {
    if let Some(holder) = holder
        && holder.file_id == then.file_id
        && holder.state == then.state
    {
        if holder.yanked == then.yanked {
            return None;
        }
        return Some(Step::SetYank {
            holder: holder.clone(),
            yanked: then.yanked.clone(),
        });
    }
    let was_pruned_since = holder.is_some_and(|holder| holder.state == State::Pruned);
    let is_pinned = holder.is_some_and(|holder| holder.pinned);
    let pins = then.is_listed() && !is_pinned && (is_due || was_pruned_since);
    Some(Step::Restore {
        then: Box::new(then.clone()),
        holder: holder.cloned(),
        pins,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(id: i64, state: State) -> Entry {
        Entry {
            state,
            ..Entry::sample(id, &format!("kern-1.{id}.tar.gz"))
        }
    }

    fn outcomes(project: &Project, keep_last: Option<u32>) -> Vec<(i64, &'static str)> {
        let settings = ChannelSettings {
            keep_last,
            ..ChannelSettings::default()
        };
        let steps = project.plan(&settings, Moment(9));
        steps
            .iter()
            .map(|step| (step.entry().id, step.outcome()))
            .collect()
    }

    #[test]
    fn each_file_returns_to_the_state_that_it_had() {
        let yanked = Entry {
            yanked: Some(String::new()),
            ..file(2, State::Listed)
        };
        let project = Project {
            then: vec![
                file(1, State::Listed),
                file(2, State::Listed),
                file(3, State::Listed),
                file(4, State::Pruned),
            ],
            today: vec![
                file(1, State::Listed),
                yanked,
                file(3, State::Deleted),
                file(4, State::Listed),
                file(5, State::Listed),
                file(6, State::Listed),
            ],
            deleted_then: HashSet::from([6]),
        };
        assert_eq!(
            outcomes(&project, None),
            [
                (2, "unyanked"),
                (3, "listed"),
                (4, "pruned"),
                (5, "unlisted"),
                (6, "deleted")
            ]
        );
    }

    #[test]
    fn a_file_that_retention_would_prune_at_once_is_pinned() {
        let project = Project {
            then: vec![file(1, State::Listed), file(2, State::Listed)],
            today: vec![file(1, State::Deleted), file(2, State::Deleted)],
            deleted_then: HashSet::new(),
        };
        assert_eq!(
            outcomes(&project, Some(1)),
            [(1, "listed and pinned"), (2, "listed")]
        );
    }
}
