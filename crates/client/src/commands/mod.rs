//! The list of the commands. Each file here has one, or a few that belong together.

mod apply;
mod audit;
mod block;
mod change;
mod channel;
mod check;
mod diff;
mod export;
mod fleet;
mod group;
mod hook;
mod import;
mod init;
mod inspect;
mod list;
mod log;
mod login;
mod matrix;
mod mirror;
mod promote;
mod prune;
mod publish;
mod publisher;
mod relabel;
mod rollback;
mod snapshot;
mod token;
mod undo;
mod url;
mod usage;
mod user;
mod why;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use model::api::Action;

use crate::connection::api::Server;
use crate::terminal::output::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the set-up and the server's settings for a company
    ///
    /// On a terminal it asks for what the flags leave out.
    #[command(after_help = "Example:\n  wheelyard init --prefix acme --gpu h100,mi300x")]
    Init(init::Args),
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
    #[command(
        after_help = "Example:\n  wheelyard group set ml-team --role publish --channel nightly"
    )]
    Group(group::Args),
    /// Get a personal token, and save it for later commands
    #[command(after_help = "Example:\n  wheelyard login https://wheels.example.org")]
    Login(login::Args),
    /// Revoke the token that login has saved, and forget it
    #[command(after_help = "Example:\n  wheelyard logout")]
    Logout(Server),
    /// Show whose credential the commands use, and what it may do
    #[command(after_help = "Example:\n  wheelyard whoami")]
    Whoami(login::WhoamiArgs),
    /// Tell a chat or another system what happens
    #[command(
        after_help = "Example:\n  wheelyard hook add deploy https://ci.example.org/wheels --on promote --channel stable"
    )]
    Hook(hook::Args),
    /// Make channels, groups, publishers, hooks and machines match a TOML file, all or nothing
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
    /// Copy another index, a find-links page, an export or a folder
    ///
    /// Upload times and yanks are copied with the files.
    #[command(
        after_help = "Example:\n  wheelyard import https://devpi.example.org/team/prod/+simple/ --to stable"
    )]
    Import(import::Args),
    /// Fetch what lock files name from a channel's upstreams, and keep it
    #[command(
        after_help = "Example:\n  wheelyard mirror uv.lock --channel main --python cp312 --platform linux_x86_64"
    )]
    Mirror(mirror::Args),
    /// Write a channel's hosted and kept files to a folder, as a static index
    #[command(
        after_help = "Example:\n  wheelyard export /media/drive/wheels --channel stable --lock uv.lock"
    )]
    Export(export::Args),
    /// Write wheels again with a label
    ///
    /// With it, pip installs them and views tell them apart.
    #[command(
        after_help = "Example:\n  wheelyard relabel kern-1.2.0-*.whl --label cu124.torch2.5 --out-dir dist"
    )]
    Relabel(relabel::Args),
    /// List a channel's files
    #[command(
        after_help = "Example:\n  wheelyard list kern --channel nightly/cu128 --python cp312"
    )]
    List(list::Args),
    /// Show what a wheel's binaries need, and which GPUs they run on
    #[command(after_help = "Example:\n  wheelyard inspect dist/*.whl --gpu a100,h100")]
    Inspect(inspect::Args),
    /// Say what will fail in a lock file or an installed environment
    ///
    /// It reads the binaries in all the wheels, and runs nothing. It needs no server.
    #[command(after_help = "Example:\n  wheelyard check uv.lock --gpu b200 --driver 570.86")]
    Check(check::Args),
    /// Describe the kinds of machine that environments are checked for
    #[command(after_help = "Example:\n  wheelyard machine set train --gpu b200 --driver 570.86")]
    Machine(fleet::MachineArgs),
    /// List and remove saved environments, and see which have a release
    #[command(after_help = "Example:\n  wheelyard environment list --with litellm==1.82.7")]
    Environment(fleet::EnvironmentArgs),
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
    #[command(
        after_help = "Example:\n  wheelyard snapshot create paper-2026 --channel nightly@2026-12-01"
    )]
    Snapshot(snapshot::Args),
    /// Keep files from every installer, be they hosted or an upstream's
    #[command(
        after_help = "Example:\n  wheelyard block add litellm==1.82.7 --reason 'steals keys'"
    )]
    Block(block::Args),
    /// List the advisories that touch served files of upstreams and imports
    ///
    /// It also shows who got those files.
    #[command(after_help = "Example:\n  wheelyard audit --channel main")]
    Audit(audit::Args),
    /// Show what differs between two channels or moments
    #[command(
        after_help = "Example:\n  wheelyard diff nightly@2026-12-01/cu128 nightly/cu128 kern"
    )]
    Diff(diff::Args),
    /// Make a channel list what it listed at an earlier moment
    #[command(
        after_help = "Example:\n  wheelyard rollback kern --channel stable --to 2026-12-01T10:00:00Z"
    )]
    Rollback(rollback::Args),
    /// Give each file of an action the state that it had
    ///
    /// The action is a yank, delete, pin, prune, promotion or rollback.
    #[command(after_help = "Example:\n  wheelyard undo 1234")]
    Undo(undo::Args),
    /// Have installers pass files over unless they are pinned exactly
    #[command(
        after_help = "Example:\n  wheelyard yank kern==1.2.0+cu118 --reason 'wrong results on sm_70'"
    )]
    Yank(change::Args),
    /// Undo yank
    #[command(after_help = "Example:\n  wheelyard unyank kern==1.2.0")]
    Unyank(change::Args),
    /// Unlist files and stop their downloads
    #[command(after_help = "Example:\n  wheelyard delete kern==1.2.0 --channel nightly --yes")]
    Delete(change::DeleteArgs),
    /// Take back the latest delete of some files, or their prune
    ///
    /// This works within the grace period.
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
    /// Show the files of the drop folder and watched folders
    ///
    /// It lists what is waiting, refused and lately published.
    #[command(after_help = "Example:\n  wheelyard drops")]
    Drops(Server),
    /// Show who changed what
    #[command(after_help = "Example:\n  wheelyard log --channel stable --project kern")]
    Log(log::Args),
    /// Show how often files were downloaded, and by whom
    #[command(after_help = "Example:\n  wheelyard downloads kern==1.2.0 --since 7d --by user")]
    Downloads(usage::DownloadsArgs),
    /// Show what each channel takes of the storage
    #[command(after_help = "Example:\n  wheelyard usage")]
    Usage(Server),
}

impl Command {
    /// Each command is a future of its own. One future for all of them takes far longer to compile.
    pub fn run(self, out: Output) -> LocalBoxFuture<'static, Result<()>> {
        match self {
            Self::Init(args) => init::run(args, out).boxed_local(),
            Self::Channel(args) => channel::run(args, out).boxed_local(),
            Self::Token(args) => token::run(args, out).boxed_local(),
            Self::User(args) => user::run(args, out).boxed_local(),
            Self::Group(args) => group::run(args, out).boxed_local(),
            Self::Login(args) => login::run(args, out).boxed_local(),
            Self::Logout(server) => login::logout(server, out).boxed_local(),
            Self::Whoami(args) => login::whoami(args, out).boxed_local(),
            Self::Hook(args) => hook::run(args, out).boxed_local(),
            Self::Apply(args) => apply::run(args, out).boxed_local(),
            Self::Config(args) => apply::config(args, out).boxed_local(),
            Self::Downloads(args) => usage::downloads(args, out).boxed_local(),
            Self::Usage(server) => usage::storage(server, out).boxed_local(),
            Self::Publisher(args) => publisher::run(args, out).boxed_local(),
            Self::Publish(args) => publish::run(args, out).boxed_local(),
            Self::Import(args) => import::run(args, out).boxed_local(),
            Self::Mirror(args) => mirror::run(args, out).boxed_local(),
            Self::Export(args) => export::run(args, out).boxed_local(),
            Self::Relabel(args) => relabel::run(args, out).boxed_local(),
            Self::List(args) => list::run(args, out).boxed_local(),
            Self::Inspect(args) => inspect::run(args, out).boxed_local(),
            Self::Check(args) => check::run(args, out).boxed_local(),
            Self::Machine(args) => fleet::machine(args, out).boxed_local(),
            Self::Environment(args) => fleet::environment(args, out).boxed_local(),
            Self::Url(args) => url::run(args, out).boxed_local(),
            Self::Matrix(args) => matrix::run(args, out).boxed_local(),
            Self::Promote(args) => promote::run(args, out).boxed_local(),
            Self::Snapshot(args) => snapshot::run(args, out).boxed_local(),
            Self::Block(args) => block::run(args, out).boxed_local(),
            Self::Undo(args) => undo::run(args, out).boxed_local(),
            Self::Audit(args) => audit::run(args, out).boxed_local(),
            Self::Diff(args) => diff::run(args, out).boxed_local(),
            Self::Rollback(args) => rollback::run(args, out).boxed_local(),
            Self::Yank(args) => change::run(Action::Yank, args, out).boxed_local(),
            Self::Unyank(args) => change::run(Action::Unyank, args, out).boxed_local(),
            Self::Delete(args) => change::delete(args, out).boxed_local(),
            Self::Undelete(args) => change::run(Action::Undelete, args, out).boxed_local(),
            Self::Pin(args) => change::pin(true, args, out).boxed_local(),
            Self::Unpin(args) => change::pin(false, args, out).boxed_local(),
            Self::Prune(args) => prune::run(args, out).boxed_local(),
            Self::Why(args) => why::run(args, out).boxed_local(),
            Self::Drops(server) => log::drops(server, out).boxed_local(),
            Self::Log(args) => log::run(args, out).boxed_local(),
        }
    }
}
