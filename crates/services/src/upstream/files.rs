//! Finding the upstream file that one of our URLs names. Only what a page listed can be found.

use std::collections::BTreeSet;
use std::sync::Arc;

use boxed::boxed;
use futures_util::{StreamExt, stream};

use model::access::actor::Actor;
use model::hash::Sha256;
use model::refusal::{Cause, Refusal, Result};
use model::release::candidate::Presence;
use model::upstream::supply::Supply;
use store::blobs::{Object, Pieces, Source};
use store::db::Fetched;
use wheel::packaging::filename::Filename;

use super::Upstreams;
use super::content::{Content, Growing};
use super::fetch::{Part, Wanted};
use super::links::PackedLinks;
use super::listed::{Listed, Purpose, Request, pick};
use super::pages::Freshness;
use crate::remote::Remote;
use model::release::link::Link;

/// Waits for the end of a fetch.
async fn count_bytes(mut pieces: Pieces) -> Result<u64> {
    let mut size = 0;
    while let Some(chunk) = pieces.next().await {
        let chunk =
            chunk.map_err(|error| Refusal::new(Cause::UpstreamFailed, error.to_string()))?;
        size += chunk.size();
    }
    Ok(size)
}

impl Upstreams {
    /// The file that one of our URLs names. What one upstream gave is only for the channels that have it, or keep the file.
    #[boxed]
    pub async fn find(
        self: &Arc<Self>,
        supply: &Supply,
        key: &str,
        filename: &Filename,
        client: &Actor,
    ) -> Result<Option<Listed>> {
        let outlasts =
            |file: &Fetched| file.is_kept() || supply.at.is_some_and(|at| file.is_held_at(at));
        let mut fetched = self
            .db
            .read()
            .await?
            .fetched()
            .with_key(&supply.channel_ids, key)
            .await?;
        fetched.retain(|file| {
            file.project == supply.project.as_str() && file.link.filename == filename.as_str()
        });
        fetched.retain(|file| outlasts(file) || supply.route_of(&file.source).is_some());
        // Those that are kept and stored come first, and then those whose upstream the channel still has.
        fetched.sort_by_key(|file| {
            (
                !outlasts(file) || file.size.is_none(),
                supply.route_of(&file.source).is_none(),
            )
        });
        let mut found = fetched
            .into_iter()
            .find_map(|file| Listed::fetched(file, supply));
        if found.is_none() {
            let _permit = self.budget.upstream_pages.enter(client).await?;
            found = self.find_on_pages(supply, key, filename).await?;
        }
        let Some(mut file) = found else {
            return Ok(None);
        };
        if supply.may_ask
            && let Some(remote) = &file.remote
        {
            self.recheck_page(remote, &supply.project).await;
        }
        if file.was_fetched() && file.link.relayed.is_some() {
            self.take_block_from_page(supply, &mut file).await?;
        }
        let mut conn = self.db.read().await?;
        if file.candidate.file_id.is_none()
            && let Some(sha256) = file.candidate.sha256()
            && let Some(known) = conn.binaries().of_bytes(sha256, filename.as_str()).await?
        {
            known.inform(&mut file.candidate);
        }
        let mut sources = BTreeSet::from([file.source.clone()]);
        if let Some(remote) = &file.remote {
            sources.insert(remote.upstream.source());
        }
        for source in sources {
            if conn
                .upstream_pages()
                .is_quarantined(&source, supply.project.as_str())
                .await?
            {
                file.candidate.mark_quarantined(true);
            }
        }
        Ok(Some(file))
    }

    /// Learns from the stored page whether the Wheelyard that a file was fetched from blocks it now, or has removed it.
    async fn take_block_from_page(
        self: &Arc<Self>,
        supply: &Supply,
        file: &mut Listed,
    ) -> Result<()> {
        if let Some(on_page) = self
            .find_on_stored_pages(supply, &file.key, file.filename())
            .await?
        {
            file.candidate.link.relayed = on_page.link.relayed;
        } else if file.remote.is_some() {
            file.candidate.presence = Presence::LeftUpstream;
        }
        Ok(())
    }

    async fn find_on_stored_pages(
        self: &Arc<Self>,
        supply: &Supply,
        key: &str,
        filename: &Filename,
    ) -> Result<Option<Listed>> {
        let project = &supply.project;
        let stored = self
            .db
            .read()
            .await?
            .upstream_pages()
            .of_project(project.as_str())
            .await?;
        for route in &supply.routes {
            for (name, _) in stored
                .iter()
                .filter(|(_, source)| *source == route.upstream.source())
            {
                let page = self.db.read().await?.upstream_pages().get(name).await?;
                if let Some(links) = page.and_then(PackedLinks::of)
                    && let Some(remote) = Remote::of_page(&route.upstream, name)
                    && let Some(link) = pick(links.unpack().await?, filename, key, &remote.index)
                {
                    return Ok(Some(Listed::on_page(route, filename, link, key)));
                }
            }
        }
        Ok(None)
    }

    async fn find_on_pages(
        self: &Arc<Self>,
        supply: &Supply,
        key: &str,
        filename: &Filename,
    ) -> Result<Option<Listed>> {
        let found = self.find_on_stored_pages(supply, key, filename).await?;
        if found.is_some() || !supply.may_ask {
            return Ok(found);
        }
        let project = &supply.project;
        // A lock file asks for no page, and may have been made through another server.
        for route in &supply.routes {
            let mut has_project = false;
            for index in route.upstream.urls_for(&filename.variant().exact_view()) {
                let remote = Remote::new(&route.upstream, &index);
                let Some(links) = self.page(&remote, project, Freshness::Usual).await?.links else {
                    continue;
                };
                has_project = true;
                if let Some(link) = pick(links.unpack().await?, filename, key, &remote.index) {
                    return Ok(Some(Listed::on_page(route, filename, link, key)));
                }
            }
            if has_project {
                break;
            }
        }
        Ok(None)
    }

    #[boxed]
    pub async fn open(self: &Arc<Self>, file: Listed, request: Request<'_>) -> Result<Content> {
        self.stored_or_fetched(Wanted::new(
            file,
            request,
            (self.limits.max_file_size, "max-file-size"),
        ))
        .await
    }

    /// A wheel's `.metadata`. Where the upstream does not give what its page has promised, it is read from the wheel.
    pub async fn open_metadata(
        self: &Arc<Self>,
        wheel: Listed,
        request: Request<'_>,
    ) -> Result<Content> {
        let Some(promised) = &wheel.link.metadata else {
            return Err(Refusal::absent(
                "The upstream has no separate metadata for this file. Download the file.",
            ));
        };
        let promised: Option<Sha256> = promised.parse().ok();
        let key = format!("{}.metadata", wheel.key);
        let fetched = self
            .db
            .read()
            .await?
            .fetched()
            .get(&[request.channel.id], &key, &wheel.source)
            .await?;
        let expected = promised.or(fetched.as_ref().map(|file| file.sha256));
        if let Some(sha256) = self.metadata_in(&wheel, expected).await? {
            return Ok(Content::Metadata(sha256));
        }
        let limit = (self.limits.max_metadata_size, "max-metadata-size");
        let metadata = Listed {
            key,
            fetched,
            ..wheel.clone()
        };
        let mut wanted = Wanted::new(metadata, request, limit);
        wanted.part = Part::Metadata;
        match self.stored_or_fetched(wanted).await {
            Err(failure)
                if failure.cause == Cause::UpstreamFailed && wheel.filename().is_wheel() =>
            {
                self.store_whole(wheel.clone(), request).await?;
                self.metadata_in(&wheel, expected)
                    .await?
                    .map(Content::Metadata)
                    .ok_or(failure)
            }
            content => content,
        }
    }

    /// The `variants.json` at `link`, which is on the same page as `wheel`.
    /// It is stored as a `.metadata` is, since it too is no package, and is needed for as long as its wheels are.
    pub async fn open_variants(
        self: &Arc<Self>,
        wheel: Listed,
        link: Link,
        request: Request<'_>,
    ) -> Result<Content> {
        let key = format!("{}.metadata", link.key());
        let fetched = self
            .db
            .read()
            .await?
            .fetched()
            .get(&[request.channel.id], &key, &wheel.source)
            .await?;
        let file = Listed {
            link,
            key,
            fetched,
            ..wheel
        };
        let mut wanted = Wanted::new(
            file,
            request,
            (self.limits.max_metadata_size, "max-metadata-size"),
        );
        wanted.part = Part::Variants;
        self.stored_or_fetched(wanted).await
    }

    /// The hash of the metadata that was read from a wheel when it was fetched.
    async fn metadata_in(
        &self,
        wheel: &Listed,
        expected: Option<Sha256>,
    ) -> Result<Option<Sha256>> {
        let fetched = self
            .db
            .read()
            .await?
            .fetched()
            .get(&[], &wheel.key, &wheel.source)
            .await?;
        if !wheel.filename().is_wheel() {
            return Ok(None);
        }
        let found = fetched.and_then(|file| file.metadata_sha256);
        Ok(found.filter(|found| expected.is_none_or(|expected| expected == *found)))
    }

    async fn stored_or_fetched(self: &Arc<Self>, wanted: Wanted) -> Result<Content> {
        let known = wanted.file.fetched.as_ref().map(|file| file.sha256);
        let purpose = wanted.purpose;
        let used = wanted.used.clone();
        let stored = match known {
            Some(sha256) => self.stored(sha256).await?,
            None => None,
        };
        let content = match stored {
            Some(content) => content,
            None if purpose == Purpose::Head => Box::pin(self.size_alone(wanted)).await?,
            None => Box::pin(self.content(wanted)).await?,
        };
        if purpose == Purpose::Download {
            self.note_use(used, known).await;
        }
        Ok(content)
    }

    /// The content for a HEAD request, of a file that is not stored. pip fails on an answer without a size, so where the
    /// page gives none, the file's fetch is begun.
    async fn size_alone(self: &Arc<Self>, wanted: Wanted) -> Result<Content> {
        let mut size = wanted
            .file
            .link
            .size
            .filter(|_| wanted.part != Part::Metadata);
        if size.is_none() {
            let growing = match self.content(wanted).await? {
                Content::Growing(growing) => growing,
                whole => return Ok(whole),
            };
            size = Some(match growing.size {
                Some(declared) => declared,
                None => count_bytes(growing.pieces).await?,
            });
        }
        Ok(Content::Growing(Growing {
            size,
            pieces: stream::empty().boxed(),
        }))
    }

    /// Opens the bytes with this hash. None if the storage lacks them.
    pub(super) async fn stored(&self, sha256: Sha256) -> Result<Option<Content>> {
        let Some(blob) = self.db.read().await?.cached().stored_object(sha256).await? else {
            return Ok(None);
        };
        let object = Object {
            key: blob.key,
            size: blob.size,
            sha256,
        };
        if self.blobs.bucket().is_some() {
            return Ok(self
                .blobs
                .can_give(&object)
                .await?
                .then_some(Content::InBucket(object)));
        }
        Ok(match self.blobs.download(&object, 0..object.size).await? {
            Some(Source::File(file)) => Some(Content::Whole(file, object.size)),
            _ => None,
        })
    }

    /// Returns once the file has been fetched and recorded.
    pub async fn store_whole(self: &Arc<Self>, file: Listed, request: Request<'_>) -> Result<()> {
        if let Content::Growing(growing) = self.open(file.clone(), request).await? {
            count_bytes(growing.pieces).await?;
        }
        self.await_fetch(&file).await;
        Ok(())
    }
}
