//! Counting downloads in memory, and saving the counts now and then.

use std::collections::BTreeMap;
use std::sync::Arc;

use boxed::boxed;
use model::refusal::Result;

use super::Index;
use super::counted::{Counted, add};
use super::reading::Reading;

impl Index {
    pub fn count_download(&self, reading: &Reading, file: &Arc<Counted>) {
        if self.counts_downloads {
            add(&mut self.downloads.lock(), file, &reading.reader, 1);
        }
    }

    #[boxed]
    pub async fn save_downloads(&self) -> Result<()> {
        if self.downloads.lock().is_empty() {
            return Ok(());
        }
        let mut write = self.db.write().await?;
        let taken = std::mem::take(&mut *self.downloads.lock());
        let mut by_entry = BTreeMap::new();
        let mut in_full = BTreeMap::new();
        for tally in taken.values() {
            *in_full.entry(tally.key()).or_default() += tally.total;
            if let Some(id) = tally.file.entry_id {
                *by_entry.entry(id).or_default() += tally.total;
            }
        }
        let saved = async {
            let day = write.now.day();
            write.downloads().add_to_entries(day, &by_entry).await?;
            write.downloads().add_counts(day, &in_full).await?;
            write.commit().await
        };
        saved.await.inspect_err(|_| {
            let mut unsaved = self.downloads.lock();
            for tally in taken.values() {
                add(&mut unsaved, &tally.file, &tally.by, tally.total);
            }
        })
    }
}
