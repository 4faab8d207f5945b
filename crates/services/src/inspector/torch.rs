//! Checks wheels against the torch wheels that their channel offers. Nothing of it is stored, so answers follow when a torch
//! comes or goes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use boxed::boxed;
use quick_cache::sync::Cache;
use tokio::sync::Mutex;

use model::channel::Channel;
use model::refusal::Result;
use model::release::binaries::{Inspected, TorchCheck};
use model::release::candidate::Candidate;
use model::release::policy::{Omission, Treatment};
use model::release::torch::{Extension, Shelf, Shortfall, exports_of};
use store::db::{Db, Stamp, Which};
use wheel::native::{Fingerprint, Symbols, TORCH};
use wheel::packaging::variant::Variant;

/// Each takes about 50 bytes.
const REMEMBERED_PAIRS: usize = 40_000;
/// Each has about 1 MB.
const REMEMBERED_TORCHES: usize = 4;
/// Bounds what one query brings to about 2 MB.
const NEEDS_AT_ONCE: usize = 250_000;
const FILES_AT_ONCE: usize = 500;

const REMEMBERED_SHELVES: usize = 64;

/// Which torches wheels are checked against: those that a channel offers. So no upload elsewhere changes its answers.
pub struct Torches {
    pub channel: Arc<Channel>,
    /// Its torch is checked too, besides the one that a wheel names.
    pub view: Variant,
}

impl Torches {
    pub fn of(channel: &Arc<Channel>) -> Self {
        Self {
            channel: channel.clone(),
            view: Variant::default(),
        }
    }
}

/// What a wheel needs, and what a torch exports.
pub type Pair = (Fingerprint, Fingerprint);

/// Where the symbols that a wheel needs are to be had.
#[derive(Clone, Copy)]
pub enum Needs<'a> {
    Stored { file_id: i64 },
    AtHand(&'a Symbols),
}

/// A wheel, and a torch to check it against.
pub struct Question<'a> {
    pub wheel: Extension<'a>,
    pub needs: Needs<'a>,
    pub torch: &'a Candidate,
}

/// How many symbols each torch lacks. A pair whose symbols are lost is not in it.
pub struct Answers(HashMap<Pair, usize>);

fn pair(wheel: Extension, torch: &Candidate) -> Option<Pair> {
    Some((wheel.needs.fingerprint, exports_of(torch)?.fingerprint))
}

impl Answers {
    pub fn lacking(&self, wheel: Extension, torch: &Candidate) -> Option<usize> {
        self.0.get(&pair(wheel, torch)?).copied()
    }

    /// What the first torch lacks, if the wheel is known to link against none of them.
    pub fn shortfall(&self, wheel: Extension, torches: &[&Candidate]) -> Option<Shortfall> {
        let lacking = |torch: &Candidate| self.lacking(wheel, torch).filter(|lacking| *lacking > 0);
        if torches.iter().any(|torch| lacking(torch).is_none()) {
            return None;
        }
        let first = torches.first()?;
        Some(Shortfall::new(
            &first.filename,
            exports_of(first)?,
            lacking(first)?,
        ))
    }
}

pub struct Linker {
    db: Arc<Db>,
    /// Each channel's torches, by its id. A shelf is kept only while all its torches have been read, since the journal does not say when one is.
    shelves: Cache<i64, (Stamp, Arc<Shelf>)>,
    /// Held while a shelf is made, so that those who wait find it.
    shelving: Mutex<()>,
    exports: Cache<Fingerprint, Arc<Symbols>>,
    lacking: Cache<Pair, usize>,
}

impl Linker {
    pub fn new(db: Arc<Db>) -> Self {
        Self {
            db,
            shelves: Cache::new(REMEMBERED_SHELVES),
            shelving: Mutex::default(),
            exports: Cache::new(REMEMBERED_TORCHES),
            lacking: Cache::new(REMEMBERED_PAIRS),
        }
    }

    /// The wheels of torch that a channel offers: hosted ones, and those that it has fetched.
    pub async fn torches(&self, channel: &Arc<Channel>) -> Result<Vec<Candidate>> {
        let ids = self.db.in_memory.channels().reach_of(channel).ids();
        let hosted = self
            .db
            .read()
            .await?
            .listings()
            .project_entries(&ids, TORCH, Which::Listed)
            .await?;
        let mut torches: Vec<Candidate> = hosted.into_iter().map(Candidate::hosted).collect();

        let supply = self.db.supply(channel, &TORCH.parse()?).await?;
        for file in self
            .db
            .read()
            .await?
            .fetched()
            .of_project(&supply.channel_ids, TORCH)
            .await?
        {
            if file.used_by.is_some() && (file.is_kept() || supply.route_of(&file.source).is_some())
            {
                torches.extend(file.candidate(&supply));
            }
        }
        let policy = self.db.policy_of(channel);
        torches.retain(|torch| {
            let is_withheld = matches!(
                policy.treat_alone(torch),
                Treatment::Refused(_) | Treatment::LeftOut(Omission::Ungated)
            );
            torch.filename.is_wheel() && torch.file_id.is_some() && !is_withheld
        });
        Ok(torches)
    }

    /// Whether a channel may get torches that `torches` does not know of, from an upstream.
    pub async fn has_upstream_torches(&self, channel: &Arc<Channel>) -> Result<bool> {
        let supply = self.db.supply(channel, &TORCH.parse()?).await?;
        Ok(!supply.routes.is_empty())
    }

    async fn shelf(&self, channel: &Arc<Channel>) -> Result<Arc<Shelf>> {
        let _turn = self.shelving.lock().await;
        if let Some((_, shelf)) = self
            .shelves
            .get(&channel.id)
            .filter(|(stamp, _)| self.db.in_memory.is_current(*stamp))
        {
            return Ok(shelf);
        }
        let stamp = self.db.in_memory.stamp(Some(TORCH));
        // The stamp is of now, and the caller may have found the channel earlier.
        let channels = self.db.in_memory.channels();
        let channel = channels.by_id(channel.id).unwrap_or(channel);
        let torches = self.torches(channel).await?;
        let is_whole = !self.has_upstream_torches(channel).await?;
        let is_settled = torches
            .iter()
            .all(|torch| !torch.is_pending() && torch.binaries.summary.is_some());
        let shelf = Arc::new(Shelf::new(torches, is_whole));
        if is_settled {
            self.shelves.insert(channel.id, (stamp, shelf.clone()));
        }
        Ok(shelf)
    }

    /// One check for each wheel, and the files of the torches that are still to be read for them.
    pub async fn check(
        &self,
        wheels: &[(Extension<'_>, Needs<'_>)],
        Torches { channel, view }: &Torches,
    ) -> Result<(Vec<TorchCheck>, Vec<i64>)> {
        let names_torch =
            |(wheel, _): &(Extension, Needs)| wheel.names_a_torch() || view.framework.is_some();
        if !wheels.iter().any(names_torch) {
            return Ok((vec![TorchCheck::default(); wheels.len()], Vec::new()));
        }
        let shelf = self.shelf(channel).await?;
        let meant = |wheel: Extension| {
            [
                shelf.own_torches(wheel),
                shelf.meant_by(&wheel.variant_in(view), wheel),
            ]
        };
        let meant: Vec<[Vec<&Candidate>; 2]> =
            wheels.iter().map(|(wheel, _)| meant(*wheel)).collect();
        let mut questions = Vec::new();
        for (&(wheel, needs), torches) in wheels.iter().zip(&meant) {
            questions.extend(torches.iter().flatten().map(|torch| Question {
                wheel,
                needs,
                torch,
            }));
        }
        let answers = self.answer(&questions).await?;
        let checks = wheels
            .iter()
            .zip(&meant)
            .map(|((wheel, _), [own, of_view])| TorchCheck {
                mismatch: answers
                    .shortfall(*wheel, own)
                    .map(|shortfall| shortfall.mismatch(wheel.needs)),
                against_view: answers
                    .shortfall(*wheel, of_view)
                    .map(|shortfall| shortfall.describe(wheel.needs)),
                is_pending: own.iter().chain(of_view).any(|torch| torch.is_pending()),
            });
        let mut awaited: Vec<i64> = meant
            .iter()
            .flatten()
            .flatten()
            .filter(|torch| torch.is_pending())
            .filter_map(|torch| torch.file_id)
            .collect();
        awaited.sort_unstable();
        awaited.dedup();
        Ok((checks.collect(), awaited))
    }

    /// Counts the symbols that each torch lacks. Holds the exports of one torch at a time.
    #[boxed]
    pub async fn answer(&self, questions: &[Question<'_>]) -> Result<Answers> {
        let mut answers = HashMap::new();
        let mut open: BTreeMap<Fingerprint, BTreeMap<Fingerprint, &Question>> = BTreeMap::new();
        for question in questions {
            let Some(pair @ (needs, exports)) = pair(question.wheel, question.torch) else {
                continue;
            };
            match self.lacking.get(&pair) {
                Some(lacking) => _ = answers.insert(pair, lacking),
                None => _ = open.entry(exports).or_default().insert(needs, question),
            }
        }
        for (of_torch, questions) in open {
            let questions: Vec<&Question> = questions.into_values().collect();
            let Some(exports) = self.exports(questions[0].torch).await? else {
                continue;
            };
            let largest = questions
                .iter()
                .map(|question| question.wheel.needs.count)
                .max()
                .unwrap_or(0);
            let at_once = (NEEDS_AT_ONCE / largest.max(1)).clamp(1, FILES_AT_ONCE);
            for batch in questions.chunks(at_once) {
                let stored = self.stored_needs(batch).await?;
                for question in batch {
                    let needs = match question.needs {
                        Needs::Stored { file_id } => stored.get(&file_id),
                        Needs::AtHand(symbols) => Some(symbols),
                    };
                    let Some(needs) = needs else { continue };
                    let pair = (question.wheel.needs.fingerprint, of_torch);
                    let lacking = exports.count_lacking(needs);
                    self.lacking.insert(pair, lacking);
                    answers.insert(pair, lacking);
                }
            }
        }
        Ok(Answers(answers))
    }

    async fn stored_needs(&self, questions: &[&Question<'_>]) -> Result<HashMap<i64, Symbols>> {
        let file_id = |question: &&Question| {
            if let Needs::Stored { file_id } = question.needs {
                Some(file_id)
            } else {
                None
            }
        };
        let file_ids: Vec<i64> = questions.iter().filter_map(file_id).collect();
        Ok(self
            .db
            .read()
            .await?
            .binaries()
            .torch_symbols(&file_ids)
            .await?
            .into_iter()
            .collect())
    }

    /// The symbols that a torch exports. None if its wheel is gone meanwhile.
    pub async fn exports(&self, torch: &Candidate) -> Result<Option<Arc<Symbols>>> {
        let Some(fingerprint) = exports_of(torch).map(|exports| exports.fingerprint) else {
            return Ok(None);
        };
        if let Some(exports) = self.exports.get(&fingerprint) {
            return Ok(Some(exports));
        }
        let stored = self
            .db
            .read()
            .await?
            .binaries()
            .torch_symbols(torch.file_id.as_slice())
            .await?
            .pop();
        let Some((_, exports)) = stored else {
            return Ok(None);
        };
        // A file's id may be used again.
        if exports.fingerprint() != fingerprint {
            return Ok(None);
        }
        let exports = Arc::new(exports);
        self.exports.insert(fingerprint, exports.clone());
        Ok(Some(exports))
    }
}
