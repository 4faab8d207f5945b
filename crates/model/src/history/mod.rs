//! Past moments, and going back to them.

pub mod diff;
pub mod not_kept;
pub mod past;
pub mod plan;
pub mod rollback;
pub mod since;
pub mod undo;
pub mod when;
