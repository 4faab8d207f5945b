//! Moving files in from another index, and out to a folder.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::channel::view::Scope;
use crate::hash::Sha256;
use crate::history::when::When;
use crate::time::Moment;

/// The most files of one `/import/check`.
pub const MOST_CHECKED: usize = 500;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportCheck {
    /// `CHANNEL[/VIEW]`
    pub channel: Scope,
    pub files: Vec<Incoming>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Incoming {
    pub filename: String,
    /// On each axis that it names, it takes the place of the channel's view.
    #[serde(default)]
    pub view: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ImportChecked {
    /// One for each file, in their order.
    pub files: Vec<Holding>,
    pub max_file_size: u64,
}

/// What a channel has under a filename.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Holding {
    Free,
    Listed {
        sha256: Sha256,
        size: u64,
        yanked: bool,
        /// Malware records apply to it.
        third_party: bool,
    },
    /// A rollback has unlisted it, which no import reverses.
    RolledBack {
        sha256: Sha256,
        size: u64,
    },
    /// Retention has removed it, and would do so again.
    Pruned {
        sha256: Sha256,
        size: u64,
    },
    Deleted {
        sha256: Sha256,
        size: u64,
    },
    /// The name takes no file, whatever its bytes.
    Refused {
        reason: String,
    },
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MirrorRequest {
    /// `CHANNEL[/VIEW]`
    pub channel: Scope,
    /// As in the file's URL, `/CHANNEL/+upstream/KEY/FILENAME`.
    pub key: String,
    pub filename: String,
    /// It is kept only if it has one of these hashes. Without any, it is always kept.
    #[serde(default)]
    pub sha256: Vec<Sha256>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Mirrored {
    pub outcome: MirrorOutcome,
    pub sha256: Sha256,
    pub size: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MirrorOutcome {
    New,
    /// The channel kept it already.
    Present,
    OtherHash,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ExportQuery {
    /// `CHANNEL[@WHEN][/VIEW]`
    pub channel: Scope,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ExportPlan {
    /// With a moment, so that all projects are read as they were at one time.
    pub channel: Scope,
    pub projects: Vec<String>,
    /// The narrower views that its files are built for.
    pub views: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportRequest {
    pub channel: Scope,
    pub project: String,
    /// The empty one is the channel's own.
    #[serde(default)]
    pub views: Vec<String>,
    pub since: Option<When>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ExportFile {
    pub filename: String,
    /// The path below the server's address.
    pub path: String,
    pub placement: String,
    pub sha256: Sha256,
    /// Missing for a kept file that has to be fetched again.
    pub size: Option<u64>,
    pub uploaded_at: Moment,
    pub requires_python: Option<String>,
    /// Of a wheel's METADATA.
    pub metadata_sha256: Option<Sha256>,
    /// The reason, which may be empty.
    pub yanked: Option<String>,
    /// The views whose pages yank it although nobody has, by their places in the request, each with the reason.
    pub yanked_in: Vec<(usize, String)>,
    /// It is the company's own, so malware records do not apply to it.
    pub own: bool,
    /// It was pruned or rolled back, and its grace period has not ended.
    pub pruned: bool,
    /// The block or the rule that hides it.
    pub blocked: Option<String>,
    /// The channel had it at the moment `since`.
    pub old: bool,
    /// The views whose pages list it, by their places in the request.
    pub views: Vec<usize>,
}
