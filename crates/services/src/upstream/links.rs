//! From a page's response to its links as they are stored, and back. Few large pages are in memory at once.

use std::collections::HashSet;
use std::io::Read;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, TRANSFER_ENCODING};
use reqwest::Response;
use tokio::sync::{Mutex, Semaphore};
use tokio::task::spawn_blocking;

use model::refusal::{Refusal, Result};
use model::simple::read::Unreadable;
use model::simple::{Link, ProjectStatus, read};
use store::budget::{Budget, LIGHT_READ_BYTES, Permit, READ_PATIENCE};
use store::db::StoredPage;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::{ProjectName, normalize};

use super::earlier::{Earlier, Update};
use super::packing::unpack;
use crate::remote::Fault;

/// Few real pages are larger as they are sent. Those that are take turns, with the others of their upstream.
const LARGE_BYTES: usize = 2 << 20;
const USUAL_PACKING: u64 = 8;
/// As text, as links, and as our own page.
const COPIES_IN_A_PAGE: u64 = 4;
/// Unpacked and parsed, a small body may take the whole limit too.
static PARSERS: Semaphore = Semaphore::const_new(2);

/// What is asked of a response.
pub struct Expected {
    pub project: ProjectName,
    pub is_find_links: bool,
    /// False if a redirect has led away from the project's name.
    pub is_at_its_address: bool,
    /// The most bytes.
    pub limit: u64,
}

impl Expected {
    /// Refuses what is not clearly this project's page. False for a find-links page of other projects.
    fn has_project(&self, page: &read::Page) -> Result<bool, Fault> {
        let start = format!("{}-", self.project);
        if self.is_find_links {
            return match page
                .links
                .iter()
                .any(|link| link.filename.parse::<Filename>().is_ok())
            {
                true => Ok(page.links.iter().any(|link| is_own(link, &self.project))),
                false => Err("its page links to no package".into()),
            };
        }
        let has_own_files = page
            .links
            .iter()
            .any(|link| normalize(&link.filename).starts_with(&start));
        let has_other_files = page
            .links
            .iter()
            .any(|link| Filename::has_package_suffix(&link.filename));
        match &page.name {
            Some(name) if normalize(name) != self.project.as_str() => {
                Err("it gave the page of another project".into())
            }
            _ if has_own_files
                || (page.is_marked && self.is_at_its_address && !has_other_files) =>
            {
                Ok(true)
            }
            _ => Err(
                "it gave something other than the project's page, such as a sign-in form".into(),
            ),
        }
    }
}

/// Without a length, only the page itself can show that its connection broke.
fn is_cut_short(html: &[u8]) -> bool {
    let has = |tag: &[u8]| {
        html.windows(tag.len())
            .any(|text| text.eq_ignore_ascii_case(tag))
    };
    has(b"<html") && !has(b"</body") && !has(b"</html")
}

/// The links are empty where a find-links page lacks the project.
pub async fn read_and_pack(
    mut response: Response,
    expected: Expected,
    earlier: Earlier,
    large_turns: Arc<Mutex<()>>,
    budget: &Budget,
) -> Result<(Update, Option<ProjectStatus>), Fault> {
    let says = |name, word| {
        let value = response
            .headers()
            .get(name)
            .and_then(|value| value.to_str().ok());
        value.is_some_and(|value| value.to_ascii_lowercase().contains(word))
    };
    let (is_json, is_packed, base) = (
        says(CONTENT_TYPE, "json"),
        says(CONTENT_ENCODING, "gzip"),
        response.url().clone(),
    );
    let (limit, has_end) = (
        expected.limit,
        response.content_length().is_some() || says(TRANSFER_ENCODING, "chunked"),
    );
    let too_large = move |what| Fault::too_large(what, limit, "max-upstream-page-size");
    let (mut body, mut large_turn) = (Vec::new(), None);
    while let Some(chunk) = response.chunk().await? {
        if (body.len() + chunk.len()) as u64 > limit {
            return Err(too_large("its page"));
        }
        body.extend_from_slice(&chunk);
        if body.len() > LARGE_BYTES && large_turn.is_none() {
            large_turn = Some(large_turns.clone().lock_owned().await);
        }
    }
    let needed = (body.len() as u64 * if is_packed { USUAL_PACKING } else { 1 }).min(limit)
        * COPIES_IN_A_PAGE;
    let mut memory = None;
    if needed > LIGHT_READ_BYTES {
        memory = Some(
            budget
                .reads
                .take(needed, READ_PATIENCE)
                .await
                .map_err(|_| Fault::own_overload())?,
        );
    }
    let turns = (large_turn, memory, PARSERS.acquire().await);
    let parse = move || {
        let _turns = turns;
        if is_packed {
            let packed = std::mem::take(&mut body);
            MultiGzDecoder::new(&packed[..])
                .take(limit + 1)
                .read_to_end(&mut body)
                .map_err(|_| "its page is damaged")?;
        }
        if body.len() as u64 > limit {
            return Err(too_large("its page"));
        }
        if !has_end && !is_json && is_cut_short(&body) {
            return Err("its page is cut short".into());
        }
        let page =
            read::project(&body, is_json, &base, limit).map_err(|unreadable| match unreadable {
                Unreadable::NoProjectPage => "its JSON is no project page".into(),
                Unreadable::TooLarge => too_large("the list of its links"),
            })?;
        drop(body);
        let has_project = expected.has_project(&page)?;
        let links = has_project.then(|| own_files(page.links, &expected.project));
        let update = earlier.update(links).map_err(|error| error.to_string())?;
        Ok((update, page.status.filter(|_| has_project)))
    };
    spawn_blocking(parse)
        .await
        .map_err(|error| error.to_string())?
}

/// For an upstream that says that it lacks the project.
pub async fn pack_absence(earlier: Earlier) -> Result<Update, Fault> {
    let turn = PARSERS.acquire().await;
    let update = move || {
        let _turn = turn;
        earlier.update(None).map_err(|error| error.to_string())
    };
    Ok(spawn_blocking(update)
        .await
        .map_err(|error| error.to_string())??)
}

fn is_own(link: &Link, project: &ProjectName) -> bool {
    Filename::parse(&link.filename, Some(project)).is_ok_and(|name| name.project == *project)
}

/// The project's own wheels and sdists, each name once.
fn own_files(mut links: Vec<Link>, project: &ProjectName) -> Vec<Link> {
    let mut seen = HashSet::new();
    links.retain(|link| is_own(link, project) && seen.insert(link.filename.clone()));
    links
}

/// A page's links as they are stored.
pub struct PackedLinks {
    bytes: Vec<u8>,
    _place: Option<Permit>,
}

impl PackedLinks {
    /// None where the upstream lacks the project.
    pub fn of(page: StoredPage) -> Option<Self> {
        (!page.links.is_empty()).then_some(Self {
            bytes: page.links,
            _place: None,
        })
    }

    /// Takes them out, with their reader's place.
    pub fn take(&mut self) -> Self {
        Self {
            bytes: std::mem::take(&mut self.bytes),
            _place: self._place.take(),
        }
    }

    /// Keeps its reader's place for as long as it is held.
    pub fn hold(&mut self, place: Permit) {
        self._place = Some(place);
    }

    /// About what they take once they are unpacked and made into a page. gzip ends with the size of what it holds.
    pub fn memory(&self) -> u64 {
        self.bytes.last_chunk().map_or(0, |size| {
            u64::from(u32::from_le_bytes(*size)) * COPIES_IN_A_PAGE
        })
    }

    pub async fn unpack(self) -> Result<Vec<Link>> {
        let turn = PARSERS.acquire().await;
        let read = move || {
            let (_turn, this) = (turn, self);
            unpack(&this.bytes)
        };
        spawn_blocking(read).await?.map_err(Refusal::internal)
    }
}
