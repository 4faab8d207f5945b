//! Where a check gets its wheels: from the lock file's own addresses, or from a channel.

use std::fmt::Display;
use std::sync::Arc;

use wheel::native::environment::{Facts, Finding};
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;

use crate::hash::Sha256;
use crate::lockfile::{Locked, LockedFile};

/// A file that a supplier has. `place` is how that finds it again.
#[derive(Clone)]
pub struct Offer<Place> {
    pub filename: Filename,
    pub place: Place,
    pub sha256: Option<Sha256>,
    pub requires_python: Option<String>,
    pub is_yanked: bool,
}

// The futures need to be `Send` only on the server, where the compiler sees that from the supplier's own type.
#[allow(async_fn_in_trait)]
pub trait Supplier {
    type Place;
    type Error;

    /// The facts of a wheel that the lock file lists by its name.
    async fn listed_facts(
        &self,
        locked: &Locked,
        file: &LockedFile,
    ) -> Result<Arc<Facts>, Self::Error>;

    /// The files that a requirement may mean. It is an error if there are none.
    async fn pinned_offers(&self, locked: &Locked) -> Result<Vec<Offer<Self::Place>>, Self::Error>;

    /// The facts of one of those.
    async fn pinned_facts(
        &self,
        locked: &Locked,
        offer: &Offer<Self::Place>,
    ) -> Result<Arc<Facts>, Self::Error>;

    /// A project's files of all versions. It has none where they cannot be had.
    async fn all_offers(&self, project: &ProjectName) -> Vec<Offer<Self::Place>>;

    /// The facts of one of those, which is only tried as a fix.
    async fn trial_facts(&self, offer: &Offer<Self::Place>) -> Option<Arc<Facts>>;

    /// The finding for a package that could not be had, or the error if that ends the whole check.
    fn explain(&self, locked: &Locked, error: Self::Error) -> Result<Finding, Self::Error>;

    /// What its rules have against a file that an installer would take.
    async fn objections(&self, _locked: &Locked, _filename: &Filename) -> Vec<Finding> {
        Vec::new()
    }

    /// Is told of each package that is done with.
    fn note_done(&self, _locked: &Locked) {}
}

/// Those of a project's files that a requirement may mean. The error is a sentence that names `sources`.
pub fn offers_of_pin<Place>(
    mut offers: Vec<Offer<Place>>,
    locked: &Locked,
    sources: &impl Display,
) -> Result<Vec<Offer<Place>>, String> {
    offers.retain(|offer| locked.hashes_of(&offer.filename).is_some());
    if offers.is_empty() {
        return Err(format!("That version is not in {sources}."));
    }
    offers.retain(|offer| Locked::may_have(offer.sha256, &locked.hashes));
    if offers.is_empty() {
        return Err(format!("No file in {sources} has one of its hashes."));
    }
    Ok(offers)
}
