//! `wheelyard undo`

use anyhow::Result;

use model::api::{UndoReport, UndoRequest};
use wheel::packaging::text::count;

use super::change::warn_of_effects;
use crate::connection::api::Server;
use crate::terminal::output::{Output, confirm, offer_undo, say, table};

#[derive(clap::Args)]
pub struct Args {
    /// The number that the action printed, which is its group in 'wheelyard log --json'
    #[arg(value_name = "NUMBER")]
    action: i64,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    server: Server,
}

pub async fn run(
    Args {
        action,
        yes,
        server,
    }: Args,
    out: Output,
) -> Result<()> {
    let api = server.connect()?;
    let mut request = UndoRequest {
        action,
        dry_run: !yes,
        plan: None,
    };
    let mut report: UndoReport = api.post("undo", &request).await?;
    let files = count(report.change.changed.len(), "file");
    if !yes {
        say(format!(
            "This would undo the {} in {}, and leave {files} so:",
            report.undone, report.channel
        ));
    }
    out.result(&report, || {
        let changed = &report.change.changed;
        table(
            changed
                .iter()
                .map(|file| vec![file.label(), file.condition()]),
        )
    })?;
    if !report.change.unchanged.is_empty() {
        say(format!(
            "It leaves {} alone, changed again since.",
            count(report.change.unchanged.len(), "file")
        ));
    }
    warn_of_effects(&report.change);
    if !yes {
        confirm("Undo it?")?;
        request.dry_run = false;
        request.plan = Some(report.change.plan);
        report = api.post("undo", &request).await?;
    }
    say(format!(
        "Undid the {} in {}, which changed {files}.",
        report.undone, report.channel
    ));
    offer_undo(report.change.action);
    Ok(())
}
