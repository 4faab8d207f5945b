//! What a server holds in memory so that a warm request needs no query. The journal keeps it current.

use std::collections::HashMap;
use std::hash::Hasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, ArcSwapOption, Guard};
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use model::access::Identity;
use model::api::Publisher;
use model::channel::all::Channels;
use model::channel::{Channel, ChannelName};
use model::hash::Sha256;
use model::refusal::{Cause, Refusal};
use model::time::Moment;
use model::upstream::advisory::Advisories;
use model::upstream::block::Blocks;

use super::journal::Position;
use super::tokens::StoredToken;
use super::users::StoredUser;

/// Projects share counters by hash. A collision only costs a page being built again.
const PROJECT_SLOTS: usize = 16_384;
/// The counter after theirs moves with each of them.
const ANY_PROJECT: usize = PROJECT_SLOTS;

/// Taken before reading from the database. What was built from that read holds while the stamp is current.
#[derive(Clone, Copy)]
pub struct Stamp {
    counter: usize,
    /// The counter of a second project.
    also: Option<usize>,
    count: u64,
}

impl Stamp {
    /// Whether what was built under this stamp has every change that had been made when `other` was taken.
    pub fn is_as_new_as(self, other: Self) -> bool {
        (self.counter, self.also) == (other.counter, other.also) && self.count >= other.count
    }
}

pub struct InMemory {
    channels: ArcSwap<Channels>,
    blocks: ArcSwap<Blocks>,
    /// Advisories come from the feed, and not from the journal.
    advisories: ArcSwap<Advisories>,
    credentials: RwLock<Credentials>,
    publishers: ArcSwap<Vec<Publisher>>,
    /// Moves when channels, blocks or advisories change, which may touch any page.
    everything: AtomicU64,
    projects: Box<[AtomicU64]>,
    /// The last event applied. None until the first load.
    position: Mutex<Option<Position>>,
    channel_changes: watch::Sender<()>,
    started: Instant,
    /// When it was last known to be current, in milliseconds since `started`.
    current_at: AtomicU64,
    /// The journal has shown that channels or credentials are not as they are here.
    is_known_wrong: AtomicBool,
    outage: ArcSwapOption<Outage>,
}

/// Why the journal cannot be followed.
pub struct Outage {
    pub refusal: Refusal,
    /// Whether the copy in memory is known to be wrong. If the database is merely out of reach, it is trusted for a while.
    pub is_memory_wrong: bool,
}

#[derive(Default)]
struct Credentials {
    /// By the SHA-256 of the secret.
    tokens: HashMap<Sha256, Arc<StoredToken>>,
    token_hashes: HashMap<String, Vec<Sha256>>,
    users: HashMap<String, Arc<StoredUser>>,
    user_identities: HashMap<Sha256, Arc<Identity>>,
}

/// What some events have changed, as it is now. None stands for what is gone.
#[derive(Default)]
pub(super) struct Update {
    /// Whether this is the whole state, so that all that it lacks is gone.
    pub is_whole: bool,
    pub projects: Vec<String>,
    pub channels: Vec<(ChannelName, Option<Channel>)>,
    /// All blocks, if any has changed.
    pub blocks: Option<Blocks>,
    /// All trusted publishers, if any has changed.
    pub publishers: Option<Vec<Publisher>>,
    /// Each token's name and secrets.
    pub tokens: Vec<(String, Vec<StoredToken>)>,
    pub users: Vec<(String, Option<StoredUser>)>,
}

impl Default for InMemory {
    fn default() -> Self {
        Self {
            channels: ArcSwap::default(),
            blocks: ArcSwap::default(),
            advisories: ArcSwap::default(),
            credentials: RwLock::default(),
            publishers: ArcSwap::default(),
            everything: AtomicU64::new(0),
            projects: (0..=ANY_PROJECT).map(|_| AtomicU64::new(0)).collect(),
            position: Mutex::default(),
            channel_changes: watch::Sender::new(()),
            started: Instant::now(),
            current_at: AtomicU64::new(0),
            is_known_wrong: AtomicBool::new(false),
            outage: ArcSwapOption::empty(),
        }
    }
}

impl InMemory {
    pub fn channels(&self) -> Arc<Channels> {
        self.channels.load_full()
    }

    pub fn blocks(&self) -> Arc<Blocks> {
        self.blocks.load_full()
    }

    pub fn publishers(&self) -> Arc<Vec<Publisher>> {
        self.publishers.load_full()
    }

    pub fn advisories(&self) -> Arc<Advisories> {
        self.advisories.load_full()
    }

    pub fn set_advisories(&self, advisories: Advisories) {
        self.advisories.store(Arc::new(advisories));
        self.everything.fetch_add(1, SeqCst);
    }

    pub fn channel_changes(&self) -> watch::Receiver<()> {
        self.channel_changes.subscribe()
    }

    pub fn token(&self, secret: &Sha256) -> Option<Arc<StoredToken>> {
        self.credentials.read().tokens.get(secret).cloned()
    }

    pub fn user(&self, name: &str) -> Option<Arc<StoredUser>> {
        self.credentials.read().users.get(name).cloned()
    }

    pub fn has_users(&self) -> bool {
        !self.credentials.read().users.is_empty()
    }

    /// The identity of the token or the user that has this fingerprint now.
    pub fn identity(&self, fingerprint: &Sha256) -> Option<Arc<Identity>> {
        let credentials = self.credentials.read();
        let of_token = credentials
            .tokens
            .get(fingerprint)
            .map(|token| &token.identity);
        of_token
            .or_else(|| credentials.user_identities.get(fingerprint))
            .cloned()
    }

    /// Forgets the minted tokens that have ended. Collection removes them from the database with no event.
    pub fn forget_minted_tokens(&self, ended_before: Moment) {
        let Credentials {
            tokens,
            token_hashes,
            ..
        } = &mut *self.credentials.write();
        let has_ended = |token: &StoredToken| {
            token
                .identity
                .expires_at
                .is_some_and(|end| end < ended_before)
        };
        for (_, token) in
            tokens.extract_if(|_, token| token.publisher.is_some() && has_ended(token))
        {
            token_hashes.remove(&token.name);
        }
    }

    pub(super) fn token_names(&self, is_wanted: impl Fn(&StoredToken) -> bool) -> Vec<String> {
        let credentials = self.credentials.read();
        credentials
            .tokens
            .values()
            .filter(|token| is_wanted(token))
            .map(|token| token.name.clone())
            .collect()
    }

    /// A stamp for what is built from one project, or with None from any.
    pub fn stamp(&self, project: Option<&str>) -> Stamp {
        self.stamp_with(project, None)
    }

    /// A stamp for what depends on a second project too.
    pub fn stamp_with(&self, project: Option<&str>, also: Option<&str>) -> Stamp {
        let counter = project.map_or(ANY_PROJECT, counter_of);
        let also = also.map(counter_of);
        Stamp {
            counter,
            also,
            count: self.count(counter, also),
        }
    }

    pub fn is_current(&self, stamp: Stamp) -> bool {
        stamp.count == self.count(stamp.counter, stamp.also)
    }

    fn count(&self, counter: usize, also: Option<usize>) -> u64 {
        let of = |counter: usize| self.projects[counter].load(SeqCst);
        self.everything.load(SeqCst) + of(counter) + also.map_or(0, of)
    }

    pub(super) fn position(&self) -> Option<Position> {
        *self.position.lock()
    }

    /// Applies what has changed between two positions. If this copy has moved on from `from`, only the counters change,
    /// since whoever moved it had newer news.
    pub(super) fn apply(&self, from: Option<Position>, to: Position, update: Update) {
        for project in &update.projects {
            self.projects[counter_of(project)].fetch_add(1, SeqCst);
            self.projects[ANY_PROJECT].fetch_add(1, SeqCst);
        }
        let mut position = self.position.lock();
        if *position != from {
            return;
        }
        if update.is_whole || !update.tokens.is_empty() || !update.users.is_empty() {
            let mut credentials = self.credentials.write();
            if update.is_whole {
                *credentials = Credentials::default();
            }
            for (name, secrets) in update.tokens {
                credentials.set_token(name, secrets);
            }
            for (name, user) in update.users {
                credentials.set_user(name, user);
            }
        }
        if let Some(publishers) = update.publishers {
            self.publishers.store(Arc::new(publishers));
        }
        if let Some(blocks) = update.blocks {
            self.blocks.store(Arc::new(blocks));
            self.everything.fetch_add(1, SeqCst);
        }
        if update.is_whole || !update.channels.is_empty() {
            self.set_channels(update.channels, update.is_whole);
        }
        *position = Some(to);
    }

    fn set_channels(&self, changed: Vec<(ChannelName, Option<Channel>)>, is_whole: bool) {
        let mut channels = if is_whole {
            Channels::default()
        } else {
            Channels::clone(&self.channels.load())
        };
        // A new channel is on no cached page.
        let touches_pages = is_whole
            || changed
                .iter()
                .any(|(name, _)| channels.get(name.as_str()).is_some());
        for (name, channel) in changed {
            match channel {
                Some(channel) => channels.insert(channel),
                None => channels.remove(name.as_str()),
            }
        }
        self.channels.store(Arc::new(channels));
        if touches_pages {
            self.everything.fetch_add(1, SeqCst);
        }
        self.channel_changes.send_replace(());
    }

    /// How long ago it was last known to be current.
    pub(super) fn age(&self) -> Duration {
        self.started
            .elapsed()
            .saturating_sub(Duration::from_millis(self.current_at.load(SeqCst)))
    }

    pub(super) fn outage(&self) -> Guard<Option<Arc<Outage>>> {
        self.outage.load()
    }

    pub(super) fn note_wrong(&self) {
        self.is_known_wrong.store(true, SeqCst);
    }

    pub(super) fn note_current(&self, at: Instant) {
        self.current_at
            .store(at.duration_since(self.started).as_millis() as u64, SeqCst);
        self.is_known_wrong.store(false, SeqCst);
        self.outage.store(None);
    }

    pub(super) fn note_outage(&self, refusal: Refusal) {
        let is_memory_wrong = self.is_known_wrong.load(SeqCst) || refusal.cause == Cause::Internal;
        let refusal = Refusal::new(Cause::Unavailable, refusal.to_string());
        self.outage.store(Some(Arc::new(Outage {
            refusal,
            is_memory_wrong,
        })));
    }
}

impl Credentials {
    fn set_token(&mut self, name: String, secrets: Vec<StoredToken>) {
        for old in self.token_hashes.remove(&name).unwrap_or_default() {
            self.tokens.remove(&old);
        }
        for token in secrets {
            self.token_hashes
                .entry(name.clone())
                .or_default()
                .push(token.secret);
            self.tokens.insert(token.secret, Arc::new(token));
        }
    }

    fn set_user(&mut self, name: String, user: Option<StoredUser>) {
        if let Some(old) = self.users.remove(&name) {
            self.user_identities.remove(&old.fingerprint);
        }
        if let Some(user) = user {
            self.user_identities
                .insert(user.fingerprint, user.identity.clone());
            self.users.insert(name, Arc::new(user));
        }
    }
}

fn counter_of(project: &str) -> usize {
    let mut hasher = std::hash::DefaultHasher::new();
    hasher.write(project.as_bytes());
    hasher.finish() as usize % PROJECT_SLOTS
}
