//! The record of every change, and the hooks that hear of it.

pub mod activity;
pub mod event;
pub mod hook;
pub mod reason;
