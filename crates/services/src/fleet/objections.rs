//! The findings of the kind `policy`: what a channel's rules have against a locked file.

use model::channel::Channel;
use model::lockfile::Locked;
use model::release::policy::{Ban, Treatment};
use model::upstream::advisory::Advisories;
use wheel::native::environment::{Direction, Finding, Kind, Level};
use wheel::packaging::text::ascii_line;

use super::offers::Treated;

const MOST_ADVISORIES_NAMED: usize = 5;

fn finding(level: Level, locked: &Locked, message: String, fix: &str) -> Finding {
    Finding::new(
        Kind::Policy,
        level,
        [locked.project.as_str()],
        message,
        fix.to_owned(),
    )
}

pub fn refused(locked: &Locked, ban: &Ban) -> Finding {
    let message = format!("{locked} is {}.", ban.why.trim_end_matches('.'));
    finding(Level::Error, locked, message, &ban.cure)
        .seen_as("HTTP error 403 while getting it")
        .with_lead(&locked.project, Direction::Either)
}

/// The finding for a file that is refused or yanked.
pub fn of_treatment(locked: &Locked, treatment: &Treatment) -> Option<Finding> {
    if let Some(ban) = treatment.rule() {
        return Some(refused(locked, ban));
    }
    let Treatment::Yanked(yank) = treatment else {
        return None;
    };
    let message = match ascii_line(yank.reason().trim_end_matches('.')) {
        reason if reason.is_empty() => format!("{locked} is yanked."),
        reason => format!("{locked} is yanked: {reason}."),
    };
    Some(finding(
        Level::Warning,
        locked,
        message,
        "Lock another version.",
    ))
}

/// The warning for someone else's file that advisories touch. `home` is the channel that has it.
pub fn of_advisories(
    locked: &Locked,
    treated: &Treated,
    home: &Channel,
    advisories: &Advisories,
) -> Option<Finding> {
    let file = &treated.file;
    let is_third_party = file.is_third_party || (file.is_hosted() && home.settings.no_claim);
    if !is_third_party || treated.treatment.rule().is_some() {
        return None;
    }
    let mut touching: Vec<_> = advisories.of(locked.project.as_str()).iter().collect();
    touching.retain(|advisory| advisory.touches(&file.filename.version));
    touching.dedup_by_key(|advisory| &advisory.id);
    let message = match touching[..] {
        [] => return None,
        [one] if !one.summary.is_empty() => {
            format!(
                "{locked} has the advisory {}: {}.",
                one.id,
                one.summary.trim_end_matches('.')
            )
        }
        _ => {
            let mut ids: Vec<&str> = touching.iter().map(|advisory| &*advisory.id).collect();
            if ids.len() > MOST_ADVISORIES_NAMED {
                ids.truncate(MOST_ADVISORIES_NAMED);
                ids.push("and more");
            }
            format!("{locked} has advisories: {}.", ids.join(", "))
        }
    };
    Some(finding(
        Level::Warning,
        locked,
        message,
        "Lock a version that has none.",
    ))
}

pub fn due_to_be_pruned(locked: &Locked, home: &Channel) -> Finding {
    let message = format!("{locked} is due to be pruned from {}.", home.name);
    finding(
        Level::Warning,
        locked,
        message,
        "Save the environment, which keeps its files, or lock a newer version.",
    )
}
