//! Format 1 held fetched files in a folder of each server. The first start after it moves them into the storage.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use model::refusal::Result;
use store::blobs::Spooled;
use store::budget::blocking;
use store::db::Fetched;
use wheel::packaging::archive::ArchiveError;

use super::Upstreams;
use crate::catalog::Arrival;

const OLD_FOLDER: &str = "upstream-cache";

impl Upstreams {
    /// Empties and removes the old folder, if the data folder has one. A file leaves it only once it has been
    /// recorded, so after a kill or a failure the next start goes on with the rest.
    pub(crate) async fn move_old_folder(&self, data: &Path) -> Result<()> {
        let folder = data.join(OLD_FOLDER);
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            entries => entries?,
        };
        tracing::info!(folder = %folder.display(), "moving the files from upstreams into the storage");
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let (source, key) = name.split_once('-').unwrap_or_default();
            let known = self
                .db
                .read()
                .await?
                .fetched()
                .get(&[], key, source)
                .await?;
            if let Some(file) = known {
                // One that cannot be read stays, and holds up no other.
                let Ok(bytes) = File::open(entry.path()) else {
                    continue;
                };
                self.store_if_sound(file, bytes).await?;
            }
            fs::remove_file(entry.path())?;
        }
        Ok(fs::remove_dir(&folder)?)
    }

    /// Copies a file's bytes into the storage, unless they have another hash or are a broken archive.
    async fn store_if_sound(&self, file: Fetched, bytes: File) -> Result<()> {
        self.db.headroom.secure()?;
        let spool = self.blobs.new_spool_path();
        let spooled = Arc::new(blocking(move || Spooled::copy_of(&bytes, spool, u64::MAX)).await?);
        if spooled.sha256 != file.sha256 {
            return Ok(());
        }
        let mut examined = None;
        if let Some(filename) = file.filename() {
            let finding = self.catalog.examine_fetched(&filename, &spooled).await?;
            if matches!(finding, Err(ArchiveError::Broken(_))) {
                return Ok(());
            }
            examined = finding.ok();
        }
        let arrival = Arrival {
            is_awaited: false,
            is_kept: file.is_kept(),
            file,
            spooled,
            examined,
            asked: None,
            is_download: false,
            is_rebuilt: false,
        };
        self.record(arrival).await
    }
}
