//! `wheelyard hook`

use anyhow::Result;
use serde_json::json;

use model::api::{CreatedHook, HookInfo};
use model::glob::Glob;
use model::journal::hook::{Hook, HookFormat};

use crate::connection::api::{Server, segment};
use crate::grant::warn_of_unknown;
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
    /// Add a hook, and print its signing secret this once
    #[command(
        after_help = "Example:\n  wheelyard hook add chat \"$SLACK_WEBHOOK_URL\" --format slack --on promote,yank --channel stable"
    )]
    Add {
        name: String,
        /// Where to post. It may hold ${WHEELYARD_SECRET_NAME}, which the server reads from its environment
        #[arg(value_name = "URL")]
        target: String,
        /// Actions, as log shows them [default: those that change releases]
        #[arg(long, value_name = "EVENT", value_delimiter = ',')]
        on: Vec<String>,
        /// Only what happens in these channels. May be repeated
        #[arg(long, value_name = "GLOB", value_delimiter = ',')]
        channel: Vec<Glob>,
        /// What to send
        #[arg(long, default_value = "json")]
        format: HookFormat,
    },
    /// List the hooks, and how they are doing
    #[command(after_help = "Example:\n  wheelyard hook list")]
    List,
    /// Send a hook one message now
    #[command(after_help = "Example:\n  wheelyard hook test chat")]
    Test { name: String },
    /// Remove a hook, and what waits for it
    #[command(after_help = "Example:\n  wheelyard hook remove chat")]
    Remove { name: String },
}

pub async fn run(Args { command, server }: Args, out: Output) -> Result<()> {
    let api = server.connect()?;
    match command {
        Command::Add {
            name,
            target,
            on,
            channel,
            format,
        } => {
            warn_of_unknown(&channel, &api).await;
            let hook = Hook {
                name,
                url: target,
                on,
                channels: channel,
                format,
                secret: String::new(),
            };
            let created: CreatedHook = api.post("hooks", &hook).await?;
            say(format!(
                "Added the hook {}. Its signing secret is shown only this once.",
                created.info.name
            ));
            out.result(&created, || vec![created.secret.clone()])
        }
        Command::List => {
            let hooks: Vec<HookInfo> = api.get("hooks", &()).await?;
            out.rows(
                &hooks,
                "There are no hooks.",
                ["HOOK", "URL", "FORMAT", "ON", "WAITING", "STATE"],
                |hook| {
                    let HookInfo {
                        name,
                        url,
                        format,
                        waiting,
                        ..
                    } = hook;
                    [
                        name.clone(),
                        url.clone(),
                        format.to_string(),
                        hook.interests(),
                        waiting.to_string(),
                        hook.state(),
                    ]
                },
            )
        }
        Command::Test { name } => {
            api.post::<()>(&format!("hooks/{}/test", segment(&name)), &())
                .await?;
            out.done(
                &json!({ "delivered": name }),
                format!("The hook {name} took the message."),
            )
        }
        Command::Remove { name } => {
            api.delete(&format!("hooks/{}", segment(&name))).await?;
            out.done(
                &json!({ "removed": name }),
                format!("Removed the hook {name}."),
            )
        }
    }
}
