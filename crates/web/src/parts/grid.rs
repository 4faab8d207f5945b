//! A release's matrix, with the recent history of each cell.

use std::collections::HashMap;

use model::release::entry::Entry;
use model::release::matrix::{self, CellState, Matrix, REMEMBERED};

use super::picker::Picker;
use model::release::binaries::Inspected;

pub const IN_STRIP: usize = 30;
pub const TICKS: usize = 10;

pub struct Board {
    pub grids: Vec<Grid>,
    pub is_too_large: bool,
    pub present: usize,
    pub holes: Vec<String>,
    pub yanked: usize,
    /// Oldest first.
    pub strip: Vec<Mark>,
}

pub struct Grid {
    pub platform: String,
    pub pythons: Vec<String>,
    pub rows: Vec<(String, Vec<Cell>)>,
}

pub struct Cell {
    pub mark: Mark,
    /// The cell in the releases up to this one.
    pub ticks: Vec<&'static str>,
}

pub struct Mark {
    /// A class of the style sheet.
    pub state: &'static str,
    pub text: String,
    pub title: String,
    pub link: String,
    pub is_current: bool,
}

fn cells(matrix: &Matrix) -> impl Iterator<Item = ([&str; 3], CellState)> {
    matrix
        .cells()
        .map(|(grid, row, cell)| ([&*grid.platform, &row.variant, &cell.python], cell.state))
}

fn holes(matrix: &Matrix) -> Vec<String> {
    cells(matrix)
        .filter(|(_, state)| *state == CellState::Missing)
        .map(
            |([platform, variant, python], _)| match matrix.grids.len() {
                1 => format!("{variant} {python}"),
                _ => format!("{variant} {python} {platform}"),
            },
        )
        .collect()
}

fn strip_mark(matrix: &Matrix, is_current: bool, picker: &Picker) -> Mark {
    let holes = holes(matrix);
    let has_mismatch = matrix
        .cells()
        .any(|(_, _, cell)| !cell.mismatches.is_empty());
    let (state, text, note) = match (holes.len(), matrix.count(CellState::Yanked)) {
        _ if matrix.is_too_large => (
            CellState::Empty,
            "·".to_owned(),
            "too many cells to draw".to_owned(),
        ),
        (0, 0) if has_mismatch => (
            CellState::Yanked,
            "!".to_owned(),
            "whole, with a mismatch".to_owned(),
        ),
        (0, 0) => (CellState::Present, "✓".to_owned(), "whole".to_owned()),
        (0, yanked) => (
            CellState::Yanked,
            "⊘".to_owned(),
            format!("{yanked} yanked or withheld"),
        ),
        (number, _) => (
            CellState::Missing,
            format!("−{number}"),
            format!("lacks {}", holes.join(", ")),
        ),
    };
    let link = picker.link_in(&matrix.version);
    Mark {
        state: state.into(),
        text,
        title: format!("{}: {note}", matrix.version),
        link,
        is_current,
    }
}

/// A cell's text, and the title that a pointer over it shows.
fn words_of(cell: &matrix::Cell) -> (&'static str, String) {
    match cell.state {
        CellState::Present if !cell.mismatches.is_empty() => {
            let messages: Vec<&str> = cell
                .mismatches
                .iter()
                .map(|mismatch| mismatch.message.as_str())
                .collect();
            ("! mismatch", messages.join("\n"))
        }
        CellState::Present => ("✓", cell.files.join("\n")),
        CellState::Yanked => ("⊘ yanked", cell.files.join("\n")),
        CellState::Missing => {
            let title = match &cell.last_built {
                Some(last) => format!(
                    "Last built in {}, on {}",
                    last.version,
                    last.uploaded_at.date()
                ),
                None => String::new(),
            };
            ("✕ missing", title)
        }
        CellState::Empty => ("·", "Not built".to_owned()),
    }
}

/// The wheel that a missing cell last had. `key` is its platform, variant and Python.
fn last_build<'a>(key: [&str; 3], version: &str, releases: &[Vec<&'a Entry>]) -> Option<&'a Entry> {
    let release = releases
        .iter()
        .find(|files| files[0].release().to_string() == version)?;
    let matrix = Matrix::new("", release, &[], &[]);
    let (_, _, cell) = matrix
        .cells()
        .find(|(grid, row, cell)| [&*grid.platform, &row.variant, &cell.python] == key)?;
    release
        .iter()
        .copied()
        .find(|entry| cell.files.contains(&entry.label()))
}

/// A cell of the shown release. `file` is its own wheel, or else the last one that it had.
fn cell_mark(cell: &matrix::Cell, file: Option<&Entry>, picker: &Picker) -> Mark {
    let (mut text, mut title) = words_of(cell);
    if let Some(entry) = file
        && cell.state == CellState::Yanked
        && let Some(why) = &entry.withheld
    {
        text = if cell.mismatches.is_empty() {
            "⊘ withheld"
        } else {
            "! mismatch"
        };
        title = format!("It is {why}");
    }
    let link = file.map_or(String::new(), |entry| {
        picker.link_to(entry, Some(&cell.python))
    });
    Mark {
        state: if cell.mismatches.is_empty() {
            cell.state.into()
        } else {
            "refused"
        },
        text: text.to_owned(),
        title,
        link,
        is_current: picker
            .file
            .is_some_and(|entry| cell.files.contains(&entry.label())),
    }
}

impl Board {
    /// What the cells' titles say of those that are not simply there, since a phone and a keyboard show no titles.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for grid in &self.grids {
            for (variant, cells) in &grid.rows {
                for (python, Cell { mark, .. }) in grid.pythons.iter().zip(cells) {
                    if !["present", "empty"].contains(&mark.state) {
                        notes.push(format!(
                            "{variant} {python} {}: {}. {}",
                            grid.platform, mark.text, mark.title
                        ));
                    }
                }
            }
        }
        notes
    }

    /// `releases` are oldest first, and `current` is the index of the one that is shown.
    pub fn new(releases: &[Vec<&Entry>], current: usize, picker: &Picker) -> Self {
        let end = releases.len().min(IN_STRIP.max(current + TICKS));
        let start = end.saturating_sub(IN_STRIP);
        let matrix = |at: usize| {
            Matrix::new(
                "",
                &releases[at],
                &releases[at.saturating_sub(REMEMBERED)..at].concat(),
                &[],
            )
        };
        let matrices: Vec<Matrix> = (start..end).map(matrix).collect();
        let past = &matrices[..=current - start];
        let shown = &matrices[current - start];
        let states: Vec<HashMap<_, _>> =
            past.iter().map(|matrix| cells(matrix).collect()).collect();
        let files: HashMap<_, _> = releases[current]
            .iter()
            .map(|entry| (entry.label(), *entry))
            .collect();
        let cell = |key: [&str; 3], own: &matrix::Cell| {
            let latest = &states[states.len().saturating_sub(TICKS)..];
            let ticks = latest
                .iter()
                .map(|of| of.get(&key).copied().unwrap_or(CellState::Empty).into())
                .collect();
            let file = match &own.last_built {
                Some(last) => last_build(key, &last.version, releases),
                None => own
                    .files
                    .first()
                    .and_then(|label| files.get(label).copied()),
            };
            Cell {
                mark: cell_mark(own, file, picker),
                ticks,
            }
        };
        let grids = shown.grids.iter().map(|grid| {
            let rows = grid.rows.iter().map(|row| {
                (
                    row.variant.clone(),
                    row.cells
                        .iter()
                        .map(|own| cell([&grid.platform, &row.variant, &own.python], own))
                        .collect(),
                )
            });
            Grid {
                platform: grid.platform.clone(),
                pythons: grid.pythons.clone(),
                rows: rows.collect(),
            }
        });
        Self {
            grids: grids.collect(),
            is_too_large: shown.is_too_large,
            present: shown.count(CellState::Present),
            holes: holes(shown),
            yanked: shown.count(CellState::Yanked),
            strip: (start..)
                .zip(&matrices)
                .map(|(at, matrix)| strip_mark(matrix, at == current, picker))
                .collect(),
        }
    }
}
