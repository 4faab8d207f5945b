//! A check for which the command reads the wheels itself.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};

use model::fleet::{CheckReport, Environment, Installation, MachineSpec, unjudged};
use model::lockfile;

use super::args::Args;
use super::fetch::Fetcher;
use super::sources::Sources;
use super::supplier::Downloads;
use super::{python, venv};
use crate::terminal::output::Output;

struct Run<'a> {
    args: &'a Args,
    machines: &'a [MachineSpec],
    given: Sources,
    fetcher: Fetcher,
    report: CheckReport,
}

pub async fn check(args: &Args, machines: &[MachineSpec], out: Output) -> Result<CheckReport> {
    let given = Sources::given(&args.sources)?;
    let fetcher = Fetcher::new(args.server.trust()?, &given, out)?;
    let mut run = Run {
        args,
        machines,
        given,
        fetcher,
        report: CheckReport::default(),
    };
    for input in &args.inputs {
        if input.is_dir() {
            run.check_installed(input).await?;
        } else {
            run.check_lock_file(input).await?;
        }
    }
    Ok(run.report)
}

impl Run<'_> {
    async fn check_lock_file(&mut self, path: &Path) -> Result<()> {
        let lock = lockfile::read(path).map_err(|why| anyhow!(why))?;
        let selections = lock.selectables.select(&self.args.extra, &self.args.group);
        let selections = selections.map_err(|why| anyhow!("{} {why}", path.display()))?;
        let mut python = None;
        if self.machines.iter().any(|machine| machine.python.is_none()) {
            python = Some(python::of_lock_file(path, &lock).await?);
        }
        let name = path.display().to_string();
        for machine in self.machines {
            let machine = machine.with_python(python.as_ref())?;
            for installation in Installation::all_for(&name, &lock, &selections, &machine) {
                let supplier = Downloads::of_locked(
                    &self.fetcher,
                    &self.given,
                    path,
                    &lock,
                    &installation.packages,
                )?;
                let mut environment = installation.gather(&supplier).await?;
                environment
                    .judge(&machine, &self.args.ignore, &supplier)
                    .await;
                self.report.add(environment, &machine);
            }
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
        let mut python = installed.python;
        if python.is_none() && self.machines.iter().any(|machine| machine.python.is_none()) {
            python = Some(python::of_this_machine().await?);
        }
        let supplier = Downloads::of_installed(&self.fetcher, &self.given, &installed.wheels)?;
        for machine in self.machines {
            let machine = machine.with_python(python.as_ref())?;
            let mut environment = Environment {
                name: folder.display().to_string(),
                wheels: installed.wheels.clone(),
                findings: installed.findings.clone(),
                refused: Vec::new(),
            };
            for wheel in &installed.wheels {
                if let Some(objection) = machine.installer.objection(&wheel.filename, None) {
                    environment
                        .findings
                        .push(unjudged::for_other_machine(wheel.project(), &objection));
                }
            }
            environment
                .judge(&machine, &self.args.ignore, &supplier)
                .await;
            self.report.add(environment, &machine);
        }
        Ok(())
    }
}
