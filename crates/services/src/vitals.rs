//! The metrics that are read when they are asked for: from the disks, and from the database.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use boxed::boxed;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tokio::sync::Mutex;

use model::access::Caller;
use model::refusal::Result;
use model::time::{DAY, Moment};
use store::db::{Db, LAST_BACKUP_FACT};

const EXPIRING_WITHIN: Duration = Duration::from_secs(14 * DAY.as_secs());
/// Monitoring goes on through an outage, without these.
const READ_WITHIN: Duration = Duration::from_secs(2);

pub struct Vitals {
    db: Arc<Db>,
    /// The folders whose disks are watched, each with its label.
    folders: Vec<(&'static str, PathBuf)>,
    /// The last figures, with when their reading began. Scrapes that wait together share one.
    last: Mutex<Option<(Instant, Option<Arc<Figures>>)>>,
}

struct Figures {
    /// Id, files, bytes, and when a file last came.
    channels: Vec<(i64, i64, i64, i64)>,
    last_backup: i64,
    tokens_expiring: i64,
    hooks_failing: i64,
    deliveries_waiting: i64,
}

fn family(
    registry: &mut Registry,
    name: &str,
    help: &str,
) -> Family<[(&'static str, String); 1], Gauge> {
    let gauges = Family::default();
    registry.register(name, help, gauges.clone());
    gauges
}

impl Vitals {
    pub fn new(db: Arc<Db>, folders: Vec<(&'static str, PathBuf)>) -> Self {
        Self {
            db,
            folders,
            last: Mutex::default(),
        }
    }

    async fn read_figures(&self) -> Result<Arc<Figures>> {
        self.db.need_reachable()?;
        let mut conn = self.db.read().await?;
        let now = self.db.clock.now();
        let (hooks_failing, deliveries_waiting) = conn.hooks().totals().await?;
        Ok(Arc::new(Figures {
            channels: conn.summaries().channel_totals().await?,
            last_backup: conn
                .schema()
                .fact(LAST_BACKUP_FACT)
                .await?
                .and_then(|text| text.parse().ok())
                .unwrap_or(0),
            tokens_expiring: conn
                .tokens()
                .count_ending(now, now.plus(EXPIRING_WITHIN))
                .await?,
            hooks_failing,
            deliveries_waiting,
        }))
    }

    async fn figures(&self) -> Option<Arc<Figures>> {
        let asked_at = Instant::now();
        let mut last = self.last.lock().await;
        if last.as_ref().is_none_or(|(began, _)| *began < asked_at) {
            let began = Instant::now();
            let read = tokio::time::timeout(READ_WITHIN, self.read_figures()).await;
            *last = Some((began, read.ok().and_then(Result::ok)));
        }
        last.as_ref()?.1.clone()
    }

    /// The metrics as they are now. Only the channels that `reader` may read are named.
    #[boxed]
    pub async fn registry(&self, reader: &Caller) -> Registry {
        let mut registry = Registry::with_prefix("wheelyard");
        self.register_disks(&mut registry);
        let figures = self.figures().await;
        registry.register(
            "database_up",
            "1 if the database answers",
            ConstGauge::new(i64::from(figures.is_some())),
        );
        let Some(figures) = figures else {
            return registry;
        };
        for (name, help, value) in [
            (
                "last_backup_seconds",
                "When the last whole backup began, in Unix time. 0 if there was none",
                figures.last_backup,
            ),
            (
                "tokens_expiring",
                "Tokens of services that end within 14 days",
                figures.tokens_expiring,
            ),
            (
                "hooks_failing",
                "Hooks whose last attempt failed",
                figures.hooks_failing,
            ),
            (
                "hook_deliveries_waiting",
                "Deliveries that hooks have yet to take",
                figures.deliveries_waiting,
            ),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        self.register_channels(&mut registry, &figures, reader);
        registry
    }

    fn register_disks(&self, registry: &mut Registry) {
        let free = family(
            registry,
            "disk_free_bytes",
            "Space that the server may still use",
        );
        let size = family(registry, "disk_size_bytes", "The size of that disk");
        for (name, folder) in &self.folders {
            let Ok(disk) = rustix::fs::statvfs(folder) else {
                continue;
            };
            let label = [("folder", (*name).to_owned())];
            free.get_or_create(&label)
                .set((disk.f_bavail * disk.f_frsize).cast_signed());
            size.get_or_create(&label)
                .set((disk.f_blocks * disk.f_frsize).cast_signed());
        }
    }

    fn register_channels(&self, registry: &mut Registry, figures: &Figures, reader: &Caller) {
        let files = family(registry, "channel_files", "Files that a channel lists");
        let bytes = family(registry, "channel_bytes", "Their size");
        let published = family(
            registry,
            "channel_last_publish_seconds",
            "When a file last came, in Unix time",
        );
        let channels = self.db.in_memory.channels();
        for (id, file_count, byte_count, added_at) in &figures.channels {
            let Some(channel) = channels
                .by_id(*id)
                .filter(|channel| reader.can_read(channel))
            else {
                continue;
            };
            let label = [("channel", channel.name.to_string())];
            files.get_or_create(&label).set(*file_count);
            bytes.get_or_create(&label).set(*byte_count);
            published
                .get_or_create(&label)
                .set(Moment(*added_at).seconds());
        }
    }
}
