//! Filling a new database and storage from a backup.

use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};

use model::hash::Sha256;
use model::refusal::Result;
use store::blobs::BucketSettings;
use store::config::Locations;
use store::db::{Blob, Conn, TABLES};
use store::{INSTANCE, RESTORING, Store, holds_data};
use system::crash;

use super::layout::{Contents, blob_path, has_bytes, lines, unusable};
use super::{AT_ONCE, Fault, Progress, Report};

/// Restores a backup. The rows go in last, in the backup's own format, and are migrated in the same transaction as a
/// live database is. So a restore that is cut short can simply be run again.
pub async fn restore(
    locations: &Locations,
    bucket: BucketSettings,
    folder: &Path,
    progress: Progress<'_>,
) -> Result<Report> {
    let Contents { format, blobs } = Contents::read(folder)?;
    let store = Store::prepare(locations, bucket, format).await?;
    crash::point("restore-prepared");
    let mut report = Report::default();
    let mut damaged: Vec<Sha256> = Vec::new();
    let total = blobs.iter().map(|blob| blob.size).sum();
    let mut imports = stream::iter(&blobs)
        .map(async |blob| Result::<_>::Ok((blob, import(&store, folder, blob).await?)))
        .buffered(AT_ONCE);
    while let Some((blob, is_whole)) = imports.try_next().await? {
        if !is_whole {
            damaged.push(blob.sha256);
        }
        report.count_file(blob.size);
        progress(report.bytes, total);
    }

    let fill = async |conn: &mut Conn| {
        if conn.journal().last_serial().await? > 0 {
            return Err(holds_data());
        }
        conn.schema().delete_fact(RESTORING).await?;
        load_rows(conn, folder).await?;
        for blob in &blobs {
            let is_damaged = damaged.contains(&blob.sha256);
            if is_damaged || blob.damaged {
                conn.blobs().set_damaged(blob.sha256, is_damaged).await?;
            }
        }
        conn.schema().upgrade(store.db.clock.now()).await
    };
    store.db.change_schema(fill).await?;
    for sha256 in damaged {
        let problem = "its bytes in the backup are missing or damaged".to_owned();
        let fault = Fault::of_bytes(&store.db, sha256, problem).await?;
        report.faults.push(fault);
    }
    store.db.close().await;
    Ok(report)
}

async fn load_rows(conn: &mut Conn, folder: &Path) -> Result<()> {
    let unknown = || unusable(folder, "it has an unknown table");
    let mut lines = lines(folder)?
        .filter(|line| line.as_ref().map_or(true, |line| line.format().is_none()))
        .peekable();
    while let Some(first) = lines.next().transpose()? {
        let table = TABLES
            .iter()
            .find(|table| table.name == first.table)
            .ok_or_else(unknown)?;
        let layout = conn.dump().layout(table).await?.ok_or_else(unknown)?;
        let mut rows = vec![first.row];
        while rows.len() < table.rows_at_once
            && let Some(Ok(line)) =
                lines.next_if(|line| line.as_ref().is_ok_and(|line| line.table == table.name))
        {
            rows.push(line.row);
        }
        // The new database and storage are a pair of their own.
        rows.retain(|row| {
            table.name != "facts" || row.get("name").is_some_and(|name| name != INSTANCE)
        });
        conn.dump().import(&layout, &rows).await?;
    }
    Ok(())
}

/// Copies a blob into the storage. Returns false if the backup does not have the right bytes.
async fn import(store: &Store, folder: &Path, blob: &Blob) -> Result<bool> {
    let is_whole = has_bytes(folder, blob).await?;
    if is_whole {
        store
            .blobs
            .import(&blob.key, &blob_path(folder, blob.sha256))
            .await?;
    }
    Ok(is_whole)
}
