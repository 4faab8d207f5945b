//! Checking a backup where it lies, with no database and no storage.

use std::collections::HashMap;
use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};

use model::hash::Sha256;
use model::refusal::Result;

use super::layout::{Contents, has_bytes, lines};
use super::{AT_ONCE, Fault, Progress, Report};

/// Checks a backup by reading every row and hashing every file, as a restore would.
pub async fn verify_backup(folder: &Path, progress: Progress<'_>) -> Result<Report> {
    let Contents { blobs, .. } = Contents::read(folder)?;
    let mut report = Report::default();
    let total = blobs.iter().map(|blob| blob.size).sum();
    let mut checks = stream::iter(&blobs)
        .map(async |blob| Result::<_>::Ok((blob, has_bytes(folder, blob).await?)))
        .buffered(AT_ONCE);
    let mut damaged: HashMap<Sha256, Vec<String>> = HashMap::new();
    while let Some((blob, is_whole)) = checks.try_next().await? {
        if !is_whole {
            damaged.insert(blob.sha256, Vec::new());
        }
        report.count_file(blob.size);
        progress(report.bytes, total);
    }
    if damaged.is_empty() {
        return Ok(report);
    }
    for line in lines(folder)? {
        let line = line?;
        if line.table != "files" {
            continue;
        }
        let text = |column: &str| line.row.get(column).and_then(|value| value.as_str());
        if let Some(hash) = text("sha256")
            && let Ok(sha256) = hash.parse::<Sha256>()
            && let Some(files) = damaged.get_mut(&sha256)
            && let Some(filename) = text("filename")
        {
            files.push(filename.to_owned());
        }
    }
    let problem = "its bytes in the backup are missing or damaged";
    report.faults = damaged
        .into_iter()
        .map(|(sha256, files)| Fault {
            files,
            sha256: Some(sha256),
            problem: problem.to_owned(),
        })
        .collect();
    report.faults.sort_by(|a, b| a.files.cmp(&b.files));
    Ok(report)
}
