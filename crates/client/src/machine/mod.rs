//! What this machine has: GPUs, a driver, Python and torch.

mod flags;
mod hardware;
mod program;
mod software;
mod torch;

pub use flags::MachineFlags;
pub use hardware::Hardware;
pub use software::find_python;
pub use torch::{InstalledTorch, find_torch};
