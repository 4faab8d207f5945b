//! Packages on this machine.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tokio_util::sync::CancellationToken;

use model::hash::{Sha256, has_one_of};
use model::lockfile::Locked;
use wheel::native::{Contents, read_wheel};
use wheel::packaging::archive;
use wheel::packaging::archive::{ArchiveLimits, Check, Depth};
use wheel::packaging::filename::Filename;
use wheel::packaging::metadata::CoreMetadata;
use wheel::packaging::variant::Variant;

use crate::terminal::output::say;

/// The limits of a server with default settings.
pub const LIMITS: ArchiveLimits = ArchiveLimits {
    metadata_bytes: 16 << 20,
    members: 1_000_000,
    unpacked_bytes: 64 << 30,
    dictionary_bytes: 128 << 20,
};

/// The limit for a wheel that a lock file names.
pub const LARGEST_WHEEL: u64 = 16 << 30;

/// Each file, with the view that its folders name.
pub fn gather(paths: &[PathBuf]) -> Result<BTreeMap<PathBuf, Variant>> {
    let mut files = BTreeMap::new();
    for path in paths {
        let cannot_read = || format!("Cannot read {}", path.display());
        if !path.metadata().with_context(cannot_read)?.is_dir() {
            files.entry(path.clone()).or_default();
            continue;
        }
        let is_shown = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        for entry in walkdir::WalkDir::new(path)
            .follow_links(true)
            .into_iter()
            .filter_entry(is_shown)
        {
            let entry = entry.with_context(cannot_read)?;
            if entry.file_type().is_file()
                && Filename::has_package_suffix(&entry.file_name().to_string_lossy())
            {
                let from_given_folder = entry
                    .path()
                    .strip_prefix(path.parent().unwrap_or(path))
                    .unwrap_or(entry.path());
                files.insert(
                    entry.path().to_owned(),
                    Variant::of_folders(from_given_folder),
                );
            } else if entry
                .path()
                .extension()
                .is_some_and(|ending| ending.eq_ignore_ascii_case("egg"))
            {
                say(format!(
                    "warning: {} is an egg, and is left out. Build a wheel.",
                    entry.path().display()
                ));
            }
        }
    }
    ensure!(
        !files.is_empty(),
        "There is no wheel or sdist there. Build one first, with 'python -m build' or 'uv build'."
    );
    Ok(files)
}

pub fn filename_of(path: &Path) -> Result<Filename> {
    Ok(path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .parse()?)
}

pub fn open(path: &Path) -> Result<File> {
    File::open(path).with_context(|| format!("Cannot read {}", path.display()))
}

pub fn read_metadata(path: &Path) -> Result<CoreMetadata> {
    let check = Check {
        limits: LIMITS,
        depth: Depth::Index,
        is_wanted: &|| true,
    };
    Ok(CoreMetadata::parse(
        &archive::inspect(&filename_of(path)?, open(path)?, check)?.metadata,
    ))
}

/// Starts reading a wheel's binaries on another thread, which stops if the future is dropped.
pub fn read_binaries(
    path: &Path,
    filename: &Filename,
) -> impl Future<Output = Result<Contents>> + use<> {
    let path = path.to_owned();
    let filename = filename.clone();
    in_own_thread(move |check| {
        let file = open(&path)?;
        // What is no zip archive must not pass as a wheel without binaries.
        archive::each_member(&file, check, |_, _, _| true)
            .map_err(|error| anyhow!("{} {error}", filename.as_str()))?;
        Ok(read_wheel(&file, file.metadata()?.len(), check))
    })
}

/// Starts `read` on another thread. Its check stops it if the future is dropped.
pub fn in_own_thread<T, F>(read: F) -> impl Future<Output = Result<T>> + use<T, F>
where
    T: Send + 'static,
    F: FnOnce(Check) -> Result<T> + Send + 'static,
{
    let stop = CancellationToken::new();
    let stop_when_dropped = stop.clone().drop_guard();
    let reading = tokio::task::spawn_blocking(move || {
        read(Check {
            limits: LIMITS,
            depth: Depth::Index,
            is_wanted: &|| !stop.is_cancelled(),
        })
    });
    async move {
        let _stop_when_dropped = stop_when_dropped;
        reading.await?
    }
}

/// Whether a file, whose SHA-256 is known, has one of a lock file's hashes. Any file does if there are none.
pub async fn has_locked_hash(file: &File, sha256: Sha256, hashes: &[String]) -> Result<bool> {
    if hashes.is_empty() || Locked::sha256s(hashes).contains(&sha256) {
        return Ok(true);
    }
    let file = file.try_clone()?;
    let hashes = hashes.to_vec();
    Ok(tokio::task::spawn_blocking(move || has_one_of(&file, &hashes)).await??)
}

/// Ends `work` on Ctrl-C, so that the temporary files which it holds are removed.
pub async fn unless_interrupted<T>(work: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        outcome = work => Ok(outcome),
        Ok(()) = tokio::signal::ctrl_c() => Err(anyhow!("It was interrupted. Run it again to do the rest.")),
    }
}
