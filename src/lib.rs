//! Wheelyard: a private Python package index that understands wheel matrices.

mod app;
mod http;
mod auth;
mod blobs;
mod catalog;
mod config;
mod crash;
mod db;
mod dropfolder;
mod index;
mod jobs;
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
