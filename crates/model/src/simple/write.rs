//! Our pages, as HTML and as JSON.

use std::fmt::Write as _;
use std::io::Write as _;
use std::{fmt, io};

use serde::Serialize;
use serde_json::json;

use wheel::packaging::version::Version;

use super::{Format, Link, ProjectStatus};
use crate::hash::Sha256;
use crate::release::relayed::Relayed;

const HTML_END: &str = "</body>\n</html>\n";
const API_VERSION: &str = "1.4";
/// The last version in which `size` is optional.
const API_VERSION_WITHOUT_SIZES: &str = "1.0";

#[derive(Serialize)]
struct Meta {
    #[serde(rename = "api-version")]
    api_version: &'static str,
}

#[derive(Serialize)]
struct Hashes<T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<T>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum FlagOr<T> {
    Flag(bool),
    Value(T),
}

/// Only `core-metadata` is written: a hash under the older key crashes pip 22.3 and 23.0.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct JsonFile<'a> {
    filename: &'a str,
    url: &'a str,
    hashes: Hashes<Sha256>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upload_time: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    requires_python: Option<&'a str>,
    core_metadata: FlagOr<Hashes<&'a str>>,
    yanked: FlagOr<&'a str>,
    /// PEP 691 leaves the keys that begin with an underscore to each index.
    #[serde(rename = "_yanked-by-view", skip_serializing_if = "std::ops::Not::not")]
    is_yanked_by_view: bool,
    #[serde(rename = "_wheelyard", skip_serializing_if = "Option::is_none")]
    relayed: Option<&'a Relayed>,
}

fn flag_or<'a, T>(value: &'a Option<String>, wrap: impl Fn(&'a str) -> T) -> FlagOr<T> {
    match value.as_deref() {
        None | Some("") => FlagOr::Flag(value.is_some()),
        Some(text) => FlagOr::Value(wrap(text)),
    }
}

/// A project's page, which is written a few links at a time.
pub struct ProjectPage {
    format: Format,
    /// The text that has not been taken yet.
    text: Vec<u8>,
    has_links: bool,
    /// The list of versions as JSON, without the brackets.
    versions: String,
    /// Where the versions go in the text. Once that part has been taken, they come last.
    versions_at: Option<usize>,
}

// Writing to a Vec or a String cannot fail.
impl ProjectPage {
    pub fn begin(
        name: &str,
        has_all_sizes: bool,
        status: Option<&ProjectStatus>,
        format: Format,
    ) -> Self {
        let api_version = if has_all_sizes {
            API_VERSION
        } else {
            API_VERSION_WITHOUT_SIZES
        };
        let mut text = String::new();
        let mut versions_at = None;
        if format.is_json() {
            let status = status
                .map(|status| format!(r#""project-status":{},"#, json!(status)))
                .unwrap_or_default();
            let _ = write!(
                text,
                r#"{{"meta":{},"name":{}"#,
                json!(Meta { api_version }),
                json!(name)
            );
            versions_at = Some(text.len());
            let _ = write!(text, r#",{status}"files":["#);
        } else {
            text = html_start(&format!("Links for {name}"), api_version, status);
        }
        Self {
            format,
            text: text.into(),
            has_links: false,
            versions: String::new(),
            versions_at,
        }
    }

    pub fn has_links(&self) -> bool {
        self.has_links
    }

    pub fn add_version(&mut self, version: &Version) {
        // A version has nothing to escape.
        let comma = if self.versions.is_empty() { "" } else { "," };
        let _ = write!(self.versions, "{comma}\"{version}\"");
    }

    pub fn add(&mut self, link: &Link) {
        if !self.format.is_json() {
            let _ = anchor(&mut self.text, link);
            return;
        }
        let file = JsonFile {
            filename: &link.filename,
            url: &link.url,
            hashes: Hashes {
                sha256: link.sha256,
            },
            size: link.size,
            upload_time: link.upload_time.as_deref(),
            requires_python: link.requires_python.as_deref(),
            core_metadata: flag_or(&link.metadata, |sha256| Hashes {
                sha256: Some(sha256),
            }),
            yanked: flag_or(&link.yanked, |reason| reason),
            is_yanked_by_view: link.is_yanked_by_view,
            relayed: link
                .relayed
                .as_deref()
                .filter(|_| self.format == Format::Relay),
        };
        if self.has_links {
            self.text.push(b',');
        }
        self.has_links = true;
        let _ = serde_json::to_writer(&mut self.text, &file);
    }

    /// The text since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        self.versions_at = None;
        let room = Vec::with_capacity(self.text.len());
        std::mem::replace(&mut self.text, room)
    }

    /// The rest of the text.
    pub fn end(mut self) -> Vec<u8> {
        let versions = format!(r#","versions":[{}]"#, self.versions);
        match (self.format.is_json(), self.versions_at) {
            (true, Some(at)) => {
                self.text.splice(at..at, versions.bytes());
                self.text.extend(b"]}");
            }
            (true, None) => self.text.extend(format!("]{versions}}}").bytes()),
            _ => self.text.extend(HTML_END.bytes()),
        }
        self.text
    }
}

/// A whole page, without its list of versions.
pub fn project(
    name: &str,
    links: &[Link],
    status: Option<&ProjectStatus>,
    format: Format,
) -> Vec<u8> {
    let mut page = ProjectPage::begin(
        name,
        links.iter().all(|link| link.size.is_some()),
        status,
        format,
    );
    for link in links {
        page.add(link);
    }
    page.end()
}

/// The list of projects. `projects` holds each name as its author spells it, and the link to its page.
pub fn root(projects: &[(String, String)], format: Format) -> Vec<u8> {
    if !format.is_json() {
        let anchors = projects.iter().map(|(name, href)| {
            format!("<a href=\"{}\">{}</a><br>\n", Escaped(href), Escaped(name))
        });
        return [
            html_start("Simple index", API_VERSION, None),
            anchors.collect(),
            HTML_END.to_owned(),
        ]
        .concat()
        .into();
    }
    let projects: Vec<String> = projects
        .iter()
        .map(|(name, _)| json!({ "name": name }).to_string())
        .collect();
    format!(
        r#"{{"meta":{},"projects":[{}]}}"#,
        json!(Meta {
            api_version: API_VERSION
        }),
        projects.join(",")
    )
    .into()
}

fn html_start(title: &str, api_version: &str, status: Option<&ProjectStatus>) -> String {
    let title = Escaped(title);
    let mut metas = String::new();
    if let Some(ProjectStatus { status, reason }) = status {
        let meta = |name, text| {
            format!(
                "<meta name=\"pypi:{name}\" content=\"{}\">\n",
                Escaped(text)
            )
        };
        metas = meta("project-status", status);
        if let Some(reason) = reason {
            metas.push_str(&meta("project-status-reason", reason));
        }
    }
    format!(
        "<!DOCTYPE html>\n<html>\n<head>\n<meta charset=\"utf-8\">\n<meta name=\"pypi:repository-version\" content=\"{api_version}\">\n\
         {metas}<title>{title}</title>\n</head>\n<body>\n<h1>{title}</h1>\n"
    )
}

fn anchor(page: &mut Vec<u8>, link: &Link) -> io::Result<()> {
    write!(page, "<a href=\"{}", Escaped(&link.url))?;
    if let Some(sha256) = &link.sha256 {
        write!(page, "#sha256={sha256}")?;
    }
    page.push(b'"');
    let metadata = link.metadata.as_ref().map(|hash| {
        if hash.is_empty() {
            "true".to_owned()
        } else {
            format!("sha256={hash}")
        }
    });
    for (name, value) in [
        ("requires-python", &link.requires_python),
        ("core-metadata", &metadata),
        ("yanked", &link.yanked),
        // No standard has this one, but uv's --exclude-newer reads it on a --find-links page.
        ("upload-time", &link.upload_time),
    ] {
        if let Some(value) = value {
            write!(page, " data-{name}=\"{}\"", Escaped(value))?;
        }
    }
    writeln!(page, ">{}</a><br>", Escaped(&link.filename))
}

struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0;
        while let Some(at) = rest.find(['&', '<', '>', '"']) {
            f.write_str(&rest[..at])?;
            f.write_str(match rest.as_bytes()[at] {
                b'&' => "&amp;",
                b'<' => "&lt;",
                b'>' => "&gt;",
                _ => "&quot;",
            })?;
            rest = &rest[at + 1..];
        }
        f.write_str(rest)
    }
}
