//! Tokens, users and trusted publishers.

use axum::Extension;
use axum::Json;
use axum::extract::State;
use http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use model::api::{
    CreatedToken, ImportReport, NewPassword, NewToken, NewUser, Publisher, Rotation, TokenInfo,
    UserChange, UserImport, UserInfo,
};

use super::extract::{Body, Known, Name};
use super::problem::Answer;
use serving::SharedApp;
use serving::peer::Sender;

pub fn routes() -> OpenApiRouter<SharedApp> {
    OpenApiRouter::new()
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
        .routes(routes!(rotate_token))
        .routes(routes!(list_users, add_user))
        .routes(routes!(change_user, remove_user))
        .routes(routes!(set_password))
        .routes(routes!(import_users))
        .routes(routes!(list_publishers, add_publisher))
        .routes(routes!(remove_publisher))
}

/// The caller's own tokens, and those that it may manage
#[utoipa::path(get, path = "/tokens", responses((status = OK, body = Vec<TokenInfo>)))]
async fn list_tokens(
    Known(caller): Known,
    State(app): State<SharedApp>,
) -> Answer<Json<Vec<TokenInfo>>> {
    Ok(Json(app.auth.tokens(&caller).await?))
}

/// Create a token
#[utoipa::path(post, path = "/tokens", request_body = NewToken, responses((status = OK, body = CreatedToken)))]
async fn create_token(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(new): Body<NewToken>,
) -> Answer<Json<CreatedToken>> {
    Ok(Json(app.auth.create_token(new, &caller).await?))
}

/// Revoke a token
#[utoipa::path(delete, path = "/tokens/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn revoke_token(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Name(name): Name,
) -> Answer<StatusCode> {
    app.auth.revoke_token(&name, &caller).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Give a token a new secret
#[utoipa::path(post, path = "/tokens/{name}/rotate", params(("name" = String, Path)), request_body = Rotation, responses((status = OK, body = CreatedToken)))]
async fn rotate_token(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Name(name): Name,
    Body(rotation): Body<Rotation>,
) -> Answer<Json<CreatedToken>> {
    Ok(Json(app.auth.rotate_token(&name, rotation, &caller).await?))
}

/// The users that the caller may manage
#[utoipa::path(get, path = "/users", responses((status = OK, body = Vec<UserInfo>)))]
async fn list_users(
    Known(caller): Known,
    State(app): State<SharedApp>,
) -> Answer<Json<Vec<UserInfo>>> {
    Ok(Json(app.auth.users(&caller).await?))
}

/// Add a user
#[utoipa::path(post, path = "/users", request_body = NewUser, responses((status = OK, body = UserInfo)))]
async fn add_user(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(new): Body<NewUser>,
) -> Answer<Json<UserInfo>> {
    Ok(Json(app.auth.add_user(new, &caller).await?))
}

/// Change what a user may do
#[utoipa::path(patch, path = "/users/{name}", params(("name" = String, Path)), request_body = UserChange, responses((status = OK, body = UserInfo)))]
async fn change_user(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Name(name): Name,
    Body(change): Body<UserChange>,
) -> Answer<Json<UserInfo>> {
    Ok(Json(
        app.auth.change_user(&name, change, None, &caller).await?,
    ))
}

/// Remove a user, and their personal tokens
#[utoipa::path(delete, path = "/users/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn remove_user(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Name(name): Name,
) -> Answer<StatusCode> {
    app.auth.remove_user(&name, &caller).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Set a user's password
#[utoipa::path(put, path = "/users/{name}/password", params(("name" = String, Path)), request_body = NewPassword, responses((status = NO_CONTENT)))]
async fn set_password(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Name(name): Name,
    Extension(sender): Extension<Sender>,
    Body(new): Body<NewPassword>,
) -> Answer<StatusCode> {
    match new.old {
        Some(old) => {
            app.auth
                .change_own_password(&name, &old, &new.password, &caller, sender.address)
                .await?
        }
        None => app.auth.set_password(&name, new.password, &caller).await?,
    }
    Ok(StatusCode::NO_CONTENT)
}

/// The largest htpasswd file, with room for JSON's escapes.
const MAX_IMPORT_BYTES: u64 = 8 << 20;

/// Add the users of an htpasswd file
#[utoipa::path(post, path = "/htpasswd", request_body = UserImport, responses((status = OK, body = ImportReport)))]
async fn import_users(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(import): Body<UserImport, MAX_IMPORT_BYTES>,
) -> Answer<Json<ImportReport>> {
    Ok(Json(app.auth.import_users(&import, &caller).await?))
}

/// The trusted publishers that the caller may manage
#[utoipa::path(get, path = "/publishers", responses((status = OK, body = Vec<Publisher>)))]
async fn list_publishers(
    Known(caller): Known,
    State(app): State<SharedApp>,
) -> Answer<Json<Vec<Publisher>>> {
    Ok(Json(app.auth.publishers(&caller).await?))
}

/// Add a trusted publisher
#[utoipa::path(post, path = "/publishers", request_body = Publisher, responses((status = OK, body = Publisher)))]
async fn add_publisher(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(publisher): Body<Publisher>,
) -> Answer<Json<Publisher>> {
    app.auth.add_publisher(&publisher, &caller).await?;
    Ok(Json(publisher))
}

/// Remove a trusted publisher, and the tokens minted for it
#[utoipa::path(delete, path = "/publishers/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn remove_publisher(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Name(name): Name,
) -> Answer<StatusCode> {
    app.auth.remove_publisher(&name, &caller).await?;
    Ok(StatusCode::NO_CONTENT)
}
