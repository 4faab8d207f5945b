//! The files that a channel may offer of one project from upstreams: those on the page, and those that it has stored.

mod presence;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use boxed::boxed;
use url::{Origin, Url};

use model::refusal::Result;
use model::release::candidate::{Candidate, Presence};
use model::release::link::Link;
use model::simple::ProjectStatus;
use model::time::Moment;
use model::upstream::Upstream;
use model::upstream::supply::Supply;
use store::db::{Fetched, FileKey, SnapshotPage};
use wheel::packaging::filename::Filename;
use wheel::packaging::variant::Variant;

use super::placement::placement_of;
use super::{Answer, Found, Upstreams};
use model::hash::Sha256;
use std::sync::Arc;
use store::db::KnownFile;
use wheel::packaging::variants_json;
use wheel::packaging::version::Version;

/// The memory that one file takes: as a row, as a candidate and as text.
const BYTES_PER_FILE: u64 = 3 << 10;

/// A project's files from upstreams, before they are unpacked. It is cheap to make, and says what its candidates will cost.
pub struct Listing {
    supply: Supply,
    view: Variant,
    found: Option<Found>,
    was_asked: bool,
    /// The project's fetched files, whichever channel fetched them, each with its placement.
    files: Vec<(Fetched, Variant)>,
    /// The sources that have quarantined the project.
    quarantined: HashSet<String>,
    /// For a snapshot: the files that were downloaded from this page, each with when.
    downloaded: HashMap<FileKey, Moment>,
    /// What has been read from the project's hosted files, whichever channel has them.
    hosted: HashMap<Sha256, KnownFile>,
    /// Whether fetched files are left out that lie on another server than those of the page.
    is_of_one_server: bool,
}

/// Of the files that have one name, the first of these gets it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    /// It was downloaded from this page of a snapshot. A download that failed leaves the name to a later one.
    Downloaded(LatestFirst),
    /// A kept file holds on to its name, also if the upstream has given that to other bytes. The first to be kept wins.
    Kept(Moment, LatestFirst),
    /// The channel had it at the past moment.
    Held(LatestFirst),
    OnPage,
    Other,
    Left(LatestFirst),
}

/// Orders moments from the latest to the earliest.
type LatestFirst = Reverse<Option<Moment>>;

impl Upstreams {
    /// A project's files from upstreams, for one view. `snapshot` is the page that is being read, if it is a snapshot's.
    #[boxed]
    pub async fn listing(
        &self,
        supply: Supply,
        view: &Variant,
        snapshot: Option<SnapshotPage>,
        answer: Answer,
    ) -> Result<Listing> {
        let project = supply.project.as_str();
        let mut conn = self.db.read().await?;
        let fetched = conn
            .fetched()
            .of_project(&supply.channel_ids, project)
            .await?;
        let mut quarantined = HashSet::new();
        for source in HashSet::<&String>::from_iter(fetched.iter().map(|file| &file.source)) {
            if conn
                .upstream_pages()
                .is_quarantined(source, project)
                .await?
            {
                quarantined.insert(source.clone());
            }
        }
        let downloaded = match &snapshot {
            Some(page) => conn.snapshots().downloads(page).await?,
            None => HashMap::new(),
        };
        let hosted = conn.binaries().of_hosted(project).await?;
        let is_by_accelerator = |file: &Fetched| {
            supply
                .route_of(&file.source)
                .is_some_and(|route| route.upstream.is_by_accelerator())
        };
        let placements: Vec<Variant> = fetched
            .iter()
            .map(|file| placement_of(file, &fetched, is_by_accelerator(file)))
            .collect();
        let files = fetched.into_iter().zip(placements).collect();
        Ok(Listing {
            view: view.clone(),
            found: answer.found,
            was_asked: answer.was_asked,
            supply,
            files,
            quarantined,
            downloaded,
            hosted,
            is_of_one_server: false,
        })
    }
}

impl Listing {
    /// The page that has the project, if one does.
    pub fn found(&self) -> Option<&Found> {
        self.found.as_ref()
    }

    /// The upstreams that may have given its files.
    pub fn upstreams(&self) -> impl Iterator<Item = &Upstream> {
        let all = self.supply.routes.iter().map(|route| &route.upstream);
        let has_given = |upstream: &&Upstream| {
            let source = upstream.source();
            self.found.iter().any(|found| found.source == source)
                || self.files.iter().any(|(file, _)| file.source == source)
        };
        all.filter(has_given)
    }

    /// For the proxy. uv fails on a page with a file that is not below the one address that it has been told.
    pub fn keep_to_one_server(&mut self) {
        self.is_of_one_server = true;
    }

    pub fn status(&self) -> Option<&ProjectStatus> {
        self.found.as_ref()?.status.as_ref()
    }

    /// Whether there is a page for the project, be it empty.
    pub fn has_project(&self) -> bool {
        let source = self.source_then();
        let is_listed = |(file, placement): &(Fetched, Variant)| {
            placement.is_in(&self.view) && self.presence_off_page(file, source.as_deref()).is_some()
        };
        self.found.is_some() || self.files.iter().any(is_listed)
    }

    pub fn memory(&self) -> u64 {
        self.found.as_ref().map_or(0, |found| found.links.memory())
            + (self.files.len() + self.hosted.len()) as u64 * BYTES_PER_FILE
    }

    /// The files on the page, and the fetched ones that are listed beside them. No name comes twice with one placement.
    pub async fn candidates(mut self) -> Result<Vec<Candidate>> {
        let source_then = self.source_then();
        let is_quarantined = self.status().is_some_and(ProjectStatus::is_quarantined);
        let links = self.take_links(source_then.as_deref()).await?;
        let variants = variants_links(&links);
        let server = links.last().and_then(server_of);

        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
        for (at, (file, _)) in self.files.iter().enumerate() {
            by_name.entry(&file.link.filename).or_default().push(at);
        }
        let mut all = Vec::new();
        let mut on_page = HashSet::new();
        let mut names_on_page = HashSet::new();
        for link in links {
            let namesakes = by_name
                .get(link.filename.as_str())
                .map_or(&[][..], Vec::as_slice);
            if let Some((candidate, precedence, same)) = self.candidate_on_page(link, namesakes) {
                names_on_page.insert(candidate.link.filename.clone());
                on_page.extend(same);
                all.push((precedence, candidate));
            }
        }
        for (at, (file, placement)) in self.files.iter().enumerate() {
            if on_page.contains(&at) || !placement.is_in(&self.view) {
                continue;
            }
            // An upstream that is gone from the channel may have had a token in its addresses.
            let is_elsewhere = || {
                self.supply.route_of(&file.source).is_none()
                    || (server.is_some() && server != server_of(&file.link))
            };
            if self.is_of_one_server && is_elsewhere() {
                continue;
            }
            if let Some(ranked) =
                self.candidate_off_page(file, placement, source_then.as_deref(), &names_on_page)
            {
                all.push(ranked);
            }
        }
        let mut candidates = self.first_of_each_name(all);
        for candidate in &mut candidates {
            if is_quarantined {
                candidate.mark_quarantined(true);
            }
            if candidate.filename.pep825_label().is_some()
                && names_on_page.contains(&candidate.link.filename)
            {
                candidate.variants_link = variants.get(&candidate.filename.version).cloned();
            }
            self.add_hosted_facts(candidate);
        }
        Ok(candidates)
    }

    /// Gives a file that was never fetched the facts of a hosted one with the same bytes.
    fn add_hosted_facts(&self, candidate: &mut Candidate) {
        if candidate.file_id.is_none()
            && let Some(known) = candidate
                .sha256()
                .and_then(|sha256| self.hosted.get(&sha256))
        {
            known.inform(candidate);
        }
    }

    /// The candidate for a fetched file that the page does not have, if it is listed all the same.
    fn candidate_off_page(
        &self,
        file: &Fetched,
        placement: &Variant,
        source_then: Option<&str>,
        names_on_page: &HashSet<String>,
    ) -> Option<(Precedence, Candidate)> {
        let mut presence = self.presence_off_page(file, source_then)?;
        let precedence = self.precedence(file, presence, Precedence::Other);
        // The upstream still offers that release. Were it yanked, resolvers would go back to an older one.
        let is_still_offered = matches!(precedence, Precedence::Kept(..))
            && names_on_page.contains(&file.link.filename);
        if is_still_offered || matches!(precedence, Precedence::Downloaded(_)) {
            presence = Presence::Current;
        }
        let mut candidate = file.candidate(&self.supply)?;
        candidate.presence = presence;
        candidate.place(placement.clone());
        candidate.mark_quarantined(self.quarantined.contains(&file.source));
        Some((precedence, candidate))
    }

    fn first_of_each_name(&self, mut all: Vec<(Precedence, Candidate)>) -> Vec<Candidate> {
        all.sort_by_key(|(precedence, _)| *precedence);
        let mut taken = HashSet::new();
        let is_first = |file: &Candidate| {
            // Within one accelerator's view, all placements are the same.
            let mut placement = file.link.relayed_placement();
            if self.view.accelerator.is_none() {
                placement = file.placement.clone();
            }
            taken.insert((file.link.filename.clone(), placement))
        };
        all.into_iter()
            .map(|(_, candidate)| candidate)
            .filter(is_first)
            .collect()
    }

    /// The links of the page. A past moment has none if another upstream gave the project then, and is still in use.
    async fn take_links(&mut self, source_then: Option<&str>) -> Result<Vec<Link>> {
        let Some(found) = &mut self.found else {
            return Ok(Vec::new());
        };
        if source_then
            .is_some_and(|source| source != found.source && self.supply.route_of(source).is_some())
        {
            return Ok(Vec::new());
        }
        found.links.take().unpack().await
    }

    /// The candidate for a link of the page, and the positions in `files` of those that are the same file.
    fn candidate_on_page(
        &self,
        link: Link,
        namesakes: &[usize],
    ) -> Option<(Candidate, Precedence, Vec<usize>)> {
        let source = &self.found.as_ref()?.source;
        let file_at = |at: &usize| &self.files[*at].0;
        let mut link = self.as_last_built(link, source, namesakes);
        if self.supply.at.is_some_and(|at| link.appeared_at() > at) {
            return None;
        }
        let key = link.key();
        let is_same = |file: &Fetched| {
            link.sha256 == Some(file.sha256) || (file.key == key && file.source == *source)
        };
        let same: Vec<usize> = namesakes
            .iter()
            .copied()
            .filter(|at| is_same(file_at(at)))
            .collect();
        let rank = |file: &Fetched| {
            (
                self.precedence(file, Presence::Current, Precedence::OnPage),
                file.source != *source,
            )
        };
        let best = same
            .iter()
            .map(|at| &self.files[*at])
            .min_by_key(|(file, _)| rank(file));

        let route = self.supply.route_of(source)?;
        let filename = Filename::parse(&link.filename, Some(&self.supply.project)).ok()?;
        let mut precedence = Precedence::OnPage;
        if let Some((file, _)) = best {
            precedence = rank(file).0;
            // The URL under which it is stored goes on working, whatever becomes of the upstream.
            if precedence < Precedence::OnPage {
                link.key = Some(file.key.clone());
            }
        }
        let mut candidate = Candidate::upstream(
            filename,
            link,
            route.chain.origin().id,
            !route.upstream.is_own,
        );
        if let Some((file, placement)) = best {
            file.inform(&mut candidate);
            if placement.is_in(&self.view) && candidate.placement.is_empty() {
                candidate.place(placement.clone());
            }
        }
        Some((candidate, precedence, same))
    }

    /// A link without a hash stands for the new bytes of its file, if a fetch has found that it was rebuilt.
    fn as_last_built(&self, link: Link, source: &str, namesakes: &[usize]) -> Link {
        if link.has_hash() {
            return link;
        }
        let fetched_as = |key: &str| {
            let mut files = namesakes.iter().map(|at| &self.files[*at].0);
            files.find(|file| file.key == key && file.source == source)
        };
        let new_key = fetched_as(&link.key()).and_then(|first| first.rebuilt_as.as_deref());
        match new_key.and_then(fetched_as) {
            Some(rebuilt) => Link {
                yanked: link.yanked,
                ..rebuilt.listed()
            },
            None => link,
        }
    }

    /// A fetched file's claim to its name. `otherwise` is for a file that is neither kept nor held, and has not left.
    fn precedence(&self, file: &Fetched, presence: Presence, otherwise: Precedence) -> Precedence {
        let view = self.view.accelerator.as_ref().map(ToString::to_string);
        let is_of_other_page =
            view.is_some() && file.link.seen_for.is_some() && file.link.seen_for != view;
        let is_lost = file.rebuilt_as.is_some() && file.size.is_none();
        let may_hold_name = otherwise == Precedence::OnPage || !(is_of_other_page || is_lost);
        let latest_first = Reverse(file.held_from);
        if !is_of_other_page && let Some(at) = self.downloaded.get(&file.file_key()) {
            return Precedence::Downloaded(Reverse(Some(*at)));
        }
        if may_hold_name
            && let Some(kept_at) = file.kept_at
            && self.supply.at.is_none_or(|at| kept_at <= at)
        {
            return Precedence::Kept(kept_at, latest_first);
        }
        if presence == Presence::LeftUpstream
            || self.supply.at.is_some_and(|at| file.had_left_at(at))
        {
            return Precedence::Left(latest_first);
        }
        if self.supply.at.is_some_and(|at| file.is_held_at(at)) && !is_of_other_page {
            return Precedence::Held(latest_first);
        }
        otherwise
    }
}

fn server_of(link: &Link) -> Option<Origin> {
    Some(Url::parse(&link.url).ok()?.origin())
}

/// The links to a page's `variants.json` files, by version.
fn variants_links(links: &[Link]) -> HashMap<Version, Arc<Link>> {
    let with_version = |link: &Link| {
        let (_, version) = variants_json::parse_name(&link.filename)?;
        Some((version, Arc::new(link.clone())))
    };
    links.iter().filter_map(with_version).collect()
}
