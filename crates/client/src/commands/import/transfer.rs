//! One file's way from its source into the channel.

use std::fs::File;
use std::io::Seek;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use reqwest::StatusCode;
use reqwest::header::LAST_MODIFIED;
use tokio::task::spawn_blocking;
use url::Url;

use model::api::{Holding, Owner, PublishQuery, Published};
use model::channel::conflict::Outcome;
use model::channel::view::Scope;
use model::hash::{Sha256, wrong_hash};
use model::journal::reason::MAX_REASON_CHARS;
use model::time::Moment;

use super::item::{Item, Location};
use crate::commands::relabel::copy_if_needed;
use crate::connection::api::Api;
use crate::connection::download::{Miss, NoRoom, save, temporary_file};
use crate::connection::remote::Remote;
use crate::connection::retry::retrying;
use crate::connection::send::{offer, put};
use crate::terminal::tally::Tally;
use crate::wheels::{filename_of, open};

pub struct Transfer {
    pub api: Api,
    pub remote: Option<Arc<Remote>>,
    pub tally: Tally,
    pub to: Scope,
    pub max_file_size: u64,
    pub skip_existing: bool,
    pub relabel: bool,
    pub own: bool,
    pub dry_run: bool,
}

pub enum Done {
    New(Vec<String>),
    Present,
    /// The channel has other bytes under its name, and keeps them.
    Skipped,
    Deleted,
    RolledBack,
    /// Only an earlier export has it, and the channel does not.
    Absent,
}

/// A whole file on this machine, which has the hashes that its source gives.
struct Copy {
    file: File,
    filename: String,
    sha256: Sha256,
    modified: Option<Moment>,
}

impl Transfer {
    pub async fn import(&self, item: &Item, holding: Holding) -> Result<Done> {
        let held = match &holding {
            Holding::Refused { .. } if item.is_of_earlier_export => return Ok(Done::Absent),
            Holding::Refused { reason } => bail!(reason.clone()),
            Holding::Free => None,
            Holding::Listed { sha256, size, .. }
            | Holding::RolledBack { sha256, size }
            | Holding::Pruned { sha256, size }
            | Holding::Deleted { sha256, size } => Some((*sha256, *size)),
        };
        if let Some((sha256, size)) = held
            && self.is_same(item, sha256, size).await?
        {
            return self.settle_held(item, &holding).await;
        }
        if self.dry_run {
            return self.foresee(item, held.is_some()).await;
        }
        // The channel's rules for a name that it has are known without the bytes.
        if held.is_some()
            && let Some(sha256) = item.sha256
        {
            let query = self.query(item, &item.filename, sha256, None);
            if let Some(settled) = self.retrying(item, || offer(&self.api, &query)).await? {
                return Ok(done(settled));
            }
        }
        let Some(copy) = self.retrying(item, || self.fetch(item)).await? else {
            return Ok(Done::Absent);
        };
        let copy = if self.relabel {
            relabelled(copy).await?
        } else {
            copy
        };
        let query = self.query(
            item,
            &copy.filename,
            copy.sha256,
            item.uploaded_at.or(copy.modified),
        );
        let bar = self
            .tally
            .transfer(&copy.filename, Some(copy.file.metadata()?.len()), "sending");
        self.retrying(item, || put(&self.api, &copy.file, &query, &bar))
            .await
            .map(done)
    }

    /// Settles a file whose very bytes the channel has. Only its yank, and that it is the company's own, are carried over.
    async fn settle_held(&self, item: &Item, holding: &Holding) -> Result<Done> {
        let Holding::Listed {
            sha256,
            yanked,
            third_party,
            ..
        } = *holding
        else {
            return Ok(match holding {
                Holding::Deleted { .. } => Done::Deleted,
                Holding::RolledBack { .. } => Done::RolledBack,
                _ => Done::Present,
            });
        };
        let is_newly_yanked = item.yanked.is_some() && !yanked;
        let is_newly_own = third_party && self.owner_of(item) == Owner::Own;
        if (is_newly_yanked || is_newly_own) && !self.dry_run {
            let query = self.query(item, &item.filename, sha256, None);
            self.retrying(item, || offer(&self.api, &query)).await?;
            self.tally.say(format!(
                "{:9} {}",
                if is_newly_yanked { "yanked" } else { "own" },
                item.label()
            ));
        }
        Ok(Done::Present)
    }

    fn owner_of(&self, item: &Item) -> Owner {
        if self.own || item.is_own {
            Owner::Own
        } else {
            Owner::ThirdParty
        }
    }

    async fn retrying<T, Attempt: Future<Output = Result<T>>>(
        &self,
        item: &Item,
        attempt: impl Fn() -> Attempt,
    ) -> Result<T> {
        retrying(&item.filename, |line| self.tally.say(line), attempt).await
    }

    fn query(
        &self,
        item: &Item,
        filename: &str,
        sha256: Sha256,
        uploaded_at: Option<Moment>,
    ) -> PublishQuery {
        PublishQuery {
            channel: Scope::new(self.to.channel.clone(), item.view.clone().or(&self.to.view)),
            filename: filename.to_owned(),
            sha256: sha256.to_string(),
            skip_existing: self.skip_existing,
            uploaded_at,
            yanked: item
                .yanked
                .as_ref()
                .map(|reason| reason.chars().take(MAX_REASON_CHARS).collect()),
            import: Some(self.owner_of(item)),
        }
    }

    /// Whether the item has the bytes that the channel holds. Nothing is downloaded to find that out: without a SHA-256,
    /// the name and any size have to do.
    async fn is_same(&self, item: &Item, sha256: Sha256, size: u64) -> Result<bool> {
        if self.relabel {
            return Ok(true);
        }
        if let Some(given) = item.sha256 {
            return Ok(given == sha256);
        }
        if item.size.is_some_and(|given| given != size) {
            return Ok(false);
        }
        if matches!(item.location, Location::Path(_)) {
            let copy = self.fetch(item).await?;
            return Ok(copy.is_some_and(|copy| copy.sha256 == sha256));
        }
        Ok(true)
    }

    /// Says what importing the item would do.
    /// The files of an export in a folder are read too, so that a dry run checks the copy.
    async fn foresee(&self, item: &Item, has_other_bytes: bool) -> Result<Done> {
        if has_other_bytes && self.skip_existing {
            return Ok(Done::Skipped);
        }
        if has_other_bytes {
            bail!(
                "The channel has other bytes under its name. Its --on-conflict decides, or add --skip-existing."
            );
        }
        match &item.location {
            Location::Url(_) => Ok(Done::New(Vec::new())),
            Location::Path(_) if item.sha256.is_none() => Ok(Done::New(Vec::new())),
            _ => Ok(self
                .fetch(item)
                .await?
                .map_or(Done::Absent, |_| Done::New(Vec::new()))),
        }
    }

    /// Opens or downloads a file, and checks its hashes. Gives None for a file that is left to an earlier export, which
    /// has not been copied beside this one.
    async fn fetch(&self, item: &Item) -> Result<Option<Copy>> {
        let (file, sha256, modified) = match &item.location {
            Location::Nowhere => {
                bail!("The export lacks it, as its own command has said. Export it again.")
            }
            Location::Path(path) if item.is_of_earlier_export && !path.exists() => return Ok(None),
            Location::Path(path) => {
                let file = open(path)?;
                let reader = self
                    .tally
                    .transfer(&item.filename, item.size, "hashing")
                    .wrap_read(file.try_clone()?);
                let sha256 = spawn_blocking(move || Sha256::of_reader(reader)).await??;
                (file, sha256, None)
            }
            Location::Url(url) => match self.download(item, url).await {
                Err(error) if item.is_of_earlier_export && is_absent(&error) => return Ok(None),
                downloaded => downloaded?,
            },
        };
        let given = item.sha256.map(|given| format!("sha256={given}"));
        let hashes: Vec<_> = given.into_iter().chain(item.other_hashes.clone()).collect();
        let reader = file.try_clone()?;
        let check = move || wrong_hash(reader, sha256, &hashes);
        // Only hashes other than SHA-256 need the file to be read again.
        let wrong = if item.other_hashes.is_empty() {
            check()?
        } else {
            spawn_blocking(check).await??
        };
        if let Some(wrong) = wrong {
            bail!("It has {wrong}. It is damaged: mend it at the source, or copy it again.");
        }
        Ok(Some(Copy {
            file,
            filename: item.filename.clone(),
            sha256,
            modified,
        }))
    }

    async fn download(&self, item: &Item, url: &Url) -> Result<(File, Sha256, Option<Moment>)> {
        let response = self
            .remote
            .as_ref()
            .context("A folder has no URLs.")?
            .file(url)
            .await?;
        let modified = response
            .headers()
            .get(LAST_MODIFIED)
            .and_then(|value| value.to_str().ok());
        let modified = modified
            .and_then(|date| httpdate::parse_http_date(date).ok())
            .map(Moment::from);
        let file = temporary_file()?;
        let bar = self
            .tally
            .transfer(&item.filename, response.content_length(), "fetching");
        let (sha256, _) = save(response, &file, self.max_file_size, bar).await?;
        Ok((file, sha256, modified))
    }
}

fn is_absent(error: &anyhow::Error) -> bool {
    let statuses = [Some(StatusCode::NOT_FOUND), Some(StatusCode::FORBIDDEN)];
    error
        .downcast_ref()
        .is_some_and(|miss: &Miss| statuses.contains(&miss.status))
}

fn done(published: Published) -> Done {
    match published.outcome {
        Outcome::New | Outcome::Relisted | Outcome::Replaced => {
            let flagged = published
                .file
                .warning
                .map(|warning| format!("For some wheels, {warning}."));
            Done::New(published.warnings.into_iter().chain(flagged).collect())
        }
        Outcome::Identical => Done::Present,
        Outcome::Skipped => Done::Skipped,
    }
}

/// Relabels a copy if it needs that. Relabelling reads a wheel by its name, so the copy is first given one. The file
/// that is written stays open when its folder has gone.
async fn relabelled(copy: Copy) -> Result<Copy> {
    let folder = tempfile::tempdir().context(NoRoom)?;
    let path = folder.path().join(&copy.filename);
    let mut original = copy.file.try_clone()?;
    let mut named = File::create(&path).context(NoRoom)?;
    spawn_blocking(move || {
        original
            .rewind()
            .and_then(|()| std::io::copy(&mut original, &mut named))
    })
    .await?
    .context(NoRoom)?;
    let Some(written) = copy_if_needed(&path, None).await? else {
        return Ok(copy);
    };
    let file = open(&written.path)?;
    let filename = filename_of(&written.path)?.as_str().to_owned();
    let reader = file.try_clone()?;
    Ok(Copy {
        file,
        filename,
        sha256: spawn_blocking(move || Sha256::of_reader(reader)).await??,
        ..copy
    })
}
