//! Approving the code that `wheelyard login` shows.

use askama::Template;
use axum::body::Body;
use axum::response::IntoResponse;
use http::StatusCode;

use model::refusal::{Cause, Refusal};
use services::auth::Auth;

use crate::visit::{Visit, render};
use serving::Response;

#[derive(Template)]
#[template(path = "login.html")]
struct LoginPage<'a> {
    visit: &'a Visit,
    code: &'a str,
    problem: Option<String>,
    is_approved: bool,
}

pub async fn ask(visit: Visit) -> Response {
    let page = async {
        Auth::need_user(&visit.caller)?;
        render(&LoginPage {
            visit: &visit,
            code: visit.query.get("code"),
            problem: None,
            is_approved: false,
        })
    };
    visit.answer(page).await
}

pub async fn approve(visit: Visit, body: Body) -> Response {
    let page = async {
        Auth::need_user(&visit.caller)?;
        let form = visit.form(body).await?;
        let page = LoginPage {
            visit: &visit,
            code: form.get("code"),
            problem: None,
            is_approved: false,
        };
        let approval = async {
            let code = page.code.parse()?;
            visit.app.auth.approve_login(code, &visit.caller).await?;
            if visit.app.auth.is_login_collected(code).await? {
                return Ok(());
            }
            Err(Refusal::invalid(
                "No terminal has asked with this code, so none is logged in yet. The code may be mistyped, used or dead. \
                 Compare it with your terminal, or run 'wheelyard login' again.",
            ))
        };
        match approval.await {
            Ok(()) => render(&LoginPage {
                is_approved: true,
                ..page
            }),
            Err(refusal) if refusal.cause == Cause::Invalid => Ok((
                StatusCode::BAD_REQUEST,
                render(&LoginPage {
                    problem: Some(refusal.to_string()),
                    ..page
                })?,
            )
                .into_response()),
            Err(refusal) => Err(refusal),
        }
    };
    visit.answer(page).await
}
