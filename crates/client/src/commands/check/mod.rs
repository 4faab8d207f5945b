//! `wheelyard check`

mod cache;
mod cure;
mod fetch;
mod locked;
mod machine;
mod remotes;
mod report;
mod sources;
mod unjudged;
mod venv;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use model::glob::check_list_length;
use model::lockfile;
use system::outbound::Trust;
use wheel::native::environment::{Ignored, judge};

use crate::terminal::output::Output;
use crate::wheels::unless_interrupted;

use self::cure::Search;
use self::fetch::Fetcher;
use self::locked::Environment;
use self::machine::{MachineFlags, NamedMachine};
use self::report::Report;
use self::sources::{SourceFlags, Sources};

#[derive(clap::Args)]
pub struct Args {
    /// uv.lock, pylock.toml, poetry.lock, pinned requirements, or the folder of an installed environment
    #[arg(required = true, value_name = "LOCKFILE|VENV")]
    inputs: Vec<PathBuf>,
    /// Also install this extra of the project. Repeat it for more
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    extra: Vec<String>,
    /// Also install this dependency group. Repeat it for more
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    group: Vec<String>,
    /// Fail on a warning too
    #[arg(long)]
    strict: bool,
    /// Leave out one kind of finding for a package, as library:numba does. Repeat it for more
    #[arg(long, value_name = "KIND:PACKAGE", value_delimiter = ',')]
    ignore: Vec<Ignored>,
    #[command(flatten)]
    machine: MachineFlags,
    #[command(flatten)]
    sources: SourceFlags,
}

/// One run of the command.
struct Run<'a> {
    args: &'a Args,
    given: Sources,
    fetcher: Fetcher,
    report: Report,
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    check_list_length("lock files", args.inputs.len())?;
    let trust = Trust::read(args.sources.ca_file.as_deref()).map_err(|why| anyhow!(why))?;
    let given = Sources::given(&args.sources)?;
    let mut run = Run {
        args: &args,
        fetcher: Fetcher::new(trust, &given, out)?,
        given,
        report: Report::default(),
    };
    for input in &args.inputs {
        unless_interrupted(run.check(input)).await??;
    }
    let Run {
        fetcher, report, ..
    } = run;
    // That takes its progress bars off the screen.
    drop(fetcher);
    report.finish(args.strict, out)
}

impl Run<'_> {
    async fn check(&mut self, input: &Path) -> Result<()> {
        if input.is_dir() {
            self.check_installed(input).await
        } else {
            self.check_lock_file(input).await
        }
    }

    async fn check_lock_file(&mut self, path: &Path) -> Result<()> {
        let lock = lockfile::read(path).map_err(|why| anyhow!(why))?;
        let selections = lock
            .selectables
            .select(&self.args.extra, &self.args.group)
            .map_err(|why| anyhow!("{} {why}", path.display()))?;
        let python = self.args.machine.python_for(path, &lock).await?;
        let machine = self.args.machine.machine(python).await?;
        for selection in &selections {
            let installation = locked::Installation {
                path,
                lock: &lock,
                machine: &machine,
                given: &self.given,
                fetcher: &self.fetcher,
            };
            let environment = installation.environment(selection).await?;
            self.judge(environment, &machine).await;
        }
        Ok(())
    }

    async fn check_installed(&mut self, folder: &Path) -> Result<()> {
        ensure!(
            self.args.extra.is_empty() && self.args.group.is_empty(),
            "{} is installed already, and has no extras or groups. Leave --extra and --group out.",
            folder.display()
        );
        let installed = venv::read(folder).await?;
        let python = self.args.machine.python_or(installed.python).await?;
        let machine = self.args.machine.machine(python).await?;
        let sources = self.given.or_default_index()?;
        let mut environment = Environment {
            name: folder.display().to_string(),
            wheels: Vec::new(),
            findings: installed.findings,
            sources: HashMap::new(),
        };
        for wheel in installed.wheels {
            if let Some(objection) = machine.installer.objection(&wheel.filename, None) {
                environment
                    .findings
                    .push(unjudged::for_other_machine(wheel.project(), &objection));
            }
            let project = wheel.filename.project.clone();
            environment.sources.insert(project, sources.clone());
            environment.wheels.push(wheel);
        }
        self.judge(environment, &machine).await;
        Ok(())
    }

    async fn judge(&mut self, mut environment: Environment, machine: &NamedMachine) {
        let ignored = &self.args.ignore;
        let mut findings = std::mem::take(&mut environment.findings);
        findings.retain(|finding| !finding.is_ignored_by(ignored));
        findings.extend(judge(&environment.wheels, &machine.host, ignored));
        findings.sort_by_key(|finding| (finding.level, finding.kind));
        let search = Search {
            environment: &environment,
            machine,
            fetcher: &self.fetcher,
        };
        search.add_versions_to(&mut findings).await;
        self.report.add(&environment, machine, findings);
    }
}
