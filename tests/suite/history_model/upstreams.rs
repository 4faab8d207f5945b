//! Upstreams that add, drop and rebuild files, behind a cache that holds two of those.
//!
//! No URL may ever give other bytes than its page promised. What is pinned or in a snapshot must outlast everything.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::Method;
use serde_json::json;

use crate::support::*;

const FILE_BYTES: usize = 20_000;

/// A file on one of our pages.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug)]
struct Link {
    filename: String,
    sha256: String,
}

pub struct Upstreams {
    /// The first gives upload times, and the second does not. `stable` has one of them at a time.
    mocks: [Mock; 2],
    in_use: usize,
    /// For each mock, the build that it has of each version.
    builds: [BTreeMap<&'static str, usize>; 2],
    /// By channel.
    fetched: BTreeSet<(String, Link)>,
    /// What must stay on a page: by `CHANNEL` for a pin, and by `CHANNEL@SNAPSHOT`. Of the builds of one name that have
    /// all left their upstream, a page may list any.
    kept: BTreeSet<(String, Link)>,
    /// The URLs that must go on working, each with its hash.
    kept_urls: BTreeMap<String, String>,
    snapshots: Vec<String>,
    /// Each URL that a page has had, with the hash that it gave.
    urls: BTreeMap<String, String>,
}

/// Each with its URL, and whether it is yanked.
fn links(app: &TestApp, home: &str) -> Vec<(Link, String, bool)> {
    let reply = app.json_page(&format!("/{home}/simple/dep/"));
    if reply.status == 404 {
        return Vec::new();
    }
    let mut links = Vec::new();
    for file in reply.json()["files"].as_array().unwrap() {
        let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        let link = Link {
            filename: text(&file["filename"]),
            sha256: text(&file["hashes"]["sha256"]),
        };
        let url = text(&file["url"]).replace("../../", &format!("/{home}/"));
        links.push((
            link,
            url,
            file["yanked"].is_string() || file["yanked"] == true,
        ));
    }
    links
}

impl Upstreams {
    pub fn limiting(setup: Setup) -> Setup {
        setup
            .set("upstream-ttl", "0s")
            .set("upstream-cache-size", "50KiB")
    }

    pub fn of(app: &TestApp) -> Self {
        let this = Self {
            mocks: [Mock::new(), Mock::new()],
            in_use: 0,
            builds: [
                BTreeMap::from([("1", 1), ("2", 1)]),
                BTreeMap::from([("1", 1), ("2", 2)]),
            ],
            fetched: BTreeSet::new(),
            kept: BTreeSet::new(),
            kept_urls: BTreeMap::new(),
            snapshots: Vec::new(),
            urls: BTreeMap::new(),
        };
        this.publish(0);
        this.publish(1);
        this.connect(app);
        this
    }

    fn connect(&self, app: &TestApp) {
        let change = json!({ "upstreams": [format!("dep={}", self.mocks[self.in_use].url)] });
        app.request(Method::PATCH, "/api/v1/channels/stable")
            .json(&change)
            .reply()
            .ok();
    }

    /// Makes a mock serve its builds, and nothing else.
    fn publish(&self, which: usize) {
        // Hex digits pack to half their size.
        let padding: String = (0..2 * FILE_BYTES / 64)
            .map(|line| sha256(&line.to_le_bytes()))
            .collect();
        let build = |(version, number)| {
            Package::pure(&format!("dep-{version}"))
                .member("padding", &*padding)
                .rebuilt(number)
        };
        let wheels: Vec<Package> = self.builds[which].clone().into_iter().map(build).collect();
        self.mocks[which].forget("/");
        let offer = if which == 0 { offer_dated } else { offer };
        offer(&self.mocks[which], "", "dep", &Vec::from_iter(&wheels));
    }

    pub fn step(&mut self, app: &TestApp, dice: &mut Dice) {
        let version = dice.word("1 2 3 4 5 6");
        let kind = dice.word(
            "build build build drop fetch fetch fetch fetch fetch then then old-url pin switch",
        );
        match kind {
            "build" => {
                self.builds[self.in_use].insert(version, dice.pick(&[1, 2, 3]));
                self.publish(self.in_use);
            }
            "drop" => {
                self.builds[self.in_use].remove(version);
                self.publish(self.in_use);
            }
            "switch" if version <= "2" => {
                self.in_use = 1 - self.in_use;
                self.connect(app);
            }
            "then" if !self.snapshots.is_empty() => {
                let home = dice.pick(&self.snapshots);
                self.fetch(app, &home, dice);
            }
            "old-url" if !self.urls.is_empty() => {
                let (url, hash) = dice.pick(&Vec::from_iter(self.urls.clone()));
                self.download(app, &url, &hash);
            }
            "pin" if version <= "2" => {
                if let Some((link, url, is_yanked)) = self.fetch(app, "stable", dice)
                    && !is_yanked
                {
                    app.cli(&format!("pin {} --channel stable", link.filename));
                    self.keep("stable", link, url, is_yanked);
                }
            }
            _ => _ = self.fetch(app, dice.word("stable stable nightly"), dice),
        }
        println!(
            "{kind}: upstream {} has {:?}",
            self.in_use, self.builds[self.in_use]
        );
        self.check_today(app);
    }

    /// Whether the file came. It may be neither stored nor at its upstream any more.
    fn download(&self, app: &TestApp, url: &str, hash: &str) -> bool {
        // A response is cut short if the upstream turns out to send other bytes.
        let Ok(reply) = app.request(Method::GET, url).try_reply() else {
            return false;
        };
        if reply.status != 200 {
            assert!(
                matches!(reply.status, 404 | 410 | 502),
                "{url}: {}",
                reply.text()
            );
            return false;
        }
        assert_eq!(sha256(&reply.body), hash, "{url}");
        true
    }

    /// Downloads some file of a page.
    fn fetch(
        &mut self,
        app: &TestApp,
        home: &str,
        dice: &mut Dice,
    ) -> Option<(Link, String, bool)> {
        let links = Some(links(app, home)).filter(|links| !links.is_empty())?;
        let (link, url, is_yanked) = dice.pick(&links);
        self.urls.insert(url.clone(), link.sha256.clone());
        if !self.download(app, &url, &link.sha256) {
            return None;
        }
        println!("{home} fetched {link:?}");
        if home.contains('@') {
            self.keep(home, link.clone(), url.clone(), is_yanked);
        } else {
            self.fetched.insert((home.to_owned(), link.clone()));
        }
        Some((link, url, is_yanked))
    }

    fn keep(&mut self, home: &str, link: Link, url: String, is_yanked: bool) {
        self.kept_urls.insert(url, link.sha256.clone());
        if !is_yanked {
            self.kept.insert((home.to_owned(), link));
        }
    }

    /// Resolvers are offered just the names that the upstream has.
    fn check_today(&self, app: &TestApp) {
        let page = links(app, "stable");
        let offered: Vec<&str> = page
            .iter()
            .filter(|(.., is_yanked)| !is_yanked)
            .map(|(link, ..)| &*link.filename)
            .collect();
        let expected: Vec<String> = self.builds[self.in_use]
            .keys()
            .map(|version| format!("dep-{version}-py3-none-any.whl"))
            .collect();
        assert_eq!(offered, expected);
    }

    pub fn make_snapshot(&mut self, app: &TestApp, channel: &str, name: &str) {
        let page = links(app, channel);
        let request = json!({ "channel": channel, "name": name });
        let not_kept = app
            .request(Method::POST, "/api/v1/snapshots")
            .json(&request)
            .reply()
            .json()["not_kept"]
            .to_string();
        let home = format!("{channel}@{name}");
        println!("{home} is made, without {not_kept}");
        for (link, url, is_yanked) in page {
            if self.fetched.contains(&(channel.to_owned(), link.clone()))
                && !not_kept.contains(&link.filename)
            {
                self.keep(&home, link, url.replacen(channel, &home, 1), is_yanked);
            }
        }
        self.snapshots.push(home);
    }

    pub fn vanish(&self) {
        self.mocks.iter().for_each(|mock| mock.forget("/"));
    }

    pub fn check_kept(&self, app: &TestApp) {
        assert!(
            self.kept_urls.len() >= 5,
            "too little was kept to show anything"
        );
        for (url, hash) in &self.kept_urls {
            assert_eq!(&sha256(&app.get(url).ok().body), hash, "{url}");
        }
        for (home, kept) in &self.kept {
            let page = links(app, home);
            let found = page.iter().find(|(link, ..)| link == kept);
            let (_, url, _) = found.unwrap_or_else(|| panic!("{home} has lost {kept:?}: {page:?}"));
            assert_eq!(sha256(&app.get(url).ok().body), kept.sha256, "{url}");
        }
    }
}
