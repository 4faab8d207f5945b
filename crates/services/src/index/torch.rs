//! What `inspect` says of a wheel and the torch wheels that a channel offers.

use std::collections::{BTreeMap, BTreeSet};

use pep440_rs::VersionSpecifiers;

use model::access::Caller;
use model::api::{TorchFindings, TorchReport, TorchRequest};
use model::refusal::{Refusal, Result};
use model::release::binaries::Inspected;
use model::release::candidate::Candidate;
use model::release::torch::{Extension, Shelf, TorchVersion, exports_of, linux_platform, rank};
use wheel::native::{Demangler, Runtimes, Symbols, TORCH, TorchNeeds, Vendor};
use wheel::packaging::filename::Filename;
use wheel::packaging::variant::Variant;
use wheel::packaging::version::Version;

use super::reading::Reading;
use super::{BYTES_PER_FILE, Index};
use crate::inspector::{Answers, Needs, Question, need_read};

/// A server with torch's nightlies has thousands. Final releases come first.
const MOST_COMPARED_VERSIONS: usize = 24;

/// A wheel that someone asks about.
pub(super) struct Asked {
    pub filename: Filename,
    /// From its label and placement.
    pub variant: Variant,
    pub names: BTreeSet<String>,
    pub symbols: Symbols,
    pub needs: TorchNeeds,
    pub runtimes: Runtimes,
    /// What its `Requires-Dist` says after `torch`.
    pub requires: Option<String>,
}

impl Asked {
    fn extension(&self) -> Extension<'_> {
        Extension {
            filename: &self.filename,
            variant: &self.variant,
            needs: &self.needs,
            runtimes: &self.runtimes,
        }
    }
}

/// The torch wheels that one wheel is compared with.
struct Comparisons<'a> {
    /// Those that its label or placement means.
    own: Vec<&'a Candidate>,
    /// Those that were asked for, or else that the view means.
    chosen: Vec<&'a Candidate>,
    /// One of each version, newest first.
    versions: Vec<&'a Candidate>,
}

/// The torch wheels that a channel offers.
struct Held {
    shelf: Shelf,
    /// By platform and version.
    all: BTreeMap<String, BTreeMap<Version, Vec<Candidate>>>,
}

impl Held {
    fn new(torches: Vec<Candidate>) -> Self {
        let mut all: BTreeMap<String, BTreeMap<Version, Vec<Candidate>>> = BTreeMap::new();
        for torch in &torches {
            if let Some(platform) = linux_platform(&torch.filename)
                .filter(|_| torch.is_pending() || exports_of(torch).is_some())
            {
                all.entry(platform)
                    .or_default()
                    .entry(torch.filename.version.clone())
                    .or_default()
                    .push(torch.clone());
            }
        }
        Self {
            shelf: Shelf::new(torches),
            all,
        }
    }

    fn compare(
        &self,
        wheel: Extension,
        view: &Variant,
        asked: Option<&TorchVersion>,
    ) -> Result<Comparisons<'_>> {
        let (platform, in_view) = (
            linux_platform(wheel.filename).unwrap_or_default(),
            wheel.variant_in(view),
        );
        let by_version = || self.all.get(&platform).into_iter().flatten().rev();
        let best = |builds| {
            wheel
                .choose(builds, in_view.accelerator.as_ref())
                .first()
                .copied()
        };
        let finals_first = |is_final| {
            by_version().filter(move |(version, _)| version.any_prerelease() != is_final)
        };
        let versions = finals_first(true)
            .chain(finals_first(false))
            .filter_map(|(_, builds)| best(builds));
        let versions: Vec<&Candidate> = versions.take(MOST_COMPARED_VERSIONS).collect();
        let chosen = match asked {
            None => self.shelf.meant_by(&in_view, wheel),
            Some(asked) => {
                let named = || {
                    by_version()
                        .filter(|(version, _)| asked.matches(version))
                        .flat_map(|(_, builds)| builds)
                };
                // One that is named outright is compared even if it is for other hardware.
                let fitting = wheel
                    .choose(named(), in_view.accelerator.as_ref())
                    .first()
                    .copied();
                let torch = fitting.or(named().max_by_key(|torch| rank(torch)));
                vec![torch.ok_or_else(|| {
                    not_held(asked, &platform, by_version().map(|(version, _)| version))
                })?]
            }
        };
        Ok(Comparisons {
            own: self.shelf.meant_by(wheel.variant, wheel),
            chosen,
            versions,
        })
    }
}

fn not_held<'a>(
    asked: &TorchVersion,
    platform: &str,
    held: impl Iterator<Item = &'a Version>,
) -> Refusal {
    let held: Vec<String> = held
        .take(MOST_COMPARED_VERSIONS)
        .map(Version::to_string)
        .collect();
    let others = if held.is_empty() {
        String::new()
    } else {
        format!(" It has {}.", held.join(", "))
    };
    Refusal::absent(format!(
        "The channel has no torch {asked} for {platform}.{others} Publish it there, or give the path of its wheel."
    ))
}

/// The note for a `Requires-Dist` that lets an installer take a torch which the wheel does not link against.
fn loose_requirement(requires: &str, failing: &[&Candidate]) -> Option<String> {
    let clauses: VersionSpecifiers = requires.parse().ok()?;
    let versions = failing.iter().map(|torch| &torch.filename.version);
    let admitted: Vec<String> = versions
        .filter(|version| clauses.contains(version))
        .map(Version::to_string)
        .collect();
    (!admitted.is_empty()).then(|| {
        format!(
            "Its Requires-Dist, torch{clauses}, admits {}, which it does not link against.",
            admitted.join(" and ")
        )
    })
}

impl Index {
    /// For a wheel that only the asker has.
    pub async fn check_torch(
        &self,
        request: TorchRequest,
        caller: &Caller,
    ) -> Result<TorchFindings> {
        let TorchRequest {
            channel,
            filename,
            needs: names,
            vendor,
            cuda,
            cxx11_abi,
            requires,
            torch,
        } = request;
        let (reading, filename): (_, Filename) =
            (self.open(channel, caller).await?, filename.parse()?);
        let (symbols, variant) = (
            Symbols::named(&names),
            filename.variant().or(&reading.scope.place(&filename)?),
        );
        let (uses_cuda, uses_rocm) = (vendor == Some(Vendor::Nvidia), vendor == Some(Vendor::Amd));
        let runtimes = Runtimes {
            uses_cuda,
            uses_rocm,
            cuda,
            static_cuda_from: None,
        };
        let needs = TorchNeeds::new(&symbols, vendor, cxx11_abi);
        let wheel = Asked {
            filename,
            variant,
            names,
            symbols,
            needs,
            runtimes,
            requires,
        };
        Ok(self
            .torch_findings(&[wheel], &reading, torch.as_ref())
            .await?
            .remove(0))
    }

    /// One for each wheel.
    pub(super) async fn torch_findings(
        &self,
        wheels: &[Asked],
        reading: &Reading,
        asked: Option<&TorchVersion>,
    ) -> Result<Vec<TorchFindings>> {
        if wheels.is_empty() {
            return Ok(Vec::new());
        }
        let held = Held::new(self.torches(reading).await?);
        let compare = |wheel: &Asked| held.compare(wheel.extension(), &reading.scope.view, asked);
        let comparisons: Vec<Comparisons> = wheels.iter().map(compare).collect::<Result<_>>()?;
        let mut questions = Vec::new();
        for (
            wheel,
            Comparisons {
                own,
                chosen,
                versions,
            },
        ) in wheels.iter().zip(&comparisons)
        {
            let (needs, wheel) = (Needs::AtHand(&wheel.symbols), wheel.extension());
            questions.extend(
                own.iter()
                    .chain(chosen)
                    .chain(versions)
                    .map(|torch| Question {
                        wheel,
                        needs,
                        torch,
                    }),
            );
        }
        let unread = questions
            .iter()
            .map(|question| question.torch)
            .filter(|torch| torch.is_pending());
        let unread: BTreeMap<Option<i64>, &Candidate> =
            unread.map(|torch| (torch.file_id, torch)).collect();
        if !unread.is_empty() {
            // The asker comes again, and then finds them read.
            let mut awaited: Vec<Candidate> = unread.values().copied().cloned().collect();
            self.inspector
                .read_now(&mut awaited, &reading.torches(), |_| true)
                .await?;
            need_read(unread.into_values())?;
        }
        let (answers, mut demangler) = (
            self.inspector.linker.answer(&questions).await?,
            Demangler::default(),
        );
        let mut findings = Vec::new();
        for (wheel, comparisons) in wheels.iter().zip(&comparisons) {
            let (mut found, against) = sum_up(wheel, comparisons, &answers);
            found.torch.against = against.map(|torch| torch.link.filename.clone());
            if let Some(torch) =
                against.filter(|torch| answers.lacking(wheel.extension(), torch) > Some(0))
                && let Some(exports) = self.inspector.linker.exports(torch).await?
            {
                found.torch.missing = demangler.sorted(&exports.lacking(&wheel.names));
            }
            findings.push(found);
        }
        Ok(findings)
    }

    async fn torches(&self, reading: &Reading) -> Result<Vec<Candidate>> {
        let ids = self
            .db
            .in_memory
            .channels()
            .reach_of(&reading.channel)
            .ids();
        let hosted = self.db.read().await?.listed_files(&ids, TORCH).await?;
        let files = hosted + self.db.read().await?.count_fetched(TORCH).await?;
        self.budget
            .hold_for_read(2 * files * BYTES_PER_FILE)
            .await?;
        self.inspector.linker.torches(&reading.channel).await
    }
}

/// All but the names of the missing symbols, and the torch that those are to be taken from.
fn sum_up<'a>(
    asked: &Asked,
    comparisons: &Comparisons<'a>,
    answers: &Answers,
) -> (TorchFindings, Option<&'a Candidate>) {
    let (
        wheel,
        Comparisons {
            own,
            chosen,
            versions,
        },
    ) = (asked.extension(), comparisons);
    let with = |is_linking: bool| -> Vec<&Candidate> {
        let is_so = |torch: &&Candidate| {
            answers
                .lacking(wheel, torch)
                .is_some_and(|lacking| (lacking == 0) == is_linking)
        };
        versions.iter().copied().filter(is_so).collect()
    };
    let named = |torches: &[&Candidate]| {
        torches
            .iter()
            .map(|torch| torch.filename.version.to_string())
            .collect()
    };
    let (linking, failing) = (with(true), with(false));
    let shortfalls = [own, chosen]
        .into_iter()
        .filter_map(|torches| answers.shortfall(wheel, torches));
    let mut mismatches: Vec<_> = shortfalls
        .map(|shortfall| shortfall.mismatch(wheel.needs))
        .collect();
    mismatches.dedup();
    let findings = TorchFindings {
        torch: TorchReport {
            needs: wheel.needs.count,
            links: named(&linking),
            fails: named(&failing),
            ..Default::default()
        },
        mismatches,
        notes: asked
            .requires
            .iter()
            .filter_map(|requires| loose_requirement(requires, &failing))
            .collect(),
    };
    let against = chosen
        .iter()
        .find(|torch| answers.lacking(wheel, torch) == Some(0))
        .or(chosen.first());
    (findings, against.copied())
}
