//! Which wheels suit a choice.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use model::release::binaries::Inspected;
use model::release::choice::{Machine, preference};
use model::release::entry::Entry;
use services::reports::Objections;
use wheel::native::Gpu;
use wheel::packaging::tags::Interpreter;

use super::point::{ANY, AXES, GPU, PYTHON, Point, commonness, point_of};

pub struct Finder {
    /// What the index says of the wheels, for each GPU that can be chosen.
    pub objections: Objections,
    /// The choice of an earlier visit, which breaks ties.
    pub last_choice: Point,
}

impl Finder {
    /// Why the index does not offer a file for the chosen GPU, in words that follow its name.
    pub fn objection(&self, entry: &Entry, wanted: &Point) -> Option<&str> {
        if ["", ANY].contains(&wanted[GPU].as_str()) {
            return None;
        }
        match wanted[GPU].parse::<Gpu>() {
            Ok(gpu) => self.objections.to(entry, gpu),
            Err(_) => Some("is for no such GPU"),
        }
    }

    /// Whether a wheel, whose point is `own`, suits the choice on one axis.
    fn serves(&self, entry: &Entry, own: &Point, axis: usize, wanted: &Point) -> bool {
        let value = &wanted[axis];
        if axis == GPU {
            return self.objection(entry, wanted).is_none();
        }
        if axis == PYTHON
            && let Ok(python) = value.parse::<Interpreter>()
        {
            let machine = Machine {
                python: Some(python),
                platform: None,
            };
            return machine
                .objection(&entry.filename, entry.requires_python())
                .is_none();
        }
        value.is_empty() || own[axis] == *value || own[axis] == ANY
    }

    /// The number of axes on which a wheel does not suit the choice.
    pub fn distance(&self, entry: &Entry, wanted: &Point) -> usize {
        let own = point_of(entry);
        (0..AXES.len())
            .filter(|axis| !self.serves(entry, &own, *axis, wanted))
            .count()
    }

    /// The choice, moved as little as it must be for `entry` to serve it.
    pub fn moved_to(&self, entry: &Entry, wanted: &Point) -> Point {
        let own = point_of(entry);
        std::array::from_fn(|axis| {
            if !wanted[axis].is_empty() && self.serves(entry, &own, axis, wanted) {
                wanted[axis].clone()
            } else {
                own[axis].clone()
            }
        })
    }

    /// Of one release's files.
    pub fn closest<'a>(&self, entries: &[&'a Entry], wanted: &Point) -> Option<&'a Entry> {
        let wheels = entries.iter().filter(|entry| entry.filename.is_wheel());
        wheels.copied().max_by_key(|entry| {
            let nearness = (
                Reverse(self.distance(entry, wanted)),
                entry.is_offered(),
                Reverse(self.distance(entry, &self.last_choice)),
            );
            let is_sound = entry.mismatches().is_empty();
            (
                nearness,
                commonness(entry),
                is_sound,
                entry.matrix_variant(),
                preference(&entry.filename),
            )
        })
    }

    /// The release's wheel that is offered and suits the choice on every axis.
    pub fn exact<'a>(&self, release: &[&'a Entry], wanted: &Point) -> Option<&'a Entry> {
        self.closest(release, wanted)
            .filter(|entry| entry.is_offered() && self.distance(entry, wanted) == 0)
    }

    /// Fills the axes that `wanted` leaves open: from the last choice as far as the closest wheel fits that, or else from that wheel.
    pub fn complete(&self, release: &[&Entry], mut wanted: Point) -> Point {
        if let Some(entry) = self.closest(release, &wanted) {
            for (value, default) in wanted
                .iter_mut()
                .zip(self.moved_to(entry, &self.last_choice))
            {
                if value.is_empty() {
                    *value = default;
                }
            }
        }
        wanted
    }

    /// The wheels that would suit the choice if `axis` were open.
    fn but_for<'a>(&self, axis: usize, release: &[&'a Entry], wanted: &Point) -> Vec<&'a Entry> {
        let mut rest = wanted.clone();
        rest[axis].clear();
        let mut wheels = release.to_vec();
        wheels.retain(|entry| entry.filename.is_wheel() && self.distance(entry, &rest) == 0);
        wheels
    }

    /// The sentence that says why no file of the release serves the choice.
    pub fn why_not(&self, release: &[&Entry], wanted: &Point) -> String {
        let gpu = &wanted[GPU];
        if gpu != ANY
            && let Err(unknown) = gpu.parse::<Gpu>()
        {
            return unknown.to_string();
        }
        let has_wheels = release.iter().any(|entry| entry.filename.is_wheel());
        let (kind, meant) = if has_wheels {
            ("wheel", self.but_for(GPU, release, wanted))
        } else {
            ("file", release.to_vec())
        };
        for entry in meant {
            match (&entry.yanked, &entry.withheld) {
                (_, Some(why)) => return format!("That {kind} is {why}."),
                (Some(reason), _) if reason.is_empty() => return format!("That {kind} is yanked."),
                (Some(reason), _) => return format!("That {kind} is yanked: {reason}."),
                (None, None) => {}
            }
            if let Some(why) = self.objection(entry, wanted) {
                let runs = |entry: &&Entry| self.objection(entry, wanted).is_none();
                if release.iter().any(runs) {
                    return format!("That {kind} {why}.");
                }
                return format!("No build of this release runs on {gpu}. That {kind} {why}.");
            }
        }
        let of_other_pythons = self.but_for(PYTHON, release, wanted);
        let python = wanted[PYTHON].parse::<Interpreter>().ok();
        for entry in &of_other_pythons {
            if let Some((tags, python)) = entry.filename.tags().zip(python.as_ref())
                && tags.runs_on(python)
                && let Some(required) = &entry.requires_python
            {
                return format!("That wheel needs Python {required}.");
            }
        }
        let python_of = |entry: &&Entry| point_of(entry)[PYTHON].clone();
        let pythons: BTreeSet<String> = of_other_pythons.iter().map(python_of).collect();
        if pythons.is_empty() {
            return format!("No such wheel exists in {}.", release[0].release());
        }
        format!(
            "That is built only for {}.",
            Vec::from_iter(pythons).join(", ")
        )
    }
}
