//! The way from a channel to its upstreams: which names may go there, and which of their files may come back.

use std::sync::Arc;
use std::time::Duration;

use boxed::boxed;
use model::access::{Caller, Role};
use model::api::{MirrorRequest, Mirrored};
use model::refusal::{Refusal, Result};
use model::release::candidate::{Candidate, Presence};
use model::release::link::Link;
use model::release::policy::{BanKind, Policy, Treatment};
use model::time::Moment;
use model::upstream::claim::{Bar, Claim};
use model::upstream::supply::Supply;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::quote;

use super::Index;
use super::cache::{Built, Item};
use super::counted::Counted;
use super::first_download::lacks_verdict;
use super::items::Subject;
use super::lifetime::Lifetime;
use super::reading::Reading;
use crate::upstream::{Asking, Content, Listed, Listing, Purpose, Request};
use store::db::SnapshotPage;
use tokio::time::Instant;
use wheel::packaging::variants_json;

/// The journal does not say when a file is fetched, or its upstream's page changes.
const FOUND_LASTS: Duration = Duration::from_secs(1);
const MOST_NOTES: usize = 6;
const NO_UPSTREAMS: &str = "Publish it, or give the channel an --upstream.";
const NONE_HAS_IT: &str = "No upstream has it for this view.";

/// What became of asking a channel's upstreams.
pub struct Upstreamed {
    /// The upstreams' files, or `None` if the name is barred.
    pub listing: Option<Listing>,
    /// What `why` says of each upstream.
    pub notes: Vec<String>,
    /// What to say if nobody has the project.
    pub absence: String,
    pub good_until: Option<Moment>,
}

impl Index {
    fn supply_by(&self, reading: &Reading, claim: &Claim) -> Supply {
        let channels = self.db.in_memory.channels();
        match &reading.past {
            Some(past) => Supply::new(&past.reach, &channels, claim, Some(past.cut.at)),
            None => Supply::new(&channels.reach_of(&reading.channel), &channels, claim, None),
        }
    }

    /// Where a project may come from. Every way to an upstream goes through this.
    pub(super) async fn supply(&self, reading: &Reading, project: &ProjectName) -> Result<Supply> {
        let mut conn = self.db.read().await?;
        let mut claim = conn.entries().claim(project).await?;
        let today = self.supply_by(reading, &claim);
        let Some(past) = &reading.past else {
            return Ok(today);
        };

        // A moment goes by who hosted the name then. One that has come to be ours since is sent to nobody.
        let hosted_then = conn
            .history()
            .hosts_by(
                &[claim.hosts.clone(), past.reach.ids()].concat(),
                project.as_str(),
                past.cut.at,
            )
            .await?;
        claim.hosts = hosted_then;
        let mut then = self.supply_by(reading, &claim);
        then.may_ask = then.routes.len() <= today.routes.len();
        // A channel that was included then may not be today, and so may not bar the name.
        if !then.is_merged && past.reach.ids().iter().any(|id| claim.hosts.contains(id)) {
            then.routes.clear();
            then.channel_ids.clear();
        }
        Ok(then)
    }

    /// Why no upstream is asked for a name. None if the reader must not learn that, as it is hosted where they cannot read.
    fn explain_bar(&self, reading: &Reading, project: &ProjectName, bar: Bar) -> Option<String> {
        let channels = self.db.in_memory.channels();
        let readable = |id: i64| channels.by_id(id).filter(|other| reading.may_read(other));
        let by = |id: i64| {
            readable(id)
                .map(|other| format!(" by the channel {}", other.name))
                .unwrap_or_default()
        };
        let why = match bar {
            Bar::Reserved(id) => format!("is reserved{}", by(id)),
            Bar::Hosted(id) if readable(id).is_some() || reading.reach(&channels).contains(&id) => {
                format!("is hosted on this server{}", by(id))
            }
            Bar::Retired if reading.reader.has(Role::Read, "*") => {
                "is hosted on this server, by a channel since deleted".to_owned()
            }
            Bar::Hosted(_) | Bar::Retired => return None,
        };
        Some(format!(
            "The name {project} {why}, so no upstream is asked for it. To ask all the same, add it to the channel's merge setting."
        ))
    }

    pub(crate) async fn ask_upstreams(
        &self,
        reading: &Reading,
        project: &ProjectName,
        asking: Asking,
    ) -> Result<Upstreamed> {
        let channels = self.db.in_memory.channels();
        let mut reached = reading
            .reach(&channels)
            .into_iter()
            .filter_map(|id| channels.by_id(id));
        let has_upstreams = reached.any(|channel| !channel.settings.upstreams.is_empty());
        let absence = if has_upstreams {
            NONE_HAS_IT
        } else {
            NO_UPSTREAMS
        };
        let mut upstreamed = Upstreamed {
            listing: None,
            notes: Vec::new(),
            absence: absence.to_owned(),
            good_until: None,
        };
        // A channel may keep files from upstreams that it no longer has.
        if !has_upstreams
            && self
                .db
                .read()
                .await?
                .fetched()
                .count(project.as_str())
                .await?
                == 0
        {
            return Ok(upstreamed);
        }

        let supply = self.supply(reading, project).await?;
        if has_upstreams
            && supply.routes.is_empty()
            && let Some(bar) = supply.bar
        {
            self.note_bar(&mut upstreamed, reading, project, bar)
                .await?;
        }
        if supply.channel_ids.is_empty() {
            return Ok(upstreamed);
        }

        let view = &reading.scope.view;
        let permit = self.budget.upstream_pages.enter(reading.client()).await?;
        let asking = if supply.may_ask {
            asking
        } else {
            Asking::StoredPages
        };
        let mut answer = self
            .upstreams
            .ask(&supply, view, asking)
            .await
            .map_err(|refusal| reading.hide_from_outsiders(refusal))?;
        if let Some(found) = &mut answer.found {
            found.links.hold(permit);
        }
        upstreamed.notes.append(&mut answer.notes);
        if !supply.routes.is_empty() {
            upstreamed.absence = explain_absence(&upstreamed.notes);
        }
        upstreamed.good_until = (!supply.routes.is_empty()).then_some(answer.good_until);
        let snapshot = reading.snapshot_page(project);
        let listing = self
            .upstreams
            .listing(supply, view, snapshot, answer)
            .await?;
        upstreamed.listing = Some(listing);
        Ok(upstreamed)
    }

    /// Notes why no upstream is asked. A reader who must not learn that is told the same as of a name that nobody has.
    async fn note_bar(
        &self,
        upstreamed: &mut Upstreamed,
        reading: &Reading,
        project: &ProjectName,
        bar: Bar,
    ) -> Result<()> {
        if let Some(why) = self.explain_bar(reading, project, bar) {
            upstreamed.notes.push(why.clone());
            upstreamed.absence = why;
            return Ok(());
        }
        let unclaimed = self.supply_by(reading, &Claim::none(project));
        let answer = self
            .upstreams
            .ask(&unclaimed, &reading.scope.view, Asking::Nobody)
            .await?;
        upstreamed.absence = explain_absence(&answer.notes);
        upstreamed.notes = answer.notes;
        Ok(())
    }

    /// Opens an upstream's file, and returns its download counter too.
    /// `name` may end in `.metadata`, or be that of a `variants.json`. Neither is counted.
    #[boxed]
    pub async fn upstream_file(
        self: &Arc<Self>,
        reading: &Reading,
        key: &str,
        name: &str,
        wants_body: bool,
    ) -> Result<(Content, Option<Arc<Counted>>)> {
        self.db.need_reachable()?;
        let purpose = if wants_body {
            Purpose::Download
        } else {
            Purpose::Head
        };
        if let Some(release) = variants_json::parse_name(name) {
            return Ok((
                Box::pin(self.upstream_variants(reading, &release, key, purpose)).await?,
                None,
            ));
        }
        let request = Request {
            snapshot_at: reading.snapshot_moment(),
            ..Request::new(&reading.channel, reading.client(), purpose)
        };
        let hidden = |refusal| reading.hide_from_outsiders(refusal);
        if let Some(name) = name.strip_suffix(".metadata") {
            let wheel = self.find_for_download(reading, key, name).await?;
            self.read_ahead(reading, &wheel.candidate);
            return Ok((
                Box::pin(self.upstreams.open_metadata(wheel, request))
                    .await
                    .map_err(hidden)?,
                None,
            ));
        }
        let asked_at = Instant::now();
        let file = self.find_for_download(reading, key, name).await?;
        if !wants_body {
            return Ok((
                self.upstreams.open(file, request).await.map_err(hidden)?,
                None,
            ));
        }
        let counted = Counted::upstream(reading.channel.id, file.filename());
        let offered_on = Box::pin(self.page_to_record_on(reading, &file)).await?;
        let awaited = lacks_verdict(reading, &file).then(|| file.clone());
        let request = Request {
            offered_on: offered_on.as_ref(),
            is_awaited: awaited.is_some(),
            ..request
        };
        let mut content = self.upstreams.open(file, request).await.map_err(hidden)?;
        if let Some(file) = awaited {
            content = Box::pin(self.until_judged(reading, file, content, asked_at)).await?;
        }
        Ok((content, Some(counted)))
    }

    /// The snapshot's page that must record this download, so that the file keeps its name there.
    /// None if it has done so, or offers another build: a URL that the page never had must not change it.
    async fn page_to_record_on(
        &self,
        reading: &Reading,
        file: &Listed,
    ) -> Result<Option<SnapshotPage>> {
        let project = &file.filename().project;
        let Some(page) = reading.snapshot_page(project) else {
            return Ok(None);
        };
        let downloaded = self.db.read().await?.snapshots().downloads(&page).await?;
        if downloaded.contains_key(&file.file_key()) {
            return Ok(None);
        }
        // A link leaves out the view of its page, which may be the one that the file's label names.
        let mut views = vec![reading.scope.view.clone(), file.filename().variant().view()];
        views.dedup();
        for view in views {
            if self.is_on_stored_page(&reading.in_view(view), file).await? {
                return Ok(Some(page));
            }
        }
        Ok(None)
    }

    /// Whether a view's page has this very file, and not only as one that has left its upstream. No upstream is asked.
    async fn is_on_stored_page(&self, reading: &Reading, file: &Listed) -> Result<bool> {
        let project = &file.filename().project;
        let asked = self
            .ask_upstreams(reading, project, Asking::StoredPages)
            .await?;
        let Some(listing) = asked.listing else {
            return Ok(false);
        };
        let key = file.file_key().key;
        let is_this_file = |candidate: &Candidate| {
            candidate.presence == Presence::Current && candidate.link.key() == key
        };
        Ok(listing.candidates().await?.iter().any(is_this_file))
    }

    #[boxed]
    pub async fn mirror(&self, asked: &MirrorRequest, caller: &Caller) -> Result<Mirrored> {
        asked.channel.need_writable()?;
        let reading = self.open(asked.channel.clone(), caller).await?;
        let channel = &reading.channel;
        caller.need(Role::Maintain, channel.name.as_str())?;
        let file = self
            .find_allowed(&reading, &asked.key, &asked.filename)
            .await?;
        caller.need_to_write(
            Role::Maintain,
            channel.name.as_str(),
            &file.filename().project,
        )?;
        self.upstreams
            .mirror(file, &asked.sha256, channel, caller)
            .await
    }

    /// As `find_allowed`, once for all who ask at about the same time. A cluster's nodes all ask for the same files.
    async fn find_for_download(&self, reading: &Reading, key: &str, name: &str) -> Result<Listed> {
        let subject = Subject::UpstreamFile {
            key: key.to_owned(),
            name: name.to_owned(),
        };
        let cache_key = reading.key(subject);
        let project = name.parse::<Filename>().ok().map(|name| name.project);
        let find = async {
            let reading = reading.renewed(&self.db.in_memory.channels());
            let file = Box::pin(self.find_allowed(&reading, key, name)).await?;
            let until = self
                .db
                .clock
                .now()
                .plus(FOUND_LASTS.min(self.upstreams.ttl));
            Ok(Built {
                project: Some(file.filename().project.clone()),
                item: Item::Listed(Arc::new(file)),
                lifetime: Lifetime {
                    until: Some(until),
                    depends_on_torch: !reading.scope.gpus.is_empty(),
                },
            })
        };
        let item = match self.cache.recall(&cache_key) {
            Some(item) => item,
            None => Box::pin(self.cache.build(&cache_key, project.as_ref(), find)).await?,
        };
        match item {
            Item::Listed(file) => Ok(Listed::clone(&file)),
            _ => Err(Refusal::internal("a file's key names no file")),
        }
    }

    /// The file that one of our URLs names, unless its name is barred or its download is refused.
    pub(super) async fn find_allowed(
        &self,
        reading: &Reading,
        key: &str,
        name: &str,
    ) -> Result<Listed> {
        let policy = reading.policy(&self.db);
        let mut why = "Resolve it again from the index.".to_owned();
        for filename in Filename::readings_of(name) {
            let supply = self.supply(reading, &filename.project).await?;
            if let Some(barred) = supply
                .bar
                .and_then(|bar| self.explain_bar(reading, &filename.project, bar))
            {
                why = reading.for_insiders(barred, &why);
            }
            if supply.channel_ids.is_empty() {
                continue;
            }
            // A file that is blocked by its name is refused with no request, also where its upstream has taken it down.
            if name
                .parse::<Filename>()
                .is_ok_and(|usual| usual.project == filename.project)
            {
                refuse_by_name(&policy, &supply, &filename)?;
            }
            let found = self
                .upstreams
                .find(&supply, key, &filename, reading.client())
                .await;
            let Some(mut file) = found.map_err(|refusal| reading.hide_from_outsiders(refusal))?
            else {
                continue;
            };
            if !reading.scope.gpus.is_empty() {
                self.fill_in_torch_checks(std::slice::from_mut(&mut file.candidate), reading)
                    .await?;
            }
            if let Treatment::Refused(ban) = policy.treat_alone(&file.candidate) {
                return Err(ban.refusal(&filename));
            }
            if file.candidate.is_third_party && !file.was_fetched() {
                self.upstreams.feed.need_in_force()?;
            }
            return Ok(file);
        }
        Err(Refusal::absent(format!(
            "No upstream of {} offers {}. {why}",
            reading.channel.name,
            quote(name)
        )))
    }
}

/// Why no upstream gave a project, with what `why` says of each.
fn explain_absence(notes: &[String]) -> String {
    let mut sentences = vec![NONE_HAS_IT];
    sentences.extend(notes.iter().take(MOST_NOTES).map(String::as_str));
    sentences.join(" ")
}

/// Refuses a filename that is blocked whichever upstream has it.
fn refuse_by_name(policy: &Policy, supply: &Supply, filename: &Filename) -> Result<()> {
    let mut refusal = None;
    for route in &supply.routes {
        let link = Link {
            filename: filename.as_str().to_owned(),
            ..Link::default()
        };
        let file = Candidate::upstream(
            filename.clone(),
            link,
            route.chain.origin().id,
            !route.upstream.is_own,
        );
        match policy.treat_alone(&file) {
            Treatment::Refused(ban) if ban.kind == BanKind::Blocked => {
                refusal = refusal.or(Some(ban.refusal(filename)))
            }
            _ => return Ok(()),
        }
    }
    refusal.map_or(Ok(()), Err)
}
