//! Objects in an S3 bucket.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::signer::{SignedUrlOptions, Signer};
use object_store::{
    BackoffConfig, Certificate, ClientOptions, GetOptions, ObjectStore, ObjectStoreExt, PutPayload,
    RetryConfig,
};
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;

use model::object_key::{INSTANCE_OBJECT, ObjectKey};
use model::refusal::{Cause, Refusal, Result};
use system::outbound::Trust;

use super::growing::{ByteStream, Piece, Pieces};
use super::object::Object;
use crate::budget::{Budget, READ_PATIENCE, Taken};

/// Parts are all one size, which some stores demand. S3 takes 10,000 of them.
const PART_BYTES: u64 = 8 << 20;
const MAX_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;
/// A part's answer comes only after its whole body, so this also bounds the time to send one.
const SILENCE: Duration = Duration::from_secs(60);
const SIGNATURE_LASTS: Duration = Duration::from_secs(60 * 60);
const READ_ATTEMPTS: usize = 3;
const WRITE_ATTEMPTS: usize = 3;
/// The client tries a request again only for this long after its first attempt began.
const RETRY_WINDOW: Duration = Duration::from_secs(8);

/// The buffer of our own connection to the bucket.
const BYTES_PER_RELAY: u64 = 384 << 10;

pub struct BucketSettings {
    /// Where clients are redirected to, if not to the server's own endpoint.
    pub public_endpoint: Option<url::Url>,
    pub trust: Trust,
    pub budget: Arc<Budget>,
    /// How much of it is copied to the data folder. None for a command, which must see the bucket itself.
    pub cache_size: Option<u64>,
}

#[derive(Clone)]
pub struct Bucket {
    store: AmazonS3,
    signer: AmazonS3,
    name: String,
    prefix: String,
    budget: Arc<Budget>,
}

/// A multipart upload, fed from the spool while the rest of the file arrives.
pub struct Parts {
    bucket: Bucket,
    path: Path,
    pub id: String,
    sent_bytes: u64,
    running: VecDeque<AbortOnDropHandle<Result<PartId>>>,
    done: Vec<PartId>,
}

fn unavailable(error: object_store::Error) -> Refusal {
    tracing::warn!(error = ?error.to_string(), "the bucket failed a request");
    Refusal::new(
        Cause::Unavailable,
        "The storage does not answer. Try again in a moment.",
    )
}

fn if_present<T>(result: object_store::Result<T>) -> Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        result => result.map(Some).map_err(unavailable),
    }
}

/// The options of the `AWS_*` variables, such as a proxy, over ours. Setting any would else drop all of theirs.
fn client_options(trust: &Trust) -> Result<ClientOptions> {
    // Plain HTTP is only ever used where the endpoint asks for it by name.
    let mut options = ClientOptions::new()
        .with_timeout_disabled()
        .with_read_timeout(SILENCE);
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy().to_ascii_lowercase();
        if let Ok(AmazonS3ConfigKey::Client(key)) = name.parse()
            && name.starts_with("aws_")
        {
            options = options.with_config(key, value.to_string_lossy());
        }
    }
    let authorities =
        Certificate::from_pem_bundle(trust.pem().as_bytes()).map_err(Refusal::internal)?;
    Ok(authorities.into_iter().fold(
        options.with_allow_http(true),
        ClientOptions::with_root_certificate,
    ))
}

fn retry_config() -> RetryConfig {
    RetryConfig {
        backoff: BackoffConfig {
            init_backoff: Duration::from_millis(100),
            max_backoff: Duration::from_secs(1),
            base: 2.0,
        },
        max_retries: 4,
        retry_timeout: RETRY_WINDOW,
    }
}

impl Bucket {
    pub const MAX_OBJECT_BYTES: u64 = PART_BYTES * MAX_PARTS;

    /// `location` is `BUCKET/PREFIX`. Keys and the endpoint come from the `AWS_*` variables.
    pub fn new(location: &str, settings: BucketSettings) -> Result<Self> {
        let BucketSettings {
            public_endpoint,
            trust,
            budget,
            ..
        } = settings;
        let (name, prefix) = location.split_once('/').unwrap_or((location, ""));
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if name.is_empty() || !name.chars().all(is_allowed) {
            return Err(Refusal::invalid(
                "The storage must be s3://BUCKET/PREFIX, with its keys in the AWS_* variables.",
            ));
        }
        let builder = AmazonS3Builder::from_env()
            .with_bucket_name(name)
            .with_client_options(client_options(&trust)?)
            // Some stores have no bulk delete, and objects are removed one by one anyway.
            .with_disable_bulk_delete(true)
            .with_retry(retry_config());
        let build = |builder: AmazonS3Builder| {
            builder.build().map_err(|error| {
                Refusal::invalid(format!(
                    "Cannot use the bucket {name} ({error}). Check the AWS_* variables."
                ))
            })
        };
        let store = build(builder.clone())?;
        let signer = match public_endpoint {
            Some(endpoint) => build(builder.with_config(
                AmazonS3ConfigKey::S3Endpoint,
                endpoint.as_str().trim_end_matches('/'),
            ))?,
            None => store.clone(),
        };
        Ok(Self {
            store,
            signer,
            name: name.to_owned(),
            prefix: prefix.trim_matches('/').to_owned(),
            budget,
        })
    }

    pub fn describe(&self) -> String {
        format!("s3://{}/{}", self.name, self.prefix)
    }

    fn path(&self, key: &ObjectKey) -> Path {
        format!("{}/{}", self.prefix, key.path()).into()
    }

    fn instance_path(&self) -> Path {
        format!("{}/{INSTANCE_OBJECT}", self.prefix).into()
    }

    /// Says which of endpoint, keys and bucket is wrong.
    fn diagnose(&self, error: &object_store::Error) -> Refusal {
        let name = &self.name;
        let message = match error {
            _ if error.to_string().contains("NoSuchBucket") => {
                format!("The bucket {name} does not exist. Create it, or correct --storage.")
            }
            object_store::Error::PermissionDenied { .. }
            | object_store::Error::Unauthenticated { .. } => format!(
                "The bucket {name} refuses these keys. Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that they may list, read, write and delete."
            ),
            _ => format!(
                "Cannot reach the bucket {name} ({error}). Check AWS_ENDPOINT_URL, AWS_REGION and the keys."
            ),
        };
        Refusal::new(Cause::Unavailable, message)
    }

    pub async fn instance(&self) -> Result<Option<Vec<u8>>> {
        let read = async { self.store.get(&self.instance_path()).await?.bytes().await };
        match read.await {
            Ok(bytes) => Ok(Some(bytes.into())),
            Err(error @ object_store::Error::NotFound { .. })
                if !error.to_string().contains("NoSuchBucket") =>
            {
                Ok(None)
            }
            Err(error) => Err(self.diagnose(&error)),
        }
    }

    pub async fn set_instance(&self, id: &str) -> Result<()> {
        self.store
            .put(&self.instance_path(), format!("{id}\n").into())
            .await
            .map(drop)
            .map_err(|error| self.diagnose(&error))
    }

    /// Whether a file of this size goes in parts.
    pub fn needs_parts(size: u64) -> bool {
        size > PART_BYTES
    }

    pub async fn start_parts(&self, key: &ObjectKey) -> Result<Parts> {
        let path = self.path(key);
        let id = self
            .store
            .create_multipart(&path)
            .await
            .map_err(unavailable)?;
        Ok(Parts {
            bucket: self.clone(),
            path,
            id,
            sent_bytes: 0,
            running: VecDeque::new(),
            done: Vec::new(),
        })
    }

    pub async fn commit(
        &self,
        key: &ObjectKey,
        file: &Arc<File>,
        size: u64,
        parts: Option<Parts>,
    ) -> Result<()> {
        let parts = match parts {
            None if Self::needs_parts(size) => Some(self.start_parts(key).await?),
            parts => parts,
        };
        let Some(mut parts) = parts else {
            let path = self.path(key);
            return self
                .send_range(file, 0..size, |bytes| self.store.put(&path, bytes))
                .await
                .map(drop);
        };
        let completed = parts.complete(file, size).await;
        if completed.is_err() {
            let _ = self.store.abort_multipart(&parts.path, &parts.id).await;
        }
        completed
    }

    /// Sends a stretch of the spool by `put`. An attempt that outlasts the client's window gets no second one from
    /// the client, so it gets one here.
    async fn send_range<T, F>(
        &self,
        file: &Arc<File>,
        range: Range<u64>,
        put: impl Fn(PutPayload) -> F,
    ) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        // Its upload has been let in, and a long line only slows the sender.
        let _memory = self
            .budget
            .bucket_parts
            .take(range.end - range.start, Duration::MAX)
            .await?;
        let bytes = read_range(file.clone(), range).await?;
        let mut attempts = 1;
        loop {
            let started = Instant::now();
            match put(bytes.clone()).await {
                Err(error) if attempts < WRITE_ATTEMPTS && started.elapsed() > RETRY_WINDOW => {
                    tracing::warn!(error = ?error.to_string(), "the bucket failed a write, which is sent again");
                    attempts += 1;
                }
                outcome => return outcome.map_err(unavailable),
            }
        }
    }

    /// Streams an object, or a range of it, if it exists.
    pub async fn read(
        &self,
        key: &ObjectKey,
        range: Option<Range<u64>>,
    ) -> Result<Option<ByteStream>> {
        let path = self.path(key);
        let Some(first) = if_present(self.store.get_opts(&path, range_options(range)).await)?
        else {
            return Ok(None);
        };
        let download = Download {
            store: self.store.clone(),
            path,
            left: first.range.clone(),
            stream: first.into_stream(),
        };
        let chunks = futures_util::stream::try_unfold(download, Download::next_chunk);
        Ok(Some(
            chunks
                .map_err(|error| io::Error::other(unavailable(error)))
                .boxed(),
        ))
    }

    pub(super) async fn room_to_relay(&self) -> Result<Taken> {
        self.budget
            .relays
            .take(BYTES_PER_RELAY, READ_PATIENCE)
            .await
    }

    /// Streams a range of an object for one client, if it exists.
    pub(super) async fn relay(&self, object: &Object, range: Range<u64>) -> Result<Option<Pieces>> {
        let room = self.room_to_relay().await?;
        let part = (range != (0..object.size)).then_some(range);
        let piece = move |chunk| {
            let _until_the_end = &room;
            Piece::Bytes(chunk)
        };
        Ok(self
            .read(&object.key, part)
            .await?
            .map(|stream| stream.map_ok(piece).boxed()))
    }

    /// Signs a URL for the object. A browser saves it as `filename`, which has no character that would need quoting.
    pub async fn presign(&self, key: &ObjectKey, filename: &str) -> Result<url::Url> {
        let disposition = format!("attachment;filename=\"{filename}\"");
        let path = self.path(key);
        let options =
            SignedUrlOptions::new().with_query([("response-content-disposition", disposition)]);
        self.signer
            .signed_url_opts(http::Method::GET, &path, SIGNATURE_LASTS, &options)
            .await
            .map_err(unavailable)
    }

    pub async fn size(&self, key: &ObjectKey) -> Result<Option<u64>> {
        Ok(if_present(self.store.head(&self.path(key)).await)?.map(|meta| meta.size))
    }

    pub async fn remove(&self, key: &ObjectKey, multipart_id: Option<&str>) -> Result<()> {
        if let Some(id) = multipart_id {
            if_present(
                self.store
                    .abort_multipart(&self.path(key), &id.to_owned())
                    .await,
            )?;
        }
        if_present(self.store.delete(&self.path(key)).await).map(drop)
    }
}

/// An object that is being read. A connection that breaks is taken up where it stopped, however long it has run.
struct Download {
    store: AmazonS3,
    path: Path,
    left: Range<u64>,
    stream: BoxStream<'static, object_store::Result<Bytes>>,
}

impl Download {
    async fn next_chunk(mut self) -> object_store::Result<Option<(Bytes, Self)>> {
        let mut attempts = 1;
        loop {
            match self.stream.try_next().await {
                Ok(None) => return Ok(None),
                Ok(Some(chunk)) => {
                    self.left.start += chunk.len() as u64;
                    return Ok(Some((chunk, self)));
                }
                Err(error) if attempts == READ_ATTEMPTS => return Err(error),
                Err(_) => {
                    let options = range_options(Some(self.left.clone()));
                    let rest = self.store.get_opts(&self.path, options).await?;
                    self.stream = rest.into_stream();
                }
            }
            attempts += 1;
        }
    }
}

fn range_options(range: Option<Range<u64>>) -> GetOptions {
    GetOptions {
        range: range.map(Into::into),
        ..GetOptions::default()
    }
}

impl Parts {
    /// Sends the whole parts among the first `written` bytes. Waits while the bucket is behind, which slows the sender.
    pub async fn advance(&mut self, file: &Arc<File>, written: u64) -> Result<()> {
        while self.sent_bytes + PART_BYTES <= written {
            self.send(file, PART_BYTES).await?;
        }
        Ok(())
    }

    async fn send(&mut self, file: &Arc<File>, length: u64) -> Result<()> {
        self.wait_until_running(PARTS_AT_ONCE - 1).await?;
        let bucket = self.bucket.clone();
        let path = self.path.clone();
        let id = self.id.clone();
        let file = file.clone();
        let number = self.done.len() + self.running.len();
        let range = self.sent_bytes..self.sent_bytes + length;
        self.sent_bytes = range.end;
        let task = tokio::spawn(async move {
            bucket
                .send_range(&file, range, |bytes| {
                    bucket.store.put_part(&path, &id, number, bytes)
                })
                .await
        });
        self.running.push_back(AbortOnDropHandle::new(task));
        Ok(())
    }

    async fn wait_until_running(&mut self, most: usize) -> Result<()> {
        while self.running.len() > most
            && let Some(task) = self.running.pop_front()
        {
            self.done.push(task.await??);
        }
        Ok(())
    }

    async fn complete(&mut self, file: &Arc<File>, size: u64) -> Result<()> {
        self.advance(file, size).await?;
        if self.sent_bytes < size {
            self.send(file, size - self.sent_bytes).await?;
        }
        self.wait_until_running(0).await?;
        self.bucket
            .store
            .complete_multipart(&self.path, &self.id, std::mem::take(&mut self.done))
            .await
            .map(drop)
            .map_err(unavailable)
    }
}

async fn read_range(file: Arc<File>, range: Range<u64>) -> Result<PutPayload> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    let read = move || file.read_exact_at(&mut bytes, range.start).map(|()| bytes);
    Ok(spawn_blocking(read).await??.into())
}
