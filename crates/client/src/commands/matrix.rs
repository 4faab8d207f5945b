//! `wheelyard matrix`

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use model::api::MatrixRequest;
use model::channel::MAIN;
use model::channel::view::Scope;
use model::release::expect::Expectation;
use model::release::matrix::{Cell, CellState, Matrix};
use model::release::selector::Selector;
use model::time::Moment;
use wheel::native::{Gpu, Verdict};
use wheel::packaging::text::count;

use crate::connection::api::Server;
use crate::gpus::GpuFlags;
use crate::terminal::output::{Output, table};

#[derive(clap::Args)]
pub struct Args {
    /// PROJECT for its newest release, or with a specifier for the newest that fits, as in PROJECT==VERSION
    #[arg(required = true, value_name = "PROJECT")]
    projects: Vec<Selector>,
    /// The channel or view
    #[arg(long, value_name = "CHANNEL[@WHEN][/VIEW]", default_value = MAIN)]
    channel: Scope,
    /// Exit with 1 unless these cells are filled. May be repeated
    #[arg(long, value_name = "VIEW,...:PYTHON,...[:PLATFORM,...]")]
    expect: Vec<Expectation>,
    #[command(flatten)]
    gate: GpuFlags,
    #[command(flatten)]
    server: Server,
}

pub async fn run(
    Args {
        mut projects,
        channel,
        expect,
        gate,
        server,
    }: Args,
    out: Output,
) -> Result<()> {
    let api = server.connect()?;
    let request = MatrixRequest {
        channel: channel.clone(),
        project: projects.remove(0),
        also: projects,
        expect,
        gpus: gate.gpus,
        strict: gate.strict,
    };
    let matrices: Vec<Matrix> = api.post("matrix", &request).await?;
    out.result(&matrices, || draw(&matrices, &channel))?;
    let holed = matrices.iter().filter(|matrix| !matrix.missing.is_empty());
    let gaps: Vec<String> = holed
        .map(|matrix| {
            format!(
                "{} {} lacks {}",
                matrix.project,
                matrix.version,
                matrix.missing.join(", ")
            )
        })
        .collect();
    let mut failures = Vec::new();
    if !gaps.is_empty() {
        failures.push(format!("{}.", gaps.join("; ")));
    }
    failures.extend(matrices.into_iter().flat_map(|matrix| matrix.failures));
    ensure!(failures.is_empty(), "{}", failures.join(" "));
    Ok(())
}

pub fn draw(matrices: &[Matrix], channel: &Scope) -> Vec<String> {
    matrices
        .iter()
        .map(|matrix| draw_one(matrix, channel))
        .collect::<Vec<_>>()
        .join(&String::new())
}

fn draw_one(matrix: &Matrix, channel: &Scope) -> Vec<String> {
    let family = if matrix.projects == [matrix.project.as_str()] {
        String::new()
    } else {
        format!(" ({})", matrix.projects.join(", "))
    };
    let mut lines = vec![format!(
        "{} {} in {channel}{family}",
        matrix.project, matrix.version
    )];
    if matrix.is_too_large {
        lines.push("It has too many cells to draw. Give a view in --channel.".to_owned());
    }
    for grid in &matrix.grids {
        let heading = [&grid.platform]
            .into_iter()
            .chain(&grid.pythons)
            .cloned()
            .collect();
        let rows = grid.rows.iter().map(|row| {
            [row.variant.clone()]
                .into_iter()
                .chain(row.cells.iter().map(mark))
                .collect()
        });
        lines.push(String::new());
        lines.extend(table([heading].into_iter().chain(rows)));
    }
    add_paragraph(&mut lines, findings(matrix));
    add_paragraph(&mut lines, matrix.remarks.clone());
    lines.extend(
        matrix
            .sdists
            .iter()
            .flat_map(|sdist| [String::new(), format!("sdist: {sdist}")]),
    );
    add_paragraph(&mut lines, lost_cells(matrix));
    lines
}

/// Adds `paragraph` after an empty line, unless it is empty.
fn add_paragraph(lines: &mut Vec<String>, paragraph: Vec<String>) {
    if !paragraph.is_empty() {
        lines.push(String::new());
        lines.extend(paragraph);
    }
}

/// A line for each earlier version that had cells which this one lacks.
fn lost_cells(matrix: &Matrix) -> Vec<String> {
    let mut holes: BTreeMap<&str, (usize, Moment)> = BTreeMap::new();
    for last in matrix
        .cells()
        .filter_map(|(_, _, cell)| cell.last_built.as_ref())
    {
        let (cells, built_at) = holes.entry(&last.version).or_default();
        *cells += 1;
        *built_at = last.uploaded_at.max(*built_at);
    }
    let mut lines = Vec::new();
    for (version, (cells, built_at)) in holes {
        lines.push(format!(
            "It lacks {} that {version} had, last built on {}.",
            count(cells, "cell"),
            built_at.date()
        ));
    }
    lines
}

fn mark(cell: &Cell) -> String {
    let unsure_gpus = cell
        .gpus
        .iter()
        .filter(|(_, verdict)| **verdict != Verdict::Yes);
    let unsure_gpus: Vec<String> = unsure_gpus
        .map(|(gpu, verdict)| format!("{gpu}:{verdict}"))
        .collect();
    match cell.state {
        CellState::Present if !cell.mismatches.is_empty() => "MISMATCH".to_owned(),
        CellState::Present if cell.pending => "pending".to_owned(),
        CellState::Present if !unsure_gpus.is_empty() => unsure_gpus.join(","),
        CellState::Present if !cell.lost_gpus.is_empty() => "ok*".to_owned(),
        CellState::Present => "ok".to_owned(),
        CellState::Yanked => "yanked".to_owned(),
        CellState::Missing => "MISSING".to_owned(),
        CellState::Empty => "-".to_owned(),
    }
}

/// Each mismatch and each loss of GPUs, once for all the cells of a row that have it.
fn findings(matrix: &Matrix) -> Vec<String> {
    let mut lines = Vec::new();
    for (grid, row) in matrix
        .grids
        .iter()
        .flat_map(|grid| grid.rows.iter().map(move |row| (grid, row)))
    {
        let mut pythons_by_finding: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        for cell in &row.cells {
            let lost: Vec<String> = cell.lost_gpus.iter().map(Gpu::in_full).collect();
            let previous = matrix.previous.as_deref().unwrap_or_default();
            let loss = (!lost.is_empty())
                .then(|| format!("It has lost {}, which {previous} ran on.", lost.join(", ")));
            for finding in cell
                .mismatches
                .iter()
                .map(|mismatch| mismatch.message.clone())
                .chain(loss)
            {
                pythons_by_finding
                    .entry(finding)
                    .or_default()
                    .push(&cell.python);
            }
        }
        let line = |(finding, mut pythons): (String, Vec<&str>)| {
            pythons.dedup();
            format!(
                "{}:{}:{}: {finding}",
                row.variant,
                pythons.join(","),
                grid.platform
            )
        };
        lines.extend(pythons_by_finding.into_iter().map(line));
    }
    lines
}
