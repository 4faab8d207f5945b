//! A release as a grid of variant by Python, for each platform.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use wheel::native::{Gpu, Mismatch, Verdict};
use wheel::packaging::tags::Interpreter;
use wheel::packaging::variant::{Variant, abi_word};

use super::binaries::Inspected;
use super::choice::Machine;
use super::entry::Entry;
use super::expect::{Expectation, ExpectedCell, unmet, variant_name};
use crate::channel::gpu_gate::{GpuGate, is_for, lost_gpus};
use crate::time::Moment;

/// A cell is a hole if one of this many releases before had it.
pub const REMEMBERED: usize = 14;
const ANY_PLATFORM: &str = "any";
/// Rows times columns grows much faster than the files or expectations that make them.
const MOST_DRAWN_CELLS: usize = 5000;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CellState {
    Present,
    /// Every file for it is yanked.
    Yanked,
    /// One of the releases before had it, or it was expected.
    Missing,
    /// Not built, and not missed.
    Empty,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Cell {
    pub python: String,
    pub state: CellState,
    pub files: Vec<String>,
    #[serde(default)]
    pub mismatches: Vec<Mismatch>,
    /// Some of its wheels' binaries have not been read yet.
    #[serde(default)]
    pub pending: bool,
    /// The worst verdict for each GPU that was named, except those for which the cell is passed over.
    #[serde(default)]
    pub gpus: BTreeMap<String, Verdict>,
    /// A GPU of each target that the release before ran on, and this cell does not.
    #[serde(default)]
    pub lost_gpus: Vec<Gpu>,
    /// For a missing cell that an earlier release had.
    #[serde(default)]
    pub last_built: Option<LastBuild>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct LastBuild {
    pub version: String,
    pub uploaded_at: Moment,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Row {
    pub variant: String,
    pub cells: Vec<Cell>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Grid {
    pub platform: String,
    pub pythons: Vec<String>,
    pub rows: Vec<Row>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Matrix {
    pub project: String,
    pub version: String,
    /// The release that this one is compared with.
    pub previous: Option<String>,
    /// More than one where the variant is part of the name.
    pub projects: Vec<String>,
    pub grids: Vec<Grid>,
    /// The grids are left out for having too many cells. `missing` is whole all the same.
    pub is_too_large: bool,
    pub sdists: Vec<String>,
    /// The expected cells that no wheel fills, as `VIEW:PYTHON[:PLATFORM]`.
    pub missing: Vec<String>,
    /// Why it fails on the GPUs that were named.
    #[serde(default)]
    pub failures: Vec<String>,
    /// The wheels that could not be checked for a GPU, and pass all the same.
    #[serde(default)]
    pub remarks: Vec<String>,
}

/// What a row's wheels have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Build {
    variant: Variant,
    /// Where the label names it.
    cxx11_abi: Option<bool>,
}

impl Build {
    fn of<T: Inspected + ?Sized>(entry: &T) -> Self {
        Self {
            variant: entry.matrix_variant(),
            cxx11_abi: entry.filename().cxx11_abi(),
        }
    }

    fn expected(cell: &ExpectedCell) -> Self {
        Self {
            variant: cell.view.clone(),
            cxx11_abi: None,
        }
    }

    fn name(&self) -> String {
        let variant = variant_name(&self.variant);
        self.cxx11_abi.map_or(variant.clone(), |abi| {
            format!("{variant}/{}", abi_word(abi))
        })
    }
}

/// A release's wheels by platform family and row.
type Sorted<'a, T> = BTreeMap<(String, Build), Vec<&'a T>>;

fn sort<'a, T: Inspected + ?Sized>(entries: &[&'a T]) -> Sorted<'a, T> {
    let mut rows = Sorted::new();
    for entry in entries {
        if let Some(tags) = entry.filename().tags() {
            rows.entry((tags.platform_family(), Build::of(*entry)))
                .or_default()
                .push(*entry);
        }
    }
    rows
}

/// The wheels of a row that install on `python`, those for any platform included.
fn serving<'a, T: Inspected + ?Sized>(
    rows: &Sorted<'a, T>,
    platform: &str,
    build: &Build,
    python: Option<&Interpreter>,
) -> Vec<&'a T> {
    let machine = Machine {
        python: python.cloned(),
        platform: None,
    };
    let platforms = BTreeSet::from([platform, ANY_PLATFORM]);
    let wheels = platforms
        .into_iter()
        .filter_map(|platform| rows.get(&(platform.to_owned(), build.clone())))
        .flatten();
    wheels
        .copied()
        .filter(|entry| {
            machine
                .objection(entry.filename(), entry.requires_python())
                .is_none()
        })
        .collect()
}

/// The rows and columns of one platform's grid.
#[derive(Default)]
struct Axes {
    builds: BTreeSet<Build>,
    pythons: BTreeSet<Interpreter>,
}

/// What a matrix's grids are drawn from.
struct Layout<'a, T: ?Sized> {
    now: Sorted<'a, T>,
    before: Sorted<'a, T>,
    /// By platform family.
    axes: BTreeMap<String, Axes>,
    /// The expected cells that no wheel fills, as platform, row and column.
    wanted: BTreeSet<(String, Build, Option<Interpreter>)>,
}

impl<'a, T: Inspected + ?Sized> Layout<'a, T> {
    fn new(release: &[&'a T], previous: &[&'a T]) -> Self {
        let now = sort(release);
        let before = sort(previous);
        let mut axes: BTreeMap<String, Axes> = BTreeMap::new();
        for ((platform, build), wheels) in now.iter().chain(&before) {
            let Axes { builds, pythons } = axes.entry(platform.clone()).or_default();
            builds.insert(build.clone());
            pythons.extend(
                wheels
                    .iter()
                    .filter_map(|entry| Interpreter::of(entry.filename().tags()?)),
            );
        }
        Self {
            now,
            before,
            axes,
            wanted: BTreeSet::new(),
        }
    }

    /// Adds a column for each expected Python, and a row for each `missing` cell.
    fn add_expected(&mut self, expectations: &[Expectation], missing: &[&ExpectedCell]) {
        // An expectation without a platform is drawn on the one with the most rows.
        let fullest = self
            .axes
            .iter()
            .max_by_key(|(_, axes)| axes.builds.len())
            .map_or(ANY_PLATFORM, |(platform, _)| platform.as_str())
            .to_owned();
        let platform_of = |cell: &ExpectedCell| match &cell.platform {
            Some(platform) => platform.family(),
            None => fullest.clone(),
        };
        for cell in expectations
            .iter()
            .flat_map(|expectation| &expectation.cells)
        {
            if let Some(axes) = self.axes.get_mut(&platform_of(cell)) {
                axes.pythons.insert(cell.python.clone());
            }
        }
        for cell in missing {
            let axes = self.axes.entry(platform_of(cell)).or_default();
            axes.builds.insert(Build::expected(cell));
            axes.pythons.insert(cell.python.clone());
            self.wanted.insert((
                platform_of(cell),
                Build::expected(cell),
                Some(cell.python.clone()),
            ));
        }
    }

    fn cell_count(&self) -> usize {
        self.axes
            .values()
            .map(|axes| axes.builds.len() * axes.pythons.len().max(1))
            .sum()
    }

    fn grids(&self) -> Vec<Grid> {
        self.axes
            .iter()
            .map(|(platform, axes)| self.grid(platform, axes))
            .collect()
    }

    fn grid(&self, platform: &str, axes: &Axes) -> Grid {
        let columns: Vec<Option<&Interpreter>> = if axes.pythons.is_empty() {
            vec![None]
        } else {
            axes.pythons.iter().map(Some).collect()
        };
        let row = |build: &Build| Row {
            variant: build.name(),
            cells: columns
                .iter()
                .map(|python| self.cell(platform, build, *python))
                .collect(),
        };
        Grid {
            platform: platform.to_owned(),
            pythons: columns.iter().copied().map(column_name).collect(),
            rows: axes.builds.iter().map(row).collect(),
        }
    }

    fn cell(&self, platform: &str, build: &Build, python: Option<&Interpreter>) -> Cell {
        let wheels = serving(&self.now, platform, build, python);
        let mut last_built = None;
        if wheels.is_empty() {
            let earlier = serving(&self.before, platform, build, python).into_iter();
            last_built = earlier.max_by_key(|entry| (entry.release(), entry.uploaded_at()));
        }
        let is_wanted = || {
            self.wanted
                .contains(&(platform.to_owned(), build.clone(), python.cloned()))
        };
        let state = if wheels.iter().any(|entry| entry.is_offered()) {
            CellState::Present
        } else if !wheels.is_empty() {
            CellState::Yanked
        } else if last_built.is_some() || is_wanted() {
            CellState::Missing
        } else {
            CellState::Empty
        };
        let offered = || wheels.iter().filter(|entry| entry.is_offered());
        Cell {
            python: column_name(python),
            state,
            files: wheels.iter().map(|entry| entry.label()).collect(),
            mismatches: offered().flat_map(|entry| entry.mismatches()).collect(),
            pending: offered()
                .any(|entry| entry.is_pending() && entry.filename().is_platform_wheel()),
            gpus: BTreeMap::new(),
            lost_gpus: Vec::new(),
            last_built: last_built.map(|entry| LastBuild {
                version: entry.release().to_string(),
                uploaded_at: entry.uploaded_at(),
            }),
        }
    }
}

impl Matrix {
    /// `release` are the listed files of one release, and `previous` those of the releases before that are remembered.
    pub fn new<T: Inspected + ?Sized>(
        project: &str,
        release: &[&T],
        previous: &[&T],
        expectations: &[Expectation],
    ) -> Self {
        // A project that was pure Python long ago has not lost a cell by being built since.
        let last = previous.iter().map(|entry| entry.release()).max();
        let is_remembered =
            |entry: &&T| entry.filename().is_platform_wheel() || Some(entry.release()) == last;
        let remembered: Vec<&T> = previous.iter().copied().filter(is_remembered).collect();
        let missing = unmet(expectations, release);
        let mut layout = Layout::new(release, &remembered);
        layout.add_expected(expectations, &missing);
        let is_too_large = layout.cell_count() > MOST_DRAWN_CELLS;
        let projects: BTreeSet<String> = release
            .iter()
            .map(|entry| entry.filename().project.to_string())
            .collect();
        Self {
            project: project.to_owned(),
            version: release
                .first()
                .map(|entry| entry.release().to_string())
                .unwrap_or_default(),
            previous: last.map(|release| release.to_string()),
            projects: projects.into_iter().collect(),
            grids: if is_too_large {
                Vec::new()
            } else {
                layout.grids()
            },
            is_too_large,
            sdists: release
                .iter()
                .filter(|entry| !entry.filename().is_wheel())
                .map(|entry| entry.label())
                .collect(),
            missing: missing.iter().map(ToString::to_string).collect(),
            failures: Vec::new(),
            remarks: Vec::new(),
        }
    }

    /// Adds what the same files say about GPUs.
    pub fn with_verdicts<T: Inspected + ?Sized>(
        mut self,
        release: &[&T],
        previous: &[&T],
        gate: GpuGate,
    ) -> Self {
        self.failures = gate.failures(release);
        self.remarks = gate.remarks(release);
        let newest = previous.iter().map(|entry| entry.release()).max();
        let last: Vec<&T> = previous
            .iter()
            .copied()
            .filter(|entry| Some(entry.release()) == newest)
            .collect();
        let before = sort(&last);
        let every_target = Gpu::one_of_each_target();
        let mut verdicts = HashMap::new();
        for (row, wheels) in sort(release) {
            for entry in wheels.into_iter().filter(|entry| entry.is_offered()) {
                let lost = lost_gpus(
                    entry,
                    before.get(&row).map_or(&[], Vec::as_slice),
                    &every_target,
                );
                verdicts.insert(entry.label(), (entry, lost));
            }
        }
        for cell in self
            .grids
            .iter_mut()
            .flat_map(|grid| &mut grid.rows)
            .flat_map(|row| &mut row.cells)
        {
            for (entry, lost) in cell.files.iter().filter_map(|label| verdicts.get(label)) {
                cell.lost_gpus.extend(lost);
                let is_fallback = !entry.filename().is_platform_wheel() && cell.files.len() > 1;
                for gpu in gate
                    .gpus
                    .iter()
                    .filter(|gpu| !is_fallback && is_for(*entry, **gpu))
                {
                    let worst = cell.gpus.entry(gpu.to_string()).or_insert(Verdict::Yes);
                    *worst = entry.binaries().verdict(*gpu).max(*worst);
                }
            }
            cell.lost_gpus.sort();
            cell.lost_gpus.dedup();
        }
        self
    }

    pub fn cells(&self) -> impl Iterator<Item = (&Grid, &Row, &Cell)> {
        let rows = self
            .grids
            .iter()
            .flat_map(|grid| grid.rows.iter().map(move |row| (grid, row)));
        rows.flat_map(|(grid, row)| row.cells.iter().map(move |cell| (grid, row, cell)))
    }

    pub fn count(&self, state: CellState) -> usize {
        self.cells()
            .filter(|(_, _, cell)| cell.state == state)
            .count()
    }
}

fn column_name(python: Option<&Interpreter>) -> String {
    python.map_or_else(|| "py3".to_owned(), ToString::to_string)
}

/// The listed entries by release, oldest first.
pub fn releases<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<Vec<&'a Entry>> {
    let mut releases: BTreeMap<_, Vec<&Entry>> = BTreeMap::new();
    for entry in entries.into_iter().filter(|entry| entry.is_listed()) {
        releases.entry(entry.release()).or_default().push(entry);
    }
    releases.into_values().collect()
}
