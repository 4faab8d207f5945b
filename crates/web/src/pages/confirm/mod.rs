//! Changes: first shown, and made only when that page is posted back.

mod block;
mod consequences;
mod files;
mod promote;
mod question;
mod removals;
mod rollback;
mod undo;

use askama::Template;
use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::FutureExt;

use model::refusal::{Cause, Refusal, Result};

use self::question::{Done, Question};
use super::interrupted::{Interruption, interruption};
use crate::advice::advise;
use crate::visit::{Fields, News, Visit, query_of, render};
use serving::answer::answer_in_background;
use serving::peer::Sender;
use serving::{Response, error};

pub use promote::targets as promotion_targets;

/// The fields that say which action is meant. They are carried from the link into the form.
const CARRIED: [&str; 7] = [
    "action", "channel", "select", "only", "removal", "to", "back",
];

#[derive(Template)]
#[template(path = "confirm.html")]
struct ConfirmPage<'a> {
    visit: &'a Visit,
    question: Question,
    carried: Vec<(&'static str, &'a str)>,
}

/// Whether a refusal belongs on the action's own page, and not on the general error page.
fn is_about_the_action(refusal: &Refusal) -> bool {
    !matches!(
        refusal.cause,
        Cause::Unauthenticated | Cause::Forbidden | Cause::Absent | Cause::Internal
    )
}

pub async fn ask(visit: Visit) -> Response {
    let page = async {
        visit.caller.identity()?;
        let asked = match visit.query.get("action") {
            "promote" => promote::ask(&visit).await,
            "rollback" => rollback::ask(&visit).await,
            "undo" => undo::ask(&visit).await,
            "block" | "unblock" => block::ask(&visit),
            word if files::is_one(word) => files::ask(&visit).await,
            _ => removals::ask(&visit).await,
        };
        let carried = CARRIED.map(|name| (name, visit.query.get(name))).into();
        match asked {
            Err(refusal) if is_about_the_action(&refusal) => {
                let title = "This cannot be done now".to_owned();
                let question = Question {
                    title,
                    warnings: vec![refusal.worded(advise)],
                    ..Question::default()
                };
                Ok((
                    error::status(&refusal),
                    render(&ConfirmPage {
                        visit: &visit,
                        question,
                        carried,
                    })?,
                )
                    .into_response())
            }
            asked => render(&ConfirmPage {
                visit: &visit,
                question: asked?,
                carried,
            }),
        }
    };
    visit.answer(page).await
}

/// The page that has shown this form.
fn page_that_asks(form: &Fields) -> String {
    let names = CARRIED.into_iter().chain(["reason"]);
    format!(
        "ui/+confirm{}",
        query_of(names.map(|name| (name, form.get(name))))
    )
}

async fn act(visit: &Visit, form: &Fields) -> Result<Response> {
    let outcome = match form.get("action") {
        "promote" => promote::carry_out(visit, form).await,
        "rollback" => rollback::carry_out(visit, form).await,
        "undo" => undo::carry_out(visit, form).await,
        "block" | "unblock" => block::carry_out(visit, form).await,
        word if files::is_one(word) => files::carry_out(visit, form).await,
        _ => removals::carry_out(visit, form).await,
    };
    match outcome {
        Ok(Done { text, action, next }) => {
            let next = next.as_deref().unwrap_or(form.get("back"));
            let undo = action.map(|action| undo::link(action, next));
            Ok(visit.tell(
                next,
                News {
                    undo,
                    ..News::of(text)
                },
            ))
        }
        Err(refusal) if is_about_the_action(&refusal) && form.given("plan").is_some() => Ok(visit
            .tell(
                &page_that_asks(form),
                News {
                    is_problem: true,
                    ..News::of(refusal.worded(advise))
                },
            )),
        Err(refusal) => Err(refusal),
    }
}

pub async fn carry_out(visit: Visit, body: Body) -> Response {
    let page = async {
        let form = visit.form(body).await?;
        match interruption(&visit, &form).await? {
            Some(Interruption::Asking(page)) => return Ok(page),
            Some(Interruption::Over(back)) => {
                let news = back.visit.news.clone().unwrap_or_default();
                return Ok(back.with(visit.tell(&page_that_asks(&form), news)));
            }
            None => visit.caller.identity()?,
        };
        if !matches!(form.get("action"), "rollback" | "undo") {
            return act(&visit, &form).boxed().await;
        }
        let sender = Sender {
            caller: visit.caller.clone(),
            ..visit.sender.clone()
        };
        let own_visit = visit.clone();
        let work = async move { own_visit.answer(act(&own_visit, &form).boxed()).await };
        answer_in_background(&visit.app, &visit.app.budget.prunes, sender, work).await
    };
    visit.answer(page).await
}
