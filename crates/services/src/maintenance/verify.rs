//! Checking rows against bytes.

use futures_util::{StreamExt, TryStreamExt, stream};

use model::access::actor::System;
use model::channel::all::Channels;
use model::hash::Sha256;
use model::journal::event::FileChange;
use model::refusal::Result;
use store::Store;
use store::db::{Blob, Write};

use super::{AT_ONCE, Fault, Progress, Report};
use store::db::FORMAT_VERSION;

/// Checks that every stored file has its bytes. Wrong ones are marked, so that no client gets them and an upload of the
/// true ones is not skipped.
pub async fn verify(store: &Store, is_deep: bool, progress: Progress<'_>) -> Result<Report> {
    let mut report = Report::default();
    let mut last = None;
    store.db.read().await?.schema().check_integrity().await?;
    let total = store.db.read().await?.blobs().stored_bytes().await?;
    loop {
        let blobs = store.db.read().await?.blobs().after(last).await?;
        let Some(end) = blobs.last() else { break };
        last = Some(end.sha256);
        let doubtful = store
            .blobs
            .doubtful(&Vec::from_iter(
                blobs.iter().map(|blob| (&blob.key, blob.size)),
            ))
            .await?;
        let look = async |(blob, is_doubtful): (Blob, bool)| {
            if is_doubtful || is_deep || blob.damaged {
                check(store, blob, is_deep).await
            } else {
                Ok((blob.size, None))
            }
        };
        let mut checks = stream::iter(blobs.into_iter().zip(doubtful))
            .map(look)
            .buffered(AT_ONCE);
        while let Some((size, fault)) = checks.try_next().await? {
            report.count_file(size);
            report.faults.extend(fault);
            progress(report.bytes, total);
        }
    }
    let without_rows = store
        .db
        .read()
        .await?
        .blobs()
        .entries_without_rows()
        .await?;
    for file in without_rows {
        report.faults.push(Fault {
            files: vec![file],
            sha256: None,
            problem: "the database has lost its bytes or metadata".to_owned(),
        });
    }
    if is_deep {
        check_metadata(store, &mut report).await?;
    }
    Ok(report)
}

/// What is wrong with a blob's stored bytes, if anything.
async fn find_problem(store: &Store, blob: &Blob, is_deep: bool) -> Result<Option<String>> {
    let Some(size) = store.blobs.size(&blob.key).await? else {
        return Ok(Some("its bytes are missing".to_owned()));
    };
    if size != blob.size {
        return Ok(Some(format!("it has {size} bytes, not {}", blob.size)));
    }
    if is_deep || blob.damaged {
        let found = store.blobs.hash(&blob.key, |_| Ok(())).await?;
        if found != Some(blob.sha256) {
            return Ok(Some("its bytes do not match its hash".to_owned()));
        }
    }
    Ok(None)
}

/// Marks bytes as damaged by `problem`, or without one as repaired, and logs that for each entry that has them.
async fn mark(write: &mut Write<'_>, sha256: Sha256, problem: Option<String>) -> Result<()> {
    write.blobs().set_damaged(sha256, problem.is_some()).await?;
    // This release cannot read the entries of a database that it has not migrated.
    if write.schema().format().await? < FORMAT_VERSION {
        return Ok(());
    }
    let channels = Channels::from_iter(write.channels().all().await?);
    let change = match problem {
        Some(problem) => FileChange::Damage { problem },
        None => FileChange::Repair,
    };
    for entry in write.entries().holding(sha256).await? {
        if let Some(channel) = channels.by_id(entry.channel_id) {
            write.log_file(
                &System::Verify.into(),
                &channel.name,
                &entry,
                change.clone(),
            );
        }
    }
    Ok(())
}

/// Checks one blob, and updates its mark. Returns its size, and its fault if it has one.
async fn check(store: &Store, mut blob: Blob, is_deep: bool) -> Result<(u64, Option<Fault>)> {
    loop {
        let problem = find_problem(store, &blob, is_deep).await?;
        if problem.is_none() && !blob.damaged {
            return Ok((blob.size, None));
        }
        // A running server may have removed the bytes meanwhile, or moved them. Moved ones are checked again.
        let mut write = store.db.write().await?;
        match write.blobs().get(blob.sha256).await? {
            None => return Ok((blob.size, None)),
            Some(moved) if moved.key != blob.key => {
                blob = moved;
                continue;
            }
            Some(_) => {}
        }
        let is_mark_outdated = problem.is_some() != blob.damaged;
        if is_mark_outdated {
            mark(&mut write, blob.sha256, problem.clone()).await?;
        }
        write.commit().await?;
        let Some(problem) = problem else {
            return Ok((blob.size, None));
        };
        let fault = Fault::of_bytes(&store.db, blob.sha256, problem).await?;
        return Ok((blob.size, Some(fault)));
    }
}

async fn check_metadata(store: &Store, report: &mut Report) -> Result<()> {
    let mut last = String::new();
    loop {
        let mut conn = store.db.read().await?;
        let batch = conn.entries().core_metadata_after(&last).await?;
        if batch.is_empty() {
            return Ok(());
        }
        for (sha256, content) in batch {
            if Sha256::of(content).to_string() != sha256 {
                let problem = "its stored metadata does not match its hash".to_owned();
                report.faults.push(Fault {
                    files: conn.blobs().files_with_metadata(&sha256).await?,
                    sha256: None,
                    problem,
                });
            }
            last = sha256;
        }
    }
}
