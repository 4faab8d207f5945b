//! Channels and their policy.

pub mod all;
pub mod conflict;
pub mod gate;
pub mod gpu_gate;
pub mod reach;
pub mod retention;
pub mod setup;
pub mod view;
pub mod view_words;
pub mod warnings;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use wheel::native::{Gpu, Gpus, Mismatch};
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::quote;

use crate::advice::Advice;
use crate::channel::gate::{Gate, Gates};
use crate::glob::{Glob, check_list_length};
use crate::refusal::{Refusal, Result};
use crate::release::expect::check_total;
use crate::release::selector::Selector;
use crate::time::Period;
use crate::upstream::Upstream;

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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ChannelSettings {
    pub public: bool,
    pub on_conflict: OnConflict,
    pub on_mismatch: OnMismatch,
    pub keep_last: Option<u32>,
    pub keep_days: Option<u32>,
    pub include: Vec<ChannelName>,
    pub upstreams: Vec<Upstream>,
    pub reserve: Vec<Glob>,
    pub merge: Vec<Glob>,
    /// In place of the server's grace period.
    pub keep_history: Option<Period>,
    pub only_from: Vec<ChannelName>,
    pub gates: Vec<Gate>,
    pub gate_gpus: Vec<Gpu>,
    /// How old an upstream's file must be.
    pub cooldown: Option<Period>,
    pub block: Vec<Selector>,
    /// These files pass its block rules and its cooldown. One that is named with `==` also passes malware records.
    pub allow: Vec<Selector>,
    pub keep_upstream: bool,
    /// Its names bar upstreams only here, and where it is included.
    pub no_claim: bool,
}

impl ChannelSettings {
    pub fn has_retention(&self) -> bool {
        self.keep_last.is_some() || self.keep_days.is_some()
    }

    /// How long the bytes of a file that it no longer lists are kept.
    pub fn grace(&self, of_server: Duration) -> Duration {
        self.keep_history.map_or(of_server, |period| period.0)
    }

    pub fn all_gates(&self) -> Gates<'_> {
        Gates {
            cells: &self.gates,
            gpus: &self.gate_gpus,
        }
    }

    pub fn is_gated(&self, project: &ProjectName) -> bool {
        self.all_gates().cover(project)
    }

    /// Checks the rules that concern no other channel.
    pub fn check(&self) -> Result<()> {
        for length in [
            self.include.len(),
            self.upstreams.len(),
            self.reserve.len(),
            self.merge.len(),
            self.only_from.len(),
            self.gates.len(),
            self.block.len(),
            self.allow.len(),
        ] {
            check_list_length("items in one list", length)?;
        }
        Gpus::of(self.gate_gpus.iter().copied())?;
        check_total(self.gates.iter().map(|gate| &gate.expect))?;
        if self.upstreams.iter().any(Upstream::is_redacted) {
            return Err(Refusal::invalid(
                "An upstream has **** in the place of its credentials. Give them in full.",
            ));
        }
        if self.upstreams.iter().any(Upstream::has_placeholder_in_path) {
            return Err(Refusal::invalid(
                "An upstream may have a secret's placeholder only as its user or password. Write its path in full.",
            ));
        }
        self.check_retention()
    }

    pub fn check_retention(&self) -> Result<()> {
        if self.keep_last == Some(0) {
            return Err(Refusal::invalid("keep-last must be 1 or more.")
                .advising(Advice::ClearSetting("keep-last")));
        }
        Ok(())
    }

    /// The settings as they may be shown: without upstreams' logins, and without what may be a token in their paths.
    pub fn redacted(&self) -> Self {
        Self {
            upstreams: self.upstreams.iter().map(Upstream::redacted).collect(),
            ..self.clone()
        }
    }

    /// The settings as they are shown to those who read the channel only because it is public.
    pub fn for_outsiders(&self) -> Self {
        Self {
            upstreams: Vec::new(),
            reserve: Vec::new(),
            merge: Vec::new(),
            only_from: Vec::new(),
            block: Vec::new(),
            allow: Vec::new(),
            ..self.clone()
        }
    }

    /// The settings that differ from a new channel's, in the words of the command line.
    pub fn describe(&self) -> Vec<String> {
        let mut words = vec![if self.public { "public" } else { "private" }.to_owned()];
        words.extend(
            (self.on_conflict != OnConflict::Reject)
                .then(|| format!("on-conflict {}", self.on_conflict)),
        );
        words.extend(
            (self.on_mismatch != OnMismatch::Warn)
                .then(|| format!("on-mismatch {}", self.on_mismatch)),
        );
        words.extend(self.keep_last.map(|builds| format!("keep-last {builds}")));
        words.extend(self.keep_days.map(|days| format!("keep-days {days}")));
        words.extend(self.include.iter().map(|name| format!("include {name}")));
        words.extend(
            self.upstreams
                .iter()
                .map(|upstream| format!("upstream {}", upstream.redacted())),
        );
        words.extend(self.reserve.iter().map(|glob| format!("reserve {glob}")));
        words.extend(self.merge.iter().map(|glob| format!("merge {glob}")));
        words.extend(
            self.keep_history
                .map(|period| format!("keep-history {period}")),
        );
        words.extend(
            self.only_from
                .iter()
                .map(|name| format!("only-from {name}")),
        );
        words.extend(self.gates.iter().map(|gate| format!("gate {gate}")));
        words.extend(self.gate_gpus.iter().map(|gpu| format!("gate-gpu {gpu}")));
        words.extend(self.cooldown.map(|period| format!("cooldown {period}")));
        words.extend(self.block.iter().map(|rule| format!("block {rule}")));
        words.extend(self.allow.iter().map(|rule| format!("allow {rule}")));
        words.extend(self.keep_upstream.then(|| "keep-upstream".to_owned()));
        words.extend(self.no_claim.then(|| "no-claim".to_owned()));
        words
    }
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

    /// Refuses a file that comes otherwise than by promotion, if that is its policy. None for a project that is not known yet.
    pub fn admit_upload(&self, project: Option<&ProjectName>) -> Result<()> {
        let (name, settings) = (&self.name, &self.settings);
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
        let (name, filename) = (&self.name, filename.as_str());
        Err(Refusal::invalid(format!(
            "{filename} has a mismatch, and {name} rejects those. {}",
            all.join(" ")
        )))
    }
}
