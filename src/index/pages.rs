//! Pages, rendered and compressed once.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzEncoder;
use http::HeaderValue;
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;

use super::Index;
use super::cache::{Built, Item};
use super::listing::{self, Offer};
use crate::model::channel::Channel;
use crate::model::refusal::{Refusal, Result};
use crate::model::view::shown;
use crate::packaging::name::ProjectName;
use crate::packaging::variant::Variant;
use crate::packaging::version::Version;
use crate::simple::{Format, Link, write};

/// A smaller page fits in one packet anyway.
const GZIP_FROM_BYTES: usize = 1024;
/// A smaller body costs less to copy than to send from a file.
const FILE_FROM_BYTES: usize = 64 << 10;
/// A larger body has its own pages of memory, and those that it never touched cost nothing.
const UNCOPIED_FROM_BYTES: usize = 32 << 20;

#[derive(Debug, PartialEq)]
pub enum PageKind {
    Projects,
    Project(ProjectName),
    /// Every hosted file, for `pip install -f`.
    Links,
    /// PyPI's JSON API, for a project or one of its versions.
    PypiJson(ProjectName, Option<Version>),
}

pub struct PageRequest<'a> {
    /// Tells this page from all others, formats included.
    pub key: &'a str,
    pub channel: &'a Arc<Channel>,
    pub view: &'a Variant,
    pub kind: &'a PageKind,
    pub format: Format,
    /// The channel's URL as seen from the page, with its last slash.
    pub base: String,
}

pub struct Page {
    pub plain: Bytes,
    pub gzipped: Option<Bytes>,
    /// A large gzipped body again, as a file in memory, which can be sent without a copy.
    pub gzipped_file: Option<Arc<File>>,
    /// For the plain and the gzipped body.
    pub etags: [HeaderValue; 2],
    pub last_serial: Option<i64>,
}

impl Page {
    fn new(body: Vec<u8>, format: Format, last_serial: Option<i64>) -> Result<Self> {
        let digest = Sha256::new().chain_update(format.content_type()).chain_update(&body).finalize();
        let etag = |suffix| {
            HeaderValue::try_from(format!("\"{}{suffix}\"", hex::encode(&digest[..12]))).map_err(Refusal::internal)
        };
        let mut gzipped = Vec::new();
        if body.len() >= GZIP_FROM_BYTES {
            GzEncoder::new(&body[..], Compression::default()).read_to_end(&mut gzipped)?;
        }
        let gzipped_file = (gzipped.len() >= FILE_FROM_BYTES).then(|| file_in_memory(&gzipped)).flatten();
        let gzipped = (!gzipped.is_empty()).then(|| exact(gzipped));
        Ok(Self { plain: exact(body), gzipped, gzipped_file, etags: [etag("")?, etag("-gzip")?], last_serial })
    }
}

/// Without the spare room, which the cache's budget would not count. Shrinking in place may keep it.
fn exact(content: Vec<u8>) -> Bytes {
    if content.len() < UNCOPIED_FROM_BYTES { Bytes::copy_from_slice(&content) } else { content.into() }
}

#[cfg(target_os = "linux")]
fn file_in_memory(content: &[u8]) -> Option<Arc<File>> {
    let mut file = File::from(rustix::fs::memfd_create("page", rustix::fs::MemfdFlags::CLOEXEC).ok()?);
    std::io::Write::write_all(&mut file, content).ok().map(|()| Arc::new(file))
}

#[cfg(not(target_os = "linux"))]
fn file_in_memory(_: &[u8]) -> Option<Arc<File>> {
    None
}

type Render = Box<dyn FnOnce() -> Vec<u8> + Send>;

impl Index {
    /// A page that is in memory and current. The caller has checked access to its channel.
    pub fn warm_page(&self, key: &str) -> Option<Arc<Page>> {
        match self.recall(key)? {
            Item::Page(page) => Some(page),
            Item::File(_) => None,
        }
    }

    pub async fn page(&self, request: PageRequest<'_>) -> Result<Arc<Page>> {
        let project = match request.kind {
            PageKind::Project(project) | PageKind::PypiJson(project, _) => Some(project),
            PageKind::Projects | PageKind::Links => None,
        };
        match self.build(request.key, project, self.render(&request, project)).await? {
            Item::Page(page) => Ok(page),
            Item::File(_) => Err(Refusal::internal("a page's key names a file")),
        }
    }

    async fn render(&self, request: &PageRequest<'_>, project: Option<&ProjectName>) -> Result<Built> {
        // The channel may have changed since the request found it, and the cache's stamp is of now.
        let channels = self.db.mirror.channels();
        let channel = channels.by_id(request.channel.id).unwrap_or(request.channel);
        let (view, format, base) = (request.view.clone(), request.format, request.base.clone());
        let (ids, mut good_until, mut last_serial) = (self.reach_of(channel), None, None);
        let render: Render = match request.kind {
            PageKind::Projects => {
                let samples = self.db.read().await?.variant_samples(&ids).await?.into_iter();
                let projects: BTreeMap<_, _> = samples
                    .filter(|entry| entry.variant.is_in(&view))
                    .map(|entry| (entry.filename.project, entry.display_name))
                    .collect();
                let projects: Vec<_> =
                    projects.into_iter().map(|(project, name)| (name, format!("{project}/"))).collect();
                Box::new(move || write::root(&projects, format))
            }
            PageKind::Links => {
                let entries = self.db.read().await?.listed_entries(&ids).await?;
                let title = channel.name.to_string();
                Box::new(move || {
                    let mut offers: Vec<Offer> = shown(entries, &view, &ids).into_iter().map(Offer::hosted).collect();
                    listing::sort(&mut offers);
                    write::project(&title, &[], &links(offers, &base), format)
                })
            }
            PageKind::Project(project) => {
                let (listing, name) = (self.listing(channel, &view, project).await?, project.to_string());
                good_until = listing.good_until;
                Box::new(move || {
                    let mut versions: Vec<&Version> =
                        listing.offers.iter().map(|offer| &offer.filename.version).collect();
                    versions.dedup();
                    let versions: Vec<String> = versions.into_iter().map(Version::to_string).collect();
                    write::project(&name, &versions, &links(listing.offers, &base), format)
                })
            }
            PageKind::PypiJson(project, version) => {
                let listing = self.listing(channel, &view, project).await?;
                let reach = channels.with_included(channel);
                let names = reach.iter().map(|channel| channel.name.as_str()).collect();
                let serial = self.db.read().await?.last_serial_of(project.as_str(), names).await?;
                (good_until, last_serial) = (listing.good_until, Some(serial));
                let document = self.pypi_json(project, version.as_ref(), &listing.offers, &base, serial).await?;
                Box::new(move || document.to_string().into())
            }
        };
        let page = spawn_blocking(move || Page::new(render(), format, last_serial)).await??;
        Ok(Built { item: Item::Page(Arc::new(page)), project: project.cloned(), good_until })
    }
}

fn links(offers: Vec<Offer>, base: &str) -> Vec<Link> {
    offers.into_iter().map(|offer| Link { url: format!("{base}{}", offer.link.url), ..offer.link }).collect()
}
