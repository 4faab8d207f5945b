//! Requests to upstreams: where they may go, how they fail, and which projects an upstream lists.

mod address;
mod client;
mod fault;
mod projects;

pub use address::Remote;
pub use client::{Asked, Client, retry_after};
pub use fault::Fault;
pub use projects::ProjectLists;
