//! Adding and removing blocks.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::access::actor::Actor;
use crate::channel::ChannelName;
use crate::glob::Glob;
use crate::release::selector::Selector;
use crate::upstream::block::Block;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBlocks {
    pub requirements: Vec<Selector>,
    /// Without any, the whole server.
    #[serde(default)]
    pub channels: Vec<Glob>,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AddedBlocks {
    pub blocks: Vec<Block>,
    /// Who has fetched what they match.
    pub fetched: Vec<ServedFile>,
    /// There are more of those than are given.
    pub is_cut_off: bool,
}

/// A file that a credential got from a channel.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ServedFile {
    pub channel: ChannelName,
    pub filename: String,
    pub actor: Actor,
    pub last_day: String,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct BlockQuery {
    pub requirement: Selector,
}
