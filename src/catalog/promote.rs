//! Listing releases of one channel in another: all or nothing, and with no bytes copied.

use super::Catalog;
use super::record::admit;
use super::select::Selection;
use crate::crash;
use crate::model::access::{Caller, Role};
use crate::model::api::{FileInfo, PromoteRequest, Published};
use crate::model::conflict::{self, Outcome};
use crate::model::entry::Entry;
use crate::model::expect::{check_total, gate};
use crate::model::refusal::{Cause, Refusal, Result};
use crate::model::time::Moment;

impl Catalog {
    pub async fn promote(&self, request: &PromoteRequest, caller: &Caller) -> Result<Vec<Published>> {
        let target = self.db.channel(request.to.as_str(), caller, Role::Maintain).await?;
        let source = self.db.channel(request.from.channel.as_str(), caller, Role::Read).await?;
        if source.id == target.id {
            return Err(Refusal::invalid(format!("The files are in {} already. Give another --to.", target.name)));
        }
        check_total(&request.expect)?;
        let mut write = self.db.write().await?;
        let selection = Selection { channel: &source, scope: &request.from, takes_neutral_files: true };
        let (mut outcomes, mut promoted) = (Vec::new(), Vec::new());
        for entry in selection.resolve(&mut write, &request.select, Entry::is_listed).await? {
            caller.need_to_write(Role::Maintain, target.name.as_str(), &entry.filename.project)?;
            let holder = write.holder_of(target.id, entry.filename.as_str(), &entry.placement).await?;
            let outcome = conflict::decide(holder.as_ref(), &entry.sha256, &target, false)
                .map_err(|refusal| refusal.with_conflict_cure("change the channel's --on-conflict"))?;
            let mut candidate = Entry { channel_id: target.id, pinned: false, added_at: Moment::now(), ..entry };
            candidate.pass_to(caller.name());
            let entry = admit(&mut write, outcome, holder, candidate).await?;
            if outcome != Outcome::Identical {
                let action = if outcome == Outcome::Skipped { "skip" } else { "promote" };
                write.log_promotion(caller.name(), action, source.name.as_str(), target.name.as_str(), &entry).await?;
            }
            outcomes.push(outcome);
            promoted.push(entry);
            crash::point("promote-first-file");
        }
        let gaps = gate(&request.expect, &promoted);
        if !gaps.is_empty() {
            let message =
                format!("Nothing was promoted: {}. Publish what is missing, then try again.", gaps.join("; "));
            return Err(Refusal::new(Cause::Incomplete, message));
        }
        write.commit().await?;
        crash::point("promote-committed");
        let files = promoted.iter().map(|entry| FileInfo::new(entry, &target.name));
        Ok(outcomes.into_iter().zip(files).map(|(outcome, file)| Published { outcome, file }).collect())
    }
}
