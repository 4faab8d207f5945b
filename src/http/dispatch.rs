//! The way in for every request. The index's own routes are answered here, and the rest by axum.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::response::IntoResponse;
use http::request::Parts;
use http::{HeaderValue, Method, Request, StatusCode, header};
use tower::ServiceExt;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::CompressionLayer;

use super::inbound::Drained;
use super::peer::{self, Site};
use super::route::{Resource, Route, upload_scope};
use super::sendfile::Handover;
use super::{Response, SharedApp, api, download, error, oidc, ops, pages, ui, upload};
use crate::metrics::RouteKind;
use crate::model::access::{Caller, Role};
use crate::model::refusal::{Refusal, Result};
use crate::packaging::text::quote;

pub struct Connection {
    pub from: IpAddr,
    pub is_tls: bool,
    pub handover: Option<Arc<Handover>>,
}

/// What axum's handlers know of a request's sender.
#[derive(Clone)]
pub struct Sender {
    pub caller: Caller,
    pub address: IpAddr,
    pub site: Site,
}

pub struct Dispatcher {
    pub app: SharedApp,
    router: Router,
}

impl Dispatcher {
    pub fn new(app: SharedApp) -> Self {
        let router = Router::new()
            .merge(api::router())
            .merge(oidc::router())
            .merge(ops::router())
            .merge(ui::router())
            .layer(CompressionLayer::new())
            .layer(CatchPanicLayer::new())
            .with_state(app.clone());
        Self { app, router }
    }

    pub async fn answer(&self, request: Request<hyper::body::Incoming>, connection: &Connection) -> Response {
        let (config, (head, body)) = (&self.app.config, request.into_parts());
        let body = Drained::wrap(body, &head.headers, config);
        let address = peer::address(config, connection, &head.headers);
        let logged = config.access_log.then(|| (head.method.clone(), head.uri.path().to_owned(), Instant::now()));
        let mut kind = RouteKind::Other;
        let response = match self.route(head, body, connection, address, &mut kind).await {
            Ok(response) => response,
            Err(refusal) if kind == RouteKind::Api => refusal.into_response(),
            Err(refusal) => error::plain(&refusal),
        };
        let status = response.status().as_u16();
        self.app.metrics.count_request(kind, status);
        if let Some((method, path, started)) = logged {
            tracing::info!(%method, path, status, from = %address, ms = started.elapsed().as_millis() as u64, "request");
        }
        response
    }

    async fn route(
        &self,
        mut head: Parts,
        body: Body,
        connection: &Connection,
        address: IpAddr,
        kind: &mut RouteKind,
    ) -> Result<Response> {
        let (app, is_read) = (&*self.app, matches!(head.method, Method::GET | Method::HEAD));
        let prefix = app.config.public_url.as_ref().map_or("", |url| url.prefix());
        let path = match head.uri.path().strip_prefix(prefix) {
            Some("") if is_read => {
                return Ok(redirect(&format!(".{}/", &prefix[prefix.rfind('/').unwrap_or(0)..]), &head));
            }
            Some(rest) if rest.is_empty() || rest.starts_with('/') => rest,
            _ => head.uri.path(),
        };
        *kind = match path.split('/').nth(1).unwrap_or_default() {
            "api" => RouteKind::Api,
            "ui" => RouteKind::Web,
            "" if is_read => RouteKind::Web,
            "_" | "health" | "ready" | "metrics" => RouteKind::Other,
            _ if is_read => RouteKind::Page,
            _ => RouteKind::Upload,
        };
        let site = || Site::of(&app.config, connection, &head.headers);
        if !is_read && site().is_cross_site(&head.headers) {
            return Err(Refusal::forbidden("Another site's page sent this request. Use this server's own pages."));
        }
        let mut caller = Caller::default();
        if *kind != RouteKind::Other || path == "/metrics" {
            if *kind != RouteKind::Other {
                app.store.db.need_fresher_than(app.config.times.max_stale)?;
            }
            caller = app
                .auth
                .authenticate(head.headers.get(header::AUTHORIZATION).map(HeaderValue::as_bytes), address)
                .await?;
        }
        match *kind {
            RouteKind::Page => self.read(path, &head, &caller, connection, kind).await,
            RouteKind::Upload if head.method != Method::POST => Ok((
                [(header::ALLOW, "GET, HEAD, POST")],
                error::plain(&error::wrong_method("GET to install, or POST to upload")),
            )
                .into_response()),
            RouteKind::Upload => {
                let Some(scope) = upload_scope(path) else {
                    caller.identity()?;
                    return Err(Refusal::absent(format!(
                        "{} takes no uploads. Use /CHANNEL/, or a view such as /CHANNEL/cu128/.",
                        quote(path)
                    )));
                };
                Box::pin(upload::answer(app, scope, &caller, &head, body)).await
            }
            _ => {
                let sender = Sender { caller, address, site: site() };
                let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
                head.uri = format!("{path}{query}")
                    .parse()
                    .map_err(|_| Refusal::invalid("The address has no path. Begin it with a slash."))?;
                head.extensions.insert(sender);
                let Ok(response) = Box::pin(self.router.clone().oneshot(Request::from_parts(head, body))).await;
                Ok(response)
            }
        }
    }

    async fn read(
        &self,
        path: &str,
        head: &Parts,
        caller: &Caller,
        connection: &Connection,
        kind: &mut RouteKind,
    ) -> Result<Response> {
        let nothing = || {
            Refusal::absent(format!(
                "Nothing is at {}. An index URL is /CHANNEL/simple/, or a view such as /CHANNEL/cu128/simple/.",
                quote(path)
            ))
        };
        let (app, route) = (&*self.app, Route::parse(path).ok_or_else(nothing)?);
        if !matches!(route.resource, Resource::Page(_) | Resource::Redirect(_) | Resource::Nothing) {
            *kind = RouteKind::Download;
        }
        let channel = app.store.db.channel(route.scope.channel.as_str(), caller, Role::Read).await?;
        let download = download::Download { app, head, connection, channel: &channel };
        match &route.resource {
            Resource::Page(kind) => pages::answer(app, path, head, connection, &channel, &route, kind).await,
            Resource::Redirect(location) => Ok(redirect(location, head)),
            Resource::File { hash, name } => download.hosted(path, hash, name).await,
            Resource::UpstreamFile { key, name } => Box::pin(download.upstream(key, name)).await,
            Resource::Package { name } => Box::pin(download.by_name(&route.scope.view, name)).await,
            Resource::Nothing => Err(nothing()),
        }
    }
}

fn redirect(location: &str, head: &Parts) -> Response {
    let location = head.uri.query().map_or(location.to_owned(), |query| format!("{location}?{query}"));
    (StatusCode::MOVED_PERMANENTLY, [(header::LOCATION, location)]).into_response()
}
