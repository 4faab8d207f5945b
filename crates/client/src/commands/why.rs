//! `wheelyard why`

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use model::api::{Explained, Explanation, Standing};
use model::release::selector::Selector;
use wheel::packaging::text::count;

use super::list::Filter;
use crate::connection::api::Server;
use crate::terminal::output::{Output, table};

/// The most rows for each kind of file that says little about the choice. Any more are summed up.
const MOST_SHOWN: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// PROJECT or PROJECT==VERSION
    project: Selector,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    server: Server,
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let why: Explanation = args
        .server
        .connect()?
        .get("why", &args.filter.query(Some(args.project))?)
        .await?;
    out.result(&why, || {
        let verdict = match &why.chosen {
            Some(filename) => format!("From {}, an installer takes {filename}", why.channel),
            None => format!(
                "From {}, an installer finds no file of {} that it can use.",
                why.channel, why.project
            ),
        };
        let (shown, summaries) = sum_up(&why);
        let rows = shown.iter().map(|file| {
            vec![
                file.status.to_string(),
                file.filename.clone(),
                file.source.clone(),
                file.reason.clone(),
            ]
        });
        let mut lines = vec![verdict];
        lines.extend(why.notes.clone());
        if !why.files.is_empty() {
            lines.push(String::new());
        }
        lines.extend(table(rows));
        lines.extend(summaries);
        lines
    })
}

/// The files that are worth a row, and a line for each kind of the others.
fn sum_up(why: &Explanation) -> (Vec<&Explained>, Vec<String>) {
    let mut shown = Vec::new();
    let mut summaries = Vec::new();
    let (others, own): (Vec<&Explained>, Vec<&Explained>) =
        why.files.iter().partition(|file| file.other_cell);
    let mut by_reason: BTreeMap<(Standing, &str), Vec<&Explained>> = BTreeMap::new();
    for file in own {
        by_reason
            .entry((file.status, &file.reason))
            .or_default()
            .push(file);
    }
    for ((status, reason), files) in by_reason {
        shown.extend(files.iter().take(MOST_SHOWN));
        if files.len() > MOST_SHOWN {
            let rest = count(files.len() - MOST_SHOWN, "more file");
            summaries.push(format!("{rest} {status}: {reason}."));
        }
    }
    if others.len() <= MOST_SHOWN {
        shown.extend(others);
    } else {
        let reasons: BTreeSet<&str> = others.iter().map(|file| file.reason.as_str()).collect();
        let examples: Vec<&str> = reasons.into_iter().take(MOST_SHOWN).collect();
        summaries.push(format!(
            "{} files are for other variants, Pythons or platforms ({}).",
            others.len(),
            examples.join("; ")
        ));
    }
    if !summaries.is_empty() {
        summaries.push("--json lists every file.".to_owned());
    }
    (shown, summaries)
}
