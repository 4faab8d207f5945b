//! What installers are offered, for the pages that name a file and show its command.

use std::collections::{BTreeSet, HashMap};

use boxed::boxed;
use model::history::past::Availability;
use model::refusal::Result;
use model::release::binaries::Inspected;
use model::release::candidate::Candidate;
use model::release::choice::{Machine, preference};
use model::release::entry::Entry;
use store::db::Slice;
use wheel::native::{Gpu, TORCH, Vendor};
use wheel::packaging::variant::Variant;
use wheel::packaging::version::pin_matches;

use super::Reports;
use crate::index::{Reading, candidates_in_view};

/// Why views with a GPU do not offer some files.
#[derive(Default)]
pub struct Objections(HashMap<(i64, Gpu), String>);

impl Objections {
    /// In words that follow the file's name. None if it is offered, or was not asked about.
    pub fn to(&self, entry: &Entry, gpu: Gpu) -> Option<&str> {
        self.0.get(&(entry.id, gpu)).map(String::as_str)
    }
}

/// The view in which a file is judged for a GPU: its own.
/// Whoever names a GPU does not want a `cpu` build, which only a view without an accelerator knows.
fn view_to_judge_in(entry: &Entry) -> Variant {
    let mut view = entry.matrix_variant().view();
    view.accelerator
        .take_if(|accelerator| Vendor::of(accelerator).is_none());
    view
}

impl Reports {
    /// Judges `entries` for each GPU. They must have all of each release that they have some of.
    /// `others` are more files of the same projects.
    #[boxed]
    pub async fn add_objections(
        &self,
        objections: &mut Objections,
        reading: &Reading,
        gpus: &[Gpu],
        entries: &[&Entry],
        others: &[&Entry],
    ) -> Result<()> {
        if gpus.is_empty() {
            return Ok(());
        }
        let hosted = |entry: &&Entry| Candidate::hosted((*entry).clone());
        let others: Vec<Candidate> = others.iter().map(hosted).collect();
        let views: BTreeSet<Variant> = entries
            .iter()
            .map(|entry| view_to_judge_in(entry))
            .collect();
        for view in views {
            let mut in_view = entries.to_vec();
            in_view.retain(|entry| entry.variant.is_in(&view));
            let mut files: Vec<Candidate> = in_view.iter().map(hosted).collect();
            let reading = reading.in_view(view.clone());
            self.inspector
                .check_torch(&mut files, &reading.torches())
                .await?;
            for gpu in gpus {
                let mut policy = reading.on_gpu(Some(*gpu))?.policy(&self.db);
                policy.note_gpu_builds(&others);
                for (entry, treatment) in in_view.iter().zip(policy.treat(&files)) {
                    if let Some(why) = treatment.objection_of_view()
                        && view_to_judge_in(entry) == view
                    {
                        objections.0.insert((entry.id, *gpu), why);
                    }
                }
            }
        }
        Ok(())
    }

    /// For each of an upstream's files, why a view with this GPU does not offer it, in words that follow its name.
    pub fn objections_to_fetched(
        &self,
        reading: &Reading,
        gpu: Option<Gpu>,
        files: &[Candidate],
    ) -> Result<Vec<Option<String>>> {
        Ok(reading.on_gpu(gpu)?.policy(&self.db).objections(files))
    }

    /// The requirement for which an installer on `machine` takes this very file from the view. None if it might take another.
    #[boxed]
    pub async fn pin_that_gets(
        &self,
        reading: &Reading,
        entry: &Entry,
        machine: &Machine,
    ) -> Result<Option<String>> {
        let name = &entry.filename;
        let ids = reading.reach(&self.db.in_memory.channels());
        let on_page = reading.on_page(self.db.clock.now());
        let release = entry.release();
        let slice = Slice::release(name.project.as_str(), &release);
        let mut conn = self.db.read().await?;
        let entries = conn.listings().slice_entries(&ids, on_page, &slice).await?;
        drop(conn);
        let mut files = candidates_in_view(entries, reading);
        let Ok(asked) = self.ask_upstreams_briefly(reading, &name.project).await else {
            return Ok(None);
        };
        if let Some(listing) = asked.listing {
            self.budget.hold_for_read(listing.memory()).await?;
            files.extend(listing.candidates().await?);
        }
        self.index.fill_in_torch_checks(&mut files, reading).await?;

        // Yanked files count too, since an exact pin may take one. Installers pass over wheel variants.
        let mut usable = reading.policy(&self.db).page(files);
        usable.retain(|file| {
            let objection = machine.objection(&file.filename, file.requires_python());
            objection.is_none() && file.filename.pep825_label().is_none()
        });
        let is_it = |file: &Candidate| file.sha256() == Some(entry.sha256);
        if !usable.iter().any(is_it) {
            return Ok(None);
        }
        usable.retain(|file| !is_it(file) && preference(&file.filename) >= preference(name));
        let versions = || usable.iter().map(|rival| &rival.filename.version);
        // `==1.0` also matches 1.0+cu128, and `===1.0` does not.
        let operator = if versions().any(|version| *version == name.version) {
            return Ok(None);
        } else if versions().any(|version| pin_matches(&name.version, version)) {
            "==="
        } else {
            "=="
        };
        Ok(Some(format!("{}{operator}{}", name.project, name.version)))
    }

    /// On a page of the past, marks the files whose downloads fail today as withheld.
    #[boxed]
    pub async fn note_gone(&self, reading: &Reading, entries: &mut [Entry]) -> Result<()> {
        if reading.past.is_none() {
            return Ok(());
        }
        let mut conn = self.db.read().await?;
        let all = Vec::from_iter(&*entries);
        let availabilities = conn.history().availability_of(&all).await?;
        for (entry, availability) in entries.iter_mut().zip(availabilities) {
            if availability != Availability::Stored {
                entry.withheld = Some(format!("gone: it {}", availability.describe()));
            }
        }
        Ok(())
    }

    /// The views that a channel has builds for: those of its hosted files, and of the torches that it has fetched.
    #[boxed]
    pub async fn views(&self, reading: &Reading) -> Result<BTreeSet<Variant>> {
        let ids = reading.reach(&self.db.in_memory.channels());
        let torches = self.known_upstream_files(reading, &TORCH.parse()?).await?;
        let mut views: BTreeSet<Variant> = torches.iter().map(|file| file.variant.view()).collect();
        let mut conn = self.db.read().await?;
        if reading.past.is_some() {
            let add = |entry: Entry| views.extend([entry.variant.view()]);
            conn.listings()
                .each_variant_sample(&ids, reading.listed(), add)
                .await?;
        } else {
            for (_, _, words) in conn.summaries().listed_variants(&ids).await? {
                views.insert(Variant::from_label(&words.replace('/', ".")).view());
            }
        }
        Ok(views)
    }
}
