//! Looking at files, and changing them.

use axum::Json;
use axum::extract::State;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::{Anyone, Body, Known, Params};
use crate::catalog::Claims;
use crate::http::SharedApp;
use crate::http::inbound::Inbound;
use crate::http::upload::note_refusal;
use crate::model::access::Caller;
use crate::model::api::{
    ChangeReport, ChangeRequest, Explanation, FileInfo, FileQuery, MatrixRequest, PromoteRequest, PruneReport,
    PruneRequest, PublishQuery, Published,
};
use crate::model::matrix::Matrix;
use crate::model::refusal::{Refusal, Result};
use crate::model::time::Moment;

pub fn routes() -> OpenApiRouter<SharedApp> {
    OpenApiRouter::new()
        .routes(routes!(list_files, publish))
        .routes(routes!(offer))
        .routes(routes!(matrix))
        .routes(routes!(why))
        .routes(routes!(promote))
        .routes(routes!(change))
        .routes(routes!(prune))
}

/// A channel's listed files
#[utoipa::path(get, path = "/files", params(FileQuery), responses((status = OK, body = Vec<FileInfo>)))]
async fn list_files(
    Anyone(caller): Anyone,
    State(app): State<SharedApp>,
    Params(query): Params<FileQuery>,
) -> Result<Json<Vec<FileInfo>>> {
    app.index.files(&query, &caller).await.map(Json)
}

/// Publish the request's body as a file
#[utoipa::path(put, path = "/files", params(PublishQuery), request_body(content_type = "application/octet-stream"), responses((status = OK, body = Published)))]
async fn publish(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<PublishQuery>,
    body: axum::body::Body,
) -> Result<Json<Published>> {
    let publish = async {
        let destination = app.catalog.destination(query.channel, &caller, query.skip_existing).await?;
        let (filename, mut body) = (query.filename.parse()?, Inbound::new(body, &app.config));
        destination.precheck(&filename)?;
        app.catalog.check_size(body.declared_size())?;
        let mut upload = app.catalog.receive(filename)?;
        while let Some(chunk) = body.next().await? {
            upload.push(chunk).await?;
        }
        let received = upload.finish(Claims { sha256: Some(query.sha256), ..Claims::default() }).await?;
        let (outcome, entry) = app.catalog.publish(received, &destination, Moment::now()).await?;
        Ok(Json(Published { outcome, file: FileInfo::new(&entry, &destination.channel.name) }))
    };
    publish.await.map_err(|refusal| refused(&app, &caller, refusal))
}

/// Settle a file by its name and hash. The answer is null if its bytes must be sent
#[utoipa::path(post, path = "/offer", params(PublishQuery), responses((status = OK, body = Option<Published>)))]
async fn offer(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<PublishQuery>,
) -> Result<Json<Option<Published>>> {
    let offer = async {
        let destination = app.catalog.destination(query.channel, &caller, query.skip_existing).await?;
        let settled = app.catalog.offer(&query.filename.parse()?, &query.sha256, &destination).await?;
        Ok(Json(
            settled
                .map(|(outcome, entry)| Published { outcome, file: FileInfo::new(&entry, &destination.channel.name) }),
        ))
    };
    offer.await.map_err(|refusal| refused(&app, &caller, refusal))
}

fn refused(app: &SharedApp, caller: &Caller, refusal: Refusal) -> Refusal {
    note_refusal(app, caller, &refusal);
    refusal.with_conflict_cure("give --skip-existing to keep the first")
}

/// The matrix of each project that the selector names, with the expected cells that it lacks
#[utoipa::path(post, path = "/matrix", request_body = MatrixRequest, responses((status = OK, body = Vec<Matrix>)))]
async fn matrix(
    Anyone(caller): Anyone,
    State(app): State<SharedApp>,
    Body(request): Body<MatrixRequest>,
) -> Result<Json<Vec<Matrix>>> {
    app.index.matrices(&request, &caller).await.map(Json)
}

/// The file that an installer would take, and why it passes over each other
#[utoipa::path(get, path = "/why", params(FileQuery), responses((status = OK, body = Explanation)))]
async fn why(
    Anyone(caller): Anyone,
    State(app): State<SharedApp>,
    Params(query): Params<FileQuery>,
) -> Result<Json<Explanation>> {
    app.index.why(&query, &caller).await.map(Json)
}

/// List releases in another channel, all or nothing
#[utoipa::path(post, path = "/promote", request_body = PromoteRequest, responses((status = OK, body = Vec<Published>)))]
async fn promote(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(request): Body<PromoteRequest>,
) -> Result<Json<Vec<Published>>> {
    app.catalog.promote(&request, &caller).await.map(Json)
}

/// Yank, delete, purge or pin files, or undo that
#[utoipa::path(post, path = "/change", request_body = ChangeRequest, responses((status = OK, body = ChangeReport)))]
async fn change(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(request): Body<ChangeRequest>,
) -> Result<Json<ChangeReport>> {
    app.catalog.change(&request, &caller).await.map(Json)
}

/// Apply a channel's retention
#[utoipa::path(post, path = "/prune", request_body = PruneRequest, responses((status = OK, body = PruneReport)))]
async fn prune(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(request): Body<PruneRequest>,
) -> Result<Json<PruneReport>> {
    app.catalog.prune(&request, &caller).await.map(Json)
}
