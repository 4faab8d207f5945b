//! Talking to a server.

pub mod api;
pub mod credential;
pub mod download;
pub mod identity;
pub mod page;
pub mod remote;
pub mod retry;
pub mod saved_login;
pub mod send;
