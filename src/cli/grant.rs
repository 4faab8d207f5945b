//! The flags that say what a credential may do.

use crate::model::access::{Grant, Role};
use crate::model::glob::Glob;

#[derive(clap::Args)]
pub struct GrantArgs {
    /// What it may do
    #[arg(long)]
    role: Role,
    /// Limit it to these channels. May be repeated
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    channel: Vec<Glob>,
    /// Limit what it writes to these projects. May be repeated
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    project: Vec<Glob>,
}

impl From<GrantArgs> for Grant {
    fn from(args: GrantArgs) -> Self {
        Self { role: args.role, channels: args.channel, projects: args.project }
    }
}
