//! The page of a project that a channel gets from an upstream. It shows one release of those that have been fetched.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;

use model::api::{FetchedInfo, FileQuery};
use model::channel::Channel;
use model::refusal::Result;
use model::release::binaries::Inspected;
use model::release::candidate::Candidate;
use model::release::selector::Selector;
use model::upstream::block::Block;
use services::index::Reading;
use serving::Response;
use wheel::native::Gpu;
use wheel::packaging::version;
use wheel::packaging::version::{Version, release_of};

use crate::parts::commands;
use crate::parts::gpus::GpuGrid;
use crate::parts::snippets::Snippet;
use crate::visit::{Visit, render};

#[derive(Template)]
#[template(path = "fetched_project.html")]
struct FetchedProjectPage<'a> {
    visit: &'a Visit,
    reading: &'a Reading,
    channel: &'a Channel,
    project: String,
    version: String,
    /// Newest first.
    versions: Vec<String>,
    files: Vec<FetchedInfo>,
    /// For each version with a file that is offered, its commands.
    commands: BTreeMap<String, Vec<Snippet>>,
    gpu: Option<Gpu>,
    /// Why files of this release are not for that GPU.
    objections: BTreeSet<String>,
    gpus: GpuGrid,
    /// Those that touch this release.
    blocks: Vec<Block>,
}

impl FetchedProjectPage<'_> {
    /// The link to the page that blocks or unblocks, if the visitor may.
    fn action(&self, action: &str, requirement: &str) -> Option<String> {
        let channel = self.channel.name.as_str();
        let is_allowed = self.visit.may_configure(channel);
        is_allowed.then(|| self.visit.confirm_link(action, channel, requirement))
    }

    /// The GPUs to choose from, each with whether it is chosen. The first clears the choice.
    fn gpu_options(&self) -> Vec<(String, bool)> {
        let mut gpus = self.gpus.gpus.clone();
        gpus.extend(self.gpu.filter(|gpu| !gpus.contains(gpu)));
        let mut options = vec![("any".to_owned(), self.gpu.is_none())];
        options.extend(
            gpus.iter()
                .map(|gpu| (gpu.to_string(), Some(*gpu) == self.gpu)),
        );
        options
    }

    fn block_link(&self) -> Option<String> {
        let link = self.action("block", &format!("{}=={}", self.project, self.version));
        link.filter(|_| self.blocks.is_empty())
    }

    fn unblock_link(&self, block: &Block) -> Option<String> {
        self.action("unblock", &block.requirement.to_string())
    }
}

fn release(file: &FetchedInfo) -> Option<Version> {
    Some(release_of(&version::parse(&file.version).ok()?))
}

/// The page, if the channel has fetched files that `selector` names and the visitor may know of them.
pub async fn page(
    visit: &Visit,
    reading: &Reading,
    selector: &Selector,
) -> Result<Option<Response>> {
    if !reading.is_by_insider() {
        return Ok(None);
    }
    let reports = &visit.app.reports;
    let whole = Selector::new(selector.projects.clone(), None);
    let query = FileQuery {
        channel: reading.scope.clone(),
        project: Some(whole.clone()),
        python: None,
        platform: None,
    };
    let mut files = reports.fetched(&query, &visit.caller).await?;
    let versions: BTreeSet<Version> = files.iter().filter_map(release).collect();
    let Some(shown) = versions.iter().rfind(|version| selector.admits(version)) else {
        return Ok(None);
    };
    files.retain(|file| release(file).as_ref() == Some(shown));

    let known = reports.known_upstream_files(reading, &whole).await?;
    let asked_gpu = visit.query.given("gpu");
    let gpu = asked_gpu
        .or(visit.last_choice.given("gpu"))
        .and_then(|word| word.parse().ok());
    let judged = known
        .iter()
        .zip(reports.objections_to_fetched(reading, gpu, &known)?);
    let mut commands = BTreeMap::new();
    let mut objections = BTreeSet::new();
    for (file, objection) in judged.filter(|(file, _)| file.release() == *shown) {
        let is_allowed =
            |info: &FetchedInfo| info.filename == file.filename.as_str() && info.blocked.is_none();
        if let Some(why) = objection {
            objections.insert(format!(
                "{} {} {why}.",
                file.filename.project, file.filename.version
            ));
        } else if files.iter().any(is_allowed) {
            let snippets = commands::install_fetched(&visit.sender.site, reading, file, gpu);
            commands.insert(file.filename.version.to_string(), snippets);
        }
    }
    let known: Vec<&Candidate> = known
        .iter()
        .filter(|file| file.release() == *shown)
        .collect();
    let reached = visit
        .app
        .index
        .all_channels()
        .with_included(&reading.channel);
    let mut blocks = visit.app.catalog.blocks(&visit.caller).await?;
    blocks.retain(|block| {
        let is_touched = |file: &&Candidate| block.requirement.matches_file(&file.filename);
        reached.iter().any(|channel| block.holds_in(channel)) && known.iter().any(is_touched)
    });
    let page = FetchedProjectPage {
        visit,
        reading,
        channel: &reading.channel,
        project: selector.projects.to_string(),
        version: shown.to_string(),
        versions: versions.iter().rev().map(Version::to_string).collect(),
        gpus: GpuGrid::new(&known, |_| "#files".to_owned()),
        files,
        commands,
        blocks,
        gpu,
        objections,
    };
    let page = render(&page)?;
    let Some(asked_gpu) = asked_gpu else {
        return Ok(Some(page));
    };
    let last = visit.last_choice.0.iter().filter(|(name, _)| name != "gpu");
    let choice = last.map(|(name, value)| (name.as_str(), value.as_str()));
    Ok(Some(
        visit.remember_choice(choice.chain([("gpu", asked_gpu)]), page),
    ))
}
