//! What the pages are made of.

pub mod about;
pub mod charts;
pub mod commands;
pub mod gpus;
pub mod grid;
pub mod installers;
pub mod picker;
pub mod snippets;
