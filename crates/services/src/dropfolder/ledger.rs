//! What the database knows about a folder, and what it has yet to be told.

use std::collections::HashMap;
use std::path::Path;

use model::api::{DropInfo, DropState};
use model::refusal::Result;
use store::db::WatchedFile;

use super::Folder;
use super::scan::Stamp;

pub struct Ledger<'a> {
    folder: &'a Folder,
    /// Files that are waiting or refused, by the path that is shown.
    pub open: HashMap<String, DropInfo>,
    /// A watched folder's files that have been read, by their path in it.
    pub read: HashMap<String, WatchedFile>,
    unsaved_reports: HashMap<String, Option<DropInfo>>,
    unsaved_reads: Vec<String>,
}

impl<'a> Ledger<'a> {
    pub async fn load(folder: &'a Folder) -> Result<Self> {
        let mut conn = folder.services.db.read().await?;
        let open = conn
            .folders()
            .open_drops(&folder.id)
            .await?
            .into_iter()
            .map(|info| (info.path.clone(), info))
            .collect();
        let read = conn
            .folders()
            .watched_files(&folder.id)
            .await?
            .into_iter()
            .map(|file| (file.path.clone(), file))
            .collect();
        Ok(Self {
            folder,
            open,
            read,
            unsaved_reports: HashMap::new(),
            unsaved_reads: Vec::new(),
        })
    }

    /// A file's path as reports show it. A watched file's is whole, which tells the folders apart.
    pub fn shown(&self, path: &Path) -> String {
        let start = if self.folder.watched_for.is_some() {
            &self.folder.root
        } else {
            Path::new("")
        };
        start.join(path).to_string_lossy().into_owned()
    }

    pub fn report(&mut self, path: &Path, state: DropState, reason: &str) {
        let shown = self.shown(path);
        if self
            .open
            .get(&shown)
            .is_some_and(|old| old.state == state && old.reason == reason)
        {
            return;
        }
        let channel = self.folder.channel_of(path).map(|name| name.to_string());
        match state {
            DropState::Refused => tracing::warn!(path = ?shown, reason, "a file was refused"),
            DropState::Waiting => tracing::info!(path = ?shown, reason, "a file is waiting"),
            DropState::Published => {}
        }
        let info = DropInfo {
            channel,
            path: shown.clone(),
            state,
            reason: reason.to_owned(),
            at: self.folder.services.db.clock.now(),
        };
        match state {
            DropState::Published => self.open.remove(&shown),
            _ => self.open.insert(shown.clone(), info.clone()),
        };
        self.unsaved_reports.insert(shown, Some(info));
    }

    pub fn close(&mut self, shown: &str) {
        if self.open.remove(shown).is_some() {
            self.unsaved_reports.insert(shown.to_owned(), None);
        }
    }

    /// The stamp as it is stored. That of a refused file has the channel's `on-conflict`, so a new setting ends the refusal.
    fn stamp_text(&self, path: &Path, stamp: &Stamp, is_refused: bool) -> String {
        let channels = self.folder.services.db.in_memory.channels();
        if is_refused
            && let Some(name) = self.folder.channel_of(path)
            && let Some(channel) = channels.get(name.as_str())
        {
            return format!("{} {}", stamp.lasting(), channel.settings.on_conflict);
        }
        stamp.lasting()
    }

    pub fn has_read(&self, path: &Path, stamp: &Stamp) -> bool {
        let Some(file) = self.read.get(&*path.to_string_lossy()) else {
            return false;
        };
        file.stamp == self.stamp_text(path, stamp, false)
            || file.stamp == self.stamp_text(path, stamp, true)
    }

    /// Records that a watched file was read. Without a new entry, it goes on standing for the one that it had.
    pub fn note_read(
        &mut self,
        path: &Path,
        stamp: &Stamp,
        is_refused: bool,
        entry_id: Option<i64>,
    ) {
        let stamp = self.stamp_text(path, stamp, is_refused);
        let path = path.to_string_lossy().into_owned();
        // Once an id is saved, only the database knows whether its entry still exists.
        let entry_id = match entry_id {
            None if self.unsaved_reads.contains(&path) => {
                self.read.get(&path).and_then(|file| file.entry_id)
            }
            given => given,
        };
        self.unsaved_reads.push(path.clone());
        self.read.insert(
            path.clone(),
            WatchedFile {
                path,
                stamp,
                entry_id,
            },
        );
    }

    pub fn unsaved(&self) -> usize {
        self.unsaved_reports.len() + self.unsaved_reads.len()
    }

    pub async fn save(&mut self) -> Result<()> {
        if self.unsaved() == 0 {
            return Ok(());
        }
        let mut write = self.folder.services.db.write().await?;
        let id = &self.folder.id;
        for (path, info) in &self.unsaved_reports {
            match info {
                Some(info) => write.folders().save_drop(id, info).await?,
                None => write.folders().delete_drop(id, path).await?,
            }
        }
        for path in &self.unsaved_reads {
            if let Some(file) = self.read.get(path) {
                write.folders().save_watched_file(id, file).await?;
            }
        }
        write.commit().await?;
        self.unsaved_reports.clear();
        self.unsaved_reads.clear();
        Ok(())
    }
}
