//! How long something that was built from files stays right, beyond what the journal says of its project.

use std::time::Duration;

use model::release::binaries::Inspected;
use model::release::candidate::{Candidate, Presence};
use model::release::policy::{BanKind, Policy};
use model::time::Moment;

use super::reading::Reading;
use model::release::torch::Extension;

/// The journal does not say when a wheel has been read and found sound. So what depends on an unread wheel lasts only this
/// long, and a page of a view with GPUs only a little longer while it has any wheel of an upstream.
const UNREAD_LASTS: Duration = Duration::from_secs(1);
const UPSTREAM_LASTS: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default)]
pub struct Lifetime {
    /// When the cached item goes out of date even if the journal has no event.
    pub until: Option<Moment>,
    /// Whether the item also goes out of date when a torch comes or goes.
    pub depends_on_torch: bool,
}

impl Lifetime {
    pub fn until(until: Option<Moment>) -> Self {
        Self {
            until,
            depends_on_torch: false,
        }
    }

    pub fn end_by(&mut self, moment: Moment) {
        self.until = Some(self.until.map_or(moment, |until| until.min(moment)));
    }

    /// Shortens the lifetime to the first time at which one of `files` may be treated otherwise.
    pub fn take_in(
        &mut self,
        files: &[Candidate],
        reading: &Reading,
        policy: &Policy,
        now: Moment,
    ) {
        let has_gpus = !reading.scope.gpus.is_empty();
        let is_today = reading.past.is_none();
        self.depends_on_torch |= has_gpus;
        for file in files {
            let names_torch = file.variant.framework.is_some()
                || Extension::of(file).is_some_and(|wheel| wheel.names_a_torch());
            let is_checked = file.filename.is_wheel() && (has_gpus || (is_today && names_torch));
            self.depends_on_torch |= is_checked;
            // A hosted wheel's own mismatch is an event in the journal. That is all that a view without GPUs takes from it.
            let is_awaited = if has_gpus || !file.is_hosted() {
                file.is_pending()
            } else {
                file.binaries.torch.is_pending
            };
            let is_undescribed_variant =
                file.filename.pep825_label().is_some() && file.is_pending();
            if (is_checked && is_awaited) || is_undescribed_variant {
                self.end_by(now.plus(UNREAD_LASTS));
            } else if is_checked && has_gpus && !file.is_hosted() {
                self.end_by(now.plus(UPSTREAM_LASTS));
            }
            if let Presence::Lingering(_, until) = file.presence
                && is_today
            {
                self.end_by(until);
            }
            if is_today
                && !file.is_hosted()
                && let Some(BanKind::HeldBack(until)) =
                    policy.treat_alone(file).rule().map(|ban| ban.kind)
            {
                self.end_by(until);
            }
        }
    }
}
