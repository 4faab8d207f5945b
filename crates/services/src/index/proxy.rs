//! The proxy: a channel's upstreams' files under their own addresses, so that lock files go on naming the upstream.

use std::sync::Arc;

use boxed::boxed;
use url::Url;

use model::access::unauthenticated;
use model::refusal::{Refusal, Result};
use model::release::candidate::Candidate;
use model::upstream::address::{Address, host_and_path};
use model::upstream::{Upstream, without_tokens};
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::quote;
use wheel::packaging::variant::Variant;

use super::Index;
use super::cache::{Built, Item};
use super::items::Subject;
use super::lifetime::Lifetime;
use super::listing::Sources;
use super::reading::Reading;
use crate::upstream::{Asking, Listing};

/// A project that a general index has, whose page shows where that keeps its files.
const COMMON_PROJECT: &str = "pip";

/// What uv must be told of an upstream to reach it through the proxy.
pub struct ProxiedIndex {
    /// The upstream's index, without a last slash.
    pub url: String,
    /// The scheme and host of its files.
    pub files_origin: String,
    /// The view whose proxy stands for it.
    pub view: Variant,
}

/// Gives a file the link that the proxy's page has, from the folder `+proxy`. False if its address cannot be one.
pub(super) fn link_by_address(file: &mut Candidate) -> bool {
    let Some(url) = file
        .address
        .as_deref()
        .and_then(|address| Url::parse(address).ok())
    else {
        return false;
    };
    file.link.url = format!("files/{}", host_and_path(&url));
    Address::of_url(url.as_str()).is_some_and(|address| address.filename() == file.link.filename)
}

/// Whether an upstream's own address has a secret, which the addresses of its files would give away.
fn has_token_in_path(upstream: &Upstream) -> bool {
    let url = upstream.url_near(&Variant::default());
    without_tokens(url.as_str()) != url.as_str()
}

impl Index {
    fn upstreams_of(&self, reading: &Reading) -> Vec<Upstream> {
        let channels = self.db.in_memory.channels();
        let reached = reading
            .reach(&channels)
            .into_iter()
            .filter_map(|id| channels.by_id(id));
        reached
            .flat_map(|channel| channel.settings.upstreams.clone())
            .collect()
    }

    /// The proxy shows where upstreams keep their files. A visitor of a public channel learns that only of public ones.
    pub(super) fn need_right_to_proxy(&self, reading: &Reading) -> Result<()> {
        let is_private = |upstream: &Upstream| upstream.is_own || upstream.has_credentials();
        if reading.is_by_insider() || !self.upstreams_of(reading).iter().any(is_private) {
            return Ok(());
        }
        Err(unauthenticated())
    }

    /// Where the proxy's files of a project come from.
    pub(super) async fn proxied_sources(
        &self,
        reading: &Reading,
        project: &ProjectName,
    ) -> Result<Sources> {
        let asked = self
            .ask_upstreams(reading, project, Asking::Upstreams)
            .await?;
        let Some(mut listing) = asked.listing.filter(Listing::has_project) else {
            return Err(reading.no_such_project(project, asked.absence));
        };
        if listing.upstreams().any(has_token_in_path) {
            return Err(Refusal::absent(format!(
                "An upstream of {project} has a token in its path, which the proxy would show. Use /{}/simple/.",
                reading.scope
            )));
        }
        listing.keep_to_one_server();
        Ok(Sources::of_upstreams(listing, asked.good_until))
    }

    /// The key of the file that an upstream's page lists at `address`, which may be that of its `.metadata`.
    #[boxed]
    pub async fn key_at(
        self: &Arc<Self>,
        reading: &Reading,
        address: &Address,
    ) -> Result<Arc<str>> {
        self.need_right_to_proxy(reading)?;
        let address = address.without_metadata();
        let key = reading.key(Subject::Address(address.clone()));
        let item = match self.cache.recall(&key) {
            Some(item) => item,
            None => {
                let project = address
                    .filename()
                    .parse::<Filename>()
                    .ok()
                    .map(|name| name.project);
                self.cache
                    .build(&key, project.as_ref(), self.look_for(reading, &address))
                    .await?
            }
        };
        match item {
            Item::UpstreamKey(key) => Ok(key),
            _ => Err(Refusal::internal("an address names no key")),
        }
    }

    /// Looks on each page that may list the file. A lock file asks for none, and may be for another view.
    async fn look_for(self: &Arc<Self>, reading: &Reading, address: &Address) -> Result<Built> {
        let reading = reading.renewed(&self.db.in_memory.channels());
        for filename in Filename::readings_of(address.filename()) {
            let mut views: Vec<Variant> = Vec::new();
            for view in [
                address.view(),
                reading.scope.view.clone(),
                filename.variant().exact_view(),
                Variant::default(),
            ] {
                let view = Variant {
                    framework: None,
                    ..view
                };
                if !views.contains(&view) {
                    views.push(view);
                }
            }
            for view in views {
                if let Some(found) = self
                    .look_on_page(&reading.in_view(view), &filename.project, address)
                    .await?
                {
                    return Ok(found);
                }
            }
        }
        Err(Refusal::absent(format!(
            "No upstream of {} lists {} at that address. Check the lock file's index and artifact-base-url.",
            reading.channel.name,
            quote(address.filename())
        )))
    }

    async fn look_on_page(
        &self,
        reading: &Reading,
        project: &ProjectName,
        address: &Address,
    ) -> Result<Option<Built>> {
        let asked = self
            .ask_upstreams(reading, project, Asking::Upstreams)
            .await?;
        let Some(listing) = asked.listing else {
            return Ok(None);
        };
        // An index that has moved its files to another host still has them at its own, where older lock files name them.
        let index_of = |upstream: &Upstream| {
            Address::of_url(
                upstream
                    .url_near(&reading.scope.view)
                    .join("file")
                    .ok()?
                    .as_str(),
            )
        };
        let own_hosts: Vec<Address> = listing.upstreams().filter_map(index_of).collect();
        let is_at_index = own_hosts.iter().any(|index| index.host() == address.host());
        let memory = listing.memory();
        let address = address.clone();
        let find = async move {
            let is_it = |file: &&Candidate| {
                let own = file
                    .address
                    .as_deref()
                    .filter(|_| file.link.filename == address.filename());
                own.and_then(Address::of_url)
                    .is_some_and(|own| own == address || (is_at_index && own.has_path_of(&address)))
            };
            Ok(listing
                .candidates()
                .await?
                .iter()
                .find(is_it)
                .map(|file| file.link.key()))
        };
        let key = self.budget.build(reading.client(), memory, find).await?;
        Ok(key.map(|key| Built {
            item: Item::UpstreamKey(key.into()),
            project: Some(project.clone()),
            lifetime: Lifetime::until(asked.good_until),
        }))
    }

    /// The channel's first general upstream, and its first with an index for each accelerator: `view`'s, or else `cpu`. One that does not
    /// answer is left out, since only its pages show where its files are.
    #[boxed]
    pub async fn proxied_indexes(&self, reading: &Reading, view: &Variant) -> Vec<ProxiedIndex> {
        if !reading.is_by_insider() {
            return Vec::new();
        }
        let mut upstreams = self.upstreams_of(reading);
        upstreams.retain(|upstream| !has_token_in_path(upstream) && !upstream.is_find_links());
        let general = upstreams
            .iter()
            .find(|upstream| upstream.globs().is_empty() && !upstream.is_by_accelerator());
        let by_accelerator = upstreams
            .iter()
            .find(|upstream| upstream.is_by_accelerator());
        let mut indexes = Vec::new();
        let view = view.clone().or(&Variant::from_label("cpu"));
        for (upstream, view) in [(general, Variant::default()), (by_accelerator, view)] {
            let Some(upstream) = upstream else {
                continue;
            };
            let named = upstream.globs().iter().find_map(|glob| glob.literal());
            let project = named.as_deref().unwrap_or(COMMON_PROJECT);
            if let Some((index, file)) = self.upstreams.sample_of(upstream, &view, project).await {
                let url = index.as_str().trim_end_matches('/').to_owned();
                indexes.push(ProxiedIndex {
                    url,
                    files_origin: file.origin().ascii_serialization(),
                    view,
                });
            }
        }
        indexes
    }
}
