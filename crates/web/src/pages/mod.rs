//! The pages, each with the handlers of its routes.

pub mod activity;
pub mod browse;
pub mod channel;
pub mod confirm;
pub mod download;
pub mod fetched_project;
pub mod fleet;
pub mod interrupted;
pub mod login;
pub mod manage;
pub mod project;
pub mod removed;
pub mod session;
pub mod sign_on;
pub mod usage;
