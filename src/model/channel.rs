//! Channels and their policy.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::access::{Caller, Role};
use super::glob::{Glob, check_list_length};
use super::refusal::{Refusal, Result, suggest};
use super::upstream::Upstream;
use crate::packaging::text::quote;

pub const MAIN: &str = "main";
const MAX_LENGTH: usize = 64;
/// First segments that the server's own routes use.
const RESERVED: [&str; 9] = ["simple", "legacy", "pypi", "packages", "ui", "api", "health", "ready", "metrics"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChannelName(String);

impl ChannelName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for ChannelName {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self> {
        let allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-');
        if text.is_empty() || text.len() > MAX_LENGTH || text.starts_with('-') || !text.chars().all(allowed) {
            return Err(Refusal::invalid(format!(
                "{} is not a channel name. Use up to {MAX_LENGTH} lower-case letters, digits and hyphens, with no hyphen first.",
                quote(text)
            )));
        }
        if RESERVED.contains(&text) {
            return Err(Refusal::invalid(format!("The server uses /{text} itself. Choose another channel name.")));
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for ChannelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

super::serde_as_text!(ChannelName);

/// What happens when a filename comes again with other bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum OnConflict {
    /// Answer 409
    #[default]
    Reject,
    /// Answer 200 and keep the first file
    Skip,
    /// Answer 200 and list the new file
    Replace,
}

impl fmt::Display for OnConflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["reject", "skip", "replace"][*self as usize])
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ChannelSettings {
    pub public: bool,
    pub on_conflict: OnConflict,
    pub keep_last: Option<u32>,
    pub keep_days: Option<u32>,
    pub include: Vec<ChannelName>,
    pub upstreams: Vec<Upstream>,
    pub reserve: Vec<Glob>,
    pub merge: Vec<Glob>,
}

impl ChannelSettings {
    pub fn has_retention(&self) -> bool {
        self.keep_last.is_some() || self.keep_days.is_some()
    }

    /// The settings as they may be shown: without upstreams' credentials.
    pub fn redacted(&self) -> Self {
        Self { upstreams: self.upstreams.iter().map(Upstream::redacted).collect(), ..self.clone() }
    }

    /// The settings that differ from a new channel's, in the words of the command line.
    pub fn describe(&self) -> Vec<String> {
        let mut words = vec![if self.public { "public" } else { "private" }.to_owned()];
        words.extend((self.on_conflict != OnConflict::Reject).then(|| format!("on-conflict {}", self.on_conflict)));
        words.extend(self.keep_last.map(|builds| format!("keep-last {builds}")));
        words.extend(self.keep_days.map(|days| format!("keep-days {days}")));
        words.extend(self.include.iter().map(|name| format!("include {name}")));
        words.extend(self.upstreams.iter().map(|upstream| format!("upstream {}", upstream.redacted())));
        words.extend(self.reserve.iter().map(|glob| format!("reserve {glob}")));
        words.extend(self.merge.iter().map(|glob| format!("merge {glob}")));
        words
    }
}

#[derive(Clone, Debug)]
pub struct Channel {
    pub id: i64,
    pub name: ChannelName,
    pub settings: ChannelSettings,
}

/// All channels, by name.
#[derive(Clone, Debug, Default)]
pub struct Channels(pub BTreeMap<String, Arc<Channel>>);

impl Channels {
    pub fn get(&self, name: &str) -> Option<&Arc<Channel>> {
        self.0.get(name)
    }

    pub fn by_id(&self, id: i64) -> Option<&Arc<Channel>> {
        self.0.values().find(|channel| channel.id == id)
    }

    pub fn readable_by<'a>(&'a self, caller: &'a Caller) -> impl Iterator<Item = &'a Arc<Channel>> {
        self.0.values().filter(|channel| caller.can_read(channel))
    }

    /// Checks access before existence, so that a refusal never shows whether a channel is there.
    pub fn open(&self, name: &str, caller: &Caller, role: Role) -> Result<Arc<Channel>> {
        let channel = self.get(name);
        if !(role == Role::Read && channel.is_some_and(|channel| channel.settings.public)) {
            caller.need(role, name)?;
        }
        channel.cloned().ok_or_else(|| {
            let near = suggest(name, self.readable_by(caller).map(|channel| channel.name.as_str()));
            Refusal::absent(format!("There is no channel {}.{near} 'wheelyard channel create' makes one.", quote(name)))
        })
    }

    /// The channel, then all that it includes at any depth, each once and in the order in which they win.
    pub fn with_included(&self, channel: &Arc<Channel>) -> Vec<Arc<Channel>> {
        let (mut found, mut waiting) = (Vec::<Arc<Channel>>::new(), vec![channel]);
        while let Some(next) = waiting.pop() {
            if found.iter().all(|seen| seen.name != next.name) {
                found.push(next.clone());
                waiting.extend(next.settings.include.iter().rev().filter_map(|name| self.get(name.as_str())));
            }
        }
        found
    }

    /// Checks the rules that hold between channels.
    pub fn check(&self, caller: &Caller) -> Result<()> {
        for channel in self.0.values() {
            let (name, settings) = (&channel.name, &channel.settings);
            let lists =
                [settings.include.len(), settings.upstreams.len(), settings.reserve.len(), settings.merge.len()];
            check_list_length("items in one list", lists.into_iter().max().unwrap_or(0))?;
            if settings.upstreams.iter().any(Upstream::is_redacted) {
                return Err(Refusal::invalid(
                    "An upstream has **** in the place of its credentials. Give them in full.",
                ));
            }
            if settings.keep_last == Some(0) {
                return Err(Refusal::invalid("keep-last must be 1 or more. Use --no-keep-last to clear it."));
            }
            for other in &settings.include {
                let refuse = |why: String| Err(Refusal::invalid(why));
                let Some(included) = self.get(other.as_str()) else {
                    let name = if caller.can_read(channel) { name.as_str() } else { "Another channel" };
                    return refuse(format!(
                        "{name} would include {other}, which would not exist. Change its --include."
                    ));
                };
                if settings.public && !included.settings.public {
                    return refuse(format!(
                        "The public channel {name} would include the private channel {other}. Make both public or both private, or change its --include."
                    ));
                }
                if self.with_included(included).iter().any(|reached| reached.name == *name) {
                    return refuse(match caller.can_read(channel) && caller.can_read(included) {
                        true => format!("{name} would include itself through {other}. Leave one --include out."),
                        false => "A channel would include itself. Leave one --include out.".to_owned(),
                    });
                }
            }
        }
        Ok(())
    }
}
