//! What a page's links take over from its earlier ones: their keys, and when they were first seen.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use model::hash::Sha256;
use model::release::link::Link;
use model::time::{DAY, Moment};
use store::db::Fetched;
use wheel::packaging::filename::Filename;

use super::packing::{pack, unpack};

/// How long a link that has left its page is remembered. Nightlies leave by the thousand, and for good.
const DEPARTED_STAY: Duration = Duration::from_secs(30 * DAY.as_secs());
const MOST_DEPARTED: usize = 50_000;

/// The page as it was stored before, and this fetch.
pub struct Earlier {
    pub links: Vec<u8>,
    pub departed: Vec<u8>,
    pub now: Moment,
    /// The index and its accelerator, if its upstream has an index for each.
    pub one_of_several: Option<(Url, Option<String>)>,
}

#[derive(Serialize, Deserialize)]
struct Departed {
    link: Link,
    at: Moment,
}

/// A page's links as they are to be stored.
pub struct Update {
    /// The links, packed. Empty where the upstream lacks the project.
    pub links: Vec<u8>,
    pub departed: Vec<u8>,
    pub names: Names,
    /// When its new links count as first seen.
    pub at: Moment,
}

/// The filenames that a page has, each with its hashes, and those that it had before.
pub struct Names {
    now: HashMap<String, Vec<Option<Sha256>>>,
    /// The earlier filenames. None where the page has all of its upstream's files of the project.
    before: Option<HashSet<String>>,
}

impl Names {
    /// Whether a fetched file has left its upstream. None if this page cannot tell.
    pub fn has_left(&self, file: &Fetched) -> Option<bool> {
        let name = &file.link.filename;
        if let Some(listed) = self.now.get(name)
            && listed
                .iter()
                .any(|hash| hash.is_none_or(|sha256| sha256 == file.sha256))
        {
            return Some(false);
        }
        match &self.before {
            // It may be on the page of another accelerator.
            Some(before) if !before.contains(name) => None,
            _ => Some(true),
        }
    }
}

/// Whether two links of one name are for the same bytes, as far as their hashes say.
fn is_same_file(old: &Link, new: &Link) -> bool {
    if old.sha256 != new.sha256 {
        return false;
    }
    // A link that only gains its first hash is still for the same file.
    new.sha256.is_some() || old.other_hashes.is_empty() || old.other_hashes == new.other_hashes
}

fn is_rebuilt(old: &Link, new: &Link) -> bool {
    match (old.sha256, new.sha256) {
        (Some(old), Some(new)) => old != new,
        (None, None) => !is_same_file(old, new) && new.has_hash(),
        _ => false,
    }
}

impl Earlier {
    /// What is to be stored for a page with these `links`, which are None where the upstream lacks the project. Blocks the thread.
    pub fn update(&self, mut links: Option<Vec<Link>>) -> std::io::Result<Update> {
        let listed: Vec<Link> = unpack(&self.links).unwrap_or_default();
        let mut departed: Vec<Departed> = unpack(&self.departed).unwrap_or_default();
        let all_earlier = departed
            .iter()
            .map(|departed| &departed.link)
            .chain(&listed);
        let by_name: HashMap<(&str, &str), &Link> = all_earlier
            .map(|link| (link.place_on_page(), link))
            .collect();
        for link in links.iter_mut().flatten() {
            let old = by_name.get(&link.place_on_page()).copied();
            self.take_over(link, old);
        }

        let mut now: HashMap<String, Vec<Option<Sha256>>> = HashMap::new();
        for link in links.iter().flatten() {
            now.entry(link.filename.clone())
                .or_default()
                .push(link.sha256);
        }
        let names = Names {
            now,
            before: self
                .one_of_several
                .as_ref()
                .map(|_| listed.iter().map(|link| link.filename.clone()).collect()),
        };
        departed.extend(
            listed
                .into_iter()
                .map(|link| Departed { link, at: self.now }),
        );
        departed.retain(|one| {
            !names.now.contains_key(&one.link.filename) && self.now.since(one.at) < DEPARTED_STAY
        });
        departed.drain(..departed.len().saturating_sub(MOST_DEPARTED));

        let mut update = Update {
            links: Vec::new(),
            departed: Vec::new(),
            names,
            at: self.now,
        };
        if let Some(links) = links {
            update.links = pack(&links)?;
        }
        if !departed.is_empty() {
            update.departed = pack(&departed)?;
        }
        Ok(update)
    }

    /// A file holds on to its key, and to the time at which it was first seen, wherever its link has moved.
    fn take_over(&self, link: &mut Link, old: Option<&Link>) {
        link.seen_for = self
            .one_of_several
            .as_ref()
            .and_then(|(_, accelerator)| accelerator.clone());
        let has_time = link.uploaded_at().is_some();
        match old {
            Some(old) if is_same_file(old, link) => {
                link.key = Some(old.key());
                link.first_seen = match (has_time, old.uploaded_at()) {
                    (true, Some(_)) => old.first_seen,
                    (true, None) => None,
                    (false, _) => old.uploaded_at().max(old.first_seen),
                };
            }
            _ => {
                link.key = Some(self.new_key(link));
                // One that only gains its first hash keeps its age, or a cooldown would break the lock files that have it.
                if let Some(old) = old.filter(|old| !old.has_hash() && !has_time) {
                    link.first_seen = old.uploaded_at().max(old.first_seen);
                } else if !has_time || old.is_some_and(|old| is_rebuilt(old, link)) {
                    link.first_seen = Some(self.now);
                }
            }
        }
    }

    fn new_key(&self, link: &Link) -> String {
        let is_labelled = || {
            link.filename
                .parse::<Filename>()
                .is_ok_and(|name| name.variant().accelerator.is_some())
        };
        match &self.one_of_several {
            Some((index, _)) if !link.has_hash() && !is_labelled() => link.key_by_index(index),
            _ => link.key_by_content(),
        }
    }
}
