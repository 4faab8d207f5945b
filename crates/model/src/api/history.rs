//! Snapshots, differences and rollbacks.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::access::actor::Actor;
use crate::channel::ChannelName;
use crate::channel::view::Scope;
use crate::glob::Glob;
use crate::history::diff::Difference;
use crate::history::when::{SnapshotName, When};
use crate::release::selector::Selector;
use crate::time::Moment;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSnapshot {
    /// `CHANNEL[@WHEN]`
    pub channel: Scope,
    pub name: SnapshotName,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SnapshotQuery {
    /// Every channel that the caller may read, if a list is asked for without one.
    pub channel: Option<ChannelName>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SnapshotInfo {
    pub channel: ChannelName,
    pub name: SnapshotName,
    /// The moment that it names.
    pub at: Moment,
    pub created_at: Moment,
    pub created_by: Actor,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CreatedSnapshot {
    #[serde(flatten)]
    pub info: SnapshotInfo,
    /// How many files it cannot keep, hosted or fetched.
    pub files_not_kept: u64,
    /// The first of them, each with the reason.
    pub not_kept: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DiffQuery {
    /// `CHANNEL[@WHEN][/VIEW]`
    pub from: Scope,
    pub to: Scope,
    pub project: Option<Selector>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RollbackRequest {
    pub channel: ChannelName,
    pub to: When,
    /// All of them, if it is empty.
    #[serde(default)]
    pub projects: Vec<Glob>,

    /// Only say what would change.
    #[serde(default)]
    pub dry_run: bool,
    /// That of a dry run. Nothing is changed if other changes would now be made.
    pub plan: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RollbackReport {
    #[serde(flatten)]
    pub difference: Difference,
    /// How many entries it changes.
    pub files: usize,
    /// Their files, by what each is afterwards.
    #[serde(skip)]
    pub outcomes: std::collections::BTreeMap<String, Vec<String>>,
    /// Stands for these very changes.
    pub plan: String,
    /// The number by which it can be undone.
    pub action: Option<i64>,
    /// The last moment before the rollback.
    pub undo_to: Option<When>,
    pub warnings: Vec<String>,
}
