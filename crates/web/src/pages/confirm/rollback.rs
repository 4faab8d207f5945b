//! Rolling a channel back.

use std::collections::BTreeSet;

use model::access::Role;
use model::api::{DiffQuery, RollbackRequest};
use model::channel::view::Scope;
use model::history::when::When;
use model::refusal::{Cause, Result};
use wheel::packaging::text::count;

use super::question::{Done, Question, plan_in};
use crate::advice::advise;
use crate::visit::{Fields, Visit, query_of};

const MOST_SHOWN: usize = 500;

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

/// Where all of several projects are to be rolled back: a link for each that does it for that one alone.
async fn single_projects(
    visit: &Visit,
    request: &RollbackRequest,
) -> Result<Vec<(String, String)>> {
    if !request.projects.is_empty() {
        return Ok(Vec::new());
    }
    let today = Scope::whole(request.channel.clone());
    let query = DiffQuery {
        to: Scope {
            when: Some(request.to.clone()),
            ..today.clone()
        },
        from: today,
        project: None,
    };
    let difference = visit.app.reports.diff(&query, &visit.caller).await?;
    let projects: BTreeSet<String> = difference
        .releases
        .iter()
        .map(|release| release.project.to_string())
        .collect();
    if projects.len() < 2 {
        return Ok(Vec::new());
    }
    let choice = |project: &String| {
        let kept = ["action", "channel", "to", "back"].map(|name| (name, visit.query.get(name)));
        let link = query_of(kept.into_iter().chain([("select", project.as_str())]));
        (format!("Only {project}"), link)
    };
    Ok(projects.iter().take(MOST_SHOWN).map(choice).collect())
}

pub async fn ask(visit: &Visit) -> Result<Question> {
    let request = request(visit, &visit.query, true)?;
    let _permit = visit.app.budget.prunes.enter(visit.caller.actor()).await?;
    let title = format!("Roll {}?", subject(&visit.query));
    let choices = single_projects(visit, &request).await?;
    let (report, comparison) = match visit.app.catalog.rollback(&request, &visit.caller).await {
        Err(refusal)
            if matches!(refusal.cause, Cause::Gone | Cause::Forbidden) && !choices.is_empty() =>
        {
            return Ok(Question {
                title,
                effect: "That cannot be done for all projects. It may be possible for one."
                    .to_owned(),
                warnings: vec![refusal.worded(advise)],
                choices,
                ..Question::default()
            });
        }
        outcome => outcome?,
    };
    let list = |(outcome, mut files): (String, Vec<String>)| {
        let heading = format!("{} will be {outcome}", count(files.len(), "file"));
        if files.len() > MOST_SHOWN {
            files.truncate(MOST_SHOWN);
            files.push("…".to_owned());
        }
        (heading, files)
    };
    Ok(Question {
        title,
        lists: report.outcomes.into_iter().map(list).collect(),
        choices,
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
