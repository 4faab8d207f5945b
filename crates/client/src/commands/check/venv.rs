//! The packages of an installed environment, read from their files as the wheels would be.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::{StreamExt, stream};
use tokio::task::spawn_blocking;

use model::fleet::unjudged;
use wheel::native::environment::{
    Facts, Finding, LONGEST_RECORD, Visit, Wheel, is_code, record_paths,
};
use wheel::packaging::archive::{Check, Depth};
use wheel::packaging::filename::Filename;
use wheel::packaging::metadata::CoreMetadata;
use wheel::packaging::name::normalize;
use wheel::packaging::tags::Interpreter;
use wheel::packaging::text::{ascii_line, read_saved, read_saved_within};

use crate::wheels::LIMITS;

const PACKAGES_AT_ONCE: usize = 4;

pub struct InstalledEnvironment {
    /// Its Python, where the name of a folder shows that.
    pub python: Option<Interpreter>,
    pub wheels: Vec<Wheel>,
    /// About the packages that cannot be read, or are not whole.
    pub findings: Vec<Finding>,
}

/// Reads a virtual environment, or a folder that packages are installed in.
pub async fn read(folder: &Path) -> Result<InstalledEnvironment> {
    let mut sites = vec![folder.to_owned(), folder.join("Lib/site-packages")];
    // conda has a link `python3.1` beside `python3.12`.
    let pythons = entries_of(&folder.join("lib")).filter(|python| !python.is_symlink());
    sites.extend(pythons.map(|python| python.join("site-packages")));
    let is_dist_info =
        |path: &PathBuf| path.extension().is_some_and(|ending| ending == "dist-info");
    let found = sites.into_iter().find_map(|site| {
        let mut packages: Vec<PathBuf> = entries_of(&site).filter(is_dist_info).collect();
        packages.sort();
        (!packages.is_empty()).then_some((site, packages))
    });
    let (site, packages) = found.with_context(|| {
        format!(
            "No package is installed in {}. Give a lock file, or the folder of a virtual environment",
            folder.display()
        )
    })?;

    let mut environment = InstalledEnvironment {
        python: python_of(&site),
        wheels: Vec::new(),
        findings: Vec::new(),
    };
    let reading = |dist_info: PathBuf| {
        spawn_blocking(move || (project_of(&dist_info), read_package(&dist_info)))
    };
    let mut outcomes = stream::iter(packages)
        .map(reading)
        .buffered(PACKAGES_AT_ONCE);
    while let Some(outcome) = outcomes.next().await {
        match outcome? {
            (project, Ok((wheel, gone))) => {
                if !gone.is_empty() {
                    environment
                        .findings
                        .push(unjudged::files_gone(&project, &gone));
                }
                environment.wheels.push(wheel);
            }
            (project, Err(error)) => environment
                .findings
                .push(unjudged::not_read(&project, &format!("{error:#}"))),
        }
    }
    Ok(environment)
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// The Python of a folder such as `lib/python3.12/site-packages`.
fn python_of(site: &Path) -> Option<Interpreter> {
    let name = site.parent()?.file_name()?.to_str()?;
    name.strip_prefix("python")?.parse().ok()
}

/// A package, and the files with code that it should have and lacks. Blocks the thread.
fn read_package(dist_info: &Path) -> Result<(Wheel, Vec<String>)> {
    let site = dist_info.parent().unwrap_or(dist_info);
    let record = read_saved_within(&dist_info.join("RECORD"), LONGEST_RECORD);
    let record = record.map_err(|why| anyhow!("Its RECORD {why}."))?;
    let check = Check {
        limits: LIMITS,
        depth: Depth::Index,
        is_wanted: &|| true,
    };
    let facts = Facts::read(u64::MAX, check, |_, visit| Ok(walk(site, &record, visit)));
    let is_gone =
        |path: &String| is_code(path) && !path.starts_with("..") && !site.join(path).exists();
    let gone = record_paths(record.as_bytes()).filter(is_gone).collect();
    Ok((Wheel::new(filename_of(dist_info)?, Arc::new(facts)), gone))
}

/// Shows `visit` each file of a RECORD that is there, and lies below `site`. Returns whether it wanted them all.
fn walk(site: &Path, record: &str, visit: &mut Visit) -> bool {
    for member in record_paths(record.as_bytes()) {
        let is_below = Path::new(&member)
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        let path = site.join(&member);
        let Some(metadata) = path
            .metadata()
            .ok()
            .filter(|found| is_below && found.is_file())
        else {
            continue;
        };
        let open = || Ok(Box::new(File::open(&path)?) as Box<dyn Read>);
        if !visit(member.as_bytes(), metadata.len(), &open) {
            return false;
        }
    }
    true
}

/// The name of the wheel that a package was installed from.
fn filename_of(dist_info: &Path) -> Result<Filename> {
    let stem = dist_info.file_stem().unwrap_or_default().to_string_lossy();
    let (name, version) = stem.rsplit_once('-').unwrap_or((&stem, ""));
    let about =
        read_saved(&dist_info.join("WHEEL")).map_err(|why| anyhow!("Its WHEEL file {why}."))?;
    let about = CoreMetadata::parse(about.as_bytes());
    ensure!(about.get("tag").is_some(), "Its WHEEL file has no tag.");
    let part_of_tags = |at: usize| {
        let parts: BTreeSet<&str> = about
            .all("tag")
            .filter_map(|tag| tag.split('-').nth(at))
            .collect();
        Vec::from_iter(parts).join(".")
    };
    let tags = [0, 1, 2].map(part_of_tags).join("-");
    Ok(format!("{}-{version}-{tags}.whl", name.replace('-', "_")).parse()?)
}

fn project_of(dist_info: &Path) -> String {
    let stem = dist_info.file_stem().unwrap_or_default().to_string_lossy();
    ascii_line(&normalize(stem.split('-').next().unwrap_or_default()))
}
