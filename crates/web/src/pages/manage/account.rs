//! Someone's own page: their password, their sign-ins and their tokens.

use axum::body::Body;
use axum::response::IntoResponse;

use model::refusal::Result;
use services::auth::{SignIn, check_new_password};
use serving::{Response, error};

use super::listing::{Listing, Row};
use super::{draw, tokens};
use crate::form::{Checked, Field, Form, Mistake};
use crate::pages::session::{login_of, with_session};
use crate::visit::{Fields, News, Visit};

const WITH_PASSWORD: &str =
    "A new password ends your other sign-ins. Your tokens go on working until you revoke them.";
const FROM_SIGN_ON: &str = "You come through single sign-on, so you have no password here.";
const WITH_TOKEN: &str =
    "You are signed in with a token that belongs to no user, so there is no password to change.";

fn sign_in_row(visit: &Visit, sign_in: &SignIn) -> Row {
    let is_this = visit
        .session
        .as_deref()
        .is_some_and(|secret| sign_in.is_of(secret));
    let id = sign_in.id.to_string();
    Row {
        name: format!("Since {} UTC", sign_in.began_at.to_the_second()),
        tag: if is_this { "this browser" } else { "" }.to_owned(),
        text: format!("Ends {}", sign_in.ends_at.date()),
        actions: vec![("End", visit.confirm_link("end-sign-in", "", &id))],
    }
}

async fn listing(visit: &Visit) -> Result<Listing> {
    let auth = &visit.app.auth;
    let me = visit.caller.identity()?;
    let sign_ins = auth.sign_ins(&visit.caller).await?;
    let sign_ins = sign_ins.iter().map(|sign_in| sign_in_row(visit, sign_in));
    let mut sections = vec![("Your sign-ins", sign_ins.collect())];
    let mut about = WITH_TOKEN;
    let mut fields = Vec::new();
    if let Some(user) = me.user() {
        let mut own = auth.tokens(&visit.caller).await?;
        own.retain(|token| token.owner.as_deref() == Some(user));
        let rows = own.iter().map(|token| tokens::row(visit, token));
        sections.push(("Your tokens", rows.collect()));
        about = FROM_SIGN_ON;
        if me.signed_in_at.is_none() {
            about = WITH_PASSWORD;
            fields = vec![
                Field::input("password", "old-password", "Your password now"),
                Field::input("password", "password", "New password").hint("At least 12 characters"),
                Field::input("password", "password-again", "The new one again"),
            ];
        }
    }
    Ok(Listing {
        title: "Account",
        about,
        sections,
        form: Form::new("Change your password", "Change password", fields),
        channel: None,
        parts: Vec::new(),
    })
}

pub async fn show(visit: Visit) -> Response {
    let page = async { draw(&visit, listing(&visit).await?, Vec::new()) };
    visit.answer(page).await
}

/// Gives a new session's secret, since all sign-ins end with the old password.
async fn change_password(visit: &Visit, user: &str, form: &Fields) -> Checked<Option<String>> {
    let auth = &visit.app.auth;
    let from = visit.sender.address;
    let password = form.get("password");
    check_new_password(password).map_err(Mistake::in_field("password"))?;
    if password != form.get("password-again") {
        return Err(Mistake::invalid(
            "password-again",
            "The two new passwords differ. Type them again.",
        ));
    }
    auth.change_own_password(
        user,
        form.get("old-password"),
        password,
        &visit.caller,
        from,
    )
    .await?;
    Ok(auth.sign_in(&login_of(user, password), from).await?)
}

pub async fn submit(visit: Visit, body: Body) -> Response {
    let page = async {
        let user = services::auth::Auth::need_user(&visit.caller)?;
        let form = visit.form(body).await?;
        match change_password(&visit, user, &form).await {
            Ok(session) => {
                let text = "Your password is changed, and your other sign-ins have ended. Your tokens still work.";
                let page = visit.tell("ui/+account", News::of(text.to_owned()));
                Ok(with_session(&visit, &session.unwrap_or_default(), page))
            }
            Err(mistake) if mistake.is_mendable() => {
                let mut listing = listing(&visit).await?;
                listing.form = listing.form.blaming(&mistake);
                let page = draw(&visit, listing, Vec::new())?;
                Ok((error::status(&mistake.refusal), page).into_response())
            }
            Err(mistake) => Err(mistake.refusal),
        }
    };
    visit.answer(page).await
}
