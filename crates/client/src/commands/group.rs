//! `wheelyard group`

use anyhow::Result;
use serde_json::json;

use model::api::Group;

use crate::connection::api::{Server, segment};
use crate::grant::GrantArgs;
use crate::terminal::output::Output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Say what a group's members may do, in place of what they might before
    #[command(
        after_help = "Example:\n  wheelyard group set ml-team --role publish --channel nightly"
    )]
    Set {
        /// As the provider sends it, in the same letter case
        name: String,
        #[command(flatten)]
        grant: GrantArgs,
    },
    /// List the groups
    #[command(after_help = "Example:\n  wheelyard group list")]
    List,
    /// Take a group's rights from its members at once
    #[command(after_help = "Example:\n  wheelyard group remove ml-team")]
    Remove { name: String },
}

pub async fn run(Args { command, server }: Args, out: Output) -> Result<()> {
    let api = server.connect()?;
    match command {
        Command::Set { name, grant } => {
            let grant = grant.checked(&api).await;
            let group: Group = api.post("groups", &Group { name, grant }).await?;
            out.done(
                &group,
                format!("Set the group {} ({}).", group.name, group.grant),
            )
        }
        Command::List => {
            let groups: Vec<Group> = api.get("groups", &()).await?;
            out.rows(
                &groups,
                "There are no groups.",
                ["GROUP", "ACCESS"],
                |group| [group.name.clone(), group.grant.to_string()],
            )
        }
        Command::Remove { name } => {
            api.delete(&format!("groups/{}", segment(&name))).await?;
            out.done(
                &json!({ "removed": name }),
                format!("Removed the group {name}."),
            )
        }
    }
}
