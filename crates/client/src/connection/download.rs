//! Downloads by the commands themselves, from another index or from the server.

use std::fs::File;
use std::io::{Read, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{RequestBuilder, Response, StatusCode};
use tokio_util::io::{StreamReader, SyncIoBridge};
use url::Url;

use model::hash::{Hasher, Sha256};
use system::outbound::{MAX_REDIRECTS, describe, read_body, redirect_of, without_credentials};
use wheel::packaging::text::{ascii_line, human_bytes};

/// How long the other side may say nothing.
pub const SILENCE: Duration = Duration::from_secs(60);
const LONGEST_EXPLANATION: u64 = 600;
const CHUNK_BYTES: usize = 256 << 10;

/// A download that was refused or broke off. It shows no URL, which may hold a secret.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Miss {
    pub status: Option<StatusCode>,
    /// Whether another try may work.
    pub may_pass: bool,
    pub retry_after: Option<Duration>,
    message: String,
}

impl Miss {
    pub fn broken(why: impl std::fmt::Display) -> Self {
        let message = format!("The download broke off ({why}). Run it again.");
        Self {
            status: None,
            may_pass: true,
            retry_after: None,
            message,
        }
    }

    fn unanswered(url: &Url, error: reqwest::Error) -> Self {
        let host = url.origin().ascii_serialization();
        let why = describe(error);
        let is_untrusted = why.contains("certificate");
        let cure = if is_untrusted {
            "Give its authority as --ca-file."
        } else {
            "Check that it is in reach."
        };
        let message = format!("No answer from {host} ({why}). {cure}");
        Self {
            status: None,
            may_pass: !is_untrusted,
            retry_after: None,
            message,
        }
    }

    async fn refused(response: Response) -> Self {
        let status = response.status();
        let host = response.url().origin().ascii_serialization();
        let header = |name| {
            response
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
        };
        let retry_after = header(RETRY_AFTER)
            .and_then(|seconds| seconds.trim().parse().ok())
            .map(Duration::from_secs);
        let is_text = header(CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/plain"));
        let body = if is_text {
            read_body(response, LONGEST_EXPLANATION)
                .await
                .ok()
                .flatten()
        } else {
            None
        };
        let explanation =
            body.map(|body| format!(": {}", ascii_line(String::from_utf8_lossy(&body).trim())));
        let message = format!(
            "{host} answered {}{}",
            status.as_u16(),
            explanation.unwrap_or_default()
        );
        Self {
            status: Some(status),
            may_pass: matches!(status.as_u16(), 408 | 429 | 500 | 502 | 503 | 504),
            retry_after,
            message: format!("{}.", message.trim_end_matches('.')),
        }
    }

    pub fn advising(self, cure: &str) -> Self {
        Self {
            message: format!("{} {cure}", self.message),
            ..self
        }
    }
}

/// Follows redirects to an answer of 200. `request_for` decides for each URL whether it gets credentials.
pub async fn get(url: Url, request_for: impl Fn(&Url) -> RequestBuilder) -> Result<Response, Miss> {
    let final_miss = |why: &str| Miss {
        may_pass: false,
        ..Miss::broken(why)
    };
    let mut url = without_credentials(&url);
    for _ in 0..MAX_REDIRECTS {
        let response = request_for(&url)
            .send()
            .await
            .map_err(|error| Miss::unanswered(&url, error))?;
        if response.status() == StatusCode::OK {
            return Ok(response);
        }
        match redirect_of(&response).map_err(final_miss)? {
            Some(next) => url = next,
            None => return Err(Miss::refused(response).await),
        }
    }
    Err(final_miss("it redirects in a circle"))
}

/// Writes a body of up to `limit` bytes to `file`, and gives its hash and size.
pub async fn save(
    response: Response,
    file: &File,
    limit: u64,
    bar: ProgressBar,
) -> Result<(Sha256, u64)> {
    let too_large = format!(
        "It is over {}, which is more than it may be.",
        human_bytes(limit)
    );
    ensure!(
        response.content_length().is_none_or(|size| size <= limit),
        too_large
    );
    bar.set_length(response.content_length().unwrap_or(0));
    let next = async |mut response: Response| {
        let chunk = tokio::time::timeout(SILENCE, response.chunk()).await?;
        let chunk = chunk.map_err(|error| std::io::Error::other(describe(error)))?;
        std::io::Result::Ok(chunk.map(|chunk| (chunk, response)))
    };
    let chunks = Box::pin(futures_util::stream::try_unfold(response, next));
    let mut body = SyncIoBridge::new(StreamReader::new(chunks));
    let mut file = file.try_clone()?;
    let copy = move || {
        let mut hasher = Hasher::default();
        let mut size = 0;
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            let length = body.read(&mut chunk).map_err(Miss::broken)?;
            if length == 0 {
                return Ok((hasher.finish(), size));
            }
            size += length as u64;
            ensure!(size <= limit, too_large);
            hasher.update(&chunk[..length]);
            file.write_all(&chunk[..length]).context(NoRoom)?;
            bar.set_position(size);
        }
    };
    tokio::task::spawn_blocking(copy).await?
}

/// This machine cannot take a download, and so will not take the next.
#[derive(Debug, thiserror::Error)]
#[error("Cannot write a download. Make room, or for temporary files set TMPDIR to another disk")]
pub struct NoRoom;

/// Makes a file that has no name, so that not even a kill leaves it behind.
pub fn temporary_file() -> Result<File> {
    tempfile::tempfile().context(NoRoom)
}
