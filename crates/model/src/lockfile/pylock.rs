//! `pylock.toml`, as PEP 751 has it.

use std::collections::BTreeMap;

use serde::Deserialize;

use wheel::packaging::filename::Filename;
use wheel::packaging::text::quote;

use super::lock::{Lock, Locked, LockedFile, Unreadable, When};
use super::marker::Condition;
use super::selection::{Selectable, group_key};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Document {
    lock_version: String,
    requires_python: Option<String>,
    #[serde(default)]
    environments: Vec<String>,
    #[serde(default)]
    extras: Vec<String>,
    #[serde(default)]
    dependency_groups: Vec<String>,
    #[serde(default)]
    default_groups: Vec<String>,
    #[serde(default)]
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: Option<String>,
    marker: Option<String>,
    index: Option<String>,
    vcs: Option<toml::Table>,
    directory: Option<toml::Table>,
    archive: Option<File>,
    sdist: Option<File>,
    #[serde(default)]
    wheels: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    name: Option<String>,
    url: Option<String>,
    path: Option<String>,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

impl File {
    fn locked(&self) -> Result<LockedFile, Unreadable> {
        let place = self.url.as_ref().or(self.path.as_ref());
        let hashes = self
            .hashes
            .iter()
            .map(|(name, digits)| format!("{name}:{digits}"));
        let name = self.name.as_ref().or(place).map_or("", String::as_str);
        Ok(LockedFile {
            place: place.cloned(),
            ..LockedFile::new(name, hashes)?
        })
    }
}

impl Package {
    /// The package with its files. None if it is built from source code that no index has.
    fn locked(&self) -> Result<Option<Locked>, Unreadable> {
        if let Some(archive) = &self.archive {
            return Ok(Locked::direct(archive.locked()?));
        }
        if self.vcs.is_some() || self.directory.is_some() {
            return Ok(None);
        }
        let files: Vec<LockedFile> = self
            .wheels
            .iter()
            .chain(&self.sdist)
            .map(File::locked)
            .collect::<Result<_, _>>()?;
        let of_file = || {
            let filename: Filename = files.first()?.filename.parse().ok()?;
            Some(filename.version.to_string())
        };
        let version = self.version.clone().or_else(of_file).unwrap_or_default();
        let index = self.index.as_deref().unwrap_or_default();
        Locked::new(&self.name, &version, index, files).map(Some)
    }

    fn kind_of_source(&self) -> &'static str {
        if self.vcs.is_some() {
            "git"
        } else if self.directory.is_some() {
            "path"
        } else {
            "url"
        }
    }
}

pub fn parse(text: &str) -> Result<Lock, Unreadable> {
    let document: Document = toml::from_str(text)?;
    if document.lock_version.split('.').next() != Some("1") {
        let why = format!(
            "has lock-version {}, and only 1 is known here. Give pinned requirements.",
            quote(&document.lock_version)
        );
        return Err(Unreadable::Other(why));
    }
    let mut lock = Lock {
        requires_python: document.requires_python,
        supported: Condition::default().and_any_of(&document.environments),
        ..Lock::default()
    };
    for name in &document.extras {
        lock.selectables.all.push(Selectable::extra(name));
    }
    for name in &document.dependency_groups {
        lock.selectables.all.push(Selectable::group(name));
    }
    for name in &document.default_groups {
        lock.always_needed.push(group_key(name));
        lock.selectables.all.push(Selectable {
            is_default: true,
            ..Selectable::group(name)
        });
    }
    for package in document.packages {
        let marker = package.marker.as_deref().map(with_keys);
        let condition = Condition::new(marker.as_deref());
        match package.locked()? {
            Some(locked) => lock.add(locked, condition),
            None => lock.pass_over(
                &package.name,
                package.kind_of_source(),
                When::Holds(condition),
            ),
        }
    }
    Ok(lock)
}

/// Rewrites `'gpu' in extras` and `'dev' not in dependency_groups` as comparisons of `extra`, which the parser knows.
fn with_keys(marker: &str) -> String {
    let mut rewritten = String::new();
    let mut rest = marker;
    while let Some(at) = rest.find(['\'', '"']) {
        let quote_mark = &rest[at..=at];
        let Some((name, after)) = rest[at + 1..].split_once(quote_mark) else {
            break;
        };
        rewritten.push_str(&rest[..at]);
        match comparison_with_key(name, after) {
            Some((comparison, remainder)) => {
                rewritten.push_str(&comparison);
                rest = remainder;
            }
            None => {
                rewritten.push_str(&format!("{quote_mark}{name}{quote_mark}"));
                rest = after;
            }
        }
    }
    rewritten + rest
}

/// The comparison for a quoted name, if `after` looks for it among the extras or groups, and the text after that.
fn comparison_with_key<'a>(name: &str, after: &'a str) -> Option<(String, &'a str)> {
    let (operator, after) = match after.trim_start().strip_prefix("not ") {
        Some(after) => ("!=", after),
        None => ("==", after),
    };
    let set = after.trim_start().strip_prefix("in ")?.trim_start();
    let (key, remainder) = match set.strip_prefix("extras") {
        Some(remainder) => (name.to_owned(), remainder),
        None => (group_key(name), set.strip_prefix("dependency_groups")?),
    };
    Some((format!("extra {operator} '{key}'"), remainder))
}
