//! The page for another Wheelyard, which works its own views out from it.

use std::collections::HashSet;

use wheel::native::READER_VERSION;

use super::treatment::{BanKind, Omission, Treatment};
use super::{Policy, sort_for_page};
use crate::release::candidate::Candidate;
use crate::release::relayed::Relayed;

impl Policy {
    /// The files of `page`, and two more kinds: those that another view would have under the same name, and the blocked.
    pub fn relayed_page(&self, files: Vec<Candidate>) -> Vec<Candidate> {
        let treatments = self.treat(&files);
        let mut treated: Vec<(Candidate, Treatment)> = files.into_iter().zip(treatments).collect();
        treated.sort_by_key(|(_, treatment)| !treatment.is_on_page());
        let mut places = HashSet::new();
        let mut shown = Vec::new();
        for (mut file, mut treatment) in treated {
            if matches!(
                treatment,
                Treatment::LeftOut(Omission::Contested | Omission::Shadowed)
            ) {
                treatment = self.treat_alone(&file);
            }
            let mut relayed = Relayed {
                placement: file.placement.to_string(),
                ..Relayed::default()
            };
            match &treatment {
                Treatment::Offered => {}
                Treatment::Yanked(yank) => file.show_as_yanked(yank),
                Treatment::Refused(ban) if ban.kind == BanKind::Blocked => {
                    relayed.blocked = Some(ban.why.clone())
                }
                Treatment::Refused(_) | Treatment::LeftOut(_) => continue,
            }
            if let Some(summary) = &file.binaries.summary
                && !file.binaries.is_due
            {
                relayed.facts = Some((READER_VERSION, summary.as_ref().clone()));
            }
            if places.insert((file.link.filename.clone(), relayed.placement.clone())) {
                file.link.relayed = Some(Box::new(relayed));
                shown.push(file);
            }
        }
        sort_for_page(&mut shown);
        shown
    }
}
