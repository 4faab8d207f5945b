//! Hooks.

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use model::api::{CreatedHook, HookInfo};
use model::journal::hook::Hook;

use super::extract::{Body, Known, Name};
use super::problem::Answer;
use serving::SharedApp;

pub fn routes() -> OpenApiRouter<SharedApp> {
    OpenApiRouter::new()
        .routes(routes!(list_hooks, add_hook))
        .routes(routes!(remove_hook))
        .routes(routes!(test_hook))
}

/// The hooks, and how they are doing
#[utoipa::path(get, path = "/hooks", responses((status = OK, body = Vec<HookInfo>)))]
async fn list_hooks(
    Known(caller): Known,
    State(app): State<SharedApp>,
) -> Answer<Json<Vec<HookInfo>>> {
    Ok(Json(app.hooks.list(&caller).await?))
}

/// Add a hook
#[utoipa::path(post, path = "/hooks", request_body = Hook, responses((status = OK, body = CreatedHook)))]
async fn add_hook(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(hook): Body<Hook>,
) -> Answer<Json<CreatedHook>> {
    Ok(Json(app.hooks.add(hook, &caller).await?))
}

/// Remove a hook, and what waits for it
#[utoipa::path(delete, path = "/hooks/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn remove_hook(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Name(name): Name,
) -> Answer<StatusCode> {
    app.hooks.remove(&name, &caller).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Send a hook one message
#[utoipa::path(post, path = "/hooks/{name}/test", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn test_hook(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Name(name): Name,
) -> Answer<StatusCode> {
    app.hooks.test(&name, &caller).await?;
    Ok(StatusCode::NO_CONTENT)
}
