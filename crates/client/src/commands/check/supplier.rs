//! An environment's wheels, from the addresses in its lock file and from those that are given.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Error, Result, anyhow, bail, ensure};

use model::fleet::{Supplier, offers_of_pin, unjudged};
use model::lockfile::{Lock, Locked, LockedFile, Need, Source};
use wheel::native::environment::{Facts, Finding, Wheel};
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;

use super::fetch::{Fetcher, Offer};
use super::sources::{Place, Sources};
use crate::connection::download::NoRoom;
use crate::terminal::tally::Count;

pub struct Downloads<'a> {
    fetcher: &'a Fetcher,
    given: &'a Sources,
    /// Where the lock file's paths start from.
    folder: &'a Path,
    /// Where each project's files are.
    sources: HashMap<ProjectName, Sources>,
}

impl<'a> Downloads<'a> {
    /// For some packages of the lock file at `path`.
    pub fn of_locked(
        fetcher: &'a Fetcher,
        given: &'a Sources,
        path: &'a Path,
        lock: &Lock,
        packages: &[(&Locked, Need)],
    ) -> Result<Self> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut sources = HashMap::new();
        for (locked, _) in packages {
            let own = sources_of(locked, lock, given, folder)?;
            let has_places = locked.files.iter().any(|file| file.place.is_some());
            ensure!(
                has_places || !own.is_empty(),
                "{} does not say where {} is from. Give your index as --index-url, a folder as --find-links, or a --channel.",
                path.display(),
                locked.project
            );
            sources.insert(locked.project.clone(), own);
        }
        fetcher.tally.expect(packages.len());
        Ok(Self {
            fetcher,
            given,
            folder,
            sources,
        })
    }

    /// For wheels that are installed, of which only other versions are fetched.
    pub fn of_installed(
        fetcher: &'a Fetcher,
        given: &'a Sources,
        wheels: &[Wheel],
    ) -> Result<Self> {
        let index = given.or_default_index()?;
        let sources = wheels
            .iter()
            .map(|wheel| (wheel.filename.project.clone(), index.clone()));
        Ok(Self {
            fetcher,
            given,
            folder: Path::new(""),
            sources: sources.collect(),
        })
    }

    fn sources(&self, project: &ProjectName) -> &Sources {
        self.sources.get(project).unwrap_or(self.given)
    }

    /// Where a listed file is. The sources that are given come before the lock file's, which may be out of reach.
    async fn place_of(&self, locked: &Locked, file: &LockedFile) -> Result<Place> {
        let is_it = |offer: &Offer| {
            offer.filename.as_str() == file.filename && Locked::may_have(offer.sha256, &file.hashes)
        };
        let given = self.fetcher.offers(&locked.project, self.given).await;
        if let Some(offer) = given.into_iter().flatten().find(is_it) {
            return Ok(offer.place);
        }
        if let Some(place) = &file.place {
            return Place::parse(place, self.folder);
        }
        let sources = self.sources(&locked.project);
        let offers = self.fetcher.offers(&locked.project, sources).await?;
        match offers.into_iter().find(is_it) {
            Some(offer) => Ok(offer.place),
            None => bail!(
                "{} with the locked hash is not in {sources}.",
                file.filename
            ),
        }
    }
}

fn sources_of(locked: &Locked, lock: &Lock, given: &Sources, folder: &Path) -> Result<Sources> {
    let Source::Index(own) = &locked.source else {
        return Ok(Sources::default());
    };
    // Whoever gives an index for a lock file with URLs may have no way to reach its own.
    if locked.files.iter().any(|file| file.place.is_some()) && !given.indexes.is_empty() {
        return Ok(given.clone());
    }
    given.with_those_of(lock, own, folder)
}

impl Supplier for Downloads<'_> {
    type Place = Place;
    type Error = Error;

    async fn listed_facts(&self, locked: &Locked, file: &LockedFile) -> Result<Arc<Facts>> {
        let sha256 = Locked::sha256s(&file.hashes).first().copied();
        if let Some(facts) = self.fetcher.cached(sha256).await {
            return Ok(facts);
        }
        let offer = Offer {
            filename: Filename::parse(&file.filename, Some(&locked.project))?,
            place: self.place_of(locked, file).await?,
            sha256,
            requires_python: None,
            is_yanked: false,
        };
        self.fetcher.facts(&offer, &file.hashes).await
    }

    async fn pinned_offers(&self, locked: &Locked) -> Result<Vec<Offer>> {
        let sources = self.sources(&locked.project);
        let offers = self.fetcher.offers(&locked.project, sources).await?;
        offers_of_pin(offers, locked, sources).map_err(|why| anyhow!(why))
    }

    async fn pinned_facts(&self, locked: &Locked, offer: &Offer) -> Result<Arc<Facts>> {
        self.fetcher.facts(offer, &locked.hashes).await
    }

    async fn all_offers(&self, project: &ProjectName) -> Vec<Offer> {
        let offers = self.fetcher.offers(project, self.sources(project)).await;
        offers.unwrap_or_default()
    }

    async fn trial_facts(&self, offer: &Offer) -> Option<Arc<Facts>> {
        self.fetcher.facts(offer, &[]).await.ok()
    }

    fn explain(&self, locked: &Locked, error: Error) -> Result<Finding> {
        if error.is::<NoRoom>() {
            return Err(error);
        }
        let fix = "Mend that, or say where it is with --index-url or --find-links.";
        Ok(unjudged::not_fetched(locked, &format!("{error:#}"), fix))
    }

    fn note_done(&self, locked: &Locked) {
        self.fetcher
            .tally
            .count(Count::Present, locked.project.as_str());
    }
}
