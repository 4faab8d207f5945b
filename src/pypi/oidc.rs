//! Trusted publishing, on the routes at which clients look for PyPI's.

use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use http::{StatusCode, header};
use serde_json::{Value, json};

use model::refusal::{Cause, Refusal, Result};

use serving::inbound::Inbound;
use serving::{Response, SharedApp, error};

const MAX_BODY_BYTES: u64 = 64 << 10;

pub fn router() -> Router<SharedApp> {
    Router::new()
        .route(
            "/_/oidc/audience",
            get(async |State(app): State<SharedApp>| {
                Json(json!({ "audience": app.auth.audience }))
            }),
        )
        .route("/_/oidc/mint-token", post(mint))
        // maturin and older releases of GitHub's action.
        .route("/_/oidc/github/mint-token", post(mint))
        .route("/_/oidc/burn-token", post(burn))
}

async fn token_in(app: &SharedApp, body: Body) -> Result<String> {
    let body = Inbound::from_anyone(body, app)
        .read_all(MAX_BODY_BYTES, "Send the token alone.")
        .await?;
    app.need_database()?;
    let token = serde_json::from_slice::<Value>(&body)
        .ok()
        .and_then(|body| Some(body.get("token")?.as_str()?.trim().to_owned()));
    token.ok_or_else(|| {
        Refusal::invalid("The request has no token. Send the JSON {\"token\": \"...\"}.")
    })
}

fn failure(refusal: Refusal) -> Response {
    tracing::info!(
        reason = refusal.to_string(),
        "an identity token was refused"
    );
    if refusal.is_temporary() {
        return error::plain(&refusal);
    }
    let code = if refusal.cause == Cause::Forbidden {
        "invalid-token"
    } else {
        "invalid-payload"
    };
    let errors = json!({ "success": false, "message": "Token request failed", "errors": [{ "code": code, "description": refusal.to_string() }] });
    (StatusCode::UNPROCESSABLE_ENTITY, Json(errors)).into_response()
}

async fn mint(State(app): State<SharedApp>, body: Body) -> Response {
    let minted = async { app.auth.mint(&token_in(&app, body).await?).await }.await;
    minted.map_or_else(failure, |minted| {
        let began = minted.info.created_at;
        let end = minted.info.expires_at;
        let answer = json!({
            "success": true,
            "token": minted.token,
            "expires": end.map(|end| end.seconds()),
            "expires_in": end.map(|end| end.since(began).as_secs()),
        });
        ([(header::CACHE_CONTROL, "no-store")], Json(answer)).into_response()
    })
}

async fn burn(State(app): State<SharedApp>, body: Body) -> Response {
    let burnt = async { app.auth.burn(&token_in(&app, body).await?).await }.await;
    burnt.map_or_else(failure, |()| {
        (StatusCode::ACCEPTED, Json(json!({ "success": true }))).into_response()
    })
}
