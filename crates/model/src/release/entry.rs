//! A file's place in a channel.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use wheel::packaging::filename::Filename;
use wheel::packaging::variant::Variant;

use super::binaries::{Binaries, Inspected};
use crate::access::actor::Actor;
use crate::hash::Sha256;
use crate::time::Moment;

/// How many hex digits of the SHA-256 a file's URL carries.
const URL_HASH_LENGTH: usize = 16;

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
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Listed,
    Deleted,
    Pruned,
    Replaced,
    /// Gone from the watched folder that it came from.
    Withdrawn,
    /// Unlisted by a rollback, or by the undo of its promotion.
    Reverted,
    /// Both replaced and deleted. Outside the server it is called deleted.
    #[serde(skip)]
    Discarded,
}

impl State {
    pub fn is_deleted(self) -> bool {
        matches!(self, Self::Deleted | Self::Discarded)
    }

    /// Whether a file in this state stays on the pages as yanked, for its grace period.
    pub fn lingers(self) -> bool {
        matches!(self, Self::Pruned | Self::Reverted)
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub id: i64,
    pub channel_id: i64,
    pub file_id: i64,
    pub filename: Filename,
    pub display_name: String,
    pub sha256: Sha256,
    pub size: u64,
    pub metadata_sha256: Sha256,
    pub requires_python: Option<String>,
    pub lacks_local_version: bool,
    /// The view's value on each axis that the filename leaves open.
    pub placement: Variant,
    /// From the filename and the placement.
    pub variant: Variant,
    pub state: State,
    /// The grace period is over: the row only keeps the filename from being used again.
    pub expired: bool,
    /// The reason, which may be empty.
    pub yanked: Option<String>,
    pub pinned: bool,
    /// When the file was first published. Promotion keeps it, so date cut-offs agree across channels.
    pub uploaded_at: Moment,
    pub added_at: Moment,
    pub added_by: Actor,
    pub removed_at: Option<Moment>,
    /// Until when a pruned or reverted file stays on the pages, as yanked.
    pub shown_until: Moment,
    /// Whether it stays on the pages in that way, at the moment that is being read.
    pub lingers: bool,
    /// Whether it came by an import from somebody else's index, so malware records apply to it.
    pub is_third_party: bool,
    /// Why the pages of the channel that is being read do not offer it, yanks apart. `Policy` fills this in, where it is needed.
    pub withheld: Option<String>,
    pub binaries: Binaries,
}

/// Tells a file from the others of its release, in few enough digits for a link.
pub fn file_key(label: &str, sha256: Sha256) -> String {
    Sha256::of(format!("{label} {sha256}")).first_digits(10)
}

impl Entry {
    pub fn is_listed(&self) -> bool {
        self.state == State::Listed
    }

    /// Whether its filename is taken by this entry. One entry of a channel and placement holds a filename, listed or not.
    pub fn holds_name(&self) -> bool {
        !matches!(self.state, State::Replaced | State::Discarded)
    }

    pub fn is_deleted(&self) -> bool {
        self.state.is_deleted()
    }

    /// Marks it as deleted. The grace period starts anew: a snapshot may have kept the file past an earlier one.
    pub fn delete(&mut self, now: Moment) {
        if !self.is_deleted() {
            self.state = if self.holds_name() {
                State::Deleted
            } else {
                State::Discarded
            };
            if !self.expired || self.removed_at.is_none() {
                self.removed_at = Some(now);
            }
        }
    }

    /// Whether it was unlisted longer ago than the grace period. Collection may not have noticed yet.
    pub fn is_past(&self, grace: Duration, now: Moment) -> bool {
        self.expired || self.end_of_grace(grace).is_some_and(|end| end <= now)
    }

    /// When its grace period ends, or `None` while it is listed.
    /// A file that is on a page can be downloaded, even if the grace period has become shorter.
    pub fn end_of_grace(&self, grace: Duration) -> Option<Moment> {
        let end = self.removed_at?.plus(grace);
        Some(if self.state.lingers() {
            end.max(self.shown_until)
        } else {
            end
        })
    }

    /// Starts the grace period, unless it has begun.
    pub fn unlist(&mut self, state: State, now: Moment) {
        self.state = state;
        self.removed_at.get_or_insert(now);
    }

    /// Starts a grace period, during which it stays on the pages as yanked. `state` is pruned or reverted.
    pub fn linger(&mut self, state: State, grace: Duration, now: Moment) {
        self.state = state;
        self.removed_at = Some(now);
        self.shown_until = now.plus(grace);
    }

    pub fn lingers_at(&self, now: Moment) -> bool {
        self.state.lingers() && !self.expired && now < self.shown_until
    }

    pub fn relist(&mut self, now: Moment) {
        self.lingers = false;
        self.state = State::Listed;
        self.expired = false;
        self.removed_at = None;
        self.added_at = now;
    }

    /// Makes `sender` the sender of a watched folder's file, and returns whether that changed anything.
    /// The file then stays listed when it leaves the folder.
    pub fn pass_to(&mut self, sender: &Actor) -> bool {
        let passes = self.added_by.is_watched_folder() && !sender.is_watched_folder();
        if passes {
            self.added_by = sender.clone();
        }
        passes
    }

    /// The start of its hash, as its URL carries it.
    pub fn url_hash(&self) -> String {
        self.sha256.first_digits(URL_HASH_LENGTH)
    }

    /// The path below the channel's URL.
    pub fn path(&self) -> String {
        format!(
            "+files/{}/{}",
            self.url_hash(),
            self.filename.as_str().replace('+', "%2B")
        )
    }

    pub fn key(&self) -> String {
        file_key(&self.label(), self.sha256)
    }

    /// Its cell of the matrix. Files with the same cell are builds of the same thing.
    pub fn cell(&self) -> impl Ord + '_ {
        let name = &self.filename;
        (
            &name.project,
            &self.variant,
            name.cxx11_abi(),
            name.tags(),
            name.pep825_label(),
        )
    }

    /// A listed file, named as `label` shows it.
    #[cfg(test)]
    pub fn sample(id: i64, label: &str) -> Self {
        let (placement, filename) = label.rsplit_once('/').unwrap_or(("", label));
        let filename: Filename = filename.parse().unwrap();
        let placement = Variant::from_words(placement).unwrap();
        Self {
            id,
            channel_id: 1,
            file_id: id,
            display_name: filename.project.to_string(),
            sha256: Sha256::of(id.to_le_bytes()),
            size: 1,
            metadata_sha256: Sha256::of(""),
            requires_python: None,
            lacks_local_version: false,
            variant: filename.variant().or(&placement),
            filename,
            placement,
            state: State::Listed,
            expired: false,
            yanked: None,
            pinned: false,
            uploaded_at: Moment(id),
            added_at: Moment(id),
            added_by: Actor::Anonymous,
            removed_at: None,
            shown_until: Moment::default(),
            lingers: false,
            is_third_party: false,
            withheld: None,
            binaries: Binaries::default(),
        }
    }
}

impl Inspected for Entry {
    fn placement(&self) -> &Variant {
        &self.placement
    }

    fn requires_python(&self) -> Option<&str> {
        self.requires_python.as_deref()
    }

    fn uploaded_at(&self) -> Moment {
        self.uploaded_at
    }

    fn is_offered(&self) -> bool {
        self.is_listed() && self.yanked.is_none() && self.withheld.is_none()
    }

    fn filename(&self) -> &Filename {
        &self.filename
    }

    fn variant(&self) -> &Variant {
        &self.variant
    }

    fn file_id(&self) -> Option<i64> {
        Some(self.file_id)
    }

    fn binaries(&self) -> &Binaries {
        &self.binaries
    }

    fn binaries_mut(&mut self) -> &mut Binaries {
        &mut self.binaries
    }
}
