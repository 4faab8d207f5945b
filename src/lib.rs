//! Wheelyard: a private Python package index that understands wheel matrices.
//!
//! The product is the `wheelyard` command. This library only holds its entry point.

mod app;
mod auth;
mod blobs;
mod catalog;
mod cli;
mod config;
mod crash;
mod db;
mod dropfolder;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod http;
mod index;
mod jobs;
mod maintenance;
mod metrics;
mod model;
mod outbound;
mod packaging;
mod random;
mod simple;
mod store;
#[cfg(test)]
mod testing;
mod upstream;

pub use cli::run;
