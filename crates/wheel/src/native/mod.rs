//! What a wheel's binaries say: which machines, runtimes and GPUs they are for. Nothing is run, and no I/O is done here.

mod amd;
mod descriptions;
mod elf;
pub mod environment;
mod gpu;
mod library;
mod linkage;
mod links;
mod loader;
mod macho;
mod mismatch;
mod nvidia;
mod pe;
mod runtime;
mod source;
mod summary;
mod symbols;
mod table;
#[cfg(test)]
mod tests;
mod torch;
mod variants;
mod verdict;
mod weighing;
mod wheel;

pub use descriptions::TORCH;
pub use gpu::{Gpu, Gpus, InvalidGpu, Vendor};
pub use library::{Arch, Dotted, Kernels, Library};
pub use linkage::{TorchExports, TorchNeeds, vendor_of_torch};
pub use mismatch::{Kind as MismatchKind, Mismatch};
pub use runtime::Runtimes;
pub use summary::Summary;
pub use symbols::{Demangler, Fingerprint, Symbols};
pub use table::TABLE;
pub use variants::{NoVariant, variant_of};
pub use verdict::{Judgement, Verdict};
pub use wheel::read_library;
pub use wheel::{Contents, MEMORY_TO_READ, read_wheel};

/// Raise it when a wheel would read differently, or be judged differently by its name. Every wheel is then read again.
pub const READER_VERSION: i64 = 3;
