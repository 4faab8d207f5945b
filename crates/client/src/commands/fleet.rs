//! `wheelyard machine` and `wheelyard environment`

use anyhow::{Result, ensure};
use reqwest::Method;

use model::api::{EnvironmentQuery, FleetName, SavedEnvironment};
use model::fleet::{MachineSpec, read_name};
use model::release::selector::Selector;

use crate::connection::api::{Api, Server};
use crate::machine::MachineFlags;
use crate::terminal::output::{Output, or_dash};

#[derive(clap::Args)]
pub struct MachineArgs {
    #[command(subcommand)]
    command: MachineCommand,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum MachineCommand {
    /// Describe a kind of machine, in place of the one of that name
    #[command(
        after_help = "Example:\n  wheelyard machine set train --gpu b200 --driver 570.86 --glibc 2.35"
    )]
    Set {
        #[arg(value_parser = read_name)]
        name: String,
        #[command(flatten)]
        flags: MachineFlags,
    },
    /// List the machines
    #[command(after_help = "Example:\n  wheelyard machine list")]
    List,
    /// Remove a machine
    #[command(after_help = "Example:\n  wheelyard machine remove train")]
    Remove { name: String },
}

#[derive(clap::Args)]
pub struct EnvironmentArgs {
    #[command(subcommand)]
    command: EnvironmentCommand,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum EnvironmentCommand {
    /// List the environments that 'check --save' has saved
    #[command(after_help = "Example:\n  wheelyard environment list --with litellm==1.82.7")]
    List {
        /// Only those whose lock file has such a release
        #[arg(long, value_name = "REQUIREMENT")]
        with: Option<Selector>,
    },
    /// Remove a saved environment, which then keeps no files
    #[command(after_help = "Example:\n  wheelyard environment remove trainer")]
    Remove { name: String },
}

pub async fn machine(MachineArgs { command, server }: MachineArgs, out: Output) -> Result<()> {
    let api = server.connect()?;
    match command {
        MachineCommand::Set { name, flags } => set_machine(&api, &name, &flags, out).await,
        MachineCommand::List => {
            let machines: Vec<MachineSpec> = api.get("machines", &()).await?;
            let heading = ["MACHINE", "GPUS", "DRIVER", "GLIBC", "PYTHON", "PLATFORM"];
            out.rows(
                &machines,
                "There are no machines. Describe one with 'wheelyard machine set'.",
                heading,
                |machine| {
                    let gpus: Vec<String> = machine.gpus.iter().map(ToString::to_string).collect();
                    [
                        machine.name.clone(),
                        or_dash(Some(gpus.join(",")).filter(|gpus| !gpus.is_empty())),
                        or_dash(machine.driver.as_ref()),
                        or_dash(machine.glibc.as_ref()),
                        or_dash(machine.python.as_ref()),
                        machine
                            .platform
                            .as_ref()
                            .map_or("linux_x86_64".to_owned(), ToString::to_string),
                    ]
                },
            )
        }
        MachineCommand::Remove { name } => remove(&api, "machine", name, out).await,
    }
}

async fn set_machine(api: &Api, name: &str, flags: &MachineFlags, out: Output) -> Result<()> {
    ensure!(
        flags.here || flags.describe_one() || flags.python.is_some(),
        "Nothing is said of the machine. Give --gpu, --driver, --glibc, --python or --platform, or run it there with --here."
    );
    let machine = if flags.here {
        flags.this_machine(name).await?
    } else {
        flags.described(name)?
    };
    let machine: MachineSpec = api.post("machines", &machine).await?;
    let message = format!(
        "Set the machine {}: {}. 'wheelyard check --saved' shows what will fail there.",
        machine.name,
        machine.describe()
    );
    out.done(&machine, message)
}

pub async fn environment(
    EnvironmentArgs { command, server }: EnvironmentArgs,
    out: Output,
) -> Result<()> {
    let api = server.connect()?;
    let with = match command {
        EnvironmentCommand::Remove { name } => return remove(&api, "environment", name, out).await,
        EnvironmentCommand::List { with } => with,
    };
    let query = EnvironmentQuery { with };
    let environments: Vec<SavedEnvironment> = api.get("environments", &query).await?;
    let (none, last_heading) = match &query.with {
        Some(selector) => (format!("No saved environment has {selector}."), "HAS"),
        None => (
            "No environment is saved. Save one with 'wheelyard check LOCKFILE --save NAME'."
                .to_owned(),
            "FAILS ON",
        ),
    };
    let heading = ["ENVIRONMENT", "CHANNEL", "SAVED (UTC)", "BY", last_heading];
    out.rows(&environments, &none, heading, |environment| {
        let last = match &query.with {
            Some(_) => environment.matches.join(", "),
            None => describe_failures(environment),
        };
        [
            environment.name.clone(),
            environment.channel.to_string(),
            environment.saved_at.to_the_second(),
            environment.saved_by.to_string(),
            last,
        ]
    })
}

fn describe_failures(environment: &SavedEnvironment) -> String {
    match environment.failing_machines() {
        _ if !environment.is_current() => "(being judged)".to_owned(),
        failing if failing.is_empty() => "-".to_owned(),
        failing => failing.join(", "),
    }
}

/// `kind` is `machine` or `environment`.
async fn remove(api: &Api, kind: &str, name: String, out: Output) -> Result<()> {
    let query = FleetName { name };
    let request = api.request(Method::DELETE, &format!("{kind}s")).await?;
    api.answer::<()>(request.query(&query)).await?;
    out.done(&query, format!("Removed the {kind} {}.", query.name))
}
