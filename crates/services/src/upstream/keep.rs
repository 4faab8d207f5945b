//! Keeping upstreams' files, for `pin`, `mirror`, `--keep-upstream` and snapshots.
//!
//! Each of those only records that a file is kept. Its bytes then move out of the cache, and what has been evicted is
//! fetched again by `store_again`. What cannot be had any more is named.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use boxed::boxed;
use model::access::actor::System;
use model::access::{Caller, Role};
use model::api::{KeepReport, KeepRequest, MirrorOutcome, Mirrored};
use model::channel::Channel;
use model::glob::check_list_length;
use model::hash::Sha256;
use model::history::not_kept::NotKept;
use model::refusal::{Cause, Refusal, Result};
use model::release::policy::BanKind;
use model::time::Moment;
use model::upstream::Upstream;
use store::db::Fetched;
use wheel::packaging::filename::Filename;
use wheel::packaging::text::quote;

use super::Upstreams;
use super::listed::{Listed, Purpose, Request};

const MOST_PINNED_AT_ONCE: usize = 2000;
/// How often the files are tried again that are kept and not stored, as after a kill or an upstream's outage.
const RETRY_EVERY: Duration = Duration::from_secs(60 * 60);
/// A fetch that fails after this long has waited for a silent upstream.
const SLOW_FAILURE: Duration = Duration::from_secs(4);
/// After this many of those in a row the upstream is taken to be down, and the other files are only named.
const MOST_FAILURES: usize = 8;

impl Upstreams {
    /// Has a channel keep fetched files, or stop keeping them, for `pin` and `unpin`.
    #[boxed]
    pub async fn keep(
        self: &Arc<Self>,
        request: &KeepRequest,
        caller: &Caller,
    ) -> Result<KeepReport> {
        let scope = &request.channel;
        scope.need_writable()?;
        check_list_length("selectors", request.select.len())?;
        let channel =
            self.db
                .in_memory
                .channels()
                .open(scope.channel.as_str(), caller, Role::Maintain)?;
        let files = self.files_to_keep(&channel, request).await?;
        self.catalog
            .keep_fetched(
                &channel,
                &files,
                request.keep,
                request.reason.as_deref(),
                caller,
            )
            .await?;

        let mut report = KeepReport::default();
        let mut not_kept = NotKept::default();
        for (filename, before) in files {
            if request.keep && before.size.is_none() {
                not_kept.note(
                    filename.as_str(),
                    self.store_again(&channel, before.clone()).await,
                );
            }
            let after = self.recorded(&channel, &before.key, &before.source).await?;
            let list = if before.is_kept() == request.keep {
                &mut report.unchanged
            } else {
                &mut report.changed
            };
            list.push(self.describe(&channel, &filename, &after).await?);
        }
        match not_kept.warning() {
            Some(warning) => Err(Refusal::new(Cause::UpstreamFailed, warning)),
            None => Ok(report),
        }
    }

    /// The fetched files that a request names. Each of its selectors must match one.
    async fn files_to_keep(
        &self,
        channel: &Arc<Channel>,
        request: &KeepRequest,
    ) -> Result<Vec<(Filename, Fetched)>> {
        let scope = &request.channel;
        let mut files = Vec::new();
        if !request.select.is_empty() {
            files = self.selected(channel, &scope.view, &request.select).await?;
        }
        if request.keep {
            self.leave_out_earlier_builds(channel, &mut files);
        }
        if files.len() > MOST_PINNED_AT_ONCE {
            return Err(Refusal::invalid(format!(
                "That is over {MOST_PINNED_AT_ONCE} files. Name fewer at once."
            )));
        }
        if let Some(selector) = request
            .select
            .iter()
            .find(|one| !files.iter().any(|(name, _)| one.matches_file(name)))
        {
            let selector = quote(&selector.to_string());
            let message = format!(
                "{scope} has fetched nothing that matches {selector}. Install it from there first."
            );
            return Err(Refusal::absent(message));
        }
        Ok(files)
    }

    /// A name means the bytes that an upstream has under it now, where the channel has fetched those.
    /// Bytes that are kept hold on to their name, and so count too.
    fn leave_out_earlier_builds(
        &self,
        channel: &Arc<Channel>,
        files: &mut Vec<(Filename, Fetched)>,
    ) {
        let reached = self.db.in_memory.channels().with_included(channel);
        let sources: HashSet<String> = reached
            .iter()
            .flat_map(|one| &one.settings.upstreams)
            .map(Upstream::source)
            .collect();
        let is_current = |file: &Fetched| {
            file.is_kept() || (file.left_at.is_none() && sources.contains(&file.source))
        };
        let current = files.iter().filter(|(_, file)| is_current(file));
        let current: HashSet<String> = current
            .map(|(_, file)| file.link.filename.clone())
            .collect();
        files.retain(|(_, file)| is_current(file) || !current.contains(&file.link.filename));
    }

    /// Fetches a file unless it is stored. It is kept if it has one of `hashes`, or if there are none.
    #[boxed]
    pub async fn mirror(
        self: &Arc<Self>,
        file: Listed,
        hashes: &[Sha256],
        channel: &Arc<Channel>,
        caller: &Caller,
    ) -> Result<Mirrored> {
        let _permit = self.budget.upstream_pages.enter(caller.actor()).await?;
        let before = self
            .db
            .read()
            .await?
            .fetched()
            .get(&[channel.id], &file.key, &file.source)
            .await?;
        let was_kept = before.is_some_and(|known| known.is_kept() && known.size.is_some());
        let request = Request::new(channel, caller.actor(), Purpose::Download);
        self.store_whole(file.clone(), request).await?;

        let mut fetched = self.recorded(channel, &file.key, &file.source).await?;
        let outcome = if !hashes.is_empty() && !hashes.contains(&fetched.sha256) {
            MirrorOutcome::OtherHash
        } else if was_kept {
            MirrorOutcome::Present
        } else {
            self.catalog
                .keep_fetched(
                    channel,
                    &[(file.filename().clone(), fetched)],
                    true,
                    None,
                    caller,
                )
                .await?;
            fetched = self.recorded(channel, &file.key, &file.source).await?;
            // It may have been evicted in between, or be larger than the whole cache.
            if fetched.size.is_none() {
                fetched = self.store_again(channel, fetched).await?;
            }
            if !fetched.is_kept() {
                return Err(not_stored());
            }
            MirrorOutcome::New
        };
        Ok(Mirrored {
            outcome,
            sha256: fetched.sha256,
            size: fetched.size.unwrap_or_default(),
        })
    }

    /// Fetches again each file that `channel_ids` keep and that has been evicted, by way of `channel`'s upstreams. With
    /// `held_at`, those that a snapshot of that moment keeps. It goes on if its caller leaves.
    pub async fn store_kept(
        self: &Arc<Self>,
        channel: Arc<Channel>,
        channel_ids: Vec<i64>,
        held_at: Option<Moment>,
    ) -> Result<NotKept> {
        let this = self.clone();
        let work = async move {
            let mut not_kept = NotKept::default();
            let mut failures = 0;
            let mut last = None;
            loop {
                let batch = this
                    .db
                    .read()
                    .await?
                    .fetched()
                    .kept_without_bytes(&channel_ids, held_at, last.as_ref())
                    .await?;
                let Some(end) = batch.last().cloned() else {
                    return Ok(not_kept);
                };
                for file in batch {
                    let filename = file.link.filename.clone();
                    let mut outcome = Err(Refusal::new(
                        Cause::UpstreamFailed,
                        "It was not tried, as others had failed.",
                    ));
                    if failures < MOST_FAILURES {
                        let began = Instant::now();
                        outcome = this.store_again(&channel, file).await;
                        let has_timed_out = outcome.is_err() && began.elapsed() > SLOW_FAILURE;
                        failures = if has_timed_out { failures + 1 } else { 0 };
                    }
                    not_kept.note(&filename, outcome);
                }
                last = Some(end);
            }
        };
        tokio::spawn(work).await?
    }

    /// The rounds that try the missing files again.
    pub async fn retry_kept(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RETRY_EVERY).await;
            if !self
                .db
                .hold_lease("kept-files", &self.node, RETRY_EVERY)
                .await
            {
                continue;
            }
            for channel in self.db.in_memory.channels().iter() {
                let outcome = self
                    .store_kept(channel.clone(), vec![channel.id], None)
                    .await;
                let warning = match outcome {
                    Ok(missing) => missing.warning(),
                    Err(error) => Some(error.to_string()),
                };
                if let Some(why) = warning {
                    tracing::warn!(
                        channel = channel.name.as_str(),
                        why,
                        "kept files are missing, and will be tried again"
                    );
                }
            }
        }
    }

    /// Fetches a kept file whose bytes are not stored, and gives it as it is then.
    async fn store_again(
        self: &Arc<Self>,
        channel: &Arc<Channel>,
        file: Fetched,
    ) -> Result<Fetched> {
        let supply = self.db.supply(channel, &file.project.parse()?).await?;
        let key = file.key.clone();
        let source = file.source.clone();
        let listed = Listed::fetched(file, &supply).ok_or_else(not_stored)?;
        if let Some(ban) = self
            .db
            .policy_of(channel)
            .treat_alone(&listed.candidate)
            .rule()
            && ban.kind == BanKind::Blocked
        {
            return Err(Refusal::forbidden(format!("It is {}.", ban.why)));
        }
        let server = System::Server.into();
        let request = Request::new(channel, &server, Purpose::Keep);
        self.store_whole(listed, request).await?;
        let file = self.recorded(channel, &key, &source).await?;
        if file.size.is_none() {
            return Err(not_stored());
        }
        Ok(file)
    }

    async fn recorded(&self, channel: &Channel, key: &str, source: &str) -> Result<Fetched> {
        self.db
            .read()
            .await?
            .fetched()
            .get(&[channel.id], key, source)
            .await?
            .ok_or_else(not_stored)
    }
}

fn not_stored() -> Refusal {
    Refusal::new(
        Cause::Unavailable,
        "It was fetched, but not stored. The server's log says why. Try again.",
    )
}
