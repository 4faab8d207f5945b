//! Hashing and checking passwords: off the async threads, a few at a time, and slowly for those who guess.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use quick_cache::sync::Cache;
use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, Semaphore};

use super::{Login, latin1, legacy};
use crate::model::refusal::{Cause, Refusal, Result};
use crate::random;

pub const MAX_PASSWORD_BYTES: usize = 1024;
/// Each hash takes 19 MiB while it runs.
const HASHES_AT_ONCE: usize = 2;
const REMEMBERED_FOR: Duration = Duration::from_secs(5 * 60);
const REMEMBERED: usize = 4096;
const FREE_FAILURES: u32 = 5;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const LONGEST_QUEUE: Duration = Duration::from_secs(10);

/// Attempts at one user's password from one address take turns. Tokens, other users and remembered
/// passwords never wait here, and a right password is never refused for the failures before it.
#[derive(Default)]
struct Lane {
    failures: u32,
    last_failure: Option<Instant>,
}

pub struct Checker {
    /// Keeps the remembered digests from being a fast hash of the passwords.
    pepper: String,
    verdicts: Cache<[u8; 32], (bool, Instant)>,
    lanes: Cache<(IpAddr, String), Arc<Mutex<Lane>>>,
    workers: Arc<Semaphore>,
}

impl Checker {
    pub fn new() -> Self {
        let workers = Arc::new(Semaphore::new(HASHES_AT_ONCE));
        Self { pepper: random::hex(16), verdicts: Cache::new(REMEMBERED), lanes: Cache::new(REMEMBERED), workers }
    }

    /// With the stored hash in it, a verdict ends when the password changes.
    fn key(&self, login: &Login, hash: &str) -> [u8; 32] {
        let parts = [self.pepper.as_str(), hash, "\0", &login.secret];
        parts.iter().fold(Sha256::new(), |hasher, part| hasher.chain_update(part)).finalize().into()
    }

    fn verdict(&self, key: &[u8; 32]) -> Option<bool> {
        self.verdicts.get(key).filter(|(_, at)| at.elapsed() < REMEMBERED_FOR).map(|(is_right, _)| is_right)
    }

    pub fn remembers(&self, login: &Login, hash: &str) -> bool {
        self.verdict(&self.key(login, hash)) == Some(true)
    }

    /// Gives the password as it was set, if `login` has it. Without a hash it takes as long, and fails.
    pub async fn verify(&self, login: &Login, hash: Option<&str>, from: IpAddr) -> Result<Option<String>> {
        let key = self.key(login, hash.unwrap_or(&login.user));
        if login.secret.len() > MAX_PASSWORD_BYTES || self.verdict(&key) == Some(false) {
            return Ok(None);
        }
        let user = hash.map_or("", |_| &login.user).to_owned();
        let lane = self.lanes.get_or_insert_with(&(from, user), || Ok::<_, Refusal>(Arc::default()))?;
        let mut lane = tokio::time::timeout(LONGEST_QUEUE, lane.lock()).await.map_err(|_| {
            Refusal::new(
                Cause::Throttled,
                "Too many wrong passwords came from this address. Wait a moment, or use a token.",
            )
        })?;
        if let Some(is_right) = self.verdict(&key) {
            return Ok(is_right.then(|| login.secret.clone()));
        }
        match lane.last_failure {
            Some(at) if at.elapsed() > REMEMBERED_FOR => *lane = Lane::default(),
            Some(at) if lane.failures >= FREE_FAILURES => {
                tokio::time::sleep_until((at + PAUSE_AFTER_FAILURE).into()).await
            }
            _ => {}
        }
        let (secret, hash) = (login.secret.clone(), hash.map(str::to_owned));
        let password = self.work(move || matching_reading(secret, hash.as_deref())).await?;
        self.verdicts.insert(key, (password.is_some(), Instant::now()));
        if password.is_none() {
            *lane = Lane { failures: lane.failures.saturating_add(1), last_failure: Some(Instant::now()) };
        }
        Ok(password)
    }

    pub async fn hash(&self, password: String) -> Result<String> {
        let hashed = self.work(move || Argon2::default().hash_password(password.as_bytes())).await?;
        Ok(hashed.map_err(Refusal::internal)?.to_string())
    }

    async fn work<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let permit = self.workers.clone().acquire_owned().await.map_err(Refusal::internal)?;
        Ok(tokio::task::spawn_blocking(move || (job(), permit).0).await?)
    }
}

pub fn is_current(hash: &str) -> bool {
    hash.starts_with("$argon2id$")
}

/// Some Latin-1 passwords are also valid UTF-8, so both readings are tried.
fn matching_reading(secret: String, hash: Option<&str>) -> Option<String> {
    let other = (!secret.is_ascii()).then(|| latin1(secret.as_bytes()));
    [Some(secret), other].into_iter().flatten().find(|password| match hash {
        Some(hash) if is_current(hash) => PasswordHash::new(hash)
            .is_ok_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok()),
        Some(hash) => legacy::verify(password, hash),
        None => {
            let _ = std::hint::black_box(Argon2::default().hash_password(password.as_bytes()));
            false
        }
    })
}
