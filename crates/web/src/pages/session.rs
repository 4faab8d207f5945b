//! Signing in and out.

use askama::Template;
use axum::body::Body;
use axum::response::IntoResponse;
use http::StatusCode;

use services::auth::{Login, SESSION_LENGTH};

use crate::visit::{SIGNED_OUT, Visit, cookie_name, query_of, render};
use serving::Response;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    visit: &'a Visit,
    next: &'a str,
    user: &'a str,
    has_failed: bool,
}

/// The link to single sign-on, if the server has that.
pub fn provider_link(visit: &Visit, next: &str) -> Option<String> {
    visit.app.auth.provider.as_ref()?;
    let query = query_of([("next", next)]);
    Some(format!("{}_/sso/start{query}", visit.root))
}

/// What was typed into a sign-in's two fields.
pub fn login_of(user: &str, secret: &str) -> Login {
    let user = user.trim().to_owned();
    // A token is often pasted with a space after it.
    let secret = if user.is_empty() {
        secret.trim()
    } else {
        secret
    };
    Login {
        user,
        secret: secret.to_owned(),
    }
}

pub fn with_session(visit: &Visit, secret: &str, response: Response) -> Response {
    visit.with_cookie(&cookie_name(&visit.app), secret, SESSION_LENGTH, response)
}

pub async fn ask(visit: Visit) -> Response {
    let page = SignInPage {
        visit: &visit,
        next: visit.query.get("next"),
        user: "",
        has_failed: false,
    };
    render(&page).unwrap_or_else(|refusal| visit.refuse(&refusal))
}

pub async fn sign_in(visit: Visit, body: Body) -> Response {
    let page = async {
        let form = visit.form(body).await?;
        let user = form.get("user").trim();
        let next = form.get("next");
        let login = login_of(user, form.get("password"));
        if let Some(session) = visit.app.auth.sign_in(&login, visit.sender.address).await? {
            return Ok(with_session(&visit, &session, visit.go_to(next)));
        }
        let again = render(&SignInPage {
            visit: &visit,
            next,
            user,
            has_failed: true,
        })?;
        Ok((StatusCode::UNAUTHORIZED, again).into_response())
    };
    visit.answer(page).await
}

pub async fn sign_out(visit: Visit) -> Response {
    let page = async {
        if let Some(session) = &visit.session {
            visit.app.auth.sign_out(session).await?;
        }
        Ok(with_session(&visit, SIGNED_OUT, visit.go_to("ui/")))
    };
    visit.answer(page).await
}
