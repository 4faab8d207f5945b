//! The rules of the index as pure functions, and the types that the API speaks.

pub mod access;
pub mod advice;
pub mod api;
pub mod channel;
pub mod fleet;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod glob;
pub mod hash;
pub mod history;
pub mod journal;
pub mod lockfile;
pub mod object_key;
pub mod random;
pub mod range;
pub mod refusal;
pub mod release;
pub mod simple;
pub mod size;
pub mod time;
pub mod upstream;
