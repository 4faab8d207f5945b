//! What this machine has: GPUs, a driver and torch.

mod hardware;
mod program;
mod torch;

pub use hardware::Hardware;
pub use torch::{InstalledTorch, find_torch};
