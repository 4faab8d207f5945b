//! What the journal records.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::VariantNames;

use wheel::native::Mismatch;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::{count, quote};
use wheel::packaging::version::{Version, release_of};

use crate::access::Grant;
use crate::channel::{ChannelName, ChannelSettings};
use crate::hash::Sha256;
use crate::history::when::{SnapshotName, When};
use crate::refusal::{Refusal, Result};
use crate::release::binaries::Inspected;
use crate::release::entry::Entry;
use crate::time::Moment;
use crate::upstream::block::Block;

/// What an event says has happened. The journal stores it as JSON, so a released variant or field keeps its name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    File {
        channel: ChannelName,
        project: String,
        entry_id: i64,
        label: String,
        change: FileChange,
    },
    Channel {
        name: ChannelName,
        change: ChannelEdit,
    },
    Snapshot {
        channel: ChannelName,
        name: SnapshotName,
        at: Moment,
        is_deleted: bool,
    },
    Block {
        block: Block,
        is_removed: bool,
    },
    Credential(CredentialChange),
    Machine {
        name: String,
        description: String,
        is_removed: bool,
    },
    Environment {
        channel: ChannelName,
        name: String,
        change: EnvironmentChange,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", prefix = "environment-")]
pub enum EnvironmentChange {
    Save,
    Remove,
    /// It has an error on these machines that it did not have. `message` is that of the first.
    Fails {
        machines: Vec<String>,
        message: String,
    },
    /// It had errors, and has none.
    Passes,
}

#[derive(Clone, Debug, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FileChange {
    Publish,
    Relist,
    Replace {
        sha256: Sha256,
    },
    Skip {
        kept: Sha256,
        offered: Sha256,
    },
    Promote {
        from: ChannelName,
    },
    #[strum(serialize = "skip")]
    SkipPromotion {
        from: ChannelName,
    },
    Yank {
        reason: String,
    },
    Unyank {
        reason: String,
    },
    Delete {
        reason: String,
    },
    Undelete {
        reason: String,
    },
    Purge {
        reason: String,
    },
    Pin {
        reason: String,
    },
    Unpin {
        reason: String,
    },
    Prune,
    Rollback {
        to: When,
        /// What the entry has become, in a word.
        outcome: String,
    },
    Undo {
        /// The serial of the first event of the action that is undone.
        action: i64,
        /// What the entry has become, in words.
        outcome: String,
    },
    /// A block has come to cover a file that was served.
    Block {
        rule: String,
    },
    /// Advisories have come to touch a file that was served.
    Advisory {
        ids: Vec<String>,
    },
    Withdraw,
    Expire,
    Damage {
        problem: String,
    },
    Repair,
    /// An imported file is said to be the company's own.
    MarkOwn,
    /// From an upstream, and changes pages: a wheel of torch or with kernels, or the new bytes of a rebuilt file.
    Fetch {
        sha256: Sha256,
    },
    Mismatch(Mismatch),
    /// A build for a GPU has no kernels, and the same build of this earlier release had some.
    KernelsLost {
        since: String,
    },
}

/// What was done to a channel. The settings are without upstreams' credentials.
#[derive(Clone, Debug, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", prefix = "channel-")]
pub enum ChannelEdit {
    Create(ChannelSettings),
    Set(ChannelSettings),
    Delete,
}

#[derive(Clone, Debug, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CredentialChange {
    TokenCreate {
        name: String,
        grant: Grant,
    },
    #[strum(serialize = "token-create")]
    TokenCreatePersonal {
        name: String,
        access: String,
    },
    TokenMint {
        name: String,
        grant: Grant,
    },
    TokenRevoke {
        name: String,
    },
    TokenRotate {
        name: String,
    },
    UserAdd {
        name: String,
        grant: Grant,
    },
    UserSet {
        name: String,
        grant: Grant,
    },
    UserSignIn {
        name: String,
        rights: Vec<String>,
    },
    UserPasswd {
        name: String,
    },
    UserRehash {
        name: String,
    },
    UserRemove {
        name: String,
    },
    UserImport {
        users: usize,
        grant: Grant,
    },
    PublisherAdd {
        name: String,
        grant: Grant,
    },
    PublisherRemove {
        name: String,
    },
    GroupSet {
        name: String,
        grant: Grant,
    },
    GroupRemove {
        name: String,
    },
    HookAdd {
        name: String,
    },
    HookSet {
        name: String,
    },
    HookRemove {
        name: String,
    },
}

/// The file that an event is about.
#[derive(Clone, Debug)]
pub struct EventFile {
    /// The filename, after its placement if it has one.
    pub label: String,
    pub release: Version,
    /// A reason or the like, which may be empty.
    pub note: String,
}

/// Every word that `Change::action` gives.
pub fn actions() -> BTreeSet<&'static str> {
    let others = [
        "snapshot-create",
        "snapshot-delete",
        "block-add",
        "block-remove",
        "machine-set",
        "machine-remove",
    ];
    let all = [
        FileChange::VARIANTS,
        ChannelEdit::VARIANTS,
        CredentialChange::VARIANTS,
        EnvironmentChange::VARIANTS,
        &others,
    ];
    all.concat().into_iter().collect()
}

/// Reads an action as someone typed it.
pub fn parse_action(text: &str) -> Result<&'static str> {
    let known = actions();
    let word = text.trim().to_ascii_lowercase();
    known.get(word.as_str()).copied().ok_or_else(|| {
        let all = Vec::from_iter(known).join(", ");
        Refusal::invalid(format!("{} is no action. Give one of: {all}.", quote(text)))
    })
}

impl Change {
    pub fn of_file(channel: &ChannelName, entry: &Entry, change: FileChange) -> Self {
        let project = entry.filename.project.to_string();
        Self::File {
            channel: channel.clone(),
            project,
            entry_id: entry.id,
            label: entry.label(),
            change,
        }
    }

    /// A change to a file that has no entry: an upstream's, or one that is known only from its downloads.
    pub fn of_filename(channel: &ChannelName, file: &Filename, change: FileChange) -> Self {
        let project = file.project.to_string();
        Self::File {
            channel: channel.clone(),
            project,
            entry_id: 0,
            label: file.as_str().to_owned(),
            change,
        }
    }

    /// Whether those who read a channel only because it is public may see it. That is so for its hosted files alone.
    pub fn is_public(&self) -> bool {
        matches!(self, Self::File { entry_id, .. } if *entry_id != 0)
    }

    /// The word that `log` shows, such as `publish` or `token-revoke`.
    pub fn action(&self) -> &'static str {
        match self {
            Self::File { change, .. } => change.into(),
            Self::Channel { change, .. } => change.into(),
            Self::Snapshot {
                is_deleted: false, ..
            } => "snapshot-create",
            Self::Snapshot {
                is_deleted: true, ..
            } => "snapshot-delete",
            Self::Block {
                is_removed: false, ..
            } => "block-add",
            Self::Block {
                is_removed: true, ..
            } => "block-remove",
            Self::Credential(change) => change.into(),
            Self::Machine {
                is_removed: false, ..
            } => "machine-set",
            Self::Machine {
                is_removed: true, ..
            } => "machine-remove",
            Self::Environment { change, .. } => change.into(),
        }
    }

    pub fn channel(&self) -> Option<&str> {
        match self {
            Self::File { channel: name, .. }
            | Self::Channel { name, .. }
            | Self::Environment { channel: name, .. }
            | Self::Snapshot { channel: name, .. } => Some(name.as_str()),
            Self::Block { .. } | Self::Credential(_) | Self::Machine { .. } => None,
        }
    }

    pub fn project(&self) -> Option<&str> {
        match self {
            Self::File { project, .. } => Some(project),
            _ => None,
        }
    }

    /// The file that has changed, if the change is to a file.
    pub fn file(&self) -> Option<EventFile> {
        let Self::File {
            project,
            label,
            change,
            ..
        } = self
        else {
            return None;
        };
        let project: ProjectName = project.parse().ok()?;
        let filename = Filename::parse(label.rsplit('/').next()?, Some(&project)).ok()?;
        Some(EventFile {
            label: label.clone(),
            release: release_of(&filename.version),
            note: change.note(),
        })
    }

    /// The channel that a file was promoted from.
    pub fn source(&self) -> Option<&str> {
        match self {
            Self::File {
                change: FileChange::Promote { from } | FileChange::SkipPromotion { from },
                ..
            } => Some(from.as_str()),
            _ => None,
        }
    }

    /// What `log` shows after the action, the channel and the project.
    pub fn detail(&self) -> String {
        match self {
            Self::File { label, change, .. } => match change.note() {
                note if note.is_empty() => label.clone(),
                note => format!("{label} ({note})"),
            },
            Self::Channel {
                change: ChannelEdit::Create(settings) | ChannelEdit::Set(settings),
                ..
            } => settings.describe().join(", "),
            Self::Channel {
                change: ChannelEdit::Delete,
                ..
            } => String::new(),
            Self::Snapshot { name, at, .. } => format!("{name} ({})", at.in_short()),
            Self::Block { block, .. } => {
                let channels: Vec<String> = block
                    .channels
                    .iter()
                    .map(|glob| format!(" in {glob}"))
                    .collect();
                let reason = if block.reason.is_empty() {
                    String::new()
                } else {
                    format!(" ({})", block.reason)
                };
                format!("{}{}{reason}", block.requirement, channels.join(","))
            }
            Self::Credential(change) => change.detail(),
            Self::Machine {
                name, description, ..
            } => format!("{name}: {description}"),
            Self::Environment {
                name,
                change: EnvironmentChange::Fails { machines, message },
                ..
            } => {
                format!("{name} on {}: {message}", machines.join(", "))
            }
            Self::Environment { name, .. } => name.clone(),
        }
    }
}

impl FileChange {
    /// Whether `undo` takes an action that begins with this event.
    pub fn can_be_undone(&self) -> bool {
        matches!(
            self,
            Self::Promote { .. }
                | Self::SkipPromotion { .. }
                | Self::Yank { .. }
                | Self::Unyank { .. }
                | Self::Delete { .. }
                | Self::Undelete { .. }
                | Self::Pin { .. }
                | Self::Unpin { .. }
                | Self::Prune
                | Self::Rollback { .. }
                | Self::Undo { .. }
        )
    }

    /// Why the whole action was taken, where its first event says that. It may be empty.
    pub fn reason(&self) -> String {
        match self {
            Self::Rollback { to, .. } => format!("a rollback to {to}"),
            Self::Undo { action, .. } => format!("the undo of action {action}"),
            other => other.note(),
        }
    }

    /// What the journal says of this one file, after its name. It may be empty.
    pub fn note(&self) -> String {
        match self {
            Self::Replace { sha256 } => format!("now sha256 {sha256}"),
            Self::Skip { kept, offered } => format!("kept sha256 {kept}, not {offered}"),
            Self::Yank { reason }
            | Self::Unyank { reason }
            | Self::Delete { reason }
            | Self::Undelete { reason }
            | Self::Purge { reason }
            | Self::Pin { reason }
            | Self::Unpin { reason } => reason.clone(),
            Self::Rollback { to, outcome } => format!("{outcome}, as at {to}"),
            Self::Undo { action, outcome } => format!("{outcome}, as before action {action}"),
            Self::Block { rule } => format!("{rule}, and it has been downloaded"),
            Self::Advisory { ids } => format!("{}, and it has been downloaded", ids.join(", ")),
            Self::Fetch { sha256 } => format!("from an upstream, with sha256 {sha256}"),
            Self::Withdraw => "gone from its folder".to_owned(),
            Self::Expire => "its grace period is over".to_owned(),
            Self::Damage { problem } => problem.clone(),
            Self::Mismatch(mismatch) => mismatch.message.clone(),
            Self::KernelsLost { since } => {
                format!(
                    "It has no GPU kernels, and {since} had some. Check that its build found the GPU compiler."
                )
            }
            Self::Publish
            | Self::Relist
            | Self::Promote { .. }
            | Self::SkipPromotion { .. }
            | Self::Prune
            | Self::MarkOwn
            | Self::Repair => String::new(),
        }
    }
}

impl CredentialChange {
    fn detail(&self) -> String {
        match self {
            Self::TokenCreate { name, grant }
            | Self::TokenMint { name, grant }
            | Self::UserAdd { name, grant }
            | Self::UserSet { name, grant }
            | Self::GroupSet { name, grant }
            | Self::PublisherAdd { name, grant } => format!("{name}: {grant}"),
            Self::TokenCreatePersonal { name, access } => format!("{name}: {access}"),
            Self::UserImport { users, grant } => format!("{}: {grant}", count(*users, "user")),
            Self::UserSignIn { name, rights } if rights.is_empty() => format!("{name}: no rights"),
            Self::UserSignIn { name, rights } => format!("{name}: {}", rights.join("; ")),
            Self::TokenRevoke { name }
            | Self::TokenRotate { name }
            | Self::GroupRemove { name }
            | Self::HookAdd { name }
            | Self::HookSet { name }
            | Self::HookRemove { name }
            | Self::UserPasswd { name }
            | Self::UserRehash { name }
            | Self::UserRemove { name }
            | Self::PublisherRemove { name } => name.clone(),
        }
    }
}
