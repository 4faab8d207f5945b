//! The settings for installers, with a choice of accelerator and GPU.

use std::collections::BTreeSet;

use askama::Template;

use model::channel::Channel;
use model::release::expect::NO_VARIANT;
use services::index::Reading;
use wheel::native::{Gpu, Vendor};
use wheel::packaging::variant::{Target, Variant};

use super::snippets;
use super::snippets::Snippet;
use crate::visit::{Visit, query_of};

const ANY_GPU: &str = "any";

#[derive(Template)]
#[template(path = "installers.html")]
pub struct Installers<'a> {
    visit: &'a Visit,
    pub channel: &'a Channel,
    /// Each a word and a link.
    accelerators: Vec<(String, String)>,
    chosen_accelerator: String,
    gpus: Vec<(String, String)>,
    chosen_gpu: String,
    snippets: Vec<Snippet>,
    /// The view that the commands are for.
    pub view: Variant,
}

/// The accelerator that the commands are for. Without one in its URL, pip takes the highest label, which is ROCm's
/// where there is one.
fn chosen_accelerator(visit: &Visit, known: &BTreeSet<Target>) -> Option<Target> {
    if let Some(word) = visit.query.given("accelerator") {
        return Target::from_word(word).filter(|target| !target.is_framework());
    }
    let liked = Target::from_word(visit.last_choice.get("accelerator"))
        .filter(|liked| known.contains(liked));
    liked.or(known
        .iter()
        .max_by_key(|target| (target.kind() == "cuda", target.kind() == "cpu", *target))
        .cloned())
}

/// The links that change one choice and keep the others. `none` is offered beside any words.
fn choices(
    visit: &Visit,
    axis: &'static str,
    mut words: Vec<String>,
    none: &str,
) -> Vec<(String, String)> {
    if !words.is_empty() {
        words.push(none.to_owned());
    }
    let link = |word: &str| {
        let value = |name| {
            if name == axis {
                word
            } else {
                visit.query.get(name)
            }
        };
        query_of(["channel", "q", "page", "accelerator", "gpu"].map(|name| (name, value(name))))
    };
    words
        .into_iter()
        .map(|word| (word.clone(), link(&word)))
        .collect()
}

impl<'a> Installers<'a> {
    /// The settings for each installer, with the choices that change them. GPUs are offered only if `has_kernels`.
    pub fn new(
        visit: &'a Visit,
        reading: &'a Reading,
        accelerators: &BTreeSet<Target>,
        has_kernels: bool,
    ) -> Self {
        let accelerator = chosen_accelerator(visit, accelerators);
        let fits = |gpu: &Gpu| {
            accelerator
                .as_ref()
                .is_none_or(|target| Vendor::of(target) == Some(gpu.vendor()))
        };
        let gpus: Vec<Gpu> = Gpu::common()
            .filter(|gpu| has_kernels && fits(gpu))
            .collect();
        let gpu = visit.query.get("gpu").parse().ok().filter(fits);
        let view = Variant {
            accelerator: accelerator.clone(),
            framework: None,
        };
        Self {
            visit,
            channel: &reading.channel,
            accelerators: choices(
                visit,
                "accelerator",
                accelerators.iter().map(Target::to_string).collect(),
                NO_VARIANT,
            ),
            chosen_accelerator: accelerator
                .map_or(NO_VARIANT.to_owned(), |target| target.to_string()),
            gpus: choices(
                visit,
                "gpu",
                gpus.iter().map(Gpu::to_string).collect(),
                ANY_GPU,
            ),
            chosen_gpu: gpu.map_or(ANY_GPU.to_owned(), |gpu| gpu.to_string()),
            snippets: snippets::settings(
                &visit.sender.site,
                reading,
                &snippets::index_path(&view, gpu),
            ),
            view,
        }
    }
}
