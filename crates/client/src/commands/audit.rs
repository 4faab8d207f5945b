//! `wheelyard audit`

use anyhow::Result;

use model::api::{AuditFinding, AuditQuery};
use model::channel::ChannelName;

use crate::connection::api::Server;
use crate::terminal::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// The channel [default: all that you maintain]
    #[arg(long)]
    channel: Option<ChannelName>,
    #[command(flatten)]
    server: Server,
}

pub async fn run(Args { channel, server }: Args, out: Output) -> Result<()> {
    let findings: Vec<AuditFinding> = server
        .connect()?
        .get("audit", &AuditQuery { channel })
        .await?;
    out.rows(
        &findings,
        "No advisory touches a served file of an upstream or an import.",
        ["ADVISORY", "CHANNEL", "FILE", "FETCHED BY", "SUMMARY"],
        |finding| {
            let people = finding
                .fetched_by
                .iter()
                .map(|one| format!("{} ({})", one.actor, one.first_at.date()));
            [
                finding.advisory.clone(),
                finding.channel.to_string(),
                finding.filename.clone(),
                people.collect::<Vec<_>>().join(", "),
                finding.summary.clone(),
            ]
        },
    )
}
