//! The feed of advisories: read again and again, with the last good one in force meanwhile.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use boxed::boxed;
use parking_lot::Mutex;
use tempfile::NamedTempFile;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use model::hash::Sha256;
use model::refusal::{Cause, Refusal};
use model::upstream::advisory::Advisories;
use store::config::Config;
use store::db::Db;
use system::outbound;
use system::outbound::Trust;
use wheel::packaging::archive::{ArchiveLimits, Check, Depth, each_member};
use wheel::packaging::text::human_bytes;

use crate::metrics::Metrics;

const MOST_ZIP_BYTES: u64 = 512 << 20;
/// A longer record is parsed as it is unpacked, which is slower.
const RECORD_BYTES_HELD: u64 = 4 << 20;
const MOST_RECORD_BYTES: u64 = 64 << 20;
/// The old feed and the new one are in memory together for a moment.
const MOST_MEMORY: u64 = 64 << 20;
const LIMITS: ArchiveLimits = ArchiveLimits {
    metadata_bytes: 0,
    members: 500_000,
    unpacked_bytes: 4 << 30,
    dictionary_bytes: 8 << 20,
};
const LONGEST_DOWNLOAD: Duration = Duration::from_secs(10 * 60);
/// A server with no feed yet holds back its start for this long.
const WAIT_AT_START: Duration = Duration::from_secs(20);
const DRAFT_PREFIX: &str = "advisories-";
const RETRY_AFTER: Duration = Duration::from_secs(60);

pub struct Feed {
    /// A URL, which may hold a password, or a path.
    location: Option<String>,
    /// Where the last good feed is stored, so that it outlasts a restart.
    copy: PathBuf,
    interval: Duration,
    in_force: Mutex<Option<InForce>>,
    /// Signals that a feed has been read.
    pub(super) was_read: Notify,
    db: Arc<Db>,
    trust: Trust,
    metrics: Arc<Metrics>,
}

/// The feed that is in force.
#[derive(Clone, Copy)]
struct InForce {
    sha256: Sha256,
    /// How many of its records could not be read. Each may have been one of malware.
    unreadable: u64,
}

/// Adds one record, and gives whether it could be read and about how long it is.
fn add_record(
    advisories: &mut Advisories,
    member: impl Read,
    buffer: &mut Vec<u8>,
) -> std::io::Result<(bool, u64)> {
    let mut member = member.take(MOST_RECORD_BYTES);
    buffer.clear();
    let held = member
        .by_ref()
        .take(RECORD_BYTES_HELD)
        .read_to_end(buffer)? as u64;
    let is_read = if held < RECORD_BYTES_HELD {
        advisories.add(buffer)
    } else {
        advisories.add_long(buffer, &mut member)
    };
    Ok((is_read, MOST_RECORD_BYTES - member.limit()))
}

/// Reads a feed, and also gives the number of records that could not be read. Blocks the thread.
fn parse(file: &File) -> Result<(Advisories, u64), String> {
    let mut advisories = Advisories::default();
    let mut unreadable = 0;
    let mut unpacked = 0;
    let mut problem = None;
    let mut buffer = Vec::new();
    let check = Check {
        limits: LIMITS,
        depth: Depth::Index,
        is_wanted: &|| true,
    };
    let walk = each_member(file, check, |path, _, open| {
        if !path.to_ascii_lowercase().ends_with(b".json") {
            return true;
        }
        match open().and_then(|member| add_record(&mut advisories, member, &mut buffer)) {
            Ok((is_read, bytes)) => {
                unreadable += u64::from(!is_read);
                unpacked += bytes;
            }
            Err(_) => problem = Some("a record in it is damaged".to_owned()),
        }
        if advisories.bytes > MOST_MEMORY || unpacked > LIMITS.unpacked_bytes {
            problem = Some(format!(
                "it is too large to be held in {}",
                human_bytes(MOST_MEMORY)
            ));
        }
        problem.is_none()
    });
    walk.map_err(|_| "it is no zip archive, or is cut short")?;
    match problem {
        Some(problem) => Err(problem),
        None if unreadable >= advisories.records => {
            Err("it holds no records in OSV's format, or mostly others".to_owned())
        }
        None if advisories.are_of_another_ecosystem() => {
            Err("it is the export of another ecosystem than PyPI".to_owned())
        }
        None => Ok((advisories, unreadable)),
    }
}

impl Feed {
    pub fn new(db: Arc<Db>, trust: Trust, metrics: Arc<Metrics>, config: &Config) -> Self {
        Self {
            location: config
                .advisories
                .clone()
                .filter(|location| !location.is_empty()),
            copy: config.locations.data.join("advisories.zip"),
            interval: config.times.advisories_interval,
            was_read: Notify::new(),
            in_force: Mutex::default(),
            db,
            trust,
            metrics,
        }
    }

    pub fn is_configured(&self) -> bool {
        self.location.is_some()
    }

    pub fn is_in_force(&self) -> bool {
        self.in_force.lock().is_some()
    }

    /// Refuses while a feed is set and none has ever been read, since nothing then says what is malware.
    pub fn need_in_force(&self) -> Result<(), Refusal> {
        if self.is_configured() && !self.is_in_force() {
            return Err(Refusal::new(
                Cause::Unavailable,
                "The server has yet to read its advisories, and fetches no new file until then. Its log says why.",
            ));
        }
        Ok(())
    }

    /// Puts a feed in force before the first request, if any is to be had.
    #[boxed]
    pub async fn begin(self: &Arc<Self>) {
        let Some(location) = &self.location else {
            return;
        };
        self.remove_drafts();
        let this = self.clone();
        let from_copy = move || {
            File::open(&this.copy)
                .map_err(|error| error.to_string())
                .and_then(|copy| this.adopt(&copy))
        };
        let has_copy = matches!(spawn_blocking(from_copy).await, Ok(Ok(())));
        if !has_copy || !location.contains("://") {
            let _ = tokio::time::timeout(WAIT_AT_START, self.refresh()).await;
        }
    }

    /// Removes what a server was downloading when it was killed.
    fn remove_drafts(&self) {
        let folder = std::fs::read_dir(self.copy.parent().unwrap_or(Path::new(".")));
        for entry in folder.into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name
                .strip_prefix(DRAFT_PREFIX)
                .is_some_and(|rest| rest.len() == 6 && !rest.contains('.'))
            {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    pub async fn follow(self: Arc<Self>) {
        let mut is_read = self.metrics.advisories_read_at.get() > 0;
        loop {
            if is_read {
                tokio::time::sleep(self.interval).await;
            }
            is_read = self.refresh().await;
            if !is_read {
                tokio::time::sleep(RETRY_AFTER.min(self.interval)).await;
            }
        }
    }

    /// Downloads the feed, puts it in force and stores it.
    async fn read_afresh(self: &Arc<Self>) -> Result<(), String> {
        let fresh = self.download().await?;
        let this = self.clone();
        let adopt = move || -> Result<(), String> {
            this.adopt(fresh.as_file())?;
            fresh
                .as_file()
                .sync_data()
                .map_err(|error| error.to_string())?;
            fresh
                .persist(&this.copy)
                .map_err(|error| error.to_string())?;
            Ok(())
        };
        spawn_blocking(adopt)
            .await
            .map_err(|error| error.to_string())?
    }

    /// Reads the feed again, tells the log and the metrics how that went, and gives whether it worked.
    async fn refresh(self: &Arc<Self>) -> bool {
        let outcome = self.read_afresh().await;
        let unreadable = self.in_force.lock().map_or(0, |feed| feed.unreadable);
        self.metrics
            .advisories_failing
            .set((outcome.is_err() || unreadable > 0).into());
        if self.is_in_force() {
            self.was_read.notify_one();
        }
        match &outcome {
            Ok(()) => {
                let now = self.db.clock.now();
                self.metrics.advisories_read_at.set(now.seconds());
            }
            Err(why) if self.is_in_force() => {
                tracing::warn!(
                    why,
                    "the advisories cannot be read, so the last good ones stay"
                )
            }
            Err(why) => {
                tracing::error!(
                    why,
                    "the advisories cannot be read, and none are in force. Check --advisories"
                )
            }
        }
        outcome.is_ok()
    }

    async fn download(&self) -> Result<NamedTempFile, String> {
        let location = self.location.clone().unwrap_or_default();
        let describe = |error: std::io::Error| error.to_string();
        let mut fresh = NamedTempFile::with_prefix_in(
            DRAFT_PREFIX,
            self.copy.parent().unwrap_or(Path::new(".")),
        )
        .map_err(describe)?;
        if !location.contains("://") {
            let copy = move || {
                std::io::copy(&mut File::open(location)?.take(MOST_ZIP_BYTES), &mut fresh)
                    .map(|_| fresh)
            };
            return spawn_blocking(copy)
                .await
                .map_err(|error| error.to_string())?
                .map_err(describe);
        }
        let client = self
            .trust
            .client()
            .redirect(reqwest::redirect::Policy::limited(outbound::MAX_REDIRECTS))
            .timeout(LONGEST_DOWNLOAD);
        let request = client
            .build()
            .map_err(outbound::describe)?
            .get(location)
            .send();
        let mut response = request.await.map_err(outbound::describe)?;
        if !response.status().is_success() {
            return Err(format!(
                "its server answered {}",
                response.status().as_u16()
            ));
        }
        let mut size = 0;
        while let Some(chunk) = response.chunk().await.map_err(outbound::describe)? {
            size += chunk.len() as u64;
            if size > MOST_ZIP_BYTES {
                return Err(format!("it is over {}", human_bytes(MOST_ZIP_BYTES)));
            }
            fresh = spawn_blocking(move || fresh.write_all(&chunk).map(|()| fresh))
                .await
                .map_err(|error| error.to_string())?
                .map_err(describe)?;
        }
        Ok(fresh)
    }

    /// Puts a feed in force. The same bytes again change nothing, so that pages stay warm. Blocks the thread.
    fn adopt(&self, mut file: &File) -> Result<(), String> {
        let rewind =
            |mut file: &File| std::io::Seek::rewind(&mut file).map_err(|error| error.to_string());
        rewind(file)?;
        let sha256 = Sha256::of_reader(&mut file).map_err(|error| error.to_string())?;
        if self
            .in_force
            .lock()
            .is_none_or(|feed| feed.sha256 != sha256)
        {
            rewind(file)?;
            let (advisories, unreadable) = parse(file)?;
            if unreadable > 0 {
                tracing::error!(
                    unreadable,
                    "some advisories are not in OSV's format or over 64 MiB, and block nothing"
                );
            }
            self.metrics
                .advisories
                .set(advisories.records.try_into().unwrap_or(i64::MAX));
            self.db.in_memory.set_advisories(advisories);
            *self.in_force.lock() = Some(InForce { sha256, unreadable });
        }
        Ok(())
    }
}
