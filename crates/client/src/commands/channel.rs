//! `wheelyard channel`

use anyhow::{Result, ensure};
use clap::{Arg, ArgAction, ArgMatches};
use reqwest::Method;
use serde_json::json;

use model::api::{ChannelChange, ChannelInfo};
use model::channel::ChannelName;
use model::channel::settings::{Kind, SETTINGS, Setting};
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
    #[command(flatten)]
    flags: Flags,
}

/// Two flags for each of `SETTINGS`: one that sets it, and one that clears it.
struct Flags(ArgMatches);

impl clap::Args for Flags {
    fn augment_args(mut command: clap::Command) -> clap::Command {
        let mut clearing = Vec::new();
        for setting in SETTINGS.iter() {
            command = command.arg(set_flag(setting));
            let clear = clear_flag(setting);
            if setting.key == "public" {
                command = command.arg(clear.alias("no-public"));
            } else {
                clearing.push(clear.help_heading("Clearing a setting"));
            }
        }
        command.args(clearing)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}

fn set_flag(setting: &Setting) -> Arg {
    let flag = Arg::new(setting.flag).long(setting.flag).help(setting.help);
    let action = match setting.kind {
        Kind::Switch => return flag.action(ArgAction::SetTrue),
        Kind::Word | Kind::Optional => ArgAction::Set,
        Kind::List => ArgAction::Append,
    };
    let flag = flag
        .action(action)
        .value_name(setting.value_name)
        .value_parser((setting.flag_parser)());
    if setting.takes_commas {
        flag.value_delimiter(',')
    } else {
        flag
    }
}

fn clear_flag(setting: &Setting) -> Arg {
    let name = clear_flag_name(setting);
    Arg::new(name.clone())
        .long(name)
        .help(setting.clear_help)
        .action(ArgAction::SetTrue)
        .conflicts_with(setting.flag)
}

fn clear_flag_name(setting: &Setting) -> String {
    match setting.flag {
        "public" => "private".to_owned(),
        "no-claim" => "claim".to_owned(),
        flag => format!("no-{flag}"),
    }
}

impl Flags {
    fn change(&self) -> Result<ChannelChange> {
        let mut change = ChannelChange::default();
        for setting in SETTINGS.iter() {
            if let Some(texts) = self.texts_for(setting) {
                setting.set(&mut change, &texts)?;
            }
        }
        Ok(change)
    }

    /// The value that the flags give a setting, or None if they leave it as it is.
    fn texts_for(&self, setting: &Setting) -> Option<Vec<String>> {
        let matches = &self.0;
        if matches.get_flag(&clear_flag_name(setting)) {
            return Some(setting.default_texts());
        }
        if setting.kind == Kind::Switch {
            return matches
                .get_flag(setting.flag)
                .then(|| vec!["true".to_owned()]);
        }
        let given = matches.get_raw(setting.flag)?;
        Some(
            given
                .map(|text| text.to_string_lossy().into_owned())
                .collect(),
        )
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
                row,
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
    let path = format!("channels/{}", settings.name);
    let change = settings.flags.change()?;
    let is_blank = json!(change) == json!({});
    ensure!(
        method == Method::POST || !is_blank,
        "Nothing is to be set. See 'wheelyard channel set --help'."
    );
    // A failure here is met again, and reported, with the change itself.
    let before: Vec<ChannelInfo> = api.get("channels", &()).await.unwrap_or_default();
    let channel: ChannelInfo = api.send(method, &path, &change).await?;
    let described = channel.settings.describe().join(", ");
    out.done(
        &channel,
        format!("{verb} the channel {}: {described}.", channel.name),
    )?;
    for trial in &channel.tried {
        let start = if trial.has_failed { "warning: " } else { "" };
        say(format!("{start}{}", trial.message));
    }
    for warning in &channel.warnings {
        say(format!("warning: {warning}"));
    }
    if let Some(old) = before.iter().find(|old| old.name == channel.name) {
        say_what_is_dropped(old, &channel);
    }
    Ok(())
}

fn row(channel: &ChannelInfo) -> [String; 5] {
    [
        channel.name.to_string(),
        channel.usage.projects.to_string(),
        channel.usage.files.to_string(),
        human_bytes(channel.usage.bytes),
        channel.settings.describe().join(", "),
    ]
}

/// Names the settings that a change has taken away, since a list replaces the old list.
fn say_what_is_dropped(old: &ChannelInfo, new: &ChannelInfo) {
    let kept = new.settings.describe();
    let mut dropped = old.settings.describe();
    dropped.retain(|words| !kept.contains(words) && words != "public" && words != "private");
    if !dropped.is_empty() {
        say(format!("It no longer has: {}.", dropped.join(", ")));
    }
}
