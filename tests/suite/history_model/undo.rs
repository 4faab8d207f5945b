//! Follows an action by its undo, and that by its own. Each must leave all as it was before what it undoes.

use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::{Value, json};

use super::{CHANNELS, Run};
use crate::support::*;

/// Each view has one build of a filename at most, so between them they show all.
const VIEWS: [&str; 2] = ["cu118", "cu128"];

const PARTS: usize = 4;

/// What can be seen of the files from outside, each fact under a name.
type Facts = BTreeMap<String, String>;

impl Run {
    fn facts(&self) -> Facts {
        let mut facts = Facts::new();
        for channel in CHANNELS {
            for file in self
                .app
                .get(&format!("/api/v1/files?channel={channel}"))
                .json()
                .as_array()
                .unwrap()
            {
                let name = format!(
                    "listed {channel} {} {}",
                    file["placement"], file["filename"]
                );
                facts.insert(
                    name,
                    json!([file["sha256"], file["yank_reason"], file["pinned"]]).to_string(),
                );
            }
            for view in VIEWS {
                let page = self
                    .app
                    .get(&format!("/{channel}/{view}/+links/"))
                    .ok()
                    .text();
                for anchor in page.split("<a ").skip(1) {
                    let (attributes, filename) = anchor
                        .split_once("</a>")
                        .unwrap()
                        .0
                        .rsplit_once('>')
                        .unwrap();
                    facts.insert(
                        format!("page {channel}/{view} {filename}"),
                        attributes.to_owned(),
                    );
                }
            }
        }
        facts
    }

    /// Whether the files that were ever published can be downloaded from nightly. A step looks at a part of them.
    fn downloads(&self, step: usize) -> Vec<(String, u16)> {
        let urls = self.urls.iter().skip(step % PARTS).step_by(PARTS);
        urls.map(|url| {
            (
                url.clone(),
                self.app.request(Method::HEAD, url).reply().status,
            )
        })
        .collect()
    }

    /// `act` makes the action, and gives the server's answer. In the end the action holds.
    pub(super) fn act_and_undo(&mut self, kind: &str, act: impl FnOnce(&Self) -> Reply) {
        let before = self.facts();
        let step = self.moments.len();
        let downloads = self.downloads(step);
        let Some(action) = number_in(act(self)).filter(|_| self.has_grace_period) else {
            return;
        };
        let after = self.facts();
        // A file that these bring in stays as yanked when they are undone, since a lock file may name it by then.
        let adds_files = matches!(kind, "promote" | "rollback");

        let undo = self.undo(action);
        assert_same(
            &before,
            &self.facts(),
            adds_files,
            &format!("the undo of the {kind}"),
        );
        for (earlier, now) in downloads.iter().zip(self.downloads(step)) {
            assert!(
                *earlier == now || (adds_files && now.1 == 200),
                "after the undo of the {kind}: {earlier:?} {now:?}"
            );
        }
        self.record();
        self.undo(undo);
        assert_same(
            &after,
            &self.facts(),
            false,
            &format!("doing the {kind} again"),
        );
    }

    /// Gives the undo's own number.
    fn undo(&mut self, action: i64) -> i64 {
        let report = self.post("undo", json!({ "action": action })).json();
        assert_eq!(report["unchanged"], json!([]));
        for file in report["changed"].as_array().unwrap() {
            self.undone_to
                .insert(file["state"].as_str().unwrap().to_owned());
        }
        report["action"].as_i64().unwrap()
    }
}

/// None if the action was refused, or has no undo.
fn number_in(reply: Reply) -> Option<i64> {
    let report: Value = serde_json::from_slice(&reply.body).ok()?;
    report["action"].as_i64().or(report[0]["action"].as_i64())
}

#[track_caller]
fn assert_same(expected: &Facts, found: &Facts, may_have_more: bool, what: &str) {
    for name in expected.keys().chain(found.keys()) {
        let (expected, found) = (expected.get(name), found.get(name));
        let is_yanked =
            |fact: Option<&String>| fact.is_none_or(|fact| fact.contains("data-yanked"));
        let is_added =
            may_have_more && name.starts_with("page") && is_yanked(expected) && is_yanked(found);
        assert!(
            expected == found || (is_added && found.is_some()),
            "after {what}, {name}: {expected:?} is now {found:?}"
        );
    }
}
