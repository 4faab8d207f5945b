//! The JSON of the management API, shared by the server and the commands.

mod admin;
mod binaries;
mod blocks;
mod credentials;
mod files;
mod fleet;
mod history;
mod journal;
mod reports;
mod torch;
mod transfer;
mod upstream;

pub use admin::*;
pub use binaries::*;
pub use blocks::*;
pub use credentials::*;
pub use files::*;
pub use fleet::*;
pub use history::*;
pub use journal::*;
pub use reports::*;
pub use torch::*;
pub use transfer::*;
pub use upstream::*;

/// An error, as RFC 9457 has it.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    pub detail: String,
    /// The answer needs wheels that are still being read, so the same request is worth sending again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
    /// The cells that a release lacks, as `VIEW:PYTHON[:PLATFORM]`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
}
