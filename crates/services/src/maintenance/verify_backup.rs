//! Checking a backup where it lies, with no database and no storage.

use std::collections::HashMap;
use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};

use model::hash::Sha256;
use model::refusal::Result;

use super::layout::{Contents, has_bytes, lines};
use super::{AT_ONCE, Fault, Progress, Report};

/// It reads every row and hashes every file, as a restore would.
pub async fn verify_backup(folder: &Path, progress: Progress<'_>) -> Result<Report> {
    let Contents { blobs, .. } = Contents::read(folder)?;
    let (mut report, total) = (Report::default(), blobs.iter().map(|blob| blob.size).sum());
    let mut checks = stream::iter(&blobs)
        .map(async |blob| Result::<_>::Ok((blob, has_bytes(folder, blob).await?)))
        .buffered(AT_ONCE);
    let mut damaged: HashMap<Sha256, Vec<String>> = HashMap::new();
    while let Some((blob, is_whole)) = checks.try_next().await? {
        damaged.extend((!is_whole).then_some((blob.sha256, Vec::new())));
        (report.files, report.bytes) = (report.files + 1, report.bytes + blob.size);
        progress(report.bytes, total);
    }
    if damaged.is_empty() {
        return Ok(report);
    }
    for line in lines(folder)? {
        let line = line?;
        let text = |column| {
            line.row
                .get(column)
                .filter(|_| line.table == "files")?
                .as_str()
        };
        if let Some(files) = text("sha256").and_then(|hash| damaged.get_mut(&hash.parse().ok()?)) {
            files.extend(text("filename").map(str::to_owned));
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
