//! The wheels that a lock file names by URL. No channel has those, so the command fetches them itself.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;
use url::Url;

use model::hash::Sha256;
use model::lockfile::{Locked, LockedFile};
use model::simple::Link;
use system::outbound::Trust;
use wheel::packaging::filename::Filename;

use super::folder::{Folder, Listed};
use crate::connection::download::save;
use crate::connection::remote::Remote;
use crate::manifest::{Bytes, Exported, path_of};
use crate::terminal::tally::{Count, Tally};
use crate::wheels::{LARGEST_WHEEL, has_locked_hash};

/// Brings a wheel into the folder, unless that has it with the locked hash.
pub async fn fetch(
    file: &LockedFile,
    folder: &Folder,
    trust: &Trust,
    tally: &Tally,
) -> Result<(Exported, Count)> {
    let filename: Filename = file.filename.parse()?;
    for sha256 in Locked::sha256s(&file.hashes) {
        if let Ok(old) = File::open(folder.root.join(path_of(&filename, sha256))) {
            let exported = exported(&filename, sha256, &old)?;
            if spawn_blocking(move || Sha256::of_reader(old)).await?? == sha256 {
                return Ok((exported, Count::Present));
            }
        }
    }
    let url =
        Url::parse(file.place.as_deref().unwrap_or_default()).context("Its URL cannot be read")?;
    let response = Remote::named_by_others(url.clone(), trust)?
        .file(&url)
        .await?;
    let draft = folder.draft()?;
    let bar = tally.transfer(filename.as_str(), response.content_length(), "copying");
    let (sha256, _) = save(response, &draft.file, LARGEST_WHEEL, bar).await?;
    ensure!(
        has_locked_hash(&draft.file, sha256, &file.hashes).await?,
        "Its URL gives bytes that do not have the locked hash. Lock it again."
    );
    let exported = exported(&filename, sha256, &draft.file)?;
    folder.place(draft, path_of(&filename, sha256))?;
    Ok((exported, Count::New))
}

fn exported(filename: &Filename, sha256: Sha256, file: &File) -> Result<Exported> {
    let metadata = file.metadata()?;
    Ok(Exported {
        filename: filename.as_str().to_owned(),
        placement: String::new(),
        sha256,
        size: Some(metadata.len()),
        uploaded_at: metadata.modified()?.into(),
        yanked: None,
        own: false,
        by_url: true,
        bytes: Bytes::Here,
    })
}

/// What the pages say of such a wheel. It is in the views that its label fits.
pub fn listed(file: Exported, folder: &Folder) -> Result<Listed> {
    let filename: Filename = file.filename.parse()?;
    let link = Link {
        filename: file.filename.clone(),
        url: path_of(&filename, file.sha256).replace('+', "%2B"),
        sha256: Some(file.sha256),
        size: file.size,
        ..Link::default()
    };
    Ok(Listed {
        file,
        link,
        views: folder.views_with(&filename.variant()),
        yanked_in: Vec::new(),
    })
}
