//! From a choice of accelerator, framework, Python, platform, C++ ABI and GPU to a build. Every link has the whole choice.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use model::release::choice::{Machine, preference};
use model::release::entry::Entry;
use model::release::expect::NO_VARIANT;
use wheel::native::{Gpu, Vendor, Verdict};
use wheel::packaging::tags::Interpreter;
use wheel::packaging::variant::{Target, Variant, abi_word};

use crate::visit::{Fields, query_of};
use model::release::binaries::Inspected;

const AXES: [(&str, &str); 6] = [
    ("gpu", "GPU"),
    ("accelerator", "Accelerator"),
    ("framework", "Framework"),
    ("python", "Python"),
    ("platform", "Platform"),
    ("abi", "C++ ABI"),
];
const GPU: usize = 0;
const ACCELERATOR: usize = 1;
const PYTHON: usize = 3;
const PLATFORM: usize = 4;
const ANY: &str = "any";
/// Offered beside stable-ABI wheels, whose tag names only the oldest Python that they serve.
const COMMON_PYTHONS: [&str; 5] = ["cp310", "cp311", "cp312", "cp313", "cp314"];

/// A value for each axis.
type Point = [String; AXES.len()];

pub struct Axis {
    pub name: &'static str,
    pub label: &'static str,
    pub value: String,
    pub options: Vec<Choice>,
}

pub struct Choice {
    pub value: String,
    pub link: String,
    pub has_wheel: bool,
}

pub struct Picker<'a> {
    pub axes: Vec<Axis>,
    pub file: Option<&'a Entry>,
    wanted: Point,
    /// Where there is no file, why.
    pub why_not: String,
    /// Where there is no file: the closest wheels, each with a link.
    pub nearest: Vec<(&'a Entry, String)>,
}

fn point_of(entry: &Entry) -> Point {
    let variant = entry.matrix_variant();
    let tags = entry.filename.tags();
    let word =
        |target: Option<Target>| target.map_or(NO_VARIANT.to_owned(), |target| target.to_string());
    let python = tags
        .and_then(Interpreter::of)
        .map_or(ANY.to_owned(), |python| python.to_string());
    [
        ANY.to_owned(),
        word(variant.accelerator),
        word(variant.framework),
        python,
        tags.map_or(ANY.to_owned(), |tags| tags.platform_family()),
        entry.filename.cxx11_abi().map_or(ANY, abi_word).to_owned(),
    ]
}

/// A wheel with no kernels of its own runs on every GPU that its label allows.
fn runs_on(entry: &Entry, gpu: &str) -> bool {
    let vendor = entry
        .matrix_variant()
        .accelerator
        .as_ref()
        .and_then(Vendor::of);
    gpu.parse::<Gpu>().ok().is_none_or(|gpu| {
        entry.binaries.verdict(gpu) != Verdict::No
            && vendor.is_none_or(|vendor| vendor == gpu.vendor())
    })
}

/// Whether a wheel, whose point is `own`, suits a value on one axis. An empty value has not been chosen, and suits all.
fn serves(entry: &Entry, own: &Point, axis: usize, value: &str) -> bool {
    if axis == GPU {
        return runs_on(entry, value);
    }
    match value.parse::<Interpreter>() {
        Ok(python) if axis == PYTHON => Machine {
            python: Some(python),
            platform: None,
        }
        .objection(&entry.filename, entry.requires_python.as_deref())
        .is_none(),
        _ => value.is_empty() || own[axis] == value || own[axis] == ANY,
    }
}

/// The number of axes on which a wheel does not suit the choice.
fn distance(entry: &Entry, wanted: &Point) -> usize {
    let own = point_of(entry);
    (0..AXES.len())
        .filter(|axis| !serves(entry, &own, *axis, &wanted[*axis]))
        .count()
}

/// The choice, moved as little as it must be for `entry` to serve it.
fn moved_to(entry: &Entry, wanted: &Point) -> Point {
    let own = point_of(entry);
    std::array::from_fn(|axis| {
        let is_kept = !wanted[axis].is_empty() && serves(entry, &own, axis, &wanted[axis]);
        if is_kept {
            wanted[axis].clone()
        } else {
            own[axis].clone()
        }
    })
}

fn link(version: &str, point: &Point) -> String {
    let chosen = AXES
        .iter()
        .zip(point)
        .map(|((name, _), value)| (*name, value.as_str()))
        .filter(|(_, value)| *value != ANY);
    query_of([("version", version)].into_iter().chain(chosen))
}

/// What most people want: Linux before other systems, and CUDA before a plain build before other accelerators.
fn commonness(entry: &Entry) -> impl Ord + use<> {
    let own = point_of(entry);
    let accelerator = entry
        .matrix_variant()
        .accelerator
        .map(|target| target.kind());
    let platform = own[PLATFORM].as_str();
    let is_plain = own[ACCELERATOR] == NO_VARIANT || accelerator == Some("cpu");
    (
        matches!(platform, "linux_x86_64" | ANY),
        platform.starts_with("linux"),
        accelerator == Some("cuda"),
        is_plain,
    )
}

/// The sentence that says why no wheel of the release serves the choice.
fn why_not(release: &[&Entry], wanted: &Point) -> String {
    let wheels = || release.iter().filter(|entry| entry.filename.is_wheel());
    let differs_only_in = |axis: usize| {
        let mut rest = wanted.clone();
        rest[axis].clear();
        wheels().filter(move |entry| distance(entry, &rest) == 0)
    };
    if let Some(reason) = wheels()
        .filter(|entry| distance(entry, wanted) == 0)
        .find_map(|entry| entry.yanked.as_ref())
    {
        return format!(
            "That wheel is yanked{}{reason}.",
            if reason.is_empty() { "" } else { ": " }
        );
    }
    if let Some(why) = wheels()
        .filter(|entry| distance(entry, wanted) == 0)
        .find_map(|entry| entry.withheld.as_ref())
    {
        return format!("That wheel is {why}.");
    }
    let runs_but_for_its_metadata = |entry: &&&Entry| {
        let tags = entry
            .filename
            .tags()
            .zip(wanted[PYTHON].parse::<Interpreter>().ok());
        tags.is_some_and(|(tags, python)| tags.runs_on(&python))
    };
    let required = differs_only_in(PYTHON)
        .find(runs_but_for_its_metadata)
        .and_then(|entry| entry.requires_python.as_ref());
    if let Some(required) = required {
        return format!("That wheel needs Python {required}.");
    }
    if wheels().next().is_none() {
        return "This release is yanked.".to_owned();
    }
    if !wheels().any(|entry| runs_on(entry, &wanted[GPU])) {
        return format!("No build of this release runs on {}.", wanted[GPU]);
    }
    if differs_only_in(GPU).next().is_some() {
        return format!("That wheel does not run on {}.", wanted[GPU]);
    }
    let pythons =
        BTreeSet::from_iter(differs_only_in(PYTHON).map(|entry| point_of(entry)[PYTHON].clone()));
    if !pythons.is_empty() {
        return format!(
            "That is built only for {}.",
            Vec::from_iter(pythons).join(", ")
        );
    }
    format!("No such wheel exists in {}.", release[0].release())
}

/// Each axis's values in their natural order: cu92 before cu118, and cp39 before cp310.
fn values(wheels: &[&Entry]) -> [Vec<String>; AXES.len()] {
    let targets = |axis: fn(Variant) -> Option<Target>| {
        let found: BTreeSet<_> = wheels
            .iter()
            .map(|entry| axis(entry.matrix_variant()))
            .collect();
        found
            .into_iter()
            .map(|target| target.map_or(NO_VARIANT.to_owned(), |target| target.to_string()))
            .collect()
    };
    let tags = || wheels.iter().filter_map(|entry| entry.filename.tags());
    let mut pythons: BTreeSet<Interpreter> = tags().filter_map(Interpreter::of).collect();
    let is_served = |python: &Interpreter| {
        tags().any(|tags| tags.abi.starts_with("abi3") && tags.runs_on(python))
    };
    pythons.extend(
        COMMON_PYTHONS
            .iter()
            .filter_map(|tag| tag.parse().ok())
            .filter(is_served),
    );
    let platforms: BTreeSet<String> = tags().map(|tags| tags.platform_family()).collect();
    let abis: BTreeSet<bool> = wheels
        .iter()
        .filter_map(|entry| entry.filename.cxx11_abi())
        .collect();
    let summaries = || {
        wheels
            .iter()
            .filter_map(|entry| entry.binaries.summary.as_ref())
    };
    let gpus =
        Gpu::common().filter(|gpu| summaries().any(|summary| summary.has_kernels_of(gpu.vendor())));
    [
        [ANY.to_owned()]
            .into_iter()
            .chain(gpus.map(|gpu| gpu.to_string()))
            .collect(),
        targets(|variant| variant.accelerator),
        targets(|variant| variant.framework),
        pythons.iter().map(ToString::to_string).collect(),
        platforms.into_iter().collect(),
        abis.into_iter()
            .map(|abi| abi_word(abi).to_owned())
            .collect(),
    ]
}

fn point_in(fields: &Fields) -> Point {
    AXES.map(|(name, _)| fields.get(name).chars().take(100).collect())
}

/// Looks for the wheels that suit a choice.
struct Finder<'s, 'a> {
    /// The files of the release that is shown.
    release: &'s [&'a Entry],
    /// The choice of an earlier visit, which breaks ties.
    last_choice: Point,
}

impl<'a> Finder<'_, 'a> {
    fn closest(&self, entries: &[&'a Entry], wanted: &Point) -> Option<&'a Entry> {
        let wheels = entries
            .iter()
            .copied()
            .filter(|entry| entry.filename.is_wheel());
        wheels.max_by_key(|entry| {
            let nearness = (
                Reverse(distance(entry, wanted)),
                entry.is_offered(),
                Reverse(distance(entry, &self.last_choice)),
            );
            let is_sound = entry.mismatches().is_empty();
            (
                nearness,
                entry.release(),
                commonness(entry),
                is_sound,
                entry.matrix_variant(),
                preference(&entry.filename),
            )
        })
    }

    /// The release's wheel that is offered and suits the choice on every axis.
    fn exact(&self, wanted: &Point) -> Option<&'a Entry> {
        self.closest(self.release, wanted)
            .filter(|entry| entry.is_offered() && distance(entry, wanted) == 0)
    }

    /// Fills the axes that `wanted` leaves open from the closest wheel.
    fn complete(&self, mut wanted: Point, recent: &[&'a Entry]) -> Point {
        let closest = self
            .closest(self.release, &wanted)
            .or_else(|| self.closest(recent, &wanted));
        let Some(entry) = closest else {
            return wanted;
        };
        let is_all_open = wanted.iter().all(String::is_empty);
        let defaults = if is_all_open {
            moved_to(entry, &self.last_choice)
        } else {
            point_of(entry)
        };
        for (value, default) in wanted.iter_mut().zip(defaults) {
            if value.is_empty() {
                *value = default;
            }
        }
        wanted
    }

    /// The option that changes one axis of `wanted` to `value`.
    fn option(&self, wanted: &Point, axis: usize, value: String) -> Choice {
        let mut point = wanted.clone();
        point[axis] = value.clone();
        // Whoever names a GPU wants the accelerator that runs on it.
        if axis == GPU && self.exact(&point).is_none() {
            let mut open = point.clone();
            open[ACCELERATOR].clear();
            if let Some(entry) = self.exact(&open) {
                point = moved_to(entry, &open);
            }
        }
        Choice {
            link: link(&self.release[0].release().to_string(), &point),
            has_wheel: self.exact(&point).is_some(),
            value,
        }
    }

    /// The axes on which the wheels among `recent` leave something to choose.
    fn axes(&self, wanted: &Point, recent: &[&'a Entry]) -> Vec<Axis> {
        let wheels: Vec<&Entry> = recent
            .iter()
            .copied()
            .filter(|entry| entry.filename.is_wheel())
            .collect();
        let mut axes = Vec::new();
        for (axis, values) in values(&wheels).into_iter().enumerate() {
            if values
                .iter()
                .all(|value| value == NO_VARIANT || value == ANY)
            {
                continue;
            }
            let (name, label) = AXES[axis];
            let options = values
                .into_iter()
                .map(|value| self.option(wanted, axis, value))
                .collect();
            axes.push(Axis {
                name,
                label,
                value: wanted[axis].clone(),
                options,
            });
        }
        axes
    }

    /// The closest usable wheel of all releases, and that of this release, each with the link that picks it.
    fn nearest(&self, wanted: &Point, all: &[&'a Entry]) -> Vec<(&'a Entry, String)> {
        let mut nearest: Vec<(&'a Entry, String)> = Vec::new();
        for entries in [all, self.release] {
            // Anything else can be changed, but nobody swaps their GPU for a wheel.
            let usable: Vec<&'a Entry> = entries
                .iter()
                .copied()
                .filter(|entry| entry.is_offered() && runs_on(entry, &wanted[GPU]))
                .collect();
            if let Some(entry) = self.closest(&usable, wanted) {
                let version = entry.release().to_string();
                nearest.push((entry, link(&version, &moved_to(entry, wanted))));
            }
        }
        nearest.dedup_by_key(|(entry, _)| entry.id);
        nearest
    }
}

impl<'a> Picker<'a> {
    /// `recent` are the files of this release and those just before, whose values are offered too. `all` are those of
    /// every release on the page. What `asked` leaves open is settled by `last_choice`, as far as some wheel fits it.
    pub fn new(
        asked: &Fields,
        last_choice: &Fields,
        release: &[&'a Entry],
        recent: &[&'a Entry],
        all: &[&'a Entry],
    ) -> Self {
        let finder = Finder {
            release,
            last_choice: point_in(last_choice),
        };
        let wanted = finder.complete(point_in(asked), recent);
        let is_source_only = release.iter().all(|entry| !entry.filename.is_wheel());
        let file = if is_source_only {
            release.iter().copied().find(|entry| entry.is_offered())
        } else {
            finder.exact(&wanted)
        };
        Self {
            axes: finder.axes(&wanted, recent),
            file,
            nearest: finder.nearest(&wanted, all),
            why_not: why_not(release, &wanted),
            wanted,
        }
    }

    /// The same choice, in another release.
    pub fn link_in(&self, version: &str) -> String {
        link(version, &self.wanted)
    }

    /// The link that picks `entry`, for this Python if one is given. It keeps as much of the choice as it can.
    pub fn link_to(&self, entry: &Entry, python: Option<&str>) -> String {
        let mut wanted = self.wanted.clone();
        if let Some(python) = python.filter(|python| python.parse::<Interpreter>().is_ok()) {
            wanted[PYTHON] = python.to_owned();
        }
        link(&entry.release().to_string(), &moved_to(entry, &wanted))
    }

    /// Each axis's name and value.
    pub fn choice(&self) -> Vec<(&'static str, &str)> {
        AXES.iter()
            .zip(&self.wanted)
            .map(|((name, _), value)| (*name, value.as_str()))
            .filter(|(_, value)| *value != ANY)
            .collect()
    }
}

/// Whether the visitor has made a choice, and did not only get the first one.
pub fn is_chosen(asked: &Fields) -> bool {
    AXES.iter().any(|(name, _)| asked.given(name).is_some())
}
