//! A channel's quota: the most that its listed files may take together.

use wheel::packaging::text::human_bytes;

use super::Channel;
use crate::refusal::{Cause, Refusal, Result};

impl Channel {
    /// Refuses `more` bytes beside the `listed` ones, if that would pass the quota. What adds nothing always passes.
    pub fn admit_bytes(&self, listed: u64, more: u64) -> Result<()> {
        let Some(quota) = self.settings.quota else {
            return Ok(());
        };
        if more == 0 || listed.saturating_add(more) <= quota.0 {
            return Ok(());
        }
        let message = format!(
            "{} has a quota of {} and lists {}, so {} more do not fit. Delete or prune some of its files, or have an admin raise its quota.",
            self.name,
            human_bytes(quota.0),
            human_bytes(listed),
            human_bytes(more)
        );
        Err(Refusal::new(Cause::TooLarge, message))
    }
}
