//! Wheelyard: a private Python package index that understands wheel matrices.
//!
//! The product is the `wheelyard` command. This library holds its entry point, the server, and the face that installers see.

mod cli;
mod pypi;
mod server;

pub use cli::run;
