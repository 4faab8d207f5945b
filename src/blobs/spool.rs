//! A file on its way in: written to disk and hashed side by side, in memory that does not grow with it.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use tempfile::TempPath;
use tokio::sync::Semaphore;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::model::refusal::{Refusal, Result};

/// Handing over less at a time costs more in thread wake-ups than the work itself. Writes of this size and
/// alignment also get large pages in the page cache, which are cheaper to fill and to send.
const BATCH_BYTES: usize = 1 << 20;
/// The disk starts on what is written after this much, so that the last sync has little left to do.
const WRITEBACK_BYTES: u64 = 8 << 20;
/// The rest of an upload leaves the page cache once it is on disk, or a night's matrix would push out all that is in use.
const CACHED_BYTES: u64 = 128 << 20;
/// Bounds the threads that wait on the disk for early writeback.
static WRITEBACKS: Semaphore = Semaphore::const_new(4);

/// The spool's file. It is removed when this is dropped, unless it has been moved away.
struct Target {
    file: Arc<File>,
    path: TempPath,
}

impl Target {
    fn create(path: PathBuf) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        Ok(Self { file: Arc::new(file), path: TempPath::try_from_path(path)? })
    }
}

pub struct Spool {
    path: PathBuf,
    batch: Vec<u8>,
    with_workers: Option<Arc<Vec<u8>>>,
    /// Bytes handed to the workers.
    size: u64,
    /// Bytes known to be in the file.
    written: u64,
    file: Option<Arc<File>>,
    writing: Option<JoinHandle<io::Result<Target>>>,
    hashing: Option<JoinHandle<Sha256>>,
    writeback: Option<JoinHandle<io::Result<()>>>,
    written_back: u64,
}

/// A whole file in the spool.
pub struct Spooled {
    pub file: Arc<File>,
    path: TempPath,
    pub size: u64,
    pub sha256: String,
}

impl Spool {
    pub fn new(path: PathBuf) -> Self {
        let (file, writing, hashing, writeback) = (None, None, None, None);
        Self {
            path,
            batch: Vec::new(),
            with_workers: None,
            size: 0,
            written: 0,
            file,
            writing,
            hashing,
            writeback,
            written_back: 0,
        }
    }

    pub fn size(&self) -> u64 {
        self.size + self.batch.len() as u64
    }

    /// The file, and how much of it can be read so far.
    pub fn written(&self) -> Option<(&Arc<File>, u64)> {
        self.file.as_ref().map(|file| (file, self.written))
    }

    /// Copies into two buffers that take turns, since holding on to a sender's chunks fragments the heap.
    pub async fn push(&mut self, mut chunk: &[u8]) -> Result<()> {
        while let Some(part) = chunk.split_off(..chunk.len().min(BATCH_BYTES - self.batch.len()))
            && !part.is_empty()
        {
            self.batch.extend_from_slice(part);
            if self.batch.len() == BATCH_BYTES {
                self.hand_over().await?;
            }
        }
        Ok(())
    }

    async fn hand_over(&mut self) -> Result<()> {
        let (target, mut hasher) = self.join().await?;
        let spare = self.with_workers.take().and_then(Arc::into_inner);
        let batch = std::mem::replace(&mut self.batch, spare.unwrap_or_else(|| Vec::with_capacity(BATCH_BYTES)));
        self.batch.clear();
        self.size += batch.len() as u64;
        let batch = self.with_workers.insert(Arc::new(batch));
        let (path, to_write, to_hash) = (self.path.clone(), batch.clone(), batch.clone());
        self.writing = Some(spawn_blocking(move || append(target, path, &to_write)));
        self.hashing = Some(spawn_blocking(move || {
            hasher.update(&*to_hash);
            hasher
        }));
        Ok(())
    }

    /// Has the disk start on what is written. A failure must be kept: a later sync would not report it again.
    pub async fn start_writeback(&mut self) -> Result<()> {
        if self.written < self.written_back + WRITEBACK_BYTES
            || self.writeback.as_ref().is_some_and(|task| !task.is_finished())
        {
            return Ok(());
        }
        if let Some(task) = self.writeback.take() {
            task.await??;
        }
        if let (Some(file), Ok(permit)) = (self.file.clone(), WRITEBACKS.try_acquire()) {
            self.written_back = self.written;
            self.writeback = Some(spawn_blocking(move || {
                let _permit = permit;
                file.sync_data().map(|()| uncache_from(&file, CACHED_BYTES))
            }));
        }
        Ok(())
    }

    async fn join(&mut self) -> Result<(Option<Target>, Sha256)> {
        let (Some(writing), Some(hashing)) = (self.writing.take(), self.hashing.take()) else {
            return Ok((None, Sha256::new()));
        };
        let target = writing.await??;
        self.file.get_or_insert_with(|| target.file.clone());
        self.written = self.size;
        Ok((Some(target), hashing.await?))
    }

    /// Writes what is left and runs `check` on the whole, in one visit to a blocking thread.
    pub async fn finish<T: Send + 'static>(
        mut self,
        check: impl FnOnce(&Spooled) -> Result<T> + Send + 'static,
    ) -> Result<(Spooled, T)> {
        let (target, mut hasher) = self.join().await?;
        let (size, writeback) = (self.size(), self.writeback.take());
        let finished = spawn_blocking(move || {
            let Target { file, path } = append(target, self.path, &self.batch)?;
            hasher.update(&self.batch);
            let spooled = Spooled { file, path, size, sha256: hex::encode(hasher.finalize()) };
            check(&spooled).map(|checked| (spooled, checked))
        });
        let finished = finished.await?;
        if let Some(task) = writeback {
            task.await??;
        }
        finished
    }
}

fn append(target: Option<Target>, path: PathBuf, batch: &[u8]) -> io::Result<Target> {
    let target = target.map_or_else(|| Target::create(path), Ok)?;
    (&*target.file).write_all(batch)?;
    Ok(target)
}

impl Spooled {
    /// A private copy of `source`, sharing its blocks where the filesystem can. Blocks the thread.
    pub fn copy_of(source: &File, path: PathBuf, limit: u64) -> Result<Self> {
        let Target { file, path } = Target::create(path)?;
        if !reflink(source, &file) {
            io::copy(&mut io::Read::take(source, limit), &mut &*file)?;
        }
        let mut spooled = Self { size: file.metadata()?.len(), file, path, sha256: String::new() };
        spooled.sha256 = spooled.digest::<Sha256>()?;
        Ok(spooled)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file, from its start.
    pub fn reader(&self) -> Result<&File> {
        io::Seek::rewind(&mut &*self.file)?;
        Ok(&self.file)
    }

    /// Reads the whole file. Blocks the thread.
    pub fn digest<D: Digest>(&self) -> Result<String> {
        let mut reader = io::BufReader::with_capacity(self.size.clamp(1, 1 << 18) as usize, self.reader()?);
        let mut hasher = D::new();
        loop {
            let chunk = io::BufRead::fill_buf(&mut reader).map_err(Refusal::from)?;
            if chunk.is_empty() {
                return Ok(hex::encode(hasher.finalize()));
            }
            hasher.update(chunk);
            let length = chunk.len();
            io::BufRead::consume(&mut reader, length);
        }
    }
}

#[cfg(target_os = "linux")]
fn reflink(source: &File, target: &File) -> bool {
    rustix::fs::ioctl_ficlone(target, source).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn reflink(_source: &File, _target: &File) -> bool {
    false
}

#[cfg(target_os = "linux")]
fn uncache_from(file: &File, offset: u64) {
    let _ = rustix::fs::fadvise(file, offset, None, rustix::fs::Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
fn uncache_from(_file: &File, _offset: u64) {}
