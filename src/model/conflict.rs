//! What to do when a filename arrives in a channel that may already have it.

use serde::{Deserialize, Serialize};

use super::channel::{Channel, OnConflict};
use super::entry::{Entry, State};
use super::refusal::{Cause, Refusal, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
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

impl Outcome {
    pub fn as_str(self) -> &'static str {
        ["new", "identical", "relisted", "skipped", "replaced"][self as usize]
    }
}

const UPLOAD_CURE: &str = "add ?skip_existing=true to the upload URL to keep the first";

impl Refusal {
    /// For a conflict that did not come through an upload URL.
    pub fn with_conflict_cure(self, cure: &str) -> Self {
        Self { message: self.message.replace(UPLOAD_CURE, cure), ..self }
    }
}

/// `existing` is the channel's entry with the same filename and placement.
pub fn decide(existing: Option<&Entry>, sha256: &str, channel: &Channel, skip_existing: bool) -> Result<Outcome> {
    let Some(existing) = existing else { return Ok(Outcome::New) };
    let (name, filename) = (&channel.name, existing.filename.as_str());
    let purge = format!("have an admin run 'wheelyard delete {filename} --channel {name} --purge'");
    if existing.sha256 == sha256 {
        return match existing.state {
            State::Listed => Ok(Outcome::Identical),
            State::Deleted if existing.expired => Err(Refusal::invalid(format!(
                "{filename} was deleted from {name}, too long ago for undelete. Use a new version, or {purge}."
            ))),
            State::Deleted => Err(Refusal::invalid(format!(
                "{filename} was deleted from {name}. Bring it back with 'wheelyard undelete {filename} --channel {name}'."
            ))),
            _ => Ok(Outcome::Relisted),
        };
    }
    match (existing.state, if skip_existing { OnConflict::Skip } else { channel.settings.on_conflict }) {
        (State::Listed, OnConflict::Skip) => Ok(Outcome::Skipped),
        _ if channel.settings.on_conflict == OnConflict::Replace => Ok(Outcome::Replaced),
        (State::Listed, _) => Err(Refusal::new(
            Cause::Conflict,
            format!(
                "File already exists: {filename} in {name} has sha256 {}, and this one has {sha256}. Use a new version, \
                 or {UPLOAD_CURE}.",
                existing.sha256
            ),
        )),
        (state, _) => Err(Refusal::invalid(format!(
            "{filename} was {} from {name}, and its name takes no other bytes. Use a new version, or {purge}.",
            state.as_str()
        ))),
    }
}
