//! `wheelyard matrix`

use anyhow::{Result, ensure};

use super::client::Server;
use super::output::{Output, table};
use crate::model::api::MatrixRequest;
use crate::model::channel::MAIN;
use crate::model::expect::Expectation;
use crate::model::matrix::{CellState, Matrix};
use crate::model::selector::Selector;
use crate::model::view::Scope;
use crate::packaging::text::count;

#[derive(clap::Args)]
pub struct Args {
    /// PROJECT for its newest release, or PROJECT==VERSION
    project: Selector,
    /// The channel or view
    #[arg(long, value_name = "CHANNEL[/VIEW]", default_value = MAIN)]
    channel: Scope,
    /// Exit with 1 unless these cells are filled. May be repeated
    #[arg(long, value_name = "VIEW,...:PYTHON,...[:PLATFORM,...]")]
    expect: Vec<Expectation>,
    #[command(flatten)]
    server: Server,
}

pub async fn run(Args { project, channel, expect, server }: Args, out: Output) -> Result<()> {
    let matrices: Vec<Matrix> =
        server.connect()?.post("matrix", &MatrixRequest { channel: channel.clone(), project, expect }).await?;
    out.result(&matrices, || draw(&matrices, &channel))?;
    let holed = matrices.iter().filter(|matrix| !matrix.missing.is_empty());
    let gaps: Vec<String> = holed
        .map(|matrix| format!("{} {} lacks {}", matrix.project, matrix.version, matrix.missing.join(", ")))
        .collect();
    ensure!(gaps.is_empty(), "{}.", gaps.join("; "));
    Ok(())
}

pub fn draw(matrices: &[Matrix], channel: &Scope) -> Vec<String> {
    matrices.iter().map(|matrix| draw_one(matrix, channel)).collect::<Vec<_>>().join(&String::new())
}

fn draw_one(matrix: &Matrix, channel: &Scope) -> Vec<String> {
    let family = if matrix.projects == [matrix.project.as_str()] {
        String::new()
    } else {
        format!(" ({})", matrix.projects.join(", "))
    };
    let mut lines = vec![format!("{} {} in {channel}{family}", matrix.project, matrix.version)];
    lines.extend(matrix.is_too_large.then(|| "It has too many cells to draw. Give a view in --channel.".to_owned()));
    for grid in &matrix.grids {
        let mark = |state| match state {
            CellState::Present => "ok",
            CellState::Yanked => "yanked",
            CellState::Missing => "MISSING",
            CellState::Empty => "-",
        };
        let heading = [&grid.platform].into_iter().chain(&grid.pythons).cloned().collect();
        let rows = grid
            .rows
            .iter()
            .map(|row| [row.variant.as_str()].into_iter().chain(row.cells.iter().map(|cell| mark(cell.state))));
        lines.push(String::new());
        lines.extend(table([heading].into_iter().chain(rows.map(|row| row.map(str::to_owned).collect()))));
    }
    lines.extend(matrix.sdists.iter().flat_map(|sdist| [String::new(), format!("sdist: {sdist}")]));
    if let Some(previous) =
        matrix.previous.as_ref().filter(|_| matrix.missing.is_empty() && matrix.count(CellState::Missing) > 0)
    {
        lines.extend([
            String::new(),
            format!("It lacks {} that {previous} had.", count(matrix.count(CellState::Missing), "cell")),
        ]);
    }
    lines
}
