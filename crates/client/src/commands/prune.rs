//! `wheelyard prune`

use anyhow::Result;

use model::api::{ChannelInfo, PruneReport, PruneRequest};
use model::channel::retention::Verdict;
use model::channel::{ChannelName, MAIN};
use wheel::packaging::text::{count, human_bytes};

use crate::connection::api::{Api, Server};
use crate::terminal::output::{Output, confirm, offer_undo, say, table};

#[derive(clap::Args)]
pub struct Args {
    /// The channel
    #[arg(long, default_value = MAIN)]
    channel: ChannelName,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    server: Server,
}

pub async fn run(
    Args {
        channel,
        yes,
        server,
    }: Args,
    out: Output,
) -> Result<()> {
    let api = server.connect()?;
    let prune = async |dry_run, plan| {
        let request = PruneRequest {
            channel: channel.clone(),
            dry_run,
            plan,
        };
        api.post::<PruneReport>("prune", &request).await
    };
    let summary = |verb: &str, report: &PruneReport| {
        let gone = count(report.pruned.len(), "file");
        let kept = report.kept + report.spared.len();
        let freed = human_bytes(report.bytes_freed);
        say(format!(
            "{verb} {gone} from {channel}, which frees {freed} after the grace period. {kept} stay."
        ));
        offer_undo(report.action);
    };
    let report = prune(!yes, None).await?;
    out.result(&report, || describe(&report))?;
    if report.pruned.is_empty() {
        explain_nothing_due(&api, &channel).await?;
    } else if yes {
        summary("Pruned", &report);
    } else {
        summary("This would prune", &report);
        confirm("Prune them?")?;
        summary("Pruned", &prune(false, Some(report.plan)).await?);
    }
    Ok(())
}

fn describe(report: &PruneReport) -> Vec<String> {
    let pruned = report
        .pruned
        .iter()
        .map(|file| vec!["prune".to_owned(), file.label(), human_bytes(file.size)]);
    let spared = report.spared.iter().map(|spared| {
        let why = match &spared.why {
            Verdict::Required { by } => format!("required by {by}"),
            Verdict::Saved => "in a saved environment".to_owned(),
            _ => "pinned".to_owned(),
        };
        vec!["spare".to_owned(), spared.file.label(), why]
    });
    table(pruned.chain(spared))
}

/// Says why nothing is pruned, which may be that the channel has no retention.
async fn explain_nothing_due(api: &Api, channel: &ChannelName) -> Result<()> {
    let channels: Vec<ChannelInfo> = api.get("channels", &()).await?;
    let has_retention = channels
        .iter()
        .any(|info| info.name == *channel && info.settings.has_retention());
    if has_retention {
        say(format!("Nothing in {channel} is due."));
    } else {
        say(format!(
            "{channel} keeps everything. Give it retention with 'wheelyard channel set {channel} --keep-last N'."
        ));
    }
    Ok(())
}
