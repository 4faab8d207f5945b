//! Hashing and checking passwords: off the async threads, a few at a time, and slowly for those who guess.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use boxed::boxed;
use quick_cache::sync::Cache;
use tokio::sync::Semaphore;

use model::hash::{Hasher, Sha256};
use model::random;
use model::refusal::{Cause, Refusal, Result};
use store::db::StoredUser;

use super::legacy;
use super::login::{Login, latin1};

pub const MAX_PASSWORD_BYTES: usize = 1024;
/// Each hash takes 19 MiB while it runs.
const HASHES_AT_ONCE: usize = 2;
const REMEMBERED_FOR: Duration = Duration::from_secs(5 * 60);
const REMEMBERED: usize = 4096;
const FREE_FAILURES: u32 = 5;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const LONGEST_QUEUE: Duration = Duration::from_secs(10);

/// One address's attempts at one user's password. Tokens, other users and other addresses never wait here.
/// The right password waits in line with the wrong ones: a quicker answer would give it away.
#[derive(Default)]
struct Attempts {
    /// Held for one attempt at a time.
    failures: tokio::sync::Mutex<Failures>,
    shortcut: parking_lot::Mutex<Shortcut>,
}

#[derive(Default)]
struct Failures {
    count: u32,
    last: Option<Instant>,
}

impl Failures {
    /// Waits out the pause that earlier failures call for, and counts one more.
    /// An attempt is a failure until it proves right, so that hanging up gains nothing.
    async fn pause_and_count(&mut self) {
        match self.last {
            Some(at) if at.elapsed() > REMEMBERED_FOR => self.count = 0,
            Some(at) if self.count >= FREE_FAILURES => {
                tokio::time::sleep_until((at + PAUSE_AFTER_FAILURE).into()).await
            }
            _ => {}
        }
        self.count = self.count.saturating_add(1);
        self.last = Some(Instant::now());
    }
}

/// Lets a proven password in at once. Its quick answer would tell a guesser as much as a hash does, so after a few
/// misses it is shut, until the password is proven again.
#[derive(Default)]
struct Shortcut {
    proven: Option<(Sha256, Instant)>,
    misses: u32,
}

pub struct Checker {
    /// Keeps the remembered digests from being a fast hash of the passwords.
    pepper: String,
    verdicts: Cache<Sha256, (bool, Instant)>,
    /// By address and the user's fingerprint. All unknown users share one.
    attempts: Cache<(IpAddr, Option<Sha256>), Arc<Attempts>>,
    workers: Arc<Semaphore>,
}

impl Checker {
    pub fn new() -> Self {
        let workers = Arc::new(Semaphore::new(HASHES_AT_ONCE));
        Self {
            pepper: random::hex(16),
            verdicts: Cache::new(REMEMBERED),
            attempts: Cache::new(REMEMBERED),
            workers,
        }
    }

    /// The key of a remembered verdict. It covers the stored hash, so a verdict ends when the password changes.
    fn digest(&self, login: &Login, user: Option<&StoredUser>) -> Sha256 {
        let mut hasher = Hasher::default();
        for part in [
            &self.pepper,
            user.map_or(&login.user, |user| &user.password_hash),
            "\0",
            &login.secret,
        ] {
            hasher.update(part.as_bytes());
        }
        hasher.finish()
    }

    fn verdict(&self, digest: &Sha256) -> Option<bool> {
        self.verdicts
            .get(digest)
            .filter(|(_, at)| at.elapsed() < REMEMBERED_FOR)
            .map(|(is_right, _)| is_right)
    }

    pub fn remembers(&self, login: &Login, user: &StoredUser, from: IpAddr) -> bool {
        let attempts = self.attempts.get(&(network(from), Some(user.fingerprint)));
        attempts
            .is_some_and(|attempts| self.try_shortcut(&attempts, self.digest(login, Some(user))))
    }

    fn try_shortcut(&self, attempts: &Attempts, digest: Sha256) -> bool {
        let mut shortcut = attempts.shortcut.lock();
        let is_proven = shortcut
            .proven
            .is_some_and(|(proven, at)| proven == digest && at.elapsed() < REMEMBERED_FOR);
        // A job that repeats an old password is guessing nothing.
        if !is_proven && self.verdict(&digest) != Some(false) {
            shortcut.misses = shortcut.misses.saturating_add(1);
        }
        is_proven && shortcut.misses < FREE_FAILURES
    }

    /// Gives the password as it was set, if `login` has it. Without a user it takes as long, and fails.
    #[boxed]
    pub async fn verify(
        &self,
        login: &Login,
        user: Option<&StoredUser>,
        from: IpAddr,
    ) -> Result<Option<String>> {
        let digest = self.digest(login, user);
        if login.secret.len() > MAX_PASSWORD_BYTES || self.verdict(&digest) == Some(false) {
            return Ok(None);
        }
        let key = (network(from), user.map(|user| user.fingerprint));
        let attempts = self
            .attempts
            .get_or_insert_with(&key, || Ok::<_, Refusal>(Arc::default()))?;
        let Ok(mut failures) = tokio::time::timeout(LONGEST_QUEUE, attempts.failures.lock()).await
        else {
            return Err(Refusal::new(
                Cause::Throttled,
                "Too many wrong passwords came from this address. Wait a moment, or use a token.",
            ));
        };
        // An attempt before this one may have settled it.
        if self.verdict(&digest) == Some(false) {
            return Ok(None);
        }
        if self.try_shortcut(&attempts, digest) {
            return Ok(Some(login.secret.clone()));
        }
        failures.pause_and_count().await;
        let password = match self.verdict(&digest) {
            Some(is_right) => is_right.then(|| login.secret.clone()),
            None => {
                let secret = login.secret.clone();
                let hash = user.map(|user| user.password_hash.clone());
                self.work(move || matching_reading(secret, hash.as_deref()))
                    .await?
            }
        };
        self.verdicts
            .insert(digest, (password.is_some(), Instant::now()));
        if password.is_some() {
            failures.count -= 1;
            let misses = failures.count.min(FREE_FAILURES - 1);
            *attempts.shortcut.lock() = Shortcut {
                proven: Some((digest, Instant::now())),
                misses,
            };
        }
        Ok(password)
    }

    #[boxed]
    pub async fn hash(&self, password: String) -> Result<String> {
        let hashed = self
            .work(move || Argon2::default().hash_password(password.as_bytes()))
            .await?;
        Ok(hashed.map_err(Refusal::internal)?.to_string())
    }

    async fn work<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let permit =
            tokio::time::timeout(LONGEST_QUEUE, self.workers.clone().acquire_owned()).await;
        let permit = permit.map_err(|_| Refusal::busy("other passwords"))?;
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            job()
        });
        Ok(task.await?)
    }
}

/// The network that attempts are counted by. One machine on IPv6 has a whole /64 to choose its address from.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(six) => IpAddr::V6((six.to_bits() >> 64 << 64).into()),
        four => four,
    }
}

pub fn is_current(hash: &str) -> bool {
    hash.starts_with("$argon2id$")
}

/// The reading of `secret` that matches the hash. Some Latin-1 passwords are also valid UTF-8, so both are tried.
fn matching_reading(secret: String, hash: Option<&str>) -> Option<String> {
    if is_password_of(&secret, hash) {
        return Some(secret);
    }
    if secret.is_ascii() {
        return None;
    }
    let as_latin1 = latin1(secret.as_bytes());
    is_password_of(&as_latin1, hash).then_some(as_latin1)
}

/// Whether the password has this hash. Without one it takes as long, so that the time does not tell who is a user.
fn is_password_of(password: &str, hash: Option<&str>) -> bool {
    match hash {
        Some(hash) if is_current(hash) => PasswordHash::new(hash).is_ok_and(|hash| {
            Argon2::default()
                .verify_password(password.as_bytes(), &hash)
                .is_ok()
        }),
        Some(hash) => legacy::verify(password, hash),
        None => {
            let _ = std::hint::black_box(Argon2::default().hash_password(password.as_bytes()));
            false
        }
    }
}
