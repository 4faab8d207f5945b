//! Whether a fetched file that the page does not have is listed, today or at a past moment.

use model::release::candidate::Presence;
use model::time::Moment;
use store::db::Fetched;

use super::Listing;

fn presence(has_left: bool) -> Presence {
    if has_left {
        Presence::LeftUpstream
    } else {
        Presence::Current
    }
}

impl Listing {
    /// How a fetched file is listed that the page does not have. None if it is not listed.
    pub(super) fn presence_off_page(
        &self,
        file: &Fetched,
        source_then: Option<&str>,
    ) -> Option<Presence> {
        // Only other channels have asked for it.
        file.used_by?;
        match self.supply.at {
            None => self.presence_today(file),
            Some(at) => self.presence_at(file, at, source_then),
        }
    }

    fn presence_today(&self, file: &Fetched) -> Option<Presence> {
        let is_passed_over = self.is_passed_over(&file.source);
        let is_in_use = self.supply.route_of(&file.source).is_some() && !is_passed_over;
        let is_of_page = self
            .found
            .as_ref()
            .is_none_or(|found| found.source == file.source);
        let is_cached = file.size.is_some() && is_in_use && is_of_page;
        if !file.is_kept() && !is_cached {
            return None;
        }
        let was_looked_for = self.was_asked && !is_passed_over;
        Some(presence(file.left_at.is_some() || was_looked_for))
    }

    fn presence_at(
        &self,
        file: &Fetched,
        at: Moment,
        source_then: Option<&str>,
    ) -> Option<Presence> {
        let is_passed_over = self.is_passed_over(&file.source);
        let is_in_use = self.supply.route_of(&file.source).is_some() && !is_passed_over;
        let is_of_other_source = source_then.is_some_and(|source| source != file.source);
        let was_there =
            file.link.appeared_at() <= at && (file.is_kept() || (is_in_use && !is_of_other_source));
        let is_held = file.is_held_at(at) && !is_passed_over;
        if !was_there && !is_held {
            return None;
        }
        let was_dropped = self.supply.asked_then.as_ref().is_some_and(|upstreams| {
            !upstreams.is_empty()
                && upstreams
                    .iter()
                    .all(|upstream| upstream.source != file.source)
        });
        let is_foreign = !is_passed_over && (is_of_other_source || (was_dropped && !is_in_use));
        let had_left = file.left_at.is_some_and(|left| left <= at);
        Some(presence(is_foreign || had_left))
    }

    /// Whether a source has an index for each accelerator, and so is not asked for this view.
    fn is_passed_over(&self, source: &str) -> bool {
        if self.view.accelerator.is_some() {
            return false;
        }
        if let Some(route) = self.supply.route_of(source) {
            return route.upstream.is_by_accelerator();
        }
        let mut asked_then = self.supply.asked_then.iter().flatten();
        asked_then
            .find(|upstream| upstream.source == source)
            .is_some_and(|upstream| upstream.is_by_accelerator)
    }

    /// The upstream that gave the project at the past moment. None for today, and where none is known to have.
    pub(super) fn source_then(&self) -> Option<String> {
        let at = self.supply.at?;
        let sources: Vec<String> = match &self.supply.asked_then {
            Some(upstreams) => upstreams
                .iter()
                .map(|upstream| upstream.source.clone())
                .collect(),
            None => {
                let of_today = self
                    .supply
                    .routes
                    .iter()
                    .map(|route| route.upstream.source());
                let of_files = self.files.iter().map(|(file, _)| file.source.clone());
                of_today.chain(of_files).collect()
            }
        };
        sources.into_iter().find(|source| {
            !self.is_passed_over(source)
                && (self.had_page(source, at) || self.had_files(source, at))
        })
    }

    /// Whether today's page is from this source, which had the project at a past moment already.
    fn had_page(&self, source: &str, at: Moment) -> bool {
        self.found
            .as_ref()
            .is_some_and(|found| found.source == source && found.served_since <= at)
    }

    /// Whether the view had a file from this source at a past moment, which its page then still listed.
    fn had_files(&self, source: &str, at: Moment) -> bool {
        self.files.iter().any(|(file, placement)| {
            file.source == source
                && file.is_held_at(at)
                && !file.had_left_at(at)
                && file
                    .filename()
                    .is_some_and(|name| name.variant().or(placement).is_in(&self.view))
        })
    }
}
