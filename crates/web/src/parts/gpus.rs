//! Which GPUs each build of a release runs on.

use wheel::native::{Gpu, Judgement, Verdict};

use model::release::binaries::Inspected;

pub struct GpuGrid {
    pub gpus: Vec<Gpu>,
    pub builds: Vec<Build>,
    /// Wheels whose binaries are still to be read.
    pub unread: usize,
}

/// The wheels of one variant and platform that have the same verdicts.
pub struct Build {
    pub name: String,
    pub pythons: Vec<String>,
    pub link: String,
    pub cells: Vec<Cell>,
}

/// A class of the style sheet, a word, and the reason.
pub type Cell = (&'static str, &'static str, String);

fn cell(judgement: Judgement) -> Cell {
    let (class, word) = match judgement.verdict {
        Verdict::Yes => ("present", "yes"),
        Verdict::Jit => ("yanked", "JIT"),
        Verdict::Partly => ("yanked", "partly"),
        Verdict::No => ("refused", "no"),
        Verdict::Unknown | Verdict::Pending => ("empty", "?"),
    };
    (class, word, judgement.reason)
}

impl GpuGrid {
    /// `link_to` gives the link of a build's first wheel.
    pub fn new<T: Inspected>(files: &[&T], link_to: impl Fn(&T) -> String) -> Self {
        let read = || {
            files.iter().filter_map(|entry| {
                Some((
                    *entry,
                    entry.binaries().summary.as_ref()?,
                    entry.filename().tags()?,
                ))
            })
        };
        let gpus: Vec<Gpu> = Gpu::common()
            .filter(|gpu| read().any(|(_, summary, _)| summary.has_kernels_of(gpu.vendor())))
            .collect();
        let mut builds: Vec<Build> = Vec::new();
        for (entry, summary, tags) in read().filter(|(_, summary, _)| summary.has_kernels()) {
            let variant = entry.matrix_variant();
            let variant = if variant.is_empty() {
                summary.runtimes.describe()
            } else {
                variant.to_string()
            };
            let name = format!("{variant} {}", tags.platform_family());
            let cells: Vec<_> = gpus.iter().map(|gpu| cell(summary.judge(*gpu))).collect();
            let is_alike = |build: &&mut Build| {
                build.name == name && build.cells.iter().zip(&cells).all(|(a, b)| a.1 == b.1)
            };
            match builds.iter_mut().find(is_alike) {
                Some(build) => build.pythons.push(tags.python.clone()),
                None => builds.push(Build {
                    name,
                    pythons: vec![tags.python.clone()],
                    link: link_to(entry),
                    cells,
                }),
            }
        }
        let unread = files
            .iter()
            .filter(|entry| entry.binaries().is_due && entry.filename().is_platform_wheel())
            .count();
        Self {
            gpus,
            builds,
            unread,
        }
    }
}
