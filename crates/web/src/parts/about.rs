//! What a file's metadata says, made safe and short enough to show.

use std::borrow::Cow;
use std::collections::HashSet;

use html5gum::{DefaultEmitter, Token, Tokenizer};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use wheel::packaging::metadata::CoreMetadata;
use wheel::packaging::requirement::Requirement;

const MOST_SHOWN_BYTES: usize = 256 << 10;
const LONGEST_LINE: usize = 2048;
const MOST_LINES: usize = 1000;
/// The sanitiser's time and memory grow with each tag times all that is open around it.
const MOST_NESTING_WORK: usize = 4 << 20;
const MOST_LOOKED_UP: usize = 40;
/// Keeps a README's anchors apart from the page's own.
const ANCHOR_PREFIX: &str = "readme-";
const VOID_TAGS: [&[u8]; 7] = [b"br", b"col", b"hr", b"img", b"input", b"source", b"wbr"];

pub enum Readme {
    /// Sanitised.
    Html(String),
    Text(String),
}

pub struct About {
    pub summary: Option<String>,
    pub python: Option<String>,
    pub requirements: Vec<String>,
    /// The first few projects that it needs whatever the extras and the machine.
    pub always_required: Vec<String>,
    pub links: Vec<(String, String)>,
    pub readme: Option<Readme>,
    pub is_readme_cut: bool,
}

impl About {
    /// Parses a file's core metadata, and renders its README. This blocks the thread.
    pub fn read(metadata: &[u8]) -> Self {
        let metadata = CoreMetadata::parse(metadata);
        let web = |(label, url): (&str, &str)| {
            if url.len() > LONGEST_LINE {
                return None;
            }
            let url = url::Url::parse(url).ok()?;
            matches!(url.scheme(), "http" | "https").then(|| (line(label), url.into()))
        };
        let is_markdown = (metadata.get("description-content-type"))
            .is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/markdown"));
        let readme = metadata.description().map(|text| {
            let text = start_of(text, MOST_SHOWN_BYTES);
            if is_markdown && let Some(html) = html_of(text) {
                return Readme::Html(html);
            }
            Readme::Text(text.to_owned())
        });
        Self {
            summary: metadata.get("summary").map(line),
            python: metadata.get("requires-python").map(line),
            requirements: metadata
                .all("requires-dist")
                .take(MOST_LINES)
                .map(line)
                .collect(),
            always_required: metadata
                .all("requires-dist")
                .filter_map(always_required)
                .take(MOST_LOOKED_UP)
                .collect(),
            links: metadata
                .links()
                .into_iter()
                .filter_map(web)
                .take(MOST_LINES)
                .collect(),
            readme,
            is_readme_cut: metadata
                .description()
                .is_some_and(|text| text.len() > MOST_SHOWN_BYTES),
        }
    }
}

fn always_required(requirement: &str) -> Option<String> {
    Some(Requirement::parse(requirement)?.project.to_string())
}

/// Gives each heading the anchor that GitHub would, since a README's own links count on those.
fn with_anchors(mut events: Vec<Event>) -> Vec<Event> {
    let mut words = String::new();
    for event in events.iter_mut().rev() {
        match event {
            Event::End(TagEnd::Heading(_)) => words.clear(),
            Event::Text(text) | Event::Code(text) if words.len() < LONGEST_LINE => {
                words.insert_str(0, text)
            }
            Event::Start(Tag::Heading { id, .. }) => {
                let kept = words
                    .trim()
                    .to_lowercase()
                    .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
                *id = Some(kept.replace(' ', "-").into());
            }
            _ => {}
        }
    }
    events
}

/// Of relative links, only those within the README lead anywhere.
fn own_anchor(url: &str) -> Option<Cow<'_, str>> {
    Some(format!("#{ANCHOR_PREFIX}{}", url.strip_prefix('#')?.to_lowercase()).into())
}

fn start_of(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

fn line(text: &str) -> String {
    start_of(text, LONGEST_LINE).to_owned()
}

fn html_of(text: &str) -> Option<String> {
    // An image would be a request to someone else's server, so its description stands in for it.
    let events = Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
        .filter(|event| {
            !matches!(
                event,
                Event::Start(Tag::Image { .. }) | Event::End(TagEnd::Image)
            )
        });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, with_anchors(events.collect()).into_iter());
    let mut sanitiser = ammonia::Builder::default();
    sanitiser
        .rm_tags(["img", "map", "area"])
        .url_schemes(HashSet::from(["http", "https"]))
        .add_generic_attributes(["id"])
        .id_prefix(Some(ANCHOR_PREFIX))
        .url_relative(ammonia::UrlRelative::Custom(Box::new(own_anchor)));
    sanitiser.link_rel(Some("nofollow noopener noreferrer"));
    is_shallow(&html).then(|| sanitiser.clean(&html).to_string())
}

/// Whether the HTML is nested little enough to be sanitised. A tag counts as open until its own end tag comes in
/// turn, since a parser may open it again for each later one.
fn is_shallow(html: &str) -> bool {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    // Each open tag's name, and the bytes of it and of those around it.
    let mut open = Vec::<(Vec<u8>, usize)>::new();
    let mut work = 0;
    Tokenizer::new_with_emitter(html, emitter)
        .flatten()
        .all(|token| {
            let around = open.last().map_or(0, |(_, bytes)| *bytes);
            match token {
                Token::StartTag(tag) => {
                    let attributes: usize = tag
                        .attributes
                        .iter()
                        .map(|(key, value)| key.len() + value.len())
                        .sum();
                    work += around + tag.attributes.len().pow(2);
                    if !VOID_TAGS.contains(&tag.name.as_slice()) {
                        open.push((
                            tag.name.to_vec(),
                            around + tag.name.len() + attributes + "<></>".len(),
                        ));
                    }
                }
                Token::EndTag(tag) => {
                    work += open
                        .pop_if(|(name, _)| *name == *tag.name)
                        .map_or(around, |_| 0)
                }
                _ => {}
            }
            work <= MOST_NESTING_WORK
        })
}
