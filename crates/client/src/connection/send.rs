//! Sending one file to the server.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use indicatif::ProgressBar;
use reqwest::{Method, header};
use tokio::sync::mpsc;

use model::api::{NameQuery, PublishQuery, Published, SHA256_DIGITS, SHA256_LAST};
use model::hash::Hasher;

use super::api::Api;

const CHUNK_BYTES: u64 = 256 << 10;
const CHUNKS_READ_AHEAD: usize = 4;
const OFFER_ANSWERED_WITHIN: Duration = Duration::from_secs(120);

/// Whether the channel surely has no file of this name. A failure gives false, so that an offer follows: the server
/// notes the refusal of an offer, and not that of this question.
pub async fn is_name_free(api: &Api, query: &PublishQuery) -> bool {
    let name = NameQuery {
        channel: query.channel.clone(),
        filename: query.filename.clone(),
    };
    matches!(api.get("offer", &name).await, Ok(false))
}

/// Settles a file by its name and hash alone. Gives None if the server needs the bytes.
pub async fn offer(api: &Api, query: &PublishQuery) -> Result<Option<Published>> {
    let request = api.request(Method::POST, "offer").await?.query(query);
    api.answer(request.timeout(OFFER_ANSWERED_WITHIN)).await
}

/// Uploads a file. Where the query has no hash yet, that is worked out on the way, and sent last.
pub async fn put(
    api: &Api,
    file: &File,
    query: &PublishQuery,
    bar: &ProgressBar,
) -> Result<Published> {
    bar.reset();
    bar.set_prefix("sending");
    let size = file.metadata()?.len();
    let hasher = (query.sha256 == SHA256_LAST).then(Hasher::default);
    let mut length = size;
    if hasher.is_some() {
        length += SHA256_DIGITS as u64;
    }
    let file = file.try_clone()?;
    let bar = bar.clone();
    let (sender, mut receiver) = mpsc::channel(CHUNKS_READ_AHEAD);
    let reading = tokio::task::spawn_blocking(move || read(&file, size, hasher, &bar, &sender));
    let chunks = futures_util::stream::poll_fn(move |cx| {
        receiver
            .poll_recv(cx)
            .map(|chunk| chunk.map(io::Result::Ok))
    });
    let request = api
        .request(Method::PUT, "files")
        .await?
        .query(query)
        .header(header::CONTENT_LENGTH, length);
    let answer = api
        .answer(request.body(reqwest::Body::wrap_stream(chunks)))
        .await;
    // A failure to read cuts the request short, and says more than that does.
    if let Ok(read) = tokio::time::timeout(Duration::from_secs(1), reading).await {
        read??;
    }
    answer
}

/// Sends the file to `to` in chunks, and then its hash if there is a hasher. Ends early if nobody takes the chunks any
/// more. Blocks the thread.
fn read(
    file: &File,
    size: u64,
    mut hasher: Option<Hasher>,
    bar: &ProgressBar,
    to: &mpsc::Sender<Bytes>,
) -> Result<()> {
    let before = file.metadata()?;
    for offset in (0..size).step_by(CHUNK_BYTES as usize) {
        let mut chunk = vec![0; CHUNK_BYTES.min(size - offset) as usize];
        file.read_exact_at(&mut chunk, offset)?;
        if let Some(hasher) = &mut hasher {
            hasher.update(&chunk);
        }
        bar.inc(chunk.len() as u64);
        if to.blocking_send(chunk.into()).is_err() {
            return Ok(());
        }
    }
    if let Some(hasher) = hasher {
        // The hash would vouch for a mix of old and new bytes.
        let after = file.metadata()?;
        let is_same = after.len() == size && after.modified()? == before.modified()?;
        ensure!(
            is_same,
            "It changed while it was sent. Publish it when its build has ended."
        );
        let _ = to.blocking_send(hasher.finish().to_string().into());
    }
    Ok(())
}
