//! What a page does with a file. Pages, downloads, `why`, `export` and the web pages all ask here, so they cannot disagree.

mod bans;
mod gpus;
mod relay;
#[cfg(test)]
mod tests;
mod treatment;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use wheel::packaging::name::ProjectName;
use wheel::packaging::version::{Version, release_of};

use super::candidate::{Candidate, Origin, Presence};
use super::entry::{Entry, State};
use super::torch::linux_platform;
use crate::channel::ChannelName;
use crate::channel::all::Channels;
use crate::channel::reach::{Chain, Reach};
use crate::channel::view::{Scope, claim};
use crate::time::Moment;
use crate::upstream::advisory::Advisories;
use crate::upstream::block::Blocks;

pub use treatment::{Ban, BanKind, Omission, Treatment, Yank};

/// All that the answer depends on, besides the files.
pub struct Policy {
    pub scope: Scope,
    reach: Reach,
    channels: Arc<Channels>,
    /// By channel id: its place in the reach, and the ways to it.
    ways: HashMap<i64, (usize, Vec<Way>)>,
    blocks: Arc<Blocks>,
    advisories: Arc<Advisories>,
    /// The moment that is being read, by which a file's age goes.
    at: Moment,
    /// Projects that have builds for GPUs, which `treat` may not be shown.
    gpu_projects: HashSet<ProjectName>,
}

/// One way from the channel that is read to one that it includes.
struct Way {
    /// The positions of its channels in the reach.
    places: Vec<usize>,
    chain: Chain,
}

impl Policy {
    pub fn new(
        scope: Scope,
        reach: Reach,
        channels: Arc<Channels>,
        blocks: Arc<Blocks>,
        advisories: Arc<Advisories>,
        at: Moment,
    ) -> Self {
        let mut ways = HashMap::new();
        for (place, member) in reach.0.iter().enumerate() {
            let way = |places: Vec<usize>| {
                Some(Way {
                    chain: reach.chain_of(&places, &channels)?,
                    places,
                })
            };
            let ways_to_member = reach.ways_to(place).into_iter().filter_map(way).collect();
            ways.insert(member.id, (place, ways_to_member));
        }
        Self {
            scope,
            ways,
            reach,
            channels,
            blocks,
            advisories,
            at,
            gpu_projects: HashSet::new(),
        }
    }

    /// One treatment for each file. `files` must have all of each release that they have some of.
    pub fn treat(&self, files: &[Candidate]) -> Vec<Treatment> {
        let mut treatments: Vec<Treatment> =
            files.iter().map(|file| self.treat_alone(file)).collect();
        self.give_each_name_to_one(files, &mut treatments);
        self.yank_other_hardware(files, &mut treatments);
        self.leave_out_for_gpus(files, &mut treatments);
        treatments
    }

    /// The files that the page has, oldest version first, each with the yank that the page gives it.
    pub fn page(&self, files: Vec<Candidate>) -> Vec<Candidate> {
        let treatments = self.treat(&files);
        let mut shown = Vec::new();
        for (mut file, treatment) in files.into_iter().zip(treatments) {
            if let Treatment::Yanked(yank) = &treatment {
                file.show_as_yanked(yank);
            }
            if treatment.is_on_page() {
                shown.push(file);
            }
        }
        sort_for_page(&mut shown);
        shown
    }

    /// The part of `treat` that looks at no other file. It says all about a download: the rest refuses none.
    pub fn treat_alone(&self, file: &Candidate) -> Treatment {
        let ways = self
            .ways
            .get(&file.channel_id)
            .map_or(&[][..], |(_, ways)| ways);
        // A channel gives all that it offers, so the way that lets the file come furthest counts.
        let rank = |treatment: &Treatment| match treatment {
            Treatment::Offered | Treatment::Yanked(_) => 0,
            Treatment::LeftOut(_) => 1,
            Treatment::Refused(_) => 2,
        };
        let treatments = ways.iter().map(|way| self.treat_on(way, file));
        treatments
            .min_by_key(rank)
            .unwrap_or(Treatment::LeftOut(Omission::Unlisted(State::Deleted)))
    }

    /// Gives each hosted file that the whole channel's pages do not offer the reason for that, yanks apart.
    pub fn note_withheld(&self, entries: &mut [Entry]) {
        for entry in entries {
            entry.withheld = match self.treat_alone(&Candidate::hosted(entry.clone())) {
                Treatment::Refused(ban) => Some(ban.why),
                Treatment::LeftOut(Omission::Ungated) => {
                    Some("left out, as its channel lacks the gate for it".to_owned())
                }
                Treatment::Yanked(Yank::Mismatch(message)) => Some(format!(
                    "yanked for a mismatch: {}",
                    message.trim_end_matches('.')
                )),
                _ => None,
            };
        }
    }

    /// As `note_withheld`, but only for blocks and malware. Gates look at mismatches themselves.
    pub fn note_blocked(&self, entries: &mut [Entry]) {
        for entry in entries {
            entry.withheld = self.rule_against(entry);
        }
    }

    /// The block or the record of malware that hides a hosted file, in words that follow its name and "is".
    pub fn rule_against(&self, entry: &Entry) -> Option<String> {
        self.treat_alone(&Candidate::hosted(entry.clone()))
            .rule()
            .map(|ban| ban.why.clone())
    }

    fn treat_on(&self, way: &Way, file: &Candidate) -> Treatment {
        if matches!(file.presence, Presence::Unlisted(state) if state.is_deleted()) {
            let why = format!("deleted from {}", self.scope.channel);
            let cure = "Resolve it again from the index.".to_owned();
            return Treatment::Refused(Ban {
                kind: BanKind::Deleted,
                why,
                cure,
            });
        }
        if let Some(ban) = self.ban(file, &way.chain) {
            return Treatment::Refused(ban);
        }
        let is_in_view = file.variant.is_in(&self.scope.view);
        if is_in_view && let Some(why) = self.objection(file, &way.chain) {
            let cure = format!("Resolve it again from {}.", self.scope);
            return Treatment::Refused(Ban {
                kind: BanKind::DoesNotRun,
                why,
                cure,
            });
        }
        if let Presence::Unlisted(state) = file.presence {
            return Treatment::LeftOut(Omission::Unlisted(state));
        }
        if !is_in_view {
            return Treatment::LeftOut(Omission::OtherVariant);
        }
        if !self.passes_gates(&file.filename.project, way) {
            return Treatment::LeftOut(Omission::Ungated);
        }
        yank_of(file).map_or(Treatment::Offered, Treatment::Yanked)
    }

    /// Whether the last channel of a way holds a project to the gates of all the others.
    fn passes_gates(&self, project: &ProjectName, way: &Way) -> bool {
        let mut lineage = way
            .places
            .iter()
            .rev()
            .map(|place| self.reach.0[*place].gates(&self.channels));
        let Some(own) = lineage.next() else {
            return true;
        };
        lineage.all(|includer| !includer.cover(project) || own.ask_all_of(includer, project))
    }

    /// Leaves out all but the best of the files that share a name, since no page lists a filename twice.
    fn give_each_name_to_one(&self, files: &[Candidate], treatments: &mut [Treatment]) {
        let mut namesakes: HashMap<&str, Vec<usize>> = HashMap::new();
        for (at, file) in files
            .iter()
            .enumerate()
            .filter(|(at, _)| treatments[*at].is_on_page())
        {
            namesakes
                .entry(file.filename.as_str())
                .or_default()
                .push(at);
        }
        let rank = |at: &usize| {
            let file = &files[*at];
            let place = self.ways.get(&file.channel_id).map(|(place, _)| *place);
            (
                !file.is_hosted(),
                file.presence != Presence::Current,
                place,
                claim(&file.placement, &self.scope.view),
            )
        };
        for rivals in namesakes.into_values().filter(|rivals| rivals.len() > 1) {
            let best_rank = rivals.iter().map(rank).min();
            let mut best: Vec<usize> = rivals
                .iter()
                .copied()
                .filter(|at| Some(rank(at)) == best_rank)
                .collect();
            let is_contested = best
                .iter()
                .any(|at| files[*at].sha256() != files[best[0]].sha256());
            // Their upload times may differ, so the choice must not depend on the order in which they were read.
            best.sort_by_key(|at| (treatments[*at] != Treatment::Offered, entry_id(&files[*at])));
            for at in rivals {
                if is_contested && best.contains(&at) {
                    treatments[at] = Treatment::LeftOut(Omission::Contested);
                } else if at != best[0] {
                    treatments[at] = Treatment::LeftOut(Omission::Shadowed);
                }
            }
        }
    }

    /// Yanks builds for other hardware where the view names none and the release has one for CUDA or the CPU.
    /// Installers take the label that sorts last, which is `rocm` or `xpu`. Whoever names no hardware expects CUDA.
    fn yank_other_hardware(&self, files: &[Candidate], treatments: &mut [Treatment]) {
        let names_hardware = self.scope.view.accelerator.is_some() || !self.scope.gpus.is_empty();
        if names_hardware || !files.iter().any(is_for_other_hardware) {
            return;
        }
        let release = |file: &Candidate| {
            (
                file.filename.project.clone(),
                release_of(&file.filename.version),
            )
        };
        // One that is yanked or blocked counts too: its users are better served by an older release than by ROCm.
        let usual = files.iter().filter(|file| {
            is_for_cuda_or_cpu(file) && !matches!(file.presence, Presence::Unlisted(_))
        });
        let usual: HashSet<(ProjectName, Version)> = usual.map(release).collect();
        for (file, treatment) in files.iter().zip(treatments) {
            if *treatment == Treatment::Offered
                && is_for_other_hardware(file)
                && usual.contains(&release(file))
            {
                *treatment =
                    Treatment::Yanked(Yank::OtherHardware(own_view_of(file, &self.scope.channel)));
            }
        }
    }
}

impl Candidate {
    fn show_as_yanked(&mut self, yank: &Yank) {
        self.link.yanked = Some(yank.reason());
        self.link.is_yanked_by_view = matches!(yank, Yank::OtherHardware(_));
    }
}

fn sort_for_page(files: &mut [Candidate]) {
    fn order(file: &Candidate) -> impl Ord {
        (
            &file.filename.project,
            &file.filename.version,
            file.filename.as_str(),
        )
    }
    files.sort_by(|a, b| order(a).cmp(&order(b)));
}

/// Why resolvers are to pass a file over, whatever other files there are.
fn yank_of(file: &Candidate) -> Option<Yank> {
    if let Some(reason) = &file.link.yanked {
        return Some(Yank::Given(reason.clone()));
    }
    match file.presence {
        Presence::Lingering(State::Pruned, _) => Some(Yank::Pruned),
        Presence::Lingering(..) => Some(Yank::RolledBack),
        Presence::LeftUpstream => Some(Yank::LeftUpstream),
        Presence::Current | Presence::Unlisted(_) => {
            let mismatch = file
                .binaries
                .fatal_mismatch(&file.filename, &file.variant)?;
            Some(Yank::Mismatch(mismatch.message))
        }
    }
}

fn entry_id(file: &Candidate) -> Option<i64> {
    match file.origin {
        Origin::Hosted { entry_id, .. } => Some(entry_id),
        Origin::Upstream { .. } => None,
    }
}

/// Whether a file is for CUDA or the CPU.
/// A wheel for Linux without a label counts, since that is how PyPI has the builds for CUDA.
fn is_for_cuda_or_cpu(file: &Candidate) -> bool {
    match &file.variant.accelerator {
        Some(accelerator) => matches!(accelerator.kind(), "cuda" | "cpu"),
        None => linux_platform(&file.filename).is_some(),
    }
}

fn is_for_other_hardware(file: &Candidate) -> bool {
    file.variant.accelerator.is_some() && !is_for_cuda_or_cpu(file)
}

fn own_view_of(file: &Candidate, channel: &ChannelName) -> String {
    match file.variant.view().accelerator {
        Some(accelerator) => {
            format!("It is for {accelerator}. Install it from /{channel}/{accelerator}/simple/")
        }
        None => format!(
            "It is for {}. Ask for it as =={}",
            file.variant, file.filename.version
        ),
    }
}
