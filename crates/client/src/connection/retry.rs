//! Which failures are worth another try, and which end a whole command.

use std::time::Duration;

use anyhow::{Error, Result, ensure};
use reqwest::StatusCode;

use super::api::Failure;
use super::download::{Miss, NoRoom};

/// The pauses between tries, in seconds. The server may be restarting.
const PAUSES: [u64; 5] = [1, 2, 4, 8, 15];
const TRIES_OF_A_DOWNLOAD: usize = 3;
const MOST_FAILURES_IN_A_ROW: usize = 24;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Runs `attempt` until it works or another try is pointless. `announce` is given a line for each new try.
pub async fn retrying<T, Attempt: Future<Output = Result<T>>>(
    name: &str,
    announce: impl Fn(String),
    attempt: impl Fn() -> Attempt,
) -> Result<T> {
    let mut tries = 0;
    loop {
        tries += 1;
        let error = match attempt().await {
            Err(error) => error,
            done => return done,
        };
        let Some(pause) = pause_after(&error, tries) else {
            return Err(error);
        };
        announce(format!(
            "{:9} {name} in {} s: {error}",
            "retrying",
            pause.as_secs()
        ));
        tokio::time::sleep(pause).await;
    }
}

fn pause_after(error: &Error, tries: usize) -> Option<Duration> {
    let usual = Duration::from_secs(*PAUSES.get(tries - 1)?);
    if let Some(failure) = error.downcast_ref::<Failure>() {
        // The server has tried its upstream already.
        if failure.is_of_upstream() && tries > 1 {
            return None;
        }
        return failure.may_pass.then_some(usual);
    }
    let miss = error.downcast_ref::<Miss>()?;
    if !miss.may_pass {
        return None;
    }
    if let Some(asked) = miss.retry_after {
        return Some(usual.max(asked).min(LONGEST_PAUSE));
    }
    (tries < TRIES_OF_A_DOWNLOAD).then_some(usual)
}

/// Whether the error would fail every file alike, as a wrong token or address or a full disk does.
pub fn dooms_all(error: &Error) -> bool {
    let is_general =
        |failure: &Failure| matches!(failure.status, None | Some(StatusCode::UNAUTHORIZED));
    error.downcast_ref().is_some_and(is_general)
        || error.is::<super::identity::Refused>()
        || error.is::<NoRoom>()
}

/// As `dooms_all`, for uploads. There a 404 means that the channel is missing.
pub fn dooms_all_uploads(error: &Error) -> bool {
    dooms_all(error)
        || error
            .downcast_ref()
            .is_some_and(|failure: &Failure| failure.status == Some(StatusCode::NOT_FOUND))
}

/// Notices that a source has gone, so that ten thousand files do not each wait out their tries.
#[derive(Default)]
pub struct Outage {
    failures_in_a_row: usize,
}

impl Outage {
    pub fn note(&mut self, failure: Option<&Error>) -> Result<()> {
        let miss = failure.and_then(|error| error.downcast_ref::<Miss>());
        let Some(miss) =
            miss.filter(|miss| miss.may_pass || miss.status == Some(StatusCode::UNAUTHORIZED))
        else {
            self.failures_in_a_row = 0;
            return Ok(());
        };
        self.failures_in_a_row += 1;
        let most = MOST_FAILURES_IN_A_ROW;
        ensure!(
            self.failures_in_a_row < most,
            "The source failed {most} times in a row, so the rest was not tried. {miss}"
        );
        Ok(())
    }
}
