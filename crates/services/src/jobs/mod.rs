//! Work that no request asks for.

mod routine;
mod supervisor;

pub use routine::Jobs;
pub use supervisor::Supervisor;
