//! The packages of several lock files, for `mirror` and `export`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};

use model::glob::check_list_length;
use model::lockfile;
use model::lockfile::{Locked, Need, Source};
use model::release::choice::Machine;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::tags::{Interpreter, InvalidTag, Platform, Tags};
use wheel::packaging::variant::Variant;

use crate::terminal::tally::Tally;

#[derive(clap::Args)]
pub struct Machines {
    /// Only what installs on this Python, such as cp312. Repeat it for more
    #[arg(long, value_name = "TAG", value_delimiter = ',')]
    python: Vec<Interpreter>,
    /// Only what installs on this platform, such as linux_x86_64. Repeat it for more
    #[arg(long, value_name = "TAG", value_delimiter = ',')]
    platform: Vec<Platform>,
}

impl Machines {
    pub fn are_given(&self) -> bool {
        !self.python.is_empty() || !self.platform.is_empty()
    }

    /// Each Python on each platform.
    pub fn list(self) -> Result<Vec<Machine>> {
        fn or_any<T>(given: Vec<T>) -> Vec<Option<T>> {
            if given.is_empty() {
                vec![None]
            } else {
                given.into_iter().map(Some).collect()
            }
        }
        if let Some(unknown) = self.platform.iter().find(|platform| !platform.is_known()) {
            bail!(InvalidTag::Platform(unknown.to_string()));
        }
        let pythons = or_any(self.python);
        let platforms = or_any(self.platform);
        check_list_length(
            "pairs of Python and platform",
            pythons.len() * platforms.len(),
        )?;
        let pairs = pythons
            .iter()
            .flat_map(|python| platforms.iter().map(move |platform| (python, platform)));
        Ok(pairs
            .map(|(python, platform)| Machine {
                python: python.clone(),
                platform: platform.clone(),
            })
            .collect())
    }
}

/// The files that a machine may take. Once that is narrowed down, an sdist goes if a wheel is sure to do.
pub fn files_for<'a>(machine: &Machine, files: &'a [Filename]) -> Vec<&'a Filename> {
    let Machine { python, platform } = machine;
    let is_sure = |tags: &Tags| {
        (python.is_some() || tags.python.starts_with("py"))
            && (platform.is_some() || tags.is_pure())
    };
    let mut fitting: Vec<_> = files
        .iter()
        .filter(|file| machine.objection(file, None).is_none())
        .collect();
    if (python.is_some() || platform.is_some())
        && fitting.iter().any(|file| file.tags().is_some_and(is_sure))
    {
        fitting.retain(|file| file.is_wheel());
    }
    fitting
}

pub struct Wanted {
    pub locked: Locked,
    /// One for each machine.
    pub needs: Vec<Need>,
}

/// By project: what some machine may install from `view`. All else is named in `tally`.
pub fn read(
    paths: &[PathBuf],
    machines: &[Machine],
    view: &Variant,
    tally: &Tally,
) -> Result<BTreeMap<ProjectName, Vec<Wanted>>> {
    check_list_length("lock files", paths.len())?;
    let locks: Result<Vec<_>, _> = paths.iter().map(|path| lockfile::read(path)).collect();
    let mut wanted: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for lock in locks.map_err(|why| anyhow!(why))? {
        let from_no_index = |name: &str, kind: &str| {
            tally.pass_over(
                name,
                format!("It is a {kind} entry, and comes from no index."),
            );
        };
        for one in &lock.passed_over {
            from_no_index(&one.name, one.kind);
        }
        let by_machine: Vec<Vec<Need>> =
            machines.iter().map(|machine| lock.needs(machine)).collect();
        for (at, locked) in lock.packages.into_iter().enumerate() {
            let needs: Vec<Need> = by_machine.iter().map(|needs| needs[at]).collect();
            if locked.source == Source::Path {
                from_no_index(locked.project.as_str(), "path");
            } else if needs.iter().all(|need| *need == Need::No) {
                tally.pass_over(
                    &locked.to_string(),
                    "Its markers are for other machines.".to_owned(),
                );
            } else if !locked.variant().is_in(view) {
                tally.pass_over(
                    &locked.to_string(),
                    format!("It is built for {}, not {view}.", locked.variant()),
                );
            } else {
                wanted
                    .entry(locked.project.clone())
                    .or_default()
                    .push(Wanted { locked, needs });
            }
        }
    }
    Ok(wanted)
}
