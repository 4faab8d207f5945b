//! Where to go when a release has no wheel for the choice.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use model::refusal::Result;
use model::release::binaries::Inspected;
use model::release::entry::Entry;
use model::release::matrix::releases;
use services::index::Reading;

use super::finder::Finder;
use super::point::{ACCELERATOR, ANY, FRAMEWORK, GPU, Point, changes, link};
use crate::visit::Visit;

const RELEASES_AT_ONCE: usize = 50;
const MOST_RELEASES_READ: usize = 1000;

pub struct Suggestion {
    pub words: String,
    pub label: String,
    pub link: String,
}

/// The best wheel of one release.
struct Found {
    entry: Entry,
    /// The number of axes on which it does not suit the choice.
    distance: usize,
    /// Whether it suits the machine, and differs at most in its accelerator or framework.
    fits_machine: bool,
}

impl Finder {
    /// The closest of a release's wheels that can be installed. Anything else can be changed, but nobody swaps their GPU for a wheel.
    fn closest_usable(&self, release: &[&Entry], wanted: &Point) -> Option<Found> {
        let mut usable = release.to_vec();
        usable.retain(|entry| entry.is_offered() && self.objection(entry, wanted).is_none());
        let mut machine = wanted.clone();
        machine[ACCELERATOR].clear();
        machine[FRAMEWORK].clear();
        let fits_machine =
            |entry: &&Entry| entry.filename.is_wheel() && self.distance(entry, &machine) == 0;
        if usable.iter().any(fits_machine) {
            usable.retain(fits_machine);
        }
        let entry = self.closest(&usable, wanted)?;
        Some(Found {
            distance: self.distance(entry, wanted),
            fits_machine: fits_machine(&entry),
            entry: entry.clone(),
        })
    }

    /// Reads the project from its newest release back, until one has just the wheel that is wanted.
    async fn search(
        &mut self,
        visit: &Visit,
        reading: &Reading,
        members: &BTreeSet<String>,
        wanted: &Point,
        takes_prereleases: bool,
    ) -> Result<Vec<Found>> {
        let reports = &visit.app.reports;
        let gpus = Vec::from_iter(wanted[GPU].parse().ok());
        let mut found: Vec<Found> = Vec::new();
        let mut before = None;
        for _ in 0..MOST_RELEASES_READ / RELEASES_AT_ONCE {
            let mut read = reports
                .releases(reading, members, before.as_ref(), (RELEASES_AT_ONCE, 0))
                .await?;
            reports.add_torch_checks(reading, &mut read.entries).await?;
            reports.note_gone(reading, &mut read.entries).await?;
            let entries = Vec::from_iter(&read.entries);
            reports
                .add_objections(&mut self.objections, reading, &gpus, &entries, &[])
                .await?;
            for release in releases(&read.entries).iter().rev() {
                before = Some(release[0].release());
                found.extend(self.closest_usable(release, wanted));
            }
            let is_perfect =
                |one: &Found| one.distance == 0 && (takes_prereleases || is_final(one));
            if !read.has_older || found.iter().any(is_perfect) {
                break;
            }
        }
        Ok(found)
    }

    /// The newest wheel for the chosen GPU, the closest of all releases, and the closest of this one.
    pub async fn suggestions(
        &mut self,
        visit: &Visit,
        reading: &Reading,
        members: &BTreeSet<String>,
        release: &[&Entry],
        wanted: &Point,
    ) -> Result<Vec<Suggestion>> {
        let takes_prereleases = release[0].release().any_prerelease();
        let mut found = self
            .search(visit, reading, members, wanted, takes_prereleases)
            .await?;
        // Installers take a pre-release only if there is nothing else.
        found.sort_by_key(|one| Reverse(takes_prereleases || is_final(one)));
        let in_this_release = self.closest_usable(release, wanted);
        let has_gpu = wanted[GPU] != ANY;
        let candidates = [
            (
                "Nearest",
                found.iter().find(|one| has_gpu && one.fits_machine),
            ),
            (
                "Closest to your choice",
                found.iter().min_by_key(|one| one.distance),
            ),
            ("In this release", in_this_release.as_ref()),
        ];
        let mut suggestions: Vec<Suggestion> = Vec::new();
        for (words, one) in candidates {
            let Some(Found { entry, .. }) = one else {
                continue;
            };
            if suggestions.iter().any(|known| known.label == entry.label()) {
                continue;
            }
            let point = self.moved_to(entry, wanted);
            suggestions.push(Suggestion {
                words: if suggestions.is_empty() {
                    "Nearest"
                } else {
                    words
                }
                .to_owned(),
                label: entry.label(),
                link: link(
                    &entry.release().to_string(),
                    &point,
                    &changes(wanted, &point),
                ),
            });
        }
        Ok(suggestions)
    }
}

fn is_final(found: &Found) -> bool {
    !found.entry.release().any_prerelease()
}
