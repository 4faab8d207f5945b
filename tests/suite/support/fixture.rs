//! Data that released binaries made, and the answers that they gave. `tests/fixtures/make` makes them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::*;

/// In order. Their number is the present format.
pub fn migrations() -> Vec<PathBuf> {
    files_below(&Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations"))
}

#[derive(Clone)]
pub struct Fixture {
    pub format: usize,
    pub folder: PathBuf,
}

impl Fixture {
    /// Oldest first.
    pub fn all() -> Vec<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
        let mut all = Vec::new();
        for entry in fs::read_dir(root).unwrap().map(Result::unwrap) {
            if let Some(format) = entry.file_name().to_str().unwrap().strip_prefix("format-") {
                all.push(Self {
                    format: format.parse().unwrap(),
                    folder: entry.path(),
                });
            }
        }
        all.sort_by_key(|fixture| fixture.format);
        assert_eq!(all[0].format, 1);
        all
    }

    /// Those that this binary has to migrate.
    pub fn outdated() -> Vec<Self> {
        let outdated: Vec<Self> = Self::all()
            .into_iter()
            .filter(|old| old.format < migrations().len())
            .collect();
        assert!(
            !outdated.is_empty(),
            "no fixture is older than the present format"
        );
        outdated
    }

    pub fn data_folder(&self) -> Site {
        let site = Site::new(self, "sqlite", Setup::embedded());
        site.unpack("sqlite", "data");
        site
    }

    /// With its storage in a bucket. None without those servers.
    pub fn postgres(&self) -> Option<Site> {
        let site = Site::new(self, "postgres", Setup::shared()?);
        site.unpack("postgres", "data");
        sql(
            &site.database_url(),
            &fs::read_to_string(self.folder.join("postgres.sql")).unwrap(),
        );
        site.bucket.as_ref()?.fill_from(&site.path("data/storage"));
        fs::remove_dir_all(site.path("data/storage")).unwrap();
        Some(site)
    }

    /// Whichever of those two this run of the suite is for.
    pub fn live(&self) -> Site {
        if std::env::var_os("TEST_SHARED_STORE").is_some() {
            self.postgres().unwrap()
        } else {
            self.data_folder()
        }
    }

    /// An empty store, beside the folder `backup` that is yet to be restored.
    pub fn backup(&self) -> Site {
        let site = Site {
            is_original: false,
            ..Site::new(self, "sqlite", Setup::new())
        };
        site.unpack("backup", "backup");
        site
    }
}

/// A copy of a fixture, with the settings that it was made with.
pub struct Site {
    pub setup: Setup,
    fixture: Fixture,
    /// Which of the fixture's two servers it is a copy of.
    server: &'static str,
    made_at: i64,
    answers: Vec<Recorded>,
    /// False if it comes from a backup, which leaves some things out.
    is_original: bool,
    /// Whether the server's clock shows the day on which the fixture was made.
    is_same_day: bool,
    /// Gets every request that is meant for the fixture's upstreams, issuer or hooks.
    proxy: Mock,
}

impl std::ops::Deref for Site {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}

fn now() -> i64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
        .try_into()
        .unwrap()
}

impl Site {
    fn new(fixture: &Fixture, server: &'static str, setup: Setup) -> Self {
        let recording = fs::read_to_string(fixture.folder.join(format!("{server}.jsonl"))).unwrap();
        let (head, answers) = recording.split_once('\n').unwrap();
        let made_at = serde_json::from_str::<Value>(head).unwrap()["made_at"]
            .as_i64()
            .unwrap();
        let answers = answers
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();

        let proxy = Mock::new();
        let setup = setup
            .set("watch", "/proc/self/cwd/watched=shelf")
            .set("grace-period", "100y")
            .set("upstream-ttl", "100y")
            .set("oidc-token-lifetime", "100y")
            .set("secret-vault", "from-the-environment")
            .set("token", ADMIN)
            .env("HTTP_PROXY", &proxy.url)
            .env("NO_PROXY", "127.0.0.1")
            .with_clock();
        setup.set_clock(made_at - now());
        let is_same_day = cfg!(debug_assertions);
        let fixture = fixture.clone();
        let site = Self {
            setup,
            fixture,
            server,
            made_at,
            answers,
            is_original: true,
            is_same_day,
            proxy,
        };
        site.unpack(server, "watched");
        site
    }

    fn unpack(&self, archive: &str, folder: &str) {
        let file = File::open(self.fixture.folder.join(format!("{archive}.tar.gz"))).unwrap();
        for mut member in tar::Archive::new(GzDecoder::new(file))
            .entries()
            .unwrap()
            .map(Result::unwrap)
        {
            if member.path().unwrap().starts_with(folder) {
                member.unpack_in(self.path("")).unwrap();
            }
        }
    }

    /// An empty store, to restore a backup of this one into.
    pub fn elsewhere(&self) -> Self {
        Self {
            is_original: false,
            ..Self::new(&self.fixture, self.server, Setup::new())
        }
    }

    pub fn days_later(self, days: i64) -> Self {
        self.set_clock(self.made_at - now() + days * DAY);
        Self {
            is_same_day: false,
            ..self
        }
    }

    pub fn start(&self) -> TestApp {
        self.setup.clone().start()
    }

    /// Starts the server, and holds it to what the released binary answered.
    pub fn start_and_check(&self) -> TestApp {
        let answers: Vec<&Recorded> = self
            .answers
            .iter()
            .filter(|answer| self.meets(&answer.needs))
            .collect();
        for answer in &answers {
            answer.prepare(&self.proxy);
        }
        let app = self.start();
        let origin = format!("format {}, {}", self.fixture.format, self.server);
        for answer in &answers {
            answer.check(&app, &self.proxy, &origin);
        }
        let mut asked = self.proxy.requests("");
        asked.retain(|head| !head.starts_with("POST "));
        let fetches = answers
            .iter()
            .filter(|answer| answer.fetches.is_some())
            .count();
        assert_eq!(
            asked.len(),
            fetches,
            "{origin}: an upstream was asked for what is stored: {asked:#?}"
        );
        // This comes last, since HEAD begins the fetch of a file whose size no page gives.
        for (_, path) in answers.iter().flat_map(|answer| &answer.lists) {
            assert_ne!(
                app.request(Method::HEAD, path).reply().status,
                404,
                "{origin}: {path}"
            );
        }
        app
    }

    fn meets(&self, needs: &[Need]) -> bool {
        needs.iter().all(|need| match need {
            Need::Original => self.is_original,
            Need::SameDay => self.is_same_day,
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Need {
    Original,
    SameDay,
}

/// A command, a request or a hook's delivery, with as much of its answer as must stay the same.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Recorded {
    run: Option<String>,
    get: String,
    send: BTreeMap<String, String>,
    needs: Vec<Need>,
    status: u16,
    headers: BTreeMap<String, String>,
    body: Option<String>,
    sha256: Option<String>,
    contains: Option<String>,
    json: Option<Value>,
    /// Files that a project's page has, yanked or not, each with its path.
    lists: BTreeMap<String, String>,
    /// All the files of that page that are not yanked.
    offers: Option<Vec<String>>,
    fetches: Option<Fetch>,
    delivers: Option<Delivery>,
}

/// What the server asks of an upstream to answer a request, and the bytes that it gets.
#[derive(Deserialize)]
struct Fetch {
    url: String,
    authorization: Option<String>,
    base64: String,
}

impl Fetch {
    fn check(&self, proxy: &Mock, what: &str) {
        let heads = proxy.requests(&format!("GET {} ", self.url));
        assert_eq!(heads.len(), 1, "{what}: requests for {}", self.url);
        let authorization = heads[0]
            .lines()
            .find_map(|line| line.strip_prefix("authorization: "));
        assert_eq!(
            authorization,
            self.authorization.as_deref(),
            "{what}: the upstream's credentials"
        );
    }
}

/// One that was waiting for its hook when the fixture was made.
#[derive(Deserialize)]
struct Delivery {
    url: String,
    id: String,
    secret: String,
}

impl Delivery {
    /// Waits for it, checks its signature, and gives its body.
    fn receive(&self, proxy: &Mock, origin: &str) -> Value {
        let find = || {
            proxy
                .posts()
                .into_iter()
                .find(|post| post.headers["webhook-id"] == self.id)
        };
        eventually(&format!("{} was delivered ({origin})", self.id), || {
            find().is_some()
        });
        let post = find().unwrap();
        let key = STANDARD
            .decode(self.secret.trim_start_matches("whsec_"))
            .unwrap();
        let signed = format!(
            "{}.{}.{}",
            self.id, post.headers["webhook-timestamp"], post.body
        );
        let signature = Hmac::<sha2::Sha256>::new_from_slice(&key)
            .unwrap()
            .chain_update(signed)
            .finalize();
        let expected = format!("v1,{}", STANDARD.encode(signature.into_bytes()));
        assert_eq!(
            post.headers["webhook-signature"], expected,
            "{origin}: {}",
            self.id
        );
        post.json()
    }
}

impl Recorded {
    /// Has the proxy play the upstream or the receiver that this answer needs.
    fn prepare(&self, proxy: &Mock) {
        if let Some(fetch) = &self.fetches {
            proxy.on(
                &fetch.url,
                Answer::of(STANDARD.decode(&fetch.base64).unwrap()),
            );
        }
        if let Some(delivery) = &self.delivers {
            proxy.on(&delivery.url, Answer::status(200));
        }
    }

    fn check(&self, app: &TestApp, proxy: &Mock, origin: &str) {
        if let Some(delivery) = &self.delivers {
            let place = format!("{origin}: {}: ", delivery.id);
            return assert_keeps(
                &delivery.receive(proxy, origin),
                self.json.as_ref().unwrap(),
                &place,
            );
        }
        if let Some(line) = &self.run {
            // After an upgrade, the stored wheels are read again.
            eventually(&format!("{origin}: {line}: every wheel is read"), || {
                !app.json(line).to_string().contains(r#""pending":true"#)
            });
            return assert_keeps(
                &app.json(line),
                self.json.as_ref().unwrap(),
                &format!("{origin}: {line}: "),
            );
        }
        let what = format!("{origin}: GET {} with {:?}", self.get, self.send);
        let mut request = app.anonymous(Method::GET, &self.get);
        for (name, value) in &self.send {
            request = request.header(name, value);
        }
        let reply = request.reply();
        assert_eq!(reply.status, self.status, "{what}\n{}", reply.text());
        if let Some(body) = &self.body {
            assert_eq!(&reply.text(), body, "{what}");
        }
        if let Some(hash) = &self.sha256 {
            assert_eq!(&sha256(&reply.body), hash, "{what}");
        }
        if let Some(part) = &self.contains {
            assert!(
                reply.text().contains(part),
                "{what}: {part:?} is not in:\n{}",
                reply.text()
            );
        }
        if let Some(json) = &self.json {
            assert_keeps(
                &serde_json::from_slice(&reply.body).unwrap(),
                json,
                &format!("{what}: "),
            );
        }
        for (name, value) in &self.headers {
            assert_eq!(reply.header(name), value, "{what}: {name}");
        }
        for (filename, path) in &self.lists {
            let links = app.links(&self.get);
            // A view with GPUs may link it below its own URL.
            let below_channel = &path[path.find("/+").unwrap()..];
            assert!(
                links.iter().any(|link| link.ends_with(below_channel)),
                "{what}: {filename} is not among {links:#?}"
            );
        }
        if let Some(offers) = &self.offers {
            assert_eq!(&app.offered(&self.get), offers, "{what}");
        }
        if let Some(fetch) = &self.fetches {
            fetch.check(proxy, &what);
        }
    }
}

/// JSON may gain fields, and nothing else about it may change.
fn assert_keeps(found: &Value, recorded: &Value, place: &str) {
    match (found, recorded) {
        (Value::Object(found), Value::Object(recorded)) => {
            for (key, value) in recorded {
                let field = found
                    .get(key)
                    .unwrap_or_else(|| panic!("{place}.{key} is gone"));
                assert_keeps(field, value, &format!("{place}.{key}"));
            }
        }
        (Value::Array(found), Value::Array(recorded)) if found.len() == recorded.len() => {
            for (at, (item, value)) in found.iter().zip(recorded).enumerate() {
                assert_keeps(item, value, &format!("{place}[{at}]"));
            }
        }
        _ => assert_eq!(found, recorded, "{place}"),
    }
}
