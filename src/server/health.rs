//! Routes for load balancers and monitoring.

use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Router};
use http::header;

use crate::http::peer::Sender;
use crate::http::{Response, SharedApp, error};

pub fn router() -> Router<SharedApp> {
    Router::new()
        .route("/health", get(async || "OK\n"))
        .route("/ready", get(ready))
        .route("/ready/reads", get(ready_for_reads))
        .route("/metrics", get(metrics))
}

async fn ready(State(app): State<SharedApp>) -> Response {
    app.check_ready().await.map_or_else(
        |refusal| error::plain(&refusal),
        |()| "OK\n".into_response(),
    )
}

/// For a load balancer. An outage of the bucket or the database is the same for every replica, and while they can
/// still serve some reads, taking them all out would only make it worse.
async fn ready_for_reads(State(app): State<SharedApp>) -> Response {
    app.need_current_state().await.map_or_else(
        |refusal| error::plain(&refusal),
        |()| "OK\n".into_response(),
    )
}

async fn metrics(State(app): State<SharedApp>, Extension(sender): Extension<Sender>) -> Response {
    match sender.caller.identity() {
        Err(refusal) if !app.config.open_metrics => error::plain(&refusal),
        _ => (
            [(
                header::CONTENT_TYPE,
                "application/openmetrics-text; version=1.0.0; charset=utf-8",
            )],
            app.metrics
                .render_with(&app.vitals.registry(&sender.caller).await),
        )
            .into_response(),
    }
}
