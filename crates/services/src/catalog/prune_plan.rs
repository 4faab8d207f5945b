//! What a prune is to remove. The channel is read a slice at a time, and only a few numbers stay of each doomed file.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use model::access::{Caller, Role};
use model::api::{FileInfo, Spared};
use model::channel::retention::{Verdict, is_required};
use model::channel::{Channel, retention};
use model::history::plan;
use model::refusal::Result;
use model::release::binaries::Inspected;
use model::release::entry::Entry;
use model::release::policy::Policy;
use model::time::Moment;
use store::db::{Conn, Db, Slice, Which};
use wheel::packaging::name::ProjectName;
use wheel::packaging::version::{Version, pin_matches, release_of};

const IDS_AT_ONCE: usize = 1000;

pub struct Doomed {
    pub id: i64,
    /// Zero if another listed entry has the same bytes, and stays or counts them.
    pub frees_bytes: u64,
    may_go: bool,
}

pub struct Plan {
    pub channel: Arc<Channel>,
    /// The journal's serial at which the plan holds for the channel.
    pub serial: i64,
    pub doomed: Vec<Doomed>,
    doomed_ids: HashSet<i64>,
    doomed_releases: HashMap<ProjectName, HashSet<Version>>,
    pub spared: Vec<Spared>,
    pub kept: usize,
    /// The ids of the channel and of those that include it. Their saved environments keep its files.
    includer_ids: Vec<i64>,
}

impl Plan {
    pub async fn make(
        snapshot: &mut Conn,
        channel: Arc<Channel>,
        caller: &Caller,
        db: &Db,
    ) -> Result<Self> {
        let policy = db.policy_of(&channel);
        let channels = db.in_memory.channels();
        let includes_it = |other: &&Arc<Channel>| {
            channels
                .with_included(other)
                .iter()
                .any(|one| one.id == channel.id)
        };
        let mut plan = Self {
            includer_ids: channels
                .iter()
                .filter(includes_it)
                .map(|other| other.id)
                .collect(),
            channel,
            serial: snapshot.journal().last_serial().await?,
            doomed: Vec::new(),
            doomed_ids: HashSet::new(),
            doomed_releases: HashMap::new(),
            spared: Vec::new(),
            kept: 0,
        };
        plan.judge_by_age(snapshot, &policy, caller, db.clock.now())
            .await?;
        plan.spare_required(snapshot).await?;
        plan.doomed
            .retain(|doomed| plan.doomed_ids.contains(&doomed.id));
        for barred in plan.doomed.extract_if(.., |doomed| !doomed.may_go) {
            plan.doomed_ids.remove(&barred.id);
            plan.kept += 1;
        }
        plan.count_shared_bytes_once(snapshot).await?;
        Ok(plan)
    }

    /// A hash that stands for the doomed files.
    pub fn fingerprint(&self) -> String {
        plan::of(self.doomed.iter().map(|doomed| doomed.id.to_string()))
    }

    /// Spares all that are not among `ids`.
    pub fn narrow_to(&mut self, ids: &HashSet<i64>) {
        self.kept += self
            .doomed
            .extract_if(.., |doomed| !ids.contains(&doomed.id))
            .count();
    }

    pub fn dooms_some_of(&self, project: &ProjectName) -> bool {
        self.doomed_releases.contains_key(project)
    }

    pub fn dooms(&self, project: &ProjectName, version: &Version) -> bool {
        self.doomed_releases
            .get(project)
            .is_some_and(|releases| releases.contains(&release_of(version)))
    }

    async fn judge_by_age(
        &mut self,
        snapshot: &mut Conn,
        policy: &Policy,
        caller: &Caller,
        now: Moment,
    ) -> Result<()> {
        let channel = self.channel.clone();
        let mut newest = Vec::new();
        let projects = snapshot
            .listings()
            .count_by_project(&[channel.id], Which::Listed)
            .await?;
        for slice in snapshot
            .listings()
            .slices(&[channel.id], Which::Listed, projects)
            .await?
        {
            let mut entries = snapshot
                .listings()
                .slice_entries(&[channel.id], Which::Listed, &slice)
                .await?;
            policy.note_withheld(&mut entries);
            entries.append(&mut newest);
            entries.sort_unstable_by(|a, b| {
                (&a.filename.project, &a.filename.version, a.id).cmp(&(
                    &b.filename.project,
                    &b.filename.version,
                    b.id,
                ))
            });
            let mut verdicts = retention::decide(&entries, &channel.settings, now);
            let saved = self.saved_among(&entries, snapshot).await?;
            for (entry, verdict) in entries.iter().zip(&mut verdicts) {
                if *verdict == Verdict::Prune && saved.contains(&entry.id) {
                    *verdict = Verdict::Saved;
                }
            }
            for (entry, verdict) in entries.into_iter().zip(verdicts) {
                match verdict {
                    Verdict::Newest if slice.goes_on() => newest.push(entry),
                    Verdict::Prune => {
                        let project = &entry.filename.project;
                        let may_go =
                            caller.has_for(Role::Maintain, channel.name.as_str(), project.as_str());
                        self.doomed_releases
                            .entry(project.clone())
                            .or_default()
                            .insert(entry.release());
                        self.doomed_ids.insert(entry.id);
                        self.doomed.push(Doomed {
                            id: entry.id,
                            frees_bytes: entry.size,
                            may_go,
                        });
                    }
                    Verdict::Pinned | Verdict::Saved => self.spare(&entry, verdict),
                    _ => self.kept += 1,
                }
            }
        }
        Ok(())
    }

    /// The ids of those entries whose release a saved environment has.
    pub async fn saved_among(&self, entries: &[Entry], conn: &mut Conn) -> Result<HashSet<i64>> {
        let mut saved = HashSet::new();
        for of_project in
            entries.chunk_by(|one, other| one.filename.project == other.filename.project)
        {
            let project = of_project[0].filename.project.as_str();
            let releases = conn
                .environments()
                .releases(project, &self.includer_ids)
                .await?;
            let pins: HashSet<Version> = releases
                .into_iter()
                .map(|release| release.version)
                .collect();
            for entry in of_project {
                if pins
                    .iter()
                    .any(|pin| pin_matches(pin, &entry.filename.version))
                {
                    saved.insert(entry.id);
                }
            }
        }
        Ok(saved)
    }

    fn spare(&mut self, entry: &Entry, why: Verdict) {
        self.spared.push(Spared {
            file: FileInfo::new(entry, &self.channel.name),
            why,
        });
    }

    /// What a kept wheel requires exactly stays too, and so does what that requires.
    async fn spare_required(&mut self, snapshot: &mut Conn) -> Result<()> {
        let mut last_id = 0;
        while !self.doomed_ids.is_empty() {
            let mut kept = snapshot
                .entries()
                .requirer_ids_after(self.channel.id, last_id)
                .await?;
            let Some(last) = kept.last() else { break };
            last_id = *last;
            kept.retain(|id| !self.doomed_ids.contains(id));
            while !kept.is_empty() {
                let batch = kept.split_off(kept.len().saturating_sub(IDS_AT_ONCE));
                kept.extend(self.spare_those_required_by(&batch, snapshot).await?);
            }
        }
        Ok(())
    }

    /// Spares the doomed entries that the wheels `ids` require, and returns their ids.
    async fn spare_those_required_by(
        &mut self,
        ids: &[i64],
        snapshot: &mut Conn,
    ) -> Result<Vec<i64>> {
        let mut requirers = snapshot.entries().by_ids(ids).await?;
        let requirements = snapshot.entries().requirements_of(ids).await?;
        requirers.sort_by_key(|entry| std::cmp::Reverse(entry.id));
        let mut spared = Vec::new();
        let mut seen = HashSet::new();
        for requirer in requirers.iter().filter(|entry| entry.filename.is_wheel()) {
            let view = requirer.variant.view();
            for (project, pin) in requirements.get(&requirer.file_id).into_iter().flatten() {
                if !self.dooms(project, pin) || !seen.insert((project, pin, view.to_string())) {
                    continue;
                }
                let release = Slice::release(project.as_str(), pin);
                for entry in snapshot
                    .listings()
                    .slice_entries(&[self.channel.id], Which::Listed, &release)
                    .await?
                {
                    if is_required(&entry, pin, &view) && self.doomed_ids.remove(&entry.id) {
                        self.spare(
                            &entry,
                            Verdict::Required {
                                by: requirer.filename.as_str().to_owned(),
                            },
                        );
                        spared.push(entry.id);
                    }
                }
            }
        }
        Ok(spared)
    }

    async fn count_shared_bytes_once(&mut self, snapshot: &mut Conn) -> Result<()> {
        for batch in self.doomed.chunks_mut(IDS_AT_ONCE) {
            let ids: Vec<i64> = batch.iter().map(|doomed| doomed.id).collect();
            let sharers = snapshot.entries().listed_sharers(&ids).await?;
            let kept: HashSet<i64> = snapshot
                .snapshots()
                .held_among(&ids)
                .await?
                .into_iter()
                .collect();
            let goes = |id: &i64| self.doomed_ids.contains(id) && !kept.contains(id);
            let all_go = |same: &&[(String, i64)]| same.iter().all(|(_, id)| goes(id));
            let freeing: HashSet<i64> = sharers
                .chunk_by(|a, b| a.0 == b.0)
                .filter(all_go)
                .map(|same| same[0].1)
                .collect();
            for doomed in batch {
                if !freeing.contains(&doomed.id) {
                    doomed.frees_bytes = 0;
                }
            }
        }
        Ok(())
    }
}
