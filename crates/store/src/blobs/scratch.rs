//! Large answers, kept in files. A client that reads slowly then holds no memory, and the kernel sends without a copy.

use std::fs::File;
use std::io;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tempfile::{NamedTempFile, TempPath};
use tokio::sync::OwnedSemaphorePermit;

use model::refusal::Result;
use system::files::create_private_folder;

use crate::budget::{Budget, Share, Taken, holding};

/// A smaller body costs less to copy than to send from a file, and a socket takes it at once.
const FILE_FROM_BYTES: usize = 64 << 10;
/// Disk beyond the cache's size, for answers that are no longer cached and are still being read.
const EXTRA_DISK_BYTES: u64 = 4 << 30;

const WRITTEN_AT_ONCE_BYTES: usize = 512 << 10;
/// The last of a disk is for the database.
const LEFT_FREE_BYTES: u64 = 64 << 20;

pub struct Scratch {
    folder: PathBuf,
    disk: Share,
    budget: Arc<Budget>,
}

/// The body of an answer.
#[derive(Clone)]
pub enum Content {
    Memory(Bytes),
    File(Arc<ScratchFile>),
}

/// An answer in a file, which is removed when this is dropped.
pub struct ScratchFile {
    path: TempPath,
    size: u64,
    /// The open file, if there was a descriptor to spare.
    kept_open: Option<(Arc<File>, OwnedSemaphorePermit)>,
    _disk: Vec<Taken>,
}

/// An answer that is written a piece at a time. Its methods block the thread.
pub struct Draft {
    scratch: Arc<Scratch>,
    size: u64,
    unwritten: Vec<u8>,
    file: Option<NamedTempFile>,
    disk: Vec<Taken>,
    /// The memory that holds the whole answer once the disk has failed, since reads must go on.
    memory: Option<Taken>,
}

impl Scratch {
    /// Removes what an earlier run left.
    pub fn new(data: &Path, cache_size: u64, budget: Arc<Budget>) -> Self {
        let folder = data.join("scratch");
        let _ = std::fs::remove_dir_all(&folder);
        Self {
            folder,
            disk: Share::new(cache_size + EXTRA_DISK_BYTES, "other large answers"),
            budget,
        }
    }

    pub fn is_for_a_file(size: usize) -> bool {
        size >= FILE_FROM_BYTES
    }

    pub fn draft(self: &Arc<Self>) -> Draft {
        Draft {
            scratch: self.clone(),
            size: 0,
            unwritten: Vec::new(),
            file: None,
            disk: Vec::new(),
            memory: None,
        }
    }

    /// Stores a whole answer. Blocks the thread.
    pub fn keep(self: &Arc<Self>, bytes: &[u8]) -> Result<Content> {
        let mut draft = self.draft();
        draft.push(bytes)?;
        draft.finish()
    }
}

impl Draft {
    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.size += bytes.len() as u64;
        self.unwritten.extend_from_slice(bytes);
        if self.unwritten.len() >= WRITTEN_AT_ONCE_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    pub fn finish(mut self) -> Result<Content> {
        if !Scratch::is_for_a_file(self.size as usize) {
            return Ok(Content::Memory(Bytes::copy_from_slice(&self.unwritten)));
        }
        self.flush()?;
        let Some(written) = self.file else {
            return Ok(Content::Memory(holding(self.unwritten, self.memory)));
        };
        let (file, path) = written.into_parts();
        let descriptor = self
            .scratch
            .budget
            .page_descriptors
            .clone()
            .try_acquire_owned()
            .ok();
        let kept_open = descriptor.map(|descriptor| (Arc::new(file), descriptor));
        Ok(Content::File(Arc::new(ScratchFile {
            path,
            size: self.size,
            kept_open,
            _disk: self.disk,
        })))
    }

    /// Writes what is pending to the file. If that fails, the whole answer moves to memory, and stays there.
    fn flush(&mut self) -> Result<()> {
        let unwritten = self.unwritten.len() as u64;
        // Memory that is held goes back first, and is taken again at the new size.
        let was_in_memory = self.memory.take().is_some();
        if !was_in_memory {
            let disk = &self.scratch.disk;
            let taken = disk.take_now(unwritten).ok_or_else(|| disk.refusal())?;
            self.disk.push(taken);
            if self.write().is_ok() {
                self.unwritten.clear();
                return Ok(());
            }
        }
        let buffers = &self.scratch.budget.buffers;
        if self.size > buffers.size() {
            return Err(buffers.refusal());
        }
        self.memory = Some(
            buffers
                .take_now(self.size)
                .ok_or_else(|| buffers.refusal())?,
        );
        if let Some(file) = self.file.take() {
            let mut start = vec![0; (self.size - unwritten) as usize];
            file.as_file().read_exact_at(&mut start, 0)?;
            self.unwritten.splice(..0, start);
        }
        Ok(())
    }

    fn write(&mut self) -> io::Result<()> {
        let folder = &self.scratch.folder;
        create_private_folder(folder)?;
        let disk = rustix::fs::statvfs(folder)?;
        if disk.f_blocks > 0
            && disk.f_bavail * disk.f_frsize < self.unwritten.len() as u64 + LEFT_FREE_BYTES
        {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let file = self
            .file
            .take()
            .map_or_else(|| NamedTempFile::new_in(folder), Ok)?;
        self.file.insert(file).write_all(&self.unwritten)
    }
}

impl Content {
    /// Whether this is a large answer that could not go to a file. It holds buffers, and so should not be kept for long.
    pub fn is_stopgap(&self) -> bool {
        matches!(self, Self::Memory(bytes) if Scratch::is_for_a_file(bytes.len()))
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::File(file) => file.size,
        }
    }
}

impl ScratchFile {
    pub fn open(&self) -> io::Result<Arc<File>> {
        match &self.kept_open {
            Some((file, _)) => Ok(file.clone()),
            None => File::open(&self.path).map(Arc::new),
        }
    }
}
