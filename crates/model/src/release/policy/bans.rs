//! The blocks and rules that keep a file from every installer.

use super::Policy;
use super::treatment::{Ban, BanKind};
use crate::channel::Channel;
use crate::channel::reach::Chain;
use crate::release::candidate::{Candidate, Origin, Presence};

fn blocked(why: String, cure: String) -> Ban {
    Ban {
        kind: BanKind::Blocked,
        why,
        cure,
    }
}

impl Policy {
    /// The first ban that holds for a file which comes through `chain`.
    pub(super) fn ban(&self, file: &Candidate, chain: &Chain) -> Option<Ban> {
        let mut blocks = self.blocks.matching(&file.filename);
        if let Some(block) =
            blocks.find(|block| chain.iter().any(|channel| block.holds_in(channel)))
        {
            return Some(blocked(
                block.describe(),
                "Take another version.".to_owned(),
            ));
        }
        if let Some(ban) = self.ban_as_malware(file, chain.origin()) {
            return Some(ban);
        }
        if file.is_hosted() {
            return None;
        }
        if let Some(why) = file
            .link
            .relayed
            .as_ref()
            .and_then(|relayed| relayed.blocked.as_ref())
        {
            return Some(blocked(
                format!("{why}, at its upstream"),
                "Take another version.".to_owned(),
            ));
        }
        // It may have been blocked there before it was deleted, and its page can no longer say so.
        let is_kept = self.scope.when.is_some()
            || file
                .fetched()
                .is_some_and(|stored| stored.kept_at.is_some());
        if file.link.relayed.is_some() && file.presence == Presence::LeftUpstream && !is_kept {
            return Some(Ban {
                kind: BanKind::Deleted,
                why: "removed from the Wheelyard that it came from".to_owned(),
                cure: "Resolve it again from the index.".to_owned(),
            });
        }
        // Of several cooldowns the longest counts, so those come after all that lasts.
        let rules = chain
            .iter()
            .filter_map(|channel| self.ban_by_rule(file, channel));
        rules.max_by_key(|ban| match ban.kind {
            BanKind::HeldBack(ends_at) => ends_at.0,
            _ => i64::MAX,
        })
    }

    /// The ban for a file that an advisory calls malware, or that its upstream has quarantined.
    /// An allow list names projects, and vouches for no release of theirs. So only an exact rule lets a file past this.
    fn ban_as_malware(&self, file: &Candidate, origin: &Channel) -> Option<Ban> {
        let name = &file.filename;
        let is_third_party = file.is_third_party || (file.is_hosted() && origin.settings.no_claim);
        let advisory = if is_third_party {
            self.advisories.malware(name)
        } else {
            None
        };
        let is_quarantined = matches!(
            file.origin,
            Origin::Upstream {
                is_quarantined: true,
                ..
            }
        );
        if advisory.is_none() && !is_quarantined {
            return None;
        }
        if origin
            .settings
            .allow
            .iter()
            .any(|rule| rule.is_exact() && rule.matches_file(name))
        {
            return None;
        }
        let mut cure = format!(
            "Take another version, or have an admin --allow {}=={}.",
            name.project, name.version
        );
        let Some(advisory) = advisory else {
            return Some(blocked(
                "blocked, since its upstream has quarantined the project".to_owned(),
                cure,
            ));
        };
        if !file.is_hosted() {
            cure.push_str(
                " If the upstream is your company's own, an admin writes own: before it.",
            );
        } else if file.is_third_party {
            cure.push_str(" If the package is your company's own, import it again with --own.");
        }
        Some(blocked(
            format!("blocked as malware by the advisory {}", advisory.id),
            cure,
        ))
    }

    /// One channel's block rules and cooldown, which are for upstreams' files.
    fn ban_by_rule(&self, file: &Candidate, channel: &Channel) -> Option<Ban> {
        let settings = &channel.settings;
        if settings
            .allow
            .iter()
            .any(|rule| rule.matches_file(&file.filename))
        {
            return None;
        }
        let owner = || {
            if channel.name == self.scope.channel {
                String::new()
            } else {
                format!(" of {}", channel.name)
            }
        };
        let cure = || {
            format!(
                "Take another version, or have an admin of {} --allow it.",
                channel.name
            )
        };
        if let Some(rule) = settings
            .block
            .iter()
            .find(|rule| rule.matches_file(&file.filename))
        {
            return Some(blocked(
                format!("blocked by the rule block {rule}{}", owner()),
                cure(),
            ));
        }
        let cooldown = settings.cooldown?;
        let ends_at = file.link.appeared_at().plus(cooldown.0);
        if ends_at <= self.at {
            return None;
        }
        let why = format!(
            "held back by the rule cooldown {cooldown}{} until {}",
            owner(),
            ends_at.in_short()
        );
        Some(Ban {
            kind: BanKind::HeldBack(ends_at),
            why,
            cure: cure(),
        })
    }
}
