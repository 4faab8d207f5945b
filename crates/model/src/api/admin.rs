//! Channels, and the drop folder.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use wheel::native::Gpu;

use super::files::short_list;
use crate::access::Caller;
use crate::channel::gate::Gate;
use crate::channel::{Channel, ChannelName, ChannelSettings, OnConflict, OnMismatch};
use crate::glob::Glob;
use crate::release::selector::Selector;
use crate::time::{Moment, Period};
use crate::upstream::Upstream;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ChannelInfo {
    pub name: ChannelName,
    #[serde(flatten)]
    pub settings: ChannelSettings,
    #[serde(flatten)]
    pub usage: Usage,
    /// After a change: what follows from it, such as how many files retention is about to prune.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl ChannelInfo {
    pub fn new(channel: &Channel, usage: Usage, reader: &Caller) -> Self {
        let settings = if reader.is_insider_of(channel) {
            channel.settings.redacted()
        } else {
            channel.settings.for_outsiders()
        };
        Self {
            name: channel.name.clone(),
            settings,
            usage,
            warnings: Vec::new(),
        }
    }
}

/// What a channel lists.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub projects: u64,
    pub files: u64,
    pub bytes: u64,
}

/// Settings to change. What is left out stays, `null` clears a number or a time, and a list replaces the old list.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ChannelChange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_conflict: Option<OnConflict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_mismatch: Option<OnMismatch>,
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub keep_last: Option<Option<u32>>,
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub keep_days: Option<Option<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub include: Option<Vec<ChannelName>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upstreams: Option<Vec<Upstream>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserve: Option<Vec<Glob>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merge: Option<Vec<Glob>>,
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub keep_history: Option<Option<Period>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_from: Option<Vec<ChannelName>>,
    #[serde(
        deserialize_with = "given_short_list",
        skip_serializing_if = "Option::is_none"
    )]
    pub gates: Option<Vec<Gate>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate_gpus: Option<Vec<Gpu>>,
    #[serde(deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub cooldown: Option<Option<Period>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<Vec<Selector>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow: Option<Vec<Selector>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_upstream: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_claim: Option<bool>,
}

/// Tells `null` from a field that is left out.
fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<Option<T>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

fn given_short_list<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<Gate>>, D::Error> {
    short_list(deserializer).map(Some)
}

impl ChannelChange {
    /// Whether it would change a setting that is not in `now` what it is in `based_on`.
    pub fn overwrites(&self, now: &ChannelSettings, based_on: &ChannelSettings) -> bool {
        let (change, now, based_on) = (json!(self), json!(now), json!(based_on));
        change
            .as_object()
            .into_iter()
            .flatten()
            .any(|(key, _)| now[key] != based_on[key])
    }

    pub fn apply(self, old: ChannelSettings) -> ChannelSettings {
        ChannelSettings {
            public: self.public.unwrap_or(old.public),
            on_conflict: self.on_conflict.unwrap_or(old.on_conflict),
            on_mismatch: self.on_mismatch.unwrap_or(old.on_mismatch),
            keep_last: self.keep_last.unwrap_or(old.keep_last),
            keep_days: self.keep_days.unwrap_or(old.keep_days),
            include: self.include.unwrap_or(old.include),
            upstreams: self.upstreams.unwrap_or(old.upstreams),
            reserve: self.reserve.unwrap_or(old.reserve),
            merge: self.merge.unwrap_or(old.merge),
            keep_history: self.keep_history.unwrap_or(old.keep_history),
            only_from: self.only_from.unwrap_or(old.only_from),
            gates: self.gates.unwrap_or(old.gates),
            gate_gpus: self.gate_gpus.unwrap_or(old.gate_gpus),
            cooldown: self.cooldown.unwrap_or(old.cooldown),
            block: self.block.unwrap_or(old.block),
            allow: self.allow.unwrap_or(old.allow),
            keep_upstream: self.keep_upstream.unwrap_or(old.keep_upstream),
            no_claim: self.no_claim.unwrap_or(old.no_claim),
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DropState {
    Waiting,
    Refused,
    Published,
}

/// A file in the drop folder or a watched folder.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DropInfo {
    /// None for a file outside any channel's folder.
    pub channel: Option<String>,
    pub path: String,
    pub state: DropState,
    pub reason: String,
    pub at: Moment,
}
