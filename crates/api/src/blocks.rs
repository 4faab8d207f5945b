//! Blocks.

use axum::Json;
use axum::extract::State;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use model::access::Role;
use model::api::{AddedBlocks, BlockQuery, NewBlocks};
use model::upstream::block::Block;

use super::extract::{Body, Known, Params};
use super::problem::Answer;
use serving::SharedApp;

pub fn routes() -> OpenApiRouter<SharedApp> {
    OpenApiRouter::new().routes(routes!(list_blocks, add_blocks, remove_blocks))
}

/// The blocks that hold in the caller's channels
#[utoipa::path(get, path = "/blocks", responses((status = OK, body = Vec<Block>)))]
async fn list_blocks(
    Known(caller): Known,
    State(app): State<SharedApp>,
) -> Answer<Json<Vec<Block>>> {
    Ok(Json(app.catalog.blocks(&caller).await?))
}

/// Block files, and say who has fetched them
#[utoipa::path(post, path = "/blocks", request_body = NewBlocks, responses((status = OK, body = AddedBlocks)))]
async fn add_blocks(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(request): Body<NewBlocks>,
) -> Answer<Json<AddedBlocks>> {
    caller.need_role(Role::Admin)?;
    // The answer must name the downloads of the last few seconds too.
    app.index.save_downloads().await?;
    Ok(Json(app.catalog.add_blocks(&request, &caller).await?))
}

/// Remove the blocks with a requirement
#[utoipa::path(delete, path = "/blocks", params(BlockQuery), responses((status = OK, body = Vec<Block>)))]
async fn remove_blocks(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Params(query): Params<BlockQuery>,
) -> Answer<Json<Vec<Block>>> {
    Ok(Json(
        app.catalog
            .remove_blocks(&query.requirement, &caller)
            .await?,
    ))
}
