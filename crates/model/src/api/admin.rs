//! Channels, and the drop folder.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::Caller;
use crate::channel::{Channel, ChannelName, ChannelSettings};
use crate::time::Moment;

pub use crate::channel::settings::ChannelChange;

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
    /// After a change of its upstreams: what each has answered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tried: Vec<UpstreamTrial>,
}

/// What an upstream has answered when it was set.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct UpstreamTrial {
    pub message: String,
    pub has_failed: bool,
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
            tried: Vec::new(),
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
