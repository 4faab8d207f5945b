//! A running server.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::*;

pub const ADMIN: &str = "the-admin-token-of-the-test-suite";
pub const PASSWORD: &str = "a-long-password";

pub fn wheelyard() -> Command {
    clean_command(env!("CARGO_BIN_EXE_wheelyard"))
}

/// How a server is started. It is on SQLite and a folder, or in the suite's second run on PostgreSQL and S3.
#[derive(Clone)]
pub struct Setup {
    home: Arc<TempDir>,
    variables: Vec<(String, String)>,
    /// Dropped with the last server that uses it.
    database: Option<Arc<Database>>,
    pub bucket: Option<Bucket>,
}

impl Setup {
    pub fn new() -> Self {
        if std::env::var_os("TEST_SHARED_STORE").is_some() {
            Self::shared().unwrap()
        } else {
            Self::embedded()
        }
    }

    pub fn embedded() -> Self {
        let setup = Self {
            home: Arc::new(TempDir::new().unwrap()),
            variables: Vec::new(),
            database: None,
            bucket: None,
        };
        let data = setup.path("data");
        setup
            .set("data", text(&data))
            .set("listen", "127.0.0.1:0")
            .set("admin-token", ADMIN)
    }

    pub fn shared() -> Option<Self> {
        Some(
            Self::embedded()
                .on_database(Arc::new(Database::new()?))
                .on_bucket(Bucket::new()?),
        )
    }

    pub fn on_database(self, database: Arc<Database>) -> Self {
        Self {
            database: Some(database.clone()),
            ..self
        }
        .set("database", &database.url)
    }

    pub fn on_bucket(self, bucket: Bucket) -> Self {
        let setup = bucket
            .variables()
            .into_iter()
            .fold(self, |setup, (name, value)| setup.env(name, &value));
        Self {
            bucket: Some(bucket),
            ..setup
        }
    }

    /// Another server on the same database and bucket.
    pub fn replica(&self) -> Self {
        let home = Arc::new(TempDir::new().unwrap());
        Self {
            home: home.clone(),
            ..self.clone()
        }
        .set("data", text(&home.path().join("data")))
    }

    /// Gives a flag of `serve` its value.
    pub fn set(self, flag: &str, value: &str) -> Self {
        self.env(
            &format!("WHEELYARD_{}", flag.to_uppercase().replace('-', "_")),
            value,
        )
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Gives the server a clock that `set_clock` moves. Only a debug build heeds it.
    pub fn with_clock(self) -> Self {
        self.set_clock(0);
        let file = self.path("clock");
        self.set("clock-file", text(&file))
    }

    /// Puts the server's clock this many seconds ahead of the system's.
    pub fn set_clock(&self, seconds: i64) {
        // By a rename, since the server may read the file at any time.
        std::fs::rename(
            write(self.path("clock.new"), seconds.to_string()),
            self.path("clock"),
        )
        .unwrap();
    }

    /// The time by the server's clock, as `CHANNEL@WHEN` takes it.
    pub fn now(&self) -> String {
        let ahead = std::fs::read_to_string(self.path("clock"))
            .map_or(0_i64, |seconds| seconds.parse().unwrap());
        let microseconds = jiff::Timestamp::now().as_microsecond() + ahead * 1_000_000;
        jiff::Timestamp::from_microsecond(microseconds)
            .unwrap()
            .to_string()
    }

    /// For `sql` and `select`.
    pub fn database_url(&self) -> String {
        match &self.database {
            Some(database) => database.url.clone(),
            None => format!("sqlite://{}", self.path("data/wheelyard.db").display()),
        }
    }

    /// A place in this test's own folder.
    pub fn path(&self, below: impl AsRef<Path>) -> PathBuf {
        self.home.path().join(below)
    }

    /// A command line, split at its spaces, that knows this server's settings.
    pub fn command(&self, line: &str) -> Command {
        let mut command = wheelyard();
        command
            .args(line.split_whitespace())
            .envs(self.variables.clone())
            .current_dir(self.home.path());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.command(line).run()
    }

    /// As `command`, on a machine that has only a home folder, named after its owner.
    pub fn command_of(&self, person: &str, line: &str) -> Command {
        let mut command = wheelyard();
        std::fs::create_dir_all(self.path(person)).unwrap();
        command
            .args(line.split_whitespace())
            .env("HOME", self.path(person))
            .current_dir(self.path(person));
        command
    }

    pub fn start(self) -> TestApp {
        let command = self.command("serve");
        self.start_with(command)
    }

    /// Starts the server by way of a program that takes its command line as its last arguments.
    pub fn start_through(self, mut wrapper: Command) -> TestApp {
        wrapper
            .args([env!("CARGO_BIN_EXE_wheelyard"), "serve"])
            .envs(self.variables.clone());
        self.start_with(wrapper)
    }

    /// `limit` is for `ulimit`, such as `-n 200`.
    pub fn start_limited(self, limit: &str) -> TestApp {
        let mut shell = clean_command("bash");
        shell.args(["-c", &format!("ulimit {limit} && exec \"$@\""), "bash"]);
        self.start_through(shell)
    }

    pub fn start_with(self, mut command: Command) -> TestApp {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path("log"))
            .unwrap();
        let mut process = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let banner = lines
            .take_while(|line| !line.contains("tokens of their own"))
            .collect::<Vec<_>>()
            .join("\n");
        let mut app = TestApp {
            setup: self,
            process,
            url: String::new(),
            banner,
        };
        assert!(!app.banner.is_empty(), "the server did not start");
        app.url = std::fs::read_to_string(app.path("data/server.url"))
            .unwrap()
            .trim()
            .to_owned();
        app
    }

    /// How many objects the storage holds, with any that the spool does.
    pub fn stored(&self) -> usize {
        let on_disk = ["data/storage/blobs", "data/storage/spool", "data/spool"]
            .map(|folder| files_below(&self.path(folder)).len());
        on_disk.iter().sum::<usize>() + self.bucket.as_ref().map_or(0, Bucket::objects)
    }
}

pub struct TestApp {
    pub setup: Setup,
    pub process: Child,
    pub url: String,
    pub banner: String,
}

impl std::ops::Deref for TestApp {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}

impl TestApp {
    pub fn start() -> Self {
        Setup::new().start()
    }

    /// Runs a command that must work, and gives its standard output.
    #[track_caller]
    pub fn cli(&self, line: &str) -> String {
        self.run(line).ok()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.cli(&format!("{line} --json"))).unwrap()
    }

    pub fn token(&self, name_and_flags: &str) -> String {
        self.cli(&format!("token create {name_and_flags}"))
            .trim()
            .to_owned()
    }

    /// Adds a user whose password is `PASSWORD`.
    pub fn add_user(&self, name_and_flags: &str) {
        self.command(&format!("user add {name_and_flags} --password-stdin"))
            .stdin(self.password_file())
            .run()
            .ok();
    }

    /// Runs `wheelyard login` for such a user, and gives the token that it saved.
    pub fn log_in(&self, user: &str) -> String {
        let line = format!("login {} --user {user} --password-stdin", self.url);
        self.command_of(user, &line)
            .stdin(self.password_file())
            .run()
            .ok();
        self.command_of(user, "whoami --token")
            .run()
            .ok()
            .trim()
            .to_owned()
    }

    fn password_file(&self) -> File {
        File::open(write(self.path("password"), format!("{PASSWORD}\n"))).unwrap()
    }

    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        client().request(method, format!("{}{path}", self.url))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path)
            .basic_auth("__token__", Some(ADMIN))
    }

    pub fn get(&self, path: &str) -> Reply {
        self.request(Method::GET, path).reply()
    }

    pub fn get_as(&self, user: &str, secret: &str, path: &str) -> Reply {
        self.anonymous(Method::GET, path)
            .basic_auth(user, Some(secret))
            .reply()
    }

    pub fn upload(&self, path: &str, package: &Package) -> Reply {
        self.request(Method::POST, path)
            .multipart(package.form())
            .reply()
    }

    /// Uploads a package of each name.
    #[track_caller]
    pub fn publish(&self, path: &str, filenames: &[&str]) {
        for filename in filenames {
            self.upload(path, &Package::named(filename)).ok();
        }
    }

    pub fn json_page(&self, path: &str) -> Reply {
        self.request(Method::GET, path)
            .header("accept", "application/vnd.pypi.simple.v1+json")
            .reply()
    }

    /// The filenames on a project's page, which must exist. It is empty if the channel has the project and the view
    /// shows none of its files.
    #[track_caller]
    pub fn listed(&self, path: &str) -> Vec<String> {
        filenames_on(self.json_page(path))
    }

    /// As `listed`, but empty while the answer is 404. For polling until a project appears.
    #[track_caller]
    pub fn listed_or_not_found(&self, path: &str) -> Vec<String> {
        let reply = self.json_page(path);
        if reply.status == 404 {
            return Vec::new();
        }
        filenames_on(reply)
    }

    /// Asserts that a project's page is a 404 for want of the project, and not for a mistake in the path.
    #[track_caller]
    pub fn assert_no_project(&self, path: &str) {
        self.json_page(path).is(404, "There is no project");
    }

    /// As `listed`, without the files that are yanked.
    pub fn offered(&self, path: &str) -> Vec<String> {
        let page = self.json_page(path).json();
        let files = page["files"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|file| file["yanked"] == false || file["yanked"].is_null());
        files
            .map(|file| file["filename"].as_str().unwrap().to_owned())
            .collect()
    }

    /// The versions on a project's page, as `1 (2) 3`. Those of yanked files are in brackets.
    #[track_caller]
    pub fn versions(&self, path: &str) -> String {
        let page = self.json_page(path).json();
        let version = |file: &Value| {
            let version = file["filename"]
                .as_str()
                .unwrap()
                .trim_end_matches(".tar.gz")
                .split('-')
                .nth(1)
                .unwrap();
            if file["yanked"] == false || file["yanked"].is_null() {
                version.to_owned()
            } else {
                format!("({version})")
            }
        };
        page["files"]
            .as_array()
            .unwrap()
            .iter()
            .map(version)
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Uploads a wheel in pure Python for each `PROJECT-VERSION`. There are spaces between those.
    #[track_caller]
    pub fn publish_pure(&self, path: &str, releases: &str) {
        for release in releases.split(' ') {
            self.upload(path, &Package::pure(release)).ok();
        }
    }

    /// Runs a command as someone else than the admin.
    pub fn run_as(&self, token: &str, line: &str) -> Ran {
        self.command(line).env("WHEELYARD_TOKEN", token).run()
    }

    pub fn upload_as(&self, token: &str, path: &str, package: &Package) -> Reply {
        self.anonymous(Method::POST, path)
            .bearer_auth(token)
            .multipart(package.form())
            .reply()
    }

    /// What a project's page says of one file.
    #[track_caller]
    pub fn link(&self, path: &str, filename: &str) -> Value {
        let page = self.json_page(path).json();
        page["files"]
            .as_array()
            .unwrap()
            .iter()
            .find(|file| file["filename"] == filename)
            .unwrap()
            .clone()
    }

    /// The path of each file on a project's page.
    pub fn links(&self, path: &str) -> Vec<String> {
        let (base, page) = (
            url::Url::parse(&format!("{}{path}", self.url)).unwrap(),
            self.json_page(path).json(),
        );
        page["files"]
            .as_array()
            .unwrap()
            .iter()
            .map(|file| {
                base.join(file["url"].as_str().unwrap())
                    .unwrap()
                    .path()
                    .to_owned()
            })
            .collect()
    }

    /// A URL with a token in it, as installers take it.
    pub fn index_url(&self, token: &str, path: &str) -> String {
        format!(
            "{}{path}",
            self.url.replace("://", &format!("://__token__:{token}@"))
        )
    }

    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap()
    }

    /// The value of a line of `/metrics`, named with its labels and without `wheelyard_`. Zero if there is none yet.
    pub fn metric(&self, name: &str) -> u64 {
        let (metrics, start) = (
            self.get("/metrics").ok().text(),
            format!("wheelyard_{name} "),
        );
        metrics
            .lines()
            .find_map(|line| line.strip_prefix(&start))
            .map_or(0, |value| value.parse().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        eventually("the server ended", || {
            self.process.try_wait().unwrap().is_some()
        });
        self.process.wait().unwrap()
    }

    /// Kills the server, and gives what starts it again.
    pub fn kill(self) -> Setup {
        self.setup.clone()
    }

    /// The most memory that the server has held, in MiB. None where the system does not say.
    pub fn peak_memory(&self) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).ok()?;
        Some(
            status
                .split("VmHWM:")
                .nth(1)?
                .split_whitespace()
                .next()?
                .parse::<u64>()
                .ok()?
                / 1024,
        )
    }
}

impl Drop for TestApp {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "--- the end of the log of {}\n{}",
                self.url,
                &log[log.floor_char_boundary(log.len().saturating_sub(1500))..]
            );
        }
    }
}

#[track_caller]
fn filenames_on(page: Reply) -> Vec<String> {
    let page = page.json();
    let files = page["files"].as_array().unwrap();
    files
        .iter()
        .map(|file| file["filename"].as_str().unwrap().to_owned())
        .collect()
}
