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
use crate::form::Mistake;
use crate::visit::{Fields, Visit, query_of};

/// The channels that take promotions from this channel, from this visitor.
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

/// A warning, if the release lacks builds that the releases before it have in the source channel.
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
        .reports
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

/// The page that comes first if no target is named, with a link for each.
fn ask_for_target(visit: &Visit) -> Result<Question> {
    let from: Scope = visit.query.get("channel").parse()?;
    let asked = visit
        .query
        .0
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()));
    let query = query_of(asked);
    let choice = |to: String| (to.clone(), format!("{query}&to={to}"));
    let releases = visit.query.get("select").replace("==", " ");
    Ok(Question {
        title: format!("Promote {releases} from {from}"),
        effect: "To which channel? The next page shows what would happen.".to_owned(),
        choices: targets(visit, &from.channel)
            .into_iter()
            .map(choice)
            .collect(),
        ..Question::default()
    })
}

fn labels(answers: &[Published], is_meant: fn(&Published) -> bool) -> Vec<String> {
    answers
        .iter()
        .filter(|answer| is_meant(answer))
        .map(|answer| answer.file.label())
        .collect()
}

/// The promotion's own warnings, and one each for yanked files and for mismatched ones.
fn file_warnings(answers: &[Published]) -> Vec<String> {
    let mut warnings: Vec<String> = answers
        .iter()
        .flat_map(|answer| answer.warnings.clone())
        .collect();
    let yanked = labels(answers, |answer| answer.file.yanked);
    let mismatched = labels(answers, |answer| !answer.file.mismatches.is_empty());
    for (what, files) in [
        ("Yanked, and so passed over by installers there too", yanked),
        ("With binaries that contradict their name", mismatched),
    ] {
        match files.as_slice() {
            [] => {}
            [only] => warnings.push(format!("{what}: {only}.")),
            [first, rest @ ..] => {
                warnings.push(format!("{what}: {first} and {} more.", rest.len()))
            }
        }
    }
    warnings
}

pub async fn ask(visit: &Visit) -> Result<Question> {
    visit.caller.need_role(Role::Promote)?;
    if visit.query.given("to").is_none() {
        return ask_for_target(visit);
    }
    let request = request(&visit.query, true)?;
    let answers = visit.app.catalog.promote(&request, &visit.caller).await?;
    let to = &request.to;
    let mut warnings = Vec::from_iter(holes(visit, &request).await?);
    warnings.extend(file_warnings(&answers));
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
                labels(&answers, |answer| {
                    matches!(answer.outcome, Outcome::New | Outcome::Relisted)
                }),
            ),
            (
                "Replacing other bytes of the same name".to_owned(),
                labels(&answers, |answer| answer.outcome == Outcome::Replaced),
            ),
            (
                format!("Skipped: {to} keeps other bytes of the same name"),
                labels(&answers, |answer| answer.outcome == Outcome::Skipped),
            ),
            (
                "There already".to_owned(),
                labels(&answers, |answer| answer.outcome == Outcome::Identical),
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
    let may_undo = visit.caller.has(Role::Maintain, to);
    let action = if may_undo {
        answers.first().and_then(|answer| answer.action)
    } else {
        None
    };
    let changes = count(answers.iter().filter(is_change).count(), "file");
    Ok(Done {
        text: format!(
            "Promoted {} from {} to {to}: {changes}.",
            subject(&files),
            request.from
        ),
        action,
        next: form
            .get("back")
            .splitn(3, '/')
            .nth(2)
            .map(|below| format!("ui/{to}/{below}")),
    })
}
