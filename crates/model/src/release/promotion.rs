//! The warnings about a release that is promoted.

use std::collections::BTreeSet;

use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::commits;
use wheel::packaging::version::{Version, local_label, pin_matches};

use super::entry::Entry;
use super::matrix::{CellState, Matrix};
use crate::release::binaries::Inspected;

const MOST_NAMED: usize = 12;
/// Builders cut a commit's hash to different lengths, and none shorter.
const COMMIT_DIGITS: usize = 7;

/// A warning, unless the channel's gates or `--strict` make it a refusal.
pub struct PromotionWarning {
    pub project: ProjectName,
    pub message: String,
    /// The cells that it is about, as `VIEW:PYTHON:PLATFORM`.
    pub missing: Vec<String>,
}

impl PromotionWarning {
    pub fn new(project: &ProjectName, message: String) -> Self {
        Self {
            project: project.clone(),
            message,
            missing: Vec::new(),
        }
    }
}

fn some_of<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    let items: Vec<&str> = items.into_iter().map(String::as_str).collect();
    match items.split_at_checked(MOST_NAMED) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => items.join(", "),
    }
}

fn name_of(release: &[&Entry]) -> String {
    format!("{} {}", release[0].family(), release[0].release())
}

/// The warning for a release that lacks cells which the one before it has.
/// `release` has a file at least. `listed` are all that the channel `target` lists of its family.
pub fn lost_cells(release: &[&Entry], listed: &[Entry], target: &str) -> Option<PromotionWarning> {
    let version = release[0].release();
    let older = || {
        listed
            .iter()
            .filter(|entry| entry.is_offered() && entry.release() < version)
    };
    let newest = older().map(Entry::release).max()?;
    let previous: Vec<&Entry> = older().filter(|entry| entry.release() == newest).collect();
    let offered: Vec<&Entry> = release
        .iter()
        .copied()
        .filter(|entry| entry.is_offered())
        .collect();
    let matrix = Matrix::new("", &offered, &previous, &[]);
    let lost = matrix
        .cells()
        .filter(|(_, _, cell)| cell.state == CellState::Missing);
    let missing: Vec<String> = lost
        .map(|(grid, row, cell)| format!("{}:{}:{}", row.variant, cell.python, grid.platform))
        .collect();
    let message = format!(
        "{} lacks {}, which {newest} has in {target}.",
        name_of(release),
        some_of(&missing)
    );
    (!missing.is_empty()).then(|| PromotionWarning {
        missing,
        ..PromotionWarning::new(&release[0].filename.project, message)
    })
}

/// The warning for a release whose files were built from several commits.
/// This goes by the hashes in labels, and by what trusted publishers' jobs have said of themselves.
pub fn mixed_commits(release: &[&Entry]) -> Option<PromotionWarning> {
    let offered = || release.iter().filter(|entry| entry.is_offered());
    let short = |commit: &str| commit.chars().take(COMMIT_DIGITS).collect::<String>();
    let in_labels = offered().filter_map(|entry| {
        commits(&local_label(&entry.filename.version))
            .first()
            .map(|hash| short(hash))
    });
    let of_jobs = offered()
        .filter_map(|entry| entry.added_by.commit())
        .map(short);
    let found = [in_labels.collect::<BTreeSet<_>>(), of_jobs.collect()]
        .into_iter()
        .find(|commits| commits.len() > 1)?;
    let message = format!(
        "{} has builds from different commits: {}.",
        name_of(release),
        some_of(&found)
    );
    Some(PromotionWarning::new(&release[0].filename.project, message))
}

/// Whether an installer finds `pin` among `candidates`, in the view that `wheel` is for.
pub fn is_met(wheel: &Entry, pin: &Version, candidates: &[Entry]) -> bool {
    let view = wheel.variant.view();
    candidates
        .iter()
        .any(|entry| pin_matches(pin, &entry.filename.version) && entry.variant.is_in(&view))
}

/// The warning for a requirement that is not met. `views` are those in which the channel `target` lacks the required project.
pub fn unmet_pin(
    release: &[&Entry],
    requirement: &str,
    views: &BTreeSet<String>,
    target: &str,
) -> PromotionWarning {
    let places = if views.iter().all(String::is_empty) {
        String::new()
    } else {
        format!(
            " for {}",
            some_of(views.iter().filter(|view| !view.is_empty()))
        )
    };
    let message = format!(
        "{} requires {requirement}, which {target} does not have{places}.",
        name_of(release)
    );
    PromotionWarning::new(&release[0].filename.project, message)
}
