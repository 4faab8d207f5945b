//! `wheelyard apply` and `config dump`

use std::path::PathBuf;

use anyhow::{Result, anyhow};

use model::api::{ApplyRequest, SetupChange, SetupFile};
use wheel::packaging::text::{count, read_saved_within};

use crate::connection::api::Server;
use crate::terminal::output::{Output, print, say};

/// As JSON, it must fit into a request.
const MAX_FILE_BYTES: u64 = 512 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// The TOML file
    file: PathBuf,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    /// Also remove what the file does not name. A channel must be empty for that
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub struct ConfigArgs {
    #[command(subcommand)]
    command: ConfigCommand,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum ConfigCommand {
    /// Print the channels, groups, publishers and hooks as TOML, without secrets
    #[command(after_help = "Example:\n  wheelyard config dump > setup.toml")]
    Dump,
}

pub async fn run(
    Args {
        file,
        dry_run,
        prune,
        server,
    }: Args,
    out: Output,
) -> Result<()> {
    let toml = read_saved_within(&file, MAX_FILE_BYTES)
        .map_err(|why| anyhow!("{} {why}. Check its path.", file.display()))?;
    let changes: Vec<SetupChange> = server
        .connect()?
        .post(
            "setup",
            &ApplyRequest {
                toml,
                dry_run,
                prune,
            },
        )
        .await?;
    let lines = |SetupChange {
                     action,
                     kind,
                     name,
                     values,
                     secret,
                     ..
                 }: &SetupChange| {
        let secret = secret
            .as_ref()
            .map(|secret| format!(", with the signing secret {secret}"))
            .unwrap_or_default();
        let values: Vec<String> = values.iter().map(|value| format!("  {value}")).collect();
        [format!("{action} {kind} {name}{secret}")]
            .into_iter()
            .chain(values)
    };
    out.result(&changes, || changes.iter().flat_map(lines).collect())?;
    changes
        .iter()
        .flat_map(|change| &change.warnings)
        .for_each(|warning| say(format!("warning: {warning}")));
    say(match changes.len() {
        0 => "Nothing to change.".to_owned(),
        number if dry_run => format!(
            "Would make {}. Nothing was changed.",
            count(number, "change")
        ),
        number => format!("Made {}.", count(number, "change")),
    });
    Ok(())
}

pub async fn config(
    ConfigArgs {
        command: ConfigCommand::Dump,
        server,
    }: ConfigArgs,
    out: Output,
) -> Result<()> {
    let dump: SetupFile = server.connect()?.get("setup", &()).await?;
    if out.json {
        out.result(&dump, Vec::new)?;
    } else {
        print(&dump.toml);
    }
    Ok(())
}
