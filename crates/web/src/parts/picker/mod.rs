//! From a choice of GPU, accelerator, framework, Python, platform and C++ ABI to a build. Every link has the whole choice.

mod finder;
mod nearest;
mod point;

use std::collections::BTreeSet;

use model::refusal::Result;
use model::release::binaries::Inspected;
use model::release::choice::Machine;
use model::release::entry::Entry;
use model::release::expect::NO_VARIANT;
use model::release::matrix::REMEMBERED;
use services::index::Reading;
use services::reports::Objections;
use wheel::native::Gpu;
use wheel::packaging::tags::Interpreter;

use self::finder::Finder;
use self::nearest::Suggestion;
use self::point::{
    ACCELERATOR, ANY, AXES, GPU, MOVED, PLATFORM, PYTHON, Point, changes, link, point_in, values,
};
use crate::visit::{Fields, Visit};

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
    finder: Finder,
    /// The files of the release that is shown.
    release: Vec<&'a Entry>,
    wanted: Point,
    pub axes: Vec<Axis>,
    pub file: Option<&'a Entry>,
    /// What has been changed without being asked for.
    pub notes: Vec<String>,
    /// Where there is no file: the closest wheels.
    pub nearest: Vec<Suggestion>,
}

impl<'a> Picker<'a> {
    /// `releases` are oldest first, and `current` is the index of the one that is shown. `members` are their projects.
    pub async fn new(
        visit: &Visit,
        reading: &Reading,
        members: &BTreeSet<String>,
        releases: &[Vec<&'a Entry>],
        current: usize,
    ) -> Result<Self> {
        let release = releases[current].clone();
        let mut recent = releases[current.saturating_sub(REMEMBERED)..=current].concat();
        recent.retain(|entry| entry.filename.is_wheel());
        let last_choice = point_in(&visit.last_choice);
        let mut asked = point_in(&visit.query);
        // A GPU is a fact about the visitor, and so is never given up for a wheel.
        if asked[GPU].is_empty() {
            asked[GPU] = visit.last_choice.given("gpu").unwrap_or(ANY).to_owned();
        }
        let mut values = values(&recent);
        if !values[GPU].contains(&asked[GPU]) {
            values[GPU].push(asked[GPU].clone());
        }

        let gpus: Vec<Gpu> = values[GPU]
            .iter()
            .filter_map(|gpu| gpu.parse().ok())
            .collect();
        let mut objections = Objections::default();
        let reports = &visit.app.reports;
        reports
            .add_objections(&mut objections, reading, &gpus, &release, &recent)
            .await?;
        let finder = Finder {
            objections,
            last_choice,
        };
        let wanted = finder.complete(&release, asked.clone());
        let file = if release.iter().any(|entry| entry.filename.is_wheel()) {
            finder.exact(&release, &wanted)
        } else {
            let is_usable =
                |entry: &&Entry| entry.is_offered() && finder.objection(entry, &wanted).is_none();
            release.iter().copied().find(is_usable)
        };
        let mut picker = Self {
            finder,
            release,
            wanted,
            file,
            axes: Vec::new(),
            notes: Vec::new(),
            nearest: Vec::new(),
        };
        picker.axes = picker.axes(values);
        picker.notes = picker.notes(&asked, visit.query.get(MOVED));
        if file.is_none() {
            let finder = &mut picker.finder;
            picker.nearest = finder
                .suggestions(visit, reading, members, &picker.release, &picker.wanted)
                .await?;
        }
        Ok(picker)
    }

    /// The axes on which `values` leave something to choose.
    fn axes(&self, values: [Vec<String>; AXES.len()]) -> Vec<Axis> {
        let mut axes = Vec::new();
        for (axis, values) in values.into_iter().enumerate() {
            if values
                .iter()
                .all(|value| value == NO_VARIANT || value == ANY)
            {
                continue;
            }
            let (name, label) = AXES[axis];
            let options = values.into_iter().map(|value| self.option(axis, value));
            axes.push(Axis {
                name,
                label,
                value: self.wanted[axis].clone(),
                options: options.collect(),
            });
        }
        axes
    }

    /// The option that changes one axis to `value`.
    fn option(&self, axis: usize, value: String) -> Choice {
        let exact = |point: &Point| self.finder.exact(&self.release, point);
        let mut asked = self.wanted.clone();
        asked[axis] = value.clone();
        let mut point = asked.clone();
        // Whoever names a GPU wants the accelerator that runs on it.
        if axis == GPU && value != ANY && exact(&point).is_none() {
            let mut open = point.clone();
            open[ACCELERATOR].clear();
            if let Some(entry) = exact(&open) {
                point = self.finder.moved_to(entry, &open);
            }
        }
        let version = self.release[0].release().to_string();
        Choice {
            link: link(&version, &point, &changes(&asked, &point)),
            has_wheel: exact(&point).is_some(),
            value,
        }
    }

    /// A sentence for each axis that the link here has moved, or on which the last choice could not be kept.
    fn notes(&self, asked: &Point, moved: &str) -> Vec<String> {
        let given_up = changes(&self.finder.last_choice, &self.wanted);
        let mut notes = Vec::new();
        for (axis, (name, label)) in AXES.into_iter().enumerate() {
            let now = &self.wanted[axis];
            let is_shown = self.axes.iter().any(|shown| shown.name == name);
            if moved.split('.').any(|word| word == name) {
                notes.push(match axis {
                    GPU => "No GPU is chosen any more, since this build is not for the one that you had.".to_owned(),
                    _ => format!("{label} has changed to {now}, to fit this build."),
                });
            } else if is_shown && asked[axis].is_empty() && given_up.contains(&axis) {
                let before = &self.finder.last_choice[axis];
                notes.push(format!(
                    "{label} is {now} here, since no build of this release fits your last choice with {before}."
                ));
            }
        }
        notes
    }

    pub fn why_not(&self) -> String {
        self.finder.why_not(&self.release, &self.wanted)
    }

    pub fn gpu(&self) -> Option<Gpu> {
        self.wanted[GPU].parse().ok()
    }

    pub fn machine(&self) -> Machine {
        let platform = Some(&self.wanted[PLATFORM]).filter(|platform| *platform != ANY);
        Machine {
            python: self.wanted[PYTHON].parse().ok(),
            platform: platform.and_then(|platform| platform.parse().ok()),
        }
    }

    /// The same choice, in another release.
    pub fn link_in(&self, version: &str) -> String {
        link(version, &self.wanted, &[])
    }

    /// The link that picks `entry`, for this Python if one is given. It keeps as much of the choice as it can.
    pub fn link_to(&self, entry: &Entry, python: Option<&str>) -> String {
        let mut wanted = self.wanted.clone();
        if let Some(python) = python.filter(|python| python.parse::<Interpreter>().is_ok()) {
            wanted[PYTHON] = python.to_owned();
        }
        let point = self.finder.moved_to(entry, &wanted);
        // The visitor sees which build they click on, but not whether that runs on their GPU.
        let mut moved = changes(&wanted, &point);
        moved.retain(|axis| *axis == GPU);
        link(&entry.release().to_string(), &point, &moved)
    }

    /// Each axis's name and value. One that this project does not have stays as it was last chosen.
    pub fn choice(&self) -> Vec<(&'static str, &str)> {
        let mut choice = Vec::new();
        for (axis, (name, _)) in AXES.into_iter().enumerate() {
            let is_shown = axis == GPU || self.axes.iter().any(|shown| shown.name == name);
            let point = if is_shown {
                &self.wanted
            } else {
                &self.finder.last_choice
            };
            if point[axis] != ANY {
                choice.push((name, point[axis].as_str()));
            }
        }
        choice
    }

    /// The choice on the axes that are shown, for a form that keeps it.
    pub fn shown_choice(&self) -> Vec<(&'static str, &str)> {
        let shown = self.axes.iter().filter(|axis| axis.value != ANY);
        shown.map(|axis| (axis.name, axis.value.as_str())).collect()
    }
}

/// Whether the visitor has made a choice, and did not only get the first one.
pub fn is_chosen(asked: &Fields) -> bool {
    AXES.iter().any(|(name, _)| asked.given(name).is_some())
}
