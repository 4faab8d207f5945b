//! Refusals as the management API gives them, with advice for the command line.

use axum::response::IntoResponse;

use crate::http::{Response, error};
use crate::model::refusal::Refusal;

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        error::problem(&self, self.to_string())
    }
}
