//! `wheelyard channel`

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::json;

use model::api::{ChannelChange, ChannelInfo};
use model::channel::gate::Gate;
use model::channel::{ChannelName, OnConflict, OnMismatch};
use model::glob::Glob;
use model::release::selector::Selector;
use model::time::Period;
use wheel::native::Gpu;
use wheel::packaging::text::human_bytes;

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
    /// Create a channel, which is private unless made public
    #[command(
        after_help = "Example:\n  wheelyard channel create nightly --keep-last 14 --include main"
    )]
    Create(Settings),
    /// Change a channel. A list replaces the old list
    #[command(
        after_help = "Example:\n  wheelyard channel set nightly --on-conflict replace --no-keep-last"
    )]
    Set(Settings),
    /// List the channels
    #[command(after_help = "Example:\n  wheelyard channel list")]
    List,
    /// Delete an empty channel
    #[command(after_help = "Example:\n  wheelyard channel delete staging")]
    Delete { name: ChannelName },
}

#[derive(clap::Args)]
struct Settings {
    /// The channel
    name: ChannelName,
    /// Let anyone read it
    #[arg(long, conflicts_with = "private")]
    public: bool,
    /// Let only credentials read it
    #[arg(long, alias = "no-public")]
    private: bool,
    /// What happens when a filename comes again with other bytes
    #[arg(long, value_name = "POLICY")]
    on_conflict: Option<OnConflict>,
    /// What happens to a wheel whose binaries contradict its name or placement
    #[arg(long, value_name = "POLICY")]
    on_mismatch: Option<OnMismatch>,
    /// Keep the newest N builds of each cell
    #[arg(long, value_name = "N")]
    keep_last: Option<u32>,
    /// Keep all that came within N days
    #[arg(long, value_name = "N")]
    keep_days: Option<u32>,
    /// Also list this channel's files. May be repeated
    #[arg(long, value_name = "CHANNEL", value_delimiter = ',')]
    include: Vec<ChannelName>,
    /// An index to pull other projects from, or a find-links page that ends in .html. {accelerator} stands for the view's, and ${WHEELYARD_SECRET_NAME} for a password in the server's environment. Write own: before an index of your company, to which records of malware do not apply. May be repeated
    // Parsed later, since clap would repeat a password in its error.
    #[arg(long, value_name = "[own:][GLOB,...=]URL")]
    upstream: Vec<String>,
    /// Names that no upstream is asked for. May be repeated
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    reserve: Vec<Glob>,
    /// List upstream files beside a hosted project's. May be repeated
    #[arg(long, value_name = "PROJECT", value_delimiter = ',')]
    merge: Vec<Glob>,
    /// How long replaced, pruned and deleted files stay, such as 90d [default: the server's grace period]
    #[arg(long, value_name = "TIME")]
    keep_history: Option<Period>,
    /// Take files only by promotion from this channel. May be repeated
    #[arg(long, value_name = "CHANNEL", value_delimiter = ',')]
    only_from: Vec<ChannelName>,
    /// Take these projects only by promotion, and only with these cells. May be repeated
    #[arg(long, value_name = "GLOB=VIEW,...:PYTHON,...[:PLATFORM,...]")]
    gate: Vec<Gate>,
    /// Take gated projects only if they run on these GPUs. Without a --gate, this gates every project
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    gate_gpu: Vec<Gpu>,
    /// Hide an upstream's file until it is this old, such as 7d
    #[arg(long, value_name = "TIME")]
    cooldown: Option<Period>,
    /// Hide these files of upstreams, such as 'litellm==1.82.7' or 'evil-*', as a standing policy. In an emergency, use 'wheelyard block add'. May be repeated
    #[arg(long, value_name = "REQUIREMENT")]
    block: Vec<Selector>,
    /// Let these files pass its --block and --cooldown, and with == a record of malware too. May be repeated
    #[arg(long, value_name = "REQUIREMENT")]
    allow: Vec<Selector>,
    /// Keep all that it fetches from upstreams: never evicted, in backups, and listed for good
    #[arg(long)]
    keep_upstream: bool,
    /// It holds copies of public projects, so its names bar upstreams only here and where it is included
    #[arg(long)]
    no_claim: bool,
    #[command(flatten)]
    clear: Clear,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Clearing a setting")]
struct Clear {
    /// Go back to reject
    #[arg(long, conflicts_with = "on_conflict")]
    no_on_conflict: bool,
    /// Go back to warn
    #[arg(long, conflicts_with = "on_mismatch")]
    no_on_mismatch: bool,
    /// Stop keeping by the number of builds
    #[arg(long, conflicts_with = "keep_last")]
    no_keep_last: bool,
    /// Stop keeping by age
    #[arg(long, conflicts_with = "keep_days")]
    no_keep_days: bool,
    /// Include no channel
    #[arg(long, conflicts_with = "include")]
    no_include: bool,
    /// Pull from no index
    #[arg(long, conflicts_with = "upstream")]
    no_upstream: bool,
    /// Reserve no name
    #[arg(long, conflicts_with = "reserve")]
    no_reserve: bool,
    /// Merge no project
    #[arg(long, conflicts_with = "merge")]
    no_merge: bool,
    /// Go back to the server's grace period
    #[arg(long, conflicts_with = "keep_history")]
    no_keep_history: bool,
    /// Take files from anywhere
    #[arg(long, conflicts_with = "only_from")]
    no_only_from: bool,
    /// Require no cells
    #[arg(long, conflicts_with = "gate")]
    no_gate: bool,
    /// Require no GPUs
    #[arg(long, conflicts_with = "gate_gpu")]
    no_gate_gpu: bool,
    /// Show an upstream's files at once
    #[arg(long, conflicts_with = "cooldown")]
    no_cooldown: bool,
    /// Block nothing
    #[arg(long, conflicts_with = "block")]
    no_block: bool,
    /// Let nothing past the rules
    #[arg(long, conflicts_with = "allow")]
    no_allow: bool,
    /// Stop keeping new files. What is kept stays so until it is unpinned
    #[arg(long, conflicts_with = "keep_upstream")]
    no_keep_upstream: bool,
    /// Let its names bar the upstreams of every channel again
    #[arg(long, conflicts_with = "no_claim")]
    claim: bool,
}

impl Settings {
    fn change(self) -> Result<ChannelChange> {
        fn list<T>(items: Vec<T>, is_cleared: bool) -> Option<Vec<T>> {
            (is_cleared || !items.is_empty()).then_some(items)
        }
        fn value<T>(given: Option<T>, is_cleared: bool) -> Option<Option<T>> {
            (is_cleared || given.is_some()).then_some(given)
        }
        let upstreams = self
            .upstream
            .iter()
            .map(|text| text.parse())
            .collect::<Result<_, _>>()?;
        Ok(ChannelChange {
            public: (self.public || self.private).then_some(self.public),
            on_conflict: self
                .on_conflict
                .or(self.clear.no_on_conflict.then(OnConflict::default)),
            on_mismatch: self
                .on_mismatch
                .or(self.clear.no_on_mismatch.then(OnMismatch::default)),
            keep_last: value(self.keep_last, self.clear.no_keep_last),
            keep_days: value(self.keep_days, self.clear.no_keep_days),
            include: list(self.include, self.clear.no_include),
            upstreams: list(upstreams, self.clear.no_upstream),
            reserve: list(self.reserve, self.clear.no_reserve),
            merge: list(self.merge, self.clear.no_merge),
            keep_history: value(self.keep_history, self.clear.no_keep_history),
            only_from: list(self.only_from, self.clear.no_only_from),
            gates: list(self.gate, self.clear.no_gate),
            gate_gpus: list(self.gate_gpu, self.clear.no_gate_gpu),
            cooldown: value(self.cooldown, self.clear.no_cooldown),
            block: list(self.block, self.clear.no_block),
            allow: list(self.allow, self.clear.no_allow),
            keep_upstream: (self.keep_upstream || self.clear.no_keep_upstream)
                .then_some(self.keep_upstream),
            no_claim: (self.no_claim || self.clear.claim).then_some(self.no_claim),
        })
    }
}

pub async fn run(Args { command, server }: Args, out: Output) -> Result<()> {
    let api = server.connect()?;
    let (method, verb, settings) = match command {
        Command::Create(settings) => (Method::POST, "Created", settings),
        Command::Set(settings) => (Method::PATCH, "Changed", settings),
        Command::List => {
            let channels: Vec<ChannelInfo> = api.get("channels", &()).await?;
            return out.rows(
                &channels,
                "There is no channel that you may read.",
                ["CHANNEL", "PROJECTS", "FILES", "SIZE", "SETTINGS"],
                |channel| {
                    let (usage, settings) = (channel.usage, channel.settings.describe().join(", "));
                    [
                        channel.name.to_string(),
                        usage.projects.to_string(),
                        usage.files.to_string(),
                        human_bytes(usage.bytes),
                        settings,
                    ]
                },
            );
        }
        Command::Delete { name } => {
            api.delete(&format!("channels/{name}")).await?;
            return out.done(
                &json!({ "deleted": name }),
                format!("Deleted the channel {name}."),
            );
        }
    };
    let (path, change) = (format!("channels/{}", settings.name), settings.change()?);
    let is_blank =
        serde_json::to_value(&change)? == serde_json::to_value(ChannelChange::default())?;
    ensure!(
        method == Method::POST || !is_blank,
        "Nothing is to be set. See 'wheelyard channel set --help'."
    );
    // A failure here is met again, and reported, with the change itself.
    let before: Vec<ChannelInfo> = api.get("channels", &()).await.unwrap_or_default();
    let channel: ChannelInfo = api.send(method, &path, &change).await?;
    let after = channel.settings.describe();
    out.done(
        &channel,
        format!("{verb} the channel {}: {}.", channel.name, after.join(", ")),
    )?;
    let before = before
        .into_iter()
        .find(|old| old.name == channel.name)
        .map(|old| old.settings)
        .unwrap_or_default();
    for warning in &channel.warnings {
        say(format!("warning: {warning}"));
    }
    let is_dropped = |setting: &String| {
        !after.contains(setting) && !["public", "private"].contains(&setting.as_str())
    };
    let dropped: Vec<String> = before.describe().into_iter().filter(is_dropped).collect();
    if !dropped.is_empty() {
        say(format!("It no longer has: {}.", dropped.join(", ")));
    }
    Ok(())
}
