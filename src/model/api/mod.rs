//! The JSON of the management API, shared by the server and the commands.

mod admin;
mod files;

pub use admin::*;
pub use files::*;

/// An error, as RFC 9457 has it.
#[derive(Debug, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    pub detail: String,
}
