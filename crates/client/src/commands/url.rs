//! `wheelyard url`

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Serialize;

use model::api::{FileQuery, Offered};
use model::channel::view::{Scope, parse_home};
use model::channel::{ChannelName, MAIN};
use model::history::when::When;
use model::release::selector::Selector;
use wheel::native::{Dotted, Vendor, Verdict};
use wheel::packaging::variant::{Target, Variant};

use crate::connection::api::Server;
use crate::machine::{Hardware, find_torch};
use crate::terminal::output::{Output, say};

#[derive(clap::Args)]
pub struct Args {
    /// The channel, today or at a past moment
    #[arg(long, value_name = "CHANNEL[@WHEN]", default_value = MAIN, value_parser = parse_home)]
    channel: (ChannelName, Option<When>),
    /// Go by this project's wheels alone
    #[arg(long)]
    project: Option<Selector>,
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
        Hardware::find(),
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
    let mut is_served = true;
    if let Some((version, view)) = torch {
        reasons.push(format!(
            "Python has torch {version}, so the view is {view}."
        ));
        let accelerator = view.accelerator.as_ref();
        if let Some(objection) =
            accelerator.and_then(|accelerator| objection(&hardware, accelerator, None))
        {
            reasons.push(format!("That torch will use no GPU: {objection}."));
        }
        if accelerator.and_then(Vendor::of) != hardware.gpus.first().map(|gpu| gpu.vendor()) {
            scope.gpus = Default::default();
        }
        scope.view = view;
    } else if hardware.gpus.is_empty() {
        reasons.push("No GPU was found, so the view is cpu.".to_owned());
        scope.view = Variant {
            accelerator: Target::from_word("cpu"),
            framework: None,
        };
    } else {
        scope.view.accelerator = newest_that_runs(&offered, &hardware, &mut reasons);
        is_served = scope.view.accelerator.is_some() || offered.is_empty();
        if offered.is_empty() {
            reasons.push("No hosted wheel names an accelerator, so the view has none.".to_owned());
        }
    }
    reasons.iter().for_each(say);
    if !is_served {
        let channel = &scope.channel;
        bail!(
            "{channel} has no build that runs on this machine's GPUs. Publish one, or use the view {channel}/cpu."
        );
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
