//! What the three faces share: who is asking, errors, and bodies in both directions.

pub mod answer;
pub mod connection;
pub mod error;
pub mod file_body;
pub mod headers;
pub mod inbound;
pub mod peer;
pub mod sendfile;
pub mod socket;
pub mod stage;

pub type Response = axum::response::Response;
pub type SharedApp = std::sync::Arc<services::app::App>;
