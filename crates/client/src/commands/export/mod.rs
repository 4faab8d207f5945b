//! `wheelyard export`

mod choice;
mod folder;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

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
use model::simple::Link;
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
use crate::locks::Machines;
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
    tally: Tally,
    folder: Folder,
    /// With a moment.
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
    let (machines, before) = (
        args.machines.list()?,
        Before::read(&args.folder, &args.channel)?,
    );
    let wanted = locks::read(&args.lock, &machines, &args.channel.view, &tally)?;
    let (api, wanted) = (
        args.server.connect()?,
        (!args.lock.is_empty()).then_some(wanted),
    );
    let plan: ExportPlan = api
        .get(
            "export",
            &ExportQuery {
                channel: args.channel.clone(),
            },
        )
        .await?;
    let mut projects: BTreeSet<ProjectName> = plan
        .projects
        .iter()
        .map(|name| name.parse())
        .collect::<Result<_, _>>()?;
    if let Some(wanted) = &wanted {
        projects.retain(|project| before.projects.contains(project));
        projects.extend(wanted.keys().cloned());
    }
    let nothing = format!(
        "There is nothing to export from {}. Publish or mirror something first.",
        args.channel
    );
    ensure!(
        !projects.is_empty() || !before.projects.is_empty(),
        "{nothing}"
    );
    if let Some(since) = &args.since {
        // A moment that the server refuses must not leave an unfinished export.
        let channel = Scope {
            when: Some(since.clone()),
            ..args.channel.clone()
        };
        api.get::<ExportPlan>("export", &ExportQuery { channel })
            .await?;
        if wanted.is_some() {
            say(
                "warning: --since also leaves out old files that no earlier export's lock file named.",
            );
        }
    }
    let mut views = vec![Variant::default()];
    views.extend(Some(args.channel.view).filter(|own| !own.is_empty()));
    views.extend(
        plan.views
            .iter()
            .map(|words| parse_view(words))
            .collect::<Result<Vec<_>, _>>()?,
    );
    let export = Export {
        views: views.iter().map(Variant::to_string).collect(),
        folder: Folder::open(&args.folder, plan.channel.to_string(), views)?,
        channel: plan.channel,
        since: args.since,
        turns: Semaphore::new(args.jobs.into()),
        api,
        tally,
        choice: Choice {
            wanted,
            machines,
            before,
        },
    };
    let each = stream::iter(&projects)
        .map(async |project| export.project(project).await.map(|files| (project, files)));
    let add = async |(project, files): (_, Vec<_>)| {
        if files.is_empty() {
            Ok(())
        } else {
            export.folder.add_project(project, files)
        }
    };
    let ending = each.buffered(PROJECTS_AT_ONCE).try_for_each(add).await;
    let Export {
        tally,
        folder,
        channel,
        ..
    } = export;
    let ending = ending.and_then(|()| folder.finish()).map(|unlisted| {
        if unlisted > 0 {
            let (files, place) = (count(unlisted, "file"), args.folder.join(FILES));
            say(format!(
                "No page lists {files} in {} any more. A new folder would be without.",
                place.display()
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
    });
    let is_of_nothing = tally.is_empty() && !args.lock.is_empty();
    tally.finish(
        if is_of_nothing {
            ending.and(Err(anyhow!(nothing)))
        } else {
            ending
        },
        "exported",
    )
}

impl Export {
    async fn project(&self, project: &ProjectName) -> Result<Vec<Listed>> {
        let (channel, views, since) =
            (self.channel.clone(), self.views.clone(), self.since.clone());
        let request = ExportRequest {
            channel,
            project: project.to_string(),
            views,
            since,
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
        try_join_all(
            files
                .into_iter()
                .map(|(filename, file)| self.file(filename, file)),
        )
        .await
    }

    /// A file that cannot be had stays on the pages, so that nobody gets an older build without a word.
    async fn file(&self, filename: Filename, file: ExportFile) -> Result<Listed> {
        let (path, mut bytes) = (path_of(&filename, file.sha256), Bytes::Here);
        let label = std::path::Path::new(&file.placement)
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
            bytes,
        };
        Ok(Listed {
            file: exported,
            link,
            views: file.views,
            yanked_in: file.yanked_in,
        })
    }

    /// What is there already is read through, so that running it again mends a damaged copy.
    async fn copy(&self, filename: &Filename, file: &ExportFile, path: &str) -> Result<Count> {
        let (name, whole_path) = (filename.as_str(), self.folder.root.join(path));
        let mut kind = Count::New;
        if let Ok(old) = File::open(&whole_path) {
            let reader = self
                .tally
                .transfer(name, file.size, "checking")
                .wrap_read(old);
            if spawn_blocking(move || Sha256::of_reader(reader))
                .await?
                .is_ok_and(|found| found == file.sha256)
            {
                kind = Count::Present;
            }
        }
        if kind == Count::New {
            let (response, draft) = (
                self.api.download(&file.path, "*/*").await?,
                self.folder.draft()?,
            );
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
            let (filename, wheel) = (filename.clone(), File::open(whole_path)?);
            let metadata = spawn_blocking(move || metadata_of(&filename, wheel)).await??;
            self.folder.write(format!("{path}.metadata"), &metadata)?;
        }
        Ok(kind)
    }
}

/// The server is gone, or the token has ended.
fn ends_export(error: &anyhow::Error) -> bool {
    let is_general = |miss: &Miss| matches!(miss.status, None | Some(StatusCode::UNAUTHORIZED));
    dooms_all(error) || error.downcast_ref().is_some_and(is_general)
}

/// The server has taken the wheel, within whatever limits it has.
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
