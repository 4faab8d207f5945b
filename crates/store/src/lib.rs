//! The database and the storage, with the settings and the memory budget that they work under.

pub mod blobs;
pub mod budget;
pub mod config;
pub mod db;
mod paired;

pub use paired::{INSTANCE, RESTORING, Store, holds_data};
