//! Routes for load balancers and monitoring.

use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Router};
use http::header;

use serving::peer::Sender;
use serving::{Response, SharedApp, error};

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

/// Whether this replica can serve reads, for a load balancer. An outage of the bucket or the database is the same
/// for every replica, and while they can still serve some reads, taking them all out would only make it worse.
async fn ready_for_reads(State(app): State<SharedApp>) -> Response {
    app.need_current_state().await.map_or_else(
        |refusal| error::plain(&refusal),
        |()| "OK\n".into_response(),
    )
}

async fn metrics(State(app): State<SharedApp>, Extension(sender): Extension<Sender>) -> Response {
    if !app.config.open_metrics
        && let Err(refusal) = sender.caller.identity()
    {
        return error::plain(&refusal);
    }
    let vitals = app.vitals.registry(&sender.caller).await;
    let text = app.metrics.render_with(&vitals);
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(header::CONTENT_TYPE, content_type)], text).into_response()
}
