//! Making a snapshot hold the upstream files that its channel has fetched.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use boxed::boxed;
use model::access::Caller;
use model::access::actor::{Actor, System};
use model::api::{CreatedSnapshot, NewSnapshot};
use model::channel::Channel;
use model::refusal::Result;
use model::time::Moment;
use model::upstream::Upstream;
use store::db::{Fetched, Use};

use super::Upstreams;
use super::links::PackedLinks;

impl Upstreams {
    /// Makes a snapshot, and answers once each file that it keeps is stored, or known to be lost.
    #[boxed]
    pub async fn create_snapshot(
        self: &Arc<Self>,
        request: &NewSnapshot,
        caller: &Caller,
    ) -> Result<CreatedSnapshot> {
        let made = self.catalog.create_snapshot(request, caller).await?;
        let at = made.past.cut.at;
        if request.channel.when.is_none() {
            self.hold_under_present_upstreams(&made.channel, at).await?;
        }
        let mut not_kept = made.not_kept;
        not_kept.add(
            self.store_kept(made.channel, made.past.reach.ids(), Some(at))
                .await?,
        );
        Ok(CreatedSnapshot {
            info: made.info,
            files_not_kept: not_kept.count,
            not_kept: not_kept.named,
        })
    }

    /// A file may have come from an upstream that the channel no longer has, and be on the page of one that it has now.
    /// This records it as that one's too. Otherwise the snapshot would take it for a file that had left.
    async fn hold_under_present_upstreams(&self, channel: &Arc<Channel>, at: Moment) -> Result<()> {
        let reached = self.db.in_memory.channels().with_included(channel);
        let ids: Vec<i64> = reached.iter().map(|one| one.id).collect();
        let sources: HashSet<String> = reached
            .iter()
            .flat_map(|one| &one.settings.upstreams)
            .map(Upstream::source)
            .collect();
        let projects = self
            .db
            .read()
            .await?
            .fetched()
            .projects_from_elsewhere(&ids, &sources)
            .await?;
        for project in projects {
            let fetched = self
                .db
                .read()
                .await?
                .fetched()
                .of_project(&ids, &project)
                .await?;
            let pages = self
                .db
                .read()
                .await?
                .upstream_pages()
                .of_project(&project)
                .await?;
            for (page, source) in pages.iter().filter(|(_, source)| sources.contains(source)) {
                let files = self.same_files_on(page, source, &fetched).await?;
                let with_use = |file: Fetched| {
                    let used = Use {
                        key: file.key.clone(),
                        source: source.clone(),
                        channel_id: channel.id,
                        actor: Actor::from(System::Server).to_string(),
                        is_kept: false,
                        snapshot_at: Some(at),
                        offered_on: None,
                    };
                    (file, used)
                };
                self.catalog
                    .record_known(files.into_iter().map(with_use).collect())
                    .await?;
            }
        }
        Ok(())
    }

    /// The files of a stored page whose very bytes the channel has fetched, but only from other sources.
    async fn same_files_on(
        &self,
        page: &str,
        source: &str,
        fetched: &[Fetched],
    ) -> Result<Vec<Fetched>> {
        let stored = self.db.read().await?.upstream_pages().get(page).await?;
        let Some(links) = stored.and_then(PackedLinks::of) else {
            return Ok(Vec::new());
        };
        let used = || fetched.iter().filter(|file| file.used_by.is_some());
        let mut by_hash: HashMap<_, _> = used().map(|file| (file.sha256, file)).collect();
        for file in used().filter(|file| file.source == source) {
            by_hash.remove(&file.sha256);
        }
        let mut files = Vec::new();
        for mut link in links.unpack().await? {
            let Some(known) = link.sha256.and_then(|sha256| by_hash.get(&sha256)) else {
                continue;
            };
            if known.link.filename != link.filename {
                continue;
            }
            // The link of a fetched file always has its key, which must outlast a change of its address.
            let key = link.key();
            link.key = Some(key.clone());
            let project = known.project.clone();
            let mut file = Fetched::new(key, source.to_owned(), project, link, known.sha256);
            file.file_id = known.file_id;
            files.push(file);
        }
        Ok(files)
    }
}
