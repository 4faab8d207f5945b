//! The flags of `check`.

use std::path::PathBuf;

use model::channel::view::Scope;
use model::fleet::read_name;
use wheel::native::environment::Ignored;

use super::sources::SourceFlags;
use crate::connection::api::Server;
use crate::machine::MachineFlags;

const OF_ONE_MACHINE: [&str; 5] = ["gpu", "driver", "glibc", "platform", "here"];
const OF_SOURCES: [&str; 2] = ["index_url", "find_links"];
const OF_A_LOCK_FILE: [&str; 7] = [
    "inputs", "extra", "group", "ignore", "python", "channel", "save",
];

#[derive(clap::Args)]
pub struct Args {
    /// uv.lock, pylock.toml, poetry.lock, pinned requirements, or the folder of an installed environment
    #[arg(required_unless_present = "saved", value_name = "LOCKFILE|VENV")]
    pub inputs: Vec<PathBuf>,
    /// Also install this extra of the project. Repeat it for more
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub extra: Vec<String>,
    /// Also install this dependency group. Repeat it for more
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub group: Vec<String>,
    /// Fail on a warning too
    #[arg(long)]
    pub strict: bool,
    /// Leave out one kind of finding for a package, as library:numba does. Repeat it for more
    #[arg(long, value_name = "KIND:PACKAGE", value_delimiter = ',')]
    pub ignore: Vec<Ignored>,
    /// One of the server's machines. Repeat it for more [default: all of them, or else this one]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = read_name, conflicts_with_all = OF_ONE_MACHINE)]
    pub machine: Vec<String>,
    /// Have the server read the wheels, from this channel and under its rules
    #[arg(long, value_name = "CHANNEL[/VIEW]")]
    pub channel: Option<Scope>,
    /// Keep the lock file on the server, which keeps its files and judges it again. The channel is main unless one is given
    #[arg(long, value_name = "NAME", value_parser = read_name)]
    pub save: Option<String>,
    /// Show how these saved environments fare, or all of them
    #[arg(
        long,
        value_name = "NAME",
        num_args = 0..,
        value_parser = read_name,
        conflicts_with_all = OF_ONE_MACHINE,
        conflicts_with_all = OF_SOURCES,
        conflicts_with_all = OF_A_LOCK_FILE
    )]
    pub saved: Option<Vec<String>>,
    #[command(flatten)]
    pub machine_flags: MachineFlags,
    #[command(flatten)]
    pub sources: SourceFlags,
    #[command(flatten)]
    pub server: Server,
}
