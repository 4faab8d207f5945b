//! `wheelyard hook`

use anyhow::Result;
use serde_json::json;

use model::api::{CreatedHook, HookInfo};
use model::glob::Glob;
use model::journal::hook::{Hook, HookFormat};

use crate::connection::api::{Api, Server, segment};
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
            let hook = Hook {
                name,
                url: target,
                on,
                channels: channel,
                format,
                secret: String::new(),
            };
            add(&api, hook, out).await
        }
        Command::List => list(&api, out).await,
        Command::Test { name } => test(&api, &name, out).await,
        Command::Remove { name } => remove(&api, &name, out).await,
    }
}

async fn add(api: &Api, hook: Hook, out: Output) -> Result<()> {
    warn_of_unknown(&hook.channels, api).await;
    let created: CreatedHook = api.post("hooks", &hook).await?;
    say(format!(
        "Added the hook {}. Its signing secret is shown only this once.",
        created.info.name
    ));
    out.result(&created, || vec![created.secret.clone()])
}

async fn list(api: &Api, out: Output) -> Result<()> {
    let hooks: Vec<HookInfo> = api.get("hooks", &()).await?;
    let headings = ["HOOK", "URL", "FORMAT", "ON", "WAITING", "STATE"];
    let row = |hook: &HookInfo| {
        [
            hook.name.clone(),
            hook.url.clone(),
            hook.format.to_string(),
            hook.interests(),
            hook.waiting.to_string(),
            hook.state(),
        ]
    };
    out.rows(&hooks, "There are no hooks.", headings, row)
}

async fn test(api: &Api, name: &str, out: Output) -> Result<()> {
    let path = format!("hooks/{}/test", segment(name));
    api.post::<()>(&path, &()).await?;
    let message = format!("The hook {name} took the message.");
    out.done(&json!({ "delivered": name }), message)
}

async fn remove(api: &Api, name: &str, out: Output) -> Result<()> {
    api.delete(&format!("hooks/{}", segment(name))).await?;
    let message = format!("Removed the hook {name}.");
    out.done(&json!({ "removed": name }), message)
}
