//! Publishing from folders: the drop folder, which is emptied, and watched folders, which are only read.

mod beneath;
mod drop;
mod ledger;
mod scan;
mod take;
mod tracker;
mod worker;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use boxed::boxed;
use model::access::Caller;
use model::access::actor::System;
use model::api::ChannelChange;
use model::channel::ChannelName;
use model::refusal::{Refusal, Result};
use store::config::{Config, Times};
use store::db::Db;

use crate::catalog::Catalog;
use crate::metrics::Metrics;

/// What the folders' workers need of the server.
pub struct Services {
    pub db: Arc<Db>,
    pub catalog: Arc<Catalog>,
    pub metrics: Arc<Metrics>,
    pub node: String,
    pub times: Times,
}

impl Services {
    async fn make_channel_if_missing(&self, channel: &ChannelName, caller: &Caller) -> Result<()> {
        let exists = || self.db.in_memory.channels().get(channel.as_str()).is_some();
        if exists() {
            return Ok(());
        }
        let made = self
            .catalog
            .create_channel(channel, ChannelChange::default(), caller)
            .await;
        self.db.catch_up().await?;
        // A failure does not matter if another replica has made it meanwhile.
        if !exists() {
            made?;
        }
        Ok(())
    }
}

pub struct Folder {
    root: PathBuf,
    /// The same on every replica that sees this folder.
    id: String,
    /// The channel of a watched folder. None for the drop folder, which has a folder for each.
    watched_for: Option<ChannelName>,
    caller: Caller,
    services: Arc<Services>,
}

impl Folder {
    /// The drop folder and the watched ones. A watched folder's channel is made if there is none.
    #[boxed]
    pub async fn all(config: &Config, services: Services) -> Result<Vec<Self>> {
        let services = Arc::new(services);
        let root = std::path::absolute(config.drop_folder())?;
        let id = drop::prepare(&root, &services.db.in_memory.channels()).map_err(|error| {
            Refusal::invalid(format!(
                "Cannot write to the drop folder {} ({error}). Check its owner, or --drop.",
                root.display()
            ))
        })?;
        let caller = Caller::internal(System::DropFolder);
        let mut folders = vec![Self {
            root,
            id,
            watched_for: None,
            caller,
            services: services.clone(),
        }];
        for watch in &config.watch {
            let channel: ChannelName = watch.channel.parse()?;
            let caller = Caller::internal(System::WatchedFolder);
            let root: PathBuf = std::path::absolute(&watch.folder)?.components().collect();
            let drop_root = &folders[0].root;
            let overlaps = lies_in(&root, drop_root)
                || lies_in(&root, &config.locations.data)
                || lies_in(drop_root, &root);
            if overlaps {
                return Err(Refusal::invalid(format!(
                    "The watched folder {} overlaps the data or drop folder, which the server writes to. Keep them apart.",
                    root.display()
                )));
            }
            if !root.is_dir() {
                // No error, since a mount that is late must not keep the server down.
                tracing::warn!(folder = ?root, "the watched folder does not exist. Check --watch, and that it is mounted");
            }
            services.make_channel_if_missing(&channel, &caller).await?;
            let id = format!("watch:{}={channel}", root.display());
            if folders.iter().all(|folder| folder.id != id) {
                folders.push(Self {
                    root,
                    id,
                    watched_for: Some(channel),
                    caller,
                    services: services.clone(),
                });
            }
        }
        Ok(folders)
    }
}

fn lies_in(inner: &Path, outer: &Path) -> bool {
    match (inner.canonicalize(), outer.canonicalize()) {
        (Ok(inner), Ok(outer)) => inner.starts_with(outer),
        _ => false,
    }
}
