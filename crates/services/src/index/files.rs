//! Finding the bytes behind a file's URL.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use boxed::boxed;
use http::HeaderValue;

use model::hash::Sha256;
use model::history::past::{Availability, Past};
use model::refusal::{Cause, Refusal, Result};
use model::release::candidate::Candidate;
use model::release::entry::Entry;
use model::release::policy::Treatment;
use model::simple::Link;
use model::time::Moment;
use store::blobs::{Content, Object, Source};
use store::budget::blocking;
use wheel::packaging::filename::Filename;
use wheel::packaging::text::quote;

use super::Index;
use super::cache::{Built, Item};
use super::counted::Counted;
use super::items::{HostedFile, Key, Subject};
use super::lifetime::Lifetime;
use super::reading::Reading;
use model::release::binaries::Inspected;
use wheel::packaging::name::ProjectName;
use wheel::packaging::variants_json;
use wheel::packaging::version::Version;

/// A file up to this size is served from memory.
const SMALL_FILE_BYTES: u64 = 128 << 10;
/// A re-upload moves bytes to a new key without a word in the journal. The old key outlasts this in a bucket.
const KEY_TRUSTED_FOR: Duration = Duration::from_secs(60 * 60);

/// How often a file's metadata is in memory while it is read: the database's copies, the driver's and ours.
const COPIES_OF_METADATA: u64 = 4;

fn damaged(what: &str) -> Refusal {
    Refusal::internal(format!(
        "the bytes of {what} are missing or damaged. Run 'wheelyard verify', and upload them again."
    ))
}

fn not_at_this_address(name: &str, home: &str) -> Refusal {
    Refusal::absent(format!(
        "{} is not at this address in {home}. Resolve it again from the index.",
        quote(name)
    ))
}

impl Index {
    /// The hosted file behind a URL. `name` may end in `.metadata`, or be that of a `variants.json`.
    #[boxed]
    pub async fn file(
        self: &Arc<Self>,
        reading: &Reading,
        hash: &str,
        name: &str,
    ) -> Result<Arc<HostedFile>> {
        let subject = Subject::File {
            hash: hash.to_owned(),
            name: name.to_owned(),
        };
        let key = reading.key(subject);
        let item = match self.cache.recall(&key) {
            Some(item) => item,
            None if let Some(release) = variants_json::parse_name(name) => {
                Box::pin(self.make_variants(reading, &key, hash, release)).await?
            }
            None => Box::pin(self.locate(reading, &key, hash, name)).await?,
        };
        match item {
            Item::File(file) => Ok(file),
            _ => Err(Refusal::internal("a file's key names no file")),
        }
    }

    async fn make_variants(
        self: &Arc<Self>,
        reading: &Reading,
        key: &Key,
        hash: &str,
        release: (ProjectName, Version),
    ) -> Result<Item> {
        let make = async {
            let (bytes, lifetime) = self.own_variants(reading, &release, hash).await?;
            let sha256 = Sha256::of(&bytes);
            let file = HostedFile::of_text(Content::Memory(bytes.into()), sha256, key.clone())?;
            Ok(Built {
                item: Item::File(Arc::new(file)),
                project: Some(release.0.clone()),
                lifetime,
            })
        };
        self.cache.build(key, Some(&release.0), make).await
    }

    async fn locate(&self, reading: &Reading, key: &Key, hash: &str, name: &str) -> Result<Item> {
        let (name, wants_metadata) = name
            .strip_suffix(".metadata")
            .map_or((name, false), |name| (name, true));
        let project = name
            .parse::<Filename>()
            .ok()
            .map(|filename| filename.project);
        let locate = async {
            let found = match &reading.past {
                Some(past) => self.stored_then(reading, past, hash, name).await?,
                None => self.stored_today(reading, hash, name).await?,
            };
            let (entry, mut lifetime) = self.first_allowed(reading, found).await?;
            let file = if wants_metadata {
                self.metadata_of(reading, &entry, key.clone()).await?
            } else {
                let lacks_verdict = !reading.scope.gpus.is_empty() && entry.is_pending();
                HostedFile {
                    lacks_verdict,
                    ..self.bytes_of(&entry, key.clone()).await?
                }
            };
            if self.blobs.bucket().is_some() {
                lifetime.end_by(self.db.clock.now().plus(KEY_TRUSTED_FOR));
            }
            Ok(Built {
                item: Item::File(Arc::new(file)),
                project: Some(entry.filename.project),
                lifetime,
            })
        };
        self.cache.build(key, project.as_ref(), locate).await
    }

    /// The first of the entries that a URL may mean whose download is not refused. Each comes with the end of its grace
    /// period, if it is in that.
    async fn first_allowed(
        &self,
        reading: &Reading,
        found: Vec<(Entry, Option<Moment>)>,
    ) -> Result<(Entry, Lifetime)> {
        let reading = reading.renewed(&self.db.in_memory.channels());
        let policy = reading.policy(&self.db);
        let mut refusal = None;
        for (mut entry, ends) in found {
            let mut lifetime = Lifetime::until(ends);
            let mut file = [Candidate::hosted(entry.clone())];
            if !reading.scope.gpus.is_empty() {
                self.inspector
                    .read_now(&mut file, &reading.torches(), |_| true)
                    .await?;
                entry.binaries = file[0].binaries.clone();
                lifetime.take_in(&file, &reading, &policy, self.db.clock.now());
            }
            match policy.treat_alone(&file[0]) {
                Treatment::Refused(ban) => refusal = refusal.or(Some(ban.refusal(&entry.filename))),
                _ => return Ok((entry, lifetime)),
            }
        }
        Err(refusal.unwrap_or_else(|| Refusal::internal("a file's URL names no entry")))
    }

    /// The entries that a URL meant at a past moment, and whose bytes are still stored. A file whose bytes are gone stays
    /// on a past page, so that nobody gets an older build without a word.
    async fn stored_then(
        &self,
        reading: &Reading,
        past: &Past,
        hash: &str,
        name: &str,
    ) -> Result<Vec<(Entry, Option<Moment>)>> {
        let mut conn = self.db.read().await?;
        let mut entries = conn
            .listings()
            .entries_named_at(&past.reach.ids(), name, hash, past.cut)
            .await?;
        entries.retain(|entry| entry.url_hash() == hash);
        let availabilities = conn
            .history()
            .availability_of(&entries.iter().collect::<Vec<_>>())
            .await?;
        let home = reading.scope.home();
        match availabilities.iter().min() {
            Some(Availability::Stored) => {
                let stored = entries
                    .into_iter()
                    .zip(availabilities)
                    .filter(|(_, availability)| *availability == Availability::Stored);
                Ok(stored.map(|(entry, _)| (entry, None)).collect())
            }
            Some(availability) => {
                let message = format!(
                    "{name} was in {home}, and {}. Use a later moment, or {}.",
                    availability.describe(),
                    availability.cure()
                );
                Err(Refusal::new(Cause::Gone, message))
            }
            None => Err(not_at_this_address(name, &home)),
        }
    }

    /// The entries that a URL may mean today, best first, each with the end of its grace period.
    async fn stored_today(
        &self,
        reading: &Reading,
        hash: &str,
        name: &str,
    ) -> Result<Vec<(Entry, Option<Moment>)>> {
        let channels = self.db.in_memory.channels();
        let now = self.db.clock.now();
        let ids = reading.renewed(&channels).reach(&channels);
        let mut entries = self.db.read().await?.entries().named(name).await?;
        entries.retain(|entry| ids.contains(&entry.channel_id) && entry.url_hash() == hash);

        let grace = |entry: &Entry| {
            channels
                .by_id(entry.channel_id)
                .map_or(self.grace, |own| own.settings.grace(self.grace))
        };
        // Deleting stops the downloads of those bytes from that channel, unless a page of it still has them.
        let deleted_from: Vec<i64> = entries
            .iter()
            .filter(|entry| entry.is_deleted())
            .map(|entry| entry.channel_id)
            .collect();
        entries.retain(|entry| {
            let is_on_page = entry.is_listed() || entry.lingers_at(now);
            let is_in_grace =
                !deleted_from.contains(&entry.channel_id) && !entry.is_past(grace(entry), now);
            is_on_page || is_in_grace || entry.is_deleted()
        });
        if entries.is_empty() {
            return Err(not_at_this_address(name, reading.channel.name.as_str()));
        }
        entries.sort_by_key(|entry| {
            (
                entry.is_deleted(),
                !entry.is_listed(),
                ids.iter().position(|id| *id == entry.channel_id),
            )
        });
        let ends: Vec<Option<Moment>> = entries
            .iter()
            .map(|entry| entry.end_of_grace(grace(entry)))
            .collect();
        Ok(entries.into_iter().zip(ends).collect())
    }

    async fn metadata_of(
        &self,
        reading: &Reading,
        entry: &Entry,
        cached_as: Key,
    ) -> Result<HostedFile> {
        if !entry.filename.is_wheel() {
            return Err(Refusal::absent(
                "Only wheels have separate metadata. Download the file.",
            ));
        }
        let sha256 = entry.metadata_sha256;
        let content = self.core_metadata(reading, sha256).await?;
        HostedFile::of_text(content, sha256, cached_as)
    }

    async fn bytes_of(&self, entry: &Entry, cached_as: Key) -> Result<HostedFile> {
        let sha256 = entry.sha256;
        // The key whose object could not be read. A re-upload may have moved the bytes to another.
        let mut tried = None;
        loop {
            let blob = self.db.read().await?.blobs().get(sha256).await?;
            let blob = blob.filter(|blob| !blob.damaged && Some(&blob.key) != tried.as_ref());
            let object_key = blob.ok_or_else(|| damaged(entry.filename.as_str()))?.key;
            let mut content = None;
            if entry.size <= SMALL_FILE_BYTES {
                content = self
                    .blobs
                    .read_small(&object_key, entry.size, sha256)
                    .await?
                    .map(Content::Memory);
                if content.is_none() {
                    tried = Some(object_key);
                    continue;
                }
            }
            return Ok(HostedFile {
                size: entry.size,
                etag: etag(sha256)?,
                content,
                object_key: Some(object_key),
                lacks_verdict: false,
                counted: Some(Counted::hosted(cached_as.channel_id, entry)),
                sha256,
                cached_as,
            });
        }
    }

    /// Opens the bytes of a file that has no content of its own.
    #[boxed]
    pub async fn open_bytes(&self, file: &HostedFile, range: Range<u64>) -> Result<Source> {
        let mut next_key = file.object_key.clone();
        while let Some(key) = next_key {
            let object = Object {
                key,
                size: file.size,
                sha256: file.sha256,
            };
            if let Some(source) = self.blobs.download(&object, range.clone()).await? {
                return Ok(source);
            }
            self.cache.forget(&file.cached_as);
            let blob = self.db.read().await?.blobs().get(file.sha256).await?;
            next_key = blob
                .map(|blob| blob.key)
                .filter(|moved| *moved != object.key);
        }
        Err(damaged(&format!("sha256 {}", file.sha256)))
    }

    /// The listed file that pypiserver would serve at `/packages/PATH`.
    #[boxed]
    pub async fn file_at_path(&self, reading: &Reading, name: &str) -> Result<Entry> {
        self.db.need_reachable()?;
        let ids = reading.reach(&self.db.in_memory.channels());
        let mut entries = self.db.read().await?.entries().named(name).await?;
        entries.retain(|entry| ids.contains(&entry.channel_id));
        for entry in &mut entries {
            entry.lingers = entry.lingers_at(self.db.clock.now());
        }
        let absent = || {
            Refusal::absent(format!(
                "{} is not listed in {}. See /simple/.",
                quote(name),
                reading.channel.name
            ))
        };
        let files: Vec<Candidate> = entries.iter().cloned().map(Candidate::hosted).collect();
        let treatments = reading.policy(&self.db).treat(&files);
        if let Some(at) = treatments.iter().position(Treatment::is_on_page) {
            return Ok(entries.swap_remove(at));
        }
        let ban = treatments
            .iter()
            .zip(&entries)
            .find_map(|(treatment, entry)| Some(treatment.rule()?.refusal(&entry.filename)));
        Err(ban.unwrap_or_else(absent))
    }

    /// The hosted file that is the very one which an upstream's URL names. So a lock file's URLs work on a server that
    /// has imported what another one fetched.
    #[boxed]
    pub async fn hosted_in_place_of(
        &self,
        reading: &Reading,
        key: &str,
        name: &str,
    ) -> Result<Option<Entry>> {
        let ids = reading.reach(&self.db.in_memory.channels());
        let name = name.strip_suffix(".metadata").unwrap_or(name);
        let has_key = |entry: &Entry| {
            let link = Link {
                filename: name.to_owned(),
                sha256: Some(entry.sha256),
                ..Link::default()
            };
            link.key_by_content() == key
        };
        let entries = self.db.read().await?.entries().named(name).await?;
        Ok(entries
            .into_iter()
            .find(|entry| ids.contains(&entry.channel_id) && has_key(entry)))
    }

    /// The core metadata of a wheel that is hosted or was fetched.
    #[boxed]
    pub async fn core_metadata(&self, reading: &Reading, sha256: Sha256) -> Result<Content> {
        let size = self
            .db
            .read()
            .await?
            .entries()
            .core_metadata_size(sha256)
            .await?;
        let db = self.db.clone();
        let scratch = self.scratch.clone();
        let load = async move {
            let bytes = db.read().await?.entries().core_metadata(sha256).await?;
            let bytes =
                bytes.ok_or_else(|| damaged(&format!("the metadata with sha256 {sha256}")))?;
            blocking(move || scratch.keep(&bytes)).await
        };
        self.budget
            .build(reading.client(), size * COPIES_OF_METADATA, load)
            .await
    }

    /// A file's core metadata, which is empty if it is lost.
    #[boxed]
    pub async fn metadata(&self, sha256: Sha256) -> Result<Vec<u8>> {
        let size = self
            .db
            .read()
            .await?
            .entries()
            .core_metadata_size(sha256)
            .await?;
        self.budget.hold_for_read(size * COPIES_OF_METADATA).await?;
        Ok(self
            .db
            .read()
            .await?
            .entries()
            .core_metadata(sha256)
            .await?
            .unwrap_or_default())
    }
}

impl HostedFile {
    /// A file that describes packages. It is in no storage, and its downloads are not counted.
    fn of_text(content: Content, sha256: Sha256, cached_as: Key) -> Result<Self> {
        Ok(Self {
            size: content.size(),
            etag: etag(sha256)?,
            content: Some(content),
            object_key: None,
            counted: None,
            lacks_verdict: false,
            sha256,
            cached_as,
        })
    }
}

fn etag(sha256: Sha256) -> Result<HeaderValue> {
    HeaderValue::try_from(format!("\"{sha256}\"")).map_err(Refusal::internal)
}
