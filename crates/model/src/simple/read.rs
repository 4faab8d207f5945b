//! Another index's project page. An entry that makes no sense is left out, and the rest stands.

use std::collections::HashMap;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};
use percent_encoding::percent_decode_str;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use url::Url;

use wheel::packaging::text::without_bom;
use wheel::packaging::variant::Variant;

use super::{Link, ProjectStatus};
use crate::hash::Sha256;
use crate::release::relayed::Relayed;

const MAX_TEXT: usize = 4096;
const MAX_JSON_ENTRY: usize = 64 * MAX_TEXT;
const MAX_ATTRIBUTES: usize = 64;

/// The hashes that pip checks besides SHA-256, with the number of their digits.
const OTHER_HASHES: [(&str, usize); 5] = [
    ("md5", 32),
    ("sha1", 40),
    ("sha224", 56),
    ("sha384", 96),
    ("sha512", 128),
];
const STATUSES: [&str; 4] = ["active", "archived", "deprecated", "quarantined"];

#[derive(Debug, Default, PartialEq)]
pub struct Page {
    pub links: Vec<Link>,
    pub status: Option<ProjectStatus>,
    /// The project that its JSON names.
    pub name: Option<String>,
    /// Whether it says that it is a page of an index, as a sign-in form does not.
    pub is_marked: bool,
}

#[derive(Debug, PartialEq)]
pub enum Unreadable {
    NoProjectPage,
    TooLarge,
}

/// The links of a page found at `base`, with absolute URLs, if they fit in `room` bytes of memory.
pub fn project(body: &[u8], is_json: bool, base: &Url, room: u64) -> Result<Page, Unreadable> {
    let body = without_bom(body);
    let mut found = Found {
        page: Page::default(),
        room: Some(room),
    };
    let is_page = if is_json {
        read_json(body, base, &mut found).is_ok()
    } else {
        read_html(body, base, &mut found);
        true
    };
    if found.room.is_none() {
        return Err(Unreadable::TooLarge);
    }
    if !is_page {
        return Err(Unreadable::NoProjectPage);
    }
    Ok(found.page)
}

/// The names in the JSON list of an index's projects. None for any other document.
pub fn projects(body: &[u8]) -> Option<Vec<String>> {
    #[derive(serde::Deserialize)]
    struct Document {
        projects: Vec<Project>,
    }
    #[derive(serde::Deserialize)]
    struct Project {
        name: String,
    }
    let Document { projects } = serde_json::from_slice(without_bom(body)).ok()?;
    Some(projects.into_iter().map(|project| project.name).collect())
}

/// The page as far as it has been read. Its links are measured, since a few bytes of a page can stand for a long URL.
struct Found {
    page: Page,
    /// The bytes of memory that are left, or None once they are used up.
    room: Option<u64>,
}

impl Found {
    /// Adds a link, and returns whether there was room. An entry that is left out takes room too, which bounds the time.
    fn add(&mut self, link: Option<Link>) -> bool {
        let text = link.iter().flat_map(|link| {
            let optional = [
                &link.upload_time,
                &link.requires_python,
                &link.metadata,
                &link.yanked,
            ];
            optional
                .into_iter()
                .flatten()
                .chain([&link.filename, &link.url])
                .chain(&link.other_hashes)
                .map(String::len)
        });
        let relayed = link
            .as_ref()
            .and_then(|link| serde_json::to_vec(link.relayed.as_ref()?).ok());
        let relayed = relayed.map_or(0, |json| size_of::<Relayed>() + json.len());
        let size = size_of::<Link>() + text.sum::<usize>() + relayed;
        self.room = self.room.and_then(|room| room.checked_sub(size as u64));
        self.page.links.extend(link);
        self.room.is_some()
    }
}

fn read_json(body: &[u8], base: &Url, found: &mut Found) -> serde_json::Result<()> {
    #[derive(serde::Deserialize)]
    struct Document<'a> {
        #[serde(borrow)]
        files: &'a RawValue,
        name: Option<String>,
        #[serde(borrow, rename = "project-status")]
        status: Option<&'a RawValue>,
    }
    struct Files<'a> {
        base: &'a Url,
        found: &'a mut Found,
    }
    impl<'de> Visitor<'de> for Files<'_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a list of files")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut files: A) -> Result<(), A::Error> {
            while let Some(file) = files.next_element::<&RawValue>()? {
                if !self.found.add(json_entry(file.get(), self.base)) {
                    return Err(A::Error::custom("there is no more room"));
                }
            }
            Ok(())
        }
    }
    let Document {
        files,
        name,
        status,
    } = serde_json::from_slice(body)?;
    let status = status.and_then(|status| serde_json::from_str::<ProjectStatus>(status.get()).ok());
    found.page.status =
        status.and_then(|given| project_status(&given.status, given.reason.as_deref()));
    found.page.name = name;
    found.page.is_marked = true;
    files.deserialize_seq(Files { base, found })
}

fn project_status(status: &str, reason: Option<&str>) -> Option<ProjectStatus> {
    let status = status.trim().to_ascii_lowercase();
    STATUSES.contains(&status.as_str()).then(|| ProjectStatus {
        status,
        reason: reason.and_then(text),
    })
}

/// The well-formed hashes besides SHA-256, as `NAME=HEX`. `digits` gives what the page has under a hash's name.
fn other_hashes<'a>(digits: impl Fn(&str) -> Option<&'a str>) -> impl Iterator<Item = String> {
    OTHER_HASHES.into_iter().filter_map(move |(name, length)| {
        let digits = digits(name).filter(|text| {
            text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
        })?;
        Some(format!("{name}={}", digits.to_ascii_lowercase()))
    })
}

/// The link in one entry of a JSON page's `files`.
fn json_entry(json: &str, base: &Url) -> Option<Link> {
    if json.len() > MAX_JSON_ENTRY {
        return None;
    }
    let file: Value = serde_json::from_str(json).ok()?;
    let flag_or = |value: &Value, text: Option<String>| match value {
        Value::Null | Value::Bool(false) => None,
        _ => Some(text.unwrap_or_default()),
    };
    let metadata = [
        "core-metadata",
        "dist-info-metadata",
        "data-dist-info-metadata",
    ]
    .iter()
    .find_map(|key| file.get(key));
    let metadata = metadata.and_then(|value| {
        let hash = value["sha256"].as_str().and_then(sha256);
        flag_or(value, hash.map(|hash| hash.to_string()))
    });
    let yanked = if file["_yanked-by-view"] == true {
        None
    } else {
        flag_or(&file["yanked"], file["yanked"].as_str().and_then(text))
    };
    let link = locate(file["url"].as_str()?, base)?;
    Some(Link {
        filename: file["filename"]
            .as_str()
            .and_then(text)
            .unwrap_or(link.filename),
        url: link.url,
        sha256: file["hashes"]["sha256"]
            .as_str()
            .and_then(sha256)
            .or(link.sha256),
        size: file["size"].as_u64(),
        upload_time: file["upload-time"].as_str().and_then(time),
        requires_python: file["requires-python"].as_str().and_then(text),
        metadata,
        yanked,
        other_hashes: other_hashes(|name| file["hashes"][name].as_str())
            .chain(link.other_hashes)
            .collect(),
        relayed: file.get("_wheelyard").map(relayed),
        ..Link::default()
    })
}

/// What another Wheelyard says of a file. Each part is read alone, so that facts of another version cannot hide a block.
fn relayed(given: &Value) -> Box<Relayed> {
    let placement = given["placement"].as_str().and_then(Variant::from_words);
    Box::new(Relayed {
        placement: placement.unwrap_or_default().to_string(),
        blocked: given["blocked"]
            .as_str()
            .map(|why| text(why).unwrap_or_else(|| "blocked".to_owned())),
        facts: serde::Deserialize::deserialize(&given["facts"]).ok(),
    })
}

#[derive(Default)]
struct Tag {
    name: Vec<u8>,
    attributes: HashMap<Vec<u8>, Vec<u8>>,
}

impl Tag {
    fn attribute(&self, name: &str) -> Option<&str> {
        let value = self.attributes.get(name.as_bytes())?;
        str::from_utf8(value).ok()
    }
}

/// Start tags with their first attributes. The tokenizer's own tokens would hold any number.
fn start_tags(body: &[u8]) -> impl Iterator<Item = Tag> {
    let mut tag = Tag::default();
    let mut key: Option<Vec<u8>> = None;
    let emitter = CallbackEmitter::new(move |event: CallbackEvent<'_>, _: Span<()>| {
        match event {
            CallbackEvent::OpenStartTag { name } => {
                tag = Tag {
                    name: name.to_vec(),
                    ..Tag::default()
                }
            }
            CallbackEvent::AttributeName { name } => {
                let is_kept =
                    tag.attributes.len() < MAX_ATTRIBUTES && !tag.attributes.contains_key(name);
                key = is_kept.then(|| name.to_vec());
                if is_kept {
                    tag.attributes.insert(name.to_vec(), Vec::new());
                }
            }
            CallbackEvent::AttributeValue { value } => {
                if let Some(key) = key.take() {
                    tag.attributes.insert(key, value.to_vec());
                }
            }
            CallbackEvent::CloseStartTag { .. } => return Some(std::mem::take(&mut tag)),
            _ => {}
        }
        None
    });
    Tokenizer::new_with_emitter(body, emitter).flatten()
}

fn read_html(body: &[u8], page: &Url, found: &mut Found) {
    let mut base = None;
    let mut status = None;
    let mut reason = None;
    // Most indexes that predate the version's tag have this title.
    found.page.is_marked = body
        .windows(10)
        .take(MAX_TEXT)
        .any(|words| words.eq_ignore_ascii_case(b"links for "));
    for tag in start_tags(body) {
        if tag.name == b"meta" {
            let content = tag.attribute("content");
            match tag.attribute("name") {
                Some("pypi:repository-version") => found.page.is_marked = true,
                Some("pypi:project-status") => status = content.and_then(text),
                Some("pypi:project-status-reason") => reason = content.and_then(text),
                _ => {}
            }
        }
        let Some(href) = tag.attribute("href") else {
            continue;
        };
        if tag.name == b"base" {
            base = base.or_else(|| page.join(&text(href)?).ok());
        } else if tag.name == b"a" {
            let link = anchor(&tag, href, base.as_ref().unwrap_or(page));
            if !found.add(link) {
                return;
            }
        }
    }
    found.page.status = status.and_then(|status| project_status(&status, reason.as_deref()));
}

/// The link in one anchor of an HTML page.
fn anchor(tag: &Tag, href: &str, base: &Url) -> Option<Link> {
    let link = locate(href, base)?;
    let metadata = tag
        .attribute("data-core-metadata")
        .or(tag.attribute("data-dist-info-metadata"));
    Some(Link {
        size: tag
            .attribute("data-size")
            .and_then(|size| size.parse().ok()),
        upload_time: tag.attribute("data-upload-time").and_then(time),
        requires_python: tag.attribute("data-requires-python").and_then(text),
        metadata: metadata.and_then(metadata_hash),
        yanked: tag
            .attribute("data-yanked")
            .map(|reason| text(reason).unwrap_or_default()),
        ..link
    })
}

/// The SHA-256 in `data-core-metadata`. It is empty if there is metadata without one, and None if there is no metadata.
fn metadata_hash(value: &str) -> Option<String> {
    if value.eq_ignore_ascii_case("false") {
        return None;
    }
    let hash = value.strip_prefix("sha256=").and_then(sha256);
    Some(hash.map(|hash| hash.to_string()).unwrap_or_default())
}

/// The link that `href` makes. The filename is the URL's last segment, as pip reads it: anchor text is often a path.
pub fn locate(href: &str, base: &Url) -> Option<Link> {
    let mut url = base
        .join(text(href)?.as_str())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let fragment = url.fragment().unwrap_or_default().to_ascii_lowercase();
    let digits = |name: &str| {
        fragment
            .split('&')
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    };
    let hash = digits("sha256").and_then(sha256);
    let other_hashes = other_hashes(digits).collect();
    url.set_fragment(None);
    url.set_username("").and(url.set_password(None)).ok()?;
    let filename = percent_decode_str(url.path_segments()?.next_back()?)
        .decode_utf8()
        .ok()?
        .into_owned();
    Some(Link {
        filename,
        url: url.into(),
        sha256: hash,
        other_hashes,
        ..Link::default()
    })
}

fn text(value: &str) -> Option<String> {
    let value = value.trim();
    if value.is_empty() || value.len() > MAX_TEXT {
        return None;
    }
    Some(value.to_owned())
}

fn sha256(value: &str) -> Option<Sha256> {
    value.to_ascii_lowercase().parse().ok()
}

fn time(value: &str) -> Option<String> {
    value
        .parse::<jiff::Timestamp>()
        .ok()
        .map(|time| format!("{time:.6}"))
}

/// Gives `take` the name of each project on an index's first page, or of each file on a page of files.
pub fn each_name(body: &[u8], mut take: impl FnMut(&str)) {
    if let Some(names) = projects(body) {
        for name in &names {
            take(name);
        }
        return;
    }
    for tag in start_tags(body).filter(|tag| tag.name == b"a") {
        let Some(href) = tag.attribute("href") else {
            continue;
        };
        let path = href.split(['#', '?']).next().unwrap_or_default();
        if let Some(last) = path
            .rsplit('/')
            .find(|segment| !matches!(*segment, "" | "index.html"))
        {
            take(&percent_decode_str(last).decode_utf8_lossy());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::Format;
    use super::super::write;
    use super::*;

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn our_own_pages_read_back(
            sha256 in proptest::option::of(any::<u64>().prop_map(|seed| Sha256::of(seed.to_le_bytes()))),
            metadata in proptest::option::of("([0-9a-f]{64})?"),
            requires_python in proptest::option::of("[<>=!&\"'0-9.]{1,12}"),
            reason in proptest::option::of("[<>&\"'a-z]{1,12}"),
            yanked in proptest::option::of("[<>&\"'a-zé;#]{0,12}"),
        ) {
            let (filename, url) = ("kern-1+cpu.zip".to_owned(), "https://index.test/kern-1%2Bcpu.zip".to_owned());
            let links = [Link { filename, url, sha256, metadata, requires_python, yanked, ..Link::default() }];
            let status = reason.map(|reason| ProjectStatus { status: "archived".to_owned(), reason: Some(reason) });
            for format in [Format::Html, Format::Json] {
                let page = write::project("kern", &links, status.as_ref(), format);
                let read = project(&page, format == Format::Json, &"https://index.test/kern/".parse().unwrap(), 1000);
                prop_assert_eq!(read.map(|page| (page.links, page.status)), Ok((links.to_vec(), status.clone())));
            }
        }
    }
}
