//! The `wheelyard` command.

mod apply;
mod audit;
mod block;
mod change;
mod channel;
mod client;
mod diff;
mod download;
mod environment;
mod export;
mod gpus;
mod grant;
mod group;
mod hook;
mod identity;
mod import;
mod inspect;
mod list;
mod local;
mod locks;
mod log;
mod login;
mod machine;
mod maintain;
mod manifest;
mod matrix;
mod mirror;
mod output;
mod password;
mod promote;
mod prune;
mod publish;
mod publisher;
mod relabel;
mod retry;
mod rollback;
mod runtime;
mod saved_login;
mod send;
mod serve;
mod settings;
mod snapshot;
mod tally;
mod token;
mod torch;
mod undo;
mod url;
mod usage;
mod user;
mod wheels;
mod why;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use output::Output;

use crate::config::{Config, Locations};
use crate::model::api::Action;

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
    #[command(after_help = "Example:\n  wheelyard serve --data /var/lib/wheelyard --listen 0.0.0.0:8080")]
    Serve(Box<Config>),
    /// Create, change, list and delete channels
    #[command(after_help = "Example:\n  wheelyard channel create nightly --keep-last 14")]
    Channel(channel::Args),
    /// Create, list, rotate and revoke tokens
    #[command(after_help = "Example:\n  wheelyard token create ci --role publish")]
    Token(token::Args),
    /// Manage users, who log in with a password
    #[command(after_help = "Example:\n  wheelyard user add ops --role maintain")]
    User(user::Args),
    /// Give rights to the groups that single sign-on names
    #[command(after_help = "Example:\n  wheelyard group set ml-team --role publish --channel nightly")]
    Group(group::Args),
    /// Get a personal token, and save it for later commands
    #[command(after_help = "Example:\n  wheelyard login https://wheels.example.org")]
    Login(login::Args),
    /// Revoke the token that login has saved, and forget it
    #[command(after_help = "Example:\n  wheelyard logout")]
    Logout(client::Server),
    /// Show whose credential the commands use, and what it may do
    #[command(after_help = "Example:\n  wheelyard whoami")]
    Whoami(login::WhoamiArgs),
    /// Tell a chat or another system what happens
    #[command(
        after_help = "Example:\n  wheelyard hook add deploy https://ci.example.org/wheels --on promote --channel stable"
    )]
    Hook(hook::Args),
    /// Make channels, groups, publishers and hooks match a TOML file, all or nothing
    #[command(after_help = "Example:\n  wheelyard apply setup.toml --dry-run")]
    Apply(apply::Args),
    /// Print the file that apply reads
    #[command(after_help = "Example:\n  wheelyard config dump > setup.toml")]
    Config(apply::ConfigArgs),
    /// Let CI jobs publish with no secret
    #[command(after_help = "Example:\n  wheelyard publisher list")]
    Publisher(publisher::Args),
    /// Upload files and folders
    #[command(after_help = "Example:\n  wheelyard publish dist/ --to nightly")]
    Publish(publish::Args),
    /// Copy another index, a find-links page, an export or a folder, with its upload times and yanks
    #[command(after_help = "Example:\n  wheelyard import https://devpi.example.org/team/prod/+simple/ --to stable")]
    Import(import::Args),
    /// Fetch what lock files name from a channel's upstreams, and keep it
    #[command(
        after_help = "Example:\n  wheelyard mirror uv.lock --channel main --python cp312 --platform linux_x86_64"
    )]
    Mirror(mirror::Args),
    /// Write a channel's hosted and kept files to a folder, as a static index
    #[command(after_help = "Example:\n  wheelyard export /media/drive/wheels --channel stable --lock uv.lock")]
    Export(export::Args),
    /// Write wheels again with a label, so that pip installs them and views tell them apart
    #[command(after_help = "Example:\n  wheelyard relabel kern-1.2.0-*.whl --label cu124.torch2.5 --out-dir dist")]
    Relabel(relabel::Args),
    /// List a channel's files
    #[command(after_help = "Example:\n  wheelyard list kern --channel nightly/cu128 --python cp312")]
    List(list::Args),
    /// Show what a wheel's binaries need, and which GPUs they run on
    #[command(after_help = "Example:\n  wheelyard inspect dist/*.whl --gpu a100,h100")]
    Inspect(inspect::Args),
    /// Print the index URL for this machine's GPUs, driver and torch
    #[command(
        after_help = "Example:\n  pip install kern --index-url \"$(wheelyard url --channel stable --project kern)\""
    )]
    Url(url::Args),
    /// Show a release as a grid of variant by Python, and check that it is whole
    #[command(
        after_help = "Example:\n  wheelyard matrix kern==1.2.0 --channel staging --expect cu118,cu128:cp311,cp312"
    )]
    Matrix(matrix::Args),
    /// List releases in another channel, all or nothing
    #[command(
        after_help = "Example:\n  wheelyard promote kern==1.2.0 --from staging --to stable --expect cu118,cu128:cp311,cp312"
    )]
    Promote(promote::Args),
    /// Name a moment of a channel, and keep its files
    #[command(after_help = "Example:\n  wheelyard snapshot create paper-2026 --channel nightly@2026-12-01")]
    Snapshot(snapshot::Args),
    /// Keep files from every installer, be they hosted or an upstream's
    #[command(after_help = "Example:\n  wheelyard block add litellm==1.82.7 --reason 'steals keys'")]
    Block(block::Args),
    /// List the advisories that touch served files of upstreams and imports, and who got those
    #[command(after_help = "Example:\n  wheelyard audit --channel main")]
    Audit(audit::Args),
    /// Show what differs between two channels or moments
    #[command(after_help = "Example:\n  wheelyard diff nightly@2026-12-01/cu128 nightly/cu128 kern")]
    Diff(diff::Args),
    /// Make a channel list what it listed at an earlier moment
    #[command(after_help = "Example:\n  wheelyard rollback kern --channel stable --to 2026-12-01T10:00:00Z")]
    Rollback(rollback::Args),
    /// Give each file of a yank, delete, pin, prune, promotion or rollback the state that it had
    #[command(after_help = "Example:\n  wheelyard undo 1234")]
    Undo(undo::Args),
    /// Have installers pass files over unless they are pinned exactly
    #[command(after_help = "Example:\n  wheelyard yank kern==1.2.0+cu118 --reason 'wrong results on sm_70'")]
    Yank(change::Args),
    /// Undo yank
    #[command(after_help = "Example:\n  wheelyard unyank kern==1.2.0")]
    Unyank(change::Args),
    /// Unlist files and stop their downloads
    #[command(after_help = "Example:\n  wheelyard delete kern==1.2.0 --channel nightly --yes")]
    Delete(change::DeleteArgs),
    /// Take back the latest delete of some files, or their prune, within the grace period
    #[command(after_help = "Example:\n  wheelyard undelete kern==1.2.0 --channel nightly")]
    Undelete(change::Args),
    /// Keep files whatever the retention
    #[command(after_help = "Example:\n  wheelyard pin kern==1.3.0.dev20260102 --channel nightly")]
    Pin(change::Args),
    /// Undo pin
    #[command(after_help = "Example:\n  wheelyard unpin kern==1.3.0.dev20260102 --channel nightly")]
    Unpin(change::Args),
    /// Apply a channel's retention now
    #[command(after_help = "Example:\n  wheelyard prune --channel nightly")]
    Prune(prune::Args),
    /// Show which file an installer would get, and why not the others
    #[command(after_help = "Example:\n  wheelyard why kern --channel nightly/cu128 --python cp312")]
    Why(why::Args),
    /// Show what is waiting, refused and lately published in the drop folder and watched folders
    #[command(after_help = "Example:\n  wheelyard drops")]
    Drops(client::Server),
    /// Show who changed what
    #[command(after_help = "Example:\n  wheelyard log --channel stable --project kern")]
    Log(log::Args),
    /// Show how often files were downloaded, and by whom
    #[command(after_help = "Example:\n  wheelyard downloads kern==1.2.0 --since 7d --by user")]
    Downloads(usage::DownloadsArgs),
    /// Show what each channel takes of the storage
    #[command(after_help = "Example:\n  wheelyard usage")]
    Usage(client::Server),
    /// Check that the bytes of every file are stored
    #[command(after_help = "Example:\n  wheelyard verify --deep")]
    Verify(maintain::VerifyArgs),
    /// Copy everything to a folder, while the server runs
    #[command(after_help = "Example:\n  wheelyard backup /backups/wheelyard")]
    Backup(maintain::FolderArgs),
    /// Fill a new database and storage from a backup
    #[command(after_help = "Example:\n  wheelyard restore /backups/wheelyard --data /var/lib/wheelyard")]
    Restore(maintain::FolderArgs),
    /// Replace the admin token, and write the new one to the data folder
    #[command(after_help = "Example:\n  wheelyard reset-admin-token --data /var/lib/wheelyard")]
    ResetAdminToken(Locations),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(wheelyard completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// Runs the `wheelyard` command with this process's arguments.
pub fn run() -> ExitCode {
    let outcome = settings::parse(Cli::command()).and_then(|matches| {
        let cli = Cli::from_arg_matches(&matches)?;
        let runtime = runtime::build()?;
        let out = Output { json: cli.json };
        let outcome = runtime.block_on(dispatch(cli.command, out));
        if let Err(error) = &outcome
            && let Some(client::Failure { problem: Some(problem), .. }) = error.downcast_ref()
        {
            out.result(problem, Vec::new)?;
        }
        runtime.shutdown_background();
        outcome
    });
    outcome.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        output::say(format!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

async fn dispatch(command: Command, out: Output) -> Result<()> {
    match command {
        Command::Serve(config) => serve::run(*config, settings::unknown_variables(&Cli::command())).await,
        Command::Channel(args) => channel::run(args, out).await,
        Command::Token(args) => token::run(args, out).await,
        Command::User(args) => user::run(args, out).await,
        Command::Group(args) => group::run(args, out).await,
        Command::Login(args) => login::run(args, out).await,
        Command::Logout(server) => login::logout(server, out).await,
        Command::Whoami(args) => login::whoami(args, out).await,
        Command::Hook(args) => hook::run(args, out).await,
        Command::Apply(args) => apply::run(args, out).await,
        Command::Config(args) => apply::config(args, out).await,
        Command::Downloads(args) => usage::downloads(args, out).await,
        Command::Usage(server) => usage::storage(server, out).await,
        Command::Publisher(args) => publisher::run(args, out).await,
        Command::Publish(args) => publish::run(args, out).await,
        Command::Import(args) => import::run(args, out).await,
        Command::Mirror(args) => mirror::run(args, out).await,
        Command::Export(args) => export::run(args, out).await,
        Command::Relabel(args) => relabel::run(args, out).await,
        Command::List(args) => list::run(args, out).await,
        Command::Inspect(args) => inspect::run(args, out).await,
        Command::Url(args) => url::run(args, out).await,
        Command::Matrix(args) => matrix::run(args, out).await,
        Command::Promote(args) => promote::run(args, out).await,
        Command::Snapshot(args) => snapshot::run(args, out).await,
        Command::Block(args) => block::run(args, out).await,
        Command::Undo(args) => undo::run(args, out).await,
        Command::Audit(args) => audit::run(args, out).await,
        Command::Diff(args) => diff::run(args, out).await,
        Command::Rollback(args) => rollback::run(args, out).await,
        Command::Yank(args) => change::run(Action::Yank, args, out).await,
        Command::Unyank(args) => change::run(Action::Unyank, args, out).await,
        Command::Delete(args) => change::delete(args, out).await,
        Command::Undelete(args) => change::run(Action::Undelete, args, out).await,
        Command::Pin(args) => change::pin(true, args, out).await,
        Command::Unpin(args) => change::pin(false, args, out).await,
        Command::Prune(args) => prune::run(args, out).await,
        Command::Why(args) => why::run(args, out).await,
        Command::Drops(server) => log::drops(server, out).await,
        Command::Log(args) => log::run(args, out).await,
        Command::Verify(args) => maintain::verify(args, out).await,
        Command::Backup(args) => maintain::backup(args, out).await,
        Command::Restore(args) => maintain::restore(args, out).await,
        Command::ResetAdminToken(locations) => maintain::reset_admin_token(locations, out).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "wheelyard", &mut script);
            output::print(&String::from_utf8_lossy(&script));
            Ok(())
        }
    }
}
