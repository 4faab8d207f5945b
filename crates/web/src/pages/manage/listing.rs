//! What such a page is made of.

use std::sync::Arc;

use askama::Template;

use model::channel::Channel;
use model::refusal::Refusal;
use wheel::packaging::text::quote;

use crate::form::Form;
use crate::parts::snippets::Snippet;
use crate::visit::{Fields, Visit, query_of};

#[derive(Template)]
#[template(path = "listing.html")]
pub struct ListingPage<'a> {
    pub visit: &'a Visit,
    pub listing: Listing,
    pub secrets: Vec<Snippet>,
}

pub struct Listing {
    pub title: &'static str,
    pub about: &'static str,
    /// Groups of rows, each with its heading. An empty one is left out, unless it is the first.
    pub sections: Vec<(&'static str, Vec<Row>)>,
    pub form: Form,
    /// The channel, if this is one of its pages.
    pub channel: Option<Arc<Channel>>,
    /// Where the form is one of several: each one's name and link.
    pub parts: Vec<(String, String)>,
}

pub struct Row {
    pub name: String,
    pub tag: String,
    pub text: String,
    /// Each a word and a link.
    pub actions: Vec<(&'static str, String)>,
}

/// The action that turns the page's form into one that changes this row.
pub fn change_link(name: &str) -> (&'static str, String) {
    ("Change", format!("{}#form", query_of([("change", name)])))
}

/// The name of the row that a posted form changes. None for a form that adds one, whatever the page's address says.
pub fn changed_row<'a>(visit: &'a Visit, form: &Fields) -> Option<&'a str> {
    let adds_a_row = form.all("name").next().is_some();
    if adds_a_row {
        return None;
    }
    visit.query.given("change")
}

pub fn removed_meanwhile(name: &str) -> Refusal {
    Refusal::invalid(format!(
        "Someone has removed {} meanwhile, so nothing was saved.",
        quote(name)
    ))
}

impl Listing {
    pub fn new(title: &'static str, about: &'static str, rows: Vec<Row>, form: Form) -> Self {
        Self {
            title,
            about,
            sections: vec![("On this server", rows)],
            form,
            channel: None,
            parts: Vec::new(),
        }
    }
}
