//! Checking rows against bytes.

use futures_util::{StreamExt, TryStreamExt, stream};

use model::access::actor::System;
use model::channel::all::Channels;
use model::hash::Sha256;
use model::journal::event::FileChange;
use model::refusal::Result;
use store::Store;
use store::db::Blob;

use super::{AT_ONCE, Fault, Progress, Report};

/// Bytes found wrong are marked, so that no client gets them and an upload of the true ones is not skipped.
pub async fn verify(store: &Store, is_deep: bool, progress: Progress<'_>) -> Result<Report> {
    let (mut report, mut last) = (Report::default(), None);
    store.db.read().await?.check_integrity().await?;
    let total = store.db.read().await?.stored_bytes().await?;
    loop {
        let blobs = store.db.read().await?.blobs_after(last).await?;
        let Some(end) = blobs.last() else { break };
        last = Some(end.sha256);
        let doubtful = store
            .blobs
            .doubtful(&Vec::from_iter(
                blobs.iter().map(|blob| (&blob.key, blob.size)),
            ))
            .await?;
        let look = async |(blob, is_doubtful): (Blob, bool)| match is_doubtful
            || is_deep
            || blob.damaged
        {
            true => check(store, blob, is_deep).await,
            false => Ok((blob.size, None)),
        };
        let mut checks = stream::iter(blobs.into_iter().zip(doubtful))
            .map(look)
            .buffered(AT_ONCE);
        while let Some((size, fault)) = checks.try_next().await? {
            (report.files, report.bytes) = (report.files + 1, report.bytes + size);
            report.faults.extend(fault);
            progress(report.bytes, total);
        }
    }
    let without_rows = store
        .db
        .read()
        .await?
        .entries_without_rows()
        .await?
        .into_iter();
    let problem = "the database has lost its bytes or metadata";
    report.faults.extend(without_rows.map(|file| Fault {
        files: vec![file],
        sha256: None,
        problem: problem.to_owned(),
    }));
    if is_deep {
        check_metadata(store, &mut report).await?;
    }
    Ok(report)
}

async fn check(store: &Store, mut blob: Blob, is_deep: bool) -> Result<(u64, Option<Fault>)> {
    loop {
        let problem = match store.blobs.size(&blob.key).await? {
            None => Some("its bytes are missing".to_owned()),
            Some(size) if size != blob.size => {
                Some(format!("it has {size} bytes, not {}", blob.size))
            }
            Some(_) if !is_deep && !blob.damaged => None,
            Some(_) => {
                let found = store.blobs.hash(&blob.key, |_| Ok(())).await?;
                (found != Some(blob.sha256)).then(|| "its bytes do not match its hash".to_owned())
            }
        };
        if problem.is_none() && !blob.damaged {
            return Ok((blob.size, None));
        }
        // A running server may have moved or collected the bytes meanwhile.
        let mut write = store.db.write().await?;
        match write.blob(blob.sha256).await? {
            None => return Ok((blob.size, None)),
            Some(moved) if moved.key != blob.key => {
                blob = moved;
                continue;
            }
            Some(_) => {}
        }
        if problem.is_some() != blob.damaged {
            write.set_damaged(blob.sha256, problem.is_some()).await?;
            let channels = Channels::from_iter(write.channels().await?);
            let change = problem
                .clone()
                .map_or(FileChange::Repair, |problem| FileChange::Damage { problem });
            for entry in write.entries_holding(blob.sha256).await? {
                if let Some(channel) = channels.by_id(entry.channel_id) {
                    write.log_file(
                        &System::Verify.into(),
                        &channel.name,
                        &entry,
                        change.clone(),
                    );
                }
            }
        }
        write.commit().await?;
        let Some(problem) = problem else {
            return Ok((blob.size, None));
        };
        return Ok((
            blob.size,
            Some(Fault::of_bytes(&store.db, blob.sha256, problem).await?),
        ));
    }
}

async fn check_metadata(store: &Store, report: &mut Report) -> Result<()> {
    let mut last = String::new();
    loop {
        let mut conn = store.db.read().await?;
        let batch = conn.core_metadata_after(&last).await?;
        if batch.is_empty() {
            return Ok(());
        }
        for (sha256, content) in batch {
            if Sha256::of(content).to_string() != sha256 {
                let problem = "its stored metadata does not match its hash".to_owned();
                report.faults.push(Fault {
                    files: conn.files_with_metadata(&sha256).await?,
                    sha256: None,
                    problem,
                });
            }
            last = sha256;
        }
    }
}
