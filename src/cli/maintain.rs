//! `wheelyard verify`, `backup`, `restore` and `reset-admin-token`, which work on the data itself.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use serde_json::json;

use client::output::{Output, say};
use model::access::actor::System;
use model::refusal::Refusal;
use services::auth::set_admin_token;
use services::maintenance;
use services::maintenance::{Progress, Report};
use store::Store;
use store::blobs::BucketSettings;
use store::budget::Budget;
use store::config::Locations;
use system::data_folder::ADMIN_TOKEN_FILE;
use system::files::create_private_folder;
use system::outbound::Trust;
use wheel::packaging::text::{count, human_bytes};

/// The memory for the work, which bounds how many parts are on their way to a bucket at once.
const WORK_MEMORY: u64 = 256 << 20;
const UPLOAD_AGAIN: &str = "Upload each file's true bytes again to repair it.";
const BETWEEN_PROGRESS_LINES: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct VerifyArgs {
    /// Read and hash every file, not only check its size
    #[arg(long)]
    deep: bool,
    /// Check the backup in this folder instead. It reads and hashes all of it, and needs no server
    #[arg(long, value_name = "DIR")]
    backup: Option<PathBuf>,
    #[command(flatten)]
    store: StoreFlags,
}

#[derive(clap::Args)]
pub struct FolderArgs {
    /// The backup's folder
    dir: PathBuf,
    #[command(flatten)]
    store: StoreFlags,
}

// Where the database and the files are.
#[derive(clap::Args)]
struct StoreFlags {
    #[command(flatten)]
    locations: Locations,
    /// More certificate authorities to trust for the bucket, in PEM
    #[arg(long, env = "WHEELYARD_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl StoreFlags {
    fn bucket(&self) -> Result<BucketSettings, Refusal> {
        let trust = Trust::read(self.ca_file.as_deref()).map_err(Refusal::invalid)?;
        Ok(BucketSettings {
            public_endpoint: None,
            trust,
            cache_size: None,
            budget: Arc::new(Budget::new(WORK_MEMORY)),
        })
    }

    async fn visit(&self) -> Result<Store, Refusal> {
        Store::visit(&self.locations, self.bucket()?).await
    }
}

/// Shows a bar on a terminal, and a line now and then elsewhere.
async fn with_progress(
    work: impl AsyncFnOnce(Progress<'_>) -> Result<Report, Refusal>,
) -> Result<Report> {
    // The details of a fault in the database or the bucket are only in the log.
    tracing_subscriber::fmt()
        .with_env_filter("wheelyard=warn")
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .with_target(false)
        .init();
    let bar = ProgressBar::new(0).with_style(ProgressStyle::with_template(
        "{wide_bar} {binary_bytes}/{binary_total_bytes} {eta}",
    )?);
    let last_line = Mutex::new(Instant::now());
    let report = work(&|done, total| {
        bar.set_length(total);
        bar.set_position(done);
        if bar.is_hidden() && last_line.lock().elapsed() > BETWEEN_PROGRESS_LINES {
            *last_line.lock() = Instant::now();
            say(format!("{} of {}", human_bytes(done), human_bytes(total)));
        }
    })
    .await;
    bar.finish_and_clear();
    Ok(report?)
}

fn conclude(verb: &str, report: &Report, cure: &str, out: Output) -> Result<()> {
    out.result(report, || {
        let line = |fault: &maintenance::Fault| match &fault.sha256 {
            Some(sha256) => format!(
                "{}: {} (sha256 {sha256})",
                fault.files.join(", "),
                fault.problem
            ),
            None => format!("{}: {}", fault.files.join(", "), fault.problem),
        };
        report.faults.iter().map(line).collect()
    })?;
    let copied = report
        .copied
        .map(|copied| format!(", {copied} of them new"))
        .unwrap_or_default();
    say(format!(
        "{verb} {} ({}){copied}.",
        count(report.files as usize, "file"),
        human_bytes(report.bytes)
    ));
    ensure!(
        report.faults.is_empty(),
        "Found {}. {cure}",
        count(report.faults.len(), "fault")
    );
    Ok(())
}

pub async fn verify(
    VerifyArgs {
        deep,
        backup,
        store,
    }: VerifyArgs,
    out: Output,
) -> Result<()> {
    if let Some(folder) = backup {
        let report =
            with_progress(async |progress| maintenance::verify_backup(&folder, progress).await)
                .await?;
        return conclude(
            "Checked",
            &report,
            "Remove each from blobs/ in the backup, by its hash, and back up again.",
            out,
        );
    }
    let report = with_progress(async |progress| {
        maintenance::verify(&store.visit().await?, deep, progress).await
    })
    .await?;
    conclude("Checked", &report, UPLOAD_AGAIN, out)
}

pub async fn backup(FolderArgs { dir, store }: FolderArgs, out: Output) -> Result<()> {
    let report = with_progress(async |progress| {
        maintenance::backup(&store.visit().await?, &dir, progress).await
    })
    .await?;
    conclude("Backed up", &report, UPLOAD_AGAIN, out)
}

pub async fn restore(FolderArgs { dir, store }: FolderArgs, out: Output) -> Result<()> {
    need_owner(&store.locations.data)?;
    let report = with_progress(async |progress| {
        maintenance::restore(&store.locations, store.bucket()?, &dir, progress).await
    })
    .await?;
    say(format!(
        "Every token works as before. Copy {ADMIN_TOKEN_FILE} from the old data folder, or run 'wheelyard reset-admin-token'."
    ));
    conclude("Restored", &report, UPLOAD_AGAIN, out)
}

pub async fn reset_admin_token(locations: Locations, out: Output) -> Result<()> {
    need_owner(&locations.data)?;
    let db = Store::visit_database(&locations).await?;
    create_private_folder(&locations.data)?;
    let mut write = db.write().await?;
    set_admin_token(&mut write, None, &locations.data, System::ResetAdminToken).await?;
    write.commit().await?;
    let file = locations.data.join(ADMIN_TOKEN_FILE);
    out.done(
        &json!({ "file": file.to_string_lossy() }),
        format!(
            "The new admin token is in {}. The old one has ended.",
            file.display()
        ),
    )
}

/// Fails if this is root and the data folder is someone else's. Only root could read what it writes, which would lock
/// the server out of its own data.
fn need_owner(data: &Path) -> Result<()> {
    let owner = data.metadata().map_or(0, |folder| folder.uid());
    ensure!(
        owner == 0 || !rustix::process::geteuid().is_root(),
        "{} belongs to another user, who could not read what root writes there. Run this under sudo -u '#{owner}'.",
        data.display()
    );
    Ok(())
}
