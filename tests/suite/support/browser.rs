//! Headless Chromium, through WebDriver.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server";

pub struct Browser {
    session: String,
    _driver: Stopper,
    home: TempDir,
}

impl Browser {
    pub fn new(runs_scripts: bool) -> Option<Self> {
        let (home, binary) = (TempDir::new().unwrap(), tool("chromium")?);
        let mut command = clean_command(tool("chromedriver")?);
        let mut driver = Stopper(
            command
                .arg("--port=0")
                .env("HOME", home.path())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        let mut lines = BufReader::new(driver.0.stdout.as_mut().unwrap())
            .lines()
            .map(Result::unwrap);
        let port = lines
            .find_map(|line| {
                Some(
                    line.split_once("successfully on port ")?
                        .1
                        .trim_end_matches('.')
                        .to_owned(),
                )
            })
            .unwrap();
        let mut flags: Vec<&str> = FLAGS.split(' ').collect();
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // Chromium has no sandbox for root.
        flags.extend(
            rustix::process::getuid()
                .is_root()
                .then_some("--no-sandbox"),
        );
        let preferences = json!({ "profile.managed_default_content_settings.javascript": if runs_scripts { 1 } else { 2 }, "download.default_directory": home.path().join("Downloads") });
        let wishes = json!({ "goog:chromeOptions": { "binary": binary, "args": flags, "prefs": preferences }, "timeouts": { "implicit": 30_000 } });
        let sessions = format!("http://127.0.0.1:{port}/session");
        let answer = client()
            .post(&sessions)
            .json(&json!({ "capabilities": { "alwaysMatch": wishes } }))
            .reply()
            .json();
        Some(Self {
            session: format!(
                "{sessions}/{}",
                answer["value"]["sessionId"].as_str().unwrap()
            ),
            _driver: driver,
            home,
        })
    }

    #[track_caller]
    fn post(&self, command: &str, body: Value) -> Value {
        client()
            .post(format!("{}/{command}", self.session))
            .json(&body)
            .reply()
            .json()["value"]
            .take()
    }

    /// Waits for the element. A selector that begins with a slash is XPath, and else CSS.
    #[track_caller]
    fn element(&self, selector: &str) -> String {
        let found = self.post(
            "element",
            json!({ "using": if selector.starts_with('/') { "xpath" } else { "css selector" }, "value": selector }),
        );
        format!(
            "element/{}",
            found
                .as_object()
                .unwrap()
                .values()
                .next()
                .unwrap()
                .as_str()
                .unwrap()
        )
    }

    pub fn open(&self, url: &str) {
        self.post("url", json!({ "url": url }));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.element(selector)), json!({}));
    }

    /// Clicks, and waits until the page has given way to another.
    #[track_caller]
    pub fn follow(&self, selector: &str) {
        let page = self.element("html");
        self.click(selector);
        eventually("another page came", || self.element("html") != page);
    }

    /// Types after what is there.
    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) {
        self.post(
            &format!("{}/value", self.element(&format!("[name={name}]"))),
            json!({ "text": text }),
        );
    }

    /// As `fill`, in place of what is there.
    #[track_caller]
    pub fn refill(&self, name: &str, text: &str) {
        self.post(
            &format!("{}/clear", self.element(&format!("[name={name}]"))),
            json!({}),
        );
        self.fill(name, text);
    }

    /// Follows the link or presses the button with these words, in the page's content.
    #[track_caller]
    pub fn press(&self, words: &str) {
        self.follow(&format!(
            "//main//*[self::a or self::button][starts-with(normalize-space(), '{words}')]"
        ));
    }

    pub fn sign_in(&self, site: &str, user: &str, password: &str) {
        self.open(&format!("{site}/ui/+sign-in"));
        self.fill("user", user);
        self.fill("password", password);
        self.follow("main button");
    }

    /// Gives what the script returns. A page's content policy does not hold for it.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.post("execute/sync", json!({ "script": script, "args": [] }))
    }

    /// Pretends to be a screen of this width, in the light or the dark.
    pub fn use_screen(&self, width: u32, is_dark: bool) {
        let size =
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        let colours = json!({ "features": [{ "name": "prefers-color-scheme", "value": if is_dark { "dark" } else { "light" } }] });
        for (command, params) in [
            ("Emulation.setDeviceMetricsOverride", size),
            ("Emulation.setEmulatedMedia", colours),
        ] {
            self.post(
                "goog/cdp/execute",
                json!({ "cmd": command, "params": params }),
            );
        }
    }

    /// Where it saves what it downloads.
    pub fn downloads(&self) -> PathBuf {
        self.home.path().join("Downloads")
    }

    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        client()
            .get(format!("{}/{}/text", self.session, self.element(selector)))
            .reply()
            .json()["value"]
            .as_str()
            .unwrap()
            .to_owned()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = client().delete(&self.session).send();
    }
}
