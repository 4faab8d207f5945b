//! Downloads, storage, and what `apply` did.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::channel::ChannelName;
use crate::history::since::Since;
use crate::release::selector::Selector;

#[derive(
    Clone,
    Copy,
    Debug,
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
pub enum CountBy {
    User,
    Project,
    Version,
    Variant,
    Python,
    File,
    Day,
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DownloadsQuery {
    /// What was downloaded through this channel, or is listed by it.
    pub channel: Option<ChannelName>,
    pub project: Option<Selector>,
    /// Counts are by day, so this takes in the whole of its day.
    pub since: Option<Since>,
    pub by: Option<CountBy>,
}

impl DownloadsQuery {
    /// What downloads are counted by. Unless it is given, that is one step finer than what is selected.
    pub fn by(&self) -> CountBy {
        self.by.unwrap_or(match &self.project {
            Some(selector) if selector.has_versions() => CountBy::File,
            Some(selector) if selector.projects.literal().is_some() => CountBy::Version,
            _ => CountBy::Project,
        })
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct DownloadRow {
    /// The user, project, version, variant, Python, file or day.
    pub key: String,
    pub downloads: u64,
    pub last_day: String,
    /// By user: the tokens that were used, and `user:NAME` for a password or a sign-in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub credentials: Vec<String>,
}

/// What a channel takes of the storage. Equal bytes are stored once, whoever lists them.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct StorageUsage {
    pub channel: ChannelName,
    pub files: u64,
    pub listed_bytes: u64,
    /// Stored for this channel alone, listed or not.
    pub unique_bytes: u64,
    /// The part of that which is no longer listed and which no snapshot keeps. It is freed after the grace period.
    pub reclaimable_bytes: u64,
    /// Files from upstreams that it keeps.
    pub kept_upstream_bytes: u64,
    /// Files from upstreams that it was asked for, and that may be evicted.
    #[serde(default)]
    pub cached_upstream_bytes: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ApplyRequest {
    pub toml: String,
    #[serde(default)]
    pub dry_run: bool,
    /// Remove what the file does not name.
    #[serde(default)]
    pub prune: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SetupFile {
    pub toml: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SetupAction {
    Create,
    Change,
    Remove,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SetupChange {
    pub action: SetupAction,
    /// `channel`, `group`, `publisher` or `hook`.
    pub kind: String,
    pub name: String,
    /// The keys whose values change.
    pub keys: Vec<String>,
    /// Each as `KEY = VALUE`, and for a change with `(was VALUE)`. Secrets are left out.
    pub values: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The signing secret that was made for a new hook, which is shown this once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}
