//! Another index's project page. An entry that makes no sense is left out, and the rest stands.

use html5gum::{Token, Tokenizer};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use serde_json::value::RawValue;
use url::Url;

use super::Link;

const MAX_TEXT: usize = 4096;

/// The links of a page found at `base`, with absolute URLs. None if it is JSON but no project page.
pub fn project(body: &[u8], is_json: bool, base: &Url) -> Option<Vec<Link>> {
    #[derive(serde::Deserialize)]
    struct Page<'a> {
        #[serde(borrow)]
        files: Vec<&'a RawValue>,
    }
    let body = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body);
    if !is_json {
        return Some(from_html(body, base));
    }
    let page: Page = serde_json::from_slice(body).ok()?;
    Some(page.files.iter().filter_map(|file| from_json(&serde_json::from_str(file.get()).ok()?, base)).collect())
}

fn from_json(file: &Value, base: &Url) -> Option<Link> {
    let flag_or = |value: &Value, text: Option<String>| match value {
        Value::Null | Value::Bool(false) => None,
        _ => Some(text.unwrap_or_default()),
    };
    let metadata =
        ["core-metadata", "dist-info-metadata", "data-dist-info-metadata"].iter().find_map(|key| file.get(key));
    let link = locate(file["url"].as_str()?, base)?;
    Some(Link {
        filename: file["filename"].as_str().and_then(text).unwrap_or(link.filename),
        url: link.url,
        sha256: file["hashes"]["sha256"].as_str().and_then(sha256).or(link.sha256),
        size: file["size"].as_u64(),
        upload_time: file["upload-time"].as_str().and_then(time),
        requires_python: file["requires-python"].as_str().and_then(text),
        metadata: metadata.and_then(|value| flag_or(value, value["sha256"].as_str().and_then(sha256))),
        yanked: flag_or(&file["yanked"], file["yanked"].as_str().and_then(text)),
    })
}

fn from_html(body: &[u8], base: &Url) -> Vec<Link> {
    let mut base = base.clone();
    let mut links = Vec::new();
    for token in Tokenizer::new(body).flatten() {
        let Token::StartTag(tag) = token else { continue };
        let attribute = |name: &str| tag.attributes.get(name.as_bytes()).and_then(|value| str::from_utf8(value).ok());
        let Some(href) = attribute("href") else { continue };
        match tag.name.as_slice() {
            b"base" => base = base.join(href).unwrap_or(base),
            b"a" => links.extend(locate(href, &base).map(|link| {
                let metadata = attribute("data-core-metadata").or(attribute("data-dist-info-metadata"));
                Link {
                    size: attribute("data-size").and_then(|size| size.parse().ok()),
                    upload_time: attribute("data-upload-time").and_then(time),
                    requires_python: attribute("data-requires-python").and_then(text),
                    metadata: (metadata.filter(|value| !value.eq_ignore_ascii_case("false")))
                        .map(|value| value.strip_prefix("sha256=").and_then(sha256).unwrap_or_default()),
                    yanked: attribute("data-yanked").map(|reason| text(reason).unwrap_or_default()),
                    ..link
                }
            })),
            _ => {}
        }
    }
    links
}

/// The filename is the URL's last segment, as pip reads it: anchor text is often a path.
fn locate(href: &str, base: &Url) -> Option<Link> {
    let mut url = base.join(text(href)?.as_str()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let hash =
        url.fragment().and_then(|fragment| fragment.split('&').find_map(|pair| sha256(pair.strip_prefix("sha256=")?)));
    url.set_fragment(None);
    url.set_username("").and(url.set_password(None)).ok()?;
    let filename = percent_decode_str(url.path_segments()?.next_back()?).decode_utf8().ok()?.into_owned();
    Some(Link { filename, url: url.into(), sha256: hash, ..Link::default() })
}

fn text(value: &str) -> Option<String> {
    Some(value.trim()).filter(|value| !value.is_empty() && value.len() <= MAX_TEXT).map(str::to_owned)
}

fn sha256(value: &str) -> Option<String> {
    (value.len() == 64 && value.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| value.to_ascii_lowercase())
}

fn time(value: &str) -> Option<String> {
    value.parse::<jiff::Timestamp>().ok().map(|time| format!("{time:.6}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::simple::{Format, write};

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn our_own_pages_read_back(
            sha256 in proptest::option::of("[0-9a-f]{64}"),
            metadata in proptest::option::of("([0-9a-f]{64})?"),
            requires_python in proptest::option::of("[<>=!&\"'0-9.]{1,12}"),
            yanked in proptest::option::of("[<>&\"'a-zé;#]{0,12}"),
        ) {
            let (filename, url) = ("kern-1+cpu.zip".to_owned(), "https://index.test/kern-1%2Bcpu.zip".to_owned());
            let links = [Link { filename, url, sha256, metadata, requires_python, yanked, ..Link::default() }];
            for format in [Format::Html, Format::Json] {
                let page = write::project("kern", &[], &links, format);
                let read = project(&page, format == Format::Json, &"https://index.test/kern/".parse().unwrap());
                prop_assert_eq!(read.as_deref(), Some(&links[..]));
            }
        }
    }
}
