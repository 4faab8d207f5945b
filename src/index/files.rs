//! Finding the bytes behind a file's URL.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderValue;

use super::Index;
use super::cache::{Built, Item};
use crate::blobs::Opened;
use crate::model::channel::Channel;
use crate::model::entry::{Entry, State, URL_HASH_LENGTH};
use crate::model::refusal::{Refusal, Result};
use crate::model::time::Moment;
use crate::model::view::shown;
use crate::packaging::filename::Filename;
use crate::packaging::text::quote;
use crate::packaging::variant::Variant;
use crate::upstream::{Content, Upstreams};

/// A file up to this size is served from memory.
const SMALL_FILE_BYTES: u64 = 128 << 10;
/// A re-upload moves bytes to a new key without a word in the journal. The old key outlasts this in a bucket.
const KEY_TRUSTED_FOR: Duration = Duration::from_secs(60 * 60);

/// A file, or its metadata, that may be downloaded.
pub struct HostedFile {
    pub size: u64,
    pub etag: HeaderValue,
    pub content: Option<Bytes>,
    pub object_key: String,
    /// None for metadata, whose downloads are not counted.
    pub(super) entry_id: Option<i64>,
    sha256: String,
}

fn damaged(what: &str) -> Refusal {
    Refusal::internal(format!(
        "the bytes of {what} are missing or damaged. Run 'wheelyard verify', and upload them again."
    ))
}

impl Index {
    /// A file that is in memory and current. The caller has checked access to its channel.
    pub fn warm_file(&self, key: &str) -> Option<Arc<HostedFile>> {
        match self.recall(key)? {
            Item::File(file) => Some(file),
            Item::Page(_) => None,
        }
    }

    /// `key` tells this URL from all others. `name` may end in `.metadata`.
    pub async fn file(&self, key: &str, channel: &Arc<Channel>, hash: &str, name: &str) -> Result<Arc<HostedFile>> {
        let (name, wants_metadata) = name.strip_suffix(".metadata").map_or((name, false), |name| (name, true));
        let project = name.parse::<Filename>().ok().map(|filename| filename.project);
        let locate = async {
            let entry = self.downloadable(channel, hash, name).await?;
            let file = if wants_metadata { self.metadata_of(&entry).await? } else { self.bytes_of(&entry).await? };
            let ends = entry.removed_at.map(|at| at.plus(self.grace));
            let moves = self.blobs.bucket().map(|_| Moment::now().plus(KEY_TRUSTED_FOR));
            let good_until = ends.into_iter().chain(moves).min();
            Ok(Built { item: Item::File(Arc::new(file)), project: Some(entry.filename.project), good_until })
        };
        match self.build(key, project.as_ref(), locate).await? {
            Item::File(file) => Ok(file),
            Item::Page(_) => Err(Refusal::internal("a file's key names a page")),
        }
    }

    async fn downloadable(&self, channel: &Arc<Channel>, hash: &str, name: &str) -> Result<Entry> {
        let (ids, now) = (self.reach_of(self.db.mirror.channels().by_id(channel.id).unwrap_or(channel)), Moment::now());
        let mut entries = self.db.read().await?.entries_named(name).await?;
        entries.retain(|entry| ids.contains(&entry.channel_id) && entry.sha256[..URL_HASH_LENGTH] == *hash);
        let is_deleted = entries.iter().any(|entry| entry.state == State::Deleted);
        entries.retain(|entry| entry.is_listed() || !(is_deleted || entry.is_past(self.grace, now)));
        let rank = |entry: &Entry| (!entry.is_listed(), ids.iter().position(|id| *id == entry.channel_id));
        entries.into_iter().min_by_key(rank).ok_or_else(|| {
            let why = if is_deleted { "was deleted from" } else { "is not at this address in" };
            Refusal::absent(format!("{} {why} {}. Resolve it again from the index.", quote(name), channel.name))
        })
    }

    async fn metadata_of(&self, entry: &Entry) -> Result<HostedFile> {
        if !entry.filename.is_wheel() {
            return Err(Refusal::absent("Only wheels have separate metadata. Download the file."));
        }
        let sha256 = entry.metadata_sha256.clone();
        let content =
            self.db.read().await?.core_metadata(&sha256).await?.ok_or_else(|| damaged(entry.filename.as_str()))?;
        let (size, etag) = (content.len() as u64, etag(&sha256)?);
        Ok(HostedFile { size, etag, content: Some(content.into()), object_key: String::new(), entry_id: None, sha256 })
    }

    async fn bytes_of(&self, entry: &Entry) -> Result<HostedFile> {
        let (sha256, mut tried) = (entry.sha256.clone(), String::new());
        loop {
            let blob = self.db.read().await?.blob(&sha256).await?.filter(|blob| !blob.damaged && blob.key != tried);
            let object_key = blob.ok_or_else(|| damaged(entry.filename.as_str()))?.key;
            let mut content = None;
            if entry.size <= SMALL_FILE_BYTES {
                content = self.blobs.read_small(&object_key, entry.size, &sha256).await?;
                if content.is_none() {
                    tried = object_key;
                    continue;
                }
            }
            return Ok(HostedFile {
                size: entry.size,
                etag: etag(&sha256)?,
                content,
                object_key,
                entry_id: Some(entry.id),
                sha256,
            });
        }
    }

    /// A file on disk is opened whole, whatever the range.
    pub async fn open(&self, key: &str, file: &HostedFile, range: Option<Range<u64>>) -> Result<Opened> {
        let mut object_key = file.object_key.clone();
        loop {
            match self.blobs.read(&object_key, range.clone()).await? {
                Some(Opened::File(opened)) if opened.metadata()?.len() != file.size => {}
                Some(opened) => return Ok(opened),
                None => {}
            }
            self.cache.remove(key);
            let moved = self.db.read().await?.blob(&file.sha256).await?.filter(|blob| blob.key != object_key);
            object_key = moved.ok_or_else(|| damaged(&format!("sha256 {}", file.sha256)))?.key;
        }
    }

    /// The listed file that pypiserver would serve at `/packages/PATH`.
    pub async fn file_at_path(&self, channel: &Arc<Channel>, view: &Variant, name: &str) -> Result<Entry> {
        self.db.need_reachable()?;
        let (ids, mut entries) = (self.reach_of(channel), self.db.read().await?.entries_named(name).await?);
        entries.retain(|entry| ids.contains(&entry.channel_id));
        let absent = || Refusal::absent(format!("{} is not listed in {}. See /simple/.", quote(name), channel.name));
        shown(entries, view, &ids).pop().ok_or_else(absent)
    }

    pub async fn upstream_file(&self, channel: &Arc<Channel>, key: &str, name: &str) -> Result<Content> {
        self.db.need_reachable()?;
        let (name, wants_metadata) = name.strip_suffix(".metadata").map_or((name, false), |name| (name, true));
        let mut why = "Resolve it again from the index.".to_owned();
        if let Ok(filename) = name.parse::<Filename>() {
            for project in Upstreams::possible_projects(&filename) {
                if let Some(barred) = self.bar(channel, &project).await? {
                    why = barred;
                } else if let Some(file) =
                    self.upstreams.find(&channel.settings.upstreams, &project, key, &filename).await?
                {
                    return self.upstreams.open(file, wants_metadata).await;
                }
            }
        }
        Err(Refusal::absent(format!("No upstream of {} offers {}. {why}", channel.name, quote(name))))
    }
}

fn etag(sha256: &str) -> Result<HeaderValue> {
    HeaderValue::try_from(format!("\"{sha256}\"")).map_err(Refusal::internal)
}
