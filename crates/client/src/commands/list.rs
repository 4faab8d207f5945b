//! `wheelyard list`

use anyhow::Result;

use model::api::{FetchedInfo, FileInfo, FileQuery};
use model::channel::MAIN;
use model::channel::view::Scope;
use model::release::selector::Selector;
use wheel::packaging::text::{count, human_bytes};

use crate::connection::api::Server;
use crate::terminal::output::{Output, or_dash, say};
use wheel::native::Mismatch;

#[derive(clap::Args)]
pub struct Args {
    /// A project or a pattern, with a version specifier if you like [default: all]
    project: Option<Selector>,
    /// The files that were fetched from upstreams, in place of the hosted ones
    #[arg(long)]
    upstream: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub struct Filter {
    /// The channel or view
    #[arg(long, value_name = "CHANNEL[@WHEN][/VIEW]", default_value = MAIN)]
    channel: Scope,
    /// Only what installs on this Python, such as cp312
    #[arg(long, value_name = "TAG")]
    python: Option<String>,
    /// Only what installs on this platform, such as linux_x86_64
    #[arg(long, value_name = "TAG")]
    platform: Option<String>,
}

impl Filter {
    pub fn query(self, project: Option<Selector>) -> Result<FileQuery> {
        let query = FileQuery {
            channel: self.channel,
            project,
            python: self.python,
            platform: self.platform,
        };
        query.machine()?;
        Ok(query)
    }
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let query = args.filter.query(args.project)?;
    if args.upstream {
        return show_fetched(
            &args
                .server
                .connect()?
                .get::<Vec<_>>("fetched", &query)
                .await?,
            &query.channel,
            out,
        );
    }
    let files: Vec<FileInfo> = args.server.connect()?.get("files", &query).await?;
    out.rows(
        &files,
        &format!("{} lists no such files.", query.channel),
        ["FILE", "VARIANT", "SIZE", "UPLOADED (UTC)", "NOTES"],
        |file| {
            let yanked = file.yanked.then(|| {
                file.yank_reason
                    .as_ref()
                    .map_or("yanked".to_owned(), |reason| format!("yanked: {reason}"))
            });
            let mismatch = kinds_of(&file.mismatches);
            let is_awaited = file.pending && file.platform_tag.as_deref() != Some("any");
            let flags = [
                mismatch.as_deref(),
                is_awaited.then_some("pending"),
                file.pinned.then_some("pinned"),
                file.warning.as_ref().map(|_| "pip discards it"),
                yanked.as_deref(),
                if mismatch.is_none() {
                    file.withheld.as_deref()
                } else {
                    None
                },
            ];
            let notes: Vec<&str> = flags.into_iter().flatten().collect();
            [
                file.label(),
                or_dash(file.variant.as_ref()),
                human_bytes(file.size),
                file.uploaded_at.to_the_second(),
                notes.join(", "),
            ]
        },
    )?;
    warn_of_flagged(&files);
    warn_of_mismatches(&files);
    Ok(())
}

/// The note that names the kinds of a file's mismatches, if it has any.
fn kinds_of(mismatches: &[Mismatch]) -> Option<String> {
    let kinds: Vec<String> = mismatches
        .iter()
        .map(|mismatch| mismatch.kind.to_string())
        .collect();
    (!kinds.is_empty()).then(|| format!("mismatch: {}", kinds.join(" and ")))
}

/// The note that names the common GPUs which a file runs on, if it is known to run on any.
fn gpus_of(file: &FetchedInfo) -> Option<String> {
    let running = file
        .gpus
        .iter()
        .filter(|found| found.judgement.verdict.has_code());
    let names: Vec<String> = running.map(|found| found.gpu.to_string()).collect();
    (!names.is_empty()).then(|| format!("runs on {}", names.join(" ")))
}

fn show_fetched(files: &[FetchedInfo], channel: &Scope, out: Output) -> Result<()> {
    out.rows(
        files,
        &format!("{channel} has fetched no such files."),
        ["FILE", "SIZE", "FETCHED (UTC)", "NOTES"],
        |file| {
            let mismatch = kinds_of(&file.mismatches);
            let gpus = gpus_of(file);
            let flags = [
                file.kept.then_some("kept"),
                file.size.is_none().then_some("evicted"),
                file.blocked.as_deref(),
                mismatch.as_deref(),
                gpus.as_deref(),
            ];
            let notes: Vec<&str> = flags.into_iter().flatten().collect();
            [
                file.filename.clone(),
                or_dash(file.size.map(human_bytes)),
                file.fetched_at.to_the_second(),
                notes.join(", "),
            ]
        },
    )
}

pub fn warn_of_flagged<'a>(files: impl IntoIterator<Item = &'a FileInfo>) {
    let warnings: Vec<&String> = files
        .into_iter()
        .filter_map(|file| file.warning.as_ref())
        .collect();
    if let Some(warning) = warnings.first() {
        say(format!(
            "warning: For {}, {warning}.",
            count(warnings.len(), "wheel")
        ));
    }
}

pub fn warn_of_mismatches<'a>(files: impl IntoIterator<Item = &'a FileInfo>) {
    let flagged: Vec<&FileInfo> = files
        .into_iter()
        .filter(|file| !file.mismatches.is_empty())
        .collect();
    if let Some((first, others)) = flagged.split_first() {
        say(format!(
            "warning: {} has a mismatch. {}",
            first.label(),
            first.mismatches[0].message
        ));
        if !others.is_empty() {
            say(format!(
                "warning: 'wheelyard inspect' explains the mismatches of {}.",
                count(others.len(), "other wheel")
            ));
        }
    }
}
