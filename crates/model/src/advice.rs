//! What someone can do about a refusal, where that depends on how they reach the server.

/// A piece of advice, as facts alone. The words for the command line are here, and the other faces have their own.
#[derive(Clone, Debug)]
pub enum Advice {
    UseRole(String),
    /// For someone from single sign-on.
    AskForGroup,
    CoverChannel,
    CoverProject,
    CoverAllProjects,
    CoverEverything,
    StayWithinOwnLimits,
    UseLastingToken,
    ExpireSooner,
    CreateChannel,
    ListFiles,
    ListTokens,
    NameView {
        example: String,
    },
    /// For a conflict whose sender may ask to keep the first file.
    NewVersionOrSkip,
    /// For a conflict whose sender may not.
    NewVersionOrOtherPolicy,
    NewVersionOrPurge {
        filename: String,
        channel: String,
    },
    Undelete {
        filename: String,
        channel: String,
    },
    PurgeAndPublishAgain,
    /// A channel's setting, named as its flag is.
    ChangeSetting(&'static str),
    ClearSetting(&'static str),
    ChangeChannel(String),
    EmptyChannel,
    DeleteSnapshot,
    ChangeUser,
    ChangeGroups,
    /// Each as `KEY=VALUE`.
    AddClaims(Vec<String>),
    /// Such as `user`.
    List(&'static str),
    /// For a form whose change needs a yes to this plan.
    Agree {
        plan: String,
    },
    /// For a form's field that someone else has changed. `now` stands for what it has today.
    SaveAgain {
        now: String,
    },
}

impl Advice {
    /// For someone who has sent a file without a command, and so has no flag to give.
    pub fn for_senders(&self) -> String {
        match self {
            Self::NewVersionOrSkip | Self::NewVersionOrOtherPolicy => {
                "Use a new version, or ask an admin to let the channel skip or replace such files."
                    .into()
            }
            Self::NewVersionOrPurge { .. } => {
                "Use a new version, or ask an admin to purge the deleted file.".into()
            }
            Self::PurgeAndPublishAgain => "Ask an admin to purge it, then publish it again.".into(),
            Self::Undelete { .. } => "Ask a maintainer to restore it.".into(),
            Self::CreateChannel => "Ask an admin to make that channel.".into(),
            _ => self.for_commands(),
        }
    }

    pub fn for_commands(&self) -> String {
        match self {
            Self::UseRole(role) => format!("Use a token or user made with --role {role}."),
            Self::ChangeSetting(flag) => format!("Change its --{flag}."),
            Self::ClearSetting(flag) => format!("Use --no-{flag} to clear it."),
            Self::AskForGroup => {
                "Ask an admin for a group that allows it, then sign in again.".into()
            }
            Self::ChangeChannel(name) => format!("Change it with 'wheelyard channel set {name}'."),
            Self::EmptyChannel => "Empty it with 'wheelyard delete' first.".into(),
            Self::DeleteSnapshot => "Delete that with 'wheelyard snapshot delete' first.".into(),
            Self::ChangeUser => "Use 'wheelyard user passwd', or remove them first.".into(),
            Self::ChangeGroups => "Change those with 'wheelyard group set'.".into(),
            Self::AddClaims(claims) => format!("Add --claim {}.", claims.join(" --claim ")),
            Self::List(kind) => format!("'wheelyard {kind} list' shows them."),
            Self::Agree { .. } => "Tick this box to agree, and save again.".into(),
            Self::SaveAgain { .. } => "Save again to put what is typed here in its place.".into(),
            Self::CoverChannel => "Use a token whose --channel covers it.".into(),
            Self::CoverProject => "Use a token whose --project covers it.".into(),
            Self::CoverAllProjects => "Use a token without --project.".into(),
            Self::CoverEverything => "Use an admin token without --channel and --project.".into(),
            Self::StayWithinOwnLimits => {
                "Give --channel and --project patterns that lie inside them.".into()
            }
            Self::UseLastingToken => "Use a token without --expires.".into(),
            Self::ExpireSooner => "Give a shorter --expires.".into(),
            Self::CreateChannel => "'wheelyard channel create' makes one.".into(),
            Self::ListFiles => "'wheelyard list' shows what is there.".into(),
            Self::ListTokens => "'wheelyard token list' shows them.".into(),
            Self::NameView { example } => format!("Name its view, as in --channel {example}."),
            Self::NewVersionOrSkip => {
                "Use a new version, or give --skip-existing to keep the first.".into()
            }
            Self::NewVersionOrOtherPolicy => {
                "Use a new version, or change the channel's --on-conflict.".into()
            }
            Self::NewVersionOrPurge { filename, channel } => format!(
                "Use a new version, or have an admin run 'wheelyard delete {filename} --channel {channel} --purge'."
            ),
            Self::Undelete { filename, channel } => {
                format!("Bring it back with 'wheelyard undelete {filename} --channel {channel}'.")
            }
            Self::PurgeAndPublishAgain => {
                "Have an admin run 'wheelyard delete --purge' on it, then publish it again.".into()
            }
        }
    }
}
