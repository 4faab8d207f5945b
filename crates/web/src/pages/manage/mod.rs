//! The pages that are a list with a form beside it.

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

use model::random;
use model::refusal::Result;

use self::listing::{Listing, ListingPage};
use crate::form::Field;
use crate::once::{NONCE, Outcome, once};
use crate::parts::snippets::Snippet;
use crate::visit::{Fields, News, Visit, render};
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
    listing.form = listing.form.and(Field::hidden(NONCE, &random::hex(8)));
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

pub async fn submit(visit: Visit, body: Body) -> Response {
    let page = async {
        visit.caller.identity()?;
        let form = visit.form(body).await?;
        match once(&visit, &form, act(visit.clone(), form.clone()).boxed()).await {
            Ok((done, secrets)) if secrets.is_empty() => {
                let path = visit.here.split('?').next().unwrap_or_default();
                Ok(visit.tell(path, News::of(done)))
            }
            // Secrets are shown this once, so the page is drawn in place of a redirect.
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
