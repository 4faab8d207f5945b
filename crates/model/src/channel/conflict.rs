//! What to do when a filename arrives in a channel that may already have it.

use serde::{Deserialize, Serialize};

use super::{Channel, OnConflict};
use crate::advice::Advice;
use crate::hash::Sha256;
use crate::refusal::{Cause, Refusal, Result};
use crate::release::entry::{Entry, State};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    New,
    /// The channel had these very bytes.
    Identical,
    /// It had them, but no longer listed them.
    Relisted,
    /// It had other bytes, and keeps them.
    Skipped,
    Replaced,
}

/// What the sender of a file has said about other bytes under its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skipping {
    Asked,
    NotAsked,
    /// A folder or a promotion has no way to ask.
    CannotAsk,
}

impl Skipping {
    pub fn asked_if(is_asked: bool) -> Self {
        if is_asked {
            Self::Asked
        } else {
            Self::NotAsked
        }
    }
}

/// What becomes of a file that arrives. `existing` is the channel's entry with the same filename and placement.
pub fn decide(
    existing: Option<&Entry>,
    sha256: Sha256,
    channel: &Channel,
    skipping: Skipping,
) -> Result<Outcome> {
    let Some(existing) = existing else {
        return Ok(Outcome::New);
    };
    let name = &channel.name;
    let filename = existing.filename.as_str();
    if existing.sha256 == sha256 {
        return decide_same_bytes(existing, channel);
    }
    let policy = channel.settings.on_conflict;
    match existing.state {
        State::Listed if skipping == Skipping::Asked || policy == OnConflict::Skip => {
            Ok(Outcome::Skipped)
        }
        _ if policy == OnConflict::Replace => Ok(Outcome::Replaced),
        State::Listed => {
            let message = format!(
                "File already exists: {filename} in {name} has sha256 {}, and this one has {sha256}.",
                existing.sha256
            );
            let advice = match skipping {
                Skipping::CannotAsk => Advice::NewVersionOrOtherPolicy,
                Skipping::Asked | Skipping::NotAsked => Advice::NewVersionOrSkip,
            };
            Err(Refusal::new(Cause::Conflict, message).advising(advice))
        }
        state => {
            let message =
                format!("{filename} was {state} from {name}, and its name takes no other bytes.");
            Err(Refusal::invalid(message).advising(purge_advice(existing, channel)))
        }
    }
}

/// What becomes of a file whose very bytes the channel has, or has had.
fn decide_same_bytes(existing: &Entry, channel: &Channel) -> Result<Outcome> {
    let name = &channel.name;
    let filename = existing.filename.as_str();
    match existing.state {
        State::Listed => Ok(Outcome::Identical),
        State::Deleted if existing.expired => {
            let message = format!("{filename} was deleted from {name}, too long ago for undelete.");
            Err(Refusal::invalid(message).advising(purge_advice(existing, channel)))
        }
        State::Deleted => {
            let message = format!("{filename} was deleted from {name}.");
            let undelete = Advice::Undelete {
                filename: filename.to_owned(),
                channel: name.to_string(),
            };
            Err(Refusal::invalid(message).advising(undelete))
        }
        _ => Ok(Outcome::Relisted),
    }
}

fn purge_advice(existing: &Entry, channel: &Channel) -> Advice {
    Advice::NewVersionOrPurge {
        filename: existing.filename.as_str().to_owned(),
        channel: channel.name.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channel::ChannelSettings;

    fn arrive(
        state: State,
        is_same: bool,
        on_conflict: OnConflict,
        skipping: Skipping,
    ) -> Result<Outcome, Cause> {
        let existing = Entry {
            state,
            ..Entry::sample(1, "kern-1.0.tar.gz")
        };
        let sha256 = if is_same {
            existing.sha256
        } else {
            Sha256::of("other")
        };
        let channel = Channel {
            id: 1,
            name: "main".parse().unwrap(),
            settings: ChannelSettings {
                on_conflict,
                ..ChannelSettings::default()
            },
        };
        decide(Some(&existing), sha256, &channel, skipping).map_err(|refusal| refusal.cause)
    }

    #[test]
    fn the_same_bytes_are_listed_again_unless_they_were_deleted() {
        for policy in [OnConflict::Reject, OnConflict::Skip, OnConflict::Replace] {
            for (state, expected) in [
                (State::Listed, Ok(Outcome::Identical)),
                (State::Pruned, Ok(Outcome::Relisted)),
                (State::Reverted, Ok(Outcome::Relisted)),
                (State::Deleted, Err(Cause::Invalid)),
            ] {
                let outcome = arrive(state, true, policy, Skipping::NotAsked);
                assert_eq!(outcome, expected, "{state} under {policy}");
            }
        }
    }

    #[test]
    fn other_bytes_follow_the_policy() {
        for (state, policy, expected) in [
            (State::Listed, OnConflict::Reject, Err(Cause::Conflict)),
            (State::Listed, OnConflict::Skip, Ok(Outcome::Skipped)),
            (State::Listed, OnConflict::Replace, Ok(Outcome::Replaced)),
            (State::Pruned, OnConflict::Reject, Err(Cause::Invalid)),
            (State::Deleted, OnConflict::Skip, Err(Cause::Invalid)),
            (State::Deleted, OnConflict::Replace, Ok(Outcome::Replaced)),
        ] {
            let outcome = arrive(state, false, policy, Skipping::NotAsked);
            assert_eq!(outcome, expected, "{state} under {policy}");
        }
    }
}
