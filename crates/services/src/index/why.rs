//! The file that an installer would get from a view, and what is wrong with each other.

use model::access::Caller;
use model::api::{Explained, Explanation, FileQuery, PIP_DISCARDS, Standing};
use model::channel::view::Scope;
use model::history::past::Availability;
use model::refusal::{Refusal, Result};
use model::release::candidate::{Candidate, Origin};
use model::release::choice::{
    Machine, commit_order_warning, is_other_abi, is_other_commit, preference,
};
use model::release::entry::{Entry, State};
use model::release::policy::{BanKind, Omission, Treatment};
use store::budget::READ_PATIENCE;
use store::db::Which;
use wheel::native::{Gpu, Judgement};
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::ascii_line;
use wheel::packaging::variant::abi_in_words;
use wheel::packaging::version::{pin_matches, release_of};

use super::reading::Reading;
use super::{BYTES_PER_FILE, Index};
use crate::upstream::{Asking, Listing};

const BOTH_ABIS: &str = "Builds for both C++ ABIs compete here, and installers take the higher label whichever your torch \
    has. Pin the label, or put that torch on this server and use a view with GPUs.";

/// A candidate, with what the view's page does with it.
struct Judged {
    /// Its link has the yank that the page gives it.
    file: Candidate,
    source: String,
    /// Why the page leaves it out.
    hidden: Option<String>,
}

impl Index {
    pub async fn why(&self, query: &FileQuery, caller: &Caller) -> Result<Explanation> {
        let machine = query.machine()?;
        let reading = self.open(query.channel.clone(), caller).await?;
        let scope = &reading.scope;
        let named = query
            .project
            .as_ref()
            .and_then(|selector| Some((selector, selector.projects.literal()?)));
        let (selector, project) = named
            .ok_or_else(|| Refusal::invalid("Name one project, as PROJECT or PROJECT==VERSION."))?;
        let (project, ids): (ProjectName, _) = (
            project.parse()?,
            reading.reach(&self.db.in_memory.channels()),
        );
        // This holds one of the few places for reports. The fetch goes on, so a later try finds the page.
        let asking = self.ask_upstreams(&reading, &project, Asking::Upstreams);
        let upstreamed = tokio::time::timeout(READ_PATIENCE, asking).await;
        let upstreamed = upstreamed
            .map_err(|_| Refusal::busy("fetching this project's page from an upstream"))??;
        let now = self.db.clock.now();
        let which = if reading.past.is_some() {
            reading.on_page(now)
        } else {
            Which::All
        };
        let hosted = self
            .db
            .read()
            .await?
            .count_project_entries(&ids, project.as_str(), which)
            .await?;
        self.budget
            .hold_for_read(
                2 * hosted * BYTES_PER_FILE
                    + upstreamed.listing.as_ref().map_or(0, Listing::memory),
            )
            .await?;

        let mut entries = self
            .db
            .read()
            .await?
            .project_entries(&ids, project.as_str(), which)
            .await?;
        entries
            .iter_mut()
            .for_each(|entry| entry.lingers |= reading.past.is_none() && entry.lingers_at(now));
        self.hurry_newest(&mut entries, &reading.torches()).await?;
        let mut files: Vec<Candidate> = entries.iter().cloned().map(Candidate::hosted).collect();
        let mut notes = upstreamed.notes;
        let mut upstream = "a stored file of an upstream".to_owned();
        if let Some(listing) = upstreamed.listing {
            if let Some(found) = listing.found() {
                upstream = reading.for_insiders(found.url.clone(), "an upstream");
                let also = if files.is_empty() { "" } else { "also " };
                notes.insert(
                    0,
                    format!("{project} {also}comes from the upstream {upstream}."),
                );
            }
            if let Some(given) = listing.status().filter(|given| given.status != "active") {
                let reason = given
                    .reason
                    .as_ref()
                    .map(|reason| format!(": {}", ascii_line(reason)))
                    .unwrap_or_default();
                notes.push(format!(
                    "Its upstream marks it as {}{reason}.",
                    given.status
                ));
            }
            files.extend(listing.candidates().await?);
            self.inspector
                .check_torch(&mut files[entries.len()..], &reading.torches())
                .await?;
        }
        if !reading.is_by_insider() {
            notes.clear();
        }
        let mut candidates = self.judge_all(files, &reading, &upstream);
        candidates.retain(|candidate| selector.admits(&candidate.file.filename.version));
        if candidates.is_empty() && notes.is_empty() {
            return Err(self
                .nothing_matches_in(&ids, selector, &scope.to_string(), &entries)
                .await);
        }
        candidates.sort_by_cached_key(|candidate| {
            std::cmp::Reverse(preference(&candidate.file.filename))
        });
        let files = judge(
            &candidates,
            &machine,
            scope,
            selector.version.is_some(),
            &mut notes,
        );
        let chosen = files
            .first()
            .filter(|file| file.status == Standing::Chosen)
            .map(|file| file.filename.clone());
        if let Some(name) = chosen.as_ref().filter(|_| reading.past.is_some()) {
            let namesakes: Vec<&Entry> = entries
                .iter()
                .filter(|entry| entry.filename.as_str() == name)
                .collect();
            let fate = self
                .db
                .read()
                .await?
                .availability_of(&namesakes)
                .await?
                .into_iter()
                .min();
            let gone = |fate: Availability| {
                format!(
                    "The chosen file {}, so its download fails with 410.",
                    fate.describe()
                )
            };
            notes.extend(fate.filter(|fate| *fate != Availability::Stored).map(gone));
        }
        Ok(Explanation {
            project: project.to_string(),
            channel: scope.clone(),
            chosen,
            notes,
            files,
        })
    }

    /// `upstream` says where the files that are not hosted come from.
    fn judge_all(
        &self,
        mut files: Vec<Candidate>,
        reading: &Reading,
        upstream: &str,
    ) -> Vec<Judged> {
        let scope = &reading.scope;
        if reading.past.is_some() && scope.gpus.is_empty() {
            // Such a page goes by no torch.
            files
                .iter_mut()
                .for_each(|file| file.binaries.torch.mismatch = None);
        }
        let channels = self.db.in_memory.channels();
        let treatments = reading.policy(&self.db).treat(&files);
        let judge = |(mut file, treatment): (Candidate, Treatment)| {
            if let Treatment::Yanked(yank) = &treatment {
                file.link.yanked = Some(yank.reason());
            }
            let mut source = upstream.to_owned();
            if file.is_hosted() {
                let channel = channels
                    .by_id(file.channel_id)
                    .map_or(&scope.channel, |channel| &channel.name);
                source = Scope::new(channel.clone(), file.placement.clone()).to_string();
            }
            Judged {
                hidden: why_hidden(&file, treatment, scope),
                source,
                file,
            }
        };
        files.into_iter().zip(treatments).map(judge).collect()
    }
}

fn why_hidden(file: &Candidate, treatment: Treatment, scope: &Scope) -> Option<String> {
    let omission = match treatment {
        Treatment::Offered | Treatment::Yanked(_) => return None,
        Treatment::Refused(ban) if ban.kind == BanKind::Deleted => {
            return Some("deleted".to_owned());
        }
        Treatment::Refused(ban) => return Some(ban.why),
        Treatment::LeftOut(omission) => omission,
    };
    Some(match omission {
        Omission::Unlisted(State::Withdrawn) => "gone from its watched folder".to_owned(),
        Omission::Unlisted(State::Reverted) => "unlisted by a rollback".to_owned(),
        Omission::Unlisted(state) => state.to_string(),
        Omission::OtherVariant => format!("built for {}, not {}", file.variant, scope.view),
        Omission::Ungated => {
            "from an included channel that lacks the gate for it, so promote it".to_owned()
        }
        Omission::Shadowed if file.is_hosted() => {
            "shadowed by another file of this name".to_owned()
        }
        Omission::Shadowed => "shadowed by a hosted file of this name".to_owned(),
        Omission::Contested => {
            "other bytes have this name in another view, so use a view's URL".to_owned()
        }
    })
}

/// Why a file whose version sorts lower is not the chosen one.
fn lower_than(chosen: &Filename, other: &Filename) -> String {
    match other.cxx11_abi() {
        _ if release_of(&chosen.version) != release_of(&other.version) => {
            "a lower version".to_owned()
        }
        Some(is_new) if is_other_abi(chosen, other) => {
            format!(
                "the same release for {}, with a label that sorts lower",
                abi_in_words(is_new)
            )
        }
        _ => "the same release, with a label that sorts lower".to_owned(),
    }
}

/// What the chosen file's binaries add.
fn binary_notes(chosen: &Judged, gpus: &[Gpu]) -> Vec<String> {
    let Candidate {
        filename, binaries, ..
    } = &chosen.file;
    let Some(summary) = &binaries.summary else {
        let note = "The chosen file's binaries have not been read yet, so it may not run. An upstream's are read once it is fetched.";
        return (filename.is_wheel() && !gpus.is_empty())
            .then(|| note.to_owned())
            .into_iter()
            .collect();
    };
    let mismatches = binaries
        .mismatches(filename, &chosen.file.variant)
        .into_iter();
    let verdicts = gpus.iter().map(|gpu| {
        let Judgement {
            verdict, reason, ..
        } = summary.judge(*gpu);
        format!("On {gpu}: {verdict}, {reason}.")
    });
    let of_torch = binaries
        .torch
        .objection
        .iter()
        .filter(|_| binaries.torch.mismatch.is_none());
    let of_torch = of_torch.map(|why| {
        format!("The chosen file {why}. A view with GPUs, such as .../+a100, leaves it out.")
    });
    let mismatches =
        mismatches.map(|mismatch| format!("The chosen file has a mismatch. {}", mismatch.message));
    mismatches.chain(of_torch).chain(verdicts).collect()
}

/// `candidates` are in the installer's order of preference. It takes a yanked file only for an exact version.
fn judge(
    candidates: &[Judged],
    machine: &Machine,
    scope: &Scope,
    is_pinned: bool,
    notes: &mut Vec<String>,
) -> Vec<Explained> {
    let objection = |candidate: &Judged| {
        machine.objection(
            &candidate.file.filename,
            candidate.file.link.requires_python.as_deref(),
        )
    };
    let usable = || {
        candidates
            .iter()
            .filter(|candidate| candidate.hidden.is_none() && objection(candidate).is_none())
    };
    let chosen = usable()
        .find(|candidate| candidate.file.link.yanked.is_none())
        .or(usable().next().filter(|_| is_pinned));
    if let Some(chosen) = chosen {
        let is_rival = |other: &&Judged| {
            let (ours, theirs) = (&chosen.file.filename.version, &other.file.filename.version);
            let is_offered = other.file.link.yanked.is_none();
            is_offered
                && pin_matches(&ours.clone().without_local(), theirs)
                && !other.file.variant.is_in(&chosen.file.variant)
        };
        if usable().any(|other| is_rival(&other)) {
            notes.push(
                "Several variants compete here, and installers take the highest label. Use a view's URL.".to_owned(),
            );
        }
        let name = &chosen.file.filename;
        let rivals = || {
            usable()
                .filter(|other| other.file.variant == chosen.file.variant)
                .map(|other| &other.file.filename)
        };
        if rivals().any(|other| is_other_commit(name, other)) {
            notes.push(commit_order_warning(name));
        }
        if rivals().any(|other| is_other_abi(name, other)) {
            notes.push(BOTH_ABIS.to_owned());
        }
        if matches!(
            chosen.file.origin,
            Origin::Hosted {
                lacks_local_version: true,
                ..
            }
        ) {
            notes.push(format!("The chosen file is flagged: {PIP_DISCARDS}."));
        }
        notes.extend(binary_notes(chosen, &scope.gpus));
    }
    let explain = |candidate: &Judged| {
        let (offer, best) = (
            &candidate.file,
            chosen.map(|chosen| &chosen.file.filename.version),
        );
        let (status, reason) = match (&candidate.hidden, objection(candidate), &offer.link.yanked) {
            (Some(why), ..) => (Standing::Hidden, why.clone()),
            (_, Some(why), _) => (Standing::Unusable, why),
            _ if chosen.is_some_and(|chosen| std::ptr::eq(chosen, candidate)) => {
                (Standing::Chosen, "the best that fits".to_owned())
            }
            (.., Some(reason)) if reason.is_empty() => (Standing::Yanked, "yanked".to_owned()),
            (.., Some(reason)) => (Standing::Yanked, format!("yanked: {reason}")),
            _ if best < Some(&offer.filename.version) => (
                Standing::Outranked,
                "a pre-release, taken only with --pre".to_owned(),
            ),
            _ if best > Some(&offer.filename.version) => (
                Standing::Outranked,
                chosen
                    .map(|chosen| lower_than(&chosen.file.filename, &offer.filename))
                    .unwrap_or_default(),
            ),
            _ => (
                Standing::Outranked,
                "the same version, with tags that rank lower".to_owned(),
            ),
        };
        let other_cell =
            !candidate.file.variant.is_in(&scope.view) || objection(candidate).is_some();
        Explained {
            filename: offer.link.filename.clone(),
            source: candidate.source.clone(),
            status,
            reason,
            other_cell,
        }
    };
    let mut files: Vec<Explained> = candidates.iter().map(explain).collect();
    files.sort_by_key(|file| file.status);
    files
}
