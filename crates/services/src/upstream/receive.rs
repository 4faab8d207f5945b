//! Downloading an upstream's file into the spool, from wherever its page links it now.

use std::io::Write;
use std::sync::Arc;

use futures_util::TryStreamExt;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use reqwest::Response;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use url::Url;

use model::access::actor::System;
use model::hash::Hasher;
use model::refusal::Result;
use model::simple::Link;
use store::blobs::growing::Progress;
use store::blobs::{Spooled, set_aside};
use store::budget::READ_PATIENCE;

use super::fetch::{Part, Wanted};
use super::listed::{Listed, pick};
use super::pages::Freshness;
use super::room::Room;
use super::{BYTES_PER_FETCH, Upstreams};
use crate::remote::{Asked, Fault, Remote};

const CHUNKS_AT_ONCE: usize = 4;

impl Upstreams {
    /// Downloads a file, and gives the link that led to it, its bytes, and the room that it holds in the cache.
    pub(super) async fn receive(
        self: &Arc<Self>,
        wanted: &Wanted,
        progress: &watch::Sender<Progress>,
    ) -> Result<(Link, Arc<Spooled>, Room)> {
        let remote = wanted.file.remote()?;
        let fail = |fault: Fault| self.blame(remote, &fault);
        let (link, response) = self.request_wherever(remote, wanted).await.map_err(fail)?;
        let declared = response.content_length();
        let (limit, setting) = wanted.limit;
        let check_size = |size: u64| {
            if size > limit {
                return Err(fail(Fault::too_large("the file", limit, setting)));
            }
            Ok(())
        };
        check_size(declared.unwrap_or(0))?;
        let mut room = Room::default();
        self.make_room(&mut room, declared.unwrap_or(0)).await?;
        let _memory = self
            .budget
            .relays
            .take(BYTES_PER_FETCH, READ_PATIENCE)
            .await?;
        let path = self.blobs.new_spool_path();
        if declared.is_none() && !self.blobs.has_space_to_cache(0, wanted.is_kept()) {
            return Err(std::io::Error::from(std::io::ErrorKind::StorageFull).into());
        }
        let create = move || {
            let spooled = Spooled::empty(path)?;
            set_aside(&spooled.file, declared.unwrap_or(0)).map(|()| spooled)
        };
        let mut spooled = spawn_blocking(create).await??;
        progress.send_modify(|progress| {
            progress.file = Some(spooled.file.clone());
            progress.size = declared;
        });

        let mut hasher = Hasher::default();
        let mut batches = response.bytes_stream().try_ready_chunks(CHUNKS_AT_ONCE);
        while let Some(batch) = batches
            .try_next()
            .await
            .map_err(|error| fail(error.1.into()))?
        {
            spooled.size += batch.iter().map(|chunk| chunk.len() as u64).sum::<u64>();
            check_size(spooled.size)?;
            self.grow_room(&mut room, spooled.size).await?;
            let file = spooled.file.clone();
            let write = move || -> std::io::Result<Hasher> {
                for chunk in &batch {
                    hasher.update(chunk);
                    (&*file).write_all(chunk)?;
                }
                Ok(hasher)
            };
            hasher = spawn_blocking(write).await??;
            progress.send_if_modified(|progress| progress.received(spooled.size));
        }
        spooled.sha256 = hasher.finish();
        Ok((link, Arc::new(spooled), room))
    }

    /// Asks for a file at its link, and if that fails, where its page links it now. Gives the link that answered.
    pub(super) async fn request_wherever(
        self: &Arc<Self>,
        remote: &Remote,
        wanted: &Wanted,
    ) -> Result<(Link, Response), Fault> {
        let mut link = wanted.file.link.clone();
        // A signed link may have run out.
        if link.url.contains('?')
            && let Some(url) = self.present_url(&wanted.file, Freshness::Usual).await
        {
            link.url = url;
        }
        let mut response = self.request(remote, wanted, &link.url).await;
        if response.is_err()
            && let Some(moved) = self.present_url(&wanted.file, Freshness::AskAgain).await
            && moved != link.url
        {
            link.url = moved;
            response = self.request(remote, wanted, &link.url).await;
        }
        Ok((link, response?))
    }

    async fn request(
        &self,
        remote: &Remote,
        wanted: &Wanted,
        url: &str,
    ) -> Result<Response, Fault> {
        let mut url = Url::parse(url).map_err(|_| "its link is no URL")?;
        if wanted.part == Part::Metadata {
            url.set_path(&format!("{}.metadata", url.path()));
        }
        let _memory = self
            .budget
            .relays
            .take(BYTES_PER_FETCH, READ_PATIENCE)
            .await
            .map_err(|_| Fault::own_overload())?;
        let headers = HeaderMap::from_iter([(
            header::ACCEPT_ENCODING,
            HeaderValue::from_static("identity"),
        )]);
        let response = self.client.get(remote, &url, Asked::File, headers).await?;
        match response.status() {
            StatusCode::OK => Ok(response),
            status => Err(Fault::answered(status)),
        }
    }

    /// Where one of its upstream's pages links a file. None if that cannot be told.
    async fn present_url(self: &Arc<Self>, file: &Listed, freshness: Freshness) -> Option<String> {
        let remote = file.remote.as_ref()?;
        let project = &file.filename().project;
        let upstream = &remote.upstream;
        let _permit = self
            .budget
            .upstream_pages
            .enter(&System::Server.into())
            .await
            .ok()?;
        let indexes = upstream.urls_for(&file.filename().variant().exact_view());
        let mut remotes: Vec<Remote> = indexes
            .iter()
            .map(|index| Remote::new(upstream, index))
            .collect();
        // A file without a label may be on the page of any accelerator.
        if remotes.is_empty() {
            let pages = self
                .db
                .read()
                .await
                .ok()?
                .upstream_pages()
                .of_project(project.as_str())
                .await
                .ok()?;
            let own = pages
                .iter()
                .filter(|(_, source)| *source == upstream.source());
            remotes = own
                .filter_map(|(name, _)| Remote::of_page(upstream, name))
                .collect();
        }
        for remote in remotes {
            let Some(links) = self.page(&remote, project, freshness).await.ok()?.links else {
                continue;
            };
            let links = links.unpack().await.ok()?;
            if let Some(link) = pick(links, file.filename(), &file.link.key(), &remote.index) {
                return Some(link.url);
            }
        }
        None
    }
}
