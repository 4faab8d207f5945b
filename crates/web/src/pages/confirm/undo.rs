//! Undoing an action.

use model::access::Role;
use model::api::{FileInfo, UndoReport, UndoRequest};
use model::refusal::{Refusal, Result};
use wheel::packaging::text::count;

use super::files::{subject, warnings_of};
use super::question::{Done, Question, plan_in};
use crate::visit::{Fields, Visit, query_of};

/// The page that asks whether to undo an action, relative to the root.
pub fn link(action: i64, back: &str) -> String {
    let action = action.to_string();
    format!(
        "ui/+confirm{}",
        query_of([("action", "undo"), ("select", &action), ("back", back)])
    )
}

async fn run(visit: &Visit, fields: &Fields, dry_run: bool) -> Result<UndoReport> {
    visit.caller.need_role(Role::Maintain)?;
    let action = fields
        .get("select")
        .parse()
        .map_err(|_| Refusal::absent("There is no such action."))?;
    visit
        .app
        .catalog
        .undo(
            &UndoRequest {
                action,
                dry_run,
                plan: plan_in(fields),
            },
            &visit.caller,
        )
        .await
}

pub async fn ask(visit: &Visit) -> Result<Question> {
    let _permit = visit.app.budget.prunes.enter(visit.caller.actor()).await?;
    let UndoReport {
        undone,
        channel,
        change,
    } = run(visit, &visit.query, true).await?;
    let lines = |files: &[FileInfo]| {
        files
            .iter()
            .map(|file| format!("{}: {}", file.label(), file.condition()))
            .collect()
    };
    Ok(Question {
        title: format!("Undo the {undone}?"),
        effect: "Each of its files gets the state, the reason and the pin that it had.".to_owned(),
        warnings: warnings_of(&change),
        lists: vec![
            (format!("Afterwards in {channel}"), lines(&change.changed)),
            (
                "Changed again since, and left as they are".to_owned(),
                lines(&change.unchanged),
            ),
        ],
        button: Some(format!("Undo for {}", count(change.changed.len(), "file"))),
        is_dangerous: change.changed.iter().any(|file| file.state.is_deleted()),
        plan: change.plan,
        ..Question::default()
    })
}

pub async fn carry_out(visit: &Visit, form: &Fields) -> Result<Done> {
    let UndoReport {
        undone,
        channel,
        change,
    } = run(visit, form, false).await?;
    let files = subject(&Vec::from_iter(&change.changed));
    Ok(Done {
        text: format!("Undid the {undone} in {channel}: {files}."),
        action: change.action,
        next: None,
    })
}
