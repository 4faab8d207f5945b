//! `wheelyard mirror`

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use reqwest::Method;
use tokio::sync::Semaphore;

use model::api::{KeepReport, KeepRequest, MirrorOutcome, MirrorRequest, Mirrored};
use model::channel::MAIN;
use model::channel::view::Scope;
use model::hash::{Sha256, has_one_of};
use model::lockfile::{Locked, Need, Source};
use model::release::choice::Machine;
use model::simple::{Format, Link, read};
use system::outbound::{describe, read_body};
use wheel::packaging::filename::Filename;

use crate::connection::api::{Api, Server};
use crate::connection::download::{Miss, save, temporary_file};
use crate::connection::retry::{dooms_all, retrying};
use crate::locks;
use crate::locks::{Machines, Wanted, files_for};
use crate::terminal::output::Output;
use crate::terminal::tally::{Count, Tally};

const PAGES_AT_ONCE: usize = 8;
const MAX_PAGE_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// uv.lock, pylock.toml, poetry.lock or pinned requirements
    #[arg(required = true, value_name = "LOCKFILE")]
    locks: Vec<PathBuf>,
    /// The channel that keeps the files. With a view, only the builds for it
    #[arg(long, visible_alias = "to", value_name = "CHANNEL[/VIEW]", default_value = MAIN)]
    channel: Scope,
    #[command(flatten)]
    machines: Machines,
    /// How many files the server fetches at once
    #[arg(long, short, value_name = "N", default_value = "4", value_parser = clap::value_parser!(u8).range(1..=32))]
    jobs: u8,
    #[command(flatten)]
    server: Server,
}

/// One run of the command.
struct MirrorRun {
    api: Api,
    tally: Tally,
    channel: Scope,
    machines: Vec<Machine>,
    turns: Semaphore,
    /// The URLs of the files that have been counted, which several lock files may name.
    counted: Mutex<HashSet<String>>,
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    args.channel.need_writable()?;
    let machines = args.machines.list()?;
    let tally = Tally::new(out);
    let wanted = locks::read(&args.locks, &machines, &args.channel.view, &tally)?;
    let api = args.server.connect()?;
    let channel = args.channel;
    let turns = Semaphore::new(args.jobs.into());
    // Keeping nothing shows at once whether the token and the channel will do.
    let nothing = KeepRequest {
        channel: channel.clone(),
        select: Vec::new(),
        keep: true,
        reason: None,
    };
    api.post::<KeepReport>("fetched/keep", &nothing).await?;
    let mirror = MirrorRun {
        api,
        tally,
        channel,
        machines,
        turns,
        counted: Mutex::default(),
    };
    let packages = stream::iter(wanted.values().flatten()).map(Ok);
    let ending = packages
        .try_for_each_concurrent(PAGES_AT_ONCE, |wanted| mirror.package(wanted))
        .await;
    mirror.tally.finish(ending, "mirrored")
}

impl MirrorRun {
    async fn package(&self, wanted: &Wanted) -> Result<()> {
        if wanted.locked.source == Source::Url {
            let why = "It is locked by its URL, from which 'wheelyard export' fetches it.";
            self.tally
                .pass_over(&wanted.locked.to_string(), why.to_owned());
            return Ok(());
        }
        let outcome = self.try_package(wanted).await;
        self.refuse_if_failed(&wanted.locked.to_string(), outcome)
    }

    fn refuse_if_failed(&self, name: &str, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if !dooms_all(&error) => self.tally.refuse(name, format!("{error:#}")),
            other => other?,
        }
        Ok(())
    }

    async fn try_package(&self, wanted: &Wanted) -> Result<()> {
        let locked = &wanted.locked;
        let view = locked.view_within(&self.channel.view);
        let scope = Scope::new(self.channel.channel.clone(), view);
        let links = retrying(
            locked.project.as_str(),
            |line| self.tally.say(line),
            || self.page(&scope, locked),
        )
        .await?;
        let files = locked_files(locked, &links, &scope)?;
        let chosen = self.choose(wanted, &files)?;
        self.tally.expect(chosen.len());
        let settling = chosen
            .iter()
            .map(|file| self.settle(wanted, &scope, file, links.get(file.as_str())));
        let settled: Vec<bool> = futures_util::future::try_join_all(settling).await?;
        let has_only_other_bytes = !settled.is_empty() && !settled.contains(&true);
        if files.is_empty() || has_only_other_bytes {
            return Err(other_bytes(&scope));
        }
        Ok(())
    }

    /// Keeps one file, or reports why not. Returns false, and reports nothing, for a file that a requirement's hashes
    /// turn out not to be of.
    async fn settle(
        &self,
        Wanted { locked, needs }: &Wanted,
        scope: &Scope,
        file: &Filename,
        link: Option<&Link>,
    ) -> Result<bool> {
        let is_of_other_view = !locked.index_view.is_in(&self.channel.view);
        // The build that is locked for no extra is most often not in the view for one of them.
        let is_for_other_extras = !needs.contains(&Need::Yes)
            && !self.channel.view.is_empty()
            && locked.index_view.is_empty();
        let kept = match link {
            Some(link) => {
                let hashes = locked.hashes_of(file).unwrap_or_default();
                self.file(scope, link, hashes).await
            }
            None if is_of_other_view => Ok(false),
            None if is_for_other_extras => {
                let why = format!(
                    "Only some machines or extras may need it, and {scope} does not offer it."
                );
                self.tally.pass_over(file.as_str(), why);
                return Ok(true);
            }
            None => Err(anyhow!(
                "{scope} does not offer it. {}",
                ask_why(locked, scope)
            )),
        };
        match kept {
            Ok(true) => {}
            // Requirements do not say which files their hashes are of.
            Ok(false) if locked.files.is_empty() => return Ok(false),
            Ok(false) if is_of_other_view => {
                let why = format!("It is locked from an index for {}.", locked.index_view);
                self.tally.pass_over(file.as_str(), why);
            }
            Ok(false) => self.refuse_if_failed(file.as_str(), Err(other_bytes(scope)))?,
            Err(error) => self.refuse_if_failed(file.as_str(), Err(error))?,
        }
        Ok(true)
    }

    /// The files for all machines. It is a failure only if one that surely needs the package gets none.
    fn choose<'a>(
        &self,
        Wanted { locked, needs }: &Wanted,
        files: &'a [Filename],
    ) -> Result<Vec<&'a Filename>> {
        let mut chosen = BTreeMap::new();
        for (machine, need) in self.machines.iter().zip(needs) {
            if *need == Need::No || files.is_empty() {
                continue;
            }
            let fitting = files_for(machine, files);
            let name = locked.to_string();
            if fitting.is_empty() {
                let none = format!("It has no file for {machine}.");
                if *need == Need::Maybe {
                    self.tally.pass_over(&name, none);
                } else {
                    let why = format!("{none} Check --python and --platform, or lock it again.");
                    self.tally.refuse(&name, why);
                }
            } else if !fitting.iter().any(|file| file.is_wheel()) {
                self.tally.say(format!(
                    "warning: {name} has only an sdist for {machine}. Mirror what builds it too."
                ));
            }
            chosen.extend(fitting.into_iter().map(|file| (file.as_str(), file)));
        }
        Ok(chosen.into_values().collect())
    }

    /// The links on the project's page, by filename.
    async fn page(&self, scope: &Scope, locked: &Locked) -> Result<BTreeMap<String, Link>> {
        let path = format!("{scope}/simple/{}/", locked.project);
        let response = self
            .api
            .download(&path, Format::Json.content_type())
            .await?;
        let base = response.url().clone();
        let body = read_body(response, MAX_PAGE_BYTES)
            .await
            .map_err(|error| Miss::broken(describe(error)))?;
        let page = body.and_then(|body| read::project(&body, true, &base, MAX_PAGE_BYTES).ok());
        let links = page
            .context("The server's page of it cannot be read. Check WHEELYARD_URL.")?
            .links;
        Ok(links
            .into_iter()
            .map(|link| (link.filename.clone(), link))
            .collect())
    }

    /// Has the server keep a file, and counts it. Returns false if the file has none of `hashes`.
    async fn file(&self, scope: &Scope, link: &Link, hashes: &[String]) -> Result<bool> {
        if !Locked::may_have(link.sha256, hashes) {
            return Ok(false);
        }
        let _turn = self.turns.acquire().await?;
        let name = &link.filename;
        let say = |line| self.tally.say(line);
        let (kind, below) = ["+upstream", "+files"]
            .into_iter()
            .find_map(|kind| Some((kind, link.url.rsplit_once(&format!("/{kind}/"))?.1)))
            .context("The server's page links to something unknown. Check WHEELYARD_URL.")?;
        let mut sha256 = Locked::sha256s(hashes);
        if sha256.is_empty() && !hashes.is_empty() {
            let path = format!("{}/{kind}/{below}", scope.channel);
            let Some(found) = retrying(name, say, || self.check_here(&path, name, hashes)).await?
            else {
                return Ok(false);
            };
            sha256.push(found);
        }
        let mut counts_as = Count::Hosted;
        if kind == "+upstream" {
            let key = below.split('/').next().unwrap_or_default().to_owned();
            let request = MirrorRequest {
                channel: scope.clone(),
                key,
                filename: name.clone(),
                sha256,
            };
            // It has no time limit, since a wheel of torch may take the server an hour.
            let keep = async || {
                let post = self.api.request(Method::POST, "mirror").await?;
                self.api.answer(post.json(&request)).await
            };
            counts_as = match retrying::<Mirrored, _>(name, say, keep).await?.outcome {
                MirrorOutcome::New => Count::New,
                MirrorOutcome::Present => Count::Present,
                MirrorOutcome::OtherHash => return Ok(false),
            };
        }
        if self.counted.lock().insert(link.url.clone()) {
            self.tally.count(counts_as, name);
        }
        Ok(true)
    }

    /// Downloads a file, and gives its SHA-256 if it has one of `hashes`. The server can check no other kind of hash.
    async fn check_here(
        &self,
        path: &str,
        name: &str,
        hashes: &[String],
    ) -> Result<Option<Sha256>> {
        let response = self.api.download(path, "*/*").await?;
        let file = temporary_file()?;
        let bar = self
            .tally
            .transfer(name, response.content_length(), "checking");
        let (sha256, _) = save(response, &file, u64::MAX, bar).await?;
        let hashes = hashes.to_vec();
        let has_one = tokio::task::spawn_blocking(move || has_one_of(&file, &hashes)).await??;
        Ok(has_one.then_some(sha256))
    }
}

/// The files that the lock file names. For a requirement, which names none, they are those on the page that may have
/// one of its hashes.
fn locked_files(
    locked: &Locked,
    links: &BTreeMap<String, Link>,
    scope: &Scope,
) -> Result<Vec<Filename>> {
    let parse = |name: &str| Filename::parse(name, Some(&locked.project)).ok();
    if !locked.files.is_empty() {
        let named = locked.files.iter().filter_map(|file| parse(&file.filename));
        return Ok(named.collect());
    }
    let mut files: Vec<Filename> = links
        .keys()
        .filter_map(|name| parse(name))
        .filter(|file| locked.hashes_of(file).is_some())
        .collect();
    if files.is_empty() {
        bail!("{scope} offers no file of it. {}", ask_why(locked, scope));
    }
    files.retain(|file| Locked::may_have(links[file.as_str()].sha256, &locked.hashes));
    Ok(files)
}

fn ask_why(locked: &Locked, scope: &Scope) -> String {
    format!(
        "'wheelyard why {} --channel {scope}' says why.",
        locked.project
    )
}

fn other_bytes(scope: &Scope) -> anyhow::Error {
    anyhow!(
        "What {scope} offers does not have the locked hash. Check the channel's upstreams and view, or lock it again."
    )
}
