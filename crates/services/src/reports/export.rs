//! What an export holds: the files that a channel hosts or keeps, and the views that list each.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use boxed::boxed;
use model::access::{Caller, Role};
use model::api::{ExportFile, ExportPlan, ExportRequest};
use model::channel::view::Scope;
use model::channel::view_words::parse_view;
use model::history::when::When;
use model::refusal::{Refusal, Result};
use model::release::candidate::{Candidate, Presence};
use model::release::entry::Entry;
use model::release::policy::{Policy, Treatment, Yank};
use model::time::Moment;
use store::db::Fetched;
use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::{Target, Variant};

use super::Reports;
use crate::index::BYTES_PER_FILE;
use crate::index::Reading;
use crate::index::candidates_in_view;
use crate::upstream::Asking;

const MOST_VIEWS: usize = 500;
const BYTES_PER_VIEW_OF_A_FILE: u64 = 12;

/// Whether an upstream's file belongs to an export: the channel keeps it, or the snapshot that is exported does.
fn is_exported(reading: &Reading, kept_at: Option<Moment>, held_from: Option<Moment>) -> bool {
    kept_at.is_some()
        || reading
            .snapshot_moment()
            .zip(held_from)
            .is_some_and(|(at, from)| from <= at)
}

/// What tells a file from the others of its project, in whichever view.
fn identity(file: &Candidate) -> (String, String) {
    let placement = if file.is_hosted() {
        file.placement.to_string()
    } else {
        String::new()
    };
    (file.link.url.clone(), placement)
}

/// A file as an export has it, still without the views that list it, or `None` if its hash is not known.
fn export_file(file: &Candidate, reading: &Reading) -> Option<ExportFile> {
    Some(ExportFile {
        filename: file.link.filename.clone(),
        path: format!("{}/{}", reading.scope.home(), file.link.url),
        placement: file.placement.to_string(),
        sha256: file.sha256()?,
        size: file.fetched().map_or(file.link.size, |stored| stored.size),
        uploaded_at: file.link.appeared_at(),
        requires_python: file.link.requires_python.clone(),
        metadata_sha256: file.metadata_sha256.filter(|_| file.filename.is_wheel()),
        yanked: None,
        yanked_in: Vec::new(),
        own: !file.is_third_party,
        pruned: matches!(file.presence, Presence::Lingering(..)),
        blocked: None,
        old: false,
        views: Vec::new(),
    })
}

/// Notes what the view at `position` in the request does with a file.
fn note_treatment(file: &mut ExportFile, position: usize, treatment: &Treatment) {
    file.views.push(position);
    match treatment {
        // These follow from the view and the binaries, so a server that imports the file works them out by itself.
        Treatment::Yanked(yank @ (Yank::Mismatch(_) | Yank::OtherHardware(_))) => {
            file.yanked_in.push((position, yank.reason()))
        }
        Treatment::Yanked(yank) => file.yanked = Some(yank.reason()),
        other => file.blocked = other.rule().map(|ban| ban.why.clone()),
    }
}

/// The values that a view may have on one axis: `fixed` if that is set, and otherwise none or that of any variant.
fn choices(
    variants: &BTreeSet<Variant>,
    fixed: &Option<Target>,
    axis: fn(Variant) -> Option<Target>,
) -> BTreeSet<Option<Target>> {
    let mut choices = BTreeSet::from([fixed.clone()]);
    if fixed.is_none() {
        choices.extend(variants.iter().map(|variant| axis(variant.view())));
    }
    choices
}

/// The views within `own` that someone would install `variants` from: each accelerator, each framework, and their pairs.
fn views_for(variants: &BTreeSet<Variant>, own: &Variant) -> Vec<Variant> {
    let mut views = Vec::new();
    for accelerator in choices(variants, &own.accelerator, |view| view.accelerator) {
        for framework in choices(variants, &own.framework, |view| view.framework) {
            let view = Variant {
                accelerator: accelerator.clone(),
                framework,
            };
            let has_own_build =
                |variant: &Variant| variant.framework.is_some() && variant.is_in(&view);
            if view != *own
                && (view.framework == own.framework || variants.iter().any(has_own_build))
            {
                views.push(view);
            }
        }
    }
    views
}

fn need_few_views(count: usize) -> Result<()> {
    if count > MOST_VIEWS {
        return Err(Refusal::invalid(format!(
            "That is over {MOST_VIEWS} views. Export one accelerator at a time."
        )));
    }
    Ok(())
}

impl Reports {
    /// Opens a channel for a caller with a credential for it. What a company takes from other indexes is not for those
    /// who read a channel only because it is public.
    async fn open_for_export(&self, scope: Scope, caller: &Caller) -> Result<Reading> {
        let reading = self.index.open(scope, caller).await?;
        caller.need(Role::Read, reading.channel.name.as_str())?;
        Ok(reading)
    }

    #[boxed]
    pub async fn plan_export(&self, mut scope: Scope, caller: &Caller) -> Result<ExportPlan> {
        if scope.when.is_none() {
            self.open_for_export(scope.clone(), caller).await?;
            scope.when = Some(When::Time(self.db.latest_moment().await?));
        }
        let reading = self.open_for_export(scope, caller).await?;
        let ids = reading.reach(&self.db.in_memory.channels());
        let own = &reading.scope.view;
        let (project_count, _) = self.index.count_listed(&reading).await?;
        self.budget
            .hold_for_read(project_count * BYTES_PER_FILE)
            .await?;
        let hosted = self
            .db
            .read()
            .await?
            .listings()
            .variant_samples(&ids, reading.on_page(self.db.clock.now()))
            .await?;
        let is_wanted = |file: &Fetched| is_exported(&reading, file.kept_at, file.held_from);
        let mut found = self.upstreams.served_variants(&ids, is_wanted).await?;
        found.extend(
            hosted
                .into_iter()
                .map(|entry| (entry.filename.project, entry.variant)),
        );
        let (projects, variants): (BTreeSet<_>, BTreeSet<_>) = found
            .into_iter()
            .filter(|(_, variant)| variant.is_in(own))
            .unzip();
        let views = views_for(&variants, own);
        need_few_views(views.len() + 1)?;
        Ok(ExportPlan {
            channel: reading.scope.clone(),
            projects: projects.iter().map(ProjectName::to_string).collect(),
            views: views.iter().map(Variant::to_string).collect(),
        })
    }

    #[boxed]
    pub async fn export(
        &self,
        request: &ExportRequest,
        caller: &Caller,
    ) -> Result<Vec<ExportFile>> {
        let reading = self
            .open_for_export(request.channel.clone(), caller)
            .await?;
        need_few_views(request.views.len())?;
        let project = request.project.parse()?;
        let mut earlier = None;
        if let Some(when) = &request.since {
            let scope = Scope {
                when: Some(when.clone()),
                ..reading.scope.clone()
            };
            let then = self.index.open(scope, caller).await?;
            earlier = Some(self.earlier_export(&then, &project).await?);
        }

        let hosted = self
            .entries_on_page(&reading, &project, request.views.len())
            .await?;
        let fetched = self
            .db
            .read()
            .await?
            .fetched()
            .count(project.as_str())
            .await?;
        let mut exported: BTreeMap<(String, String), ExportFile> = BTreeMap::new();
        for (position, words) in request.views.iter().enumerate() {
            let reading = reading.in_view(parse_view(words)?.or(&reading.scope.view));
            let mut files = candidates_in_view(hosted.clone(), &reading);
            if fetched > 0 {
                files.extend(self.kept_candidates(&reading, &project).await?);
            }
            self.index
                .fill_in_torch_checks(&mut files, &reading)
                .await?;
            let treatments = reading.policy(&self.db).treat(&files);
            for (file, treatment) in files.iter().zip(treatments) {
                let is_blocked_here =
                    treatment.rule().is_some() && file.variant.is_in(&reading.scope.view);
                if !treatment.is_on_page() && !is_blocked_here {
                    continue;
                }
                let Some(mut new) = export_file(file, &reading) else {
                    continue;
                };
                new.old = earlier.as_ref().is_some_and(|earlier| earlier.had(file));
                let known = exported.entry(identity(file)).or_insert(new);
                note_treatment(known, position, &treatment);
            }
        }
        Ok(exported.into_values().collect())
    }

    async fn entries_on_page(
        &self,
        reading: &Reading,
        project: &ProjectName,
        views: usize,
    ) -> Result<Vec<Entry>> {
        let ids = reading.reach(&self.db.in_memory.channels());
        let on_page = reading.on_page(self.db.clock.now());
        let count = self
            .db
            .read()
            .await?
            .listings()
            .count_project_entries(&ids, project.as_str(), on_page)
            .await?;
        self.budget
            .hold_for_read(count * (2 * BYTES_PER_FILE + BYTES_PER_VIEW_OF_A_FILE * views as u64))
            .await?;
        self.db
            .read()
            .await?
            .listings()
            .project_entries(&ids, project.as_str(), on_page)
            .await
    }

    /// The upstream files that belong to an export. No upstream is asked.
    async fn kept_candidates(
        &self,
        reading: &Reading,
        project: &ProjectName,
    ) -> Result<Vec<Candidate>> {
        let Some(listing) = self
            .index
            .ask_upstreams(reading, project, Asking::StoredPages)
            .await?
            .listing
        else {
            return Ok(Vec::new());
        };
        self.budget.hold_for_read(listing.memory()).await?;
        let mut files = listing.candidates().await?;
        files.retain(|file| {
            file.fetched()
                .is_some_and(|stored| is_exported(reading, stored.kept_at, stored.held_from))
        });
        Ok(files)
    }

    async fn earlier_export(&self, then: &Reading, project: &ProjectName) -> Result<EarlierExport> {
        let entries = self.entries_on_page(then, project, 0).await?;
        let listed = entries.into_iter().filter(|entry| !entry.lingers);
        Ok(EarlierExport {
            hosted: listed
                .map(|entry| identity(&Candidate::hosted(entry)))
                .collect(),
            at: then.moment().unwrap_or_default(),
            policy: then.policy(&self.db),
        })
    }
}

/// What an export of an earlier moment holds of one project.
struct EarlierExport {
    hosted: HashSet<(String, String)>,
    at: Moment,
    policy: Policy,
}

impl EarlierExport {
    fn had(&self, file: &Candidate) -> bool {
        let was_there = match file.fetched() {
            Some(stored) => stored.kept_at.is_some_and(|kept_at| kept_at <= self.at),
            None => self.hosted.contains(&identity(file)),
        };
        was_there && self.policy.treat_alone(file).rule().is_none()
    }
}
