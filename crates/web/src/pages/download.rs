//! A file that is linked from one of our pages is fetched with the sign-in, and never opens the browser's password box.

use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, header};

use model::refusal::{Cause, Refusal, Result};

use crate::visit::query_of;
use serving::Response;
use serving::headers::text;
use serving::peer::Site;

/// The query of such a link.
pub const LINKED_FROM_A_PAGE: &str = "from=page";

/// Sends a browser that lacks a credential to sign in. An installer that is given the link does not ask for HTML,
/// and so still gets its challenge.
pub fn send_to_sign_in(
    refusal: Refusal,
    site: &Site,
    path: &str,
    headers: &HeaderMap,
) -> Result<Response> {
    if refusal.cause != Cause::Unauthenticated
        || !text(headers, header::ACCEPT).starts_with("text/html")
    {
        return Err(refusal);
    }
    let next = format!("ui/{}/", path.split('/').nth(1).unwrap_or_default());
    Ok(Redirect::to(&format!(
        "{}/ui/+sign-in{}",
        site.url(),
        query_of([("next", &*next)])
    ))
    .into_response())
}
