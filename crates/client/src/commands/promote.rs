//! `wheelyard promote`

use anyhow::Result;

use model::api::{PromoteRequest, Published};
use model::channel::ChannelName;
use model::channel::conflict::Outcome;
use model::channel::view::Scope;
use model::release::expect::Expectation;
use model::release::selector::Selector;
use wheel::native::Gpu;
use wheel::packaging::text::count;

use super::list::warn_of_mismatches;
use crate::connection::api::Server;
use crate::terminal::output::{Output, offer_undo, say, table};

#[derive(clap::Args)]
pub struct Args {
    /// The releases
    #[arg(required = true, value_name = "PROJECT==VERSION")]
    select: Vec<Selector>,
    /// Take every release of a project that is named without a version
    #[arg(long)]
    all: bool,
    /// The channel or view that has them
    #[arg(long, value_name = "CHANNEL[@WHEN][/VIEW]")]
    from: Scope,
    /// The channel that is to list them too
    #[arg(long, value_name = "CHANNEL")]
    to: ChannelName,
    /// Promote nothing unless these cells are filled. May be repeated
    #[arg(long, value_name = "VIEW,...:PYTHON,...[:PLATFORM,...]")]
    expect: Vec<Expectation>,
    /// Promote nothing unless the wheels run on these GPUs: products such as h100, or targets such as sm90 and gfx942
    #[arg(long = "gpu", value_name = "NAME,...", value_delimiter = ',')]
    gpus: Vec<Gpu>,
    /// Refuse what would be a warning or a mismatch, and pass only yes for each --gpu
    #[arg(long)]
    strict: bool,
    /// Show all that would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    server: Server,
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let Args {
        select,
        all,
        from,
        to,
        expect,
        gpus,
        strict,
        dry_run,
        server,
    } = args;
    let request = PromoteRequest {
        select,
        all,
        from,
        to,
        expect,
        gpus,
        strict,
        dry_run,
        plan: None,
    };
    let files: Vec<Published> = server.connect()?.post("promote", &request).await?;
    out.result(&files, || {
        table(
            files
                .iter()
                .map(|promoted| vec![promoted.outcome.to_string(), promoted.file.label()]),
        )
    })?;
    warn_of_mismatches(files.iter().map(|promoted| &promoted.file));
    for warning in files.iter().flat_map(|promoted| &promoted.warnings) {
        say(format!("warning: {warning}"));
    }
    sum_up(&request, &files);
    offer_undo(files.first().and_then(|file| file.action));
    Ok(())
}

/// Says how many files were promoted, and how many the channel had already.
fn sum_up(request: &PromoteRequest, files: &[Published]) {
    let dry_run = request.dry_run;
    let moved = files
        .iter()
        .filter(|promoted| !matches!(promoted.outcome, Outcome::Identical | Outcome::Skipped))
        .count();
    let rest = if moved < files.len() {
        format!(
            " It {} {} already.",
            if dry_run { "has" } else { "had" },
            files.len() - moved
        )
    } else {
        String::new()
    };
    let verb = if dry_run {
        "This would promote"
    } else {
        "Promoted"
    };
    say(format!(
        "{verb} {} from {} to {}.{rest}",
        count(moved, "file"),
        request.from,
        request.to
    ));
}
