//! `wheelyard block`

use anyhow::Result;
use reqwest::Method;

use model::api::{AddedBlocks, BlockQuery, NewBlocks};
use model::glob::Glob;
use model::release::selector::Selector;
use model::upstream::block::Block;

use crate::connection::api::Server;
use crate::terminal::output::{Output, say, table};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Keep files from every installer at once, and show who has fetched them
    #[command(
        after_help = "Example:\n  wheelyard block add litellm==1.82.7 litellm==1.82.8 --reason 'steals keys'"
    )]
    Add {
        /// A release, a range ('litellm>=1.82.7'), a pattern ('evil-*'), a whole project or a filename
        #[arg(required = true, value_name = "REQUIREMENT")]
        requirements: Vec<Selector>,
        /// Only in these channels, and in what others include from them [default: the whole server]
        #[arg(long, value_name = "GLOB", value_delimiter = ',')]
        channel: Vec<Glob>,
        /// Installers show it
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// List the blocks
    #[command(after_help = "Example:\n  wheelyard block list")]
    List,
    /// Remove a block
    #[command(after_help = "Example:\n  wheelyard block remove litellm==1.82.7")]
    Remove {
        /// As 'wheelyard block list' shows it
        requirement: Selector,
    },
}

pub async fn run(Args { command, server }: Args, out: Output) -> Result<()> {
    let api = server.connect()?;
    match command {
        Command::Add {
            requirements,
            channel,
            reason,
        } => {
            let added = api
                .post(
                    "blocks",
                    &NewBlocks {
                        requirements,
                        channels: channel,
                        reason,
                    },
                )
                .await?;
            show_added(&added, out)
        }
        Command::List => {
            let blocks: Vec<Block> = api.get("blocks", &()).await?;
            out.rows(
                &blocks,
                "There are no blocks.",
                ["BLOCK", "WHERE", "ADDED (UTC)", "BY", "REASON"],
                |block| {
                    [
                        block.requirement.to_string(),
                        place_of(block),
                        block.created_at.to_the_second(),
                        block.created_by.to_string(),
                        block.reason.clone(),
                    ]
                },
            )
        }
        Command::Remove { requirement } => {
            let request = api
                .request(Method::DELETE, "blocks")
                .await?
                .query(&BlockQuery { requirement });
            let removed: Vec<Block> = api.answer(request).await?;
            for block in &removed {
                say(format!(
                    "Removed the block {}, which held {}.",
                    block.requirement,
                    place_of(block)
                ));
            }
            out.result(&removed, Vec::new)
        }
    }
}

fn place_of(block: &Block) -> String {
    let channels: Vec<String> = block.channels.iter().map(Glob::to_string).collect();
    if channels.is_empty() {
        "everywhere".to_owned()
    } else {
        format!("in {}", channels.join(", "))
    }
}

fn show_added(added: &AddedBlocks, out: Output) -> Result<()> {
    for block in &added.blocks {
        say(format!(
            "Blocked {} {}.",
            block.requirement,
            place_of(block)
        ));
    }
    if added.fetched.is_empty() {
        say("No download of such a file is on record.");
        return out.result(added, Vec::new);
    }
    say("These have fetched such a file:");
    let mut rows = vec![
        ["CHANNEL", "FILE", "FETCHED BY", "LAST ON"]
            .map(str::to_owned)
            .to_vec(),
    ];
    for file in &added.fetched {
        rows.push(vec![
            file.channel.to_string(),
            file.filename.clone(),
            file.actor.to_string(),
            file.last_day.clone(),
        ]);
    }
    out.result(added, || table(rows))?;
    if added.is_cut_off {
        say("warning: There are more. 'wheelyard downloads PROJECT --by user' has them all.");
    }
    Ok(())
}
