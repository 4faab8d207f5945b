//! What the tests are written with.

/// Ends a test that lacks a tool. Under CI that is a failure.
macro_rules! need {
    ($tool:expr) => {
        match $tool {
            Some(tool) => tool,
            None => {
                assert!(
                    !$crate::support::is_ci(),
                    "{} is missing: use tests/run",
                    stringify!($tool)
                );
                return eprintln!("skipped for want of {}: use tests/run", stringify!($tool));
            }
        }
    };
}

mod app;
mod browser;
mod dice;
mod feed;
mod fixture;
mod held;
mod indexes;
mod mock;
mod package;
mod provider;
mod reply;
mod schema;
mod store;
mod terminal;
mod tls;
mod tools;
mod trap;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use app::{ADMIN, PASSWORD, Setup, TestApp, wheelyard};
pub use browser::Browser;
pub use dice::Dice;
pub use feed::{feed, feed_of_malware, range, record};
pub use fixture::{Fixture, Site, migrations};
pub use held::Held;
pub use indexes::{OtherIndex, offer, offer_dated, offer_names, pulling_from, serve_folder};
pub use mock::{Answer, Meddler, Mock, Relay};
pub use package::{Package, native_fixture, sha256};
pub use provider::Provider;
pub use reply::{Reply, Send, client};
pub use schema::{contents, format_of, schema};
pub use store::{Bucket, Database, select, sql};
pub use terminal::Asking;
pub use tls::{certify, new_key, trusting, with_tls};
pub use tools::{Installer, Ran, Run, Stopper, clean_command, node_with, tool};
pub use trap::Trap;

/// In seconds, as `Setup::set_clock` takes them.
pub const DAY: i64 = 24 * 60 * 60;

/// Whether this is a run in CI, where a test that would be skipped fails instead.
pub fn is_ci() -> bool {
    std::env::var("CI").as_deref() == Ok("true")
}

/// Waits for something that the server does in its own time. The deadline only keeps a failure from hanging.
#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_so() {
        assert!(Instant::now() < deadline, "it never came to be that {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// A port on loopback, for a program that cannot choose one itself.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

pub fn wait_for_port(port: u16) {
    eventually("it listens", || {
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
}

pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .flatten();
    entries
        .filter(|entry| !entry.file_type().is_dir())
        .map(walkdir::DirEntry::into_path)
        .collect()
}

pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
    let path = path.as_ref();
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
    path.to_owned()
}

/// `time` is as `2020-01-02T03:04:05Z`.
pub fn set_modified(path: &Path, time: &str) {
    let time: jiff::Timestamp = time.parse().unwrap();
    let time = std::time::UNIX_EPOCH + Duration::from_secs(time.as_second().unsigned_abs());
    std::fs::File::open(path)
        .unwrap()
        .set_modified(time)
        .unwrap();
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Runs `work` on so many threads, which all begin together.
pub fn all_at_once(count: usize, work: impl Fn(usize) + Sync) {
    let start = std::sync::Barrier::new(count);
    std::thread::scope(|scope| {
        for number in 0..count {
            let (start, work) = (&start, &work);
            scope.spawn(move || {
                start.wait();
                work(number);
            });
        }
    });
}
