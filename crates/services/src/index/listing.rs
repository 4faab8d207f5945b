//! Which files a view may offer for a project, and where they come from.

use model::refusal::Result;
use model::release::candidate::Candidate;
use model::release::entry::Entry;
use model::simple::ProjectStatus;
use model::time::Moment;
use wheel::packaging::name::ProjectName;

use super::reading::Reading;
use super::upstream::Upstreamed;
use super::{BYTES_PER_FILE, Index};
use crate::inspector::Torches;
use crate::upstream::{Asking, Listing};

/// Where a project's files come from. It is cheap to find, and says what listing them will cost.
pub struct Sources {
    pub hosted_files: u64,
    /// Whether hosted files count at all.
    takes_hosted: bool,
    upstream: Option<Listing>,
    pub good_until: Option<Moment>,
}

impl Sources {
    /// For the proxy, which has no hosted file.
    pub fn of_upstreams(listing: Listing, good_until: Option<Moment>) -> Self {
        Self {
            hosted_files: 0,
            takes_hosted: false,
            upstream: Some(listing),
            good_until,
        }
    }

    pub fn has_upstream(&self) -> bool {
        self.upstream.is_some()
    }

    pub fn memory(&self) -> u64 {
        self.hosted_files * BYTES_PER_FILE + self.upstream.as_ref().map_or(0, Listing::memory)
    }

    /// What its upstream says of the project. That does not hold for a project with files of our own.
    pub fn status(&self) -> Option<ProjectStatus> {
        if self.hosted_files > 0 {
            return None;
        }
        self.upstream.as_ref()?.status().cloned()
    }
}

/// The entries of a view as candidates. The others would only be left out, and there may be many.
pub(crate) fn candidates_in_view(entries: Vec<Entry>, reading: &Reading) -> Vec<Candidate> {
    entries
        .into_iter()
        .filter(|entry| entry.variant.is_in(&reading.scope.view))
        .map(Candidate::hosted)
        .collect()
}

impl Index {
    /// A project with no file for this view gets an empty page: after a 404, installers would try their next index.
    pub(crate) async fn sources(
        &self,
        reading: &Reading,
        project: &ProjectName,
    ) -> Result<Sources> {
        let ids = reading.reach(&self.db.in_memory.channels());
        let on_page = reading.on_page(self.db.clock.now());
        let hosted_files = self
            .db
            .read()
            .await?
            .listings()
            .count_project_entries(&ids, project.as_str(), on_page)
            .await?;
        let Upstreamed {
            listing,
            absence,
            good_until,
            ..
        } = self
            .ask_upstreams(reading, project, Asking::Upstreams)
            .await?;
        let upstream = listing.filter(Listing::has_project);
        if hosted_files == 0 && upstream.is_none() {
            return Err(reading.no_such_project(project, absence));
        }
        Ok(Sources {
            hosted_files,
            takes_hosted: true,
            upstream,
            good_until,
        })
    }

    /// Fills in how wheels link against torch, as far as the view's pages go by that. A view with GPUs goes by its own
    /// torch too. Other pages of the past go by none, so that they do not change when a torch comes.
    pub(crate) async fn fill_in_torch_checks(
        &self,
        files: &mut [Candidate],
        reading: &Reading,
    ) -> Result<()> {
        if !reading.scope.gpus.is_empty() {
            self.inspector
                .check_torch(files, &reading.torches())
                .await?;
        } else if reading.past.is_none() {
            self.inspector
                .check_torch(files, &Torches::of(&reading.channel))
                .await?;
        }
        Ok(())
    }

    /// All that the view may offer of a project, hosted and from upstreams.
    pub(crate) async fn candidates(
        &self,
        reading: &Reading,
        project: &ProjectName,
        sources: Sources,
    ) -> Result<Vec<Candidate>> {
        let ids = reading.reach(&self.db.in_memory.channels());
        let on_page = reading.on_page(self.db.clock.now());
        let mut files = Vec::new();
        if sources.takes_hosted {
            let mut conn = self.db.read().await?;
            let entries = conn
                .listings()
                .project_entries(&ids, project.as_str(), on_page)
                .await?;
            files = candidates_in_view(entries, reading);
        }
        if let Some(listing) = sources.upstream {
            files.extend(listing.candidates().await?);
        }
        self.fill_in_torch_checks(&mut files, reading).await?;
        Ok(files)
    }
}
