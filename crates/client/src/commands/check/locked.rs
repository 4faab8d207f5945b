//! The wheels that an installer takes from a lock file for one machine.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, stream};

use model::lockfile::{Installed, Lock, Locked, LockedFile, Need, Selection, Source};
use model::release::choice::{allows, preference};
use wheel::native::environment::{Finding, Wheel};
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::version::pin_matches;

use super::fetch::{Fetcher, Offer};
use super::machine::NamedMachine;
use super::sources::{Place, Sources};
use super::unjudged;
use crate::connection::download::NoRoom;
use crate::terminal::tally::Count;

const PACKAGES_AT_ONCE: usize = 16;

/// Wheels that are installed together.
pub struct Environment {
    pub name: String,
    pub wheels: Vec<Wheel>,
    /// About the packages of which no wheel could be had.
    pub findings: Vec<Finding>,
    /// Where each project's other versions are.
    pub sources: HashMap<ProjectName, Sources>,
}

/// A lock file on a machine.
pub struct Installation<'a> {
    pub path: &'a Path,
    pub lock: &'a Lock,
    pub machine: &'a NamedMachine,
    pub given: &'a Sources,
    pub fetcher: &'a Fetcher,
}

/// What an installer takes of a package.
enum Taken {
    Wheel(Box<Wheel>),
    Sdist,
    Nothing,
}

impl Installation<'_> {
    pub async fn environment(&self, selection: &Selection) -> Result<Environment> {
        let mut environment = Environment {
            name: self.path.display().to_string(),
            wheels: Vec::new(),
            findings: Vec::new(),
            sources: HashMap::new(),
        };
        if let Some(label) = &selection.label {
            environment.name.push_str(&format!(" with {label}"));
        }
        let installer = &self.machine.installer;
        let installed = self.lock.installed(installer, selection);
        let installed = installed.context("The machine's Python is not known. Give --python")?;
        if let Some(finding) = self.not_for_machine(&installed) {
            environment.findings.push(finding);
            return Ok(environment);
        }
        environment
            .findings
            .extend(unjudged::built_from_source(&installed));

        let packages = one_of_each_project(&installed, &mut environment.findings);
        for (locked, _) in &packages {
            environment
                .sources
                .insert(locked.project.clone(), self.sources_of(locked)?);
        }
        self.fetcher.tally.expect(packages.len());
        let sources = &environment.sources;
        let take = async |(locked, need): (&Locked, Need)| {
            let taken = self.take(locked, &sources[&locked.project]).await;
            self.fetcher
                .tally
                .count(Count::Present, locked.project.as_str());
            (locked.clone(), need, taken)
        };
        let mut all: Vec<_> = stream::iter(packages)
            .map(take)
            .buffer_unordered(PACKAGES_AT_ONCE)
            .collect()
            .await;
        all.sort_by(|one, other| one.0.project.cmp(&other.0.project));

        for (locked, need, taken) in all {
            let finding = match taken {
                Ok(Taken::Wheel(wheel)) => {
                    environment.wheels.push(*wheel);
                    continue;
                }
                Ok(Taken::Sdist) => unjudged::only_sdist(&locked, installer),
                Ok(Taken::Nothing) => unjudged::no_file(&locked, need, installer),
                Err(error) if error.is::<NoRoom>() => return Err(error),
                Err(error) => unjudged::not_fetched(&locked, &error),
            };
            environment.findings.push(finding);
        }
        Ok(environment)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    fn sources_of(&self, locked: &Locked) -> Result<Sources> {
        let Source::Index(own) = &locked.source else {
            return Ok(Sources::default());
        };
        let has_places = locked.files.iter().any(|file| file.place.is_some());
        // Whoever gives an index for a lock file with URLs may have no way to reach its own.
        if has_places && !self.given.indexes.is_empty() {
            return Ok(self.given.clone());
        }
        let sources = self.given.with_those_of(self.lock, own, self.folder())?;
        ensure!(
            has_places || !sources.is_empty(),
            "{} does not say where {} is from. Give your index as --index-url, or a folder as --find-links.",
            self.path.display(),
            locked.project
        );
        Ok(sources)
    }

    /// Whether an installer on the machine may take a file. Variants are for installers that ask for them.
    fn fits(&self, filename: &Filename, requires_python: Option<&str>) -> bool {
        filename.pep825_label().is_none()
            && self
                .machine
                .installer
                .objection(filename, requires_python)
                .is_none()
    }

    async fn take(&self, locked: &Locked, sources: &Sources) -> Result<Taken> {
        if locked.files.is_empty() {
            self.take_pinned(locked, sources).await
        } else {
            self.take_listed(locked, sources).await
        }
    }

    /// Takes one of the files that the lock file lists.
    async fn take_listed(&self, locked: &Locked, sources: &Sources) -> Result<Taken> {
        let readable = locked.files.iter().filter_map(|file| {
            let filename = Filename::parse(&file.filename, Some(&locked.project)).ok()?;
            self.fits(&filename, None).then_some((filename, file))
        });
        let Some((filename, file)) = readable.max_by_key(|(filename, _)| preference(filename))
        else {
            return Ok(Taken::Nothing);
        };
        if !filename.is_wheel() {
            return Ok(Taken::Sdist);
        }
        let sha256 = Locked::sha256s(&file.hashes).first().copied();
        if let Some(facts) = self.fetcher.cached(sha256).await {
            return Ok(Taken::Wheel(Box::new(Wheel::new(filename, facts))));
        }
        let offer = Offer {
            filename,
            place: self.place_of(locked, file, sources).await?,
            sha256,
            requires_python: None,
            is_yanked: false,
        };
        self.read(offer, &file.hashes).await
    }

    /// Where a listed file is. The sources that are given come before the lock file's, which may be out of reach.
    async fn place_of(
        &self,
        locked: &Locked,
        file: &LockedFile,
        sources: &Sources,
    ) -> Result<Place> {
        let is_it = |offer: &Offer| {
            offer.filename.as_str() == file.filename && may_have(offer, &file.hashes)
        };
        let given = self.fetcher.offers(&locked.project, self.given).await;
        if let Some(offer) = given.into_iter().flatten().find(is_it) {
            return Ok(offer.place);
        }
        if let Some(place) = &file.place {
            return Place::parse(place, self.folder());
        }
        let offers = self.fetcher.offers(&locked.project, sources).await?;
        match offers.into_iter().find(is_it) {
            Some(offer) => Ok(offer.place),
            None => bail!(
                "{} with the locked hash is not in {sources}.",
                file.filename
            ),
        }
    }

    /// Takes the best file of a requirement's version in all the sources, as pip does.
    async fn take_pinned(&self, locked: &Locked, sources: &Sources) -> Result<Taken> {
        let mut offers = self.fetcher.offers(&locked.project, sources).await?;
        offers.retain(|offer| locked.hashes_of(&offer.filename).is_some());
        ensure!(!offers.is_empty(), "That version is not in {sources}.");
        offers.retain(|offer| may_have(offer, &locked.hashes));
        ensure!(
            !offers.is_empty(),
            "No file in {sources} has one of its hashes."
        );
        offers.retain(|offer| self.fits(&offer.filename, offer.requires_python.as_deref()));
        let best = offers
            .into_iter()
            .max_by_key(|offer| (!offer.is_yanked, preference(&offer.filename)));
        let Some(offer) = best else {
            return Ok(Taken::Nothing);
        };
        if !offer.filename.is_wheel() {
            return Ok(Taken::Sdist);
        }
        self.read(offer, &locked.hashes).await
    }

    async fn read(&self, offer: Offer, locked_hashes: &[String]) -> Result<Taken> {
        let facts = self.fetcher.facts(&offer, locked_hashes).await?;
        Ok(Taken::Wheel(Box::new(Wheel::new(offer.filename, facts))))
    }

    /// The error for a lock file that was made for other Pythons or platforms.
    fn not_for_machine(&self, installed: &Installed) -> Option<Finding> {
        let installer = &self.machine.installer;
        if let Some((required, python)) = self
            .lock
            .requires_python
            .as_ref()
            .zip(installer.python.as_ref())
            && !allows(required, python)
        {
            return Some(unjudged::other_python(required, installer));
        }
        (!installed.is_supported).then(|| unjudged::other_machines(installer))
    }
}

/// Whether a file may have one of `hashes`. It may unless its page shows another SHA-256.
fn may_have(offer: &Offer, hashes: &[String]) -> bool {
    let wanted = Locked::sha256s(hashes);
    wanted.is_empty() || offer.sha256.is_none_or(|shown| wanted.contains(&shown))
}

/// Where a lock file leaves it open which version of a project is installed, this takes the surest, and then the newest.
/// Two that are both certain are an error.
fn one_of_each_project<'a>(
    installed: &Installed<'a>,
    findings: &mut Vec<Finding>,
) -> Vec<(&'a Locked, Need)> {
    let mut packages = installed.packages.clone();
    packages.sort_by_key(|(locked, need)| (*need, &locked.version));
    let mut by_project = BTreeMap::new();
    let mut clashes = BTreeMap::new();
    for (locked, need) in packages {
        if let Some((other, Need::Yes)) = by_project.insert(&locked.project, (locked, need))
            && !pin_matches(&other.version, &locked.version)
        {
            clashes.insert(&locked.project, unjudged::two_versions(other, locked));
        }
    }
    findings.extend(clashes.into_values());
    by_project.into_values().collect()
}
