//! A check for which the server reads the wheels, and the environments that it has saved.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};

use model::api::{CheckState, FleetName, NewCheck, NewEnvironment, SavedEnvironment};
use model::channel::MAIN;
use model::channel::view::Scope;
use model::fleet::{CheckInput, CheckReport, MachineSpec};
use model::refusal::suggest;

use super::args::Args;
use super::python;
use crate::connection::api::Api;
use crate::connection::retry::retrying;
use crate::terminal::output::say;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const SAY_SO_AFTER: Duration = Duration::from_secs(3);
const GIVE_UP_AFTER: Duration = Duration::from_secs(2 * 60 * 60);

/// The pauses between asking the server whether it is done.
struct Waiting {
    began: Instant,
    has_said_so: bool,
}

impl Waiting {
    fn new() -> Self {
        Self {
            began: Instant::now(),
            has_said_so: false,
        }
    }

    async fn pause(&mut self) -> Result<()> {
        let waited = self.began.elapsed();
        ensure!(
            waited < GIVE_UP_AFTER,
            "The server has not finished in two hours. See its log."
        );
        if waited > SAY_SO_AFTER && !self.has_said_so {
            self.has_said_so = true;
            say("Waiting for the server, which fetches and reads each wheel once.");
        }
        tokio::time::sleep((waited / 5).clamp(FIRST_PAUSE, LONGEST_PAUSE)).await;
        Ok(())
    }
}

/// Checks the lock files with a channel's wheels, after saving the one that is to be saved.
pub async fn check(api: &Api, args: &Args, machines: &[MachineSpec]) -> Result<CheckReport> {
    ensure!(
        args.sources.is_empty(),
        "With --channel or --save the server reads the wheels, from a channel. Publish them there or give it an upstream, \
         and leave --index-url and --find-links out."
    );
    ensure!(
        args.save.is_none() || args.inputs.len() == 1,
        "--save keeps one lock file under its name. Give only one."
    );
    let channel: Scope = match &args.channel {
        Some(channel) => channel.clone(),
        None => MAIN.parse()?,
    };
    let mut report = CheckReport::default();
    for path in &args.inputs {
        let input = read_input(path, args).await?;
        if let Some(name) = &args.save {
            save(
                api,
                NewEnvironment {
                    name: name.clone(),
                    channel: channel.clone(),
                    input: input.clone(),
                },
            )
            .await?;
        }
        let check = NewCheck {
            name: path.display().to_string(),
            channel: channel.clone(),
            input,
            machines: machines.to_vec(),
        };
        report.join(run_check(api, &check).await?);
    }
    Ok(report)
}

async fn read_input(path: &Path, args: &Args) -> Result<CheckInput> {
    ensure!(
        !path.is_dir(),
        "With --channel or --save it takes a lock file, and {} is a folder. 'uv pip freeze' writes one for it.",
        path.display()
    );
    let mut input = CheckInput::read(path).map_err(|why| anyhow!(why))?;
    input.extras = args.extra.clone();
    input.groups = args.group.clone();
    input.ignore = args.ignore.clone();
    let (lock, _) = input.parse()?;
    input.python = match &args.machine_flags.python {
        Some(python) => Some(python.clone()),
        // The server says so if a machine needs it.
        None => python::of_lock_file(path, &lock).await.ok(),
    };
    Ok(input)
}

/// Saves an environment, and waits until its files are kept.
async fn save(api: &Api, new: NewEnvironment) -> Result<()> {
    let saved: SavedEnvironment = api.post("environments", &new).await?;
    say(format!(
        "Saved as {}, with the wheels of {}.",
        saved.name, saved.channel
    ));
    await_judged(api, &[saved]).await
}

async fn run_check(api: &Api, check: &NewCheck) -> Result<CheckReport> {
    let mut state: CheckState = api.post("checks", check).await?;
    let path = format!("checks/{}", state.id);
    let mut waiting = Waiting::new();
    loop {
        if let Some(report) = state.report {
            return Ok(report);
        }
        if let Some(why) = state.failure {
            bail!(why);
        }
        waiting.pause().await?;
        state = retrying(&check.name, say, || api.get(&path, &())).await?;
    }
}

/// Waits until each has been judged at the revision that it has here, or is gone.
async fn await_judged(api: &Api, environments: &[SavedEnvironment]) -> Result<()> {
    let revisions: HashMap<&str, i64> = environments
        .iter()
        .map(|one| (one.name.as_str(), one.revision))
        .collect();
    let is_behind = |one: &SavedEnvironment| {
        // One that was removed and saved anew counts from 1 again.
        revisions
            .get(one.name.as_str())
            .is_some_and(|wanted| one.judged_revision < *wanted.min(&one.revision))
    };
    let mut waiting = Waiting::new();
    let mut is_any_behind = environments.iter().any(is_behind);
    while is_any_behind {
        waiting.pause().await?;
        let now: Vec<SavedEnvironment> =
            retrying("environments", say, || api.get("environments", &())).await?;
        is_any_behind = now.iter().any(is_behind);
    }
    Ok(())
}

/// How the saved environments of these names fare, or all. No `machines` means all of those too.
pub async fn saved(api: &Api, names: &[String], machines: &[String]) -> Result<CheckReport> {
    let mut environments: Vec<SavedEnvironment> = api.get("environments", &()).await?;
    for name in names {
        if environments.iter().all(|one| one.name != *name) {
            let near = suggest(name, environments.iter().map(|one| &one.name));
            bail!(
                "No environment is saved as {name}.{near} 'wheelyard environment list' shows them."
            );
        }
    }
    environments.retain(|one| names.is_empty() || names.contains(&one.name));
    ensure!(
        !environments.is_empty(),
        "No environment is saved. Save one with 'wheelyard check LOCKFILE --save NAME'."
    );
    let mut report = CheckReport::default();
    await_judged(api, &environments).await?;
    for environment in environments {
        let query = FleetName {
            name: environment.name,
        };
        let own: CheckReport = api.get("environments/report", &query).await?;
        ensure!(
            !own.environments.is_empty(),
            "{} has just been saved again. Run this again.",
            query.name
        );
        report.join(own);
    }
    report
        .keep_machines(|name| machines.is_empty() || machines.iter().any(|wanted| wanted == name));
    Ok(report)
}
