//! The files that channels have fetched from their upstreams.

use axum::extract::State;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use model::access::Role;
use model::api::{AuditFinding, AuditQuery, FetchedInfo, FileQuery, KeepReport, KeepRequest};

use super::extract::{Body, Known, Params};
use super::problem::{Answer, Refused};
use serving::answer::answer_in_background;
use serving::peer::Sender;
use serving::{Response, SharedApp};

pub fn routes() -> OpenApiRouter<SharedApp> {
    OpenApiRouter::new()
        .routes(routes!(list_fetched))
        .routes(routes!(keep))
        .routes(routes!(audit))
}

/// The files that a channel has fetched from its upstreams
#[utoipa::path(get, path = "/fetched", params(FileQuery), responses((status = OK, body = Vec<FetchedInfo>)))]
async fn list_fetched(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<FileQuery>,
) -> Answer<Json<Vec<FetchedInfo>>> {
    Ok(Json(app.reports.fetched(&query, &caller).await?))
}

/// Keep fetched files, or let them be evicted again
#[utoipa::path(post, path = "/fetched/keep", request_body = KeepRequest, responses((status = OK, body = KeepReport)))]
async fn keep(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Extension(sender): Extension<Sender>,
    Body(request): Body<KeepRequest>,
) -> Answer<Response> {
    caller.need_role(Role::Maintain)?;
    let upstreams = app.upstreams.clone();
    let work = async move {
        upstreams
            .keep(&request, &caller)
            .await
            .map(Json)
            .map_err(Refused)
            .into_response()
    };
    Ok(answer_in_background(&app, &app.budget.prunes, sender, work).await?)
}

/// The advisories that touch files which were served from upstreams, and who got those
#[utoipa::path(get, path = "/audit", params(AuditQuery), responses((status = OK, body = Vec<AuditFinding>)))]
async fn audit(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<AuditQuery>,
) -> Answer<Json<Vec<AuditFinding>>> {
    Ok(Json(app.upstreams.audit(&query, &caller).await?))
}
