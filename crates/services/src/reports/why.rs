//! The file that an installer would get from a view, and what is wrong with each other.

use boxed::boxed;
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
use model::release::selector::Selector;
use store::budget::READ_PATIENCE;
use store::db::Which;
use wheel::native::{Gpu, Judgement};
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::ascii_line;
use wheel::packaging::variant::abi_in_words;
use wheel::packaging::version::{pin_matches, release_of};

use super::Reports;
use crate::index::BYTES_PER_FILE;
use crate::index::Reading;
use crate::index::Upstreamed;
use crate::upstream::{Asking, Listing};

const BOTH_ABIS: &str = "Builds for both C++ ABIs compete here, and installers take the higher label whichever your torch \
    has. Pin the label, or put that torch on this server and use a view with GPUs.";

const SEVERAL_VARIANTS: &str =
    "Several variants compete here, and installers take the highest label. Use a view's URL.";

/// A candidate, with what the view's page does with it.
struct Judged {
    /// Its link has the yank that the page gives it.
    file: Candidate,
    source: String,
    /// Why the page leaves it out.
    hidden: Option<String>,
}

impl Judged {
    /// Why an installer on `machine` cannot use the file.
    fn objection(&self, machine: &Machine) -> Option<String> {
        let requires_python = self.file.link.requires_python.as_deref();
        machine.objection(&self.file.filename, requires_python)
    }
}

impl Reports {
    #[boxed]
    pub async fn why(&self, query: &FileQuery, caller: &Caller) -> Result<Explanation> {
        let machine = query.machine()?;
        let reading = self.index.open(query.channel.clone(), caller).await?;
        let scope = &reading.scope;
        let (selector, project) = one_project(query)?;
        let ids = reading.reach(&self.db.in_memory.channels());
        let Upstreamed {
            listing, mut notes, ..
        } = self.ask_upstreams_briefly(&reading, &project).await?;
        let upstream_bytes = listing.as_ref().map_or(0, Listing::memory);
        let entries = self
            .entries_to_explain(&reading, &ids, &project, upstream_bytes)
            .await?;

        let mut files: Vec<Candidate> = entries.iter().cloned().map(Candidate::hosted).collect();
        let mut upstream = "a stored file of an upstream".to_owned();
        if let Some(listing) = listing {
            if let Some(found) = listing.found() {
                upstream = reading.for_insiders(found.url.clone(), "an upstream");
                let also = if files.is_empty() { "" } else { "also " };
                let note = format!("{project} {also}comes from the upstream {upstream}.");
                notes.insert(0, note);
            }
            notes.extend(status_note(&listing));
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
        if reading.past.is_some()
            && let Some(name) = &chosen
        {
            notes.extend(self.note_if_gone(name, &entries).await?);
        }
        Ok(Explanation {
            project: project.to_string(),
            channel: scope.clone(),
            chosen,
            notes,
            files,
        })
    }

    /// Asks the upstreams, but does not wait long, since a report holds one of only a few permits. The fetch goes on, so
    /// a later try finds the page.
    pub(super) async fn ask_upstreams_briefly(
        &self,
        reading: &Reading,
        project: &ProjectName,
    ) -> Result<Upstreamed> {
        let asking = self
            .index
            .ask_upstreams(reading, project, Asking::Upstreams);
        match tokio::time::timeout(READ_PATIENCE, asking).await {
            Ok(upstreamed) => upstreamed,
            Err(_) => Err(Refusal::busy(
                "fetching this project's page from an upstream",
            )),
        }
    }

    /// A project's entries in the channels `ids`: all of today's, or those on a past page. The memory for them, and
    /// `upstream_bytes` more, is taken from the budget first.
    async fn entries_to_explain(
        &self,
        reading: &Reading,
        ids: &[i64],
        project: &ProjectName,
        upstream_bytes: u64,
    ) -> Result<Vec<Entry>> {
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
            .listings()
            .count_project_entries(ids, project.as_str(), which)
            .await?;
        let bytes = 2 * hosted * BYTES_PER_FILE + upstream_bytes;
        self.budget.hold_for_read(bytes).await?;

        let mut entries = self
            .db
            .read()
            .await?
            .listings()
            .project_entries(ids, project.as_str(), which)
            .await?;
        if reading.past.is_none() {
            for entry in &mut entries {
                entry.lingers |= entry.lingers_at(now);
            }
        }
        self.read_newest_now(&mut entries, &reading.torches())
            .await?;
        Ok(entries)
    }

    /// The note for a chosen file of a past moment whose bytes are no longer served.
    async fn note_if_gone(&self, chosen: &str, entries: &[Entry]) -> Result<Option<String>> {
        let namesakes: Vec<&Entry> = entries
            .iter()
            .filter(|entry| entry.filename.as_str() == chosen)
            .collect();
        let availabilities = self
            .db
            .read()
            .await?
            .history()
            .availability_of(&namesakes)
            .await?;
        match availabilities.into_iter().min() {
            None | Some(Availability::Stored) => Ok(None),
            Some(gone) => Ok(Some(format!(
                "The chosen file {}, so its download fails with 410.",
                gone.describe()
            ))),
        }
    }

    /// Pairs each file with what the page does with it. `upstream` says where the files that are not hosted come from.
    fn judge_all(
        &self,
        mut files: Vec<Candidate>,
        reading: &Reading,
        upstream: &str,
    ) -> Vec<Judged> {
        let scope = &reading.scope;
        if reading.past.is_some() && scope.gpus.is_empty() {
            // Such a page goes by no torch.
            for file in &mut files {
                file.binaries.torch.mismatch = None;
            }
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

/// The selector of a query, and the one project that it must name.
fn one_project(query: &FileQuery) -> Result<(&Selector, ProjectName)> {
    if let Some(selector) = &query.project
        && let Some(project) = selector.projects.literal()
    {
        return Ok((selector, project.parse()?));
    }
    Err(Refusal::invalid(
        "Name one project, as PROJECT or PROJECT==VERSION.",
    ))
}

/// The note for a project that its upstream marks as other than active.
fn status_note(listing: &Listing) -> Option<String> {
    let given = listing.status().filter(|given| given.status != "active")?;
    let reason = match &given.reason {
        Some(reason) => format!(": {}", ascii_line(reason)),
        None => String::new(),
    };
    Some(format!(
        "Its upstream marks it as {}{reason}.",
        given.status
    ))
}

fn why_hidden(file: &Candidate, treatment: Treatment, scope: &Scope) -> Option<String> {
    let of_view = treatment.objection_of_view();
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
        Omission::UsesNoGpu | Omission::LikeItsTwin(_) | Omission::ReleaseDoesNotRun(_) => of_view?,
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

/// What `why` says of the chosen file's binaries: its mismatches, the view's torch, and a verdict for each of the view's GPUs.
fn binary_notes(chosen: &Judged, gpus: &[Gpu]) -> Vec<String> {
    let Candidate {
        filename, binaries, ..
    } = &chosen.file;
    let Some(summary) = &binaries.summary else {
        let note = "The chosen file's binaries have not been read yet. Its first download reads them, and is refused if it does not run.";
        if filename.is_wheel() && !gpus.is_empty() {
            return vec![note.to_owned()];
        }
        return Vec::new();
    };
    let mut notes = Vec::new();
    for mismatch in binaries.mismatches(filename, &chosen.file.variant) {
        notes.push(format!(
            "The chosen file has a mismatch. {}",
            mismatch.message
        ));
    }
    if binaries.torch.mismatch.is_none()
        && let Some(why) = &binaries.torch.against_view
    {
        notes.push(format!(
            "The chosen file {why}. A view with GPUs, such as .../+a100, leaves it out."
        ));
    }
    for gpu in gpus {
        let Judgement {
            verdict, reason, ..
        } = summary.judge(*gpu);
        notes.push(format!("On {gpu}: {verdict}, {reason}."));
    }
    notes
}

/// The notes about files that compete with the chosen one in a way that may surprise.
fn rival_notes(chosen: &Candidate, usable: &[&Judged]) -> Vec<String> {
    let mut notes = Vec::new();
    let name = &chosen.filename;
    let release = name.version.clone().without_local();
    let is_of_other_variant = |other: &Candidate| {
        other.link.yanked.is_none()
            && pin_matches(&release, &other.filename.version)
            && !other.variant.is_in(&chosen.variant)
    };
    if usable.iter().any(|other| is_of_other_variant(&other.file)) {
        notes.push(SEVERAL_VARIANTS.to_owned());
    }
    let rivals: Vec<&Filename> = usable
        .iter()
        .filter(|other| other.file.variant == chosen.variant)
        .map(|other| &other.file.filename)
        .collect();
    if rivals.iter().any(|other| is_other_commit(name, other)) {
        notes.push(commit_order_warning(name));
    }
    if rivals.iter().any(|other| is_other_abi(name, other)) {
        notes.push(BOTH_ABIS.to_owned());
    }
    notes
}

/// Chooses a file as an installer would, explains every candidate, and adds the notes about the chosen one.
/// `candidates` are in the installer's order of preference. It takes a yanked file only for an exact version.
fn judge(
    candidates: &[Judged],
    machine: &Machine,
    scope: &Scope,
    is_pinned: bool,
    notes: &mut Vec<String>,
) -> Vec<Explained> {
    let usable: Vec<&Judged> = candidates
        .iter()
        .filter(|one| one.hidden.is_none() && one.objection(machine).is_none())
        .collect();
    let mut chosen = usable
        .iter()
        .copied()
        .find(|one| one.file.link.yanked.is_none());
    if chosen.is_none() && is_pinned {
        chosen = usable.first().copied();
    }
    if let Some(chosen) = chosen {
        notes.extend(rival_notes(&chosen.file, &usable));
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
    let mut files = Vec::new();
    for candidate in candidates {
        let objection = candidate.objection(machine);
        let other_cell = !candidate.file.variant.is_in(&scope.view) || objection.is_some();
        let (status, reason) = standing(candidate, objection, chosen);
        files.push(Explained {
            filename: candidate.file.link.filename.clone(),
            source: candidate.source.clone(),
            status,
            reason,
            other_cell,
        });
    }
    files.sort_by_key(|file| file.status);
    files
}

/// Where a candidate stands beside the chosen one, and why.
fn standing(
    candidate: &Judged,
    objection: Option<String>,
    chosen: Option<&Judged>,
) -> (Standing, String) {
    if let Some(why) = &candidate.hidden {
        return (Standing::Hidden, why.clone());
    }
    if let Some(why) = objection {
        return (Standing::Unusable, why);
    }
    if chosen.is_some_and(|chosen| std::ptr::eq(chosen, candidate)) {
        return (Standing::Chosen, "the best that fits".to_owned());
    }
    match &candidate.file.link.yanked {
        Some(reason) if reason.is_empty() => return (Standing::Yanked, "yanked".to_owned()),
        Some(reason) => return (Standing::Yanked, format!("yanked: {reason}")),
        None => {}
    }
    let name = &candidate.file.filename;
    let why = match chosen.map(|chosen| &chosen.file.filename) {
        Some(best) if best.version > name.version => lower_than(best, name),
        Some(best) if best.version == name.version => {
            "the same version, with tags that rank lower".to_owned()
        }
        _ => "a pre-release, taken only with --pre".to_owned(),
    };
    (Standing::Outranked, why)
}
