//! A GET or HEAD of one of the index's own routes.

use axum::response::IntoResponse;
use http::request::Parts;
use http::{StatusCode, header};

use model::access::Caller;
use model::refusal::{Refusal, Result};
use services::app::App;
use services::metrics::RouteKind;
use wheel::packaging::text::quote;

use super::download::Download;
use super::pages;
use model::simple::route::{Resource, Route};
use serving::Response;
use serving::connection::Connection;

pub struct Read<'a> {
    pub app: &'a App,
    /// Without the prefix of the public URL.
    pub path: &'a str,
    pub head: &'a Parts,
    pub caller: &'a Caller,
    pub connection: &'a Connection,
}

impl Read<'_> {
    /// Sets `kind` once it is known whether a page or a file is wanted.
    pub async fn answer(self, kind: &mut RouteKind) -> Result<Response> {
        let Self {
            app,
            path,
            head,
            caller,
            connection,
        } = self;
        let nothing = || {
            Refusal::absent(format!(
                "Nothing is at {}. An index URL is /CHANNEL/simple/, or a view such as /CHANNEL/cu128/simple/.",
                quote(path)
            ))
        };
        let Route {
            scope,
            resource,
            base,
        } = Route::parse(path).ok_or_else(nothing)?;
        let is_download = matches!(
            resource,
            Resource::File { .. }
                | Resource::UpstreamFile { .. }
                | Resource::ProxiedFile(_)
                | Resource::Package { .. }
        );
        if is_download {
            *kind = RouteKind::Download;
        }
        let reading = app.index.open(scope, caller).await?;
        let download = Download {
            app,
            head,
            connection,
            reading: &reading,
        };
        match resource {
            Resource::Page(kind) => {
                pages::answer(app, head, connection, &reading, kind, base).await
            }
            Resource::Redirect(location) => Ok(redirect(&location, head)),
            Resource::File { hash, name } => download.hosted(&hash, &name).await,
            Resource::UpstreamFile { key, name } => Box::pin(download.upstream(&key, &name)).await,
            Resource::ProxiedFile(address) => Box::pin(download.by_address(&address)).await,
            Resource::Package { name } => Box::pin(download.by_name(&name)).await,
            Resource::UnknownView(message) => Err(Refusal::absent(message)),
            Resource::Nothing => Err(nothing()),
        }
    }
}

pub fn redirect(location: &str, head: &Parts) -> Response {
    let location = head
        .uri
        .query()
        .map_or(location.to_owned(), |query| format!("{location}?{query}"));
    (
        StatusCode::MOVED_PERMANENTLY,
        [(header::LOCATION, location)],
    )
        .into_response()
}
