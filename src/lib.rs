//! Wheelyard: a private Python package index that understands wheel matrices.
//!
//! The product is the `wheelyard` command. This library holds its entry point, the server, and the server's three faces.

mod api;
mod cli;
mod http;
mod pypi;
mod server;
mod web;

pub use cli::run;
