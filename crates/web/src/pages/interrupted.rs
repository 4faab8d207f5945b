//! A form that is sent after its sign-in has ended. What was typed is kept through a new sign-in, and shown again.

use askama::Template;
use axum::response::IntoResponse;
use http::StatusCode;

use model::refusal::Result;
use serving::Response;

use super::session::{login_of, provider_link, with_session};
use crate::once::NONCE;
use crate::visit::{Fields, News, Visit, render};

/// The fields of the sign-in, which travel beside those of the form.
const USER: &str = "again-user";
const PASSWORD: &str = "again-password";

#[derive(Template)]
#[template(path = "interrupted.html")]
struct InterruptedPage<'a> {
    visit: &'a Visit,
    typed: Vec<&'a (String, String)>,
    user: &'a str,
    has_failed: bool,
    provider_link: Option<String>,
}

pub enum Interruption {
    /// With the page that asks to sign in.
    Asking(Response),
    /// The form is to be shown as it was typed, and not yet acted on.
    Over(Box<Back>),
}

/// Someone who has signed in again.
pub struct Back {
    pub visit: Visit,
    new_session: Option<String>,
}

impl Back {
    /// Gives the page the new sign-in's cookie.
    pub fn with(&self, page: Response) -> Response {
        match &self.new_session {
            Some(secret) => with_session(&self.visit, secret, page),
            None => page,
        }
    }
}

/// None for a form that can be acted on, and for a program's request, which has not come from one of our pages.
pub async fn interruption(visit: &Visit, form: &Fields) -> Result<Option<Interruption>> {
    let is_second_try = form.all(USER).next().is_some();
    let is_from_a_page = form.given(NONCE).or(form.given("plan")).is_some();
    if !is_second_try && (visit.is_signed_in() || !is_from_a_page) {
        return Ok(None);
    }
    let auth = &visit.app.auth;
    let mut back = Back {
        visit: visit.clone(),
        new_session: None,
    };
    if form.given(PASSWORD).is_some() {
        let login = login_of(form.get(USER), form.get(PASSWORD));
        back.new_session = auth.sign_in(&login, visit.sender.address).await?;
    }
    if let Some(secret) = &back.new_session {
        back.visit.caller = auth.resume(secret).await?;
    }
    if back.visit.is_signed_in() {
        let text =
            "You are signed in again. Nothing is saved yet: look this over, and send it again.";
        back.visit.news = Some(News {
            is_problem: true,
            ..News::of(text.to_owned())
        });
        return Ok(Some(Interruption::Over(Box::new(back))));
    }
    // A password is never sent back.
    let is_kept = |(name, _): &&(String, String)| name != USER && !name.contains("password");
    let page = render(&InterruptedPage {
        visit,
        typed: form.0.iter().filter(is_kept).collect(),
        user: form.get(USER),
        has_failed: is_second_try,
        provider_link: provider_link(visit, ""),
    })?;
    let page = (StatusCode::UNAUTHORIZED, page).into_response();
    Ok(Some(Interruption::Asking(page)))
}
