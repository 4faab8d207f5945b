//! `wheelyard diff`

use anyhow::Result;

use model::api::DiffQuery;
use model::channel::view::Scope;
use model::history::diff::{BuildChange, Difference};
use model::release::selector::Selector;
use wheel::native::Gpu;
use wheel::packaging::text::{count, human_bytes};

use crate::connection::api::Server;
use crate::terminal::output::{Output, say, table};

#[derive(clap::Args)]
pub struct Args {
    /// The earlier side
    #[arg(value_name = "CHANNEL[@WHEN][/VIEW]")]
    from: Scope,
    /// The later side
    #[arg(value_name = "CHANNEL[@WHEN][/VIEW]")]
    to: Scope,
    /// A project or a pattern, with a version specifier if you like [default: all]
    project: Option<Selector>,
    #[command(flatten)]
    server: Server,
}

pub async fn run(
    Args {
        from,
        to,
        project,
        server,
    }: Args,
    out: Output,
) -> Result<()> {
    let difference: Difference = server
        .connect()?
        .get("diff", &DiffQuery { from, to, project })
        .await?;
    if difference.releases.is_empty() {
        say("They list the same files.");
    }
    out.result(&difference, || describe(&difference))
}

pub fn describe(difference: &Difference) -> Vec<String> {
    let mut lines = table(difference.releases.iter().map(|release| {
        let files = match &release.files[..] {
            [file] => file.clone(),
            files => count(files.len(), "file"),
        };
        vec![
            release.change.to_string(),
            format!("{} {}", release.project, release.version),
            files,
        ]
    }));
    lines.extend(difference.builds.iter().flat_map(describe_build));
    if difference.builds_left_out > 0 {
        lines.push(format!(
            "{} left out. Name a project or a view.",
            count(difference.builds_left_out, "more build")
        ));
    }
    lines
}

fn describe_build(build: &BuildChange) -> Vec<String> {
    let heading = if build.from == build.to {
        format!("{}, replaced", build.to)
    } else {
        format!("{} -> {}", build.from, build.to)
    };
    let mut facts = vec![format!(
        "size {} -> {}",
        human_bytes(build.size_from),
        human_bytes(build.size_to)
    )];
    match &build.requirements {
        Some(change) => {
            facts.extend(
                change
                    .removed
                    .iter()
                    .map(|line| format!("no longer requires {line}")),
            );
            facts.extend(
                change
                    .added
                    .iter()
                    .map(|line| format!("now requires {line}")),
            );
        }
        None => {
            facts.push("its requirements are unknown, since one file's metadata is gone".to_owned())
        }
    }
    for (words, gpus) in [
        ("no longer runs on", &build.gpus_lost),
        ("now runs on", &build.gpus_gained),
    ] {
        let names: Vec<String> = gpus.iter().map(Gpu::in_full).collect();
        if !names.is_empty() {
            facts.push(format!("{words} {}", names.join(", ")));
        }
    }
    [String::new(), heading]
        .into_iter()
        .chain(facts.into_iter().map(|fact| format!("  {fact}")))
        .collect()
}
