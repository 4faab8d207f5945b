//! A file on its way in: written to disk and hashed side by side, in memory that does not grow with it.

use std::fs::{File, OpenOptions};
use std::io;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::Digest;
use tempfile::TempPath;
use tokio::sync::Semaphore;
use tokio::task::{JoinHandle, spawn_blocking};

use model::hash::{Hasher, Sha256, digits};
use model::refusal::Result;

use crate::budget::{Share, Taken};

/// Handing over less at a time costs more in thread wake-ups than the work itself. Writes of this size and
/// alignment also get large pages in the page cache, which are cheaper to fill and to send.
const BATCH_BYTES: usize = 1 << 20;
/// The batch where there are no buffers to spare. It is slower, but hundreds of uploads fit in the budget.
const SMALL_BATCH_BYTES: usize = 16 << 10;
/// The disk starts on what is written after this much, so that the last sync has little left to do.
const WRITEBACK_BYTES: u64 = 8 << 20;
/// The rest of an upload leaves the page cache once it is on disk, or a night's matrix would push out all that is in use.
const CACHED_BYTES: u64 = 128 << 20;
/// Bounds the threads that wait on the disk for early writeback.
static WRITEBACKS: Semaphore = Semaphore::const_new(4);
/// Bounds the batches that are being written and hashed, so that pages and downloads always find a free thread.
static BATCHES: Semaphore = Semaphore::const_new(8);

/// The spool's file. It is removed when this is dropped, unless it has been moved away.
struct Target {
    file: Arc<File>,
    path: TempPath,
}

impl Target {
    fn create(path: PathBuf) -> io::Result<Self> {
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)?;
        Ok(Self {
            file: Arc::new(file),
            path: TempPath::try_from_path(path)?,
        })
    }
}

pub struct Spool {
    path: PathBuf,
    buffers: Share,
    large_batches: Option<Taken>,
    batch: Vec<u8>,
    /// The last batch that was handed over. Its buffer is used again.
    with_workers: Option<Arc<Vec<u8>>>,
    /// Bytes handed to the workers.
    size: u64,
    /// Bytes known to be in the file.
    written: u64,
    file: Option<Arc<File>>,
    writing: Option<JoinHandle<io::Result<Target>>>,
    hashing: Option<JoinHandle<Hasher>>,
    writeback: Option<JoinHandle<io::Result<()>>>,
    written_back: u64,
}

/// A whole file in the spool.
pub struct Spooled {
    pub file: Arc<File>,
    path: TempPath,
    pub size: u64,
    pub sha256: Sha256,
}

impl Spool {
    pub fn new(path: PathBuf, buffers: Share) -> Self {
        Self {
            path,
            buffers,
            large_batches: None,
            batch: Vec::new(),
            with_workers: None,
            size: 0,
            written: 0,
            file: None,
            writing: None,
            hashing: None,
            writeback: None,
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

    /// Copies into two buffers that alternate, since holding on to a sender's chunks fragments the heap.
    pub async fn push(&mut self, mut chunk: &[u8]) -> Result<()> {
        while !chunk.is_empty() {
            let is_aligned = self.size.is_multiple_of(BATCH_BYTES as u64);
            if self.large_batches.is_none()
                && is_aligned
                && self.batch.len() + chunk.len() >= SMALL_BATCH_BYTES
            {
                self.large_batches = self.buffers.take_now(2 * BATCH_BYTES as u64);
            }
            let room = self.batch_size() - self.batch.len();
            let (part, rest) = chunk.split_at(chunk.len().min(room));
            self.batch.extend_from_slice(part);
            chunk = rest;
            if self.batch.len() == self.batch_size() {
                self.hand_over().await?;
            }
        }
        Ok(())
    }

    fn batch_size(&self) -> usize {
        if self.large_batches.is_some() {
            BATCH_BYTES
        } else {
            SMALL_BATCH_BYTES
        }
    }

    async fn hand_over(&mut self) -> Result<()> {
        let (target, mut hasher) = self.join().await?;
        let turn = Arc::new(BATCHES.acquire().await);
        let spare = self
            .with_workers
            .take()
            .and_then(Arc::into_inner)
            .unwrap_or_default();
        let batch = std::mem::replace(&mut self.batch, spare);
        self.batch.clear();
        self.batch.reserve_exact(self.batch_size());
        self.size += batch.len() as u64;
        let batch = self.with_workers.insert(Arc::new(batch));
        let to_write = batch.clone();
        let to_hash = batch.clone();
        let path = self.path.clone();
        let writers_turn = turn.clone();
        self.writing = Some(spawn_blocking(move || {
            let _turn = writers_turn;
            append(target, path, &to_write)
        }));
        self.hashing = Some(spawn_blocking(move || {
            let _turn = turn;
            hasher.update(&to_hash);
            hasher
        }));
        Ok(())
    }

    /// Has the disk start on what is written. A failure must be kept: a later sync would not report it again.
    pub async fn start_writeback(&mut self) -> Result<()> {
        let is_running = self
            .writeback
            .as_ref()
            .is_some_and(|task| !task.is_finished());
        if is_running || self.written < self.written_back + WRITEBACK_BYTES {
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

    /// Waits for the workers, and gives the file and the hasher as their last batch left them.
    async fn join(&mut self) -> Result<(Option<Target>, Hasher)> {
        let (Some(writing), Some(hashing)) = (self.writing.take(), self.hashing.take()) else {
            return Ok((None, Hasher::default()));
        };
        let target = writing.await??;
        self.file.get_or_insert_with(|| target.file.clone());
        self.written = self.size;
        Ok((Some(target), hashing.await?))
    }

    /// Writes what is left and runs `check` on the whole, in one visit to a blocking thread.
    pub async fn finish<T: Send + 'static>(
        mut self,
        check: impl FnOnce(&Spooled) -> T + Send + 'static,
    ) -> Result<(Spooled, T)> {
        let (target, mut hasher) = self.join().await?;
        let size = self.size();
        let writeback = self.writeback.take();
        let finished = spawn_blocking(move || {
            let Target { file, path } = append(target, self.path, &self.batch)?;
            hasher.update(&self.batch);
            let spooled = Spooled {
                file,
                path,
                size,
                sha256: hasher.finish(),
            };
            let checked = check(&spooled);
            Ok((spooled, checked))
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
    /// An empty file, for a caller that writes it itself, and then sets its size and hash. Blocks the thread.
    pub fn empty(path: PathBuf) -> io::Result<Self> {
        let Target { file, path } = Target::create(path)?;
        Ok(Self {
            file,
            path,
            size: 0,
            sha256: Sha256::of([]),
        })
    }

    /// A private copy of `source`, sharing its blocks where the filesystem can. Blocks the thread.
    pub fn copy_of(source: &File, path: PathBuf, limit: u64) -> Result<Self> {
        let Target { file, path } = Target::create(path)?;
        if !reflink(source, &file) {
            io::copy(&mut io::Read::take(source, limit), &mut &*file)?;
        }
        io::Seek::rewind(&mut &*file)?;
        Ok(Self {
            size: file.metadata()?.len(),
            sha256: Sha256::of_reader(&*file)?,
            file,
            path,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file, from its start.
    pub fn reader(&self) -> Result<&File> {
        io::Seek::rewind(&mut &*self.file)?;
        Ok(&self.file)
    }

    /// Another hash than ours, as hex. Blocks the thread.
    pub fn digest<D: Digest>(&self) -> Result<String> {
        Ok(digits::<D>(self.reader()?)?)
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
