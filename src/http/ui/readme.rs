//! A wheel's description and links, made safe to show.

use std::collections::HashSet;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::packaging::metadata::CoreMetadata;

const MOST_SHOWN_BYTES: usize = 256 << 10;

pub enum Readme {
    /// Sanitised.
    Html(String),
    Text(String),
}

pub fn read(metadata: &CoreMetadata) -> Option<Readme> {
    let text = metadata.description()?;
    let text = &text[..text.floor_char_boundary(MOST_SHOWN_BYTES)];
    if !metadata
        .get("description-content-type")
        .is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/markdown"))
    {
        return Some(Readme::Text(text.to_owned()));
    }
    // An image would be a request to someone else's server, so its description stands in for it.
    let events = Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
        .filter(|event| !matches!(event, Event::Start(Tag::Image { .. }) | Event::End(TagEnd::Image)));
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    let mut sanitiser = ammonia::Builder::default();
    sanitiser
        .rm_tags(["img", "map", "area"])
        .url_schemes(HashSet::from(["http", "https"]))
        .url_relative(ammonia::UrlRelative::Deny);
    Some(Readme::Html(sanitiser.link_rel(Some("nofollow noopener noreferrer")).clean(&html).to_string()))
}

pub fn links(metadata: &CoreMetadata) -> Vec<(String, String)> {
    let web = |(label, url): (&str, &str)| {
        let url = url::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        Some((label.to_owned(), url.into()))
    };
    metadata.links().into_iter().filter_map(web).collect()
}
