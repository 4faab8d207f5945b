//! Stopping a command in the middle of its work.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

use super::{Meddler, Stopper, eventually};

/// Passes requests on to a server, except that one download hangs until the test has killed its client.
pub struct Trap {
    pub url: String,
    downloads: Arc<AtomicUsize>,
    hangs_at: usize,
    release: Arc<Barrier>,
    _meddler: Meddler,
}

impl Trap {
    /// `hangs_at` counts the downloads of wheels from 1.
    pub fn before(target: &str, hangs_at: usize) -> Self {
        let (downloads, release) = (Arc::new(AtomicUsize::new(0)), Arc::new(Barrier::new(2)));
        let (count, wait) = (downloads.clone(), release.clone());
        let meddler = Meddler::before(target, move |line| {
            let is_download = line.starts_with("GET") && line.contains(".whl ");
            (is_download && count.fetch_add(1, SeqCst) + 1 == hangs_at)
                .then(|| wait.wait())
                .map(|_| 503)
        });
        Self {
            url: meddler.url.clone(),
            downloads,
            hangs_at,
            release,
            _meddler: meddler,
        }
    }

    pub fn downloads(&self) -> usize {
        self.downloads.load(SeqCst)
    }

    pub fn kill_when_it_hangs(&self, mut command: Command, meanwhile: impl FnOnce()) {
        let process = Stopper(
            command
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        eventually("the download hangs", || self.downloads() == self.hangs_at);
        meanwhile();
        drop(process);
        self.release.wait();
    }
}
