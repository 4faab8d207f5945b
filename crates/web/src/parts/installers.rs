//! The settings for installers, with a choice of GPU, accelerator and torch.

use std::collections::BTreeSet;
use std::sync::Arc;

use askama::Template;

use model::api::{FileQuery, Offered};
use model::channel::Channel;
use model::refusal::Result;
use model::release::expect::NO_VARIANT;
use services::index::Reading;
use wheel::native::{Gpu, Vendor, Verdict};
use wheel::packaging::variant::{Target, Variant};

use super::snippets;
use super::snippets::Snippet;
use crate::visit::{Visit, query_of};

const ANY: &str = "any";
/// The parameters that every link keeps.
pub const CHOICES: [&str; 3] = ["gpu", "accelerator", "framework"];

#[derive(Template)]
#[template(path = "installers.html")]
pub struct Installers<'a> {
    visit: &'a Visit,
    pub channel: &'a Arc<Channel>,
    axes: Vec<Axis>,
    /// What could not be as it was asked for, and what follows from the choice.
    notes: Vec<String>,
    gpu: Option<Gpu>,
    snippets: Vec<Snippet>,
    /// The view that the commands are for.
    pub view: Variant,
}

struct Axis {
    label: &'static str,
    /// The start of each option's id.
    id: &'static str,
    chosen: String,
    /// Each a word and a link.
    options: Vec<(String, String)>,
}

impl<'a> Installers<'a> {
    pub async fn new(visit: &'a Visit, reading: &'a Reading) -> Result<Self> {
        let mut page = Self {
            visit,
            channel: &reading.channel,
            axes: Vec::new(),
            notes: Vec::new(),
            gpu: None,
            snippets: Vec::new(),
            view: Variant::default(),
        };
        let views = visit.app.reports.views(reading).await?;
        let accelerators = views
            .iter()
            .filter_map(|view| view.accelerator.clone())
            .collect();
        page.choose_gpu();
        page.choose_accelerator(reading, &accelerators).await?;
        let in_view = views.iter().filter(|view| view.is_in(&page.view));
        let frameworks = in_view.filter_map(|view| view.framework.clone()).collect();
        page.choose_framework(&frameworks);

        let Variant {
            accelerator,
            framework,
        } = page.view.clone();
        page.add_axis(("GPU", "gpu", "on"), Gpu::common().collect(), page.gpu, ANY);
        page.add_axis(
            ("Accelerator", "accelerator", "for"),
            Vec::from_iter(accelerators),
            accelerator,
            NO_VARIANT,
        );
        page.add_axis(
            ("Torch", "framework", "with"),
            Vec::from_iter(frameworks),
            framework,
            ANY,
        );
        let path = snippets::index_path(&page.view, page.gpu);
        page.snippets = snippets::settings(&visit.sender.site, reading, &path);
        Ok(page)
    }

    /// What the link asks for, or else what was last chosen on a project's page.
    fn asked(&self, name: &str) -> Option<&'a str> {
        let visit = self.visit;
        visit.query.given(name).or(visit.last_choice.given(name))
    }

    fn choose_gpu(&mut self) {
        match self
            .asked("gpu")
            .filter(|word| *word != ANY)
            .map(str::parse::<Gpu>)
        {
            Some(Ok(gpu)) => self.gpu = Some(gpu),
            Some(Err(unknown)) => self.notes.push(unknown.to_string()),
            None => {}
        }
    }

    /// Without an accelerator in its URL, pip takes the highest label, so one is chosen wherever the channel has any.
    async fn choose_accelerator(
        &mut self,
        reading: &Reading,
        known: &BTreeSet<Target>,
    ) -> Result<()> {
        let name = &self.channel.name;
        if self.visit.query.get("accelerator") == NO_VARIANT {
            if self.gpu.is_none() && !known.is_empty() {
                let note = "Without an accelerator, installers take the build with the highest label, whatever the machine has.";
                self.notes.push(note.to_owned());
            }
            return Ok(());
        }
        let verdicts = self.verdicts(reading).await?;
        let gpu = self.gpu;
        let is_for_gpu =
            |target: &Target| gpu.is_none_or(|gpu| Vendor::of(target) == Some(gpu.vendor()));
        let failure = |target: &Target| {
            let found = verdicts
                .iter()
                .find(|one| one.accelerator == target.to_string())?;
            (found.judgement.verdict == Verdict::No).then_some(&found.judgement.reason)
        };
        let usual = known
            .iter()
            .filter(|target| is_for_gpu(target))
            .max_by_key(|target| {
                let kind = target.kind();
                (
                    failure(target).is_none(),
                    kind == "cuda",
                    kind == "cpu",
                    *target,
                )
            });
        let mut chosen = usual.cloned();

        let asked = self.asked("accelerator").and_then(Target::from_word);
        if let Some(asked) = asked.filter(|target| !target.is_framework()) {
            let instead = usual.map_or("no accelerator".to_owned(), Target::to_string);
            let is_known = known.iter().any(|target| target.matches(&asked))
                || self.has_upstream_by_accelerator();
            if !is_known {
                self.notes.push(format!(
                    "{name} has no builds for {asked}, so these settings are for {instead}."
                ));
            } else if let Some(gpu) = gpu
                && !is_for_gpu(&asked)
            {
                self.notes.push(format!(
                    "{asked} builds do not use {gpu}, so these settings are for {instead}. For {asked}, choose the GPU “any”."
                ));
            } else {
                chosen = Some(asked);
            }
        }
        match (gpu, &chosen) {
            (Some(gpu), None) if !known.is_empty() => self.notes.push(format!("{name} has no labelled builds for the maker of {gpu}.")),
            (Some(gpu), Some(target)) => self.notes.extend(failure(target).map(|why| {
                format!("The latest {target} builds do not run on {gpu}: {why}. Installers get an older release, if one does.")
            })),
            _ => {}
        }
        self.view.accelerator = chosen;
        Ok(())
    }

    /// Whether each accelerator's builds run on the chosen GPU, as `wheelyard url` learns it.
    async fn verdicts(&self, reading: &Reading) -> Result<Vec<Offered>> {
        if self.gpu.is_none() {
            return Ok(Vec::new());
        }
        let query = FileQuery {
            channel: reading.on_gpu(self.gpu)?.scope,
            project: None,
            python: None,
            platform: None,
        };
        self.visit
            .app
            .reports
            .accelerators(&query, &self.visit.caller)
            .await
    }

    fn has_upstream_by_accelerator(&self) -> bool {
        let reached = self
            .visit
            .app
            .index
            .all_channels()
            .with_included(self.channel);
        let mut upstreams = reached
            .iter()
            .flat_map(|channel| &channel.settings.upstreams);
        upstreams.any(|upstream| upstream.is_by_accelerator())
    }

    fn choose_framework(&mut self, known: &BTreeSet<Target>) {
        let asked = self.asked("framework").and_then(Target::from_word);
        match asked.filter(Target::is_framework) {
            Some(asked) if known.contains(&asked) => self.view.framework = Some(asked),
            Some(asked) if !known.is_empty() => self.notes.push(format!("None of these builds is for {asked}, so no torch is chosen.")),
            _ if known.len() > 1 => self.notes.push("Without a torch, installers take the build with the highest label, whichever torch you have.".to_owned()),
            _ => {}
        }
    }

    /// Adds an axis, given its label, its parameter and its id, if it has anything to choose. `none` clears the choice.
    fn add_axis<T: ToString + PartialEq>(
        &mut self,
        (label, parameter, id): (&'static str, &'static str, &'static str),
        mut known: Vec<T>,
        chosen: Option<T>,
        none: &str,
    ) {
        let word = chosen.as_ref().map_or(none.to_owned(), T::to_string);
        known.extend(chosen.filter(|chosen| !known.contains(chosen)));
        if known.is_empty() {
            return;
        }
        let link = |word: &str| {
            let names = ["channel", "q", "page"].into_iter().chain(CHOICES);
            let value = |name| {
                if name == parameter {
                    word
                } else {
                    self.visit.query.get(name)
                }
            };
            query_of(names.map(|name| (name, value(name))))
        };
        let words = known.iter().map(T::to_string).chain([none.to_owned()]);
        let options = words.map(|word| (word.clone(), link(&word))).collect();
        self.axes.push(Axis {
            label,
            id,
            chosen: word,
            options,
        });
    }
}
