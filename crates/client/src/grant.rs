//! The flags that say what a credential may do.

use model::access::{Grant, Role};
use model::api::ChannelInfo;
use model::glob::Glob;

use crate::connection::api::Api;
use crate::terminal::output::say;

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

impl GrantArgs {
    pub async fn checked(self, api: &Api) -> Grant {
        warn_of_unknown(&self.channel, api).await;
        Grant {
            role: self.role,
            channels: self.channel,
            projects: self.project,
        }
    }
}

/// Warns of a channel that may be misspelt. It is no error, since the channel may be made later.
pub async fn warn_of_unknown(globs: &[Glob], api: &Api) {
    if !globs.is_empty()
        && let Ok(channels) = api.get::<Vec<ChannelInfo>>("channels", &()).await
    {
        for glob in globs.iter().filter(|glob| {
            !channels
                .iter()
                .any(|known| glob.matches(known.name.as_str()))
        }) {
            say(format!("warning: No channel matches {glob} yet."));
        }
    }
}
