//! Applying a channel's retention.

use std::collections::{BTreeMap, HashSet};

use super::Catalog;
use crate::db::Conn;
use crate::model::access::{Caller, Role};
use crate::model::api::{FileInfo, PruneReport, PruneRequest, Spared};
use crate::model::channel::Channel;
use crate::model::entry::{Entry, State};
use crate::model::refusal::Result;
use crate::model::retention::{self, Verdict};
use crate::model::time::Moment;

impl Catalog {
    pub async fn prune(&self, request: &PruneRequest, caller: &Caller) -> Result<PruneReport> {
        let channel = self.db.channel(request.channel.as_str(), caller, Role::Maintain).await?;
        // Planning a large channel takes a while, and uploads need not wait for it.
        let mut snapshot = self.db.snapshot().await?;
        let planned_at = snapshot.last_serial().await?;
        let (mut doomed, mut report) = plan(&mut snapshot, &channel, caller).await?;
        drop(snapshot);
        if request.dry_run || doomed.is_empty() {
            return Ok(report);
        }
        let mut write = self.db.write().await?;
        if write.last_serial().await? != planned_at
            && let Some(channel) = write.channels().await?.by_id(channel.id)
        {
            (doomed, report) = plan(&mut write, channel, caller).await?;
        }
        let now = Moment::now();
        for entry in &mut doomed {
            entry.unlist(State::Pruned, now);
            write.update_entry(entry).await?;
            write.log_file(caller.name(), "prune", channel.name.as_str(), entry, "").await?;
        }
        write.commit().await?;
        report.pruned.iter_mut().for_each(|file| file.state = State::Pruned);
        Ok(report)
    }
}

async fn plan(conn: &mut Conn, channel: &Channel, caller: &Caller) -> Result<(Vec<Entry>, PruneReport)> {
    let mut entries = conn.listed_entries(&[channel.id]).await?;
    let (requirements, policy) = (conn.requirements(channel.id).await?, channel.settings.clone());
    let (entries, verdicts) = tokio::task::spawn_blocking(move || {
        entries.sort_by(|a, b| {
            (&a.filename.project, &a.filename.version, a.id).cmp(&(&b.filename.project, &b.filename.version, b.id))
        });
        let verdicts = retention::decide(&entries, &requirements, &policy, Moment::now());
        (entries, verdicts)
    })
    .await?;
    let (mut doomed, mut report) = (Vec::new(), PruneReport::default());
    for (entry, verdict) in entries.into_iter().zip(verdicts) {
        let may_write = caller.need_to_write(Role::Maintain, channel.name.as_str(), &entry.filename.project).is_ok();
        match verdict {
            Verdict::Prune if may_write => {
                report.pruned.push(FileInfo::new(&entry, &channel.name));
                doomed.push(entry);
            }
            Verdict::Pinned | Verdict::Required { .. } => {
                report.spared.push(Spared { file: FileInfo::new(&entry, &channel.name), why: verdict });
            }
            _ => report.kept += 1,
        }
    }
    let ids: HashSet<i64> = doomed.iter().map(|entry| entry.id).collect();
    let sizes: BTreeMap<&str, u64> = doomed.iter().map(|entry| (entry.sha256.as_str(), entry.size)).collect();
    for (sha256, size) in sizes {
        let holders = conn.entries_holding(sha256).await?;
        if holders.iter().all(|holder| ids.contains(&holder.id) || !holder.is_listed()) {
            report.bytes_freed += size;
        }
    }
    Ok((doomed, report))
}
