//! `wheelyard rollback`

use anyhow::Result;

use model::api::{RollbackReport, RollbackRequest};
use model::channel::{ChannelName, MAIN};
use model::glob::Glob;
use model::history::when::When;
use wheel::packaging::text::count;

use super::diff::describe;
use crate::connection::api::Server;
use crate::terminal::output::{Output, confirm, offer_undo, say};

#[derive(clap::Args)]
pub struct Args {
    /// Only these projects or patterns [default: all]
    #[arg(value_name = "PROJECT")]
    projects: Vec<Glob>,
    /// The channel
    #[arg(long, default_value = MAIN)]
    channel: ChannelName,
    /// A UTC time (2026-12-01T10:00:00Z), a date, meaning its end, or a snapshot
    #[arg(long, value_name = "WHEN")]
    to: When,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    server: Server,
}

pub async fn run(
    Args {
        projects,
        channel,
        to,
        yes,
        server,
    }: Args,
    out: Output,
) -> Result<()> {
    let api = server.connect()?;
    let mut request = RollbackRequest {
        channel,
        to,
        projects,
        dry_run: !yes,
        plan: None,
    };
    let mut report: RollbackReport = api.post("rollback", &request).await?;
    out.result(&report, || describe(&report.difference))?;
    for warning in &report.warnings {
        say(format!("warning: {warning}"));
    }
    let files = count(report.files, "file");
    let channel = request.channel.clone();
    let to = request.to.clone();
    if report.files == 0 {
        say(format!("{channel} already lists what it listed at {to}."));
    } else if !yes {
        say(format!("This would change {files} in {channel}."));
        confirm("Roll it back?")?;
        request.dry_run = false;
        request.plan = Some(report.plan);
        report = api.post("rollback", &request).await?;
    }
    if report.action.is_some() {
        say(format!(
            "Rolled {channel} back to {to}, which changed {files}."
        ));
    }
    offer_undo(report.action);
    Ok(())
}
