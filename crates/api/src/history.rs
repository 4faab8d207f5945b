//! Snapshots, differences and rollbacks.

use axum::extract::State;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use model::access::Role;
use model::api::{
    CreatedSnapshot, DiffQuery, NewSnapshot, RollbackReport, RollbackRequest, SnapshotInfo,
    SnapshotQuery, UndoReport, UndoRequest,
};
use model::history::diff::Difference;
use model::refusal::Refusal;

use super::extract::{Anyone, Body, Known, Name, Params};
use super::problem::{Answer, Refused};
use serving::answer::answer_in_background;
use serving::peer::Sender;
use serving::{Response, SharedApp};

pub fn routes() -> OpenApiRouter<SharedApp> {
    OpenApiRouter::new()
        .routes(routes!(list_snapshots, create_snapshot))
        .routes(routes!(delete_snapshot))
        .routes(routes!(diff))
        .routes(routes!(rollback))
        .routes(routes!(undo))
}

/// The snapshots of a channel, or of all
#[utoipa::path(get, path = "/snapshots", params(SnapshotQuery), responses((status = OK, body = Vec<SnapshotInfo>)))]
async fn list_snapshots(
    Anyone(caller): Anyone,
    State(app): State<SharedApp>,
    Params(query): Params<SnapshotQuery>,
) -> Answer<Json<Vec<SnapshotInfo>>> {
    Ok(Json(app.reports.snapshots(&query, &caller).await?))
}

/// Name a moment of a channel, and keep its files
#[utoipa::path(post, path = "/snapshots", request_body = NewSnapshot, responses((status = OK, body = CreatedSnapshot)))]
async fn create_snapshot(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(request): Body<NewSnapshot>,
) -> Answer<Json<CreatedSnapshot>> {
    Ok(Json(
        app.upstreams.create_snapshot(&request, &caller).await?,
    ))
}

/// Delete a snapshot
#[utoipa::path(delete, path = "/snapshots/{name}", params(("name" = String, Path), SnapshotQuery), responses((status = NO_CONTENT)))]
async fn delete_snapshot(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Name(name): Name,
    Params(query): Params<SnapshotQuery>,
) -> Answer<StatusCode> {
    let channel = query.channel.ok_or_else(|| {
        Refusal::invalid("The snapshot's channel is not named. Add ?channel=NAME.")
    })?;
    app.catalog
        .delete_snapshot(&channel, &name.parse()?, &caller)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// What differs between two channels, moments or views
#[utoipa::path(get, path = "/diff", params(DiffQuery), responses((status = OK, body = Difference)))]
async fn diff(
    Anyone(caller): Anyone,
    State(app): State<SharedApp>,
    Params(query): Params<DiffQuery>,
) -> Answer<Json<Difference>> {
    Ok(Json(app.reports.diff(&query, &caller).await?))
}

/// Make a channel list what it listed at an earlier moment
#[utoipa::path(post, path = "/rollback", request_body = RollbackRequest, responses((status = OK, body = RollbackReport)))]
async fn rollback(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Extension(sender): Extension<Sender>,
    Body(request): Body<RollbackRequest>,
) -> Answer<Response> {
    caller.need(Role::Maintain, request.channel.as_str())?;
    let catalog = app.catalog.clone();
    let reports = app.reports.clone();
    let work = async move {
        let (report, comparison) = catalog.rollback(&request, &caller).await?;
        let difference = reports
            .compare_in(&request.channel, comparison, &caller)
            .await?;
        Ok::<_, Refusal>(Json(RollbackReport {
            difference,
            ..report
        }))
    };
    let answer = async move { work.await.map_err(Refused).into_response() };
    Ok(answer_in_background(&app, &app.budget.prunes, sender, answer).await?)
}

/// Give each file of an action the state, reason and pin that it had
#[utoipa::path(post, path = "/undo", request_body = UndoRequest, responses((status = OK, body = UndoReport)))]
async fn undo(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Extension(sender): Extension<Sender>,
    Body(request): Body<UndoRequest>,
) -> Answer<Response> {
    caller.need_role(Role::Maintain)?;
    let catalog = app.catalog.clone();
    let work = async move {
        catalog
            .undo(&request, &caller)
            .await
            .map(Json)
            .map_err(Refused)
            .into_response()
    };
    Ok(answer_in_background(&app, &app.budget.prunes, sender, work).await?)
}
