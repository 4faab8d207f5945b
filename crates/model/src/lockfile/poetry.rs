//! `poetry.lock`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use wheel::packaging::name::normalize;

use super::lock::{Lock, Locked, LockedFile, Unreadable, When};
use super::marker::Condition;
use super::project::Project;
use super::selection::{Selectable, group_key};

const MAIN_GROUP: &str = "main";

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    package: Vec<Package>,
    #[serde(default)]
    extras: BTreeMap<String, Vec<String>>,
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "python-versions")]
    python_versions: Option<String>,
    /// By project, before Poetry 1.3.
    #[serde(default)]
    files: BTreeMap<String, Vec<File>>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    #[serde(default)]
    optional: bool,
    /// Before Poetry 2, a package has neither these nor markers.
    groups: Option<Vec<String>>,
    markers: Option<Markers>,
    source: Option<Source>,
    files: Option<Vec<File>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Markers {
    Same(String),
    /// A group that is missing here needs the package everywhere.
    ByGroup(BTreeMap<String, String>),
}

#[derive(Deserialize)]
struct Source {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(default)]
    url: String,
}

#[derive(Deserialize)]
struct File {
    file: String,
    hash: Option<String>,
}

impl Package {
    /// `with_any_extra` holds where any of the project's extras is chosen.
    fn condition(&self, with_any_extra: &Condition) -> Condition {
        let Some(groups) = &self.groups else {
            if self.optional {
                return with_any_extra.clone().doubtful();
            }
            return Condition::default().doubtful();
        };
        let marker = match &self.markers {
            None => None,
            Some(Markers::Same(marker)) => Some(marker.clone()),
            Some(Markers::ByGroup(markers)) => {
                let each: Option<Vec<_>> = groups
                    .iter()
                    .map(|group| Some(format!("({})", markers.get(group)?)))
                    .collect();
                each.map(|each| each.join(" or "))
            }
        };
        let mut condition = Condition::new(marker.as_deref());
        if self.optional && marker.is_none() {
            condition = with_any_extra.clone().doubtful();
        }
        if groups.iter().any(|group| group == MAIN_GROUP) {
            return condition;
        }
        condition.only_with(groups.iter().map(|group| group_key(group)))
    }

    /// The package, if it is one wheel at a URL or a path.
    fn direct(&self) -> Result<Option<Locked>, Unreadable> {
        let Some(source) = &self.source else {
            return Ok(None);
        };
        let hash = self
            .files
            .iter()
            .flatten()
            .find_map(|file| file.hash.clone());
        Ok(Locked::direct(LockedFile::new(&source.url, hash)?))
    }
}

fn selectables_of(
    packages: &[Package],
    extras: &BTreeMap<String, Vec<String>>,
    project: &Project,
) -> Vec<Selectable> {
    let mut all: Vec<Selectable> = extras.keys().map(|name| Selectable::extra(name)).collect();
    let groups: BTreeSet<&String> = packages
        .iter()
        .flat_map(|package| package.groups.iter().flatten())
        .collect();
    for name in groups {
        all.push(Selectable {
            is_default: project.poetry_installs(&normalize(name)),
            ..Selectable::group(name)
        });
    }
    all
}

pub fn parse(text: &str, project: &Project) -> Result<Lock, Unreadable> {
    let Document {
        package: packages,
        extras,
        metadata,
    } = toml::from_str(text)?;
    let old_files: BTreeMap<_, _> = metadata
        .files
        .iter()
        .map(|(name, files)| (normalize(name), files))
        .collect();
    let mut lock = Lock {
        requires_python: metadata.python_versions.as_deref().and_then(as_specifiers),
        ..Lock::default()
    };
    lock.selectables.all = selectables_of(&packages, &extras, project);
    let with_any_extra = Condition::default().only_with(extras.keys());
    for package in &packages {
        let condition = package.condition(&with_any_extra);
        let source = package.source.as_ref();
        let other = match source.and_then(|source| source.kind.as_deref()) {
            Some("git") => Some("git"),
            Some("url") => Some("url"),
            Some("directory" | "file") => Some("path"),
            _ => None,
        };
        if let Some(kind) = other {
            match package.direct()? {
                Some(locked) => lock.add(locked, condition),
                None => lock.pass_over(&package.name, kind, When::Holds(condition)),
            }
            continue;
        }
        let files = package
            .files
            .as_ref()
            .or(old_files.get(&normalize(&package.name)).copied())
            .into_iter()
            .flatten();
        let files = files
            .map(|file| LockedFile::new(&file.file, file.hash.clone()))
            .collect::<Result<_, _>>()?;
        let index = source.map_or("", |source| &source.url);
        lock.add(
            Locked::new(&package.name, &package.version, index, files)?,
            condition,
        );
    }
    Ok(lock)
}

/// Poetry's range of Pythons as PEP 440 writes it. None if it has alternatives, which that cannot say.
fn as_specifiers(range: &str) -> Option<String> {
    let specifier = |clause: &str| match clause.trim() {
        clause if clause.starts_with('^') => clause.replace('^', ">="),
        clause if clause.starts_with('~') && !clause.starts_with("~=") => {
            let patch = if clause.matches('.').count() == 1 {
                ".0"
            } else {
                ""
            };
            format!("{}{patch}", clause.replace('~', "~="))
        }
        clause if clause.starts_with(|c: char| c.is_ascii_digit()) => {
            format!("=={}.*", clause.trim_end_matches(".*"))
        }
        clause => clause.to_owned(),
    };
    let specifiers: Vec<String> = range.split(',').map(specifier).collect();
    (!range.contains('|')).then(|| specifiers.join(","))
}
