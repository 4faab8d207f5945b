//! The flags that name GPUs.

use wheel::native::Gpu;

#[derive(clap::Args)]
pub struct GpuFlags {
    /// Fail unless the wheels run on these GPUs: products such as h100, or targets such as sm90 and gfx942
    #[arg(long = "gpu", value_name = "NAME,...", value_delimiter = ',')]
    pub gpus: Vec<Gpu>,
    /// Pass only yes for each --gpu, and so neither jit, partly nor unknown. Without --gpu, only a mismatch fails
    #[arg(long)]
    pub strict: bool,
}
