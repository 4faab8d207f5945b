//! Making a channel list what it listed at an earlier moment, as one new change.

use std::collections::{BTreeMap, BTreeSet};

use boxed::boxed;
use model::access::{Caller, Role};
use model::api::{RollbackReport, RollbackRequest};
use model::channel::Channel;
use model::glob::{any_matches, check_list_length};
use model::history::diff::{Comparison, Difference};
use model::history::plan;
use model::history::rollback::{Project, Step};
use model::history::when::{Cut, When};
use model::journal::event::FileChange;
use model::refusal::{Cause, Refusal, Result};
use model::release::entry::{Entry, State};
use model::release::selector::Selector;
use model::time::Moment;
use store::db::{Conn, Which, Write};
use system::crash;
use wheel::packaging::text::count;

use super::Catalog;
use super::changed::{Changed, warn_of_deleted};
use super::record::displace;
use model::release::binaries::Inspected;

/// All that a rollback is going to do.
#[derive(Default)]
struct Rollback {
    steps: Vec<Step>,
    comparison: Comparison,
    /// The deleted entries whose files it brings back.
    undeleted: Vec<Entry>,
}

impl Catalog {
    /// Rolls a channel back. The report's difference is left empty, and is to be made from the comparison.
    #[boxed]
    pub async fn rollback(
        &self,
        request: &RollbackRequest,
        caller: &Caller,
    ) -> Result<(RollbackReport, Comparison)> {
        check_list_length("projects", request.projects.len())?;
        let found = self
            .find_channel(&request.channel, caller, Role::Maintain)
            .await?;
        let past = self.db.past(&found, &request.to).await?;

        let (mut write, caller) = self.begin(caller).await?;
        let channel = self.channel(&request.channel, &caller, Role::Maintain)?;
        let rollback = Rollback::of(&mut write, &channel, past.cut, request).await?;
        for step in &rollback.steps {
            caller.need_to_write(
                Role::Maintain,
                channel.name.as_str(),
                &step.entry().filename.project,
            )?;
        }
        need_bytes(&mut write, &rollback.steps).await?;
        let plan = plan::of(rollback.steps.iter().map(describe));
        plan::need_as_shown(request.plan.as_deref(), &plan)?;
        let mut warnings = rollback.warnings(&mut write).await?;

        let files = rollback.steps.len();
        let mut outcomes: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for step in &rollback.steps {
            outcomes
                .entry(step.outcome().to_owned())
                .or_default()
                .push(step.entry().label());
        }
        let changes = self
            .take_all(&mut write, &channel, rollback.steps, request, &caller)
            .await?;
        warnings.extend(self.admit_changes(&mut write, &channel, &changes).await?);
        if self.db.in_memory.channels().reach_of(&channel).ids() != past.reach.ids() {
            warnings.push(format!(
                "{} included other channels then. A rollback changes only its own files.",
                channel.name
            ));
        }

        let action = if request.dry_run {
            None
        } else {
            write.action()
        };
        let undo_to = action.map(|_| When::Time(Moment(write.at.0 - 1)));
        if !request.dry_run {
            write.commit().await?;
            crash::point("rollback-committed");
        }
        let report = RollbackReport {
            difference: Difference::default(),
            files,
            outcomes,
            plan,
            action,
            undo_to,
            warnings,
        };
        Ok((report, rollback.comparison))
    }

    /// Takes and logs each step.
    async fn take_all(
        &self,
        write: &mut Write<'_>,
        channel: &Channel,
        steps: Vec<Step>,
        request: &RollbackRequest,
        caller: &Caller,
    ) -> Result<Vec<Changed>> {
        let mut changes = Vec::new();
        for step in steps {
            let change = FileChange::Rollback {
                to: request.to.clone(),
                outcome: step.outcome().to_owned(),
            };
            let changed = self.take(write, channel, step).await?;
            write.log_file(caller.actor(), &channel.name, &changed.entry, change);
            changes.push(changed);
            crash::point("rollback-first-file");
        }
        Ok(changes)
    }

    async fn take(&self, write: &mut Write<'_>, channel: &Channel, step: Step) -> Result<Changed> {
        let grace = channel.settings.grace(self.grace);
        let now = write.now;
        match step {
            Step::Restore { then, holder, pins } => {
                let is_pinned = holder.as_ref().is_some_and(|holder| holder.pinned);
                let as_it_was = |entry: &mut Entry| {
                    entry.yanked = then.yanked.clone();
                    entry.relist(now);
                    entry.pinned = is_pinned || pins;
                    if then.state.lingers() {
                        entry.linger(then.state, grace, now);
                        entry.pinned = then.pinned;
                    }
                };
                match holder {
                    Some(holder) if holder.file_id == then.file_id => {
                        update(write, holder, as_it_was).await
                    }
                    holder => {
                        let entry = list_in_place_of(write, holder, &then).await?;
                        Ok(Changed::made(update(write, entry, as_it_was).await?.entry))
                    }
                }
            }
            Step::SetYank { holder, yanked } => {
                update(write, holder, |entry| entry.yanked = yanked).await
            }
            Step::Revert { holder } => {
                update(write, holder, |entry| {
                    entry.linger(State::Reverted, grace, now)
                })
                .await
            }
            Step::Delete { entry } => {
                // An earlier step may have replaced it.
                let entry = write.entries().get(entry.id).await?.unwrap_or(entry);
                update(write, entry, |entry| entry.delete(now)).await
            }
        }
    }
}

async fn update(
    write: &mut Write<'_>,
    before: Entry,
    change: impl FnOnce(&mut Entry),
) -> Result<Changed> {
    let mut entry = before.clone();
    change(&mut entry);
    write.update_entry(&entry, before.state).await?;
    Ok(Changed::new(&before, entry))
}

/// Makes a new listed entry for the file of `then`, whose name `holder` has.
async fn list_in_place_of(
    write: &mut Write<'_>,
    holder: Option<Entry>,
    then: &Entry,
) -> Result<Entry> {
    if let Some(holder) = holder {
        displace(write, holder, then).await?;
    }
    let mut entry = then.clone();
    entry.relist(write.now);
    write.insert_entry(&mut entry).await?;
    write.note_new_entry(&entry).await?;
    Ok(entry)
}

impl Rollback {
    /// Plans a rollback. Memory holds one project's entries at a time, and the steps.
    async fn of(
        write: &mut Write<'_>,
        channel: &Channel,
        cut: Cut,
        request: &RollbackRequest,
    ) -> Result<Self> {
        let mut rollback = Self::default();
        for name in projects_named(write, channel, cut, request).await? {
            let project = read_project(write, channel, &name, cut).await?;
            let before: Vec<&Entry> = project
                .today
                .iter()
                .filter(|entry| entry.is_listed())
                .collect();
            let after: Vec<&Entry> = project
                .then
                .iter()
                .filter(|entry| entry.is_listed())
                .collect();
            rollback.comparison.add(&before, &after);

            let steps = project.plan(&channel.settings, write.now);
            let restored = steps
                .iter()
                .filter(|step| matches!(step, Step::Restore { .. }));
            let restored: BTreeSet<String> = restored.map(|step| step.entry().key()).collect();
            let comes_back = |entry: &Entry| entry.is_deleted() && restored.contains(&entry.key());
            rollback
                .undeleted
                .extend(project.today.into_iter().filter(comes_back));
            rollback.steps.extend(steps);
        }
        Ok(rollback)
    }

    async fn warnings(&self, conn: &mut Conn) -> Result<Vec<String>> {
        let mut warnings = warn_of_deleted(
            &self.undeleted,
            &conn.undo().removals(&self.undeleted).await?,
        );
        let pinned = self
            .steps
            .iter()
            .filter(|step| matches!(step, Step::Restore { pins: true, .. }))
            .count();
        if pinned > 0 {
            warnings.push(format!(
                "It pins {}, which retention would otherwise prune.",
                count(pinned, "file")
            ));
        }
        let deleted = self
            .steps
            .iter()
            .filter(|step| matches!(step, Step::Delete { .. }))
            .count();
        if deleted > 0 {
            warnings.push(format!(
                "It deletes {} again, whose downloads stop at once.",
                count(deleted, "file")
            ));
        }
        Ok(warnings)
    }
}

/// The projects that the request names, of those that have a page today or had one then.
async fn projects_named(
    write: &mut Write<'_>,
    channel: &Channel,
    cut: Cut,
    request: &RollbackRequest,
) -> Result<BTreeSet<String>> {
    let mut projects = BTreeSet::new();
    for which in [Which::OnPageAt(cut), Which::OnPage(write.now)] {
        projects.extend(
            write
                .listings()
                .count_by_project(&[channel.id], which)
                .await?
                .into_iter()
                .map(|(project, _)| project),
        );
    }
    if let Some(glob) = request
        .projects
        .iter()
        .find(|glob| !projects.iter().any(|project| glob.matches(project)))
    {
        let place = format!("{}, today or at {},", channel.name, request.to);
        return Err(Selector::new(glob.clone(), None).nothing_matches(
            &place,
            &[],
            &Vec::from_iter(projects),
        ));
    }
    projects
        .retain(|project| request.projects.is_empty() || any_matches(&request.projects, project));
    Ok(projects)
}

async fn read_project(conn: &mut Conn, channel: &Channel, name: &str, cut: Cut) -> Result<Project> {
    let on_page = conn
        .listings()
        .project_entries(&[channel.id], name, Which::OnPageAt(cut))
        .await?;
    let (mut then, lingering): (Vec<Entry>, Vec<Entry>) =
        on_page.into_iter().partition(Entry::is_listed);
    // A file that was only there as yanked comes back if it can. It is no reason to refuse the rollback.
    let availabilities = conn
        .history()
        .availability_of(&Vec::from_iter(&lingering))
        .await?;
    then.extend(
        lingering
            .into_iter()
            .zip(availabilities)
            .filter(|(_, availability)| availability.can_come_back())
            .map(|(entry, _)| entry),
    );
    Ok(Project {
        then,
        today: conn
            .listings()
            .project_entries(&[channel.id], name, Which::All)
            .await?,
        deleted_then: conn.undo().deleted_at(channel.id, name, cut.at).await?,
    })
}

async fn need_bytes(conn: &mut Conn, steps: &[Step]) -> Result<()> {
    let needed: Vec<&Entry> = steps
        .iter()
        .filter(|step| matches!(step, Step::Restore { .. }))
        .map(Step::entry)
        .collect();
    let availabilities = conn.history().availability_of(&needed).await?;
    let mut lost = needed
        .iter()
        .zip(availabilities)
        .filter(|(_, availability)| !availability.can_come_back());
    let Some((first, availability)) = lost.next() else {
        return Ok(());
    };
    let others = match lost.count() {
        0 => String::new(),
        more => format!(", and so on for {}", count(more, "more file")),
    };
    let message = format!(
        "Nothing was rolled back: {} {}{others}. Name a later moment or only some projects, or publish those files again.",
        first.label(),
        availability.describe()
    );
    Err(Refusal::new(Cause::Gone, message))
}

/// A step's line of the plan.
fn describe(step: &Step) -> String {
    let displaced = match step {
        Step::Restore {
            holder: Some(holder),
            ..
        } => format!("{} {}", holder.id, holder.state),
        _ => String::new(),
    };
    format!("{} {} {displaced}", step.outcome(), step.entry().id)
}
