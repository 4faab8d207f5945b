//! The files of upstreams that reports can speak of: those whose bytes the server has had.

use boxed::boxed;
use model::refusal::Result;
use model::release::binaries::Inspected;
use model::release::candidate::Candidate;
use model::release::selector::Selector;

use super::Reports;
use crate::index::Reading;
use crate::upstream::Asking;

impl Reports {
    /// Those that a view may offer of the one project that `selector` names, in all its versions. No upstream is asked.
    /// There are none for a pattern, or for someone who reads the channel only because it is public.
    #[boxed]
    pub async fn known_upstream_files(
        &self,
        reading: &Reading,
        selector: &Selector,
    ) -> Result<Vec<Candidate>> {
        let project = selector
            .projects
            .literal()
            .and_then(|name| name.parse().ok());
        let Some(project) = project.filter(|_| reading.is_by_insider()) else {
            return Ok(Vec::new());
        };
        let asked = self
            .index
            .ask_upstreams(reading, &project, Asking::StoredPages)
            .await?;
        let Some(listing) = asked.listing else {
            return Ok(Vec::new());
        };
        self.budget.hold_for_read(listing.memory()).await?;
        let mut files = listing.candidates().await?;
        files.retain(|file| file.file_id.is_some() && file.variant.is_in(&reading.scope.view));
        self.inspector
            .read_now(&mut files, &reading.torches(), |file| file.is_pending())
            .await?;
        Ok(files)
    }
}
