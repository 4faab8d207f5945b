//! What `inspect` says of a wheel and the torch wheels that a channel offers.

use std::collections::{BTreeMap, BTreeSet};

use boxed::boxed;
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

use super::Reports;
use crate::index::BYTES_PER_FILE;
use crate::index::Reading;
use crate::inspector::{Answers, Needs, Question, need_read};
use wheel::native::Summary;

/// How many versions of torch a wheel is compared with. A server with torch's nightlies has thousands.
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
}

impl Asked {
    /// For a wheel on this server. `names` are the torch symbols that it needs.
    pub fn new(wheel: Candidate, summary: &Summary, names: BTreeSet<String>) -> Self {
        let symbols = Symbols::named(&names);
        let needs = summary.torch_needs.clone();
        Self {
            filename: wheel.filename,
            variant: wheel.variant,
            needs: needs.unwrap_or_else(|| TorchNeeds::new(&symbols, None, None)),
            runtimes: summary.runtimes.clone(),
            names,
            symbols,
        }
    }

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
    /// The torches that its label, its placement or its requirement means.
    own: Vec<&'a Candidate>,
    /// The torches that were asked for, or else that the view means.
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
    fn new(torches: Vec<Candidate>, is_whole: bool) -> Self {
        let mut all: BTreeMap<String, BTreeMap<Version, Vec<Candidate>>> = BTreeMap::new();
        for torch in &torches {
            let is_comparable = torch.is_pending() || exports_of(torch).is_some();
            if is_comparable && let Some(platform) = linux_platform(&torch.filename) {
                all.entry(platform)
                    .or_default()
                    .entry(torch.filename.version.clone())
                    .or_default()
                    .push(torch.clone());
            }
        }
        Self {
            shelf: Shelf::new(torches, is_whole),
            all,
        }
    }

    fn compare(
        &self,
        wheel: Extension,
        view: &Variant,
        asked: Option<&TorchVersion>,
    ) -> Result<Comparisons<'_>> {
        let platform = linux_platform(wheel.filename).unwrap_or_default();
        let in_view = wheel.variant_in(view);
        let versions = self.one_of_each_version(wheel, &platform, &in_view);
        let chosen = match asked {
            None => self.shelf.meant_by(&in_view, wheel),
            Some(asked) => vec![self.named(wheel, &platform, &in_view, asked)?],
        };
        Ok(Comparisons {
            own: self.shelf.own_torches(wheel),
            chosen,
            versions,
        })
    }

    /// The builds of each version for a platform, newest version first.
    fn by_version(&self, platform: &str) -> Vec<(&Version, &Vec<Candidate>)> {
        self.all.get(platform).into_iter().flatten().rev().collect()
    }

    /// The build of each version that suits `wheel` best. Final releases come first.
    fn one_of_each_version(
        &self,
        wheel: Extension,
        platform: &str,
        in_view: &Variant,
    ) -> Vec<&Candidate> {
        let mut versions = self.by_version(platform);
        versions.sort_by_key(|(version, _)| version.any_prerelease());
        let mut best = Vec::new();
        for (_, builds) in versions {
            let fitting = wheel.choose(builds, in_view.accelerator.as_ref());
            best.extend(fitting.first().copied());
            if best.len() == MOST_COMPARED_VERSIONS {
                break;
            }
        }
        best
    }

    /// The best build of the version that was asked for. It is compared even if it is for other hardware.
    fn named(
        &self,
        wheel: Extension,
        platform: &str,
        in_view: &Variant,
        asked: &TorchVersion,
    ) -> Result<&Candidate> {
        let versions = self.by_version(platform);
        let mut named: Vec<&Candidate> = Vec::new();
        for &(version, builds) in &versions {
            if asked.matches(version) {
                named.extend(builds);
            }
        }
        let fitting = wheel.choose(named.iter().copied(), in_view.accelerator.as_ref());
        if let Some(&torch) = fitting.first() {
            return Ok(torch);
        }
        match named.into_iter().max_by_key(|torch| rank(torch)) {
            Some(torch) => Ok(torch),
            None => {
                let held = versions.into_iter().map(|(version, _)| version);
                Err(not_held(asked, platform, held))
            }
        }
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

impl Reports {
    /// Compares a wheel that only the asker has with the channel's torches.
    #[boxed]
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
        let reading = self.index.open(channel, caller).await?;
        let filename: Filename = filename.parse()?;
        let symbols = Symbols::named(&names);
        let variant = filename.variant().or(&reading.scope.place(&filename)?);
        let runtimes = Runtimes {
            uses_cuda: vendor == Some(Vendor::Nvidia),
            uses_rocm: vendor == Some(Vendor::Amd),
            cuda,
            static_cuda_from: None,
        };
        let needs = TorchNeeds {
            requires,
            ..TorchNeeds::new(&symbols, vendor, cxx11_abi)
        };
        let wheel = Asked {
            filename,
            variant,
            names,
            symbols,
            needs,
            runtimes,
        };
        Ok(self
            .torch_findings(&[wheel], &reading, torch.as_ref())
            .await?
            .remove(0))
    }

    /// The findings of each wheel, in the same order.
    pub(super) async fn torch_findings(
        &self,
        wheels: &[Asked],
        reading: &Reading,
        asked: Option<&TorchVersion>,
    ) -> Result<Vec<TorchFindings>> {
        if wheels.is_empty() {
            return Ok(Vec::new());
        }
        let is_whole = !self
            .inspector
            .linker
            .has_upstream_torches(&reading.channel)
            .await?;
        let held = Held::new(self.torches(reading).await?, is_whole);
        let compare = |wheel: &Asked| held.compare(wheel.extension(), &reading.scope.view, asked);
        let comparisons: Vec<Comparisons> = wheels.iter().map(compare).collect::<Result<_>>()?;
        let questions = questions_for(wheels, &comparisons);
        self.need_torches_read(&questions, reading).await?;
        let answers = self.inspector.linker.answer(&questions).await?;
        let mut demangler = Demangler::default();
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

    /// Refuses if one of the torches has not been read yet, after having it read. The asker comes again, and then finds
    /// it read.
    async fn need_torches_read(&self, questions: &[Question<'_>], reading: &Reading) -> Result<()> {
        let mut unread: BTreeMap<Option<i64>, &Candidate> = BTreeMap::new();
        for question in questions {
            if question.torch.is_pending() {
                unread.insert(question.torch.file_id, question.torch);
            }
        }
        if unread.is_empty() {
            return Ok(());
        }
        let mut awaited: Vec<Candidate> = unread.values().copied().cloned().collect();
        self.inspector
            .read_now(&mut awaited, &reading.torches(), |_| true)
            .await?;
        need_read(unread.into_values())
    }

    async fn torches(&self, reading: &Reading) -> Result<Vec<Candidate>> {
        let ids = self
            .db
            .in_memory
            .channels()
            .reach_of(&reading.channel)
            .ids();
        let hosted = self
            .db
            .read()
            .await?
            .summaries()
            .listed_files(&ids, TORCH)
            .await?;
        let files = hosted + self.db.read().await?.fetched().count(TORCH).await?;
        self.budget
            .hold_for_read(2 * files * BYTES_PER_FILE)
            .await?;
        self.inspector.linker.torches(&reading.channel).await
    }
}

/// One question for each wheel and each torch that it is compared with.
fn questions_for<'a>(wheels: &'a [Asked], comparisons: &[Comparisons<'a>]) -> Vec<Question<'a>> {
    let mut questions = Vec::new();
    for (wheel, compared) in wheels.iter().zip(comparisons) {
        let torches = compared
            .own
            .iter()
            .chain(&compared.chosen)
            .chain(&compared.versions);
        for &torch in torches {
            questions.push(Question {
                wheel: wheel.extension(),
                needs: Needs::AtHand(&wheel.symbols),
                torch,
            });
        }
    }
    questions
}

/// A wheel's findings without the names of the missing symbols, and the torch that those are to be taken from.
fn sum_up<'a>(
    asked: &Asked,
    comparisons: &Comparisons<'a>,
    answers: &Answers,
) -> (TorchFindings, Option<&'a Candidate>) {
    let wheel = asked.extension();
    let Comparisons {
        own,
        chosen,
        versions,
    } = comparisons;
    let mut linking = Vec::new();
    let mut failing = Vec::new();
    for &torch in versions {
        match answers.lacking(wheel, torch) {
            Some(0) => linking.push(torch),
            Some(_) => failing.push(torch),
            None => {}
        }
    }
    let named = |torches: &[&Candidate]| {
        torches
            .iter()
            .map(|torch| torch.filename.version.to_string())
            .collect()
    };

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
            .needs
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
