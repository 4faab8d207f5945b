//! Downloads and storage.

use axum::Json;
use axum::extract::State;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use model::api::{DownloadRow, DownloadsQuery, StorageUsage};

use super::extract::{Known, Params};
use super::problem::Answer;
use serving::SharedApp;

pub fn routes() -> OpenApiRouter<SharedApp> {
    OpenApiRouter::new()
        .routes(routes!(downloads))
        .routes(routes!(usage))
}

/// How often files were downloaded, and for maintainers by whom
#[utoipa::path(get, path = "/downloads", params(DownloadsQuery), responses((status = OK, body = Vec<DownloadRow>)))]
async fn downloads(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<DownloadsQuery>,
) -> Answer<Json<Vec<DownloadRow>>> {
    Ok(Json(app.reports.downloads(&query, &caller).await?))
}

/// What the channels that the caller maintains take of the storage
#[utoipa::path(get, path = "/usage", responses((status = OK, body = Vec<StorageUsage>)))]
async fn usage(
    Known(caller): Known,
    State(app): State<SharedApp>,
) -> Answer<Json<Vec<StorageUsage>>> {
    Ok(Json(app.reports.storage_usage(&caller).await?))
}
