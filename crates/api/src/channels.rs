//! Channels, and what has happened in them.

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use model::api::{Activity, ChannelChange, ChannelInfo, DropInfo, Event, LogQuery, Usage};

use super::extract::{Body, Known, Name, Params};
use super::problem::Answer;
use serving::SharedApp;

pub fn routes() -> OpenApiRouter<SharedApp> {
    OpenApiRouter::new()
        .routes(routes!(list_channels))
        .routes(routes!(create_channel, change_channel, delete_channel))
        .routes(routes!(log))
        .routes(routes!(activity))
        .routes(routes!(drops))
}

/// The channels that the caller may read
#[utoipa::path(get, path = "/channels", responses((status = OK, body = Vec<ChannelInfo>)))]
async fn list_channels(
    Known(caller): Known,
    State(app): State<SharedApp>,
) -> Answer<Json<Vec<ChannelInfo>>> {
    Ok(Json(app.reports.channels(&caller).await?))
}

/// Create a channel
#[utoipa::path(post, path = "/channels/{name}", params(("name" = String, Path)), request_body = ChannelChange, responses((status = OK, body = ChannelInfo)))]
async fn create_channel(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Name(name): Name,
    Body(change): Body<ChannelChange>,
) -> Answer<Json<ChannelInfo>> {
    let (channel, warnings) = app
        .settings
        .create_channel(&name.parse()?, change, &caller)
        .await?;
    Ok(Json(ChannelInfo {
        warnings,
        tried: app.upstreams.try_out(&channel.settings.upstreams).await,
        ..ChannelInfo::new(&channel, Usage::default(), &caller)
    }))
}

/// Change a channel's settings
#[utoipa::path(patch, path = "/channels/{name}", params(("name" = String, Path)), request_body = ChannelChange, responses((status = OK, body = ChannelInfo)))]
async fn change_channel(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Name(name): Name,
    Body(change): Body<ChannelChange>,
) -> Answer<Json<ChannelInfo>> {
    let has_upstreams = change.upstreams.is_some();
    let (channel, warnings) = app
        .settings
        .change_channel(&name.parse()?, change, &caller)
        .await?;
    let usage = app.reports.usage(&channel).await?;
    Ok(Json(ChannelInfo {
        warnings,
        tried: if has_upstreams {
            app.upstreams.try_out(&channel.settings.upstreams).await
        } else {
            Vec::new()
        },
        ..ChannelInfo::new(&channel, usage, &caller)
    }))
}

/// Delete an empty channel
#[utoipa::path(delete, path = "/channels/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_channel(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Name(name): Name,
) -> Answer<StatusCode> {
    app.catalog.delete_channel(&name.parse()?, &caller).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The journal, newest first
#[utoipa::path(get, path = "/log", params(LogQuery), responses((status = OK, body = Vec<Event>)))]
async fn log(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<LogQuery>,
) -> Answer<Json<Vec<Event>>> {
    Ok(Json(app.reports.journal(&query, &caller).await?))
}

/// The journal with one item for one action, newest first
#[utoipa::path(get, path = "/activity", params(LogQuery), responses((status = OK, body = Vec<Activity>)))]
async fn activity(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<LogQuery>,
) -> Answer<Json<Vec<Activity>>> {
    Ok(Json(app.reports.activity(&query, &caller).await?))
}

/// Files that are waiting, refused or lately published in the drop folder and watched folders
#[utoipa::path(get, path = "/drops", responses((status = OK, body = Vec<DropInfo>)))]
async fn drops(Known(caller): Known, State(app): State<SharedApp>) -> Answer<Json<Vec<DropInfo>>> {
    Ok(Json(app.reports.drops(&caller).await?))
}
