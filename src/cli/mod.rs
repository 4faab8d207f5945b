//! The `wheelyard` command.

mod health;
mod help;
mod maintain;
mod runtime;
mod serve;
mod settings;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use client::output::{self, Output};
use store::config::{Config, Locations};

/// A private Python package index that understands wheel matrices
#[derive(Parser)]
#[command(name = "wheelyard", version, max_term_width = 110)]
#[command(after_help = "Example:\n  wheelyard serve\n\n\
    Commands find the server at WHEELYARD_URL and use WHEELYARD_TOKEN. Without those, they use the data folder, or what 'wheelyard login' has saved.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 900)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    #[command(
        after_help = "Example:\n  wheelyard serve --data /var/lib/wheelyard --listen 0.0.0.0:8080"
    )]
    Serve(Box<Config>),
    /// Fail unless the server of this data folder is ready
    #[command(after_help = "Example:\n  wheelyard health --data /var/lib/wheelyard")]
    Health(Locations),
    /// Check that the bytes of every file are stored
    #[command(after_help = "Example:\n  wheelyard verify --deep")]
    Verify(maintain::VerifyArgs),
    /// Copy everything to a folder, while the server runs
    #[command(after_help = "Example:\n  wheelyard backup /backups/wheelyard")]
    Backup(maintain::FolderArgs),
    /// Fill a new database and storage from a backup
    #[command(
        after_help = "Example:\n  wheelyard restore /backups/wheelyard --data /var/lib/wheelyard"
    )]
    Restore(maintain::FolderArgs),
    /// Replace the admin token, and write the new one to the data folder
    #[command(after_help = "Example:\n  wheelyard reset-admin-token --data /var/lib/wheelyard")]
    ResetAdminToken(Locations),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(wheelyard completions bash)")]
    Completions { shell: clap_complete::Shell },
    #[command(flatten)]
    Client(Box<client::Command>),
}

/// Runs the `wheelyard` command with this process's arguments.
pub fn run() -> ExitCode {
    match try_run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::say(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn try_run() -> Result<()> {
    let matches = settings::parse(help::by_task(Cli::command()))?;
    let cli = Cli::from_arg_matches(&matches)?;
    let runtime = runtime::build()?;
    let out = Output { json: cli.json };
    let outcome = runtime.block_on(dispatch(cli.command, out));
    // With --json, the server's refusal is the result.
    if let Err(error) = &outcome
        && let Some(failure) = error.downcast_ref::<client::Failure>()
        && let Some(problem) = &failure.problem
    {
        out.result(problem, Vec::new)?;
    }
    runtime.shutdown_background();
    outcome
}

async fn dispatch(command: Command, out: Output) -> Result<()> {
    match command {
        Command::Serve(config) => {
            serve::run(*config, settings::unknown_variables(&Cli::command())).await
        }
        Command::Health(locations) => health::run(locations, out).await,
        Command::Verify(args) => maintain::verify(args, out).await,
        Command::Backup(args) => maintain::backup(args, out).await,
        Command::Restore(args) => maintain::restore(args, out).await,
        Command::ResetAdminToken(locations) => maintain::reset_admin_token(locations, out).await,
        Command::Client(command) => command.run(out).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "wheelyard", &mut script);
            output::print(&String::from_utf8_lossy(&script));
            Ok(())
        }
    }
}
