//! The cells that a release must have: `VIEW,...:PYTHON,...[:PLATFORM,...]`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use wheel::packaging::tags::{Interpreter, Platform};
use wheel::packaging::text::{count, quote};
use wheel::packaging::variant::Variant;
use wheel::packaging::version::Version;

use super::binaries::Inspected;
use super::choice::Machine;
use super::entry::Entry;
use crate::channel::view_words::parse_view;
use crate::refusal::{Cause, Refusal, Result};

/// Stands in the place of a view for wheels that have no variant.
pub const NO_VARIANT: &str = "none";
/// Stands in the place of a gate's cells, for a gate that names none.
pub const ANY_CELLS: &str = "any";
pub const PUBLISH_THE_REST: &str = "Publish what is missing, then try again.";
const MAX_CELLS: usize = 1000;

#[derive(Clone, Debug)]
pub struct Expectation {
    text: String,
    pub cells: Vec<ExpectedCell>,
}

#[derive(Clone, Debug)]
pub struct ExpectedCell {
    pub view: Variant,
    pub python: Interpreter,
    pub platform: Option<Platform>,
}

impl Expectation {
    /// One that any release meets.
    pub fn of_nothing() -> Self {
        Self {
            text: ANY_CELLS.to_owned(),
            cells: Vec::new(),
        }
    }
}

impl ExpectedCell {
    /// Whether `entry` fills this cell.
    /// This is stricter than a view: a wheel without a label is in every view, but is nobody's CUDA build.
    pub fn is_filled_by<T: Inspected + ?Sized>(&self, entry: &T) -> bool {
        let variant = entry.matrix_variant();
        let machine = Machine {
            python: Some(self.python.clone()),
            platform: self.platform.clone(),
        };
        entry.is_offered()
            && entry
                .binaries()
                .fatal_mismatch(entry.filename(), entry.variant())
                .is_none()
            && entry.filename().is_wheel()
            && variant.belongs_to(&self.view)
            && entry.variant().is_in(&self.view)
            && variant.is_empty() == self.view.is_empty()
            && machine
                .objection(entry.filename(), entry.requires_python())
                .is_none()
    }
}

pub fn variant_name(variant: &Variant) -> String {
    if variant.is_empty() {
        NO_VARIANT.to_owned()
    } else {
        variant.to_string()
    }
}

impl fmt::Display for ExpectedCell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", variant_name(&self.view), self.python)?;
        if let Some(platform) = &self.platform {
            write!(f, ":{platform}")?;
        }
        Ok(())
    }
}

pub fn check_total<'a>(expectations: impl IntoIterator<Item = &'a Expectation>) -> Result<()> {
    let total: usize = expectations
        .into_iter()
        .map(|expectation| expectation.cells.len())
        .sum();
    if total > MAX_CELLS {
        return Err(Refusal::invalid(format!(
            "The expectations have {total} cells. Give at most {MAX_CELLS}."
        )));
    }
    Ok(())
}

/// The expected cells that no entry fills, each once.
pub fn unmet<'a, T: Inspected + ?Sized>(
    expectations: &'a [Expectation],
    entries: &[&T],
) -> Vec<&'a ExpectedCell> {
    let mut seen = std::collections::HashSet::new();
    let cells = expectations
        .iter()
        .flat_map(|expectation| &expectation.cells);
    cells
        .filter(|cell| {
            !entries.iter().any(|entry| cell.is_filled_by(*entry)) && seen.insert(cell.to_string())
        })
        .collect()
}

pub fn is_pure<T: Inspected + ?Sized>(files: &[&T]) -> bool {
    files.iter().any(|entry| entry.filename().is_wheel())
        && files
            .iter()
            .all(|entry| !entry.filename().is_platform_wheel() && entry.matrix_variant().is_empty())
}

/// What each of several releases is held to. One in pure Python that travels with a matrix is held to nothing.
pub fn held_to<'a, D, T: Inspected + ?Sized>(demands: &'a [D], releases: &[&[&T]]) -> Vec<&'a [D]> {
    let has_matrix = releases.iter().any(|files| !is_pure(files));
    releases
        .iter()
        .map(|files| {
            if has_matrix && is_pure(files) {
                &[]
            } else {
                demands
            }
        })
        .collect()
}

/// Groups entries by family and version.
pub fn by_release(entries: &[Entry]) -> BTreeMap<(String, Version), Vec<&Entry>> {
    let mut releases: BTreeMap<_, Vec<&Entry>> = BTreeMap::new();
    for entry in entries {
        releases
            .entry((entry.family(), entry.release()))
            .or_default()
            .push(entry);
    }
    releases
}

/// The cells that one release lacks.
pub struct Gap {
    /// Its project and version.
    release: String,
    cells: Vec<String>,
    /// How many of its files are yanked, and so fill no cell.
    yanked: usize,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} lacks {}", self.release, self.cells.join(", "))?;
        if self.yanked > 0 {
            write!(f, " (it has {})", count(self.yanked, "yanked file"))
        } else {
            Ok(())
        }
    }
}

impl Gap {
    /// What the release made of `files` lacks, or `None` if it is whole.
    pub fn of(expectations: &[Expectation], files: &[&Entry]) -> Option<Self> {
        let first = files.first()?;
        let cells = unmet(expectations, files);
        let release = format!("{} {}", first.family(), first.release());
        let yanked = files.iter().filter(|entry| entry.yanked.is_some()).count();
        (!cells.is_empty()).then(|| Self {
            release,
            cells: cells.iter().map(ToString::to_string).collect(),
            yanked,
        })
    }

    /// Refuses if there are any gaps. `lead` says what was not done.
    pub fn refuse(gaps: &[Self], lead: &str, cure: &str) -> Result<()> {
        if gaps.is_empty() {
            return Ok(());
        }
        let each: Vec<String> = gaps.iter().map(Self::to_string).collect();
        let message = format!("{lead}: {}. {cure}", each.join("; "));
        Err(Refusal::new(Cause::Incomplete, message)
            .lacking(gaps.iter().flat_map(|gap| gap.cells.clone()).collect()))
    }
}

/// What each release among `entries` lacks.
pub fn gaps(expectations: &[Expectation], entries: &[Entry]) -> Vec<Gap> {
    let releases = by_release(entries);
    let held = held_to(
        expectations,
        &releases.values().map(Vec::as_slice).collect::<Vec<_>>(),
    );
    releases
        .values()
        .zip(held)
        .filter_map(|(files, expectations)| Gap::of(expectations, files))
        .collect()
}

impl FromStr for Expectation {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self> {
        let lists: Vec<Vec<&str>> = text
            .split(':')
            .map(|list| list.split(',').map(str::trim).collect())
            .collect();
        let size = lists
            .iter()
            .fold(1usize, |size, list| size.saturating_mul(list.len()));
        if !(2..=3).contains(&lists.len()) || size > MAX_CELLS || lists[0].contains(&"") {
            return Err(Refusal::invalid(format!(
                "{} is not an expectation. Write VIEW,...:PYTHON,...[:PLATFORM,...], such as cu118,cu121:cp310,cp311, \
                 for up to {MAX_CELLS} cells. The view '{NO_VARIANT}' means no variant.",
                quote(text)
            )));
        }
        let platforms: Vec<Option<Platform>> = match lists.get(2) {
            Some(list) => list
                .iter()
                .map(|tag| tag.parse().map(Some))
                .collect::<Result<_, _>>()?,
            None => vec![None],
        };
        let mut cells = Vec::new();
        for words in &lists[0] {
            let view = if *words == NO_VARIANT {
                Variant::default()
            } else {
                parse_view(words)?
            };
            for python in &lists[1] {
                let python: Interpreter = python.parse()?;
                let cell = |platform| ExpectedCell {
                    view: view.clone(),
                    python: python.clone(),
                    platform,
                };
                cells.extend(platforms.iter().cloned().map(cell));
            }
        }
        Ok(Self {
            text: text.to_owned(),
            cells,
        })
    }
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

wheel::serde_as_text!(Expectation);
