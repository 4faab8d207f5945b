//! Builds the services from the configuration.

use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::task::JoinSet;

use crate::auth::{Auth, set_admin_token};
use crate::catalog::Catalog;
use crate::config::{Config, Downloads};
use crate::db::{Change, Db};
use crate::dropfolder::{Folder, Services};
use crate::index::Index;
use crate::jobs;
use crate::metrics::Metrics;
use crate::model::channel::{ChannelSettings, MAIN};
use crate::model::refusal::{Cause, Refusal, Result};
use crate::outbound::Trust;
use crate::store::Store;
use crate::upstream::Upstreams;

const SHORTEST_ADMIN_TOKEN: usize = 32;
/// The hash of the last WHEELYARD_ADMIN_TOKEN: a new value replaces the token, and an old one does not undo a revocation.
const SUPPLIED_TOKEN: &str = "supplied-admin-token";
const SAVE_COUNTS_EVERY: Duration = Duration::from_secs(10);
const READY_WITHIN: Duration = Duration::from_secs(3);

pub struct App {
    pub config: Config,
    pub store: Store,
    pub metrics: Arc<Metrics>,
    pub auth: Auth,
    pub catalog: Arc<Catalog>,
    pub index: Index,
}

impl App {
    pub async fn open(config: Config, admin_token: Option<&str>) -> Result<Self> {
        check(&config, admin_token)?;
        let trust = Trust::read(config.ca_file.as_deref()).map_err(Refusal::invalid)?;
        let store = Store::claim(&config.locations, config.s3_public_endpoint.as_ref()).await?;
        let (db, blobs, metrics) = (store.db.clone(), store.blobs.clone(), Arc::new(Metrics::new()));
        bootstrap(&db, &config, admin_token).await?;
        db.catch_up().await?;
        let prefix = config.public_url.as_ref().map_or("", |url| url.prefix());
        if let Some(channel) = prefix.split('/').nth(1).filter(|first| db.mirror.channels().get(first).is_some()) {
            return Err(Refusal::invalid(format!(
                "--public-url begins with /{channel}, which is a channel. Choose another path."
            )));
        }
        let audience = match &config.public_url {
            Some(url) => url.host().to_owned(),
            None => format!("wheelyard-{}", &store.instance[..store.instance.len().min(12)]),
        };
        let catalog = Arc::new(Catalog::new(db.clone(), blobs.clone(), metrics.clone(), &store.node, &config));
        catalog.recover().await?;
        let upstreams = Upstreams::new(db.clone(), metrics.clone(), trust.clone(), &config);
        let index = Index::new(db.clone(), blobs, upstreams, metrics.clone(), &config);
        Ok(Self { auth: Auth::new(db, trust, audience), config, store, metrics, catalog, index })
    }

    /// Starts the background work, which stops when the set is dropped.
    pub async fn start_jobs(self: &Arc<Self>) -> Result<JoinSet<()>> {
        let (db, catalog, metrics) = (self.store.db.clone(), self.catalog.clone(), self.metrics.clone());
        let services = Services { db, catalog, metrics, node: self.store.node.clone(), times: self.config.times };
        let mut tasks = JoinSet::new();
        for folder in Folder::all(&self.config, services).await? {
            tasks.spawn(folder.run());
        }
        let app = self.clone();
        tasks.spawn(async move { jobs::follow_journal(&app.store.db).await });
        let app = self.clone();
        tasks.spawn(async move {
            loop {
                tokio::time::sleep(SAVE_COUNTS_EVERY).await;
                // What cannot be saved now is still there for the next round.
                let _ = (app.auth.save_token_uses().await, app.index.save_downloads().await);
            }
        });
        let app = self.clone();
        tasks.spawn(async move { jobs::sweep(&app.catalog, &app.metrics).await });
        let (app, interval) = (self.clone(), self.config.times.job_interval);
        tasks.spawn(
            async move { jobs::upkeep(&app.store.db, &app.catalog, &app.metrics, &app.store.node, interval).await },
        );
        Ok(tasks)
    }

    /// Whether the database and the storage answer.
    pub async fn check_ready(&self) -> Result<()> {
        let down =
            |what| Refusal::new(Cause::Unavailable, format!("The {what} does not answer. See the server's log."));
        let (database, storage) = tokio::join!(
            tokio::time::timeout(READY_WITHIN, self.store.db.catch_up()),
            tokio::time::timeout(READY_WITHIN, self.store.blobs.instance())
        );
        database.ok().and_then(Result::ok).ok_or_else(|| down("database"))?;
        matches!(storage, Ok(Ok(Some(id))) if id == self.store.instance).then_some(()).ok_or_else(|| down("storage"))
    }

    /// Saves what is only in memory, and hands this server's work to the other replicas.
    pub async fn close(&self) -> Result<()> {
        self.store.db.need_reachable()?;
        self.auth.save_token_uses().await?;
        self.index.save_downloads().await?;
        let mut write = self.store.db.write().await?;
        write.release_leases(&self.store.node).await?;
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
    let has_bucket = config.locations.storage.as_ref().is_some_and(|storage| storage.starts_with("s3://"));
    if config.downloads == Downloads::Redirect && !has_bucket {
        return Err(Refusal::invalid(
            "--downloads redirect needs a bucket to redirect to. Give --storage s3://BUCKET/PREFIX.",
        ));
    }
    Ok(())
}

/// Gives a new server its first channel and its admin token.
async fn bootstrap(db: &Db, config: &Config, admin_token: Option<&str>) -> Result<()> {
    let (mut write, actor) = (db.write().await?, "server");
    let is_new = write.last_serial().await? == 0;
    if is_new {
        let settings = ChannelSettings::default();
        write.save_channel(&MAIN.parse()?, &settings).await?;
        let detail = settings.describe().join(", ");
        write.log(Change { actor, action: "channel-create", channel: Some(MAIN), project: None, detail }).await?;
    }
    let supplied = admin_token.map(|token| hex::encode(Sha256::digest(token)));
    if is_new || (supplied.is_some() && supplied != write.fact(SUPPLIED_TOKEN).await?) {
        set_admin_token(&mut write, admin_token, &config.locations.data, actor).await?;
        write.set_fact(SUPPLIED_TOKEN, &supplied.unwrap_or_default()).await?;
    }
    write.commit().await
}
