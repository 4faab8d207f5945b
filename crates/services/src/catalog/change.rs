//! Yanking, deleting and pinning, and their inverses.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use boxed::boxed;
use model::access::{Caller, Role};
use model::api::{Action, ChangeReport, ChangeRequest, FileInfo};
use model::channel::Channel;
use model::history::plan;
use model::history::undo::Removal;
use model::journal::event::FileChange;
use model::journal::reason::read_reason;
use model::refusal::Result;
use model::release::entry::{Entry, State};
use store::db::{Conn, Which, Write};
use system::crash;

use super::Catalog;
use super::changed::{Changed, describe_removals};
use super::edit::{
    Edit, explain_futile_undelete, forget_displaced, is_eligible, shared_reason,
    split_off_other_removals,
};
use super::select::Selection;

impl Catalog {
    #[boxed]
    pub async fn change(&self, request: &ChangeRequest, caller: &Caller) -> Result<ChangeReport> {
        let action = request.action;
        let scope = &request.channel;
        let role = role_for(action);
        scope.need_writable()?;
        self.find_channel(&scope.channel, caller, role).await?;
        let reason = read_reason(request.reason.as_deref().unwrap_or_default())?;

        let (mut write, caller) = self.begin(caller).await?;
        let channel = self.channel(&scope.channel, &caller, role)?;
        let mut entries = resolve(&mut write, request, &channel).await?;
        let mut report = ChangeReport::default();
        let mut removals = HashMap::new();
        if action == Action::Undelete {
            removals = write.undo().removals(&entries).await?;
            report.warnings = narrow_to_one_removal(&mut entries, request, &removals);
            forget_displaced(&entries, &mut removals);
        }
        if matches!(action, Action::Delete | Action::Purge) {
            report.snapshots = self
                .snapshots_holding(&mut write, &channel, &entries, &caller)
                .await?;
        }

        let edit = Edit {
            request,
            reason: &reason,
            grace: channel.settings.grace(self.grace),
            now: write.now,
            shared: shared_reason(&entries),
            removals: &removals,
        };
        let changes = self
            .edit_entries(&mut write, &channel, entries, &edit, &caller, &mut report)
            .await?;
        if action == Action::Undelete && report.changed.is_empty() {
            explain_futile_undelete(&report.unchanged)?;
        }
        // The files that stay deleted may be what a gate misses.
        let admitted = self.admit_changes(&mut write, &channel, &changes).await;
        let holes = admitted.map_err(|refusal| refusal.after(&report.warnings))?;
        report.warnings.extend(holes);

        report.plan = plan::of(changes.iter().map(Changed::describe));
        plan::need_as_shown(request.plan.as_deref(), &report.plan)?;
        if !request.dry_run {
            if action != Action::Purge {
                report.action = write.action();
            }
            write.commit().await?;
            crash::point("change-committed");
            self.keys.sweep_wanted.notify_one();
        }
        Ok(report)
    }

    /// Applies `edit` to each entry, stores and logs the result, and adds the file to `report`.
    async fn edit_entries(
        &self,
        write: &mut Write<'_>,
        channel: &Arc<Channel>,
        entries: Vec<Entry>,
        edit: &Edit<'_>,
        caller: &Caller,
        report: &mut ChangeReport,
    ) -> Result<Vec<Changed>> {
        let action = edit.request.action;
        let role = role_for(action);
        let mut changes = Vec::new();
        for before in entries {
            caller.need_to_write(role, channel.name.as_str(), &before.filename.project)?;
            let mut entry = before.clone();
            if !edit.apply(&mut entry) {
                // Report it as replaced, since the newer bytes are what keeps it from coming back.
                if entry.state == State::Discarded && action == Action::Undelete {
                    entry.state = State::Replaced;
                }
                report.unchanged.push(FileInfo::new(&entry, &channel.name));
                continue;
            }
            if action == Action::Purge {
                purge(write, &entry, before.state, caller).await?;
            } else {
                write.update_entry(&entry, before.state).await?;
            }
            if entry.state == State::Deleted {
                write.entries().forbid_forgotten_namesakes(&entry).await?;
                let namesakes = self.included_namesakes(write, channel, &entry).await?;
                report.still_included.extend(namesakes);
            }
            let change = event(action, edit.reason.to_owned());
            write.log_file(caller.actor(), &channel.name, &entry, change);
            report.changed.push(FileInfo::new(&entry, &channel.name));
            changes.push(Changed::new(&before, entry));
            crash::point("change-first-file");
        }
        Ok(changes)
    }

    /// The snapshots that keep some of a channel's entries, as `CHANNEL@NAME`, where `caller` may read them.
    pub(super) async fn snapshots_holding(
        &self,
        conn: &mut Conn,
        channel: &Channel,
        entries: &[Entry],
        caller: &Caller,
    ) -> Result<Vec<String>> {
        let channels = self.db.in_memory.channels();
        let ids: Vec<i64> = entries
            .iter()
            .filter(|entry| !entry.expired)
            .map(|entry| entry.id)
            .collect();
        let mut names = BTreeSet::new();
        for (channel_id, name) in conn.snapshots().holding(channel.id, &ids).await? {
            if let Some(channel) = channels
                .by_id(channel_id)
                .filter(|channel| caller.can_read(channel))
            {
                names.insert(format!("{}@{name}", channel.name));
            }
        }
        Ok(names.into_iter().collect())
    }

    /// The files of included channels that installers get under the name of `entry` once it is deleted.
    async fn included_namesakes(
        &self,
        conn: &mut Conn,
        channel: &Arc<Channel>,
        entry: &Entry,
    ) -> Result<Vec<FileInfo>> {
        let included = self
            .db
            .in_memory
            .channels()
            .with_included(channel)
            .split_off(1);
        if included.is_empty() {
            return Ok(Vec::new());
        }
        let mut namesakes = Vec::new();
        for other in conn.entries().named(entry.filename.as_str()).await? {
            if other.is_listed()
                && other.variant.is_in(&entry.placement)
                && let Some(home) = included.iter().find(|one| one.id == other.channel_id)
            {
                namesakes.push(FileInfo::new(&other, &home.name));
            }
        }
        Ok(namesakes)
    }

    /// Forgets a file that has left a watched folder, and unlists its entry if nobody else has sent it.
    pub async fn withdraw(&self, folder: &str, path: &str, caller: &Caller) -> Result<()> {
        let mut write = self.db.write().await?;
        if let Some(id) = write.folders().forget_watched_file(folder, path).await?
            && let Some(mut entry) = write
                .entries()
                .get(id)
                .await?
                .filter(|entry| entry.is_listed() && entry.added_by.is_watched_folder())
            && let Some(channel) = self.db.in_memory.channels().by_id(entry.channel_id)
        {
            entry.unlist(State::Withdrawn, write.now);
            write.update_entry(&entry, State::Listed).await?;
            write.log_file(caller.actor(), &channel.name, &entry, FileChange::Withdraw);
        }
        write.commit().await
    }
}

/// The entries that the request names, and to which its action applies.
async fn resolve(
    conn: &mut Conn,
    request: &ChangeRequest,
    channel: &Channel,
) -> Result<Vec<Entry>> {
    let selection = Selection {
        channel,
        scope: &request.channel,
        which: Which::All,
        takes_neutral_files: false,
        only: &request.only,
    };
    selection
        .resolve(conn, &request.select, |entry, by| {
            is_eligible(request.action, entry, by)
        })
        .await
}

fn role_for(action: Action) -> Role {
    if action == Action::Purge {
        Role::Admin
    } else {
        Role::Maintain
    }
}

/// Leaves in `entries` those that an `undelete` takes back, and returns warnings about the files that stay deleted.
fn narrow_to_one_removal(
    entries: &mut Vec<Entry>,
    request: &ChangeRequest,
    removals: &HashMap<i64, Removal>,
) -> Vec<String> {
    let mut others = split_off_other_removals(entries, request, removals);
    if request.removal.is_some() {
        return Vec::new();
    }
    others.retain(|entry| entry.state == State::Deleted);
    let what = "stays deleted, as that was done earlier";
    let mut warnings = describe_removals(&others, removals, what);
    for warning in &mut warnings {
        warning.push_str(" Name it to bring it back too.");
    }
    warnings
}

async fn purge(write: &mut Write<'_>, entry: &Entry, was: State, caller: &Caller) -> Result<()> {
    write.delete_entry(entry, was).await?;
    // A retired name was some other channel's, and keeps upstreams out of all of them.
    if caller.is_admin_of_everything() {
        write
            .entries()
            .unretire(entry.filename.project.as_str())
            .await?;
    }
    let now = write.now;
    write.blobs().release(&[entry.sha256], now).await
}

fn event(action: Action, reason: String) -> FileChange {
    match action {
        Action::Yank => FileChange::Yank { reason },
        Action::Unyank => FileChange::Unyank { reason },
        Action::Delete => FileChange::Delete { reason },
        Action::Undelete => FileChange::Undelete { reason },
        Action::Purge => FileChange::Purge { reason },
        Action::Pin => FileChange::Pin { reason },
        Action::Unpin => FileChange::Unpin { reason },
    }
}
