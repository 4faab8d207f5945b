//! Which files a channel keeps.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::{Variant, build_marks};
use wheel::packaging::version::{Version, local_label, pin_matches};

use super::ChannelSettings;
use crate::release::binaries::Inspected;
use crate::release::entry::Entry;
use crate::time::{DAY, Moment};

/// The `==` requirements of each file, by its id.
pub type Requirements = HashMap<i64, Vec<(ProjectName, Version)>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case", tag = "verdict")]
pub enum Verdict {
    /// In one of the newest builds of its cell.
    Newest,
    /// Entered within `keep-days`.
    Recent,
    Pinned,
    /// A saved environment has its release.
    Saved,
    Required {
        by: String,
    },
    Prune,
}

/// One verdict for each listed entry, before any is spared for being required. A project may be judged in parts: each
/// with the `Newest` of the part before it, whose verdicts are only final after the last.
pub fn decide(entries: &[Entry], policy: &ChannelSettings, now: Moment) -> Vec<Verdict> {
    if !policy.has_retention() {
        return vec![Verdict::Newest; entries.len()];
    }
    let cutoff = policy.keep_days.map(|days| now.minus(DAY * days));
    let mut verdicts: Vec<Verdict> = (entries.iter())
        .map(|entry| match cutoff {
            Some(cutoff) if entry.added_at >= cutoff => Verdict::Recent,
            _ if entry.pinned => Verdict::Pinned,
            _ => Verdict::Prune,
        })
        .collect();
    for at in newest(entries, policy.keep_last.unwrap_or(1).max(1) as usize) {
        verdicts[at] = Verdict::Newest;
    }
    verdicts
}

/// The places of the files in the newest `keep` builds of each cell.
fn newest(entries: &[Entry], keep: usize) -> Vec<usize> {
    let mut cells: BTreeMap<_, BTreeMap<_, Vec<usize>>> = BTreeMap::new();
    for (at, entry) in entries.iter().enumerate() {
        let build = (
            entry.release(),
            build_marks(&local_label(&entry.filename.version)),
        );
        cells
            .entry(entry.cell())
            .or_default()
            .entry(build)
            .or_default()
            .push(at);
    }
    let mut kept = Vec::new();
    for cell in cells.into_values() {
        let mut builds: Vec<_> = cell.into_iter().collect();
        builds.sort_by_cached_key(|((release, _), files)| {
            (
                release.clone(),
                files.iter().map(|at| entries[*at].added_at).max(),
            )
        });
        let newest_first = || builds.iter().rev().map(|(_, files)| files);
        let newest_with = |is_good: fn(&Entry) -> bool| -> Vec<_> {
            newest_first()
                .filter(|files| files.iter().any(|at| is_good(&entries[*at])))
                .take(keep)
                .collect()
        };
        // A block may be lifted again, so it costs no build its place. Nor does it let one push a good build out.
        let mut good = newest_with(|entry| entry.yanked.is_none());
        good.extend(newest_with(Entry::is_offered));
        // Where all is yanked the newest build stays, so that no cell is ever emptied.
        if good.is_empty() {
            good.extend(newest_first().next());
        }
        kept.extend(good.into_iter().flatten());
    }
    kept
}

/// Whether a kept wheel of this view, which requires `==pin` of the entry's project, keeps the entry too.
pub fn is_required(entry: &Entry, pin: &Version, view: &Variant) -> bool {
    // A pin with a label names its file whatever the view.
    (pin.is_local() || entry.variant.is_in(view)) && pin_matches(pin, &entry.filename.version)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn policy(keep_last: Option<u32>, keep_days: Option<u32>) -> ChannelSettings {
        ChannelSettings {
            keep_last,
            keep_days,
            ..ChannelSettings::default()
        }
    }

    #[test]
    fn commit_builds_of_one_release_go_by_time() {
        let labels = ["gfffffff1.cu128", "g00000002.cu128", "g00000003.cu128"];
        let entry = |(id, label)| {
            Entry::sample(
                id,
                &format!("kern-1.0+{label}-cp311-cp311-linux_x86_64.whl"),
            )
        };
        let entries: Vec<Entry> = (1..).zip(labels).map(entry).collect();
        let verdicts = decide(&entries, &policy(Some(2), None), Moment(9));
        assert_eq!(verdicts, [Verdict::Prune, Verdict::Newest, Verdict::Newest]);
    }

    #[test]
    fn bad_builds_never_push_out_the_last_good_one() {
        let build = |id: i64| Entry::sample(id, &format!("kern-1.{id}.tar.gz"));
        let blocked = |id| Entry {
            withheld: Some("blocked".to_owned()),
            ..build(id)
        };
        let yanked = |id| Entry {
            yanked: Some(String::new()),
            ..build(id)
        };
        let keep_one = |entries: &[Entry]| decide(entries, &policy(Some(1), None), Moment(9));
        assert_eq!(
            keep_one(&[build(1), blocked(2), blocked(3)]),
            [Verdict::Newest, Verdict::Prune, Verdict::Newest]
        );
        assert_eq!(
            keep_one(&[build(1), build(2), yanked(3)]),
            [Verdict::Prune, Verdict::Newest, Verdict::Prune]
        );
        assert_eq!(
            keep_one(&[yanked(1), yanked(2)]),
            [Verdict::Prune, Verdict::Newest]
        );
    }

    prop_compose! {
        fn channel()(files in proptest::collection::vec(
            ("kern|reef", 1..7, "(\\+cu118|\\+cu121)?", "cp31[01]", any::<[bool; 3]>(), 0..20i64),
            1..40,
        )) -> Vec<Entry> {
            let entries = (0..).zip(files).map(|(id, (project, minor, label, python, coins, day))| {
                Entry {
                    yanked: coins[0].then(String::new),
                    pinned: coins[1] && coins[2],
                    added_at: Moment::of_day(day),
                    ..Entry::sample(id, &format!("{project}-1.{minor}{label}-{python}-none-win32.whl"))
                }
            });
            entries.collect()
        }
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn never_empties_a_cell_or_removes_a_spared_file(
            entries in channel(),
            keep_last in proptest::option::of(1..4u32),
            keep_days in proptest::option::of(0..10u32),
        ) {
            let (policy, now) = (policy(keep_last, keep_days), Moment::of_day(20));
            let verdicts = decide(&entries, &policy, now);
            let part = |pruned: bool| -> Vec<Entry> {
                entries.iter().zip(&verdicts).filter(|(_, v)| (**v == Verdict::Prune) == pruned).map(|(e, _)| e.clone()).collect()
            };
            let kept = part(false);
            for gone in part(true) {
                let cell = |e: &Entry| (e.filename.project.clone(), e.variant.clone(), e.filename.tags().cloned());
                let neighbours: Vec<_> = kept.iter().filter(|e| cell(e) == cell(&gone)).collect();
                prop_assert!(!neighbours.is_empty());
                if gone.is_offered() {
                    let newer = neighbours.iter().filter(|e| e.is_offered() && e.release() > gone.release()).count();
                    prop_assert!(newer >= keep_last.unwrap_or(1) as usize);
                }
                prop_assert!(!gone.pinned);
                prop_assert!(keep_days.is_none_or(|days| now.since(gone.added_at) > DAY * days));
            }
            prop_assert!(!decide(&kept, &policy, now).contains(&Verdict::Prune));
        }
    }
}
