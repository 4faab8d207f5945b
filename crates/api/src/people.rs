//! Groups, and logging in.

use axum::extract::State;
use axum::{Extension, Json};
use http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use model::api::{CreatedToken, Group, LoginClaim, LoginWays, Whoami};

use super::extract::{Anyone, Body, Known, Name};
use super::problem::Answer;
use serving::SharedApp;
use serving::peer::Sender;

pub fn routes() -> OpenApiRouter<SharedApp> {
    OpenApiRouter::new()
        .routes(routes!(list_groups, set_group))
        .routes(routes!(remove_group))
        .routes(routes!(whoami))
        .routes(routes!(login_ways, claim_login))
}

/// The groups that the caller may manage
#[utoipa::path(get, path = "/groups", responses((status = OK, body = Vec<Group>)))]
async fn list_groups(
    Known(caller): Known,
    State(app): State<SharedApp>,
) -> Answer<Json<Vec<Group>>> {
    Ok(Json(app.auth.groups(&caller).await?))
}

/// Give a group its rights
#[utoipa::path(post, path = "/groups", request_body = Group, responses((status = OK, body = Group)))]
async fn set_group(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Body(group): Body<Group>,
) -> Answer<Json<Group>> {
    app.auth.set_group(&group, &caller).await?;
    Ok(Json(group))
}

/// Take a group's rights away
#[utoipa::path(delete, path = "/groups/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn remove_group(
    Known(caller): Known,
    State(app): State<SharedApp>,
    Name(name): Name,
) -> Answer<StatusCode> {
    app.auth.remove_group(&name, &caller).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Who the caller is, and what it may do
#[utoipa::path(get, path = "/whoami", responses((status = OK, body = Whoami)))]
async fn whoami(Known(caller): Known, State(app): State<SharedApp>) -> Answer<Json<Whoami>> {
    Ok(Json(app.auth.whoami(&caller)?))
}

/// How people log in here
#[utoipa::path(get, path = "/login", responses((status = OK, body = LoginWays)))]
async fn login_ways(
    Extension(sender): Extension<Sender>,
    State(app): State<SharedApp>,
) -> Json<LoginWays> {
    Json(LoginWays {
        single_sign_on: app.auth.provider.is_some(),
        page: format!("{}/ui/+login", sender.site.url()),
    })
}

/// Collect a personal token. It is null until someone has approved the secret's code in a browser
#[utoipa::path(post, path = "/login", request_body = LoginClaim, responses((status = OK, body = Option<CreatedToken>)))]
async fn claim_login(
    _: Anyone,
    State(app): State<SharedApp>,
    Body(claim): Body<LoginClaim>,
) -> Answer<Json<Option<CreatedToken>>> {
    Ok(Json(app.auth.claim_login(claim).await?))
}
