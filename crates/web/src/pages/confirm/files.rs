//! Yanking, pinning and deleting files, and their inverses.

use std::collections::BTreeSet;

use model::access::Role;
use model::api::{Action, ChangeReport, ChangeRequest, FileInfo};
use model::refusal::{Refusal, Result};
use wheel::packaging::text::count;

use super::question::{Done, Question, plan_in};
use crate::visit::{Fields, Visit};

struct Kind {
    word: &'static str,
    action: Action,
    verb: &'static str,
    effect: &'static str,
}

const KINDS: [Kind; 6] = [
    Kind {
        word: "yank",
        action: Action::Yank,
        verb: "Yank",
        effect: "Installers pass yanked files over, unless that very version is asked for.",
    },
    Kind {
        word: "unyank",
        action: Action::Unyank,
        verb: "Unyank",
        effect: "Installers take these files again.",
    },
    Kind {
        word: "pin",
        action: Action::Pin,
        verb: "Pin",
        effect: "Retention never removes a pinned file.",
    },
    Kind {
        word: "unpin",
        action: Action::Unpin,
        verb: "Unpin",
        effect: "Retention may remove these files.",
    },
    Kind {
        word: "delete",
        action: Action::Delete,
        verb: "Delete",
        effect: "Downloads stop at once, also for lock files. The files can be restored until their grace period ends.",
    },
    Kind {
        word: "restore",
        action: Action::Undelete,
        verb: "Restore",
        effect: "Deleted files become what they were before. Pruned ones are listed and pinned, so that they stay.",
    },
];

pub fn is_one(word: &str) -> bool {
    KINDS.iter().any(|kind| kind.word == word)
}

/// What a sentence calls these files: their releases, as `kern 1.2`, or the filename if there is only one.
pub fn subject(files: &[&FileInfo]) -> String {
    let release = |file: &&FileInfo| {
        format!(
            "{} {}",
            file.name,
            file.version.split('+').next().unwrap_or_default()
        )
    };
    match files {
        [file] => file.label(),
        _ => Vec::from_iter(BTreeSet::from_iter(files.iter().map(release))).join(", "),
    }
}

async fn run(
    visit: &Visit,
    fields: &Fields,
    dry_run: bool,
) -> Result<(&'static Kind, ChangeReport)> {
    visit.caller.need_role(Role::Maintain)?;
    let kind = KINDS
        .iter()
        .find(|kind| kind.word == fields.get("action"))
        .ok_or_else(|| Refusal::internal("no action"))?;
    let request = ChangeRequest {
        action: kind.action,
        channel: fields.get("channel").parse()?,
        select: fields
            .list("select", &[' '])
            .map_err(|mistake| mistake.refusal)?,
        reason: fields.given("reason").map(str::to_owned),
        only: fields
            .get("only")
            .split_terminator('.')
            .map(str::to_owned)
            .collect(),
        removal: fields
            .given("removal")
            .map(str::parse)
            .transpose()
            .map_err(|_| Refusal::absent("There is no such removal."))?,
        dry_run,
        plan: plan_in(fields),
    };
    Ok((
        kind,
        visit.app.catalog.change(&request, &visit.caller).await?,
    ))
}

/// All that follows from a change, besides what happens to its files.
pub fn warnings_of(report: &ChangeReport) -> Vec<String> {
    let mut warnings = report.warnings.clone();
    for name in &report.snapshots {
        warnings.push(format!(
            "The snapshot {name} has some of them, and will no longer serve those."
        ));
    }
    for file in &report.still_included {
        warnings.push(format!(
            "Installers will still get {} from the included channel {}.",
            file.label(),
            file.channel
        ));
    }
    warnings
}

pub async fn ask(visit: &Visit) -> Result<Question> {
    let (kind, report) = run(visit, &visit.query, true).await?;
    let files = count(report.changed.len(), "file");
    let channel = visit.query.get("channel");
    let pinned = report.changed.iter().filter(|file| file.pinned).count();
    let mut warnings = warnings_of(&report);
    if kind.action == Action::Delete && pinned > 0 {
        warnings.push(format!(
            "Pinned to be kept, and deleted all the same: {}.",
            count(pinned, "file")
        ));
    }
    let labels = |files: &[FileInfo]| files.iter().map(FileInfo::label).collect();
    let named = if report.changed.is_empty() {
        &report.unchanged
    } else {
        &report.changed
    };
    Ok(Question {
        title: format!("{} {}?", kind.verb, subject(&Vec::from_iter(named))),
        effect: if report.changed.is_empty() {
            "That is so already."
        } else {
            kind.effect
        }
        .to_owned(),
        warnings,
        lists: vec![
            (format!("{files} in {channel}"), labels(&report.changed)),
            ("Left as they are".to_owned(), labels(&report.unchanged)),
        ],
        plan: report.plan.clone(),
        button: (!report.changed.is_empty()).then(|| format!("{} {files}", kind.verb)),
        is_dangerous: kind.action == Action::Delete,
        takes_reason: true,
        ..Question::default()
    })
}

pub async fn carry_out(visit: &Visit, form: &Fields) -> Result<Done> {
    let (kind, report) = run(visit, form, false).await?;
    let ChangeReport {
        changed, action, ..
    } = report;
    if changed.is_empty() {
        return Ok(Done::for_good(
            "That was so already. Nothing was changed.".to_owned(),
        ));
    }
    let verb = if kind.action == Action::Undelete {
        "Restored"
    } else {
        kind.action.past_tense()
    };
    let files = if changed.len() > 1 {
        format!(": {}", count(changed.len(), "file"))
    } else {
        String::new()
    };
    let text = format!(
        "{verb} {} in {}{files}.",
        subject(&Vec::from_iter(&changed)),
        changed[0].channel
    );
    Ok(Done {
        text,
        action,
        next: None,
    })
}
