//! Another index's project page. An entry that makes no sense is left out, and the rest stands.

use std::collections::HashMap;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};
use percent_encoding::percent_decode_str;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use url::Url;

use super::{Link, ProjectStatus};
use crate::hash::Sha256;

const MAX_TEXT: usize = 4096;
const MAX_JSON_ENTRY: usize = 16 * MAX_TEXT;
const MAX_ATTRIBUTES: usize = 64;

/// Those that pip checks besides SHA-256, with the number of their digits.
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
    let body = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body);
    let mut found = Found {
        page: Page::default(),
        room: Some(room),
    };
    let mut is_page = true;
    match is_json {
        true => is_page = read_json(body, base, &mut found).is_ok(),
        false => read_html(body, base, &mut found),
    }
    found.room.ok_or(Unreadable::TooLarge)?;
    if is_page {
        Ok(found.page)
    } else {
        Err(Unreadable::NoProjectPage)
    }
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
    let Document { projects } =
        serde_json::from_slice(body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body)).ok()?;
    Some(projects.into_iter().map(|project| project.name).collect())
}

/// A few bytes of a page can stand for a long URL, so its size does not bound that of its links.
struct Found {
    page: Page,
    /// None once it is used up.
    room: Option<u64>,
}

impl Found {
    /// An entry that is left out takes room too, which bounds the time. False once there is no more.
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
        let size = size_of::<Link>() + text.sum::<usize>();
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
    struct Files<'a>(&'a Url, &'a mut Found);
    impl<'de> Visitor<'de> for Files<'_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a list of files")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut files: A) -> Result<(), A::Error> {
            while let Some(file) = files.next_element::<&RawValue>()? {
                let file = (file.get().len() <= MAX_JSON_ENTRY)
                    .then(|| serde_json::from_str(file.get()).ok());
                if !self
                    .1
                    .add(file.flatten().and_then(|file| from_json(&file, self.0)))
                {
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
    (found.page.name, found.page.is_marked) = (name, true);
    files.deserialize_seq(Files(base, found))
}

fn project_status(status: &str, reason: Option<&str>) -> Option<ProjectStatus> {
    let status = status.trim().to_ascii_lowercase();
    STATUSES.contains(&status.as_str()).then(|| ProjectStatus {
        status,
        reason: reason.and_then(text),
    })
}

/// `digits` gives what the page has under a hash's name.
fn other_hashes<'a>(digits: impl Fn(&str) -> Option<&'a str>) -> impl Iterator<Item = String> {
    OTHER_HASHES.into_iter().filter_map(move |(name, length)| {
        let digits = digits(name).filter(|text| {
            text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
        })?;
        Some(format!("{name}={}", digits.to_ascii_lowercase()))
    })
}

fn from_json(file: &Value, base: &Url) -> Option<Link> {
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
        metadata: metadata.and_then(|value| {
            flag_or(
                value,
                value["sha256"]
                    .as_str()
                    .and_then(sha256)
                    .map(|hash| hash.to_string()),
            )
        }),
        yanked: flag_or(&file["yanked"], file["yanked"].as_str().and_then(text))
            .filter(|_| file["_yanked-by-view"] != true),
        other_hashes: other_hashes(|name| file["hashes"][name].as_str())
            .chain(link.other_hashes)
            .collect(),
        ..Link::default()
    })
}

#[derive(Default)]
struct Tag {
    name: Vec<u8>,
    attributes: HashMap<Vec<u8>, Vec<u8>>,
}

/// Start tags with their first attributes. The tokenizer's own tokens would hold any number.
fn start_tags(body: &[u8]) -> impl Iterator<Item = Tag> {
    let (mut tag, mut key) = (Tag::default(), None);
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
                tag.attributes
                    .extend(key.clone().map(|key| (key, Vec::new())));
            }
            CallbackEvent::AttributeValue { value } => tag
                .attributes
                .extend(key.take().map(|key| (key, value.to_vec()))),
            CallbackEvent::CloseStartTag { .. } => return Some(std::mem::take(&mut tag)),
            _ => {}
        }
        None
    });
    Tokenizer::new_with_emitter(body, emitter).flatten()
}

fn read_html(body: &[u8], page: &Url, found: &mut Found) {
    let (mut base, mut status, mut reason) = (None, None, None);
    // Most indexes that predate the version's tag have this title.
    found.page.is_marked = body
        .windows(10)
        .take(MAX_TEXT)
        .any(|words| words.eq_ignore_ascii_case(b"links for "));
    for tag in start_tags(body) {
        let attribute = |name: &str| {
            tag.attributes
                .get(name.as_bytes())
                .and_then(|value| str::from_utf8(value).ok())
        };
        match attribute("name").filter(|_| tag.name == b"meta") {
            Some("pypi:repository-version") => found.page.is_marked = true,
            Some("pypi:project-status") => status = attribute("content").and_then(text),
            Some("pypi:project-status-reason") => reason = attribute("content").and_then(text),
            _ => {}
        }
        let Some(href) = attribute("href") else {
            continue;
        };
        if tag.name == b"base" {
            base = base.or_else(|| page.join(&text(href)?).ok());
        } else if tag.name == b"a" {
            let metadata = attribute("data-core-metadata").or(attribute("data-dist-info-metadata"));
            let link = locate(href, base.as_ref().unwrap_or(page)).map(|link| Link {
                size: attribute("data-size").and_then(|size| size.parse().ok()),
                upload_time: attribute("data-upload-time").and_then(time),
                requires_python: attribute("data-requires-python").and_then(text),
                metadata: (metadata.filter(|value| !value.eq_ignore_ascii_case("false"))).map(
                    |value| {
                        value
                            .strip_prefix("sha256=")
                            .and_then(sha256)
                            .map(|hash| hash.to_string())
                            .unwrap_or_default()
                    },
                ),
                yanked: attribute("data-yanked").map(|reason| text(reason).unwrap_or_default()),
                ..link
            });
            if !found.add(link) {
                return;
            }
        }
    }
    found.page.status = status.and_then(|status| project_status(&status, reason.as_deref()));
}

/// The filename is the URL's last segment, as pip reads it: anchor text is often a path.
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
    let (hash, other_hashes) = (
        digits("sha256").and_then(sha256),
        other_hashes(digits).collect(),
    );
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
    Some(value.trim())
        .filter(|value| !value.is_empty() && value.len() <= MAX_TEXT)
        .map(str::to_owned)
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
        return names.iter().for_each(|name| take(name));
    }
    for tag in start_tags(body).filter(|tag| tag.name == b"a") {
        let Some(href) = tag
            .attributes
            .get(&b"href"[..])
            .and_then(|href| str::from_utf8(href).ok())
        else {
            continue;
        };
        let path = href.split(['#', '?']).next().unwrap_or_default();
        if let Some(last) = path
            .rsplit('/')
            .find(|segment| !matches!(*segment, "" | "index.html"))
        {
            take(&percent_encoding::percent_decode_str(last).decode_utf8_lossy());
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
