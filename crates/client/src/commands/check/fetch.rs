//! Lists a project's files, and gets a wheel's facts: from the cache, or by fetching and reading it.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;
use reqwest::StatusCode;
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::spawn_blocking;
use url::Url;

use model::hash::Sha256;
use model::lockfile::Locked;
use model::simple::Link;
use system::outbound::Trust;
use wheel::native::environment::Facts;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;

use super::cache::Cache;
use super::remotes::Remotes;
use super::sources::{Place, Sources};
use crate::connection::download::{Miss, save, temporary_file};
use crate::connection::page;
use crate::connection::remote::shown;
use crate::connection::retry::retrying;
use crate::terminal::output::Output;
use crate::terminal::tally::Tally;
use crate::wheels;
use crate::wheels::{LARGEST_WHEEL, has_locked_hash};

/// Each takes a temporary file of its size while it is read.
const WHEELS_AT_ONCE: usize = 4;

/// A file that an index, a folder or a lock file has.
pub type Offer = model::fleet::Offer<Place>;

pub struct Fetcher {
    remotes: Remotes,
    cache: Cache,
    pub tally: Tally,
    turns: Semaphore,
    /// The folders and pages that have many projects, each read once.
    flat: Mutex<HashMap<Place, Arc<OnceCell<Vec<Offer>>>>>,
    /// The facts that this run has had, since a lock file's environments share most wheels.
    known: Mutex<HashMap<Sha256, Arc<Facts>>>,
}

impl Fetcher {
    pub fn new(trust: Trust, given: &Sources, out: Output) -> Result<Self> {
        Ok(Self {
            remotes: Remotes::new(trust, given)?,
            cache: Cache::of_user(),
            tally: Tally::new(out),
            turns: Semaphore::new(WHEELS_AT_ONCE),
            flat: Mutex::default(),
            known: Mutex::default(),
        })
    }

    /// A project's files in all the sources.
    pub async fn offers(&self, project: &ProjectName, sources: &Sources) -> Result<Vec<Offer>> {
        let mut offers = Vec::new();
        for place in &sources.flat {
            let once = self.flat.lock().entry(place.clone()).or_default().clone();
            let all = once.get_or_try_init(|| self.list(place)).await?;
            offers.extend(
                all.iter()
                    .filter(|offer| offer.filename.project == *project)
                    .cloned(),
            );
        }
        for index in &sources.indexes {
            match self.page(&index.join(&format!("{project}/"))?).await {
                Ok(links) => offers.extend(
                    links
                        .into_iter()
                        .filter_map(|link| offer_of(link, Some(project))),
                ),
                Err(error) if is_absent(&error, sources) => {}
                Err(error) => return Err(error),
            }
        }
        offers.retain(|offer| offer.filename.project == *project);
        Ok(offers)
    }

    async fn list(&self, place: &Place) -> Result<Vec<Offer>> {
        match place {
            Place::Web(url) => {
                let links = self.page(url).await?;
                Ok(links
                    .into_iter()
                    .filter_map(|link| offer_of(link, None))
                    .collect())
            }
            Place::Local(folder) => Ok(offers_in(folder)),
        }
    }

    async fn page(&self, url: &Url) -> Result<Vec<Link>> {
        let remote = self.remotes.for_url(url)?;
        let attempt = || page::fetch(&remote, url);
        let page = retrying(&shown(url), |line| self.tally.say(line), attempt).await?;
        Ok(page.links)
    }

    /// The facts of the wheel with this hash, if it has been read before.
    pub async fn cached(&self, sha256: Option<Sha256>) -> Option<Arc<Facts>> {
        let sha256 = sha256?;
        if let Some(facts) = self.known.lock().get(&sha256) {
            return Some(facts.clone());
        }
        let cache = self.cache.clone();
        let facts = Arc::new(spawn_blocking(move || cache.get(sha256)).await.ok()??);
        self.known.lock().insert(sha256, facts.clone());
        Some(facts)
    }

    /// A wheel's facts. It must have one of `locked_hashes`, each `NAME=HEX`, if there are any.
    pub async fn facts(&self, offer: &Offer, locked_hashes: &[String]) -> Result<Arc<Facts>> {
        let locked = offer.sha256.filter(|sha256| {
            locked_hashes.is_empty() || Locked::sha256s(locked_hashes).contains(sha256)
        });
        if let Some(facts) = self.cached(locked).await {
            return Ok(facts);
        }
        let _turn = self.turns.acquire().await?;
        let name = offer.filename.as_str();
        let (file, sha256) =
            retrying(name, |line| self.tally.say(line), || self.open(offer)).await?;
        let is_as_shown = offer.sha256.is_none_or(|shown| shown == sha256);
        ensure!(
            is_as_shown && has_locked_hash(&file, sha256, locked_hashes).await?,
            "Its bytes do not have the hash that they should. Lock it again."
        );
        if let Some(facts) = self.cached(Some(sha256)).await {
            return Ok(facts);
        }
        let cache = self.cache.clone();
        let reading = wheels::in_own_thread(move |check| {
            let facts = Facts::of_wheel(&file, file.metadata()?.len(), check)
                .map_err(|error| anyhow!("It {error}"))?;
            // What was read before an interruption is not all.
            if (check.is_wanted)() {
                cache.put(sha256, &facts);
            }
            Ok(Arc::new(facts))
        });
        let facts = reading.await?;
        self.known.lock().insert(sha256, facts.clone());
        Ok(facts)
    }

    /// A wheel's bytes and their hash.
    async fn open(&self, offer: &Offer) -> Result<(File, Sha256)> {
        match &offer.place {
            Place::Local(path) => {
                let file = wheels::open(path)?;
                spawn_blocking(move || {
                    let sha256 = Sha256::of_reader(&file)?;
                    Ok((file, sha256))
                })
                .await?
            }
            Place::Web(url) => {
                let response = self.remotes.for_url(url)?.file(url).await?;
                let file = temporary_file()?;
                let name = offer.filename.as_str();
                let bar = self
                    .tally
                    .transfer(name, response.content_length(), "fetching");
                let (sha256, _) = save(response, &file, LARGEST_WHEEL, bar).await?;
                Ok((file, sha256))
            }
        }
    }
}

/// Whether an index says that it lacks a project. Beside other indexes, one in a bucket says that with 403.
fn is_absent(error: &anyhow::Error, sources: &Sources) -> bool {
    match error.downcast_ref::<Miss>().and_then(|miss| miss.status) {
        Some(StatusCode::NOT_FOUND) => true,
        Some(StatusCode::FORBIDDEN) => sources.indexes.len() > 1,
        _ => false,
    }
}

fn offer_of(link: Link, project: Option<&ProjectName>) -> Option<Offer> {
    let url = Url::parse(&link.url).ok()?;
    Some(Offer {
        filename: Filename::parse(&link.filename, project).ok()?,
        place: Place::Web(url),
        sha256: link.sha256,
        requires_python: link.requires_python,
        is_yanked: link.yanked.is_some(),
    })
}

/// The packages in a folder. One that is not there offers nothing, as for pip.
fn offers_in(folder: &Path) -> Vec<Offer> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path());
    let offer_at = |path: std::path::PathBuf| {
        Some(Offer {
            filename: wheels::filename_of(&path).ok()?,
            place: Place::Local(path),
            sha256: None,
            requires_python: None,
            is_yanked: false,
        })
    };
    paths.filter_map(offer_at).collect()
}
