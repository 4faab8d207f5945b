//! What `import`, `mirror` and `export` ask of the server.

use axum::extract::State;
use axum::{Extension, Json};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use model::api::{
    ExportFile, ExportPlan, ExportQuery, ExportRequest, ImportCheck, ImportChecked, MirrorRequest,
    Mirrored,
};

use super::extract::{Body, Known, Params};
use super::problem::Answer;
use super::report::report;
use serving::peer::Sender;
use serving::{Response, SharedApp};

pub fn routes() -> OpenApiRouter<SharedApp> {
    OpenApiRouter::new()
        .routes(routes!(check_import))
        .routes(routes!(mirror))
        .routes(routes!(plan_export, export))
}

/// What a channel has under each of some filenames
#[utoipa::path(post, path = "/import/check", request_body = ImportCheck, responses((status = OK, body = ImportChecked)))]
async fn check_import(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Extension(sender): Extension<Sender>,
    Body(request): Body<ImportCheck>,
) -> Answer<Response> {
    let catalog = app.catalog.clone();
    report(&app, sender, async move {
        catalog.check_import(&request, &caller).await
    })
    .await
}

/// Fetch a file that an upstream lists, and keep it
#[utoipa::path(post, path = "/mirror", request_body = MirrorRequest, responses((status = OK, body = Mirrored)))]
async fn mirror(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(request): Body<MirrorRequest>,
) -> Answer<Json<Mirrored>> {
    Ok(Json(app.index.mirror(&request, &caller).await?))
}

/// The projects that a channel hosts or keeps, and the views that they are built for
#[utoipa::path(get, path = "/export", params(ExportQuery), responses((status = OK, body = ExportPlan)))]
async fn plan_export(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<ExportQuery>,
) -> Answer<Json<ExportPlan>> {
    Ok(Json(app.reports.plan_export(query.channel, &caller).await?))
}

/// The hosted and kept files of one project, each with the views that list it
#[utoipa::path(post, path = "/export", request_body = ExportRequest, responses((status = OK, body = Vec<ExportFile>)))]
async fn export(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Extension(sender): Extension<Sender>,
    Body(request): Body<ExportRequest>,
) -> Answer<Response> {
    let reports = app.reports.clone();
    report(&app, sender, async move {
        reports.export(&request, &caller).await
    })
    .await
}
