//! A project's files: what is known of each, which of them a command means, and what a page does with them.

pub mod binaries;
pub mod candidate;
pub mod choice;
pub mod entry;
pub mod expect;
pub mod link;
pub mod matrix;
pub mod pasted;
pub mod policy;
pub mod promotion;
pub mod relayed;
pub mod selector;
pub mod torch;
pub mod variants;
