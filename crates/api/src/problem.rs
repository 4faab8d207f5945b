//! Refusals as the management API gives them, with advice for the command line.

use axum::response::IntoResponse;

use model::refusal::Refusal;

use serving::{Response, error};

/// What a route of the API gives.
pub type Answer<T> = Result<T, Refused>;

/// A refusal that can be sent as a response.
pub struct Refused(pub Refusal);

impl<E: Into<Refusal>> From<E> for Refused {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        error::problem(&self.0, self.0.to_string())
    }
}
