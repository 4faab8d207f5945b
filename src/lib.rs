//! Wheelyard: a private Python package index that understands wheel matrices.

mod app;
mod auth;
mod dropfolder;
mod index;
mod jobs;
mod upstream;
mod store;
mod blobs;
mod catalog;
mod config;
mod crash;
mod db;
mod metrics;
mod model;
mod outbound;
mod packaging;
mod random;
mod simple;
#[cfg(test)]
mod testing;
