//! The files that a channel has fetched from its upstreams, and the advisories that touch them.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::binaries::GpuVerdict;
use crate::access::actor::Actor;
use crate::channel::ChannelName;
use crate::channel::view::Scope;
use crate::hash::Sha256;
use crate::release::selector::Selector;
use crate::time::Moment;
use wheel::native::Mismatch;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct FetchedInfo {
    pub filename: String,
    pub project: String,
    pub version: String,
    pub sha256: Sha256,
    /// Missing where its bytes have been evicted.
    pub size: Option<u64>,
    pub fetched_at: Moment,
    /// It is never evicted, is in backups, and stays listed when its upstream drops it.
    pub kept: bool,
    /// The rule that hides it today.
    pub blocked: Option<String>,
    /// The verdict for each common GPU of the vendors that it has kernels for. Empty until it has been read.
    #[serde(default)]
    pub gpus: Vec<GpuVerdict>,
    #[serde(default)]
    pub mismatches: Vec<Mismatch>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeepRequest {
    pub channel: Scope,
    pub select: Vec<Selector>,
    /// False lets them be evicted again.
    pub keep: bool,
    pub reason: Option<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct KeepReport {
    pub changed: Vec<FetchedInfo>,
    pub unchanged: Vec<FetchedInfo>,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// Without it, every channel that the caller maintains.
    pub channel: Option<ChannelName>,
}

/// An advisory that touches a file which a channel has served.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct AuditFinding {
    pub advisory: String,
    pub summary: String,
    pub malware: bool,
    pub channel: ChannelName,
    pub filename: String,
    pub fetched_by: Vec<Fetcher>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Fetcher {
    pub actor: Actor,
    pub first_at: Moment,
}
