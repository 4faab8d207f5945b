//! Looking at files, and changing them.

use axum::extract::State;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde_json::json;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use model::access::{Caller, Role};
use model::api::{
    ChangeReport, ChangeRequest, Explanation, FileInfo, FileQuery, InspectRequest, MatrixRequest,
    NameQuery, Offered, PromoteRequest, PruneReport, PruneRequest, PublishQuery, Published,
    SHA256_DIGITS, SHA256_LAST, TorchFindings, TorchRequest, WheelReport,
};
use model::channel::conflict::Skipping;
use model::refusal::{Refusal, Result};
use model::release::matrix::Matrix;
use services::catalog::{Claims, Destination, Upload};

use super::extract::{Anyone, Body, Known, Params};
use super::problem::Answer;
use super::report::report;
use serving::answer::{answer_in_background, packed_json};
use serving::connection::Connection;
use serving::inbound::Inbound;
use serving::peer::Sender;
use serving::{Response, SharedApp};

const MAX_SYMBOLS_BYTES: u64 = 2 << 20;

pub fn routes() -> OpenApiRouter<SharedApp> {
    OpenApiRouter::new()
        .routes(routes!(list_files, publish))
        .routes(routes!(is_name_held, offer))
        .routes(routes!(matrix))
        .routes(routes!(why))
        .routes(routes!(inspect))
        .routes(routes!(check_torch))
        .routes(routes!(accelerators))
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
) -> Answer<Json<Vec<FileInfo>>> {
    Ok(Json(app.reports.files(&query, &caller).await?))
}

async fn destination(
    app: &SharedApp,
    query: &PublishQuery,
    caller: &Caller,
) -> Result<Destination> {
    let skipping = Skipping::asked_if(query.skip_existing);
    let destination = app
        .catalog
        .destination(query.channel.clone(), caller, skipping)
        .await?;
    destination.importing(query)
}

/// Publish the request's body as a file
#[utoipa::path(put, path = "/files", params(PublishQuery), request_body(content_type = "application/octet-stream"), responses((status = OK, body = Published)))]
async fn publish(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<PublishQuery>,
    body: axum::body::Body,
) -> Answer<Json<Published>> {
    let publish = async {
        let destination = destination(&app, &query, &caller).await?;
        let filename = query.filename.parse()?;
        let mut body = Inbound::new(body, &app);
        destination.precheck(&filename)?;
        let digits_after = if query.sha256 == SHA256_LAST {
            SHA256_DIGITS
        } else {
            0
        };
        let size = body.declared_size().saturating_sub(digits_after as u64);
        let mut upload = app.catalog.receive(filename, size, &destination).await?;
        let end = push_all_but(digits_after, &mut body, &mut upload).await?;
        let sha256 = if digits_after > 0 {
            String::from_utf8_lossy(&end).into()
        } else {
            query.sha256
        };
        let claims = Claims {
            sha256: Some(sha256),
            ..Claims::default()
        };
        let received = upload.finish(claims).await?;
        let (published, _) = app.catalog.publish(received, &destination, None).await?;
        Ok(Json(published))
    };
    Ok(publish
        .await
        .inspect_err(|refusal| app.catalog.note_refusal(&caller, refusal))?)
}

/// Pushes the body into the upload, except for its last `kept` bytes. Those are no part of the file, and are returned.
async fn push_all_but(kept: usize, body: &mut Inbound, upload: &mut Upload<'_>) -> Result<Vec<u8>> {
    let mut end = Vec::new();
    while let Some(chunk) = body.next().await? {
        let (start, last) = chunk.split_at(chunk.len().saturating_sub(kept));
        end.extend_from_slice(last);
        let passed: Vec<u8> = end.drain(..end.len().saturating_sub(kept)).collect();
        upload.push(&passed).await?;
        upload.push(start).await?;
    }
    Ok(end)
}

/// Whether the channel has a file of this name. Only then can an offer spare sending the bytes
#[utoipa::path(get, path = "/offer", params(NameQuery), responses((status = OK, body = bool)))]
async fn is_name_held(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<NameQuery>,
) -> Answer<Json<bool>> {
    let destination = app
        .catalog
        .destination(query.channel, &caller, Skipping::asked_if(false))
        .await?;
    let filename = query.filename.parse()?;
    Ok(Json(app.catalog.holds_name(&filename, &destination).await?))
}

/// Settle a file by its name and hash. The answer is null if its bytes must be sent
#[utoipa::path(post, path = "/offer", params(PublishQuery), responses((status = OK, body = Option<Published>)))]
async fn offer(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<PublishQuery>,
) -> Answer<Json<Option<Published>>> {
    let offer = async {
        let destination = destination(&app, &query, &caller).await?;
        let filename = query.filename.parse()?;
        let sha256 = query.sha256.parse()?;
        let published = app.catalog.offer(&filename, sha256, &destination).await?;
        Ok(Json(published))
    };
    Ok(offer
        .await
        .inspect_err(|refusal| app.catalog.note_refusal(&caller, refusal))?)
}

/// The matrix of each project that the selector names, with the expected cells that it lacks
#[utoipa::path(post, path = "/matrix", request_body = MatrixRequest, responses((status = OK, body = Vec<Matrix>)))]
async fn matrix(
    Anyone(caller): Anyone,
    State(app): State<SharedApp>,
    Extension(sender): Extension<Sender>,
    Body(request): Body<MatrixRequest>,
) -> Answer<Response> {
    let reports = app.reports.clone();
    report(&app, sender, async move {
        reports.matrices(&request, &caller).await
    })
    .await
}

/// The file that an installer would take, and why it passes over each other
#[utoipa::path(get, path = "/why", params(FileQuery), responses((status = OK, body = Explanation)))]
async fn why(
    Anyone(caller): Anyone,
    State(app): State<SharedApp>,
    Params(query): Params<FileQuery>,
) -> Answer<Json<Explanation>> {
    Ok(Json(app.reports.why(&query, &caller).await?))
}

/// What the binaries of the selected wheels say
#[utoipa::path(post, path = "/inspect", request_body = InspectRequest, responses((status = OK, body = Vec<WheelReport>)))]
async fn inspect(
    Anyone(caller): Anyone,
    State(app): State<SharedApp>,
    Extension(sender): Extension<Sender>,
    Body(request): Body<InspectRequest>,
) -> Answer<Response> {
    let reports = app.reports.clone();
    report(&app, sender, async move {
        reports.inspect(&request, &caller).await
    })
    .await
}

/// Which of the server's torch wheels have the symbols that some other wheel needs
#[utoipa::path(post, path = "/check-torch", request_body = TorchRequest, responses((status = OK, body = TorchFindings)))]
async fn check_torch(
    Anyone(caller): Anyone,
    State(app): State<SharedApp>,
    Extension(sender): Extension<Sender>,
    Body(request): Body<TorchRequest, MAX_SYMBOLS_BYTES>,
) -> Answer<Response> {
    let reports = app.reports.clone();
    report(&app, sender, async move {
        reports.check_torch(request, &caller).await
    })
    .await
}

/// The accelerators that a channel has wheels for, and whether those run on the view's GPUs
#[utoipa::path(get, path = "/accelerators", params(FileQuery), responses((status = OK, body = Vec<Offered>)))]
async fn accelerators(
    Anyone(caller): Anyone,
    State(app): State<SharedApp>,
    Params(query): Params<FileQuery>,
) -> Answer<Json<Vec<Offered>>> {
    Ok(Json(app.reports.accelerators(&query, &caller).await?))
}

/// List releases in another channel, all or nothing
#[utoipa::path(post, path = "/promote", request_body = PromoteRequest, responses((status = OK, body = Vec<Published>)))]
async fn promote(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(request): Body<PromoteRequest>,
) -> Answer<Json<Vec<Published>>> {
    Ok(Json(app.catalog.promote(&request, &caller).await?))
}

/// Yank, delete, purge or pin files, or undo that
#[utoipa::path(post, path = "/change", request_body = ChangeRequest, responses((status = OK, body = ChangeReport)))]
async fn change(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(request): Body<ChangeRequest>,
) -> Answer<Json<ChangeReport>> {
    Ok(Json(app.catalog.change(&request, &caller).await?))
}

/// Apply a channel's retention
#[utoipa::path(post, path = "/prune", request_body = PruneRequest, responses((status = OK, body = PruneReport)))]
async fn prune(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Extension(sender): Extension<Sender>,
    Body(request): Body<PruneRequest>,
) -> Answer<Response> {
    caller.need(Role::Maintain, request.channel.as_str())?;
    let shared = app.clone();
    let connection = sender.connection.clone();
    let answer = async move {
        prune_and_report(&shared, &request, &caller, &connection)
            .await
            .into_response()
    };
    Ok(answer_in_background(&app, &app.budget.prunes, sender, answer).await?)
}

/// Prunes, and writes each file into the report as it goes, since there may be a million.
async fn prune_and_report(
    app: &SharedApp,
    request: &PruneRequest,
    caller: &Caller,
    connection: &Connection,
) -> Answer<Response> {
    let mut draft = app.index.scratch.draft();
    let mut comma = "";
    draft.push(b"{\"pruned\":[")?;
    let write = |file: FileInfo| {
        draft.push(std::mem::replace(&mut comma, ",").as_bytes())?;
        draft.push(&serde_json::to_vec(&file).map_err(Refusal::internal)?)
    };
    let PruneReport {
        spared,
        kept,
        bytes_freed,
        plan,
        action,
        ..
    } = app.catalog.prune(request, caller, write).await?;
    // The list is closed, and the report's other fields follow it in the same object.
    let rest = json!({ "spared": spared, "kept": kept, "bytes_freed": bytes_freed, "plan": plan, "action": action });
    draft.push(rest.to_string().replacen('{', "],", 1).as_bytes())?;
    Ok(packed_json(app, connection, &draft.finish()?)?)
}
