//! Filling a new database and storage from a backup.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};
use sha2::{Digest, Sha256};

use super::layout::{Manifest, blob_path, lines, unusable};
use super::{AT_ONCE, Fault, Progress, Report};
use crate::config::Locations;
use crate::db::{Blob, Record, TABLES};
use crate::model::refusal::{Refusal, Result};
use crate::store::{INSTANCE, Store};

/// The rows go in last and in one transaction, so a restore that is cut short can simply be run again.
pub async fn restore(locations: &Locations, folder: &Path, progress: Progress<'_>) -> Result<Report> {
    let no_backup = || {
        Refusal::invalid(format!("{} is no backup. Give the folder that 'wheelyard backup' wrote.", folder.display()))
    };
    Manifest::read(folder)?.ok_or_else(no_backup)?;
    let blobs = blobs_in(folder)?;
    let store = Store::claim(locations, None).await?;
    let holds_data =
        || Refusal::invalid("The target holds data already. Restore into a new --data, --database and --storage.");
    if store.db.read().await?.last_serial().await? > 0 {
        return Err(holds_data());
    }
    store.blobs.clear_spool()?;
    let (mut report, mut damaged) = (Report::default(), Vec::new());
    let total = blobs.iter().map(|blob| blob.size).sum();
    let mut imports = stream::iter(&blobs)
        .map(async |blob| Result::<_>::Ok((blob, import(&store, folder, blob).await?)))
        .buffered(AT_ONCE);
    while let Some((blob, is_whole)) = imports.try_next().await? {
        damaged.extend((!is_whole).then_some(&blob.sha256));
        (report.files, report.bytes) = (report.files + 1, report.bytes + blob.size);
        progress(report.bytes, total);
    }

    let mut write = store.db.write().await?;
    if write.last_serial().await? > 0 {
        return Err(holds_data());
    }
    let mut lines = lines(folder)?.peekable();
    while let Some(first) = lines.next().transpose()? {
        let table = TABLES
            .iter()
            .find(|table| table.name == first.table)
            .ok_or_else(|| unusable(folder, "it has an unknown table"))?;
        let mut rows = vec![first.row];
        while rows.len() < table.rows_at_once
            && let Some(Ok(line)) = lines.next_if(|line| line.as_ref().is_ok_and(|line| line.table == table.name))
        {
            rows.push(line.row);
        }
        // The new database and storage are a pair of their own.
        rows.retain(|row| table.name != "facts" || row.get("name").is_some_and(|name| name != INSTANCE));
        write.import(table, &rows).await?;
    }
    for blob in blobs.iter().filter(|blob| blob.damaged || damaged.contains(&&blob.sha256)) {
        write.set_damaged(&blob.sha256, damaged.contains(&&blob.sha256)).await?;
    }
    write.commit().await?;
    for sha256 in damaged {
        report.faults.push(
            Fault::of_bytes(&store.db, sha256, "its bytes in the backup are missing or damaged".to_owned()).await?,
        );
    }
    store.db.close().await;
    Ok(report)
}

/// Reads every row, so that a damaged backup is refused before anything is written.
fn blobs_in(folder: &Path) -> Result<Vec<Blob>> {
    let blob = |row: &Record| {
        let hex = |column, length| {
            Some(row.get(column)?.as_str().filter(|text| text.len() == length && hex::decode(text).is_ok())?.to_owned())
        };
        let (size, damaged) = (row.get("size")?.as_u64()?, row.get("damaged")?.as_i64()? != 0);
        Some(Blob { sha256: hex("sha256", 64)?, key: hex("object_key", 32)?, size, damaged })
    };
    let rows = lines(folder)?.filter(|line| line.as_ref().map_or(true, |line| line.table == "blobs"));
    rows.map(|line| blob(&line?.row).ok_or_else(|| unusable(folder, "a row of blobs is damaged"))).collect()
}

/// False if the backup does not have the right bytes.
async fn import(store: &Store, folder: &Path, blob: &Blob) -> Result<bool> {
    let path = blob_path(folder, &blob.sha256);
    let hash = |path: std::path::PathBuf| {
        let (mut file, mut hasher, mut chunk) = (File::open(path)?, Sha256::new(), vec![0; 1 << 18]);
        loop {
            match file.read(&mut chunk)? {
                0 => return io::Result::Ok(hex::encode(hasher.finalize())),
                length => hasher.update(&chunk[..length]),
            }
        }
    };
    let source = path.clone();
    match tokio::task::spawn_blocking(move || hash(source)).await? {
        Ok(found) if found == blob.sha256 => store.blobs.import(&blob.key, &path).await.map(|()| true),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(unusable(folder, error)),
        _ => Ok(false),
    }
}
