//! `pylock.toml`, as PEP 751 has it.

use std::collections::BTreeMap;

use serde::Deserialize;

use wheel::packaging::filename::Filename;
use wheel::packaging::text::quote;

use super::lock::{Lock, Locked, LockedFile, Unreadable};
use super::marker::Condition;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Document {
    lock_version: String,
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
    archive: Option<toml::Table>,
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

pub fn parse(text: &str) -> Result<Lock, Unreadable> {
    let Document {
        lock_version,
        packages,
    } = toml::from_str(text)?;
    if lock_version.split('.').next() != Some("1") {
        let why = format!(
            "has lock-version {}, and only 1 is known here. Give pinned requirements.",
            quote(&lock_version)
        );
        return Err(Unreadable::Other(why));
    }
    let mut lock = Lock::default();
    for package in packages {
        let others = [
            (&package.vcs, "git"),
            (&package.directory, "path"),
            (&package.archive, "url"),
        ];
        if let Some((_, kind)) = others.into_iter().find(|(source, _)| source.is_some()) {
            lock.passed_over.push((package.name, kind));
            continue;
        }
        let read = |file: &File| {
            let place = [&file.name, &file.url, &file.path]
                .into_iter()
                .find_map(Option::as_deref);
            let hashes = file
                .hashes
                .iter()
                .map(|(name, digits)| format!("{name}:{digits}"));
            LockedFile::new(place.unwrap_or_default(), hashes)
        };
        let files: Vec<_> = package
            .wheels
            .iter()
            .chain(&package.sdist)
            .map(read)
            .collect::<Result<_, _>>()?;
        let of_file = || {
            let filename: Filename = files.first()?.filename.parse().ok()?;
            Some(filename.version.to_string())
        };
        let version = package.version.or_else(of_file).unwrap_or_default();
        let locked = Locked::new(
            &package.name,
            &version,
            package.index.as_deref().unwrap_or_default(),
            files,
        )?;
        lock.add(locked, Condition::new(package.marker.as_deref(), false));
    }
    Ok(lock)
}
