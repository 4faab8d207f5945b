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
    let purge = || Advice::NewVersionOrPurge {
        filename: filename.to_owned(),
        channel: name.to_string(),
    };
    if existing.sha256 == sha256 {
        return match existing.state {
            State::Listed => Ok(Outcome::Identical),
            State::Deleted if existing.expired => {
                let message =
                    format!("{filename} was deleted from {name}, too long ago for undelete.");
                Err(Refusal::invalid(message).advising(purge()))
            }
            State::Deleted => {
                let undelete = Advice::Undelete {
                    filename: filename.to_owned(),
                    channel: name.to_string(),
                };
                Err(
                    Refusal::invalid(format!("{filename} was deleted from {name}."))
                        .advising(undelete),
                )
            }
            _ => Ok(Outcome::Relisted),
        };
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
            Err(Refusal::invalid(message).advising(purge()))
        }
    }
}
