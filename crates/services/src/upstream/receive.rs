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
use store::blobs::Spooled;
use store::budget::READ_PATIENCE;

use super::fetch::Wanted;
use super::listed::{Listed, pick};
use super::pages::Freshness;
use super::progress::Progress;
use super::room::Room;
use super::{BYTES_PER_FETCH, Upstreams};
use crate::remote::{Asked, Fault, Remote};

const CHUNKS_AT_ONCE: usize = 4;

impl Upstreams {
    /// Also gives the link that led to it.
    pub(super) async fn receive(
        self: &Arc<Self>,
        wanted: &Wanted,
        progress: &watch::Sender<Progress>,
    ) -> Result<(Link, Arc<Spooled>, Room)> {
        let remote = wanted.file.remote()?;
        let fail = |fault: Fault| self.blame(remote, &fault);
        let mut link = wanted.file.link.clone();
        // A signed link may have run out.
        if link.url.contains('?') {
            link.url = self
                .present_url(&wanted.file, Freshness::Usual)
                .await
                .unwrap_or(link.url);
        }
        let mut response = self.request(remote, wanted, &link.url).await;
        if response.is_err()
            && let Some(moved) = self
                .present_url(&wanted.file, Freshness::AskAgain)
                .await
                .filter(|url| *url != link.url)
        {
            link.url = moved;
            response = self.request(remote, wanted, &link.url).await;
        }
        let response = response.map_err(fail)?;
        let (declared, (limit, setting)) = (response.content_length(), wanted.limit);
        let check_size = |size: u64| match size > limit {
            true => Err(fail(Fault::too_large("the file", limit, setting))),
            false => Ok(()),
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
        let mut spooled = spawn_blocking(move || Spooled::empty(path)).await??;
        progress.send_modify(|progress| {
            (progress.file, progress.size) = (Some(spooled.file.clone()), declared)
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
            let write = move || {
                batch.iter().for_each(|chunk| hasher.update(chunk));
                batch
                    .iter()
                    .try_for_each(|chunk| (&*file).write_all(chunk))
                    .map(|()| hasher)
            };
            hasher = spawn_blocking(write).await??;
            progress.send_modify(|progress| progress.received(spooled.size));
        }
        spooled.sha256 = hasher.finish();
        Ok((link, Arc::new(spooled), room))
    }

    async fn request(
        &self,
        remote: &Remote,
        wanted: &Wanted,
        url: &str,
    ) -> Result<Response, Fault> {
        let mut url = Url::parse(url).map_err(|_| "its link is no URL")?;
        if wanted.is_metadata {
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
        let (project, upstream) = (&file.filename().project, &remote.upstream);
        let _place = self
            .budget
            .upstream_pages
            .enter(&System::Server.into())
            .await
            .ok()?;
        let mut remotes = vec![remote.clone()];
        // A file without a label may be on the page of any accelerator.
        if upstream
            .url_for(&file.filename().variant().view())
            .is_none()
        {
            let pages = self
                .db
                .read()
                .await
                .ok()?
                .upstream_pages_of(project.as_str())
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
            if let Some(link) = pick(
                links.unpack().await.ok()?,
                file.filename(),
                &file.link.key(),
            ) {
                return Some(link.url);
            }
        }
        None
    }
}
