//! The HTTP server.

mod accept;
mod api;
mod dispatch;
mod download;
mod error;
mod file_body;
mod form;
mod inbound;
mod oidc;
mod ops;
mod pages;
mod peer;
pub mod range;
pub mod route;
mod sendfile;
mod socket;
mod tls;
mod ui;
mod upload;

pub use accept::Server;

type Response = axum::response::Response;
type SharedApp = std::sync::Arc<crate::app::App>;
