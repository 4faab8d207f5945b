//! A channel at a moment of its history, and what has become of the files that it had then.

use std::sync::Arc;

use super::when::Cut;
use crate::access::{Caller, Role};
use crate::channel::Channel;
use crate::channel::all::Channels;
use crate::channel::reach::Reach;
use crate::refusal::{Refusal, Result};
use crate::release::entry::Entry;

#[derive(Debug)]
pub struct Past {
    pub cut: Cut,
    /// The channel, and those that it included then.
    pub reach: Reach,
}

impl Past {
    /// Checks that the caller may read every channel that was included then.
    /// Access is today's: a channel that is no longer included must be readable by itself.
    pub fn check_access(
        &self,
        channel: &Arc<Channel>,
        channels: &Channels,
        caller: &Caller,
    ) -> Result<()> {
        let is_open = |id: &i64| match channels.by_id(*id) {
            Some(other) => {
                caller.can_read(other)
                    || channels
                        .with_included(channel)
                        .iter()
                        .any(|still| still.id == *id)
            }
            // Nothing says any more who might read a deleted channel, so it takes the right to read them all.
            None => caller.has(Role::Read, "*"),
        };
        if self.reach.ids()[1..].iter().all(is_open) {
            return Ok(());
        }
        caller.identity()?;
        Err(Refusal::forbidden(format!(
            "At that moment {} included a channel that you may not read. Use a token that covers both, or all channels if that one has been deleted.",
            channel.name
        )))
    }
}

/// What has become of a file's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Availability {
    Stored,
    /// It serves no download, and can still be brought back.
    Deleted,
    DeletedForGood,
    Collected,
}

impl Availability {
    /// What has become of an entry's bytes. `then` is the entry as it was, and `rows` are today's entries of its file, in every channel.
    pub fn of(then: &Entry, rows: &[Entry]) -> Self {
        let own = || {
            rows.iter()
                .filter(|row| row.channel_id == then.channel_id && row.placement == then.placement)
        };
        if own().any(Entry::is_listed) {
            return Self::Stored;
        }
        if let Some(deleted) = own().find(|row| row.is_deleted()) {
            return if deleted.expired {
                Self::DeletedForGood
            } else {
                Self::Deleted
            };
        }
        // A purge marks the entry's past, and removes its row.
        let is_purged = then.expired && !own().any(|row| row.id == then.id);
        if is_purged {
            Self::DeletedForGood
        } else if rows.iter().any(|row| !row.expired && !row.is_deleted()) {
            Self::Stored
        } else {
            Self::Collected
        }
    }

    /// Whether a rollback can list it again.
    pub fn can_come_back(self) -> bool {
        matches!(self, Self::Stored | Self::Deleted)
    }

    /// How its bytes can come back.
    pub fn cure(self) -> &'static str {
        if self == Self::Deleted {
            "undelete it"
        } else {
            "publish it again"
        }
    }

    /// Words that continue a sentence which begins with the file's name.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Stored => "is stored",
            Self::Deleted | Self::DeletedForGood => "has been deleted since",
            Self::Collected => "has been removed since, at the end of its grace period",
        }
    }
}
