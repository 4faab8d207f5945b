//! Rolling a channel back.

use model::access::Role;
use model::api::RollbackRequest;
use model::history::when::When;
use model::refusal::Result;
use wheel::packaging::text::count;

use super::question::{Done, Question, plan_in};
use crate::visit::{Fields, Visit};

fn request(visit: &Visit, fields: &Fields, dry_run: bool) -> Result<RollbackRequest> {
    visit.caller.need(Role::Maintain, fields.get("channel"))?;
    Ok(RollbackRequest {
        channel: fields.get("channel").parse()?,
        to: fields.get("to").parse()?,
        projects: fields
            .list("select", &[' '])
            .map_err(|mistake| mistake.refusal)?,

        dry_run,
        plan: plan_in(fields),
    })
}

fn subject(fields: &Fields) -> String {
    let projects = fields
        .given("select")
        .map(|names| format!("{} in ", names.replace(' ', ", ")));
    let to = match fields.get("to").parse() {
        Ok(When::Time(moment)) => format!("{} UTC", moment.to_the_second()),
        _ => fields.get("to").to_owned(),
    };
    format!(
        "{}{} back to {to}",
        projects.unwrap_or_default(),
        fields.get("channel")
    )
}

pub async fn ask(visit: &Visit) -> Result<Question> {
    let request = request(visit, &visit.query, true)?;
    let _permit = visit.app.budget.prunes.enter(visit.caller.actor()).await?;
    let (report, comparison) = visit.app.catalog.rollback(&request, &visit.caller).await?;
    Ok(Question {
        title: format!("Roll {}?", subject(&visit.query)),
        effect: match report.files {
            0 => "It lists the same files today.",
            _ => "The channel will list what it listed at that time. This is one more change in its history, and can be undone.",
        }
        .to_owned(),
        warnings: report.warnings,
        difference: Some(visit.app.reports.compare_in(&request.channel, comparison, &visit.caller).await?),
        plan: report.plan,
        button: (report.files > 0).then(|| format!("Roll back {}", count(report.files, "file"))),
        is_dangerous: true,
        ..Question::default()
    })
}

pub async fn carry_out(visit: &Visit, form: &Fields) -> Result<Done> {
    let (report, _) = visit
        .app
        .catalog
        .rollback(&request(visit, form, false)?, &visit.caller)
        .await?;

    Ok(Done {
        text: format!("Rolled {}: {}.", subject(form), count(report.files, "file")),
        action: report.action,
        next: None,
    })
}
