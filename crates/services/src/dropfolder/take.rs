//! One attempt at one file.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tokio::task::spawn_blocking;

use model::advice::Advice;
use model::api::Published;
use model::channel::ChannelName;
use model::channel::conflict::{Outcome, Skipping};
use model::channel::view::Scope;
use model::refusal::{Refusal, Result};
use system::crash;
use wheel::packaging::archive::ArchiveError;
use wheel::packaging::filename::Filename;
use wheel::packaging::variant::Variant;

use super::beneath::PinnedPath;
use super::scan::{Stamp, inner_target};
use super::{Folder, drop};

pub enum Verdict {
    /// The outcome in words, and the id of the entry.
    Published(String, i64),
    /// Not whole yet. It is read again only when it changes.
    Incomplete(String),
    /// The reason, and where the file now is.
    Refused(String, PathBuf),
    /// The fault may pass, so it is tried again as it is.
    Later(String),
    /// Nothing more can be done until it changes.
    Stuck(String),
    /// It changed or went while it was read.
    Changed,
}

impl Folder {
    /// The channel that a file is for, if it exists.
    pub(super) fn channel_of(&self, path: &Path) -> Option<ChannelName> {
        let name = match &self.watched_for {
            Some(channel) => channel.as_str(),
            None => path.parent()?.iter().next()?.to_str()?,
        };
        let channels = self.services.db.in_memory.channels();
        Some(channels.get(name)?.name.clone())
    }

    fn why_no_channel(&self) -> String {
        match &self.watched_for {
            Some(channel) => format!(
                "There is no channel {channel}. Make it with 'wheelyard channel create {channel}'."
            ),
            None => format!(
                "It is in no channel's folder. Move it into one, such as {}/.",
                self.root.join(model::channel::MAIN).display()
            ),
        }
    }

    /// Publishes a file or refuses it. `give_up` is why to refuse it unread: it has been incomplete for too long.
    pub(super) async fn take(&self, path: &Path, stamp: Stamp, give_up: Option<String>) -> Verdict {
        let Some(channel) = self.channel_of(path) else {
            return Verdict::Later(self.why_no_channel());
        };
        let verdict = match give_up {
            Some(reason) => Err(Refusal::invalid(reason)),
            None => self.publish(path, stamp, channel).await,
        };
        match verdict {
            Ok(Verdict::Published(note, entry_id)) if self.watched_for.is_none() => {
                crash::point("drop-published");
                let remove =
                    move |root: &Path, path: &Path| drop::remove_unchanged(root, path, &stamp);
                match self.in_root(path, remove).await {
                    Err(error) if error.kind() != io::ErrorKind::NotFound => {
                        Verdict::Stuck(format!(
                            "It is published, but cannot be removed ({error}). Let the server write to its folder."
                        ))
                    }
                    _ => Verdict::Published(note, entry_id),
                }
            }
            Ok(verdict) => verdict,
            Err(refusal) if refusal.is_temporary() => Verdict::Later(refusal.to_string()),
            Err(refusal) => {
                self.refuse(path, stamp, refusal.worded(Advice::for_senders))
                    .await
            }
        }
    }

    async fn publish(&self, path: &Path, stamp: Stamp, channel: ChannelName) -> Result<Verdict> {
        self.services.db.need_reachable()?;
        let follows_inner_links = self.watched_for.is_some();
        let open_file = move |root: &Path, path: &Path| open(root, path, follows_inner_links);
        let file = match self.in_root(path, open_file).await {
            Ok(Some(file)) if Stamp::of(&file.metadata()?) == stamp => file,
            Ok(Some(_)) => return Ok(Verdict::Changed),
            Ok(None) => {
                return Err(Refusal::invalid(
                    "It is a link or a special file, which is not followed. Copy the file itself.",
                ));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Verdict::Changed),
            Err(error) => {
                return Ok(Verdict::Later(format!(
                    "It cannot be read ({error}). Let the server read it."
                )));
            }
        };
        self.publish_opened(file, path, stamp, channel).await
    }

    async fn publish_opened(
        &self,
        file: File,
        path: &Path,
        stamp: Stamp,
        channel: ChannelName,
    ) -> Result<Verdict> {
        let catalog = &self.services.catalog;
        let filename: Filename = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .parse()?;
        let inner = if self.watched_for.is_some() {
            path
        } else {
            path.strip_prefix(channel.as_str()).unwrap_or(path)
        };
        let destination = catalog
            .destination(
                Scope::new(channel, Variant::of_folders(inner)),
                &self.caller,
                Skipping::CannotAsk,
            )
            .await?;
        destination.precheck(&filename)?;
        let copy = catalog
            .receive_copy(filename.clone(), file.try_clone()?, &destination)
            .await?;
        if Stamp::of(&file.metadata()?) != stamp {
            return Ok(Verdict::Changed);
        }
        let received = match copy {
            Ok(received) => received,
            Err(error @ ArchiveError::Broken(_)) => {
                return Ok(Verdict::Incomplete(format!(
                    "{} {error}",
                    filename.as_str()
                )));
            }
            Err(error) => return Err(Refusal::invalid(format!("{} {error}", filename.as_str()))),
        };
        let uploaded_at = self.watched_for.as_ref().map(|_| stamp.modified);
        let (published, entry) = catalog.publish(received, &destination, uploaded_at).await?;
        if matches!(published.outcome, Outcome::Skipped) {
            return Err(Refusal::invalid(format!(
                "It was skipped: the channel keeps sha256 {} under this name. Use a new version, or ask an admin to let the channel replace such files.",
                entry.sha256
            )));
        }
        Ok(Verdict::Published(describe(&published), entry.id))
    }

    async fn refuse(&self, path: &Path, stamp: Stamp, reason: String) -> Verdict {
        self.services.metrics.count_upload("refused");
        if self.watched_for.is_some() {
            return Verdict::Refused(reason, path.to_owned());
        }
        let note = reason.clone();
        let reject_unchanged = move |root: &Path, path: &Path| -> io::Result<Option<PathBuf>> {
            if Stamp::of(&root.join(path).symlink_metadata()?) != stamp {
                return Ok(None);
            }
            drop::reject(root, path, &note).map(Some)
        };
        match self.in_root(path, reject_unchanged).await {
            Ok(Some(rejected)) => Verdict::Refused(reason, rejected),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Verdict::Stuck(format!(
                "{reason} It cannot be moved to .rejected ({error}), so it stays."
            )),
            _ => Verdict::Changed,
        }
    }

    /// Runs `work` with the root and `path`, on a thread that may block.
    async fn in_root<T: Send + 'static>(
        &self,
        path: &Path,
        work: impl FnOnce(&Path, &Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let root = self.root.clone();
        let path = path.to_owned();
        spawn_blocking(move || work(&root, &path)).await?
    }
}

/// The outcome, followed by each warning.
fn describe(published: &Published) -> String {
    let mut note = published.outcome.to_string();
    for warning in &published.warnings {
        note = format!("{note}. {warning}");
    }
    note
}

/// Opens a plain file. Gives None for anything else, such as a link or a pipe.
fn open(root: &Path, path: &Path, follows_inner_links: bool) -> io::Result<Option<File>> {
    let target = if follows_inner_links {
        inner_target(root, path)
    } else {
        None
    };
    let path = target.as_deref().unwrap_or(path);
    if !root.join(path).symlink_metadata()?.is_file() {
        return Ok(None);
    }
    PinnedPath::find(root, path)?.open().map(Some)
}
