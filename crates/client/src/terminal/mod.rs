//! Talking to whoever runs the command.

pub mod output;
pub mod password;
pub mod tally;
