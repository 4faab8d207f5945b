//! The two tasks that read stored files: one for those that someone waits for, and one for all the rest.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, timeout};

use model::access::actor::System;
use model::refusal::Result;
use model::release::binaries::Findings;
use store::blobs::Opened;
use store::db::UnreadFile;
use system::crash;
use wheel::packaging::filename::Filename;

use super::{Inspector, Urgency};

/// Small files share a transaction.
const BATCH: usize = 64;
const BATCH_LASTS: Duration = Duration::from_millis(200);
const LARGE_BYTES: u64 = 16 << 20;
/// Bounds the findings that wait to be saved.
const LIBRARIES_IN_A_BATCH: usize = 500;
/// Other replicas' uploads send no signal.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Reading gives way to a burst of uploads, but not for ever.
const QUIET_FOR: Duration = Duration::from_millis(100);
const GIVES_WAY_FOR: Duration = Duration::from_secs(30);
const LEASE: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(30);
const MOST_FAILED: usize = 1000;

impl Inspector {
    pub async fn read_backlog(self: Arc<Self>) {
        // The files that failed are skipped for a while, so that they hold up no others.
        let mut failed = Vec::new();
        let mut retry_at = Instant::now();
        let mut pause = LOOK_EVERY;
        loop {
            self.wait_for_quiet(pause).await;
            if Instant::now() >= retry_at {
                failed.clear();
                retry_at = Instant::now() + RETRY_AFTER;
            }
            pause = match self.read_from_backlog(&mut failed).await {
                Ok(true) => Duration::ZERO,
                Ok(false) => LOOK_EVERY,
                Err(error) => {
                    tracing::warn!(%error, "wheels could not be read, and will be tried again");
                    RETRY_AFTER
                }
            };
        }
    }

    async fn wait_for_quiet(&self, mut pause: Duration) {
        let deadline = Instant::now() + GIVES_WAY_FOR;
        while Instant::now() < deadline && timeout(pause, self.work.notified()).await.is_ok() {
            pause = QUIET_FOR;
        }
    }

    /// Reads the files that someone waits for, also while the backlog is at a large one.
    pub async fn read_wanted(self: Arc<Self>) {
        loop {
            let wanted: Vec<i64> = {
                let mut wanted = self.wanted.lock();
                let count = wanted.len().min(BATCH);
                wanted.drain(..count).collect()
            };
            if wanted.is_empty() || !self.db.is_reachable() {
                self.urgent_work.notified().await;
            } else if let Err(error) = self.read_among(&wanted).await {
                tracing::warn!(%error, "wheels that someone waits for could not be read");
            }
        }
    }

    async fn read_among(&self, file_ids: &[i64]) -> Result<()> {
        let files = self
            .db
            .read()
            .await?
            .binaries()
            .unread_among(file_ids)
            .await?;
        self.read_batch(files, Urgency::SomeoneWaits, &mut Vec::new())
            .await
    }

    /// Reads the next files of the backlog, and gives whether there may be more.
    async fn read_from_backlog(&self, failed: &mut Vec<i64>) -> Result<bool> {
        if !self.db.is_reachable() {
            return Ok(false);
        }
        let files = self
            .db
            .read()
            .await?
            .binaries()
            .unread_files(failed, BATCH)
            .await?;
        let is_stuck = failed.len() >= MOST_FAILED;
        if files.is_empty() || is_stuck || !self.db.hold_lease("inspector", &self.node, LEASE).await
        {
            return Ok(false);
        }
        self.read_batch(files, Urgency::Background, failed).await?;
        Ok(true)
    }

    /// Reads and saves the first of these files, as many as one short transaction is worth. Adds those that fail to `failed`.
    async fn read_batch(
        &self,
        mut files: Vec<UnreadFile>,
        urgency: Urgency,
        failed: &mut Vec<i64>,
    ) -> Result<()> {
        files.reverse();
        let mut read = Vec::new();
        let mut libraries = 0;
        let end = Instant::now() + BATCH_LASTS;
        while Instant::now() < end
            && libraries < LIBRARIES_IN_A_BATCH
            // What has been read is saved before a large file, for which it would have to wait.
            && let Some(file) = files.pop_if(|file| read.is_empty() || file.size < LARGE_BYTES)
        {
            match self.read_stored(&file, urgency).await {
                Ok(findings) => {
                    libraries += findings
                        .as_ref()
                        .map_or(0, |findings| findings.contents.libraries.len());
                    read.push((file, findings));
                }
                Err(error) => {
                    tracing::warn!(file = file.filename, %error, "a wheel could not be read, and will be tried again");
                    if failed.len() < MOST_FAILED {
                        failed.push(file.id);
                    }
                }
            }
        }
        if urgency == Urgency::SomeoneWaits {
            self.want(&files.iter().rev().map(|file| file.id).collect::<Vec<_>>());
        }
        self.save(&read).await
    }

    /// Reads a stored wheel's binaries. None for an sdist, and for bytes that are gone or damaged. An upload of them makes the file unread again.
    async fn read_stored(&self, file: &UnreadFile, urgency: Urgency) -> Result<Option<Findings>> {
        let Some(filename) = file.filename.parse().ok().filter(Filename::is_wheel) else {
            return Ok(None);
        };
        let mut tried = None;
        let bytes = loop {
            // The same bytes, sent again, move to another key.
            let blob = self
                .db
                .read()
                .await?
                .cached()
                .stored_object(file.sha256)
                .await?;
            let Some(blob) = blob.filter(|blob| tried.as_ref() != Some(&blob.key)) else {
                return Ok(None);
            };
            match self.blobs.read(&blob.key, None).await? {
                Some(opened) => break self.as_file(opened).await?,
                None => tried = Some(blob.key),
            }
        };
        if bytes.metadata()?.len() != file.size {
            return Ok(None);
        }
        self.read(Arc::new(bytes), &filename, &System::Server.into(), urgency)
            .await
            .map(Some)
    }

    /// The bytes as a local file. A bucket's object is copied to the spool, since a library is unpacked more than once.
    pub(crate) async fn as_file(&self, opened: Opened) -> Result<File> {
        let mut stream = match opened {
            Opened::File(file) => return Ok(file),
            Opened::Stream(stream) => stream,
        };
        self.db.headroom.secure()?;
        let mut copy = tokio::fs::File::from_std(self.blobs.nameless_file()?);
        while let Some(chunk) = stream.try_next().await? {
            copy.write_all(&chunk).await?;
        }
        copy.flush().await?;
        Ok(copy.into_std().await)
    }

    async fn save(&self, read: &[(UnreadFile, Option<Findings>)]) -> Result<()> {
        if read.is_empty() {
            return Ok(());
        }
        let mut write = self.db.write().await?;
        for (file, findings) in read {
            self.save_findings(&mut write, file, findings.as_ref())
                .await?;
        }
        crash::point("binaries-read");
        write.commit().await?;
        self.progress.notify_waiters();
        Ok(())
    }
}
