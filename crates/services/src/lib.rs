//! All that the server does, whichever face asks for it. Each service checks the rights of its caller.

pub mod app;
pub mod auth;
pub mod catalog;
pub mod dropfolder;
pub mod fleet;
pub mod hooks;
pub mod index;
pub mod inspector;
pub mod jobs;
pub mod maintenance;
pub mod metrics;
pub mod remote;
pub mod reports;
pub mod setup;
pub mod upstream;
pub mod vitals;
