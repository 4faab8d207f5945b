//! Random actions by an admin of the sandboxes. None may change any answer of `prod`, which does not include them.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

const STEPS: usize = 70;
/// Hosted in prod, its torch, fetched, seen on a page, only in the upstream's list, and nobody's.
const NAMES: &str = "kern torch numpy scipy pandas fresh";
const PAGES: [&str; 3] = ["prod", "prod/torch2.5/+h100", "prod@paper"];

struct Run {
    app: TestApp,
    dice: Dice,
    /// prod's upstream, and one of the sandboxes' own that has other bytes under the same names.
    upstreams: [Mock; 2],
    intruder: String,
    reader: String,
    downloads: Vec<String>,
    /// The kinds of action that the server has carried out.
    done: BTreeSet<&'static str>,
}

/// `torch` is the library that it holds, if it is torch.
fn wheel(name: &str, version: &str, torch: &str) -> Package {
    match name {
        "torch" => Package::named(&format!("torch-2.5.{version}-py3-none-linux_x86_64.whl"))
            .library("torch/lib/libtorch_cpu.so", torch),
        "kern" => Package::built(&format!("kern-{version}+torch2.5"), "for-torch-2.5.so"),
        _ => Package::pure(&format!("{name}-{version}")),
    }
}

fn true_wheel(name: &str) -> Package {
    wheel(name, "1", "libtorch-2.5.so")
}

fn false_wheel(name: &str, version: &str) -> Package {
    wheel(name, version, "libtorch-2.6.so").rebuilt(2)
}

impl Run {
    fn new() -> Self {
        let upstreams = [Mock::new(), Mock::new()];
        offer_names(&upstreams[0], "", &["numpy", "scipy", "pandas"]);
        for name in ["numpy", "scipy", "pandas"] {
            offer_dated(&upstreams[0], "", name, &[&true_wheel(name)]);
        }
        for name in NAMES.split(' ') {
            offer(
                &upstreams[1],
                "",
                name,
                &[&false_wheel(name, "1"), &false_wheel(name, "2")],
            );
        }
        let app = Setup::new().set("upstream-ttl", "0s").start();
        app.cli(&format!(
            "channel create base --upstream {}",
            upstreams[0].url
        ));
        app.cli("channel create prod --include base --on-mismatch reject");
        app.cli("channel create box1");
        app.cli("channel create box2 --no-claim");
        app.upload("/base/", &true_wheel("torch")).ok();
        app.upload("/prod/", &true_wheel("kern")).ok();
        app.cli("inspect kern==1 --channel prod");
        let downloads = Vec::from(
            ["numpy", "kern", "torch"]
                .map(|name| app.links(&format!("/prod/simple/{name}/")).remove(0)),
        );
        app.get(&downloads[0]).ok();
        eventually("numpy is recorded", || {
            app.cli("list --upstream --channel prod").contains("numpy")
        });
        app.cli("snapshot create paper --channel prod");
        let intruder = app.token("intruder --role admin --channel box*");
        let reader = app.token("reader --role read --channel prod");
        Self {
            app,
            dice: Dice::new(),
            upstreams,
            intruder,
            reader,
            downloads,
            done: BTreeSet::new(),
        }
    }

    /// pandas is left out, so that no page of it has been seen.
    fn answers(&self) -> BTreeMap<String, (u16, String)> {
        let mut paths = self.downloads.clone();
        paths.extend(
            [
                "/prod/simple/",
                "/prod/+links/",
                "/api/v1/files?channel=prod",
                "/api/v1/fetched?channel=prod",
            ]
            .map(String::from),
        );
        for name in NAMES.split(' ').filter(|name| *name != "pandas") {
            paths.extend(PAGES.map(|page| format!("/{page}/simple/{name}/")));
            paths.push(format!("/api/v1/why?channel=prod&project={name}"));
        }
        let answer = |path: String| {
            let reply = self.app.get_as("", &self.reader, &path);
            let body = if path.ends_with(".whl") {
                sha256(&reply.body)
            } else {
                reply.text()
            };
            (path, (reply.status, body))
        };
        paths.into_iter().map(answer).collect()
    }

    fn send(&self, method: Method, route: &str, body: Value) -> Reply {
        self.app
            .anonymous(method, &format!("/api/v1/{route}"))
            .bearer_auth(&self.intruder)
            .json(&body)
            .reply()
    }

    fn settings(&mut self, name: &str) -> Value {
        let upstream = self.dice.pick(&[
            &self.upstreams[0].url,
            &self.upstreams[1].url,
            &self.upstreams[1].url,
        ]);
        self.dice.pick(&[
            json!({ "upstreams": [upstream], "merge": ["*"] }),
            json!({ "upstreams": [format!("own:{name}={upstream}")], "keep_upstream": true }),
            json!({ "no_claim": true }),
            json!({ "no_claim": false }),
            json!({ "reserve": [name], "block": [name], "cooldown": "7d" }),
            json!({ "reserve": [], "block": [], "cooldown": null, "on_conflict": "replace" }),
            json!({ "include": ["base"] }),
            json!({ "include": ["box2"], "public": false }),
        ])
    }

    /// Gives what was tried.
    fn step(&mut self) -> String {
        let channel = self.dice.word("box1 box1 box1 box2 box2 box3 prod");
        let name = self.dice.word(NAMES);
        let version = self.dice.word("1 2");
        let kind = self.dice.word("publish publish publish publish set set set fetch fetch promote change change block snapshot undo create remove");
        let post = |run: &Self, route: &str, body: Value| run.send(Method::POST, route, body);
        let reply = match kind {
            "publish" => self.app.upload_as(
                &self.intruder,
                &format!("/{channel}/"),
                &false_wheel(name, version),
            ),
            "set" => {
                let change = self.settings(name);
                self.send(Method::PATCH, &format!("channels/{channel}"), change)
            }
            "fetch" => {
                let page =
                    self.app
                        .get_as("", &self.intruder, &format!("/{channel}/simple/{name}/"));
                match page
                    .text()
                    .rsplit_once("href=\"../../")
                    .and_then(|(_, rest)| rest.split(['#', '"']).next())
                {
                    Some(url) => self
                        .app
                        .get_as("", &self.intruder, &format!("/{channel}/{url}")),
                    None => page,
                }
            }
            "promote" => post(
                self,
                "promote",
                json!({ "select": [name], "all": true, "from": "box2", "to": channel }),
            ),
            "change" => {
                let action = self
                    .dice
                    .word("yank delete delete undelete purge purge pin");
                post(
                    self,
                    "change",
                    json!({ "action": action, "channel": channel, "select": [name] }),
                )
            }
            "block" => {
                let channels =
                    self.dice
                        .pick(&[json!([channel]), json!(["box*"]), json!(["*"]), json!([])]);
                post(
                    self,
                    "blocks",
                    json!({ "requirements": [format!("{name}==1")], "channels": channels }),
                )
            }
            "snapshot" => post(
                self,
                "snapshots",
                json!({ "channel": channel, "name": name }),
            ),
            "undo" => {
                let events = self.app.get("/api/v1/log?limit=200").json();
                let event = self.dice.pick(events.as_array().unwrap());
                post(self, "undo", json!({ "action": event["serial"] }))
            }
            "create" => post(self, "channels/box3", json!({})),
            _ => {
                post(
                    self,
                    "change",
                    json!({ "action": "delete", "channel": "box3", "select": ["*"] }),
                );
                self.send(Method::DELETE, "channels/box3", Value::Null)
            }
        };
        assert!(reply.status < 500, "{kind}: {}", reply.text());
        if reply.status < 300 {
            self.done.insert(kind);
        }
        format!("{kind} of {name} {version} in {channel}")
    }
}

#[test]
fn no_action_by_a_credential_for_some_channels_changes_an_answer_of_another() {
    let mut run = Run::new();
    let expected = run.answers();
    assert_has(&expected["/prod/torch2.5/+h100/simple/kern/"].1, "kern-1");
    for step in 0..STEPS {
        let tried = run.step();
        for (path, answer) in run.answers() {
            assert_eq!(
                answer, expected[&path],
                "{path} after step {step}, the {tried}"
            );
        }
    }
    assert!(
        run.done.len() >= 4 && run.done.contains("publish"),
        "too few kinds of action were carried out: {:?}",
        run.done
    );
    for home in ["prod", "prod@paper"] {
        run.app
            .get(&run.app.links(&format!("/{home}/simple/pandas/"))[0])
            .has_bytes(&true_wheel("pandas").bytes());
    }
    run.app.upload("/prod/", &wheel("kern", "2", "")).ok();
}
