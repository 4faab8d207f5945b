//! `poetry.lock`.

use std::collections::BTreeMap;

use serde::Deserialize;

use wheel::packaging::name::normalize;

use super::lock::{Lock, Locked, LockedFile, Unreadable};
use super::marker::Condition;

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    package: Vec<Package>,
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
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
    fn condition(&self) -> Condition {
        let Some(groups) = &self.groups else {
            return Condition::new(None, true);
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
        Condition::new(
            marker.as_deref(),
            self.optional || !groups.iter().any(|group| group == "main"),
        )
    }
}

pub fn parse(text: &str) -> Result<Lock, Unreadable> {
    let Document {
        package: packages,
        metadata,
    } = toml::from_str(text)?;
    let old_files: BTreeMap<_, _> = metadata
        .files
        .iter()
        .map(|(name, files)| (normalize(name), files))
        .collect();
    let mut lock = Lock::default();
    for package in &packages {
        let source = package.source.as_ref();
        let other = match source.and_then(|source| source.kind.as_deref()) {
            Some("git") => Some("git"),
            Some("url") => Some("url"),
            Some("directory" | "file") => Some("path"),
            _ => None,
        };
        if let Some(kind) = other {
            lock.passed_over.push((package.name.clone(), kind));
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
            package.condition(),
        );
    }
    Ok(lock)
}
