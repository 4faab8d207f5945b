//! Bytes, on disk or in a bucket. An object is written once, under a key that is never used again.

mod bucket;
mod bucket_cache;
mod disk;
pub mod growing;
mod object;
mod scratch;
mod space;
mod spool;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;

use model::hash::{Hasher, Sha256};
use model::object_key::ObjectKey;
use model::random;
use model::refusal::{Refusal, Result};
use system::files::create_private_folder;

use self::bucket_cache::BucketCache;
use self::disk::Disk;
use self::space::Space;
use crate::config::Locations;

pub use bucket::{Bucket, BucketSettings, Parts};
pub use growing::{ByteStream, Piece, Pieces};
pub use object::{Object, Source};
pub use scratch::{Content, Draft, Scratch, ScratchFile};
pub use space::set_aside;
pub use spool::{Spool, Spooled};

/// A bucket fails a download whose object is removed under it. An open file does not.
const BUCKET_READERS_FINISH: Duration = Duration::from_secs(6 * 60 * 60);

enum Backend {
    Disk(Disk),
    Bucket(Box<Bucket>),
}

pub struct Blobs {
    backend: Backend,
    cache: Option<Arc<BucketCache>>,
    /// Where this server's uploads are received. On the storage's own filesystem, if that is a folder.
    spool_folder: PathBuf,
}

/// An object that is ready to be read.
pub enum Opened {
    File(File),
    Stream(ByteStream),
}

impl Blobs {
    pub fn open(locations: &Locations, node: &str, settings: BucketSettings) -> Result<Self> {
        let storage = locations.storage.as_deref();
        if let Some(location) = storage.and_then(|url| url.strip_prefix("s3://")) {
            let cache_size = settings.cache_size;
            let bucket = Bucket::new(location, settings)?;
            let open_cache =
                |size| BucketCache::open(bucket.clone(), locations.data.join("bucket-cache"), size);
            return Ok(Self {
                cache: cache_size.map(open_cache).transpose()?.map(Arc::new),
                backend: Backend::Bucket(Box::new(bucket)),
                spool_folder: locations.data.join("spool"),
            });
        }
        let folder = storage.map(|url| url.strip_prefix("file://").unwrap_or(url));
        if folder.is_some_and(|folder| folder.contains("://")) {
            return Err(Refusal::invalid(
                "The storage must be s3://BUCKET/PREFIX or a folder.",
            ));
        }
        let root = folder.map_or_else(|| locations.data.join("storage"), PathBuf::from);
        Ok(Self {
            spool_folder: root.join("spool").join(node),
            backend: Backend::Disk(Disk::new(root)),
            cache: None,
        })
    }

    /// Removes what an earlier run was still receiving.
    pub fn clear_spool(&self) -> io::Result<()> {
        create_private_folder(&self.spool_folder)?;
        std::fs::read_dir(&self.spool_folder)?
            .try_for_each(|file| std::fs::remove_file(file?.path()))
    }

    pub fn new_spool_path(&self) -> PathBuf {
        self.spool_folder.join(random::hex(16))
    }

    /// A file in the spool that is gone once it is closed.
    pub fn nameless_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.spool_folder)
    }

    /// Fails unless the spool's disk has room for an upload of `bytes`. Copies of the bucket's objects give way to it.
    pub fn need_space(&self, bytes: u64) -> Result<()> {
        if let Some(cache) = &self.cache {
            cache.evict(Space::of(&self.spool_folder).lacking_to_keep(bytes));
        }
        Space::of(&self.spool_folder).need_to_keep(bytes)
    }

    /// Whether the spool's disk has room for `bytes` more of an upstream's files. One that is kept counts as an upload.
    pub fn has_space_to_cache(&self, bytes: u64, is_kept: bool) -> bool {
        let space = Space::of(&self.spool_folder);
        if is_kept {
            space.lacking_to_keep(bytes) == 0
        } else {
            space.lacking_to_cache(bytes) == 0
        }
    }

    pub fn bucket(&self) -> Option<&Bucket> {
        match &self.backend {
            Backend::Bucket(bucket) => Some(bucket),
            Backend::Disk(_) => None,
        }
    }

    /// The storage's folder, unless it is a bucket.
    pub fn folder(&self) -> Option<PathBuf> {
        match &self.backend {
            Backend::Disk(disk) => Some(disk.root().to_owned()),
            Backend::Bucket(_) => None,
        }
    }

    pub fn describe(&self) -> String {
        match &self.backend {
            Backend::Disk(disk) => disk.root().display().to_string(),
            Backend::Bucket(bucket) => bucket.describe(),
        }
    }

    /// How long a second copy of the same bytes must stay for those who are reading it.
    pub fn readers_finish_within(&self) -> Duration {
        if self.bucket().is_some() {
            BUCKET_READERS_FINISH
        } else {
            Duration::ZERO
        }
    }

    /// The id of the instance that the storage belongs to, if it has been used.
    pub async fn instance(&self) -> Result<Option<String>> {
        let bytes = match &self.backend {
            Backend::Disk(disk) => disk.instance().await?,
            Backend::Bucket(bucket) => bucket.instance().await?,
        };
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned()))
    }

    pub async fn set_instance(&self, id: &str) -> Result<()> {
        match &self.backend {
            Backend::Disk(disk) => Ok(disk.set_instance(id)?),
            Backend::Bucket(bucket) => bucket.set_instance(id).await,
        }
    }

    /// Makes a spooled file durable under `key`. `parts` is what has gone to the bucket already.
    pub async fn commit(
        &self,
        key: &ObjectKey,
        spooled: Arc<Spooled>,
        parts: Option<Parts>,
    ) -> Result<()> {
        match &self.backend {
            Backend::Disk(disk) => disk.commit(key, spooled).await,
            Backend::Bucket(bucket) => bucket.commit(key, &spooled.file, spooled.size, parts).await,
        }
    }

    /// Copies a file in, and leaves it where it is.
    pub async fn import(&self, key: &ObjectKey, path: &Path) -> Result<()> {
        match &self.backend {
            Backend::Disk(disk) => disk.import(key, path, self.new_spool_path()).await,
            Backend::Bucket(bucket) => {
                let file = File::open(path)?;
                bucket
                    .commit(key, &file.try_clone()?.into(), file.metadata()?.len(), None)
                    .await
            }
        }
    }

    /// Opens an object, if it exists. A file is opened whole, whatever the range.
    pub async fn read(&self, key: &ObjectKey, range: Option<Range<u64>>) -> Result<Option<Opened>> {
        Ok(match &self.backend {
            Backend::Disk(disk) => disk.open(key).await?.map(Opened::File),
            Backend::Bucket(bucket) => bucket.read(key, range).await?.map(Opened::Stream),
        })
    }

    /// Opens a range of an object for a client. None if the object is missing, or is a file of another size.
    pub async fn download(&self, object: &Object, range: Range<u64>) -> Result<Option<Source>> {
        match (&self.backend, &self.cache) {
            (_, Some(cache)) => cache.read(object, range).await,
            (Backend::Bucket(bucket), None) => {
                Ok(bucket.relay(object, range).await?.map(Source::Pieces))
            }
            (Backend::Disk(disk), None) => match disk.open(&object.key).await? {
                Some(file) if file.metadata()?.len() == object.size => {
                    Ok(Some(Source::File(Arc::new(file))))
                }
                _ => Ok(None),
            },
        }
    }

    /// Whether a download of the object can begin. The bucket is not asked about one that has a copy here.
    pub async fn can_give(&self, object: &Object) -> Result<bool> {
        let has_copy = self
            .cache
            .as_ref()
            .is_some_and(|cache| cache.has(&object.key));
        Ok(has_copy || self.size(&object.key).await? == Some(object.size))
    }

    pub async fn stream(&self, key: &ObjectKey) -> Result<Option<ByteStream>> {
        Ok(self.read(key, None).await?.map(|opened| match opened {
            Opened::File(file) => {
                let chunk_bytes = file
                    .metadata()
                    .map_or(u64::MAX, |found| found.len())
                    .clamp(4096, 1 << 20);
                tokio_util::io::ReaderStream::with_capacity(
                    tokio::fs::File::from_std(file),
                    chunk_bytes as usize,
                )
                .boxed()
            }
            Opened::Stream(stream) => stream,
        }))
    }

    /// The SHA-256 of an object's bytes, which are also passed to `sink`.
    pub async fn hash(
        &self,
        key: &ObjectKey,
        mut sink: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<Option<Sha256>> {
        let Some(mut stream) = self.stream(key).await? else {
            return Ok(None);
        };
        let mut hasher = Hasher::default();
        while let Some(chunk) = stream.next().await.transpose()? {
            hasher.update(&chunk);
            sink(&chunk)?;
        }
        Ok(Some(hasher.finish()))
    }

    /// A whole object in memory. None if it is missing, or is not these bytes.
    pub async fn read_small(
        &self,
        key: &ObjectKey,
        size: u64,
        sha256: Sha256,
    ) -> Result<Option<Bytes>> {
        let mut content = Vec::with_capacity(size as usize);
        match &self.backend {
            Backend::Disk(disk) => {
                content = disk.read_start(key, size + 1).await?.unwrap_or_default()
            }
            Backend::Bucket(bucket) => {
                let Some(mut stream) = bucket.read(key, None).await? else {
                    return Ok(None);
                };
                while content.len() as u64 <= size
                    && let Some(chunk) = stream.next().await.transpose()?
                {
                    content.extend_from_slice(&chunk);
                }
            }
        }
        Ok((Sha256::of(&content) == sha256).then(|| content.into()))
    }

    pub async fn size(&self, key: &ObjectKey) -> Result<Option<u64>> {
        match &self.backend {
            Backend::Disk(disk) => disk.size(key).await,
            Backend::Bucket(bucket) => bucket.size(key).await,
        }
    }

    /// For each object, whether it may be missing or of another size. A bucket has no quick check, so there all may.
    pub async fn doubtful(&self, objects: &[(&ObjectKey, u64)]) -> Result<Vec<bool>> {
        match &self.backend {
            Backend::Disk(disk) => disk.doubtful(objects).await,
            Backend::Bucket(_) => Ok(vec![true; objects.len()]),
        }
    }

    /// Removes an object, if it exists.
    pub async fn remove(&self, key: &ObjectKey, multipart_id: Option<&str>) -> Result<()> {
        if let Some(cache) = &self.cache {
            cache.remove(key).await;
        }
        match &self.backend {
            Backend::Disk(disk) => disk.remove(key).await,
            Backend::Bucket(bucket) => bucket.remove(key, multipart_id).await,
        }
    }
}
