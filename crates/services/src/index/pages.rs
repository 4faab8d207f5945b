//! Pages, rendered and compressed once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use boxed::boxed;
use model::channel::all::Channels;
use model::refusal::{Refusal, Result};
use model::release::binaries::Inspected;
use model::release::entry::Entry;
use model::simple::write::ProjectPage;
use model::simple::{Format, write};
use store::budget::{LIGHT_READ_BYTES, blocking};
use store::db::{FILES_PER_SLICE, Which};
use wheel::packaging::name::ProjectName;

use super::cache::{Built, Item};
use super::items::{PageRequest, RenderedPage, Subject};
use super::lifetime::Lifetime;
use super::listing::{Sources, candidates_in_view};
use super::proxy::link_by_address;
use super::reading::Reading;
use super::render::PageDraft;
use super::{BYTES_PER_FILE, Index};
use model::release::candidate::Candidate;
use model::release::variants;
use model::simple::route::PageKind;
use model::time::Moment;
use store::db::Slice;
use wheel::packaging::filename::Filename;

/// What one slice costs, with the compressor and the text that waits to be written.
const BYTES_OF_A_SLICE: u64 = 3 * FILES_PER_SLICE * BYTES_PER_FILE;
const KEPT_PROJECTS_LAST: Duration = Duration::from_secs(5);
/// The journal does not say when a wheel has been read.
const RELAYED_FACTS_LAST: Duration = Duration::from_secs(1);
const BYTES_PER_PROJECT: u64 = 256;
/// The list of projects keeps nothing of most files, but reads them all, which takes time.
const FILES_PER_ENTRY_OF_THE_LIST: u64 = 8;

type Finished = (RenderedPage, Lifetime);

/// The bytes that it takes to build a project's page.
fn memory_for_project(request: &PageRequest, sources: &Sources) -> u64 {
    match request.kind {
        // PyPI's JSON is built as a tree, and has the text of some file's metadata.
        PageKind::PypiJson(..) => (sources.memory() * 3).max(LIGHT_READ_BYTES + 1),
        _ if request.format == Format::Relay => sources.memory() * 2,
        _ if sources.has_upstream() => sources.memory(),
        _ => sources.memory().min(BYTES_OF_A_SLICE),
    }
}

impl Index {
    #[boxed]
    pub async fn page(
        self: &Arc<Self>,
        reading: &Reading,
        request: PageRequest,
    ) -> Result<Arc<RenderedPage>> {
        if request.kind.is_proxied() {
            self.need_right_to_proxy(reading)?;
        }
        let key = reading.key(Subject::Page(request.clone()));
        let item = match self.cache.recall(&key) {
            Some(item) => item,
            None => {
                let project = request.kind.project().cloned();
                // Thousands may wait for one page, and only the one who builds it needs the memory for that.
                let build = async { Box::pin(self.build_page(reading, request)).await };
                Box::pin(self.cache.build(&key, project.as_ref(), build)).await?
            }
        };
        match item {
            Item::Page(page) => Ok(page),
            _ => Err(Refusal::internal("a page's key names no page")),
        }
    }

    /// Finds what the page will cost, and builds it when there is room for that.
    async fn build_page(
        self: &Arc<Self>,
        reading: &Reading,
        request: PageRequest,
    ) -> Result<Built> {
        // The channel may have changed since the request found it, and the cache's stamp is of now.
        let channels = self.db.in_memory.channels();
        let reading = reading.renewed(&channels);
        let project = request.kind.project().cloned();
        if request.kind != PageKind::Projects && !request.kind.is_proxied() {
            self.await_new_wheels(&reading, project.as_ref()).await?;
        }
        let sources = match &project {
            Some(project) if request.kind.is_proxied() => {
                Some(self.proxied_sources(&reading, project).await?)
            }
            Some(project) => Some(self.sources(&reading, project).await?),
            None => None,
        };
        let good_until = sources.as_ref().and_then(|sources| sources.good_until);
        let memory = match &sources {
            Some(sources) => memory_for_project(&request, sources),
            None => self.memory_for_channel(&reading, &request.kind).await?,
        };
        let index = self.clone();
        let client = reading.client().clone();
        let build = async move {
            index
                .render_page(&reading, &request, sources, &channels)
                .await
        };
        let (page, mut lifetime) = self.budget.build(&client, memory, build).await?;
        if let Some(until) = good_until {
            lifetime.end_by(until);
        }
        Ok(Built {
            item: Item::Page(Arc::new(page)),
            project,
            lifetime,
        })
    }

    /// Waits a little for the new hosted wheels of a project, or of all, to be read. One of them may have to be passed over.
    async fn await_new_wheels(
        &self,
        reading: &Reading,
        project: Option<&ProjectName>,
    ) -> Result<()> {
        let ids = reading.reach(&self.db.in_memory.channels());
        let project = project.map(ProjectName::as_str);
        let unread = self
            .db
            .read()
            .await?
            .binaries()
            .new_unread(&ids, project)
            .await?;
        let matters = |name: Filename| {
            let claims_something = name.is_platform_wheel()
                || !name.variant().is_empty()
                || name.pep825_label().is_some();
            name.is_wheel() && (claims_something || !reading.scope.gpus.is_empty())
        };
        let awaited = unread
            .iter()
            .filter(|file| file.filename.parse().is_ok_and(matters));
        self.inspector
            .await_files(awaited.map(|file| file.id).collect())
            .await
    }

    /// The bytes that it takes to build a page of all projects: their list, or all their links.
    async fn memory_for_channel(&self, reading: &Reading, kind: &PageKind) -> Result<u64> {
        let (projects, files) = self.count_listed(reading).await?;
        let entries = match kind {
            PageKind::Links => files,
            _ => projects + files / FILES_PER_ENTRY_OF_THE_LIST,
        };
        Ok((entries * BYTES_PER_FILE).min(BYTES_OF_A_SLICE) + projects * BYTES_PER_PROJECT)
    }

    /// Renders a page in the way that suits its kind. Only a project's page has `sources`.
    async fn render_page(
        self: &Arc<Self>,
        reading: &Reading,
        request: &PageRequest,
        sources: Option<Sources>,
        channels: &Channels,
    ) -> Result<Finished> {
        if matches!(request.kind, PageKind::Links) {
            return self.page_of_links(reading, request, channels).await;
        }
        let Some((project, sources)) = request.kind.project().zip(sources) else {
            return self.list_of_projects(reading, request).await;
        };
        let is_pypi_json = matches!(request.kind, PageKind::PypiJson(..));
        if is_pypi_json || request.format == Format::Relay || sources.has_upstream() {
            return self.whole_page(reading, request, project, sources).await;
        }
        let projects = vec![(project.to_string(), sources.hosted_files)];
        let which = if sources.hosted_files > FILES_PER_SLICE {
            self.at_one_moment(reading).await?
        } else {
            reading.on_page(self.db.clock.now())
        };
        self.hosted_page(reading, request, project.as_str(), projects, which)
            .await
    }

    async fn page_of_links(
        &self,
        reading: &Reading,
        request: &PageRequest,
        channels: &Channels,
    ) -> Result<Finished> {
        let which = self.at_one_moment(reading).await?;
        let ids = reading.reach(channels);
        let projects = self
            .db
            .read()
            .await?
            .listings()
            .count_by_project(&ids, which)
            .await?;
        let title = reading.channel.name.as_str();
        self.hosted_page(reading, request, title, projects, which)
            .await
    }

    /// The entries of a page that takes several queries. Today's are read from history too, as of the last change, so that
    /// the page has all of an action or none of it.
    async fn at_one_moment(&self, reading: &Reading) -> Result<Which> {
        match &reading.past {
            Some(past) => Ok(Which::OnPageAt(past.cut)),
            None => Ok(Which::OnPageAt(self.db.present_cut().await?)),
        }
    }

    /// The numbers of listed projects and files, those of included channels too.
    pub(crate) async fn count_listed(&self, reading: &Reading) -> Result<(u64, u64)> {
        let ids = reading.reach(&self.db.in_memory.channels());
        if reading.past.is_none() {
            let usage = self.db.read().await?.summaries().total_usage(&ids).await?;
            return Ok((usage.projects, usage.files));
        }
        let _permit = self.budget.large_pages.enter(reading.client()).await?;
        let projects = self
            .db
            .read()
            .await?
            .listings()
            .count_by_project(&ids, reading.listed())
            .await?;
        Ok((
            projects.len() as u64,
            projects.iter().map(|(_, files)| files).sum(),
        ))
    }

    /// The hosted projects, and those of which upstreams' files are kept. Bazel's rules choose an index by this page.
    async fn list_of_projects(&self, reading: &Reading, request: &PageRequest) -> Result<Finished> {
        let channels = self.db.in_memory.channels();
        let ids = reading.reach(&channels);
        let mut conn = self.db.snapshot().await?;
        let mut projects = BTreeMap::new();
        for name in conn.fetched().kept_projects(&ids, reading.moment()).await? {
            projects.insert(name.parse::<ProjectName>()?, name);
        }
        if !request.kind.is_proxied() {
            let take = |entry: Entry| {
                if entry.variant.is_in(&reading.scope.view) {
                    projects.insert(entry.filename.project, entry.display_name);
                }
            };
            conn.listings()
                .each_variant_sample(&ids, reading.listed(), take)
                .await?;
        }
        drop(conn);
        let projects: Vec<_> = projects
            .into_iter()
            .map(|(project, name)| (name, format!("{project}/")))
            .collect();
        let format = request.format;
        let draft = PageDraft::new(&self.scratch, format, 0);
        let page = blocking(move || draft.finish(&write::root(&projects, format))).await?;
        // A fetch that keeps its file leaves no word in the journal.
        let mut lifetime = Lifetime::default();
        if ids
            .iter()
            .filter_map(|id| channels.by_id(*id))
            .any(|channel| !channel.settings.upstreams.is_empty())
        {
            lifetime.end_by(
                self.db
                    .clock
                    .now()
                    .plus(self.upstreams.ttl.min(KEPT_PROJECTS_LAST)),
            );
        }
        Ok((page, lifetime))
    }

    /// Renders hosted files a slice at a time, and holds no connection in between. `projects` have their numbers of files.
    async fn hosted_page(
        &self,
        reading: &Reading,
        request: &PageRequest,
        title: &str,
        projects: Vec<(String, u64)>,
        which: Which,
    ) -> Result<Finished> {
        let ids = reading.reach(&self.db.in_memory.channels());
        let now = self.db.clock.now();
        let mut policy = reading.policy(&self.db);
        let mut draft = PageDraft::new(
            &self.scratch,
            request.format,
            projects.iter().map(|(_, files)| files).sum(),
        );
        let mut page = ProjectPage::begin(title, true, None, request.format);
        let mut lifetime = Lifetime::default();
        let slices = self
            .db
            .read()
            .await?
            .listings()
            .slices(&ids, which, projects)
            .await?;
        // Whether a view with GPUs has a project's `cpu` builds depends on all its releases.
        if slices.len() > 1 && !reading.scope.gpus.is_empty() {
            for slice in &slices {
                policy.note_gpu_builds(&self.files_of_slice(reading, which, slice, now).await?);
            }
        }
        for slice in slices {
            let mut files = self.files_of_slice(reading, which, &slice, now).await?;
            self.fill_in_torch_checks(&mut files, reading).await?;
            lifetime.take_in(&files, reading, &policy, now);
            let files = policy.page(files);
            let variants = variants::links_for(&files, &reading.scope);
            let base = request.base.to_string();
            (draft, page) = blocking(move || {
                draft
                    .add(&mut page, files, variants, &base)
                    .map(|()| (draft, page))
            })
            .await?;
        }
        Ok((blocking(move || draft.finish(&page.end())).await?, lifetime))
    }

    async fn files_of_slice(
        &self,
        reading: &Reading,
        which: Which,
        slice: &Slice,
        now: Moment,
    ) -> Result<Vec<Candidate>> {
        let ids = reading.reach(&self.db.in_memory.channels());
        let mut entries = self
            .db
            .read()
            .await?
            .listings()
            .slice_entries(&ids, which, slice)
            .await?;
        if reading.past.is_none() {
            // A grace period may have ended since the last change.
            entries.retain(|entry| !entry.lingers || entry.shown_until > now);
        }
        Ok(candidates_in_view(entries, reading))
    }

    /// Renders a page that needs all of a project at once: an upstream's files among ours, or PyPI's JSON.
    async fn whole_page(
        self: &Arc<Self>,
        reading: &Reading,
        request: &PageRequest,
        project: &ProjectName,
        sources: Sources,
    ) -> Result<Finished> {
        let status = sources.status();
        let files = self.candidates(reading, project, sources).await?;
        let policy = reading.policy(&self.db);
        let mut lifetime = Lifetime::default();
        lifetime.take_in(&files, reading, &policy, self.db.clock.now());
        for wheel in policy.wheels_to_read(&files) {
            self.read_ahead(reading, wheel);
        }
        let is_relayed = request.format == Format::Relay;
        if is_relayed
            && files
                .iter()
                .any(|file| file.is_pending() || !file.is_hosted())
        {
            lifetime.end_by(self.db.clock.now().plus(RELAYED_FACTS_LAST));
        }
        let mut offers = if is_relayed {
            policy.relayed_page(files)
        } else {
            policy.page(files)
        };
        if request.kind.is_proxied() {
            offers.retain_mut(link_by_address);
        }
        let name = project.as_str();
        let base = request.base.to_string();
        let mut draft = PageDraft::new(&self.scratch, request.format, offers.len() as u64);
        if let PageKind::PypiJson(_, version) = &request.kind {
            let serial = self.last_serial_for_json(reading, name).await?;
            let document = self
                .pypi_json(project, version.as_ref(), &offers, &base, serial)
                .await?;
            let mut page = blocking(move || draft.finish(document.to_string().as_bytes())).await?;
            page.last_serial = Some(serial);
            return Ok((page, lifetime));
        }
        // uv locks no variants.
        let variants = if request.kind.is_proxied() {
            Vec::new()
        } else {
            variants::links_for(&offers, &reading.scope)
        };
        let mut links = offers.iter().map(|offer| &offer.link).chain(&variants);
        let has_all_sizes = links.all(|link| link.size.is_some());
        let mut page = ProjectPage::begin(name, has_all_sizes, status.as_ref(), request.format);
        let render = move || {
            draft
                .add(&mut page, offers, variants, &base)
                .and_then(|()| draft.finish(&page.end()))
        };
        Ok((blocking(render).await?, lifetime))
    }

    /// The serial of the last change to a project, in the channel or in one that it includes.
    async fn last_serial_for_json(&self, reading: &Reading, project: &str) -> Result<i64> {
        let channels = self.db.in_memory.channels();
        let mut names: Vec<&str> = Vec::new();
        for id in reading.reach(&channels) {
            if let Some(channel) = channels.by_id(id) {
                names.push(channel.name.as_str());
            }
        }
        names.push(reading.channel.name.as_str());
        let mut conn = self.db.read().await?;
        conn.journal()
            .last_serial_of(project, names, reading.moment())
            .await
    }
}
