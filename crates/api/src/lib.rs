//! The management API. Each route is a thin call into a service, which makes the access checks.

mod blocks;
mod channels;
mod credentials;
mod extract;
mod files;
mod fleet;
mod history;
mod hooks;
mod people;
mod problem;
mod report;
mod setup;
mod transfer;
mod upstreams;
mod usage;

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::routing::{any, get};
use axum::{Extension, Json, Router};
use http::{HeaderValue, header};
use tower_http::set_header::SetResponseHeaderLayer;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;

use model::api::Problem;
use model::refusal::Refusal;

use self::problem::{Answer, Refused};
use serving::answer::answer_in_background;
use serving::peer::Sender;
use serving::{Response, SharedApp, error};

#[derive(OpenApi)]
#[openapi(info(title = "Wheelyard", description = "The management API."), servers((url = "../..")), components(schemas(Problem)))]
struct Document;

/// The routes, and their OpenAPI description.
fn parts() -> (Router<SharedApp>, utoipa::openapi::OpenApi) {
    let routes = channels::routes()
        .merge(blocks::routes())
        .merge(credentials::routes())
        .merge(files::routes())
        .merge(fleet::routes())
        .merge(history::routes())
        .merge(hooks::routes())
        .merge(people::routes())
        .merge(setup::routes())
        .merge(usage::routes())
        .merge(transfer::routes())
        .merge(upstreams::routes());
    OpenApiRouter::with_openapi(Document::openapi())
        .nest("/api/v1", routes)
        .split_for_parts()
}

pub fn router(app: SharedApp) -> Router<SharedApp> {
    let no_such_route = async || {
        Refused(Refusal::absent(
            "The API has no such route. /api/v1/openapi.json lists them.",
        ))
    };
    let wrong_method = async || Refused(error::wrong_method("one that /api/v1/openapi.json lists"));
    let (routes, _) = parts();
    routes
        .route("/api/v1/openapi.json", get(async || Json(document())))
        .route("/api/{*rest}", any(no_such_route))
        .method_not_allowed_fallback(wrong_method)
        .layer(from_fn_with_state(app, read_in_background))
        .layer(SetResponseHeaderLayer::overriding(
            header::CACHE_CONTROL,
            HeaderValue::from_static("no-store"),
        ))
}

/// Answers each request that only reads in the background, since the answer may be large.
async fn read_in_background(
    State(app): State<SharedApp>,
    Extension(sender): Extension<Sender>,
    request: Request,
    next: Next,
) -> Answer<Response> {
    if !request.method().is_safe() {
        return Ok(next.run(request).await);
    }
    Ok(answer_in_background(&app, &app.budget.reports, sender, next.run(request)).await?)
}

/// The OpenAPI document, with what holds for every route added to it.
fn document() -> utoipa::openapi::OpenApi {
    let (_, mut document) = parts();
    document.info.license = None;
    for (name, scheme) in [
        ("token", HttpAuthScheme::Bearer),
        ("password", HttpAuthScheme::Basic),
    ] {
        document
            .components
            .get_or_insert_default()
            .add_security_scheme(name, SecurityScheme::Http(Http::new(scheme)));
        document
            .security
            .get_or_insert_default()
            .push(SecurityRequirement::new(name, [""; 0]));
    }
    let content = ContentBuilder::new()
        .schema(Some(Ref::from_schema_name("Problem")))
        .build();
    let problem = ResponseBuilder::new()
        .description("A refusal")
        .content("application/problem+json", content)
        .build();
    for path in document.paths.paths.values_mut() {
        let operations = [
            &mut path.get,
            &mut path.post,
            &mut path.put,
            &mut path.patch,
            &mut path.delete,
        ];
        for operation in operations.into_iter().flatten() {
            let responses = &mut operation.responses.responses;
            responses.insert("default".to_owned(), problem.clone().into());
        }
    }
    document
}
