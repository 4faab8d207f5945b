//! The way in for every request. The index's own routes are answered here, and the rest by axum.

use std::net::IpAddr;

use axum::Router;
use axum::body::Body;
use axum::response::IntoResponse;
use http::request::Parts;
use http::{HeaderValue, Method, Request, Uri, header};
use tower::ServiceExt;
use tower_http::catch_panic::CatchPanicLayer;

use model::access::Caller;
use model::refusal::{Cause, Refusal, Result};
use model::simple::accept::allows_gzip;
use services::metrics::RouteKind;

use super::{access_log, health};
use crate::pypi;
use serving::answer::pack;
use serving::connection::Connection;
use serving::headers::text;
use serving::inbound::Drained;
use serving::peer::{Sender, Site};
use serving::{Response, SharedApp, error, peer};

pub struct Dispatcher {
    pub app: SharedApp,
    router: Router,
}

impl Dispatcher {
    pub fn new(app: SharedApp) -> Self {
        let router = Router::new()
            .merge(api::router(app.clone()))
            .merge(pypi::router())
            .merge(health::router())
            .merge(web::router(app.clone()))
            .layer(CatchPanicLayer::new())
            .with_state(app.clone());
        Self { app, router }
    }

    pub async fn answer(
        &self,
        request: Request<hyper::body::Incoming>,
        connection: &Connection,
    ) -> Response {
        let config = &self.app.config;
        let (head, body) = request.into_parts();
        connection.backlog.clear();
        let body = Drained::wrap(body, &head.headers, config, &connection.backlog);
        let address = peer::address(config, connection, &head.headers);
        let line = config
            .access_log
            .then(|| access_log::Line::begin(&head, address));
        let accept = head.headers.get(header::ACCEPT).cloned();
        let mut kind = RouteKind::Other;
        let mut caller = Caller::default();
        let response = match self
            .route(head, body, connection, address, &mut kind, &mut caller)
            .await
        {
            Ok(response) => response,
            Err(refusal) if kind == RouteKind::Api => error::problem(&refusal, refusal.to_string()),
            Err(refusal) => pypi::refuse(&refusal, accept.as_ref()),
        };
        self.app
            .metrics
            .count_request(kind, response.status().as_u16());
        match line {
            Some(line) => line.attach(response, &caller),
            None => response,
        }
    }

    /// Sets `kind` and `caller` as soon as they are known.
    async fn route(
        &self,
        mut head: Parts,
        body: Body,
        connection: &Connection,
        address: IpAddr,
        kind: &mut RouteKind,
        caller: &mut Caller,
    ) -> Result<Response> {
        let app = &*self.app;
        let is_read = matches!(head.method, Method::GET | Method::HEAD);
        let prefix = self.prefix();
        let Some(path) = path_below(prefix, head.uri.path(), is_read) else {
            return Ok(add_slash(prefix, &head));
        };
        *kind = kind_of(path, is_read);
        if !is_read {
            self.refuse_cross_site(&head, connection)?;
        }
        // Monitoring goes on through an outage.
        if *kind != RouteKind::Other {
            app.need_current_state().await?;
        }
        if *kind != RouteKind::Other || path == "/metrics" {
            match app.auth.authenticate(authorization(&head), address).await {
                Ok(known) => *caller = known,
                // A public channel needs no credential, and so does not mind a bad one.
                Err(refusal)
                    if refusal.cause == Cause::Unauthenticated && *kind == RouteKind::Page =>
                {
                    let answer =
                        Box::pin(self.read(path, &head, caller, connection).answer(kind)).await;
                    return answer.map_err(|own| {
                        if own.cause == Cause::Unauthenticated {
                            refusal
                        } else {
                            own
                        }
                    });
                }
                Err(refusal) => return Err(refusal),
            }
        }
        match *kind {
            RouteKind::Page if head.uri.query() == Some(web::LINKED_FROM_A_PAGE) => {
                Box::pin(self.download_from_page(path, &head, connection, kind, caller)).await
            }
            RouteKind::Page => {
                self.read(path, &head, caller, connection)
                    .answer(kind)
                    .await
            }
            RouteKind::Upload if head.method != Method::POST => Ok(wrong_method()),
            RouteKind::Upload => Box::pin(pypi::upload(app, path, caller, &head, body)).await,
            _ => {
                let sender = self.sender(&head, caller, address, connection);
                head.uri = uri_of(path, head.uri.query())?;
                head.extensions.insert(sender.clone());
                let Ok(response) =
                    Box::pin(self.router.clone().oneshot(Request::from_parts(head, body))).await;
                Box::pin(pack(app, &sender, response)).await
            }
        }
    }

    /// The path of the public URL, such as `/whl`, or empty.
    fn prefix(&self) -> &str {
        self.app
            .config
            .public_url
            .as_ref()
            .map_or("", |url| url.prefix())
    }

    fn site(&self, head: &Parts, connection: &Connection) -> Site {
        Site::of(&self.app.config, connection, &head.headers)
    }

    fn refuse_cross_site(&self, head: &Parts, connection: &Connection) -> Result<()> {
        if self.site(head, connection).is_cross_site(&head.headers) {
            return Err(Refusal::forbidden(
                "Another site's page sent this request. Use this server's own pages.",
            ));
        }
        Ok(())
    }

    fn read<'a>(
        &'a self,
        path: &'a str,
        head: &'a Parts,
        caller: &'a Caller,
        connection: &'a Connection,
    ) -> pypi::Read<'a> {
        pypi::Read {
            app: &self.app,
            path,
            head,
            caller,
            connection,
        }
    }

    /// Answers a link on one of the web pages, whose visitor may be known by a cookie.
    async fn download_from_page(
        &self,
        path: &str,
        head: &Parts,
        connection: &Connection,
        kind: &mut RouteKind,
        caller: &mut Caller,
    ) -> Result<Response> {
        let download = async {
            *caller = web::visitor(&self.app, &head.headers, caller).await?;
            self.read(path, head, caller, connection).answer(kind).await
        };
        download.await.or_else(|refusal| {
            web::send_to_sign_in(refusal, &self.site(head, connection), path, &head.headers)
        })
    }

    /// What axum's handlers are told of who sent the request.
    fn sender(
        &self,
        head: &Parts,
        caller: &Caller,
        address: IpAddr,
        connection: &Connection,
    ) -> Sender {
        Sender {
            caller: caller.clone(),
            address,
            site: self.site(head, connection),
            connection: connection.clone(),
            takes_gzip: allows_gzip(text(&head.headers, header::ACCEPT_ENCODING)),
        }
    }
}

/// The path without the public URL's prefix, which a proxy may have cut already. A read of the bare prefix gives None,
/// since it is redirected.
fn path_below<'a>(prefix: &str, path: &'a str, is_read: bool) -> Option<&'a str> {
    // Comparing with an empty text costs a hundredth of a warm request.
    let below_prefix = if prefix.is_empty() {
        Some(path)
    } else {
        path.strip_prefix(prefix)
    };
    match below_prefix {
        Some("") if is_read => None,
        Some(rest) if rest.is_empty() || rest.starts_with('/') => Some(rest),
        _ => Some(path),
    }
}

fn authorization(head: &Parts) -> Option<&[u8]> {
    head.headers
        .get(header::AUTHORIZATION)
        .map(HeaderValue::as_bytes)
}

/// What a request is for, as far as the first segment of its path tells.
fn kind_of(path: &str, is_read: bool) -> RouteKind {
    match path.split(['/']).nth(1).unwrap_or_default() {
        "api" => RouteKind::Api,
        "ui" => RouteKind::Web,
        "" if is_read => RouteKind::Web,
        "_" | "health" | "ready" | "metrics" => RouteKind::Other,
        _ if is_read => RouteKind::Page,
        _ => RouteKind::Upload,
    }
}

/// The redirect from the public URL's prefix to the same with a slash, as from `/whl` to `/whl/`.
fn add_slash(prefix: &str, head: &Parts) -> Response {
    let last_segment = &prefix[prefix.rfind('/').unwrap_or(0)..];
    pypi::redirect(&format!(".{last_segment}/"), head)
}

fn wrong_method() -> Response {
    let refusal = error::wrong_method("GET to install, or POST to upload");
    ([(header::ALLOW, "GET, HEAD, POST")], error::plain(&refusal)).into_response()
}

fn uri_of(path: &str, query: Option<&str>) -> Result<Uri> {
    let uri = match query {
        Some(query) => format!("{path}?{query}"),
        None => path.to_owned(),
    };
    uri.parse()
        .map_err(|_| Refusal::invalid("The address has no path. Begin it with a slash."))
}
