//! `wheelyard snapshot`

use anyhow::Result;
use serde_json::json;

use model::api::{CreatedSnapshot, NewSnapshot, SnapshotInfo, SnapshotQuery};
use model::channel::view::Scope;
use model::channel::{ChannelName, MAIN};
use model::history::when::SnapshotName;
use wheel::packaging::text::count;

use crate::connection::api::Server;
use crate::terminal::output::{Output, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Name a moment, and keep its files whatever the retention. Nothing is copied
    #[command(
        after_help = "Example:\n  wheelyard snapshot create paper-2026 --channel nightly@2026-12-01"
    )]
    Create {
        /// It begins with a letter, and is then read as CHANNEL@NAME
        name: SnapshotName,
        /// The channel as it is now, or as it was then
        #[arg(long, value_name = "CHANNEL[@WHEN]", default_value = MAIN)]
        channel: Scope,
    },
    /// List the snapshots
    #[command(after_help = "Example:\n  wheelyard snapshot list --channel nightly")]
    List {
        /// Only this channel's
        #[arg(long)]
        channel: Option<ChannelName>,
    },
    /// Delete a snapshot, so that the files which only it keeps can go
    #[command(after_help = "Example:\n  wheelyard snapshot delete paper-2026 --channel nightly")]
    Delete {
        /// The snapshot
        name: SnapshotName,
        /// Its channel
        #[arg(long, default_value = MAIN)]
        channel: ChannelName,
    },
}

pub async fn run(Args { command, server }: Args, out: Output) -> Result<()> {
    let api = server.connect()?;
    match command {
        Command::Create { name, channel } => {
            let created: CreatedSnapshot = api
                .post("snapshots", &NewSnapshot { channel, name })
                .await?;
            let SnapshotInfo {
                channel, name, at, ..
            } = &created.info;
            if created.files_not_kept > 0 {
                let files = count(created.files_not_kept as usize, "file");
                say(format!("warning: It cannot keep {files}."));
                created
                    .not_kept
                    .iter()
                    .for_each(|file| say(format!("  {file}")));
            }
            let url = format!("{}/{channel}@{name}/simple/", api.public_url()?);
            out.done(
                &created,
                format!(
                    "Created the snapshot {channel}@{name}, of {}. Its index URL is {url}",
                    at.in_short()
                ),
            )
        }
        Command::List { channel } => {
            let snapshots: Vec<SnapshotInfo> =
                api.get("snapshots", &SnapshotQuery { channel }).await?;
            out.rows(
                &snapshots,
                "There are no snapshots.",
                ["SNAPSHOT", "MOMENT (UTC)", "CREATED (UTC)", "BY"],
                |info| {
                    let name = format!("{}@{}", info.channel, info.name);
                    [
                        name,
                        info.at.to_the_second(),
                        info.created_at.to_the_second(),
                        info.created_by.to_string(),
                    ]
                },
            )
        }
        Command::Delete { name, channel } => {
            api.delete(&format!("snapshots/{name}?channel={channel}"))
                .await?;
            out.done(
                &json!({ "deleted": name }),
                format!("Deleted the snapshot {channel}@{name}."),
            )
        }
    }
}
