//! Naming a moment, so that its files are kept.

use std::sync::Arc;

use boxed::boxed;
use model::access::{Caller, Role};
use model::api::{NewSnapshot, SnapshotInfo};
use model::channel::view::Scope;
use model::channel::{Channel, ChannelName};
use model::history::not_kept::NotKept;
use model::history::past::Past;
use model::history::when::SnapshotName;
use model::journal::event::Change;
use model::refusal::{Refusal, Result};
use store::db::{Which, Write, no_such_snapshot};
use system::crash;

use super::Catalog;

/// The most snapshots of one channel. That is one a night for 27 years.
const MOST_SNAPSHOTS: u64 = 10_000;

const MOST_NAMED_FILES: usize = 50;

/// A snapshot that has been recorded. Upstreams' files that were evicted are still to be fetched for it.
pub struct MadeSnapshot {
    pub info: SnapshotInfo,
    pub channel: Arc<Channel>,
    pub past: Arc<Past>,
    /// The hosted files that it comes too late for.
    pub not_kept: NotKept,
}

impl Catalog {
    #[boxed]
    pub async fn create_snapshot(
        &self,
        request: &NewSnapshot,
        caller: &Caller,
    ) -> Result<MadeSnapshot> {
        let NewSnapshot {
            channel: scope,
            name,
        } = request;
        need_whole_channel(scope)?;
        let channel = self
            .find_channel(&scope.channel, caller, Role::Promote)
            .await?;
        let mut earlier = None;
        if let Some(when) = &scope.when {
            earlier = Some(self.past(&channel, when, caller).await?);
        }
        let (mut write, caller) = self.begin(caller).await?;
        if self.channel(&scope.channel, &caller, Role::Promote)?.id != channel.id {
            return Err(Refusal::invalid(format!(
                "{} was made anew meanwhile. Try again.",
                channel.name
            )));
        }
        need_room_for(&mut write, &channel, name).await?;
        let past = match &earlier {
            Some(past) => past.clone(),
            None => {
                let reach = self.db.in_memory.channels().reach_of(&channel);
                let at = write.at;
                Arc::new(Past {
                    cut: write.history().cut_at(&reach.ids(), at).await?,
                    reach,
                })
            }
        };
        let info = SnapshotInfo {
            channel: channel.name.clone(),
            name: name.clone(),
            at: past.cut.at,
            created_at: write.now,
            created_by: caller.actor().clone(),
        };
        let change = Change::Snapshot {
            channel: channel.name.clone(),
            name: name.clone(),
            at: info.at,
            is_deleted: false,
        };
        write.log(caller.actor(), change);
        write.snapshots().insert(&info, &past).await?;
        write.cached().secure_kept(None).await?;
        crash::point("snapshot-recorded");
        write.commit().await?;
        crash::point("snapshot-committed");

        let not_kept = if earlier.is_some() {
            self.not_kept(&past, &caller).await?
        } else {
            NotKept::default()
        };
        Ok(MadeSnapshot {
            info,
            channel,
            past,
            not_kept,
        })
    }

    /// The files that a snapshot does not keep, since they were deleted or their grace period was over.
    /// Another channel may still have their bytes.
    async fn not_kept(&self, past: &Past, caller: &Caller) -> Result<NotKept> {
        let _permit = self.budget.reports.enter(caller.actor()).await?;
        let listed = Which::ListedAt(past.cut);
        let (filenames, count) = self
            .db
            .read()
            .await?
            .listings()
            .not_kept(&past.reach.ids(), listed, MOST_NAMED_FILES)
            .await?;
        let named = filenames
            .iter()
            .map(|name| format!("{name}: It was deleted since, or is past its grace period."));
        Ok(NotKept {
            count,
            named: named.collect(),
        })
    }

    #[boxed]
    pub async fn delete_snapshot(
        &self,
        channel: &ChannelName,
        name: &SnapshotName,
        caller: &Caller,
    ) -> Result<()> {
        caller.need_for_all_projects(Role::Maintain, channel.as_str())?;
        let (mut write, caller) = self.begin(caller).await?;
        caller.need_for_all_projects(Role::Maintain, channel.as_str())?;
        let channel = self.channel(channel, &caller, Role::Maintain)?;
        let at = write
            .snapshots()
            .moment_of(channel.id, name)
            .await?
            .ok_or_else(|| no_such_snapshot(&channel, name))?;
        write.snapshots().delete(channel.id, name).await?;
        write.log(
            caller.actor(),
            Change::Snapshot {
                channel: channel.name.clone(),
                name: name.clone(),
                at,
                is_deleted: true,
            },
        );
        write.commit().await
    }
}

/// Refuses a name that is taken, and a channel that has too many snapshots.
async fn need_room_for(
    write: &mut Write<'_>,
    channel: &Channel,
    name: &SnapshotName,
) -> Result<()> {
    if let Some(at) = write.snapshots().moment_of(channel.id, name).await? {
        let message = format!(
            "{} has a snapshot {name} already, of {}. Choose another name.",
            channel.name,
            at.in_short()
        );
        return Err(Refusal::invalid(message));
    }
    if write.snapshots().count(&[channel.id]).await? >= MOST_SNAPSHOTS {
        let message = format!(
            "{} has {MOST_SNAPSHOTS} snapshots, which is the limit. Delete some first.",
            channel.name
        );
        return Err(Refusal::invalid(message));
    }
    Ok(())
}

fn need_whole_channel(scope: &Scope) -> Result<()> {
    if !scope.view.is_empty() || !scope.gpus.is_empty() {
        return Err(Refusal::invalid(format!(
            "A snapshot is of a whole channel. Use {}.",
            scope.home()
        )));
    }
    Ok(())
}
