//! Copies of the bucket's objects on this server's disk, so that each is read from there once, however many ask.
//!
//! An object never changes, so a copy is never out of date. Whether a client may have it is decided before it gets here.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::TryStreamExt;
use hashlink::LruCache;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use model::hash::Hasher;
use model::object_key::ObjectKey;
use model::refusal::{Cause, Refusal, Result};
use system::files::{create_private_folder, if_present};

use super::bucket::Bucket;
use super::growing::{Fetch, Progress, follow};
use super::object::{Object, Source};
use super::space::{Space, set_aside};

/// A range that begins further ahead of a copy's end than this is read from the bucket, or its client would time out.
const MOST_BYTES_AHEAD: u64 = 64 << 20;
const CHUNKS_AT_ONCE: usize = 16;

pub struct BucketCache {
    bucket: Bucket,
    folder: PathBuf,
    capacity: u64,
    copies: Mutex<Copies>,
}

struct Copies {
    /// The size of each whole copy, the least recently used first.
    whole: LruCache<ObjectKey, u64>,
    whole_bytes: u64,
    coming: HashMap<ObjectKey, Fetch>,
    coming_bytes: u64,
}

impl Copies {
    fn add(&mut self, key: ObjectKey, size: u64) {
        self.forget(&key);
        self.whole.insert(key, size);
        self.whole_bytes += size;
    }

    fn forget(&mut self, key: &ObjectKey) {
        self.whole_bytes -= self.whole.remove(key).unwrap_or(0);
    }
}

impl BucketCache {
    /// Takes over the whole copies that an earlier run has left in `folder`.
    pub fn open(bucket: Bucket, folder: PathBuf, capacity: u64) -> io::Result<Self> {
        create_private_folder(&folder)?;
        let mut found = Vec::new();
        for file in std::fs::read_dir(&folder)? {
            let file = file?;
            match file.file_name().to_string_lossy().parse::<ObjectKey>() {
                Ok(key) => found.push((file.metadata()?, key)),
                Err(_) => _ = std::fs::remove_file(file.path()),
            }
        }
        found.sort_by_key(|(metadata, _)| metadata.accessed().ok());
        let mut copies = Copies {
            whole: LruCache::new_unbounded(),
            whole_bytes: 0,
            coming: HashMap::new(),
            coming_bytes: 0,
        };
        for (metadata, key) in found {
            copies.add(key, metadata.len());
        }
        let excess = copies.whole_bytes.saturating_sub(capacity);
        let cache = Self {
            bucket,
            folder,
            capacity,
            copies: Mutex::new(copies),
        };
        cache.evict(excess);
        Ok(cache)
    }

    fn path(&self, key: &ObjectKey) -> PathBuf {
        self.folder.join(key.to_string())
    }

    pub fn has(&self, key: &ObjectKey) -> bool {
        let copies = self.copies.lock();
        copies.whole.contains_key(key) || copies.coming.contains_key(key)
    }

    /// Removes the least recently used copies, until `bytes` are freed or none is left. Blocks the thread.
    pub fn evict(&self, bytes: u64) {
        let mut freed = 0;
        while freed < bytes {
            let mut copies = self.copies.lock();
            let Some((key, size)) = copies.whole.remove_lru() else {
                return;
            };
            copies.whole_bytes -= size;
            drop(copies);
            let _ = std::fs::remove_file(self.path(&key));
            freed += size;
        }
    }

    pub async fn remove(&self, key: &ObjectKey) {
        self.copies.lock().forget(key);
        let _ = tokio::fs::remove_file(self.path(key)).await;
    }

    /// Opens a range of an object, from its copy where there is room for one. None if the bucket lacks it.
    pub async fn read(
        self: &Arc<Self>,
        object: &Object,
        range: Range<u64>,
    ) -> Result<Option<Source>> {
        if let Some(file) = self.open_whole(object).await? {
            return Ok(Some(Source::File(Arc::new(file))));
        }
        if let Some(mut fetch) = self.fetch_of(object) {
            let begun =
                fetch.wait_for(|progress| progress.file.is_some() || progress.end.is_some());
            let progress = begun.await.map_err(Refusal::internal)?.clone();
            match (progress.end, progress.file) {
                (Some(Err(refusal)), _) if refusal.cause == Cause::Absent => return Ok(None),
                (Some(Err(refusal)), _) if refusal.cause != Cause::StorageFull => {
                    return Err(refusal);
                }
                (None | Some(Ok(())), Some(file))
                    if range.start <= progress.readable + MOST_BYTES_AHEAD =>
                {
                    return Ok(Some(Source::Pieces(follow(file, fetch, range))));
                }
                _ => {}
            }
        } else if let Some(file) = self.open_whole(object).await? {
            return Ok(Some(Source::File(Arc::new(file))));
        }
        Ok(self.bucket.relay(object, range).await?.map(Source::Pieces))
    }

    async fn open_whole(&self, object: &Object) -> Result<Option<File>> {
        if self.copies.lock().whole.get(&object.key).is_none() {
            return Ok(None);
        }
        let path = self.path(&object.key);
        let file = spawn_blocking(move || if_present(File::open(path))).await??;
        if let Some(file) = file
            && file.metadata()?.len() == object.size
        {
            return Ok(Some(file));
        }
        self.copies.lock().forget(&object.key);
        Ok(None)
    }

    /// The fetch of an object's copy, which is begun if need be. None if there is no room, or the copy has just become whole.
    fn fetch_of(self: &Arc<Self>, object: &Object) -> Option<Fetch> {
        let mut copies = self.copies.lock();
        if let Some(fetch) = copies.coming.get(&object.key) {
            return Some(fetch.clone());
        }
        if copies.whole.contains_key(&object.key)
            || copies.coming_bytes + object.size > self.capacity
        {
            return None;
        }
        let (progress, fetch) = watch::channel(Progress::default());
        copies.coming.insert(object.key.clone(), fetch.clone());
        copies.coming_bytes += object.size;
        // A task of its own, so that a client who leaves does not end it.
        tokio::spawn(self.clone().copy(object.clone(), progress));
        Some(fetch)
    }

    async fn copy(self: Arc<Self>, object: Object, progress: watch::Sender<Progress>) {
        let outcome = self.try_to_copy(&object, &progress).await;
        let mut copies = self.copies.lock();
        copies.coming.remove(&object.key);
        copies.coming_bytes -= object.size;
        if outcome.is_ok() {
            copies.add(object.key, object.size);
        }
        progress.send_modify(|progress| progress.finish(outcome));
    }

    async fn try_to_copy(
        self: &Arc<Self>,
        object: &Object,
        progress: &watch::Sender<Progress>,
    ) -> Result<()> {
        let _memory = self.bucket.room_to_relay().await?;
        let Some(stream) = self.bucket.read(&object.key, None).await? else {
            return Err(Refusal::absent("The bucket lacks this object."));
        };
        // Only now, or the requests that fail in an outage would push out the copies that still serve.
        let this = self.clone();
        let size = object.size;
        let (file, draft) = spawn_blocking(move || this.new_draft(size))
            .await??
            .into_parts();
        let file = Arc::new(file);
        progress.send_modify(|progress| {
            progress.file = Some(file.clone());
            progress.size = Some(size);
        });

        let mut hasher = Hasher::default();
        let mut received = 0;
        let mut batches = stream.try_ready_chunks(CHUNKS_AT_ONCE);
        while received <= size
            && let Some(batch) = batches.try_next().await.map_err(|error| error.1)?
        {
            received += batch.iter().map(|chunk| chunk.len() as u64).sum::<u64>();
            let file = file.clone();
            let write = move || -> io::Result<Hasher> {
                for chunk in &batch {
                    hasher.update(chunk);
                    (&*file).write_all(chunk)?;
                }
                Ok(hasher)
            };
            hasher = spawn_blocking(write).await??;
            progress.send_if_modified(|progress| progress.received(received.min(size)));
        }
        if hasher.finish() != object.sha256 {
            return Err(object.damaged());
        }
        progress.send_modify(|progress| progress.finish(Ok(())));

        // After a crash, a copy that has its name must be whole.
        let path = self.path(&object.key);
        spawn_blocking(move || file.sync_data().and_then(|()| Ok(draft.persist(path)?))).await??;
        Ok(())
    }

    /// Makes room for a copy, and a file for it. Blocks the thread.
    fn new_draft(&self, size: u64) -> io::Result<tempfile::NamedTempFile> {
        let copies = self.copies.lock();
        let excess = (copies.whole_bytes + copies.coming_bytes).saturating_sub(self.capacity);
        let evictable = copies.whole_bytes;
        drop(copies);
        let lacking = Space::of(&self.folder).lacking_to_cache(size);
        if lacking > evictable {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.evict(excess.max(lacking));
        // Whatever is wrong with this disk, the bucket can still be read.
        let draft = tempfile::NamedTempFile::new_in(&self.folder)
            .map_err(|_| io::ErrorKind::StorageFull)?;
        set_aside(draft.as_file(), size)?;
        Ok(draft)
    }
}
