//! `wheelyard import`. One task finds the source's files, while this one asks the server about them and sends them.

mod folder;
mod index;
mod item;
mod transfer;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use url::Url;

use model::api::{ChannelInfo, Holding, ImportCheck, ImportChecked, Incoming, MOST_CHECKED};
use model::channel::MAIN;
use model::channel::view::Scope;
use model::glob::Glob;
use model::upstream::{Upstream, without_tokens};
use wheel::packaging::text::count;
use wheel::packaging::variant::Variant;

use crate::connection::api::{Api, Server};
use crate::connection::remote::Remote;
use crate::connection::retry::{Outage, dooms_all_uploads, retrying};
use crate::terminal::output::Output;
use crate::terminal::tally::{Count, Tally};
use crate::wheels::unless_interrupted;

use self::item::{Finds, Item};
use self::transfer::{Done, Transfer};

const MOST_WARNINGS: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// A simple index, a find-links page, an export or any folder. Credentials are in the URL or in .netrc
    #[arg(value_name = "URL|DIR")]
    source: String,
    /// The channel or view
    #[arg(long, visible_alias = "channel", value_name = "CHANNEL[/VIEW]", default_value = MAIN)]
    to: Scope,
    /// Only these projects. An index without a list of its projects needs each by its name
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    project: Vec<Glob>,
    /// Only say what would be imported
    #[arg(long)]
    dry_run: bool,
    /// Where the channel has other bytes under a filename, keep those and go on
    #[arg(long)]
    skip_existing: bool,
    /// Make each wheel's metadata agree with the label in its filename, on the way
    #[arg(long)]
    relabel: bool,
    /// The files are your company's own, so records of malware under the same names do not apply to them
    #[arg(long)]
    own: bool,
    /// How many files to copy at once
    #[arg(long, short, value_name = "N", default_value = "8", value_parser = clap::value_parser!(u8).range(1..=32))]
    jobs: u8,
    #[command(flatten)]
    server: Server,
}

enum Source {
    Folder(PathBuf),
    Index(Arc<Remote>),
}

impl Source {
    /// Starts the task that passes the source's files to `finds`.
    fn find_in_background(self, finds: Finds) -> JoinHandle<Result<()>> {
        match self {
            Self::Folder(path) => tokio::task::spawn_blocking(move || folder::find(&path, &finds)),
            Self::Index(index) => tokio::spawn(index::find(index, finds)),
        }
    }
}

impl Args {
    /// Parses the source. No message quotes a URL, which may hold a password.
    fn source(&self) -> Result<Source> {
        let text = self.source.trim();
        if !text.contains("://") {
            ensure!(
                !text.contains('@') || PathBuf::from(text).exists(),
                "Begin the source's URL with https://."
            );
            return Ok(Source::Folder(text.into()));
        }
        let url = Url::parse(text)
            .ok()
            .context("The source is no URL. Escape any / # ? or @ in its password.")?;
        match (url.scheme(), url.to_file_path()) {
            ("http" | "https", _) => Ok(Source::Index(Arc::new(Remote::new(
                url,
                &self.server.trust()?,
            )?))),
            ("file", Ok(path)) => Ok(Source::Folder(path)),
            _ => bail!(
                "The source is no folder, and no http or https URL. Copy a bucket to a folder first."
            ),
        }
    }
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    args.to.need_writable()?;
    let source = args.source()?;
    let api = args.server.connect()?;
    let tally = Tally::new(out);
    // Asking about no files shows at once whether the token and the channel will do.
    let max_file_size = check(&api, &args.to, &[]).await?.max_file_size;
    let (items, found) = mpsc::channel(2 * MOST_CHECKED);
    let matched = Arc::<Mutex<HashSet<usize>>>::default();
    let mut overruled = Variant::default();
    let mut remote = None;
    if let Source::Index(index) = &source {
        remote = Some(index.clone());
        overruled = overruled_by(&args.to.view, &index.url);
        warn_if_upstream(&api, &index.url, &args.to, &tally).await;
    }
    let finds = Finds {
        items,
        projects: args.project.clone(),
        matched: matched.clone(),
        overruled,
        tally: tally.clone(),
    };
    let finder = source.find_in_background(finds);
    let transfer = Transfer {
        api,
        remote,
        tally: tally.clone(),
        to: args.to,
        max_file_size,
        skip_existing: args.skip_existing,
        relabel: args.relabel,
        own: args.own,
        dry_run: args.dry_run,
    };
    let work = async {
        import_all(&transfer, found, args.jobs.into()).await?;
        finder.await??;
        refuse_unmatched(&args.project, &matched.lock(), &tally);
        need_some_file(&tally)
    };
    let ending = unless_interrupted(work).await.and_then(|ending| ending);
    if args.dry_run && ending.is_ok() {
        tally.say("Nothing was changed. Run it without --dry-run to import.".to_owned());
    }
    tally.finish(ending, "imported")
}

fn need_some_file(tally: &Tally) -> Result<()> {
    let cure = "Name a simple index, a page of links or a folder. Where an index has no list, use --project.";
    ensure!(
        !tally.is_empty(),
        "The source has no such wheel or sdist. {cure}"
    );
    Ok(())
}

/// What the source's URL names on the axes that the view `to` has too.
fn overruled_by(to: &Variant, source: &Url) -> Variant {
    let mut named = Variant::of_index(source.path());
    if to.accelerator.is_none() {
        named.accelerator = None;
    }
    if to.framework.is_none() {
        named.framework = None;
    }
    named
}

/// Refuses each pattern of `--project` whose index is not in `matched`.
fn refuse_unmatched(projects: &[Glob], matched: &HashSet<usize>, tally: &Tally) {
    for (at, glob) in projects.iter().enumerate() {
        if !matched.contains(&at) {
            let why = "The source has no wheel or sdist of it. Check --project.";
            tally.refuse(&glob.to_string(), why.to_owned());
        }
    }
}

/// Warns if the source is some channel's upstream. The import goes on if the channels cannot be listed.
async fn warn_if_upstream(api: &Api, source: &Url, to: &Scope, tally: &Tally) {
    let channels: Vec<ChannelInfo> = api.get("channels", &()).await.unwrap_or_default();
    let claims = channels
        .iter()
        .any(|channel| channel.name == to.channel && !channel.settings.no_claim);
    if !claims {
        return;
    }
    let is_source = |upstream: &Upstream| {
        let address = upstream.shown_address();
        without_tokens(source.as_str()).starts_with(address.split('{').next().unwrap_or_default())
    };
    if let Some(other) = channels
        .iter()
        .find(|channel| channel.settings.upstreams.iter().any(is_source))
    {
        tally.say(format!(
            "warning: The source is an upstream of {}, which is not asked for a name once that is hosted. \
             For copies of public projects, use 'wheelyard mirror', or a channel with --no-claim.",
            other.name
        ));
    }
}

/// Asks the server what the channel holds under the name of each item.
async fn check(api: &Api, to: &Scope, items: &[Item]) -> Result<ImportChecked> {
    // A name that is too long is refused all the same.
    let incoming = |item: &Item| Incoming {
        filename: item.filename.chars().take(300).collect(),
        view: item.view.to_string(),
    };
    let request = ImportCheck {
        channel: to.clone(),
        files: items.iter().map(incoming).collect(),
    };
    let checked: ImportChecked = api.post("import/check", &request).await?;
    ensure!(
        checked.files.len() == items.len(),
        "The server's answer makes no sense. Check WHEELYARD_URL."
    );
    Ok(checked)
}

async fn import_all(
    transfer: &Transfer,
    mut found: mpsc::Receiver<Item>,
    jobs: usize,
) -> Result<()> {
    let tally = &transfer.tally;
    let batches = stream::poll_fn(|context| found.poll_recv(context)).ready_chunks(MOST_CHECKED);
    let checked = batches.then(async |items: Vec<Item>| {
        let checked = retrying(
            "the check",
            |line| tally.say(line),
            || check(&transfer.api, &transfer.to, &items),
        )
        .await?;
        anyhow::Ok(stream::iter(
            items.into_iter().zip(checked.files).map(anyhow::Ok),
        ))
    });
    let import = async |(item, holding): (Item, Holding)| {
        Ok((transfer.import(&item, holding).await, item.label()))
    };
    let mut imports = std::pin::pin!(
        checked
            .try_flatten()
            .map_ok(import)
            .try_buffer_unordered(jobs)
    );
    let mut outage = Outage::default();
    let mut outcomes = Outcomes {
        tally,
        warned: HashSet::new(),
        absent: None,
    };
    while let Some((outcome, label)) = imports.try_next().await? {
        outage.note(outcome.as_ref().err())?;
        match outcome {
            Ok(done) => outcomes.record(done, label),
            Err(error) if dooms_all_uploads(&error) => return Err(error),
            Err(error) => tally.refuse(&label, format!("{error:#}")),
        }
    }
    outcomes.warn_of_absent();
    Ok(())
}

/// Counts what became of each file, and says what needs saying.
struct Outcomes<'a> {
    tally: &'a Tally,
    /// The warnings that were given, so that none is repeated.
    warned: HashSet<String>,
    /// The first of the files that an export leaves to an earlier one and the channel lacks, and their number.
    absent: Option<(String, usize)>,
}

impl Outcomes<'_> {
    fn record(&mut self, done: Done, label: String) {
        let tally = self.tally;
        match done {
            Done::New(warnings) => {
                tally.count(Count::New, &label);
                for warning in warnings {
                    if self.warned.len() < MOST_WARNINGS && self.warned.insert(warning.clone()) {
                        tally.say(format!("warning: {warning}"));
                    }
                }
            }
            Done::Present => tally.count(Count::Present, &label),
            Done::Deleted => {
                let why = "It was deleted from the channel. 'wheelyard undelete' brings it back.";
                tally.pass_over(&label, why.to_owned());
                tally.count(Count::Deleted, &label);
            }
            Done::RolledBack => {
                let why = "A rollback has unlisted it. Undo that, or publish it again.";
                tally.pass_over(&label, why.to_owned());
                tally.count(Count::Deleted, &label);
            }
            Done::Skipped => {
                tally.say(format!(
                    "{:9} {label}: The channel keeps its other bytes.",
                    "skipped"
                ));
                tally.count(Count::Present, &label);
            }
            Done::Absent => {
                tally.count(Count::Earlier, &label);
                let (_, files) = self.absent.get_or_insert((label, 0));
                *files += 1;
            }
        }
    }

    fn warn_of_absent(&self) {
        if let Some((first, files)) = &self.absent {
            self.tally.say(format!(
                "warning: This export leaves {} to an earlier one, such as {first}, which the channel lacks. Import that too.",
                count(*files, "file")
            ));
        }
    }
}
