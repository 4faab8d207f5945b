//! The commands that talk to a server, or need none.

mod commands;
mod connection;
mod gpus;
mod grant;
mod locks;
mod machine;
mod manifest;
mod terminal;
mod torch;
mod wheels;

pub use commands::Command;
pub use connection::api::Failure;
pub use terminal::output;
