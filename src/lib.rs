//! Wheelyard: a private Python package index that understands wheel matrices.
//!
//! The product is the `wheelyard` command. This library only holds its entry point.

mod api;
mod app;
mod auth;
mod blobs;
mod budget;
mod catalog;
mod cli;
mod clock;
mod config;
mod crash;
mod db;
mod dropfolder;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod hooks;
mod http;
mod index;
mod inspector;
mod jobs;
mod lockfile;
mod maintenance;
mod metrics;
mod model;
mod native;
mod outbound;
mod packaging;
mod pypi;
mod random;
mod remote;
mod server;
mod setup;
mod simple;
mod store;
#[cfg(test)]
mod testing;
mod upstream;
mod vitals;
mod web;

pub use cli::run;
