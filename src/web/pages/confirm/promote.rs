//! Promoting a release.

use std::collections::BTreeSet;

use model::access::Role;
use model::api::{PromoteRequest, Published};
use model::channel::ChannelName;
use model::channel::conflict::Outcome;
use model::channel::view::Scope;
use model::refusal::Result;
use model::release::matrix::{CellState, Matrix, REMEMBERED, releases};
use wheel::packaging::text::count;

use super::files::subject;
use super::question::{Done, Question, plan_in};
use crate::web::form::Mistake;
use crate::web::visit::{Fields, Visit, query_of};

/// Those that take promotions from this channel, from this visitor.
pub fn targets(visit: &Visit, from: &ChannelName) -> Vec<String> {
    let channels = visit.app.index.all_channels();
    let open = channels
        .iter()
        .filter(|channel| channel.name != *from && channel.admit_promotion(from).is_ok());
    open.map(|channel| channel.name.to_string())
        .filter(|name| visit.caller.has(Role::Promote, name))
        .collect()
}

fn request(fields: &Fields, dry_run: bool) -> Result<PromoteRequest> {
    let refusal = |mistake: Mistake| mistake.refusal;
    Ok(PromoteRequest {
        select: fields.list("select", &[' ']).map_err(refusal)?,
        from: fields.get("channel").parse()?,
        to: fields.get("to").parse()?,
        expect: fields.list("expect", &[' ']).map_err(refusal)?,
        gpus: Vec::new(),
        strict: false,
        dry_run,
        all: false,
        plan: plan_in(fields),
    })
}

fn is_change(answer: &&Published) -> bool {
    !matches!(answer.outcome, Outcome::Identical | Outcome::Skipped)
}

/// The builds that the releases before it have in the source, and it lacks.
async fn holes(visit: &Visit, request: &PromoteRequest) -> Result<Option<String>> {
    let Some(version) = request
        .select
        .first()
        .and_then(|selector| selector.version.as_ref())
    else {
        return Ok(None);
    };
    let projects: BTreeSet<String> = request
        .select
        .iter()
        .filter_map(|selector| selector.projects.literal())
        .collect();
    let reading = visit
        .app
        .index
        .open(request.from.clone(), &visit.caller)
        .await?;
    let entries = visit
        .app
        .index
        .releases(&reading, &projects, Some(version), (REMEMBERED, 1))
        .await?
        .entries;
    let releases = releases(&entries);
    let Some((release, before)) = releases.split_last() else {
        return Ok(None);
    };
    let matrix = Matrix::new("", release, &before.concat(), &[]);
    let missing = matrix
        .cells()
        .filter(|(_, _, cell)| cell.state == CellState::Missing);
    let missing: Vec<String> = missing
        .map(|(grid, row, cell)| format!("{} {} {}", row.variant, cell.python, grid.platform))
        .collect();
    Ok((!missing.is_empty()).then(|| {
        format!(
            "It lacks builds that earlier releases have: {}.",
            missing.join(", ")
        )
    }))
}

pub async fn ask(visit: &Visit) -> Result<Question> {
    visit.caller.need_role(Role::Promote)?;
    if visit.query.given("to").is_none() {
        let from: Scope = visit.query.get("channel").parse()?;
        let asked = || {
            visit
                .query
                .0
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str()))
        };
        let choice = |to: String| (to.clone(), format!("{}&to={to}", query_of(asked())));
        return Ok(Question {
            title: format!(
                "Promote {} from {from}",
                visit.query.get("select").replace("==", " ")
            ),
            effect: "To which channel? The next page shows what would happen.".to_owned(),
            choices: targets(visit, &from.channel)
                .into_iter()
                .map(choice)
                .collect(),
            ..Question::default()
        });
    }
    let request = request(&visit.query, true)?;
    let (answers, to) = (
        visit.app.catalog.promote(&request, &visit.caller).await?,
        &request.to,
    );
    let labels = |is_meant: fn(&Published) -> bool| {
        answers
            .iter()
            .filter(|answer| is_meant(answer))
            .map(|answer| answer.file.label())
            .collect::<Vec<_>>()
    };
    let mut warnings = Vec::from_iter(holes(visit, &request).await?);
    warnings.extend(answers.iter().flat_map(|answer| answer.warnings.clone()));
    let doubtful = [
        (
            "Yanked, and so passed over by installers there too",
            labels(|answer| answer.file.yanked),
        ),
        (
            "With binaries that contradict their name",
            labels(|answer| !answer.file.mismatches.is_empty()),
        ),
    ];
    for (what, files) in doubtful.iter().filter(|(_, files)| !files.is_empty()) {
        let more = Some(files.len() - 1)
            .filter(|more| *more > 0)
            .map(|more| format!(" and {more} more"));
        warnings.push(format!("{what}: {}{}.", files[0], more.unwrap_or_default()));
    }
    let changes = answers.iter().filter(is_change).count();
    Ok(Question {
        title: format!(
            "Promote {} to {to}?",
            subject(&Vec::from_iter(answers.iter().map(|answer| &answer.file)))
        ),
        effect: match changes {
            0 => format!("That would change nothing in {to}."),
            _ => format!(
                "{to} will list these files too. They stay in {}, and no bytes are copied.",
                request.from
            ),
        },
        warnings,
        lists: vec![
            (
                format!("New in {to}"),
                labels(|answer| matches!(answer.outcome, Outcome::New | Outcome::Relisted)),
            ),
            (
                "Replacing other bytes of the same name".to_owned(),
                labels(|answer| answer.outcome == Outcome::Replaced),
            ),
            (
                format!("Skipped: {to} keeps other bytes of the same name"),
                labels(|answer| answer.outcome == Outcome::Skipped),
            ),
            (
                "There already".to_owned(),
                labels(|answer| answer.outcome == Outcome::Identical),
            ),
        ],
        plan: answers
            .first()
            .and_then(|answer| answer.plan.clone())
            .unwrap_or_default(),
        button: (changes > 0).then(|| format!("Promote {}", count(changes, "file"))),
        ..Question::default()
    })
}

pub async fn carry_out(visit: &Visit, form: &Fields) -> Result<Done> {
    visit.caller.need_role(Role::Promote)?;
    let request = request(form, false)?;
    let answers = visit.app.catalog.promote(&request, &visit.caller).await?;
    let files = Vec::from_iter(answers.iter().map(|answer| &answer.file));
    let to = request.to.as_str();
    let action = answers.first().and_then(|answer| answer.action);
    let changes = count(answers.iter().filter(is_change).count(), "file");
    Ok(Done {
        text: format!(
            "Promoted {} from {} to {to}: {changes}.",
            subject(&files),
            request.from
        ),
        action: action.filter(|_| visit.caller.has(Role::Maintain, to)),
        next: form
            .get("back")
            .splitn(3, '/')
            .nth(2)
            .map(|below| format!("ui/{to}/{below}")),
    })
}
