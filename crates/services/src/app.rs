//! Builds the services from the configuration.

use std::sync::Arc;
use std::time::Duration;

use boxed::boxed;
use model::access::actor::System;
use model::channel::{Channel, ChannelSettings, MAIN};
use model::hash::Sha256;
use model::journal::event::{Change, ChannelEdit};
use model::refusal::{Cause, Refusal, Result};
use store::Store;
use store::blobs::BucketSettings;
use store::budget::Budget;
use store::config::{Config, Downloads};
use store::db::{Db, Leftover};
use system::clock::Clock;
use system::outbound::Trust;

use crate::auth::{Auth, set_admin_token};
use crate::catalog::Catalog;
use crate::dropfolder::{Folder, Services};
use crate::fleet::Fleet;
use crate::hooks::Hooks;
use crate::index::Index;
use crate::inspector::Inspector;
use crate::jobs::{Jobs, Supervisor};
use crate::metrics::Metrics;
use crate::remote::Client;
use crate::reports::Reports;
use crate::setup::Settings;
use crate::upstream::{Feed, Upstreams};
use crate::vitals::Vitals;

const SHORTEST_ADMIN_TOKEN: usize = 32;
/// The hash of the last WHEELYARD_ADMIN_TOKEN: a new value replaces the token, and an old one does not undo a revocation.
const SUPPLIED_TOKEN: &str = "supplied-admin-token";
const SAVE_COUNTS_EVERY: Duration = Duration::from_secs(10);
const READY_WITHIN: Duration = Duration::from_secs(3);

pub struct App {
    pub config: Config,
    pub store: Store,
    pub clock: Clock,
    pub budget: Arc<Budget>,
    pub metrics: Arc<Metrics>,
    pub auth: Arc<Auth>,
    pub hooks: Arc<Hooks>,
    pub settings: Settings,
    pub vitals: Vitals,
    pub catalog: Arc<Catalog>,
    pub index: Arc<Index>,
    pub reports: Arc<Reports>,
    pub fleet: Arc<Fleet>,
    inspector: Arc<Inspector>,
    pub upstreams: Arc<Upstreams>,
}

impl App {
    #[boxed]
    pub async fn open(config: Config, admin_token: Option<&str>) -> Result<Self> {
        check(&config, admin_token)?;
        let trust = Trust::read(config.ca_file.as_deref()).map_err(Refusal::invalid)?;
        let clock = Clock::from_environment();
        let budget = Arc::new(Budget::new(config.limits.work_memory));
        let store = open_store(&config, &trust, &budget, &clock).await?;
        let db = store.db.clone();
        let metrics = Arc::new(Metrics::register());
        bootstrap(&db, &config, admin_token).await?;
        db.catch_up().await?;
        check_public_url(&config, &db)?;
        let inspector = new_inspector(&config, &store, &budget);
        let client = Arc::new(Client::new(
            trust.clone(),
            metrics.clone(),
            config.times.body_timeout,
            clock.clone(),
        ));
        let catalog = open_catalog(&config, &store, &budget, &inspector, &client).await;
        let upstreams = Arc::new(Upstreams::new(
            &store,
            budget.clone(),
            catalog.clone(),
            metrics.clone(),
            client,
            trust.clone(),
            &config,
        ));
        move_old_cache(&config, &upstreams).await;
        let index = Arc::new(Index::new(
            db.clone(),
            store.blobs.clone(),
            budget.clone(),
            upstreams.clone(),
            inspector.clone(),
            metrics.clone(),
            &config,
        ));
        let auth = new_auth(&config, &store, &trust)?;
        Ok(Self {
            hooks: Arc::new(Hooks::new(db.clone(), auth.clone(), trust, &config)),
            settings: Settings {
                db: db.clone(),
                auth: auth.clone(),
                catalog: catalog.clone(),
                upstreams: upstreams.clone(),
            },
            reports: Arc::new(Reports::new(index.clone())),
            fleet: Arc::new(Fleet::new(
                auth.clone(),
                catalog.clone(),
                index.clone(),
                &store.node,
            )),
            vitals: new_vitals(&config, &store),
            auth,
            config,
            store,
            clock,
            budget,
            metrics,
            catalog,
            index,
            inspector,
            upstreams,
        })
    }

    /// Starts the background work, which stops when the supervisor is dropped.
    #[boxed]
    pub async fn start_jobs(self: &Arc<Self>) -> Result<Supervisor> {
        let db = self.store.db.clone();
        let catalog = self.catalog.clone();
        let metrics = self.metrics.clone();
        let node = self.store.node.clone();
        let times = self.config.times;
        let mut supervisor = Supervisor::new(metrics.clone());
        let services = Services {
            db: db.clone(),
            catalog: catalog.clone(),
            metrics: metrics.clone(),
            node: node.clone(),
            times,
        };
        for folder in Folder::all(&self.config, services).await? {
            supervisor.start("folder", Arc::new(folder), Folder::run);
        }
        let jobs = Arc::new(Jobs {
            db,
            catalog,
            budget: self.budget.clone(),
            metrics,
            node,
            interval: times.job_interval,
        });
        supervisor.start("journal", jobs.clone(), Jobs::follow_journal);
        supervisor.start("sweep", jobs.clone(), Jobs::sweep);
        supervisor.start("upkeep", jobs, Jobs::upkeep);
        supervisor.start("wheels", self.inspector.clone(), Inspector::read_backlog);
        supervisor.start(
            "wanted-wheels",
            self.inspector.clone(),
            Inspector::read_wanted,
        );
        supervisor.start("fetched-files", self.upstreams.clone(), Upstreams::tidy);
        supervisor.start("kept-files", self.upstreams.clone(), Upstreams::retry_kept);
        if self.upstreams.feed.is_configured() {
            self.upstreams.feed.begin().await;
            supervisor.start("advisories", self.upstreams.feed.clone(), Feed::follow);
            supervisor.start(
                "audit",
                self.upstreams.clone(),
                Upstreams::follow_advisories,
            );
        }
        supervisor.start("environments", self.fleet.clone(), Fleet::watch);
        supervisor.start("hooks", self.hooks.clone(), Hooks::run);
        supervisor.start("counts", self.clone(), Self::save_counts);
        Ok(supervisor)
    }

    async fn save_counts(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SAVE_COUNTS_EVERY).await;
            // What cannot be saved now is still there for the next round.
            let _ = self.auth.save_token_uses().await;
            let _ = self.index.save_downloads().await;
            let cutoff = self.clock.now().minus(Leftover::MINTED_TOKENS_STAY);
            self.store.db.in_memory.forget_minted_tokens(cutoff);
        }
    }

    /// Fails at once while the database is out of reach.
    pub fn need_database(&self) -> Result<()> {
        self.store.db.need_reachable()
    }

    /// Fails once the channels and credentials in memory can no longer be trusted.
    #[boxed]
    pub async fn need_current_state(&self) -> Result<()> {
        self.store
            .db
            .need_current(self.config.times.max_stale)
            .await
    }

    /// Fails unless the database and the storage answer.
    #[boxed]
    pub async fn check_ready(&self) -> Result<()> {
        let down = |what| {
            Refusal::new(
                Cause::Unavailable,
                format!("The {what} does not answer. See the server's log."),
            )
        };
        let (database, storage) = tokio::join!(
            tokio::time::timeout(READY_WITHIN, self.store.db.catch_up()),
            tokio::time::timeout(READY_WITHIN, self.store.blobs.instance())
        );
        database.map_err(|_| down("database"))??;
        match storage {
            Ok(Ok(Some(id))) if id == self.store.instance => Ok(()),
            _ => Err(down("storage")),
        }
    }

    /// Saves what is only in memory, and hands this server's work to the other replicas.
    #[boxed]
    pub async fn close(&self) -> Result<()> {
        self.store.db.need_reachable()?;
        self.auth.save_token_uses().await?;
        self.index.save_downloads().await?;
        let mut write = self.store.db.write().await?;
        write
            .housekeeping()
            .release_leases(&self.store.node)
            .await?;
        write.commit().await?;
        self.store.db.close().await;
        Ok(())
    }
}

fn check(config: &Config, admin_token: Option<&str>) -> Result<()> {
    if admin_token.is_some_and(|token| token.chars().count() < SHORTEST_ADMIN_TOKEN) {
        return Err(Refusal::invalid(format!(
            "WHEELYARD_ADMIN_TOKEN has under {SHORTEST_ADMIN_TOKEN} characters. Make one with 'openssl rand -hex 24'."
        )));
    }
    let has_bucket = config
        .locations
        .storage
        .as_ref()
        .is_some_and(|storage| storage.starts_with("s3://"));
    if config.downloads == Downloads::Redirect && !has_bucket {
        return Err(Refusal::invalid(
            "--downloads redirect needs a bucket to redirect to. Give --storage s3://BUCKET/PREFIX.",
        ));
    }
    Ok(())
}

async fn open_store(
    config: &Config,
    trust: &Trust,
    budget: &Arc<Budget>,
    clock: &Clock,
) -> Result<Store> {
    let bucket = BucketSettings {
        public_endpoint: config.s3_public_endpoint.clone(),
        trust: trust.clone(),
        budget: budget.clone(),
        cache_size: Some(config.limits.bucket_cache_size),
    };
    Store::open(&config.locations, bucket, clock.clone()).await
}

fn new_inspector(config: &Config, store: &Store, budget: &Arc<Budget>) -> Arc<Inspector> {
    Arc::new(Inspector::new(
        store.db.clone(),
        store.blobs.clone(),
        budget.clone(),
        config.limits.archive(),
        &store.node,
    ))
}

/// Makes the catalog, and cleans up after writes that were cut short.
async fn open_catalog(
    config: &Config,
    store: &Store,
    budget: &Arc<Budget>,
    inspector: &Arc<Inspector>,
    client: &Arc<Client>,
) -> Arc<Catalog> {
    let catalog = Arc::new(Catalog::new(
        store.db.clone(),
        store.blobs.clone(),
        budget.clone(),
        inspector.clone(),
        client.clone(),
        &store.node,
        config,
    ));
    // A full disk must not keep the server from starting. Uploads meet the same fault, and name it.
    if let Err(error) = catalog
        .recover()
        .await
        .and_then(|()| store.db.headroom.secure())
    {
        tracing::warn!(%error, "the server starts, but may not be able to write");
    }
    catalog
}

async fn move_old_cache(config: &Config, upstreams: &Arc<Upstreams>) {
    if let Err(error) = upstreams.move_old_folder(&config.locations.data).await {
        tracing::warn!(%error, "the folder upstream-cache could not be moved into the storage, which the next start tries again");
    }
}

fn new_auth(config: &Config, store: &Store, trust: &Trust) -> Result<Arc<Auth>> {
    let audience = audience(config, &store.instance);
    let auth = Auth::new(store.db.clone(), trust.clone(), audience, &config.sign_on)?;
    Ok(Arc::new(auth))
}

fn new_vitals(config: &Config, store: &Store) -> Vitals {
    let mut folders = vec![("data", config.locations.data.clone())];
    if let Some(storage) = store.blobs.folder() {
        folders.push(("storage", storage));
    }
    Vitals::new(store.db.clone(), folders)
}

/// Refuses a public URL whose path begins with the name of a channel.
fn check_public_url(config: &Config, db: &Db) -> Result<()> {
    let prefix = config.public_url.as_ref().map_or("", |url| url.prefix());
    if let Some(channel) = prefix.split('/').nth(1)
        && db.in_memory.channels().get(channel).is_some()
    {
        return Err(Refusal::invalid(format!(
            "--public-url begins with /{channel}, which is a channel. Choose another path."
        )));
    }
    Ok(())
}

/// The audience that an OIDC token must name to be meant for this server.
fn audience(config: &Config, instance: &str) -> String {
    match &config.public_url {
        Some(url) => url.host().to_owned(),
        None => format!("wheelyard-{}", &instance[..instance.len().min(12)]),
    }
}

/// Gives a new server its first channel and its admin token.
async fn bootstrap(db: &Db, config: &Config, admin_token: Option<&str>) -> Result<()> {
    let mut write = db.write().await?;
    let is_new = write.serial() == 0;
    if is_new {
        let main = Channel {
            id: write.serial() + 1,
            name: MAIN.parse()?,
            settings: ChannelSettings::default(),
        };
        write.channels().save(&main).await?;
        let at = write.at;
        write
            .history()
            .note_inclusions(&main, &Default::default(), at)
            .await?;
        write.log(
            &System::Server.into(),
            Change::Channel {
                name: main.name,
                change: ChannelEdit::Create(main.settings),
            },
        );
    }
    let supplied = admin_token.map(|token| Sha256::of(token).to_string());
    if is_new || (supplied.is_some() && supplied != write.schema().fact(SUPPLIED_TOKEN).await?) {
        set_admin_token(
            &mut write,
            admin_token,
            &config.locations.data,
            System::Server,
        )
        .await?;
        write
            .schema()
            .set_fact(SUPPLIED_TOKEN, &supplied.unwrap_or_default())
            .await?;
    }
    write.commit().await
}
