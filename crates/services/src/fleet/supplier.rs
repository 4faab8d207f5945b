//! A channel as the source of a lock file's wheels. The addresses in the lock file are never followed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use model::fleet::{Supplier, offers_of_pin, unjudged};
use model::hash::Sha256;
use model::lockfile::{Locked, LockedFile, Need, Source};
use model::refusal::{Cause, Refusal, Result};
use model::release::candidate::{Candidate, Origin};
use model::release::link::Link;
use model::release::policy::{BanKind, Treatment};
use model::time::Moment;
use wheel::native::environment::{Facts, Finding, Level};
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;

use super::facts::FactsStore;
use super::objections;
use super::offers::{ChannelOffer, Offers, Treated};
use crate::catalog::Catalog;
use crate::index::{Index, Reading};

/// A wheel's hash and its facts.
type ReadWheel = (Sha256, Arc<Facts>);

/// What all installations of one lock file share.
pub struct Shared {
    pub index: Arc<Index>,
    pub catalog: Arc<Catalog>,
    pub offers: Arc<Offers>,
    pub reading: Reading,
    /// A saved environment keeps its files, so none of them is due to be pruned.
    pub is_saved: bool,
    pub notes: Mutex<Notes>,
    /// The wheels that have been read, by their links. Most machines take the same.
    pub wheels: Mutex<HashMap<String, Result<ReadWheel>>>,
    /// By a channel's id, the ids of its entries that a prune would take.
    pub doomed: Mutex<HashMap<i64, Arc<OnceCell<HashSet<i64>>>>>,
}

/// What a saved environment needs to know besides the findings.
#[derive(Default)]
pub struct Notes {
    /// The keys of its files that have been fetched from upstreams.
    pub fetched: BTreeSet<String>,
    /// Something failed that may work later.
    pub is_incomplete: bool,
    /// When the first cooldown ends that holds a file back.
    pub changes_at: Option<Moment>,
}

pub struct ChannelSupplier<'a> {
    shared: &'a Shared,
    facts: &'a FactsStore,
    /// The view in which each project is looked for.
    readings: HashMap<ProjectName, Reading>,
}

/// Lower for the file that an installer would sooner get, of several with one name.
fn rank(treatment: &Treatment) -> u8 {
    match treatment {
        Treatment::Offered | Treatment::Yanked(_) => 0,
        Treatment::LeftOut(_) => 1,
        Treatment::Refused(_) => 2,
    }
}

impl<'a> ChannelSupplier<'a> {
    pub fn new(shared: &'a Shared, facts: &'a FactsStore, packages: &[(&Locked, Need)]) -> Self {
        let mut readings = HashMap::new();
        for (locked, _) in packages {
            let view = locked.view_within(&shared.reading.scope.view);
            readings.insert(locked.project.clone(), shared.reading.in_view(view));
        }
        Self {
            shared,
            facts,
            readings,
        }
    }

    fn reading(&self, project: &ProjectName) -> &Reading {
        self.readings.get(project).unwrap_or(&self.shared.reading)
    }

    async fn offers_of(&self, locked: &Locked) -> Result<Arc<Vec<ChannelOffer>>> {
        let reading = self.reading(&locked.project);
        self.shared
            .offers
            .of(reading, &locked.project, Some(&locked.version))
            .await
    }

    /// The channel's file with this name that may have the locked hash.
    async fn find(&self, locked: &Locked, filename: &str) -> Result<ChannelOffer> {
        let offers = self.offers_of(locked).await?;
        let scope = &self.reading(&locked.project).scope;
        let mut named: Vec<&ChannelOffer> = offers
            .iter()
            .filter(|offer| offer.filename.as_str() == filename)
            .collect();
        let Some(first) = named.first() else {
            return Err(Refusal::absent(format!(
                "{scope} does not have {filename}."
            )));
        };
        let hashes = locked.hashes_of(&first.filename).unwrap_or_default();
        named.retain(|offer| Locked::may_have(offer.sha256, hashes));
        let best = named
            .into_iter()
            .min_by_key(|offer| rank(&offer.place.treatment));
        best.cloned().ok_or_else(|| other_bytes(filename))
    }

    async fn locked_facts(&self, locked: &Locked, offer: &ChannelOffer) -> Result<Arc<Facts>> {
        let link = &offer.place.file.link.url;
        let known = self.shared.wheels.lock().get(link).cloned();
        let outcome = match known {
            Some(outcome) => outcome,
            None => self.keep_and_read(locked, &offer.place).await,
        };
        self.shared
            .wheels
            .lock()
            .insert(link.clone(), outcome.clone());
        let (sha256, facts) = outcome?;
        if !Locked::may_have(
            Some(sha256),
            locked.hashes_of(&offer.filename).unwrap_or_default(),
        ) {
            return Err(other_bytes(offer.filename.as_str()));
        }
        Ok(facts)
    }

    async fn keep_and_read(
        &self,
        locked: &Locked,
        treated: &Treated,
    ) -> Result<(Sha256, Arc<Facts>)> {
        let reading = self.reading(&locked.project);
        let file = &treated.file;
        if self.shared.is_saved && !file.is_hosted() && treated.treatment.rule().is_none() {
            self.shared.index.fetch_to_keep(reading, file).await?;
            self.shared.notes.lock().fetched.insert(file.link.key());
        }
        self.facts.of(reading, file).await
    }

    /// Notes the package's other locked files that the channel has fetched, as for machines that it was not told of.
    async fn note_fetched(&self, locked: &Locked) {
        let Ok(offers) = self.offers_of(locked).await else {
            return;
        };
        for offer in offers.iter() {
            let Treated { file, treatment } = &*offer.place;
            let is_stored = file.fetched().is_some_and(|stored| stored.size.is_some());
            if is_stored
                && treatment.rule().is_none()
                && locked.hashes_of(&offer.filename).is_some()
            {
                self.shared.notes.lock().fetched.insert(file.link.key());
            }
        }
    }

    /// The block on a file that the channel lacks. Malware is often taken down by its upstream, and is still blocked.
    fn block_by_name(&self, locked: &Locked, filename: &Filename) -> Option<Finding> {
        let reading = self.reading(&locked.project);
        let link = Link {
            filename: filename.as_str().to_owned(),
            ..Link::default()
        };
        let file = Candidate::upstream(filename.clone(), link, reading.channel.id, true);
        let treatment = reading.policy(&self.shared.index.db).treat_alone(&file);
        let ban = treatment
            .rule()
            .filter(|ban| ban.kind == BanKind::Blocked)?;
        Some(objections::refused(locked, ban))
    }

    async fn is_due_to_be_pruned(&self, file: &Candidate) -> bool {
        let Origin::Hosted { entry_id, .. } = file.origin else {
            return false;
        };
        if self.shared.is_saved {
            return false;
        }
        let once = self
            .shared
            .doomed
            .lock()
            .entry(file.channel_id)
            .or_default()
            .clone();
        let plan = self
            .shared
            .catalog
            .doomed_entries(file.channel_id, self.shared.reading.client());
        // It is only a warning, and worth no failure.
        let doomed = once
            .get_or_init(|| async { plan.await.unwrap_or_default() })
            .await;
        doomed.contains(&entry_id)
    }
}

fn other_bytes(filename: &str) -> Refusal {
    Refusal::absent(format!(
        "The channel's {filename} does not have the locked hash."
    ))
}

impl Supplier for ChannelSupplier<'_> {
    type Place = Arc<Treated>;
    type Error = Refusal;

    async fn listed_facts(&self, locked: &Locked, file: &LockedFile) -> Result<Arc<Facts>> {
        let offer = self.find(locked, &file.filename).await?;
        self.locked_facts(locked, &offer).await
    }

    async fn pinned_offers(&self, locked: &Locked) -> Result<Vec<ChannelOffer>> {
        let mut offers = self.offers_of(locked).await?.to_vec();
        offers.retain(|offer| !matches!(offer.place.treatment, Treatment::LeftOut(_)));
        offers_of_pin(offers, locked, &self.reading(&locked.project).scope).map_err(Refusal::absent)
    }

    async fn pinned_facts(&self, locked: &Locked, offer: &ChannelOffer) -> Result<Arc<Facts>> {
        self.locked_facts(locked, offer).await
    }

    async fn all_offers(&self, project: &ProjectName) -> Vec<ChannelOffer> {
        let offers = self
            .shared
            .offers
            .of(self.reading(project), project, None)
            .await;
        offers.unwrap_or_default().to_vec()
    }

    async fn trial_facts(&self, offer: &ChannelOffer) -> Option<Arc<Facts>> {
        let reading = self.reading(&offer.filename.project);
        let outcome = self.facts.of(reading, &offer.place.file).await;
        if outcome.as_ref().is_err_and(Refusal::is_temporary) {
            self.shared.notes.lock().is_incomplete = true;
        }
        Some(outcome.ok()?.1)
    }

    fn explain(&self, locked: &Locked, refusal: Refusal) -> Result<Finding> {
        let why = refusal.to_string();
        if refusal.is_temporary() {
            self.shared.notes.lock().is_incomplete = true;
            return Ok(unjudged::not_fetched(locked, &why, "Try again later."));
        }
        let fix = "Publish it to the channel, or give the channel an upstream that has it.";
        let mut finding = unjudged::not_fetched(locked, &why, fix);
        // An installer gets such a wheel from its own address, and not from the channel.
        if refusal.cause == Cause::Absent && !matches!(locked.source, Source::Index(_)) {
            finding.level = Level::Warning;
        }
        Ok(finding)
    }

    async fn objections(&self, locked: &Locked, filename: &Filename) -> Vec<Finding> {
        self.note_fetched(locked).await;
        let Ok(offer) = self.find(locked, filename.as_str()).await else {
            return Vec::from_iter(self.block_by_name(locked, filename));
        };
        let treated = &offer.place;
        if let Some(BanKind::HeldBack(end)) = treated.treatment.rule().map(|ban| ban.kind) {
            let mut notes = self.shared.notes.lock();
            notes.changes_at = Some(notes.changes_at.map_or(end, |other| other.min(end)));
        }
        let mut findings = Vec::from_iter(objections::of_treatment(locked, &treated.treatment));
        let in_memory = &self.shared.index.db.in_memory;
        let Some(home) = in_memory.channels().by_id(treated.file.channel_id).cloned() else {
            return findings;
        };
        findings.extend(objections::of_advisories(
            locked,
            treated,
            &home,
            &in_memory.advisories(),
        ));
        if home.settings.has_retention() && self.is_due_to_be_pruned(&treated.file).await {
            findings.push(objections::due_to_be_pruned(locked, &home));
        }
        findings
    }
}
