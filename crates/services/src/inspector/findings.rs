//! Saving what was read from a wheel, and telling the journal what is wrong with it.

use model::access::actor::System;
use model::channel::gpu_gate::{lacks_kernels, release_with_lost_kernels};
use model::journal::event::{Change, FileChange};
use model::refusal::Result;
use model::release::binaries::{Findings, Inspected};
use model::release::entry::Entry;
use store::db::{Conn, UnreadFile, Write};
use wheel::packaging::filename::Filename;

use super::{Inspector, Torches};

/// The latest files of a project, among which the same build of the release before is looked for.
const EARLIER_SOUGHT_AMONG: usize = 500;

impl Inspector {
    /// Saves a file's findings, which are None if it had nothing to read, and logs what is new in each channel that has it.
    pub async fn save_findings(
        &self,
        write: &mut Write<'_>,
        file: &UnreadFile,
        findings: Option<&Findings>,
    ) -> Result<()> {
        let with_libraries = findings.filter(|findings| !findings.contents.libraries.is_empty());
        let Some(findings) = with_libraries else {
            return write
                .binaries()
                .save_findings(file, findings)
                .await
                .map(drop);
        };
        let entries = write.entries().listed_of_file(file.id).await?;
        if !write.binaries().save_findings(file, Some(findings)).await? {
            return Ok(());
        }
        for entry in entries {
            self.log_for_entry(write, entry, findings).await?;
        }
        let fetchers = write.fetched().channels_of_file(file.id).await?;
        self.log_mismatch_of_fetched(write, file, findings, &fetchers)
            .await
    }

    /// Logs what the findings show of a hosted wheel, unless that was known. `entry` is as it was before them.
    async fn log_for_entry(
        &self,
        write: &mut Write<'_>,
        mut entry: Entry,
        findings: &Findings,
    ) -> Result<()> {
        let channels = self.db.in_memory.channels();
        let Some(channel) = channels.by_id(entry.channel_id) else {
            return Ok(());
        };
        let known = entry.mismatches();
        let is_first_reading = entry.binaries.summary.is_none();
        let torches = Torches::of(channel);
        entry.binaries = self
            .check_unsaved(findings, &entry.filename, &entry.variant, &torches)
            .await?;
        write.set_action(None);
        if entry.mismatches() != known {
            write.log_mismatches(&channel.name, &entry);
        }
        if is_first_reading && let Some(warning) = warn_of_lost_kernels(write, &entry).await? {
            write.log_file(&System::Server.into(), &channel.name, &entry, warning);
        }
        Ok(())
    }

    /// Logs a fatal mismatch of an upstream's wheel in these channels. The event also outdates the pages, which are to list the wheel as yanked.
    pub async fn log_mismatch_of_fetched(
        &self,
        write: &mut Write<'_>,
        file: &UnreadFile,
        findings: &Findings,
        channel_ids: &[i64],
    ) -> Result<()> {
        let filename: Filename = file.filename.parse()?;
        let variant = filename.variant();
        let channels = self.db.in_memory.channels();
        for id in channel_ids {
            let Some(channel) = channels.by_id(*id) else {
                continue;
            };
            let binaries = self
                .check_unsaved(findings, &filename, &variant, &Torches::of(channel))
                .await?;
            if let Some(mismatch) = binaries.fatal_mismatch(&filename, &variant) {
                write.set_action(None);
                let change =
                    Change::of_filename(&channel.name, &filename, FileChange::Mismatch(mismatch));
                write.log(&System::Server.into(), change);
            }
        }
        Ok(())
    }
}

/// The event for a build that has no kernels, if the same build of the release before had some.
pub async fn warn_of_lost_kernels(conn: &mut Conn, entry: &Entry) -> Result<Option<FileChange>> {
    if !lacks_kernels(entry) {
        return Ok(None);
    }
    let project = entry.filename.project.as_str();
    let others = conn
        .entries()
        .latest(entry.channel_id, project, EARLIER_SOUGHT_AMONG)
        .await?;
    let since = release_with_lost_kernels(entry, &others);
    Ok(since.map(|release| FileChange::KernelsLost {
        since: release.to_string(),
    }))
}
