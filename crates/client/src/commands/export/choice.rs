//! Which of a project's files go into an export.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};

use model::api::ExportFile;
use model::channel::view::Scope;
use model::hash::Sha256;
use model::lockfile::{Locked, Need, Source};
use model::release::choice::Machine;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;

use crate::locks::{Wanted, files_for};
use crate::manifest;
use crate::manifest::{Bytes, Entry, Exported, MANIFEST};
use crate::terminal::tally::Tally;

/// What the folder's last export listed.
#[derive(Default)]
pub struct Before {
    pub projects: BTreeSet<ProjectName>,
    listed: HashSet<Sha256>,
    /// The files that it did not leave to a still earlier one.
    pub own: HashSet<Sha256>,
    /// The wheels that came from URLs, by project.
    pub by_url: BTreeMap<ProjectName, Vec<Exported>>,
}

impl Before {
    /// Reads the folder's list. A damaged list counts as far as it goes, since exporting again is how it is mended.
    pub fn read(folder: &Path, channel: &Scope) -> Result<Self> {
        let mut before = Self::default();
        let Ok(list) = File::open(folder.join(MANIFEST)) else {
            return Ok(before);
        };
        let earlier = manifest::read(list, |entry| {
            if let Entry::File(file) = entry {
                let readings = Filename::readings_of(&file.filename);
                before
                    .projects
                    .extend(readings.into_iter().map(|name| name.project));
                before.listed.insert(file.sha256);
                if file.bytes != Bytes::Earlier {
                    before.own.insert(file.sha256);
                }
                if file.by_url
                    && let Ok(name) = file.filename.parse::<Filename>()
                {
                    before.by_url.entry(name.project).or_default().push(file);
                }
            }
            true
        });
        if let Some(earlier) = earlier.ok().and_then(|text| text.parse::<Scope>().ok()) {
            let [earlier, asked] = [&earlier, channel].map(|scope| Scope {
                when: None,
                ..scope.clone()
            });
            ensure!(
                earlier == asked,
                "{} is an export of {earlier}. Name another folder for {asked}.",
                folder.display()
            );
        }
        Ok(before)
    }
}

pub struct Choice {
    /// What the lock files name, or None if the whole channel is exported.
    pub wanted: Option<BTreeMap<ProjectName, Vec<Wanted>>>,
    pub machines: Vec<Machine>,
    pub before: Before,
}

/// Whether the lock file names this file. Other hashes than SHA-256 are for `mirror` and the installer to check.
fn names(locked: &Locked, filename: &Filename, sha256: Sha256) -> bool {
    locked
        .hashes_of(filename)
        .map(Locked::sha256s)
        .is_some_and(|hashes| hashes.is_empty() || hashes.contains(&sha256))
}

/// Why a machine gets no file of a package, of which the channel has the files `named`.
fn why_lacking(named: &[&(Filename, ExportFile)]) -> String {
    match named.iter().find_map(|(_, file)| file.blocked.as_ref()) {
        Some(rule) => format!("It is {rule}. Lock another version."),
        None => {
            "The channel hosts and keeps no such file. Run 'wheelyard mirror' on the lock file."
                .to_owned()
        }
    }
}

impl Choice {
    /// The project's packages in the lock files that are locked by URL, or those that are not.
    pub fn packages(&self, project: &ProjectName, by_url: bool) -> impl Iterator<Item = &Wanted> {
        let packages = self.wanted.as_ref().and_then(|wanted| wanted.get(project));
        let all = packages.into_iter().flatten();
        all.filter(move |package| (package.locked.source == Source::Url) == by_url)
    }

    /// Leaves in `files` those that are exported, and gives the packages that some machine needs and gets no file of.
    /// What the folder lists stays in it, so that a second lock file adds to the first.
    pub fn narrow(
        &self,
        project: &ProjectName,
        files: &mut Vec<(Filename, ExportFile)>,
        tally: &Tally,
    ) -> Vec<String> {
        let mut chosen = HashSet::new();
        let mut lacking = Vec::new();
        for package in self.packages(project, false) {
            let locked = &package.locked;
            let named: Vec<_> = files
                .iter()
                .filter(|(filename, file)| names(locked, filename, file.sha256))
                .collect();
            let unmet = self.choose_for_machines(package, &named, &mut chosen);
            let why = why_lacking(&named);
            match unmet {
                Need::No => {}
                Need::Maybe => tally.pass_over(
                    &locked.to_string(),
                    format!("Only some machines or extras may need it. {why}"),
                ),
                Need::Yes => {
                    tally.refuse(&locked.to_string(), why);
                    lacking.push(locked.to_string());
                }
            }
        }
        files.retain(|(_, file)| {
            let stays = !file.pruned
                && (self.wanted.is_none() || self.before.listed.contains(&file.sha256));
            if stays && let Some(rule) = &file.blocked {
                tally.pass_over(&file.filename, format!("It is {rule}."));
            }
            file.blocked.is_none() && (stays || chosen.contains(&file.sha256))
        });
        lacking
    }

    /// Adds to `chosen` those of a package's files that some machine takes. Returns the strongest need that none meets.
    fn choose_for_machines(
        &self,
        package: &Wanted,
        named: &[&(Filename, ExportFile)],
        chosen: &mut HashSet<Sha256>,
    ) -> Need {
        let unblocked: Vec<Filename> = named
            .iter()
            .filter(|(_, file)| file.blocked.is_none())
            .map(|(filename, _)| filename.clone())
            .collect();
        let mut unmet = Need::No;
        for (machine, need) in self.machines.iter().zip(&package.needs) {
            if *need == Need::No {
                continue;
            }
            let fitting = files_for(machine, &unblocked);
            if fitting.is_empty() {
                unmet = unmet.max(*need);
            }
            for (_, file) in named {
                if fitting.iter().any(|name| name.as_str() == file.filename) {
                    chosen.insert(file.sha256);
                }
            }
        }
        unmet
    }
}
