//! Copying one moment of a running server to a folder.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::{fs, io};

use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::{StreamExt, TryStreamExt, stream};
use tempfile::NamedTempFile;

use model::refusal::{Refusal, Result};
use model::time::Moment;
use store::Store;
use store::db::{Blob, LAST_BACKUP_FACT, TABLES, need_known};
use system::files::{create_private_folder, write_durably};

use super::layout::{Line, MANIFEST, Manifest, ROWS, blob_path, unusable};
use super::{AT_ONCE, Fault, Progress, Report};

const PARTIAL: &str = ".partial-";
const ATTEMPTS: usize = 10;

/// The rows of one moment, and the bytes that they name.
struct Dump {
    file: NamedTempFile,
    format: i64,
    blobs: Vec<Blob>,
}

enum Copy {
    AlreadyThere,
    Made,
    /// The server collected the bytes after the rows were read.
    Collected,
    Faulty(Fault),
}

/// Backs the server up into a folder. An earlier backup there stays whole until this one is.
pub async fn backup(store: &Store, folder: &Path, progress: Progress<'_>) -> Result<Report> {
    let format = store.db.read().await?.schema().format().await?;
    let _lock = claim(store, folder, format)?;
    let mut copied = 0;
    for _ in 0..ATTEMPTS {
        let began = store.db.clock.now();
        let dump = dump_rows(store, folder).await?;
        let mut report = Report::default();
        let mut is_current = true;
        let total = dump.blobs.iter().map(|blob| blob.size).sum();
        let mut copies = stream::iter(&dump.blobs)
            .map(async |blob| Result::<_>::Ok((blob.size, copy(store, folder, blob).await?)))
            .buffered(AT_ONCE);
        while let Some((size, copy)) = copies.try_next().await? {
            match copy {
                Copy::AlreadyThere => {}
                Copy::Made => copied += 1,
                Copy::Collected => is_current = false,
                Copy::Faulty(fault) => report.faults.push(fault),
            }
            report.count_file(size);
            progress(report.bytes, total);
        }
        drop(copies);
        if is_current {
            finish(store, folder, dump).map_err(|error| unusable(folder, error))?;
            if report.faults.is_empty() && note_backup(store, began).await.is_err() {
                tracing::warn!(
                    "the backup is whole, but the database could not record it for the metrics"
                );
            }
            return Ok(Report {
                copied: Some(copied),
                ..report
            });
        }
    }
    Err(Refusal::invalid(
        "The server kept removing files while they were copied. Run the backup again.",
    ))
}

async fn note_backup(store: &Store, began: Moment) -> Result<()> {
    let mut write = store.db.write().await?;
    write
        .schema()
        .set_fact(LAST_BACKUP_FACT, &began.seconds().to_string())
        .await?;
    write.commit().await
}

/// Checks that the folder is new or this server's backup, and clears what a killed backup left. Returns its lock.
fn claim(store: &Store, folder: &Path, format: i64) -> Result<File> {
    let failed = |error: io::Error| unusable(folder, error);
    let place = folder.display();
    create_private_folder(folder).map_err(failed)?;
    let lock = File::open(folder).map_err(failed)?;
    if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
        return Err(Refusal::invalid(format!(
            "Another backup into {place} is running. Wait for it."
        )));
    }
    let names: Vec<String> = fs::read_dir(folder)
        .map_err(failed)?
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect();
    let is_empty = names
        .iter()
        .all(|name| name.starts_with('.') || name == "lost+found");
    match Manifest::read(folder)? {
        Some(manifest) if manifest.instance == store.instance => {}
        Some(_) => {
            return Err(Refusal::invalid(format!(
                "{place} holds the backup of another server. Give a new folder."
            )));
        }
        None if is_empty => write_manifest(store, folder, format).map_err(failed)?,
        None => {
            return Err(Refusal::invalid(format!(
                "{place} is neither empty nor a backup. Give a new folder."
            )));
        }
    }
    for name in &names {
        if name.starts_with(PARTIAL) {
            fs::remove_file(folder.join(name)).map_err(failed)?;
        }
    }
    Ok(lock)
}

fn write_manifest(store: &Store, folder: &Path, format: i64) -> io::Result<()> {
    let manifest = Manifest {
        format,
        instance: store.instance.clone(),
    };
    write_durably(&folder.join(MANIFEST), &serde_json::to_vec(&manifest)?)
}

async fn dump_rows(store: &Store, folder: &Path) -> Result<Dump> {
    let failed = |error: io::Error| unusable(folder, error);
    let file = NamedTempFile::with_prefix_in(PARTIAL, folder).map_err(failed)?;
    let mut out = BufWriter::new(GzEncoder::new(file, Compression::fast()));
    let mut snapshot = store.db.snapshot().await?;
    let mut write_line = |line: Line| {
        serde_json::to_writer(&mut out, &line)
            .map_err(io::Error::from)
            .and_then(|()| writeln!(out))
            .map_err(failed)
    };
    let format = snapshot.schema().format().await?;
    need_known(format, 0)?;
    write_line(Line::of_format(format))?;
    for table in &TABLES {
        let Some(layout) = snapshot.dump().layout(table).await? else {
            continue;
        };
        let mut rows = snapshot.dump().export(&layout, None).await?;
        while !rows.is_empty() {
            let next = snapshot.dump().export(&layout, rows.last()).await?;
            for row in rows {
                write_line(Line {
                    table: table.name.to_owned(),
                    row,
                })?;
            }
            rows = next;
        }
    }
    let mut blobs: Vec<Blob> = Vec::new();
    loop {
        let last = blobs.last().map(|blob| blob.sha256);
        let more = snapshot.blobs().after(last).await?;
        if more.is_empty() {
            break;
        }
        blobs.extend(more);
    }
    let file = out
        .into_inner()
        .map_err(io::Error::from)
        .and_then(GzEncoder::finish)
        .map_err(failed)?;
    Ok(Dump {
        file,
        format,
        blobs,
    })
}

async fn copy(store: &Store, folder: &Path, blob: &Blob) -> Result<Copy> {
    let target = blob_path(folder, blob.sha256);
    let failed = |error: io::Error| unusable(folder, error);
    if target
        .metadata()
        .is_ok_and(|there| there.len() == blob.size)
    {
        return Ok(Copy::AlreadyThere);
    }
    let mut key = blob.key.clone();
    loop {
        let mut file = NamedTempFile::with_prefix_in(PARTIAL, folder).map_err(failed)?;
        let found = store
            .blobs
            .hash(&key, |chunk| file.write_all(chunk).map_err(failed))
            .await?;
        if found == Some(blob.sha256) {
            let keep = move || {
                file.as_file().sync_all()?;
                target.parent().map_or(Ok(()), create_private_folder)?;
                io::Result::Ok(file.persist(target)?)
            };
            return tokio::task::spawn_blocking(keep)
                .await?
                .map(|_| Copy::Made)
                .map_err(failed);
        }
        let now = store.db.read().await?.blobs().get(blob.sha256).await?;
        match now {
            None => return Ok(Copy::Collected),
            Some(moved) if moved.key != key => key = moved.key,
            Some(_) => {
                let problem =
                    "its stored bytes are missing or damaged, so the backup lacks them".to_owned();
                return Ok(Copy::Faulty(
                    Fault::of_bytes(&store.db, blob.sha256, problem).await?,
                ));
            }
        }
    }
}

/// Puts the new rows in place, and only then removes the bytes that they no longer name.
fn finish(store: &Store, folder: &Path, dump: Dump) -> io::Result<()> {
    let Dump {
        file: rows,
        format,
        blobs,
    } = dump;
    create_private_folder(&folder.join("blobs"))?;
    let stored: Vec<_> = walkdir::WalkDir::new(folder.join("blobs"))
        .into_iter()
        .collect::<Result<_, _>>()?;
    for entry in &stored {
        if entry.file_type().is_dir() {
            File::open(entry.path())?.sync_all()?;
        }
    }
    rows.as_file().sync_all()?;
    // The manifest comes first, so that an older release refuses newer rows and never misreads them.
    write_manifest(store, folder, format)?;
    rows.persist(folder.join(ROWS))?;
    File::open(folder)?.sync_all()?;
    let named: HashSet<String> = blobs.iter().map(|blob| blob.sha256.to_string()).collect();
    for entry in &stored {
        let is_unnamed = entry
            .file_name()
            .to_str()
            .is_some_and(|name| !named.contains(name));
        if entry.file_type().is_file() && is_unnamed {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
