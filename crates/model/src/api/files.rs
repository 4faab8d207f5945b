//! Files, and the commands that look at them or change them.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use wheel::native::{Gpu, Mismatch};
use wheel::packaging::filename::Kind;
use wheel::packaging::variant::Variant;
use wheel::packaging::version::local_label;

use crate::access::actor::Actor;
use crate::channel::ChannelName;
use crate::channel::conflict::Outcome;
use crate::channel::retention::Verdict;
use crate::channel::view::Scope;
use crate::glob::short_list;
use crate::hash::Sha256;
use crate::refusal::Result;
use crate::release::binaries::Inspected;
use crate::release::choice::Machine;
use crate::release::entry::{Entry, State};
use crate::release::expect::Expectation;
use crate::release::selector::Selector;
use crate::time::Moment;

pub const PIP_DISCARDS: &str = "its METADATA lacks the filename's local version: uv installs it from an index, pip does not. \
     'wheelyard relabel' or 'wheelyard publish --relabel' mends that";

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FileInfo {
    pub channel: ChannelName,
    pub project: String,
    /// The project's name as its author spells it.
    pub name: String,
    pub version: String,
    pub filename: String,
    /// The path below the server's address.
    pub path: String,
    pub sha256: Sha256,
    pub size: u64,
    pub python_tag: Option<String>,
    pub abi_tag: Option<String>,
    pub platform_tag: Option<String>,
    pub build_tag: Option<String>,
    pub local_version: Option<String>,
    pub variant: Option<String>,
    pub placement: Option<String>,
    pub requires_python: Option<String>,
    pub state: State,
    pub yanked: bool,
    pub yank_reason: Option<String>,
    pub pinned: bool,
    pub warning: Option<String>,
    /// How its binaries contradict its name or placement.
    pub mismatches: Vec<Mismatch>,
    /// Its binaries have not been read yet.
    pub pending: bool,
    /// Why the channel's pages do not offer it, where that is not a yank.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
    pub uploaded_at: Moment,
    pub uploaded_by: Actor,
}

impl FileInfo {
    pub fn new(entry: &Entry, channel: &ChannelName) -> Self {
        let name = &entry.filename;
        let filled = |text: String| if text.is_empty() { None } else { Some(text) };
        let words = |variant: &Variant| filled(variant.to_string());
        Self {
            channel: channel.clone(),
            project: name.project.to_string(),
            name: entry.display_name.clone(),
            version: name.version.to_string(),
            filename: name.as_str().to_owned(),
            path: format!("{channel}/{}", entry.path()),
            sha256: entry.sha256,
            size: entry.size,
            python_tag: name.tags().map(|tags| tags.python.clone()),
            abi_tag: name.tags().map(|tags| tags.abi.clone()),
            platform_tag: name.tags().map(|tags| tags.platform.clone()),
            build_tag: if let Kind::Wheel { build, .. } = &name.kind {
                build.clone()
            } else {
                None
            },
            local_version: filled(local_label(&name.version)),
            variant: words(&entry.variant),
            placement: words(&entry.placement),
            requires_python: entry.requires_python.clone(),
            state: if entry.is_deleted() {
                State::Deleted
            } else {
                entry.state
            },
            yanked: entry.yanked.is_some(),
            yank_reason: entry.yanked.clone().and_then(filled),
            pinned: entry.pinned,
            warning: entry.lacks_local_version.then(|| PIP_DISCARDS.to_owned()),
            mismatches: entry.mismatches(),
            pending: entry.is_pending(),
            withheld: entry.withheld.clone(),
            uploaded_at: entry.uploaded_at,
            uploaded_by: entry.added_by.clone(),
        }
    }

    /// Its state, yank and pin, in words.
    pub fn condition(&self) -> String {
        let mut words = self.state.to_string();
        if self.yanked {
            words.push_str(", yanked");
        }
        if let Some(reason) = &self.yank_reason {
            words.push_str(&format!(" ({reason})"));
        }
        if self.pinned {
            words.push_str(", pinned");
        }
        words
    }

    /// The filename, after its placement if it has one.
    pub fn label(&self) -> String {
        match &self.placement {
            Some(placement) => format!("{placement}/{}", self.filename),
            None => self.filename.clone(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FileQuery {
    /// `CHANNEL[@WHEN][/VIEW]`
    pub channel: Scope,
    /// `PROJECT[==VERSION]`
    pub project: Option<Selector>,
    pub python: Option<String>,
    pub platform: Option<String>,
}

impl FileQuery {
    pub fn machine(&self) -> Result<Machine> {
        Ok(Machine {
            python: self.python.as_deref().map(str::parse).transpose()?,
            platform: self.platform.as_deref().map(str::parse).transpose()?,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PublishQuery {
    /// `CHANNEL[/VIEW]`
    pub channel: Scope,
    pub filename: String,
    /// In hex. For an upload it may be the word `last`, and the body then ends with those 64 digits
    pub sha256: String,
    #[serde(default)]
    pub skip_existing: bool,
    /// The file's own upload time. It needs the role maintain
    pub uploaded_at: Option<Moment>,
    /// Yank it for this reason, which may be empty. It needs the role maintain
    pub yanked: Option<String>,
    /// The file is imported, and this says whose it is. It needs the role maintain
    pub import: Option<Owner>,
}

/// Whose an imported file is. Malware records apply to a third party's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Owner {
    Own,
    ThirdParty,
}

/// The word that stands in the place of a hash which follows the file.
pub const SHA256_LAST: &str = "last";
pub const SHA256_DIGITS: usize = 64;

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct NameQuery {
    /// `CHANNEL[/VIEW]`
    pub channel: Scope,
    pub filename: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Published {
    pub outcome: Outcome,
    /// The file that the channel now lists under the name.
    pub file: FileInfo,
    /// What some installers will make of the bytes that were sent, or what is doubtful about a promotion.
    pub warnings: Vec<String>,
    /// For a promotion: stands for all that it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// For a promotion that has changed something: the number by which it can be undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<i64>,
}

impl Published {
    pub fn new(outcome: Outcome, entry: &Entry, channel: &ChannelName) -> Self {
        Self {
            outcome,
            file: FileInfo::new(entry, channel),
            warnings: Vec::new(),
            plan: None,
            action: None,
        }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MatrixRequest {
    pub channel: Scope,
    pub project: Selector,
    /// More selectors, which are checked together with the first.
    #[serde(default)]
    pub also: Vec<Selector>,
    #[serde(default, deserialize_with = "short_list")]
    pub expect: Vec<Expectation>,
    /// The GPUs that each release must run on.
    #[serde(default)]
    pub gpus: Vec<Gpu>,
    /// Pass only machine code in every library.
    #[serde(default)]
    pub strict: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PromoteRequest {
    pub select: Vec<Selector>,
    pub from: Scope,
    pub to: ChannelName,
    #[serde(default, deserialize_with = "short_list")]
    pub expect: Vec<Expectation>,
    /// The GPUs that each release must run on.
    #[serde(default)]
    pub gpus: Vec<Gpu>,
    /// Pass only machine code in every library, and refuse what would be a warning.
    #[serde(default)]
    pub strict: bool,
    /// Only say what would happen.
    #[serde(default)]
    pub dry_run: bool,
    /// Take every release of a project that is named without a version.
    #[serde(default)]
    pub all: bool,
    /// That of a dry run. Nothing is changed if other changes would now be made.
    pub plan: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Yank,
    Unyank,
    Delete,
    Undelete,
    /// Delete for good, which frees the filename.
    Purge,
    Pin,
    Unpin,
}

impl Action {
    pub fn past_tense(self) -> &'static str {
        match self {
            Self::Yank => "Yanked",
            Self::Unyank => "Unyanked",
            Self::Delete => "Deleted",
            Self::Undelete => "Undeleted",
            Self::Purge => "Purged",
            Self::Pin => "Pinned",
            Self::Unpin => "Unpinned",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangeRequest {
    pub action: Action,
    pub channel: Scope,
    pub select: Vec<Selector>,
    pub reason: Option<String>,
    /// If there are any, only the files with these keys. It is how the web pages name one file.
    #[serde(skip)]
    pub only: Vec<String>,
    /// For undelete: only the files that this action deleted or pruned. Without it, those of the latest deletion.
    pub removal: Option<i64>,
    /// Only say what would change.
    #[serde(default)]
    pub dry_run: bool,
    /// That of a dry run. Nothing is changed if other changes would now be made.
    pub plan: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ChangeReport {
    pub changed: Vec<FileInfo>,
    /// Files that were already as asked.
    pub unchanged: Vec<FileInfo>,
    /// Files of included channels that installers now get under a deleted file's name.
    pub still_included: Vec<FileInfo>,
    /// The snapshots that hold a deleted file, as `CHANNEL@NAME`.
    pub snapshots: Vec<String>,
    /// What else follows, such as the cells that a gated release then lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Stands for these very changes.
    pub plan: String,
    /// The number by which it can be undone. Null for a dry run, a purge, or if nothing was changed.
    pub action: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UndoRequest {
    /// As the action's report gave it, or as the `group` of its events in the journal.
    pub action: i64,
    /// Only say what would change.
    #[serde(default)]
    pub dry_run: bool,
    /// That of a dry run. Nothing is changed if other changes would now be made.
    pub plan: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct UndoReport {
    /// The action that is undone, as `yank by user:ada`.
    pub undone: String,
    pub channel: ChannelName,
    /// Its unchanged files are those that have been changed again since the action.
    #[serde(flatten)]
    pub change: ChangeReport,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PruneRequest {
    pub channel: ChannelName,
    /// Only say what would go.
    #[serde(default)]
    pub dry_run: bool,
    /// That of a dry run. Nothing is changed if other changes would now be made.
    pub plan: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct PruneReport {
    pub pruned: Vec<FileInfo>,
    /// Files that are old enough to go, but stay.
    pub spared: Vec<Spared>,
    pub kept: usize,
    /// What storage gets back after the grace period. Bytes that other entries share do not count.
    pub bytes_freed: u64,
    /// Stands for these very files.
    pub plan: String,
    /// The number by which it can be undone. Null for a dry run, or if nothing was pruned.
    pub action: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Spared {
    pub file: FileInfo,
    #[serde(flatten)]
    pub why: Verdict,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    pub project: String,
    pub channel: Scope,
    /// The filename that an installer would take.
    pub chosen: Option<String>,
    /// Where the project comes from, and what was not asked.
    pub notes: Vec<String>,
    pub files: Vec<Explained>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Explained {
    pub filename: String,
    /// A channel with any placement, or an upstream's URL.
    pub source: String,
    pub status: Standing,
    pub reason: String,
    /// It is built for another variant, Python or platform than the one that was asked about.
    pub other_cell: bool,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Standing {
    Chosen,
    Outranked,
    Yanked,
    Unusable,
    Hidden,
}
