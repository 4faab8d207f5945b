//! Format 1 held fetched files in a folder of each server. They move from there into the storage.

use std::fs;
use std::fs::File;
use std::io::ErrorKind;
use std::sync::Arc;

use model::access::actor::{Actor, System};
use model::refusal::Result;
use store::blobs::Spooled;
use store::budget::blocking;
use store::db::{Fetched, Use};
use wheel::packaging::archive::ArchiveError;
use wheel::packaging::filename::Filename;

use super::Upstreams;
use crate::catalog::Arrival;

impl Upstreams {
    /// Who fetched these files is not known, so each channel that has their upstream counts as having done so.
    pub(super) async fn note_old_uses(&self) -> Result<()> {
        loop {
            let files = self.db.read().await?.fetched_in_format_1().await?;
            if files.is_empty() {
                return Ok(());
            }
            let mut write = self.db.write().await?;
            let (channels, now, actor) = (
                self.db.in_memory.channels(),
                write.at,
                Actor::from(System::Server).to_string(),
            );
            for file in &files {
                write.save_fetched(file).await?;
                for channel in channels.iter() {
                    if channel
                        .settings
                        .upstreams
                        .iter()
                        .any(|upstream| upstream.source() == file.source)
                    {
                        let (key, source, actor) =
                            (file.key.clone(), file.source.clone(), actor.clone());
                        write
                            .note_use(
                                &Use {
                                    key,
                                    source,
                                    channel_id: channel.id,
                                    actor,
                                    is_kept: false,
                                    snapshot_at: None,
                                },
                                now,
                            )
                            .await?;
                    }
                }
            }
            write.commit().await?;
        }
    }

    /// Empties this server's folder, and removes it.
    pub(super) async fn carry_all_over(self: &Arc<Self>) -> Result<()> {
        let entries = match fs::read_dir(&self.old_cache) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            entries => entries?,
        };
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let (source, key) = name.split_once('-').unwrap_or_default();
            let known = self.db.read().await?.fetched_as(&[], key).await?;
            match known.iter().find(|file| file.source == source) {
                Some(file) => drop(self.carry_over(file).await?),
                None => fs::remove_file(entry.path())?,
            }
        }
        Ok(fs::remove_dir(&self.old_cache)?)
    }

    /// True if the storage has its bytes afterwards. Those that are no sound archive are dropped.
    pub(super) async fn carry_over(&self, file: &Fetched) -> Result<bool> {
        let path = self.old_cache.join(format!("{}-{}", file.source, file.key));
        if !path.exists() {
            return Ok(false);
        }
        let _turn = self.carrying.lock().await;
        if let Ok(old) = File::open(&path) {
            self.db.headroom.secure()?;
            let spool = self.blobs.new_spool_path();
            let spooled =
                Arc::new(blocking(move || Spooled::copy_of(&old, spool, u64::MAX)).await?);
            let (mut examined, mut is_sound) = (None, spooled.sha256 == file.sha256);
            if let Ok(filename) =
                Filename::parse(&file.link.filename, file.project.parse().ok().as_ref())
            {
                let finding = self.catalog.examine_fetched(&filename, &spooled).await?;
                is_sound &= !matches!(finding, Err(ArchiveError::Broken(_)));
                examined = finding.ok();
            }
            if is_sound {
                self.record(Arrival {
                    file: file.clone(),
                    spooled,
                    examined,
                    asked: None,
                    is_download: false,
                    is_kept: file.is_kept(),
                    is_rebuilt: false,
                })
                .await?;
            }
            fs::remove_file(&path)?;
        }
        Ok(self.stored(file.sha256).await?.is_some())
    }
}
