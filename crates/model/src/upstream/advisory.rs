//! Security advisories in OSV's format, and the versions that each touches.

use std::collections::HashMap;
use std::io::{BufReader, Read};

use serde::Deserialize;

use wheel::packaging::filename::Filename;
use wheel::packaging::name::normalize;
use wheel::packaging::text::ascii_line;
use wheel::packaging::text::without_bom;
use wheel::packaging::version;
use wheel::packaging::version::{Version, pin_matches};

const MOST_ID_CHARS: usize = 64;
const MOST_SUMMARY_CHARS: usize = 160;

#[derive(Deserialize)]
struct Record {
    id: String,
    summary: Option<String>,
    withdrawn: Option<String>,
    affected: Option<Vec<Affected>>,
}

#[derive(Deserialize)]
struct Affected {
    package: Option<Package>,
    versions: Option<Vec<String>>,
    ranges: Option<Vec<Range>>,
}

#[derive(Deserialize)]
struct Package {
    ecosystem: String,
    name: String,
}

#[derive(Deserialize)]
struct Range {
    #[serde(rename = "type")]
    kind: String,
    events: Vec<Event>,
}

#[derive(Deserialize)]
struct Event {
    introduced: Option<String>,
    fixed: Option<String>,
    last_affected: Option<String>,
}

/// What an event of a range says. Of those at one version, the later kinds overrule the earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Fixed,
    Introduced,
    LastAffected,
}

/// A range's events, oldest version first. None is the time before any version.
type Timeline = Box<[(Option<Version>, Turn)]>;

/// What one record says of one project.
pub struct Advisory {
    pub id: Box<str>,
    pub summary: Box<str>,
    /// The versions that it names, with spaces between them: a feed names about a million, and few are ever looked at.
    versions: Box<str>,
    ranges: Box<[Timeline]>,
}

#[derive(Default)]
pub struct Advisories {
    by_project: HashMap<Box<str>, Vec<Advisory>>,
    pub records: u64,
    names_pypi: bool,
    names_other_ecosystems: bool,
    /// About how much memory they take.
    pub bytes: u64,
}

/// An event as a point of a timeline. None for an end that cannot be read.
fn turn_of(event: &Event) -> Option<(Option<Version>, Turn)> {
    if let Some(first) = &event.introduced {
        if first == "0" {
            return Some((None, Turn::Introduced));
        }
        // A beginning that cannot be read is taken for the earliest, so that no affected version is missed.
        return Some((version::parse(first).ok(), Turn::Introduced));
    }
    let (end, turn) = match &event.fixed {
        Some(fixed) => (fixed, Turn::Fixed),
        None => (event.last_affected.as_ref()?, Turn::LastAffected),
    };
    let end = version::parse(end).ok()?;
    Some((Some(end), turn))
}

fn timeline(range: &Range) -> Timeline {
    let mut turns: Vec<_> = range.events.iter().filter_map(turn_of).collect();
    turns.sort();
    turns.into()
}

fn is_within(timeline: &Timeline, version: &Version) -> bool {
    let has_passed = |(at, turn): &&(Option<Version>, Turn)| match turn {
        Turn::LastAffected => at.as_ref() < Some(version),
        _ => at.as_ref() <= Some(version),
    };
    timeline
        .iter()
        .rfind(has_passed)
        .is_some_and(|(_, turn)| *turn == Turn::Introduced)
}

impl Advisory {
    pub fn is_malware(&self) -> bool {
        self.id.starts_with("MAL-")
    }

    pub fn touches(&self, version: &Version) -> bool {
        let unlabelled = version.clone().without_local();
        let mut listed = self
            .versions
            .split(' ')
            .filter_map(|text| version::parse(text).ok());
        self.ranges
            .iter()
            .any(|timeline| is_within(timeline, &unlabelled))
            || listed.any(|listed| pin_matches(&listed, version))
    }

    fn bytes(&self) -> usize {
        let turns: usize = self
            .ranges
            .iter()
            .map(|timeline| 2 * size_of_val(&**timeline) + 16)
            .sum();
        2 * size_of::<Self>() + self.id.len() + self.summary.len() + self.versions.len() + turns
    }
}

impl Advisories {
    /// OSV has an export for each ecosystem, and all are named `all.zip`.
    pub fn are_of_another_ecosystem(&self) -> bool {
        self.names_other_ecosystems && !self.names_pypi
    }

    /// Adds a record, and gives whether `json` was one. One that is withdrawn, or for another ecosystem, is a record and adds nothing.
    pub fn add(&mut self, json: &[u8]) -> bool {
        serde_json::from_slice(without_bom(json))
            .map(|record| self.add_record(record))
            .is_ok()
    }

    /// As `add`, for a record that is too large to hold: `start` is followed by what `rest` gives.
    pub fn add_long(&mut self, start: &[u8], rest: impl Read) -> bool {
        let json = BufReader::new(without_bom(start).chain(rest));
        serde_json::from_reader(json)
            .map(|record| self.add_record(record))
            .is_ok()
    }

    fn add_record(&mut self, record: Record) {
        self.records += 1;
        let start =
            |text: &str, most| ascii_line(&text.chars().take(most).collect::<String>()).into();
        for affected in record.affected.into_iter().flatten() {
            let Some(package) = affected.package else {
                continue;
            };
            let is_of_pypi = package.ecosystem == "PyPI";
            self.names_pypi |= is_of_pypi;
            self.names_other_ecosystems |= !is_of_pypi;
            if !is_of_pypi || record.withdrawn.is_some() {
                continue;
            }
            let ranges = affected
                .ranges
                .iter()
                .flatten()
                .filter(|range| range.kind != "GIT");
            let advisory = Advisory {
                id: start(&record.id, MOST_ID_CHARS),
                summary: start(
                    record.summary.as_deref().unwrap_or_default(),
                    MOST_SUMMARY_CHARS,
                ),
                versions: affected.versions.unwrap_or_default().join(" ").into(),
                ranges: ranges.map(timeline).collect(),
            };
            self.bytes += (advisory.bytes() + package.name.len()) as u64;
            self.by_project
                .entry(normalize(&package.name).into())
                .or_insert_with(|| Vec::with_capacity(1))
                .push(advisory);
        }
    }

    pub fn of(&self, project: &str) -> &[Advisory] {
        self.by_project.get(project).map_or(&[], Vec::as_slice)
    }

    pub fn malware(&self, file: &Filename) -> Option<&Advisory> {
        self.of(file.project.as_str())
            .iter()
            .find(|advisory| advisory.is_malware() && advisory.touches(&file.version))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn a_range_holds_what_lies_between_its_ends(first in 0..9u8, length in 1..9u8, asked in 0..20u8, is_closed: bool, is_reversed: bool) {
            let (last, end) = (first + length, if is_closed { "last_affected" } else { "fixed" });
            let mut events = [json!({ "introduced": first.to_string() }), json!({ end: format!("{last}.0") })];
            events.rotate_left(is_reversed.into());
            let affected = json!({ "package": { "ecosystem": "PyPI", "name": "K_x" }, "ranges": [{ "type": "ECOSYSTEM", "events": events }] });
            let (mut advisories, record) = (Advisories::default(), json!({ "id": "MAL-1", "affected": [affected] }));
            prop_assert!(advisories.add(record.to_string().as_bytes()));
            let file = format!("k_x-{asked}+cpu-py3-none-any.whl").parse().unwrap();
            prop_assert_eq!(advisories.malware(&file).is_some(), (first..last + u8::from(is_closed)).contains(&asked));
        }
    }
}
