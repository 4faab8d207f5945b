//! The web pages. They call the same services as the API, so they pass the same checks.

mod advice;
mod form;
mod once;
mod pages;
mod parts;
mod visit;

use axum::Router;
use axum::response::{IntoResponse, Redirect};
use axum::routing::{any, get, post};
use http::{HeaderValue, Uri, header};

use model::refusal::Refusal;

use serving::{Response, SharedApp};

use self::pages::{
    activity, browse, channel, confirm, fleet, login, manage, project, removed, session, sign_on,
    usage,
};
use self::visit::Visit;

pub use pages::download::{LINKED_FROM_A_PAGE, send_to_sign_in};
pub use visit::visitor;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn router(app: SharedApp) -> Router<SharedApp> {
    let asset = |content_type: &'static str, body: &'static str| {
        get(move || async move {
            (
                [
                    (header::CONTENT_TYPE, content_type),
                    (header::CACHE_CONTROL, "max-age=600"),
                ],
                body,
            )
        })
    };
    let managed = || get(manage::show).post(manage::submit);
    Router::new()
        .route("/", get(browse::home))
        .route("/ui/", get(browse::home))
        .route("/ui/+sign-in", get(session::ask).post(session::sign_in))
        .route("/ui/+sign-out", post(session::sign_out))
        .route("/ui/+login", get(login::ask).post(login::approve))
        .route(
            "/ui/+account",
            get(manage::account::show).post(manage::account::submit),
        )
        .route("/ui/+activity", get(activity::events))
        .route("/ui/+drops", get(activity::drops))
        .route("/ui/+fleet", get(fleet::page).post(fleet::check))
        .route("/ui/+setup", get(browse::setup))
        .route("/ui/+usage", get(usage::page))
        .route("/ui/+tokens", managed())
        .route("/ui/+channels", managed())
        .route("/ui/+users", managed())
        .route("/ui/+groups", managed())
        .route("/ui/+publishers", managed())
        .route("/ui/+hooks", managed())
        .route("/ui/+confirm", get(confirm::ask).post(confirm::carry_out))
        .route("/ui/{channel}/", get(browse::channel))
        .route(
            "/ui/{channel}/+history",
            get(channel::history).post(channel::make_snapshot),
        )
        .route("/ui/{channel}/+removed", get(removed::page))
        .route("/ui/{channel}/+upstreams", get(channel::upstreams))
        .route("/ui/{channel}/+settings", managed())
        .route("/ui/{channel}/{project}/", get(project::page))
        // It covers the routes above it.
        .route_layer(axum::middleware::from_fn_with_state(
            app,
            visit::show_in_background,
        ))
        .route("/_/sso/start", get(sign_on::start))
        .route("/_/sso/callback", get(sign_on::callback))
        .route(
            "/ui/+style.css",
            asset(
                "text/css; charset=utf-8",
                include_str!("../../../templates/style.css"),
            ),
        )
        .route(
            "/ui/+script.js",
            asset(
                "text/javascript",
                include_str!("../../../templates/script.js"),
            ),
        )
        .route(
            "/ui/+icon.svg",
            asset("image/svg+xml", include_str!("../../../templates/icon.svg")),
        )
        .route("/ui", get(add_slash))
        .route("/ui/{channel}", get(add_slash))
        .route("/ui/{channel}/{project}", get(add_slash))
        .fallback(any(async |visit: Visit| {
            visit.refuse(&Refusal::absent("There is no such page."))
        }))
        .layer(axum::middleware::map_response(protect))
}

async fn add_slash(uri: Uri) -> Response {
    let query = uri
        .query()
        .map(|query| format!("?{query}"))
        .unwrap_or_default();
    Redirect::permanent(&format!(
        "./{}/{query}",
        uri.path().rsplit('/').next().unwrap_or_default()
    ))
    .into_response()
}

async fn protect(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}
