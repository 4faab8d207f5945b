//! `wheelyard url`

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use model::api::{FileQuery, Offered};
use model::channel::view::{Scope, parse_home};
use model::channel::{ChannelName, MAIN};
use model::history::when::When;
use model::release::selector::Selector;
use wheel::native::{Dotted, Gpu, Gpus, Vendor, Verdict};
use wheel::packaging::variant::Target;

use crate::connection::api::Server;
use crate::machine::{Hardware, InstalledTorch, find_torch};
use crate::terminal::output::{Output, say};

const FEWER_GPUS: &str =
    "To leave out a display card, give --gpu, or set CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES.";

#[derive(clap::Args)]
pub struct Args {
    /// The channel, today or at a past moment
    #[arg(long, value_name = "CHANNEL[@WHEN]", default_value = MAIN, value_parser = parse_home)]
    channel: (ChannelName, Option<When>),
    /// Go by this project's wheels alone
    #[arg(long)]
    project: Option<Selector>,
    /// Go by these GPUs, and not by those that are found here
    #[arg(long = "gpu", value_name = "NAME,...", value_delimiter = ',')]
    gpus: Vec<Gpu>,
    /// The Python whose torch counts [default: python3]
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    #[command(flatten)]
    server: Server,
}

#[derive(Serialize)]
struct Choice {
    url: String,
    view: Scope,
    reasons: Vec<String>,
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let api = args.server.connect()?;
    let (hardware, torch) = tokio::try_join!(
        Hardware::find(&args.gpus),
        find_torch(args.python.as_deref().map(AsRef::as_ref))
    )?;
    let (channel, when) = args.channel;
    let mut scope = Scope {
        when,
        gpus: hardware.gpus.clone(),
        ..Scope::whole(channel)
    };
    let query = FileQuery {
        channel: scope.clone(),
        project: args.project,
        python: None,
        platform: None,
    };
    let offered: Vec<Offered> = api.get("accelerators", &query).await?;
    let mut reasons = hardware.findings.clone();
    let chosen = match &torch {
        Some(torch) => follow_torch(torch, &hardware, &offered, &mut scope, &mut reasons),
        None => follow_hardware(&hardware, &offered, &mut scope, &mut reasons),
    };
    reasons.iter().for_each(say);
    chosen?;
    if scope.gpus.len() > 1 && args.gpus.is_empty() {
        say(format!(
            "warning: The view has only what runs on each of these GPUs. {FEWER_GPUS}"
        ));
    }
    let url = format!("{}/{scope}/simple/", api.public_url()?);
    out.result(
        &Choice {
            url: url.clone(),
            view: scope,
            reasons,
        },
        || vec![url],
    )
}

/// Gives `scope` the view of the torch that is installed. It fails if that torch cannot use this machine's GPUs.
fn follow_torch(
    torch: &InstalledTorch,
    hardware: &Hardware,
    offered: &[Offered],
    scope: &mut Scope,
    reasons: &mut Vec<String>,
) -> Result<()> {
    let InstalledTorch { version, view, .. } = torch;
    reasons.push(format!(
        "Python has torch {version}, so the view is {view}."
    ));
    scope.view = view.clone();
    let Some(accelerator) = &view.accelerator else {
        return Ok(());
    };
    if let Some(objection) = objection(hardware, accelerator, None) {
        reasons.push(format!("warning: That torch will use no GPU: {objection}."));
    }
    if Vendor::of(accelerator) != hardware.gpus.first().map(|gpu| gpu.vendor()) {
        scope.gpus = Gpus::default();
    }
    if let Some(why) = scope.gpus.iter().find_map(|gpu| torch.objection(*gpu)) {
        bail!(
            "torch {version} does not run here: {why}. Install another torch first.{}",
            advice(hardware)
        );
    }
    let is_its_own = |one: &&Offered| {
        Target::from_word(&one.accelerator).is_some_and(|target| target.matches(accelerator))
    };
    let judgements = offered.iter().filter(is_its_own).map(|one| &one.judgement);
    if let Some(best) = judgements.min_by_key(|judgement| judgement.verdict)
        && best.verdict == Verdict::No
    {
        let why = best.reason.trim_end_matches('.');
        reasons.push(format!(
            "warning: No build for {accelerator} runs here: {why}."
        ));
    }
    Ok(())
}

/// Gives `scope` the newest accelerator that runs on this machine. It fails if the channel has builds, and none runs.
fn follow_hardware(
    hardware: &Hardware,
    offered: &[Offered],
    scope: &mut Scope,
    reasons: &mut Vec<String>,
) -> Result<()> {
    if hardware.gpus.is_empty() {
        reasons.push("No GPU was found, so the view is cpu.".to_owned());
        scope.view.accelerator = Target::from_word("cpu");
        return Ok(());
    }
    if offered.is_empty() {
        reasons.push(
            "No wheel that the server has names an accelerator, so the view has none.".to_owned(),
        );
        return Ok(());
    }
    scope.view.accelerator = newest_that_runs(offered, hardware, reasons);
    let channel = &scope.channel;
    ensure!(
        scope.view.accelerator.is_some(),
        "{channel} has no build that runs on this machine's GPUs. Publish one, or use the view {channel}/cpu.{}",
        advice(hardware)
    );
    Ok(())
}

/// A sentence, with its leading space, that says what else to try when nothing runs on all of a machine's GPUs.
fn advice(hardware: &Hardware) -> String {
    if hardware.gpus.len() > 1 {
        format!(" {FEWER_GPUS}")
    } else {
        String::new()
    }
}

fn newest_that_runs(
    offered: &[Offered],
    hardware: &Hardware,
    reasons: &mut Vec<String>,
) -> Option<Target> {
    let vendor = hardware.gpus.first()?.vendor();
    for Offered {
        accelerator: word,
        judgement,
    } in offered.iter().rev()
    {
        let Some(accelerator) =
            Target::from_word(word).filter(|target| Vendor::of(target) == Some(vendor))
        else {
            continue;
        };
        let lacks_code = (judgement.verdict == Verdict::No).then(|| judgement.reason.clone());
        match objection(hardware, &accelerator, judgement.driver_cuda.as_ref()).or(lacks_code) {
            Some(why) => reasons.push(format!(
                "{word} is passed over: {}.",
                why.trim_end_matches('.')
            )),
            None => {
                reasons.push(format!(
                    "{word} is the newest that runs here: {}.",
                    judgement.reason
                ));
                return Some(accelerator);
            }
        }
    }
    None
}

/// Why builds for `accelerator` do not run on this machine, if they do not. Machine code needs a driver of its
/// toolkit's major. PTX needs one that knows `to_compile`.
fn objection(
    hardware: &Hardware,
    accelerator: &Target,
    to_compile: Option<&Dotted>,
) -> Option<String> {
    let vendor = Vendor::of(accelerator)?;
    if !hardware.gpus.iter().any(|gpu| gpu.vendor() == vendor) {
        return Some(format!("no GPU of {vendor}'s was found"));
    }
    let driver = hardware.driver_cuda.as_ref()?;
    match (accelerator.version().first(), to_compile) {
        (Some(major), _) if Some(major) > driver.0.first() => {
            Some(format!("the driver is too old for CUDA {major}"))
        }
        (_, Some(needed)) if needed > driver => {
            Some(format!("its PTX needs a driver that knows CUDA {needed}"))
        }
        _ => None,
    }
}
