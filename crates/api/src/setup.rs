//! The set-up as a file.

use axum::Json;
use axum::extract::State;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use model::api::{ApplyRequest, SetupChange, SetupFile};

use super::extract::{Body, Known};
use super::problem::Answer;
use serving::SharedApp;

pub fn routes() -> OpenApiRouter<SharedApp> {
    OpenApiRouter::new().routes(routes!(dump, apply))
}

/// The channels, groups, publishers, hooks and machines as TOML, without secrets
#[utoipa::path(get, path = "/setup", responses((status = OK, body = SetupFile)))]
async fn dump(Known(caller): Known, State(app): State<SharedApp>) -> Answer<Json<SetupFile>> {
    let toml = app.settings.dump(&caller).await?;
    Ok(Json(SetupFile { toml }))
}

/// Make them match a file, all or nothing
#[utoipa::path(post, path = "/setup", request_body = ApplyRequest, responses((status = OK, body = Vec<SetupChange>)))]
async fn apply(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(request): Body<ApplyRequest>,
) -> Answer<Json<Vec<SetupChange>>> {
    Ok(Json(app.settings.apply(&request, &caller).await?))
}
