//! `wheelyard publish`

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream};
use indicatif::{MultiProgress, ProgressBar};
use serde::Serialize;

use model::api::{MatrixRequest, PublishQuery, Published, SHA256_LAST, WheelReport};
use model::channel::MAIN;
use model::channel::conflict::Outcome;
use model::channel::view::Scope;
use model::hash::Sha256;
use model::release::matrix::Matrix;
use wheel::native::Summary;
use wheel::packaging::filename::Filename;
use wheel::packaging::relabel::Label;
use wheel::packaging::text::count;
use wheel::packaging::variant::Variant;
use wheel::packaging::version::release_of;

use super::list::warn_of_flagged;
use super::matrix::draw;
use super::relabel::{copy_if_needed, say_meaning};
use crate::connection::api::{Api, Server};
use crate::connection::retry::{dooms_all_uploads, retrying};
use crate::connection::send::{is_name_free, offer, put};
use crate::terminal::output::{Output, say};
use crate::terminal::tally::bar_of;
use crate::torch::{ask_server, if_answered_soon};
use crate::wheels::{filename_of, gather, open, read_binaries, unless_interrupted};
use wheel::native::TorchNeeds;

/// The most releases whose matrices are drawn. More would bury the counts.
const MOST_MATRICES: usize = 10;
/// A smaller file is hashed sooner than the server can be asked whether its hash is needed first.
const HASHED_ON_THE_WAY_FROM: u64 = 4 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Wheels, sdists and folders of them. A folder named like a view (cu128/) places what it holds
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The channel or view
    #[arg(long, visible_alias = "channel", value_name = "CHANNEL[/VIEW]", default_value = MAIN)]
    to: Scope,
    /// Where the channel has other bytes under a filename, keep those and go on
    #[arg(long)]
    skip_existing: bool,
    /// Make each wheel's metadata agree with the label in its filename, on the way. The files here stay as they are
    #[arg(long)]
    relabel: bool,
    /// Give each wheel this label on the way, such as cu124.torch2.5
    #[arg(long)]
    label: Option<Label>,
    /// How many files to send at once
    #[arg(long, short, value_name = "N", default_value = "4", value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: u8,
    #[command(flatten)]
    server: Server,
}

#[derive(Default, Serialize)]
struct Report {
    counts: BTreeMap<&'static str, usize>,
    files: Vec<Published>,
    refused: Vec<Refused>,
    matrices: Vec<Matrix>,
}

#[derive(Serialize)]
struct Refused {
    path: String,
    reason: String,
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    if args.relabels() {
        unless_interrupted(publish_all(args, out)).await?
    } else {
        publish_all(args, out).await
    }
}

impl Args {
    fn relabels(&self) -> bool {
        self.relabel || self.label.is_some()
    }
}

async fn publish_all(args: Args, out: Output) -> Result<()> {
    args.to.need_writable()?;
    args.label.iter().for_each(say_meaning);
    let files = gather(&args.paths)?;
    let api = args.server.connect()?;
    let bars = MultiProgress::new();
    let sends = files.iter().map(async |(path, view)| {
        let scope = Scope::new(args.to.channel.clone(), view.clone().or(&args.to.view));
        let sent = relabel_and_publish(&api, &args, path, scope, &bars).await;
        (path, sent)
    });
    let mut sends = stream::iter(sends).buffer_unordered(args.jobs.into());
    let mut report = Report::default();
    let mut warned = BTreeSet::new();
    while let Some((path, sent)) = sends.next().await {
        match sent {
            Ok(published) => {
                bars.suspend(|| announce(&published, &mut warned));
                report.files.push(published);
            }
            Err(error) if dooms_all_uploads(&error) => return Err(error),
            Err(error) => {
                bars.suspend(|| say(format!("{:9} {}: {error:#}", "refused", path.display())));
                report.refused.push(Refused {
                    path: path.display().to_string(),
                    reason: format!("{error:#}"),
                });
            }
        }
    }
    warn_of_flagged(report.files.iter().map(|published| &published.file));
    report
        .files
        .sort_by_cached_key(|published| published.file.label());
    let channel = Scope::whole(args.to.channel.clone());
    report.matrices = matrices(&api, &channel, &report.files).await;
    conclude(report, &channel, out)
}

/// Says what became of a file. `warned` has the warnings that were said already, which are not repeated.
fn announce(published: &Published, warned: &mut BTreeSet<String>) {
    let label = published.file.label();
    say(format!("{:9} {label}", published.outcome));
    for warning in &published.warnings {
        if warned.insert(warning.clone()) {
            say(format!("warning: {warning}"));
        }
    }
    for mismatch in &published.file.mismatches {
        say(format!(
            "warning: {label} has a mismatch. {}",
            mismatch.message
        ));
    }
}

/// Prints the matrices and the counts, and fails if any file was refused.
fn conclude(mut report: Report, channel: &Scope, out: Output) -> Result<()> {
    let number = |outcome| {
        report
            .files
            .iter()
            .filter(|published| published.outcome == outcome)
            .count()
    };
    let counts = [
        ("new", number(Outcome::New) + number(Outcome::Relisted)),
        ("replaced", number(Outcome::Replaced)),
        ("identical", number(Outcome::Identical)),
        ("skipped", number(Outcome::Skipped)),
        ("refused", report.refused.len()),
    ];
    report.counts = counts.into();
    let shown: Vec<String> = counts
        .iter()
        .filter(|(name, number)| *name != "replaced" || *number > 0)
        .map(|(name, number)| format!("{number} {name}"))
        .collect();
    out.result(&report, || {
        let mut lines = draw(&report.matrices, channel);
        lines.push(String::new());
        lines.push(shown.join(", "));
        lines
    })?;
    ensure!(
        report.refused.is_empty(),
        "{} could not be published. The reasons are above.",
        count(report.refused.len(), "file")
    );
    Ok(())
}

/// Publishes a file, or its relabelled copy where the flags ask for one.
async fn relabel_and_publish(
    api: &Api,
    args: &Args,
    path: &Path,
    scope: Scope,
    bars: &MultiProgress,
) -> Result<Published> {
    let copy = if args.relabels() {
        copy_if_needed(path, args.label.as_ref()).await?
    } else {
        None
    };
    let path = copy.as_ref().map_or(path, |copy| copy.path.as_path());
    publish(api, path, scope, args.skip_existing, bars).await
}

async fn publish(
    api: &Api,
    path: &Path,
    channel: Scope,
    skip_existing: bool,
    bars: &MultiProgress,
) -> Result<Published> {
    let filename = filename_of(path)?;
    let placement = channel.place(&filename).unwrap_or_default();
    // Reading its binaries here, beside the upload, spares waiting for the server to do so afterwards.
    let contents = filename
        .is_platform_wheel()
        .then(|| read_binaries(path, &filename));
    let file = open(path)?;
    let bar = bars.add(bar_of(filename.as_str(), file.metadata()?.len()).with_prefix("hashing"));
    let query = PublishQuery {
        channel,
        filename: filename.as_str().to_owned(),
        sha256: SHA256_LAST.to_owned(),
        skip_existing,
        uploaded_at: None,
        yanked: None,
        import: None,
    };
    let attempt = || send(api, &file, &query, &bar);
    let mut published =
        retrying(&query.filename, |line| bars.suspend(|| say(line)), attempt).await?;
    let is_unread = published.file.pending && published.outcome != Outcome::Skipped;
    if is_unread && let Some(contents) = contents {
        let contents = contents.await.unwrap_or_default();
        let summary = Summary::new(&contents, &filename);
        let variant = filename.variant().or(&placement);
        published.file.mismatches = summary.mismatches(&filename, &variant);
        let names_torch =
            |needs: TorchNeeds| variant.framework.is_some() || needs.requires.is_some();
        if summary.torch_needs.is_some_and(names_torch) {
            let report = WheelReport::new(&filename, &placement, contents, &[]);
            // Only the server has torch. The file is published whether or not it answers.
            let question = ask_server(api, path, &report, query.channel, None);
            if let Ok(Some(findings)) = if_answered_soon(question).await {
                published.file.mismatches.extend(findings.mismatches);
            }
        }
    }
    Ok(published)
}

/// Tries once to get a file into the channel. A large file under a new name is hashed on the way. Any other is first
/// offered by its hash, which may spare sending it.
async fn send(
    api: &Api,
    mut file: &File,
    query: &PublishQuery,
    bar: &ProgressBar,
) -> Result<Published> {
    if file.metadata()?.len() >= HASHED_ON_THE_WAY_FROM && is_name_free(api, query).await {
        return put(api, file, query, bar).await;
    }
    file.rewind()?;
    bar.reset();
    let reader = bar.wrap_read(file.try_clone()?);
    let sha256 = tokio::task::spawn_blocking(move || Sha256::of_reader(reader)).await??;
    let query = PublishQuery {
        sha256: sha256.to_string(),
        ..query.clone()
    };
    match offer(api, &query).await? {
        Some(settled) => Ok(settled),
        None => put(api, file, &query, bar).await,
    }
}

/// The release that a file is of, as `FAMILY==VERSION`.
fn release_name(published: &Published) -> Option<String> {
    let project = published.file.project.parse().ok();
    let name = Filename::parse(&published.file.filename, project.as_ref()).ok()?;
    Some(format!(
        "{}=={}",
        Variant::family_of(&name.project),
        release_of(&name.version)
    ))
}

/// The matrices of the files' releases. One that cannot be had is left out, since the files are published anyway.
async fn matrices(api: &Api, channel: &Scope, files: &[Published]) -> Vec<Matrix> {
    let releases: BTreeSet<String> = files.iter().filter_map(release_name).collect();
    if releases.len() > MOST_MATRICES {
        return Vec::new();
    }
    let mut matrices = Vec::new();
    for project in releases.iter().filter_map(|release| release.parse().ok()) {
        let request = MatrixRequest {
            channel: channel.clone(),
            project,
            also: Vec::new(),
            expect: Vec::new(),
            gpus: Vec::new(),
            strict: false,
        };
        matrices.extend(
            api.post::<Vec<Matrix>>("matrix", &request)
                .await
                .unwrap_or_default(),
        );
    }
    matrices
}
