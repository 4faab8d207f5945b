//! `wheelyard export`

mod by_url;
mod choice;
mod folder;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::StatusCode;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use model::api::{ExportFile, ExportPlan, ExportQuery, ExportRequest};
use model::channel::MAIN;
use model::channel::view::Scope;
use model::channel::view_words::parse_view;
use model::hash::Sha256;
use model::history::when::When;
use model::lockfile::Need;
use model::simple::Link;
use system::outbound::Trust;
use wheel::packaging::archive;
use wheel::packaging::archive::{ArchiveLimits, Check, Depth};
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::count;
use wheel::packaging::variant::Variant;

use crate::connection::api::{Api, Server};
use crate::connection::download::{Miss, save};
use crate::connection::retry::{dooms_all, retrying};
use crate::locks;
use crate::locks::{Machines, Wanted};
use crate::manifest::{Bytes, Exported, FILES, path_of};
use crate::terminal::output::{Output, say};
use crate::terminal::tally::{Count, Tally};
use crate::wheels::LIMITS;

use self::choice::{Before, Choice};
use self::folder::{Folder, Listed};

const PROJECTS_AT_ONCE: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// A new folder, or an earlier export to bring up to date
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The channel or view, today or at a moment
    #[arg(long, value_name = "CHANNEL[@WHEN][/VIEW]", default_value = MAIN)]
    channel: Scope,
    /// Only the files that this lock file names. Repeat it for more
    #[arg(long, value_name = "LOCKFILE")]
    lock: Vec<PathBuf>,
    #[command(flatten)]
    machines: Machines,
    /// Leave out the files that the channel had at this moment, which an earlier export holds
    #[arg(long, value_name = "WHEN")]
    since: Option<When>,
    /// How many files to copy at once
    #[arg(long, short, value_name = "N", default_value = "4", value_parser = clap::value_parser!(u8).range(1..=32))]
    jobs: u8,
    #[command(flatten)]
    server: Server,
}

struct Export {
    api: Api,
    trust: Trust,
    tally: Tally,
    folder: Folder,
    /// The channel, at the moment that is exported.
    channel: Scope,
    since: Option<When>,
    views: Vec<String>,
    choice: Choice,
    turns: Semaphore,
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let tally = Tally::new(out);
    ensure!(
        !args.lock.is_empty() || !args.machines.are_given(),
        "--python and --platform narrow lock files. Add --lock."
    );
    let machines = args.machines.list()?;
    let before = Before::read(&args.folder, &args.channel)?;
    let wanted = locks::read(&args.lock, &machines, &args.channel.view, &tally)?;
    let api = args.server.connect()?;
    let wanted = (!args.lock.is_empty()).then_some(wanted);
    let query = ExportQuery {
        channel: args.channel.clone(),
    };
    let plan: ExportPlan = api.get("export", &query).await?;
    let choice = Choice {
        wanted,
        machines,
        before,
    };
    let projects = choose_projects(&plan, &choice)?;
    let nothing = format!(
        "There is nothing to export from {}. Publish or mirror something first.",
        args.channel
    );
    ensure!(
        !projects.is_empty() || !choice.before.projects.is_empty(),
        "{nothing}"
    );
    if let Some(since) = &args.since {
        check_since(&api, &args.channel, since, &choice).await?;
    }
    let views = views_of(args.channel.view, &plan)?;
    let export = Export {
        views: views.iter().map(Variant::to_string).collect(),
        folder: Folder::open(&args.folder, plan.channel.to_string(), views)?,
        channel: plan.channel,
        since: args.since,
        turns: Semaphore::new(args.jobs.into()),
        trust: args.server.trust()?,
        api,
        tally,
        choice,
    };
    let if_empty = if args.lock.is_empty() {
        None
    } else {
        Some(nothing)
    };
    export.write(&projects, &args.folder, if_empty).await
}

/// The channel's projects. With lock files, only those that they name or that the folder has already.
fn choose_projects(plan: &ExportPlan, choice: &Choice) -> Result<BTreeSet<ProjectName>> {
    let mut projects: BTreeSet<ProjectName> = plan
        .projects
        .iter()
        .map(|name| name.parse())
        .collect::<Result<_, _>>()?;
    if let Some(wanted) = &choice.wanted {
        projects.retain(|project| choice.before.projects.contains(project));
        projects.extend(wanted.keys().cloned());
    }
    projects.extend(choice.before.by_url.keys().cloned());
    Ok(projects)
}

/// Tries `--since` on the server, because a moment that it refuses must not leave an unfinished export.
async fn check_since(api: &Api, channel: &Scope, since: &When, choice: &Choice) -> Result<()> {
    let channel = Scope {
        when: Some(since.clone()),
        ..channel.clone()
    };
    api.get::<ExportPlan>("export", &ExportQuery { channel })
        .await?;
    if choice.wanted.is_some() {
        say("warning: --since also leaves out old files that no earlier export's lock file named.");
    }
    Ok(())
}

/// The views that get pages: the whole export, the view that was asked for, and the narrower ones.
fn views_of(asked: Variant, plan: &ExportPlan) -> Result<Vec<Variant>> {
    let mut views = vec![Variant::default()];
    if !asked.is_empty() {
        views.push(asked);
    }
    for words in &plan.views {
        views.push(parse_view(words)?);
    }
    Ok(views)
}

/// Says how many files no page lists any more, and where the next export can begin.
fn announce(folder: &Path, unlisted: usize, channel: &Scope, tally: &Tally) {
    if unlisted > 0 {
        say(format!(
            "No page lists {} in {} any more. A new folder would be without.",
            count(unlisted, "file"),
            folder.join(FILES).display()
        ));
    }
    if tally.has_refused() || tally.is_empty() {
        return;
    }
    let moment = channel
        .when
        .as_ref()
        .map(When::to_string)
        .unwrap_or_default();
    say(format!(
        "Exported {channel}. For only what comes after that, add --since {moment}."
    ));
    tally.set_moment(moment);
}

impl Export {
    /// Copies the projects into the folder at `path`, and sums up. `if_empty` is the error for an export of no files.
    async fn write(
        self,
        projects: &BTreeSet<ProjectName>,
        path: &Path,
        if_empty: Option<String>,
    ) -> Result<()> {
        let ending = self.add_projects(projects).await;
        let Self {
            tally,
            folder,
            channel,
            ..
        } = self;
        let mut ending = ending
            .and_then(|()| folder.finish())
            .map(|unlisted| announce(path, unlisted, &channel, &tally));
        if ending.is_ok()
            && tally.is_empty()
            && let Some(message) = if_empty
        {
            ending = Err(anyhow!(message));
        }
        tally.finish(ending, "exported")
    }

    /// Copies several projects at once, and writes their pages in order.
    async fn add_projects(&self, projects: &BTreeSet<ProjectName>) -> Result<()> {
        let each = stream::iter(projects)
            .map(async |project| self.project(project).await.map(|files| (project, files)));
        let add = async |(project, files): (_, Vec<_>)| {
            if files.is_empty() {
                Ok(())
            } else {
                self.folder.add_project(project, files)
            }
        };
        each.buffered(PROJECTS_AT_ONCE).try_for_each(add).await
    }

    async fn project(&self, project: &ProjectName) -> Result<Vec<Listed>> {
        let request = ExportRequest {
            channel: self.channel.clone(),
            project: project.to_string(),
            views: self.views.clone(),
            since: self.since.clone(),
        };
        let ask = || self.api.post::<Vec<ExportFile>>("export", &request);
        let mut files = Vec::new();
        for file in retrying(project.as_str(), |line| self.tally.say(line), ask).await? {
            files.push((Filename::parse(&file.filename, Some(project))?, file));
        }
        for package in self.choice.narrow(project, &mut files, &self.tally) {
            self.folder.add_lacking(package)?;
        }
        files.sort_by_cached_key(|(name, file)| {
            (
                name.version.clone(),
                file.filename.clone(),
                file.placement.clone(),
            )
        });
        self.tally.expect(files.len());
        let copies = files
            .into_iter()
            .map(|(filename, file)| self.file(filename, file));
        let mut all = try_join_all(copies).await?;
        for file in self.files_by_url(project).await? {
            let namesake = all.iter().find(|listed| {
                listed.file.filename == file.filename && listed.file.placement.is_empty()
            });
            match namesake.map(|listed| &listed.file) {
                None => all.push(by_url::listed(file, &self.folder)?),
                Some(other) if other.by_url || other.sha256 == file.sha256 => {}
                Some(_) => {
                    let why = "The channel has other bytes under that name than its URL. Lock the channel's file.";
                    self.tally.refuse(&file.filename, why.to_owned());
                }
            }
        }
        Ok(all)
    }

    /// Fetches the project's wheels that are locked by URL. After them come those that the folder has from earlier
    /// lock files.
    async fn files_by_url(&self, project: &ProjectName) -> Result<Vec<Exported>> {
        let mut files = Vec::new();
        for package in self.choice.packages(project, true) {
            let name = &package.locked.files[0].filename;
            self.tally.expect(1);
            match self.file_by_url(package).await {
                Ok((exported, kind)) => {
                    self.tally.count(kind, name);
                    files.push(exported);
                }
                Err(error) if dooms_all(&error) => return Err(error),
                Err(error) if package.needs.contains(&Need::Yes) => {
                    self.tally.refuse(name, format!("{error:#}"));
                    self.folder.add_lacking(package.locked.to_string())?;
                }
                Err(error) => {
                    let why = format!("Only some machines or extras may need it. {error:#}");
                    self.tally.pass_over(name, why);
                }
            }
        }
        for earlier in self.choice.before.by_url.get(project).into_iter().flatten() {
            let path = path_of(&earlier.filename.parse()?, earlier.sha256);
            if self.folder.root.join(path).is_file() {
                files.push(earlier.clone());
            }
        }
        Ok(files)
    }

    async fn file_by_url(&self, package: &Wanted) -> Result<(Exported, Count)> {
        let file = &package.locked.files[0];
        let filename: Filename = file.filename.parse()?;
        let mut machines = self.choice.machines.iter().zip(&package.needs);
        ensure!(
            machines
                .any(|(machine, need)| *need != Need::No
                    && machine.objection(&filename, None).is_none()),
            "It is for other machines. Check --python and --platform, or lock it again."
        );
        let _turn = self.turns.acquire().await?;
        let fetch = || by_url::fetch(file, &self.folder, &self.trust, &self.tally);
        retrying(&file.filename, |line| self.tally.say(line), fetch).await
    }

    /// Copies a file, and gives what the pages say of it. A file that cannot be had stays on the pages, so that nobody
    /// gets an older build without a word.
    async fn file(&self, filename: Filename, file: ExportFile) -> Result<Listed> {
        let path = path_of(&filename, file.sha256);
        let mut bytes = Bytes::Here;
        let label = Path::new(&file.placement)
            .join(&file.filename)
            .display()
            .to_string();
        if file.old && !self.choice.before.own.contains(&file.sha256) {
            bytes = Bytes::Earlier;
            self.tally.count(Count::Earlier, &label);
        } else {
            let _turn = self.turns.acquire().await?;
            match retrying(
                &label,
                |line| self.tally.say(line),
                || self.copy(&filename, &file, &path),
            )
            .await
            {
                Ok(kind) => self.tally.count(kind, &label),
                Err(error) if ends_export(&error) => return Err(error),
                Err(error) => {
                    bytes = Bytes::Missing;
                    self.tally.refuse(&label, format!("{error:#}"));
                }
            }
        }
        Ok(listed(file, &path, bytes))
    }

    /// Downloads a file unless the folder has it. A file that is there is hashed, so that another run mends a damaged
    /// copy.
    async fn copy(&self, filename: &Filename, file: &ExportFile, path: &str) -> Result<Count> {
        let name = filename.as_str();
        let whole_path = self.folder.root.join(path);
        let mut kind = Count::New;
        if let Ok(old) = File::open(&whole_path) {
            let reader = self
                .tally
                .transfer(name, file.size, "checking")
                .wrap_read(old);
            let found = spawn_blocking(move || Sha256::of_reader(reader)).await?;
            if found.is_ok_and(|found| found == file.sha256) {
                kind = Count::Present;
            }
        }
        if kind == Count::New {
            let response = self.api.download(&file.path, "*/*").await?;
            let draft = self.folder.draft()?;
            let bar = self.tally.transfer(name, file.size, "copying");
            let (found, _) =
                save(response, &draft.file, file.size.unwrap_or(u64::MAX), bar).await?;
            ensure!(
                found == file.sha256,
                "It came with other bytes than it should have. Run 'wheelyard verify --deep'."
            );
            // Some disks hold no times.
            let _ = draft.file.set_modified(file.uploaded_at.into());
            self.folder.place(draft, path)?;
        }
        if file.metadata_sha256.is_some() {
            let filename = filename.clone();
            let wheel = File::open(whole_path)?;
            let metadata = spawn_blocking(move || metadata_of(&filename, wheel)).await??;
            self.folder.write(format!("{path}.metadata"), &metadata)?;
        }
        Ok(kind)
    }
}

/// What the list and the pages say of a file, which is at `path` below the folder.
fn listed(file: ExportFile, path: &str, bytes: Bytes) -> Listed {
    let ExportFile {
        filename,
        placement,
        sha256,
        size,
        uploaded_at,
        yanked,
        ..
    } = file;
    let link = Link {
        filename: filename.clone(),
        url: path.replace('+', "%2B"),
        sha256: Some(sha256),
        size,
        upload_time: Some(uploaded_at.to_string()),
        requires_python: file.requires_python,
        metadata: file.metadata_sha256.map(|hash| hash.to_string()),
        yanked: yanked.clone(),
        ..Link::default()
    };
    let exported = Exported {
        filename,
        placement,
        sha256,
        size,
        uploaded_at,
        yanked,
        own: file.own,
        by_url: false,
        bytes,
    };
    Listed {
        file: exported,
        link,
        views: file.views,
        yanked_in: file.yanked_in,
    }
}

/// Whether the error would fail every file, as when the server is gone or the token has ended.
fn ends_export(error: &anyhow::Error) -> bool {
    let is_general = |miss: &Miss| matches!(miss.status, None | Some(StatusCode::UNAUTHORIZED));
    dooms_all(error) || error.downcast_ref().is_some_and(is_general)
}

/// Reads a wheel's metadata. The limits are wide, since the server has taken the wheel within its own.
fn metadata_of(filename: &Filename, wheel: File) -> Result<Vec<u8>> {
    let limits = ArchiveLimits {
        metadata_bytes: 1 << 30,
        members: 1 << 30,
        ..LIMITS
    };
    let inspection = archive::inspect(
        filename,
        wheel,
        Check {
            limits,
            depth: Depth::Index,
            is_wanted: &|| true,
        },
    );
    Ok(inspection.context("Its metadata cannot be read")?.metadata)
}
