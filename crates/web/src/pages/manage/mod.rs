//! The pages that are a list with a form beside it.

pub mod account;
mod channel_settings;
mod channels;
mod grant;
mod hooks;
mod listing;
mod people;
mod publishers;
mod tokens;

use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::FutureExt;

use model::access::Role;
use model::refusal::Result;

use self::listing::{Listing, ListingPage};
use super::interrupted::{Interruption, interruption};
use crate::once::{Outcome, nonce, once};
use crate::parts::snippets::Snippet;
use crate::visit::{Fields, News, Visit, query_of, render};
use serving::{Response, error};

async fn listing(visit: &Visit) -> Result<Listing> {
    let mut listing = match visit.segment(1).as_str() {
        "+tokens" => tokens::list(visit).await,
        "+channels" => channels::list(visit).await,
        "+users" => people::list_users(visit).await,
        "+groups" => people::list_groups(visit).await,
        "+publishers" => publishers::list(visit).await,
        "+hooks" => hooks::list(visit).await,
        _ => channel_settings::show(visit).await,
    }?;
    listing.form = listing.form.and(nonce());
    Ok(listing)
}

async fn act(visit: Visit, form: Fields) -> Outcome {
    let without_secrets = |done| (done, Vec::new());
    match visit.segment(1).as_str() {
        "+tokens" => tokens::create(&visit, &form).await,
        "+channels" => channels::create(&visit, &form).await.map(without_secrets),
        "+users" => people::save_user(&visit, &form).await.map(without_secrets),
        "+groups" => people::save_group(&visit, &form).await.map(without_secrets),
        "+publishers" => publishers::add(&visit, &form).await.map(without_secrets),
        "+hooks" => hooks::save(&visit, &form).await,
        _ => channel_settings::save(&visit, &form)
            .await
            .map(without_secrets),
    }
}

fn draw(visit: &Visit, listing: Listing, secrets: Vec<Snippet>) -> Result<Response> {
    render(&ListingPage {
        visit,
        listing,
        secrets,
    })
}

pub async fn show(visit: Visit) -> Response {
    visit
        .answer(async { draw(&visit, listing(&visit).await?, Vec::new()) })
        .await
}

/// The page that follows a saved form: the same with an empty form, or home for an admin who has just ceased to be one.
async fn page_after(visit: &Visit) -> Result<String> {
    if let Some(session) = &visit.session
        && visit.is_admin()
        && visit
            .app
            .auth
            .resume(session)
            .await?
            .need_role(Role::Admin)
            .is_err()
    {
        return Ok("ui/".to_owned());
    }
    let path = visit.here.split('?').next().unwrap_or_default();
    Ok(match visit.query.given("part") {
        Some(part) => format!("{path}{}", query_of([("part", part)])),
        None => path.to_owned(),
    })
}

pub async fn submit(visit: Visit, body: Body) -> Response {
    let page = async {
        let form = visit.form(body).await?;
        match interruption(&visit, &form).await? {
            Some(Interruption::Asking(page)) => return Ok(page),
            Some(Interruption::Over(back)) => {
                let page = async {
                    let mut listing = listing(&back.visit).await?;
                    listing.form = listing.form.filled(&form);
                    draw(&back.visit, listing, Vec::new())
                };
                return Ok(back.with(back.visit.answer(page).await));
            }
            None => visit.caller.identity()?,
        };
        match once(&visit, &form, act(visit.clone(), form.clone()).boxed()).await {
            Ok((done, secrets)) if secrets.is_empty() && News::of(done.clone()).fits_a_cookie() => {
                Ok(visit.tell(&page_after(&visit).await?, News::of(done)))
            }
            // Secrets are shown this once, and a long text fits no cookie, so the page is drawn in place of a redirect.
            Ok((done, secrets)) => {
                let with_news = Visit {
                    news: Some(News::of(done)),
                    ..visit.clone()
                };
                draw(&with_news, listing(&visit).await?, secrets)
            }
            Err(mistake) if mistake.is_mendable() => {
                let mut listing = listing(&visit).await?;
                listing.form = listing.form.filled(&form).blaming(&mistake);
                let status = error::status(&mistake.refusal);
                let page = draw(&visit, listing, Vec::new())?;
                Ok((status, page).into_response())
            }
            Err(mistake) => Err(mistake.refusal),
        }
    };
    visit.answer(page).await
}
