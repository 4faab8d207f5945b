//! A choice as a point: one value on each axis.

use std::collections::BTreeSet;

use model::release::binaries::Inspected;
use model::release::entry::Entry;
use model::release::expect::NO_VARIANT;
use wheel::native::Gpu;
use wheel::packaging::tags::Interpreter;
use wheel::packaging::variant::{Target, Variant, abi_word};

use crate::visit::{Fields, query_of};

pub const AXES: [(&str, &str); 6] = [
    ("gpu", "GPU"),
    ("accelerator", "Accelerator"),
    ("framework", "Framework"),
    ("python", "Python"),
    ("platform", "Platform"),
    ("abi", "C++ ABI"),
];
pub const GPU: usize = 0;
pub const ACCELERATOR: usize = 1;
pub const FRAMEWORK: usize = 2;
pub const PYTHON: usize = 3;
pub const PLATFORM: usize = 4;
pub const ANY: &str = "any";
/// Offered beside stable-ABI wheels, whose tag names only the oldest Python that they serve.
const COMMON_PYTHONS: [&str; 5] = ["cp310", "cp311", "cp312", "cp313", "cp314"];

/// The parameter by which a link names the axes that it has changed unasked.
pub const MOVED: &str = "moved";

/// A value for each axis. An empty one has not been chosen.
pub type Point = [String; AXES.len()];

pub fn point_of(entry: &Entry) -> Point {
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

/// The link to a choice. It always names the GPU, or a remembered one would take its place.
pub fn link(version: &str, point: &Point, moved: &[usize]) -> String {
    let moved: Vec<&str> = moved.iter().map(|axis| AXES[*axis].0).collect();
    let moved = moved.join(".");
    let mut pairs = vec![("version", version)];
    for (axis, value) in point.iter().enumerate() {
        if value != ANY || axis == GPU {
            pairs.push((AXES[axis].0, value));
        }
    }
    pairs.push((MOVED, &moved));
    query_of(pairs)
}

/// The axes on which `to` has given up something that `from` had chosen.
pub fn changes(from: &Point, to: &Point) -> Vec<usize> {
    let is_chosen = |value: &str| !["", ANY, NO_VARIANT].contains(&value);
    (0..AXES.len())
        .filter(|axis| is_chosen(&from[*axis]) && from[*axis] != to[*axis])
        .collect()
}

/// What most people want: Linux before other systems, and CUDA before a plain build before other accelerators.
pub fn commonness(entry: &Entry) -> impl Ord + use<> {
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

/// Each axis's values in their natural order: cu92 before cu118, and cp39 before cp310.
pub fn values(wheels: &[&Entry]) -> [Vec<String>; AXES.len()] {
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

pub fn point_in(fields: &Fields) -> Point {
    AXES.map(|(name, _)| fields.get(name).chars().take(100).collect())
}
