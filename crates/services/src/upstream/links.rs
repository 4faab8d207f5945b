//! From a page's response to its links as they are stored, and back. Few large pages are in memory at once.

use std::collections::HashSet;
use std::io::Read;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, TRANSFER_ENCODING};
use reqwest::Response;
use tokio::sync::{Mutex, Semaphore};
use tokio::task::spawn_blocking;
use url::Url;

use model::refusal::{Refusal, Result};
use model::simple::read::Unreadable;
use model::simple::{Link, read};
use store::budget::{Budget, LIGHT_READ_BYTES, Permit, READ_PATIENCE};
use store::db::StoredPage;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::{ProjectName, normalize};

use super::earlier::{Earlier, Update};
use super::packing::unpack;
use crate::remote::Fault;
use wheel::packaging::variants_json;

/// Few real pages are larger as they are sent. Those that are take turns, with the others of their upstream.
const LARGE_BYTES: usize = 2 << 20;
const USUAL_PACKING: u64 = 8;
/// How often a page is in memory at once: as text, as links, and as our own page.
const COPIES_IN_A_PAGE: u64 = 4;
/// Bounds how many pages are parsed at once. Unpacked and parsed, a small body may take the whole limit too.
static PARSERS: Semaphore = Semaphore::const_new(2);

/// What is asked of a response.
pub struct Expected {
    pub project: ProjectName,
    /// Whether the request ended at the project's name, and no redirect led away from it.
    pub is_at_its_address: bool,
}

impl Expected {
    /// The project's links on a page. Refuses what is not clearly its page.
    pub fn links_on(&self, page: read::Page) -> Result<Vec<Link>, Fault> {
        if let Some(name) = &page.name
            && normalize(name) != self.project.as_str()
        {
            return Err("it gave the page of another project".into());
        }
        let start = format!("{}-", self.project);
        let has_own_files = page
            .links
            .iter()
            .any(|link| normalize(&link.filename).starts_with(&start));
        let has_other_files = page
            .links
            .iter()
            .any(|link| Filename::has_package_suffix(&link.filename));
        let is_empty_page = page.is_marked && self.is_at_its_address && !has_other_files;
        if !has_own_files && !is_empty_page {
            return Err(
                "it gave something other than the project's page, such as a sign-in form".into(),
            );
        }
        Ok(own_files(page.links, &self.project))
    }
}

/// Whether an HTML page lacks its end. Without a length, only the page itself can show that its connection broke.
fn is_cut_short(html: &[u8]) -> bool {
    let has = |tag: &[u8]| {
        html.windows(tag.len())
            .any(|text| text.eq_ignore_ascii_case(tag))
    };
    has(b"<html") && !has(b"</body") && !has(b"</html")
}

/// What a response says of its body.
struct BodyFacts {
    is_json: bool,
    is_packed: bool,
    /// Whether HTTP would show it if the body were cut short.
    has_end: bool,
    /// The URL that its links are relative to.
    base: Url,
}

impl BodyFacts {
    fn of(response: &Response) -> Self {
        let says = |name, word| {
            let value = response
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok());
            value.is_some_and(|value| value.to_ascii_lowercase().contains(word))
        };
        Self {
            is_json: says(CONTENT_TYPE, "json"),
            is_packed: says(CONTENT_ENCODING, "gzip"),
            has_end: response.content_length().is_some() || says(TRANSFER_ENCODING, "chunked"),
            base: response.url().clone(),
        }
    }
}

fn too_large(what: &str, limit: u64) -> Fault {
    Fault::too_large(what, limit, "max-upstream-page-size")
}

/// Unpacks and parses a body of up to `limit` bytes. Blocks the thread.
fn parse_body(mut body: Vec<u8>, facts: &BodyFacts, limit: u64) -> Result<read::Page, Fault> {
    if facts.is_packed {
        let packed = std::mem::take(&mut body);
        MultiGzDecoder::new(&packed[..])
            .take(limit + 1)
            .read_to_end(&mut body)
            .map_err(|_| "its page is damaged")?;
    }
    if body.len() as u64 > limit {
        return Err(too_large("its page", limit));
    }
    if !facts.has_end && !facts.is_json && is_cut_short(&body) {
        return Err("its page is cut short".into());
    }
    read::project(&body, facts.is_json, &facts.base, limit).map_err(|unreadable| match unreadable {
        Unreadable::NoProjectPage => "its JSON is no project page".into(),
        Unreadable::TooLarge => too_large("the list of its links", limit),
    })
}

/// Reads a page of up to `limit` bytes, and hands it to `take` on a thread that may block.
pub async fn read_then<T: Send + 'static>(
    mut response: Response,
    limit: u64,
    large_turns: Arc<Mutex<()>>,
    budget: &Budget,
    take: impl FnOnce(read::Page) -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    let facts = BodyFacts::of(&response);
    let mut body = Vec::new();
    let mut large_turn = None;
    while let Some(chunk) = response.chunk().await? {
        if (body.len() + chunk.len()) as u64 > limit {
            return Err(too_large("its page", limit));
        }
        body.extend_from_slice(&chunk);
        if body.len() > LARGE_BYTES && large_turn.is_none() {
            large_turn = Some(large_turns.clone().lock_owned().await);
        }
    }
    let packing = if facts.is_packed { USUAL_PACKING } else { 1 };
    let needed = (body.len() as u64 * packing).min(limit) * COPIES_IN_A_PAGE;
    let mut memory = None;
    if needed > LIGHT_READ_BYTES {
        let taken = budget.reads.take(needed, READ_PATIENCE).await;
        memory = Some(taken.map_err(|_| Fault::own_overload())?);
    }
    let turns = (large_turn, memory, PARSERS.acquire().await);
    let parse = move || {
        let _turns = turns;
        take(parse_body(body, &facts, limit)?)
    };
    spawn_blocking(parse)
        .await
        .map_err(|error| error.to_string())?
}

/// What is to be stored for a project with these links, which are None where the upstream lacks it.
pub async fn pack(earlier: Earlier, links: Option<Vec<Link>>) -> Result<Update, Fault> {
    let turn = PARSERS.acquire().await;
    let update = move || {
        let _turn = turn;
        earlier.update(links).map_err(|error| error.to_string())
    };
    Ok(spawn_blocking(update)
        .await
        .map_err(|error| error.to_string())??)
}

fn is_own(link: &Link, project: &ProjectName) -> bool {
    Filename::parse(&link.filename, Some(project)).is_ok_and(|name| name.project == *project)
}

/// The project's own wheels, sdists and descriptions of variants, each name once.
pub fn own_files(mut links: Vec<Link>, project: &ProjectName) -> Vec<Link> {
    let mut seen = HashSet::new();
    let describes_variants = |link: &Link| {
        variants_json::parse_name(&link.filename).is_some_and(|(name, _)| name == *project)
    };
    links.retain(|link| {
        let (name, placement) = link.place_on_page();
        (is_own(link, project) || describes_variants(link))
            && seen.insert((name.to_owned(), placement.to_owned()))
    });
    links
}

/// A page's links as they are stored.
pub struct PackedLinks {
    bytes: Vec<u8>,
    _permit: Option<Permit>,
}

impl PackedLinks {
    /// A stored page's links. None where the upstream lacks the project.
    pub fn of(page: StoredPage) -> Option<Self> {
        (!page.links.is_empty()).then_some(Self {
            bytes: page.links,
            _permit: None,
        })
    }

    /// Takes them out, with their reader's permit.
    pub fn take(&mut self) -> Self {
        Self {
            bytes: std::mem::take(&mut self.bytes),
            _permit: self._permit.take(),
        }
    }

    /// Keeps the reader's permit for as long as the links are held.
    pub fn hold(&mut self, permit: Permit) {
        self._permit = Some(permit);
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
            // Both are moved in whole, so that the turn and the permit last until the links are unpacked.
            let _turn = turn;
            let this = self;
            unpack(&this.bytes)
        };
        spawn_blocking(read).await?.map_err(Refusal::internal)
    }
}
