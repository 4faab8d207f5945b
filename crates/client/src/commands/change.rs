//! `wheelyard yank`, `delete`, `pin` and their inverses.

use anyhow::Result;

use model::api::{
    Action, ChangeReport, ChangeRequest, FetchedInfo, FileInfo, FileQuery, KeepReport, KeepRequest,
};
use model::channel::MAIN;
use model::channel::view::Scope;
use model::release::selector::Selector;
use wheel::packaging::text::{count, human_bytes};

use crate::connection::api::{Api, Server};
use crate::terminal::output::{Output, confirm, offer_undo, say};

const MOST_NAMED_SNAPSHOTS: usize = 20;

#[derive(clap::Args)]
#[group(id = "change")]
pub struct Args {
    /// A release, one label of it (kern==1.2.0+cu118), a range ('kern>=1.3'), a pattern ('kern*==1.2.0'), a whole project or a filename
    #[arg(required = true, value_name = "PROJECT==VERSION|FILENAME")]
    select: Vec<Selector>,
    /// The channel. With a view, only the files built for it
    #[arg(long, value_name = "CHANNEL[/VIEW]", default_value = MAIN)]
    channel: Scope,
    /// For the journal. Installers show that of a yank
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub struct DeleteArgs {
    /// Delete for good, which frees the filenames. For admins
    #[arg(long)]
    purge: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    files: Args,
}

impl Args {
    fn request(self, action: Action) -> Result<(Api, ChangeRequest)> {
        let request = ChangeRequest {
            action,
            channel: self.channel,
            select: self.select,
            reason: self.reason,
            only: Vec::new(),
            removal: None,
            dry_run: false,
            plan: None,
        };
        Ok((self.server.connect()?, request))
    }
}

pub async fn run(action: Action, args: Args, out: Output) -> Result<()> {
    let (api, request) = args.request(action)?;
    carry_out(&api, &request, out).await
}

/// Pins or unpins files. What a channel has fetched from its upstreams is pinned by keeping it.
pub async fn pin(keep: bool, args: Args, out: Output) -> Result<()> {
    let (api, mut request) = args.request(if keep { Action::Pin } else { Action::Unpin })?;
    let mut of_upstreams = Vec::new();
    let mut hosted = Vec::new();
    for selector in std::mem::take(&mut request.select) {
        let query = FileQuery {
            channel: request.channel.clone(),
            project: Some(selector.clone()),
            python: None,
            platform: None,
        };
        // A failure here is met again, and reported, with the change itself.
        let is_fetched = api
            .get::<Vec<FetchedInfo>>("fetched", &query)
            .await
            .is_ok_and(|files| !files.is_empty());
        if !is_fetched
            || api
                .get::<Vec<FileInfo>>("files", &query)
                .await
                .is_ok_and(|files| !files.is_empty())
        {
            hosted.push(selector.clone());
        }
        if is_fetched {
            of_upstreams.push(selector);
        }
    }
    request.select = hosted;
    if of_upstreams.is_empty() {
        return carry_out(&api, &request, out).await;
    }
    let keeping = KeepRequest {
        channel: request.channel.clone(),
        select: of_upstreams,
        keep,
        reason: request.reason.clone(),
    };
    let report: KeepReport = api.post("fetched/keep", &keeping).await?;
    let done = request.action.past_tense();
    let files = count(report.changed.len(), "file");
    say(format!(
        "{done} {files} that {} has fetched from upstreams.",
        request.channel
    ));
    if request.select.is_empty() {
        return out.result(&report, || {
            report
                .changed
                .iter()
                .map(|file| file.filename.clone())
                .collect()
        });
    }
    carry_out(&api, &request, out).await
}

pub async fn delete(DeleteArgs { purge, yes, files }: DeleteArgs, out: Output) -> Result<()> {
    let (api, mut request) = files.request(if purge { Action::Purge } else { Action::Delete })?;
    if !yes {
        let preview: ChangeReport = api
            .post(
                "change",
                &ChangeRequest {
                    dry_run: true,
                    ..request.clone()
                },
            )
            .await?;
        if !preview.changed.is_empty() {
            let size = human_bytes(preview.changed.iter().map(|file| file.size).sum());
            say(format!(
                "This would {} {} ({size}) from {}:",
                request.action,
                count(preview.changed.len(), "file"),
                request.channel
            ));
            out.result(&preview, || {
                preview.changed.iter().map(FileInfo::label).collect()
            })?;
            warn_of_effects(&preview);
            confirm(if purge {
                "Delete them for good?"
            } else {
                "Delete them?"
            })?;
        }
        request.plan = Some(preview.plan);
    }
    carry_out(&api, &request, out).await
}

async fn carry_out(api: &Api, request: &ChangeRequest, out: Output) -> Result<()> {
    let report: ChangeReport = api.post("change", request).await?;
    out.result(&report, || {
        report.changed.iter().map(FileInfo::label).collect()
    })?;
    let rest = if report.unchanged.is_empty() {
        String::new()
    } else {
        format!(
            " {} stayed as before.",
            count(report.unchanged.len(), "file")
        )
    };
    say(format!(
        "{} {} in {}.{rest}",
        request.action.past_tense(),
        count(report.changed.len(), "file"),
        request.channel
    ));
    if request.action == Action::Undelete && report.changed.is_empty() {
        say("None of them is deleted. To bring back a pruned file, name its version.");
    }
    if request.action == Action::Undelete && report.changed.iter().any(|file| file.pinned) {
        say(
            "Files that had been pruned are pinned too, so that retention keeps them. 'wheelyard unpin' undoes that.",
        );
    }
    warn_of_effects(&report);
    offer_undo(report.action);
    Ok(())
}

pub fn warn_of_effects(report: &ChangeReport) {
    warn_of_snapshots(report);
    report
        .warnings
        .iter()
        .for_each(|warning| say(format!("warning: {warning}")));
    for file in &report.still_included {
        say(format!(
            "warning: installers still get {} from the included channel {}.",
            file.label(),
            file.channel
        ));
    }
}

fn warn_of_snapshots(report: &ChangeReport) {
    if report.snapshots.is_empty() || report.changed.is_empty() {
        return;
    }
    let named = report.snapshots.len().min(MOST_NAMED_SNAPSHOTS);
    let more = if named < report.snapshots.len() {
        " and others"
    } else {
        ""
    };
    say(format!(
        "warning: Their downloads stop in snapshots too: {}{more}.",
        report.snapshots[..named].join(", ")
    ));
}
