//! Wheelyard: a private Python package index that understands wheel matrices.

mod blobs;
mod config;
mod crash;
mod db;
mod metrics;
mod model;
mod packaging;
mod random;
mod simple;
#[cfg(test)]
mod testing;
