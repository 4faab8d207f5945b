//! Hundreds of random changes. Every moment must later give exactly the pages that were served then.
//!
//! `undo` follows each action by its undo. `upstreams` mixes in other indexes that change, drop and rebuild their files.

mod undo;
mod upstreams;

use reqwest::Method;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

use crate::support::*;
use upstreams::Upstreams;

const STEPS: usize = 120;
const CHANNELS: [&str; 2] = ["nightly", "stable"];
const PAGES: [&str; 5] = [
    "simple/",
    "simple/kern/",
    "simple/reef/",
    "cu118/simple/kern/",
    "+links/",
];
/// No number of these makes a grace period, so no page changes by itself while it is recorded.
const LEAP: i64 = 7 * 60 * 60;

/// By channel and page. None where there is no such project.
type Pages = BTreeMap<(&'static str, &'static str), Option<String>>;

struct Moment {
    when: String,
    pages: Pages,
    /// Each channel's own listed files.
    files: [Value; 2],
}

struct Run {
    app: TestApp,
    dice: Dice,
    upstreams: Upstreams,
    /// The URL that each published file has in nightly, or would have.
    urls: BTreeSet<String>,
    /// Without one, nothing that leaves nightly can come back.
    has_grace_period: bool,
    /// The states that undoing has put files back into.
    undone_to: BTreeSet<String>,
    leaps: i64,
    moments: Vec<Moment>,
    /// Each with its channel, and the moment that was recorded just before it was made.
    snapshots: Vec<(&'static str, String, usize)>,
    /// How often each kind of step has changed something.
    effects: BTreeMap<&'static str, usize>,
}

fn pages(app: &TestApp, when: &str) -> Pages {
    let each = CHANNELS
        .into_iter()
        .flat_map(|channel| PAGES.map(|page| (channel, page)));
    each.map(|(channel, page)| {
        (
            (channel, page),
            page_of(app, &format!("/{channel}{when}/{page}")),
        )
    })
    .collect()
}

fn page_of(app: &TestApp, path: &str) -> Option<String> {
    let reply = app.json_page(path);
    // The list of projects also has the upstream's project while a file of it is kept. `upstreams` checks its past.
    let without_upstream = |page: String| {
        page.replace(r#"{"name":"dep"},"#, "")
            .replace(r#"{"name":"dep"}"#, "")
    };
    (reply.status != 404).then(|| without_upstream(reply.ok().text()))
}

fn own_files(app: &TestApp, channel: &str) -> Value {
    let files = app.get(&format!("/api/v1/files?channel={channel}")).json();
    let facts = |file: &Value| {
        json!([
            file["filename"],
            file["placement"],
            file["sha256"],
            file["yank_reason"],
            file["uploaded_at"]
        ])
    };
    files.as_array().unwrap().iter().map(facts).collect()
}

impl Run {
    fn post(&self, route: &str, body: Value) -> Reply {
        let reply = self
            .app
            .request(Method::POST, &format!("/api/v1/{route}"))
            .json(&body)
            .reply();
        assert!(reply.status < 500, "{route} {body}: {}", reply.text());
        reply
    }

    fn set(&self, channel: &str, change: Value) {
        self.app
            .request(Method::PATCH, &format!("/api/v1/channels/{channel}"))
            .json(&change)
            .reply()
            .ok();
    }

    fn serial(&self) -> Value {
        self.app.get("/api/v1/log?limit=1").json()[0]["serial"].take()
    }

    /// Retention and collection run by themselves, so it tries until nothing has happened meanwhile.
    fn record(&mut self) {
        loop {
            let (serial, when) = (self.serial(), self.app.now());
            // This waits for any change that began before that moment.
            self.app.get(&format!("/nightly@{when}/")).ok();
            let (pages, files) = (
                pages(&self.app, ""),
                CHANNELS.map(|channel| own_files(&self.app, channel)),
            );
            if self.serial() == serial {
                return self.moments.push(Moment { when, pages, files });
            }
        }
    }

    fn publish(&mut self, path: &str, release: &str, build: usize) {
        let wheel = Package::named(&format!("{release}-py3-none-linux_x86_64.whl")).rebuilt(build);
        self.urls.insert(wheel.path_in("nightly"));
        assert!(self.app.upload(path, &wheel).status < 500);
    }

    fn change(&mut self, action: &str, channel: &str, select: &str) {
        let reason = format!("step {}", self.moments.len());
        let request =
            json!({ "action": action, "channel": channel, "select": [select], "reason": reason });
        self.act_and_undo(action, |run| run.post("change", request));
    }

    fn prune(&mut self, channel: &str) {
        self.act_and_undo("prune", |run| {
            run.set(channel, json!({ "keep_last": 1 }));
            let reply = run.post("prune", json!({ "channel": channel })).ok();
            run.set(channel, json!({ "keep_last": null }));
            reply
        });
    }

    /// To the moment that was recorded `back` before the last.
    fn roll_back(&mut self, channel: &str, back: usize) {
        let number = self.moments.len().saturating_sub(1 + back);
        let before = own_files(&self.app, channel);
        self.act_and_undo("rollback", |run| {
            let then = &run.moments[number];
            let reply = run.post("rollback", json!({ "channel": channel, "to": then.when }));
            let without_times = |files: &Value| -> Vec<Value> {
                files
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|file| file.as_array().unwrap()[..4].into())
                    .collect()
            };
            let expected = if reply.status == 410 {
                &before
            } else {
                &then.files[usize::from(channel == "stable")]
            };
            assert!(matches!(reply.status, 200 | 410), "{}", reply.text());
            assert_eq!(
                without_times(&own_files(&run.app, channel)),
                without_times(expected),
                "moment {number}"
            );
            reply
        });
    }

    /// Leaves files that are pruned, pinned, yanked, replaced, deleted and rolled back, and acts on all of them at once.
    fn begin_with_every_state(&mut self) {
        for release in ["kern-1", "kern-2", "kern-3"] {
            self.publish("/nightly/", release, 1);
        }
        self.change("pin", "nightly", "kern==2");
        self.prune("nightly");
        self.change("yank", "nightly", "kern==2");
        self.publish("/nightly/", "kern-3", 2);
        self.publish("/nightly/", "kern-4", 1);
        self.change("delete", "nightly", "kern==4");
        self.record();
        self.publish("/nightly/", "kern-5", 1);
        self.roll_back("nightly", 0);
        for action in ["delete", "undelete", "unyank", "unpin"] {
            self.change(action, "nightly", "kern");
        }
        let states = Vec::from_iter(self.undone_to.iter().map(String::as_str));
        assert_eq!(
            states,
            ["deleted", "listed", "pruned", "replaced", "reverted"]
        );
        self.act_and_undo("promote", |run| {
            run.post(
                "promote",
                json!({ "select": ["kern==3"], "from": "nightly", "to": "stable" }),
            )
        });
        self.change("purge", "nightly", "kern==2");
        self.record();
    }

    fn step(&mut self) -> &'static str {
        let channel = self.dice.word("nightly nightly stable");
        let project = self.dice.word("kern kern reef");
        let version = self.dice.word("1 2 3 4 5");
        let select = format!("{project}=={version}");
        let kind = self.dice.word(
            "publish publish publish publish publish publish publish publish promote promote yank unyank delete undelete \
             purge pin unpin unpin prune prune snapshot snapshot rollback rollback rollback leap leap settings",
        );
        match kind {
            "publish" => {
                let (label, view) = self.dice.pick(&[
                    ("", ""),
                    ("", "cu118/"),
                    ("", "cu128/"),
                    ("+cu118", ""),
                    ("+cu128", ""),
                ]);
                let build = self.dice.pick(&[1, 1, 2, 3]);
                self.publish(
                    &format!("/{channel}/{view}"),
                    &format!("{project}-{version}{label}"),
                    build,
                );
            }
            "promote" => {
                let back = self.dice.pick(&[0, 0, 3, 20]);
                let then = self.moments.iter().rev().nth(back).filter(|_| back > 0);
                let from = then.map_or("nightly".to_owned(), |moment| {
                    format!("nightly@{}", moment.when)
                });
                self.act_and_undo(kind, |run| {
                    run.post(
                        "promote",
                        json!({ "select": [select], "from": from, "to": "stable" }),
                    )
                });
            }
            "prune" => self.prune(channel),
            "snapshot" => {
                let name = format!("s{}", self.moments.len());
                self.upstreams.make_snapshot(&self.app, channel, &name);
                self.snapshots.push((channel, name, self.moments.len() - 1));
            }
            "rollback" => {
                let back = self.dice.pick(&[1, 2, 5, 15, 60]);
                self.roll_back(channel, back);
            }
            "leap" => {
                self.leaps += 1;
                self.app.set_clock(self.leaps * LEAP);
            }
            "settings" => {
                let include = self.dice.pick(&[&["stable"][..], &[]]);
                let period = self.dice.word("1d 1d 2d 2d 0s");
                self.has_grace_period = period != "0s";
                self.set(
                    "nightly",
                    json!({ "include": include, "keep_history": period }),
                );
            }
            action => {
                let select = self.dice.pick(&[&*select, &*select, project]);
                self.change(action, channel, select);
            }
        }
        kind
    }

    fn check(&self, app: &TestApp) {
        for (number, moment) in self.moments.iter().enumerate() {
            let when = format!("@{}", moment.when);
            assert_eq!(pages(app, &when), moment.pages, "moment {number}");
            assert_eq!(
                CHANNELS.map(|channel| own_files(app, &format!("{channel}{when}"))),
                moment.files,
                "moment {number}"
            );
        }
        for (channel, name, number) in &self.snapshots {
            for page in PAGES {
                let path = format!("/{channel}@{name}/{page}");
                assert_eq!(
                    page_of(app, &path),
                    self.moments[*number].pages[&(*channel, page)],
                    "{path}"
                );
            }
            let page = format!("/{channel}@{name}/simple/kern/");
            // Whether the project should have a page was checked above.
            if page_of(app, &page).is_none() {
                continue;
            }
            for link in app.links(&page) {
                match app.get(&link) {
                    reply if reply.status == 410 => drop(reply.is(410, "has been deleted since")),
                    reply => assert_has(&link, &sha256(&reply.ok().body)[..16]),
                }
            }
        }
    }
}

#[test]
#[cfg_attr(not(debug_assertions), ignore)]
fn every_moment_gives_its_recorded_pages_also_after_a_restore() {
    let setup = Setup::new()
        .with_clock()
        .set("grace-period", "1d")
        .set("job-interval", "500ms");
    let app = Upstreams::limiting(setup).start();
    app.cli("channel create stable --on-conflict replace");
    app.cli("channel create nightly --on-conflict replace");
    let mut run = Run {
        upstreams: Upstreams::of(&app),
        app,
        dice: Dice::new(),
        urls: BTreeSet::new(),
        has_grace_period: true,
        undone_to: BTreeSet::new(),
        leaps: 0,
        moments: Vec::new(),
        snapshots: Vec::new(),
        effects: BTreeMap::new(),
    };
    run.record();
    run.begin_with_every_state();
    for _ in 0..STEPS {
        run.upstreams.step(&run.app, &mut run.dice);
        run.upstreams.step(&run.app, &mut run.dice);
        let before = run.moments.len() - 1;
        let kind = run.step();
        run.record();
        let has_changed = run.moments[before].pages != run.moments.last().unwrap().pages;
        *run.effects.entry(kind).or_default() += usize::from(has_changed);
    }
    let effective = run.effects.values().filter(|times| **times > 0).count();
    assert!(
        effective >= 6,
        "too few kinds of step changed a page: {:?}",
        run.effects
    );
    // A deletion that outlasts the longest grace period, so that every seed has a file whose bytes are gone.
    run.publish("/nightly/", "kern-9", 1);
    run.record();
    run.change("delete", "nightly", "kern==9");
    run.leaps += 2 * DAY / LEAP + 1;
    run.app.set_clock(run.leaps * LEAP);
    eventually("a file has expired", || run.app.log().contains(" expire "));
    run.record();
    run.check(&run.app);
    run.upstreams.vanish();
    run.upstreams.check_kept(&run.app);

    let copy = run.app.path("copy");
    run.app.cli("backup copy");
    let restored = Upstreams::limiting(Setup::new())
        .with_clock()
        .set("grace-period", "1d");
    restored.set_clock(run.leaps * LEAP);
    restored.run(&format!("restore {}", text(&copy))).ok();
    let restored = restored.start();
    run.check(&restored);
    run.upstreams.check_kept(&restored);
    restored.cli("verify --deep");
}
