//! `wheelyard check`

mod alone;
mod args;
mod cache;
mod fetch;
mod on_server;
mod python;
mod remotes;
mod sources;
mod supplier;
mod venv;

use anyhow::{Context, Result, bail, ensure};

use model::fleet::{CheckReport, Checked, MachineSpec};
use model::glob::check_list_length;
use model::refusal::suggest;
use wheel::native::environment::Level;

use crate::connection::api::Api;
use crate::terminal::output::Output;
use crate::wheels::unless_interrupted;

pub use args::Args;

pub async fn run(args: Args, out: Output) -> Result<()> {
    check_list_length("lock files", args.inputs.len())?;
    let report = unless_interrupted(check(&args, out)).await??;
    out.result(&report, || text_of(&report))?;
    ensure!(!report.has(Level::Error), "The check has failed.");
    ensure!(
        !(args.strict && report.has(Level::Warning)),
        "There are warnings, and --strict fails on those."
    );
    Ok(())
}

async fn check(args: &Args, out: Output) -> Result<CheckReport> {
    if let Some(names) = &args.saved {
        let api = args.server.connect()?;
        named_machines(&api, &args.machine).await?;
        return on_server::saved(&api, names, &args.machine).await;
    }
    let machines = machines(args).await?;
    if args.channel.is_some() || args.save.is_some() {
        on_server::check(&args.server.connect()?, args, &machines).await
    } else {
        alone::check(args, &machines, out).await
    }
}

/// The machines that the flags describe or name. Without any, the server's, or else this one.
async fn machines(args: &Args) -> Result<Vec<MachineSpec>> {
    let flags = &args.machine_flags;
    if flags.describe_one() {
        return Ok(vec![flags.described("the given machine")?]);
    }
    let mut machines = Vec::new();
    if !args.machine.is_empty() {
        machines = named_machines(&args.server.connect()?, &args.machine).await?;
    } else if !flags.here
        && let Some(api) = args.server.connect_if_known()?
    {
        let asked = api.get("machines", &()).await;
        machines = asked
            .context("The server's machines cannot be had. To check for this one, add --here")?;
    }
    if machines.is_empty() {
        machines.push(flags.this_machine("this machine").await?);
    }
    if flags.python.is_some() {
        for machine in &mut machines {
            machine.python = flags.python.clone();
        }
    }
    Ok(machines)
}

async fn named_machines(api: &Api, names: &[String]) -> Result<Vec<MachineSpec>> {
    let mut machines: Vec<MachineSpec> = api.get("machines", &()).await?;
    for name in names {
        if machines.iter().all(|machine| machine.name != *name) {
            let near = suggest(name, machines.iter().map(|machine| &machine.name));
            bail!("The server has no machine {name}.{near} 'wheelyard machine list' shows them.");
        }
    }
    machines.retain(|machine| names.contains(&machine.name));
    Ok(machines)
}

/// A line for each environment on each machine, and then the findings.
fn text_of(report: &CheckReport) -> Vec<String> {
    let mut lines: Vec<String> = report.environments.iter().map(Checked::line).collect();
    for (finding, places) in report.each_once() {
        lines.push(String::new());
        lines.push(format!(
            "{} ({}): {}",
            finding.level,
            finding.label(),
            finding.message
        ));
        if !places.is_empty() {
            lines.push(format!("  In: {places}"));
        }
        if let Some(symptom) = &finding.symptom {
            lines.push(format!("  You would see: {symptom}"));
        }
        lines.push(format!("  Fix: {}", finding.fix));
    }
    lines
}
