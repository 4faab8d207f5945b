//! The journal as people think of it: one item for one action, however many files that touched.

use std::collections::HashMap;
use std::time::Duration;

use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::count;
use wheel::packaging::version::{Version, release_of};

use crate::api::{Activity, Event};

/// Clients send a release file by file, and its wheels are read one by one. So these events belong together when
/// they are of one release and close in time.
const FILE_BY_FILE: [&str; 6] = [
    "publish", "replace", "relist", "skip", "mismatch", "withdraw",
];
/// The longest time over which such events count as one action.
pub const LONGEST_ACTION: Duration = Duration::from_secs(15 * 60);
const RELEASES_NAMED: usize = 3;

/// The file that an event is about.
pub struct EventFile<'a> {
    /// The filename, after its placement if it has one.
    pub label: &'a str,
    pub release: Version,
    /// A reason or the like. It may be empty.
    pub note: &'a str,
}

impl Event {
    /// It is read from the event's words, which is all that those of format 1 have.
    pub fn file(&self) -> Option<EventFile<'_>> {
        let project: ProjectName = self.project.as_deref()?.parse().ok()?;
        let (label, note) = self.detail.split_once(" (").unwrap_or((&self.detail, ""));
        let filename = Filename::parse(label.rsplit('/').next()?, Some(&project)).ok()?;
        Some(EventFile {
            label,
            release: release_of(&filename.version),
            note: note.strip_suffix(')').unwrap_or(note),
        })
    }

    pub fn comes_file_by_file(&self) -> bool {
        FILE_BY_FILE.contains(&self.action.as_str()) && self.source.is_none()
    }

    /// As `kern 1.2.0`.
    fn release(&self) -> Option<String> {
        Some(format!(
            "{} {}",
            self.project.as_ref()?,
            self.file()?.release
        ))
    }

    /// The events of one action on one release have the same.
    pub fn topic(&self) -> String {
        let Some(release) = self.release() else {
            return self.serial.to_string();
        };
        let sender = if self.comes_file_by_file() {
            self.actor.to_string()
        } else {
            self.group.to_string()
        };
        format!(
            "{} {} {release} {sender}",
            self.action,
            self.channel.as_deref().unwrap_or_default()
        )
    }
}

struct Item {
    first: Event,
    last_serial: i64,
    events: usize,
    /// The first few.
    releases: Vec<String>,
    has_more_releases: bool,
    /// The one that all its events have.
    note: Option<String>,
}

/// Takes events in either order, and gives actions in the same.
#[derive(Default)]
pub struct Folder {
    items: Vec<Item>,
    open: HashMap<String, usize>,
}

impl Folder {
    /// False if the event would begin one more action than `most`.
    pub fn add(&mut self, event: Event, most: usize) -> bool {
        let (release, note) = (
            event.release(),
            event.file().map(|file| file.note.to_owned()),
        );
        let key = match &release {
            Some(_) if !event.comes_file_by_file() => {
                format!("{} {} {:?}", event.group, event.action, event.channel)
            }
            _ => event.topic(),
        };
        let is_near = |item: &&mut Item| {
            !event.comes_file_by_file()
                || item
                    .first
                    .at
                    .since(event.at)
                    .max(event.at.since(item.first.at))
                    < LONGEST_ACTION
        };
        if let Some(item) = self
            .open
            .get(&key)
            .map(|at| &mut self.items[*at])
            .filter(is_near)
        {
            (item.events, item.last_serial) = (item.events + 1, event.serial);
            item.note.take_if(|shared| Some(&*shared) != note.as_ref());
            match release.filter(|release| !item.releases.contains(release)) {
                Some(release) if item.releases.len() < RELEASES_NAMED => {
                    item.releases.push(release)
                }
                other => item.has_more_releases |= other.is_some(),
            }
            return true;
        }
        if self.items.len() == most {
            return false;
        }
        self.open.insert(key, self.items.len());
        let (releases, last_serial) = (Vec::from_iter(release), event.serial);
        self.items.push(Item {
            first: event,
            last_serial,
            events: 1,
            releases,
            has_more_releases: false,
            note,
        });
        true
    }

    pub fn finish(self) -> Vec<Activity> {
        self.items.into_iter().map(Item::finish).collect()
    }
}

impl From<Event> for Activity {
    fn from(
        Event {
            serial,
            at,
            actor,
            action,
            channel,
            project,
            detail,
            source,
            ..
        }: Event,
    ) -> Self {
        Self {
            first_serial: serial,
            last_serial: serial,
            events: 1,
            at,
            actor,
            action,
            channel,
            project,
            summary: detail,
            source,
        }
    }
}

impl Item {
    fn finish(mut self) -> Activity {
        let alone = Activity::from(self.first);
        if self.events == 1 {
            return alone;
        }
        self.releases.sort();
        let more = if self.has_more_releases {
            " and more"
        } else {
            ""
        };
        let note = self
            .note
            .filter(|note| !note.is_empty())
            .map(|note| format!(" ({note})"))
            .unwrap_or_default();
        let is_of_project = |name: &String| {
            self.releases
                .iter()
                .all(|one| one.split(' ').next() == Some(name))
        };
        Activity {
            first_serial: alone.first_serial.min(self.last_serial),
            last_serial: alone.last_serial.max(self.last_serial),
            project: alone
                .project
                .filter(|name| !self.has_more_releases && is_of_project(name)),
            events: self.events,
            summary: format!(
                "{}{more}: {}{note}",
                self.releases.join(", "),
                count(self.events, "file")
            ),
            ..alone
        }
    }
}
