//! The journal as people think of it: one item for one action, however many files that touched.

use std::collections::HashMap;
use std::time::Duration;

use wheel::packaging::text::count;

use crate::api::{Activity, Event};

/// Clients send a release file by file, and its wheels are read one by one. So these events belong together when
/// they are of one release and close in time.
const FILE_BY_FILE: [&str; 6] = [
    "publish", "replace", "relist", "skip", "mismatch", "withdraw",
];
/// The longest time over which such events count as one action.
pub const LONGEST_ACTION: Duration = Duration::from_secs(15 * 60);
const RELEASES_NAMED: usize = 3;

impl Event {
    /// Whether each file of this action has a transaction of its own.
    pub fn comes_file_by_file(&self) -> bool {
        FILE_BY_FILE.contains(&self.action.as_str()) && self.source.is_none()
    }

    /// The project and release of the event's file, as `kern 1.2.0`.
    fn release(&self) -> Option<String> {
        let project = self.project.as_ref()?;
        let file = self.file.as_ref()?;
        Some(format!("{project} {}", file.release))
    }

    /// A key that the events of one action on one release share.
    pub fn topic(&self) -> String {
        let Some(release) = self.release() else {
            // An event that is about no release stands alone.
            return self.serial.to_string();
        };
        // `group` is the number of the action, which all its events share.
        let origin = if self.comes_file_by_file() {
            self.actor.to_string()
        } else {
            self.group.to_string()
        };
        format!(
            "{} {} {release} {origin}",
            self.action,
            self.channel.as_deref().unwrap_or_default()
        )
    }
}

/// The events of one action that have been seen so far.
struct Item {
    first: Event,
    last_serial: i64,
    events: usize,
    /// The first few releases that they touch.
    releases: Vec<String>,
    has_more_releases: bool,
    /// The note that all of them have, if there is one.
    note: Option<String>,
}

/// Folds events into actions. It takes them oldest or newest first, and keeps that order.
#[derive(Default)]
pub struct Folder {
    items: Vec<Item>,
    /// For each key, the index of the item that more events may join.
    open: HashMap<String, usize>,
}

impl Folder {
    /// Adds an event to its action. Returns false, and adds nothing, if that would make more than `most` actions.
    pub fn add(&mut self, event: Event, most: usize) -> bool {
        let key = if event.file.is_some() && !event.comes_file_by_file() {
            format!("{} {} {:?}", event.group, event.action, event.channel)
        } else {
            event.topic()
        };
        if let Some(&index) = self.open.get(&key)
            && self.items[index].is_in_time(&event)
        {
            self.items[index].add(&event);
            return true;
        }
        if self.items.len() == most {
            return false;
        }
        self.open.insert(key, self.items.len());
        self.items.push(Item::new(event));
        true
    }

    pub fn finish(self) -> Vec<Activity> {
        self.items.into_iter().map(Item::finish).collect()
    }
}

impl From<Event> for Activity {
    fn from(event: Event) -> Self {
        Self {
            first_serial: event.serial,
            last_serial: event.serial,
            events: 1,
            group: event.group,
            has_undo: event.has_undo,
            at: event.at,
            actor: event.actor,
            action: event.action,
            channel: event.channel,
            project: event.project,
            version: event.file.map(|file| file.release.to_string()),
            summary: event.detail,
            source: event.source,
        }
    }
}

impl Item {
    fn new(first: Event) -> Self {
        Self {
            last_serial: first.serial,
            events: 1,
            releases: Vec::from_iter(first.release()),
            has_more_releases: false,
            note: first.file.as_ref().map(|file| file.note.clone()),
            first,
        }
    }

    /// Whether an event is close enough in time to be part of this action.
    fn is_in_time(&self, event: &Event) -> bool {
        let gap = self
            .first
            .at
            .since(event.at)
            .max(event.at.since(self.first.at));
        !event.comes_file_by_file() || gap < LONGEST_ACTION
    }

    fn add(&mut self, event: &Event) {
        self.events += 1;
        self.last_serial = event.serial;
        if self.note.as_ref() != event.file.as_ref().map(|file| &file.note) {
            self.note = None;
        }
        if let Some(release) = event.release()
            && !self.releases.contains(&release)
        {
            if self.releases.len() < RELEASES_NAMED {
                self.releases.push(release);
            } else {
                self.has_more_releases = true;
            }
        }
    }

    /// The action in words, as `kern 1.2.0: 4 files (a reason)`.
    fn summary(&self) -> String {
        let mut summary = self.releases.join(", ");
        if self.has_more_releases {
            summary.push_str(" and more");
        }
        summary.push_str(&format!(": {}", count(self.events, "file")));
        if let Some(note) = &self.note
            && !note.is_empty()
        {
            summary.push_str(&format!(" ({note})"));
        }
        summary
    }

    fn is_of_one_project(&self) -> bool {
        let project = self.first.project.as_deref();
        !self.has_more_releases
            && self
                .releases
                .iter()
                .all(|release| release.split(' ').next() == project)
    }

    fn finish(mut self) -> Activity {
        if self.events == 1 {
            return Activity::from(self.first);
        }
        self.releases.sort();
        let summary = self.summary();
        if !self.is_of_one_project() {
            self.first.project = None;
        }
        if self.releases.len() > 1 {
            self.first.file = None;
        }
        let first = Activity::from(self.first);
        Activity {
            first_serial: first.first_serial.min(self.last_serial),
            last_serial: first.last_serial.max(self.last_serial),
            events: self.events,
            summary,
            ..first
        }
    }
}
