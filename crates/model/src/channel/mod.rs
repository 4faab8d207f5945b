//! Channels and their policy.

pub mod all;
pub mod conflict;
pub mod gate;
pub mod gpu_gate;
mod quota;
pub mod reach;
pub mod retention;
pub mod settings;
pub mod setup;
pub mod view;
pub mod view_words;
pub mod warnings;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use wheel::native::Mismatch;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::quote;

use crate::refusal::{Refusal, Result};

pub use settings::ChannelSettings;

pub const MAIN: &str = "main";
const MAX_LENGTH: usize = 64;
/// First segments that the server's own routes use.
const RESERVED: [&str; 9] = [
    "simple", "legacy", "pypi", "packages", "ui", "api", "health", "ready", "metrics",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChannelName(Arc<str>);

impl ChannelName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for ChannelName {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self> {
        let allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-');
        if text.is_empty()
            || text.len() > MAX_LENGTH
            || text.starts_with('-')
            || !text.chars().all(allowed)
        {
            return Err(Refusal::invalid(format!(
                "{} is not a channel name. Use up to {MAX_LENGTH} lower-case letters, digits and hyphens, with no hyphen first.",
                quote(text)
            )));
        }
        if RESERVED.contains(&text) {
            return Err(Refusal::invalid(format!(
                "The server uses /{text} itself. Choose another channel name."
            )));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for ChannelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

wheel::serde_as_text!(ChannelName);

/// What happens when a filename comes again with other bytes.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum OnConflict {
    /// Answer 409
    #[default]
    Reject,
    /// Answer 200 and keep the first file
    Skip,
    /// Answer 200 and list the new file
    Replace,
}

/// What happens to a wheel whose binaries contradict its name or placement.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum OnMismatch {
    /// Take it, and list it as yanked if it fails on every machine
    #[default]
    Warn,
    /// Read each wheel before answering, and refuse it
    Reject,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Channel {
    pub id: i64,
    pub name: ChannelName,
    pub settings: ChannelSettings,
}

impl Channel {
    pub fn rejects_mismatches(&self) -> bool {
        self.settings.on_mismatch == OnMismatch::Reject
    }

    /// Refuses a file that comes otherwise than by promotion, if that is the channel's policy.
    /// `project` is None while the file's name is not known yet.
    pub fn admit_upload(&self, project: Option<&ProjectName>) -> Result<()> {
        let name = &self.name;
        let settings = &self.settings;
        let message = match project {
            _ if !settings.only_from.is_empty() => {
                format!(
                    "{name} takes files only by promotion from {}. Publish there, then promote.",
                    self.sources()
                )
            }
            Some(project) if settings.is_gated(project) => format!(
                "{name} has a gate for {project}, which therefore comes only by promotion. Publish it to another channel, then promote it."
            ),
            _ => return Ok(()),
        };
        Err(Refusal::forbidden(message))
    }

    pub fn admit_promotion(&self, from: &ChannelName) -> Result<()> {
        if self.settings.only_from.is_empty() || self.settings.only_from.contains(from) {
            return Ok(());
        }
        Err(Refusal::forbidden(format!(
            "{} takes files only from {}. Promote them there first.",
            self.name,
            self.sources()
        )))
    }

    fn sources(&self) -> String {
        self.settings
            .only_from
            .iter()
            .map(ChannelName::as_str)
            .collect::<Vec<_>>()
            .join(" or ")
    }

    /// Refuses a file with these mismatches, if that is its policy.
    pub fn admit_mismatches(&self, filename: &Filename, mismatches: &[Mismatch]) -> Result<()> {
        if !self.rejects_mismatches() || mismatches.is_empty() {
            return Ok(());
        }
        let all: Vec<&str> = mismatches
            .iter()
            .map(|mismatch| mismatch.message.as_str())
            .collect();
        let name = &self.name;
        let filename = filename.as_str();
        Err(Refusal::invalid(format!(
            "{filename} has a mismatch, and {name} rejects those. {}",
            all.join(" ")
        )))
    }
}
