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
    pub async fn all(config: &Config, services: Services) -> Result<Vec<Self>> {
        let (services, root) = (
            Arc::new(services),
            std::path::absolute(config.drop_folder())?,
        );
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
            let (channel, caller): (ChannelName, _) = (
                watch.channel.parse()?,
                Caller::internal(System::WatchedFolder),
            );
            let root: PathBuf = std::path::absolute(&watch.folder)?.components().collect();
            if [&folders[0].root, &config.locations.data]
                .iter()
                .any(|own| lies_in(&root, own))
                || lies_in(&folders[0].root, &root)
            {
                return Err(Refusal::invalid(format!(
                    "The watched folder {} overlaps the data or drop folder, which the server writes to. Keep them apart.",
                    root.display()
                )));
            }
            if !root.is_dir() {
                // No error, since a mount that is late must not keep the server down.
                tracing::warn!(folder = ?root, "the watched folder does not exist. Check --watch, and that it is mounted");
            }
            if services
                .db
                .in_memory
                .channels()
                .get(channel.as_str())
                .is_none()
            {
                let made = services
                    .catalog
                    .create_channel(&channel, ChannelChange::default(), &caller)
                    .await;
                services.db.catch_up().await?;
                services
                    .db
                    .in_memory
                    .channels()
                    .get(channel.as_str())
                    .map_or(made.map(std::mem::drop), |_| Ok(()))?;
            }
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
    inner.canonicalize().is_ok_and(|inner| {
        outer
            .canonicalize()
            .is_ok_and(|outer| inner.starts_with(outer))
    })
}
