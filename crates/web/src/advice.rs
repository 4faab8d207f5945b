//! Advice in the words of the web pages, which have no flags.

use model::advice::Advice;

pub fn advise(advice: &Advice) -> String {
    match advice {
        Advice::UseRole(role) => format!("Sign in as someone who has the role {role}."),
        Advice::CoverChannel => "Sign in as someone who may use it.".into(),
        Advice::CoverProject => "Sign in as someone who may change it.".into(),
        Advice::CoverAllProjects => "Sign in as someone who may change every project.".into(),
        Advice::CoverEverything => "Sign in as an admin of every channel.".into(),
        Advice::StayWithinOwnLimits => "Name channels and projects that lie inside them.".into(),
        Advice::UseLastingToken => {
            "Sign in with a password, or with a token that does not expire.".into()
        }
        Advice::ExpireSooner => "Let it last for a shorter time.".into(),
        Advice::CreateChannel => "The home page lists the channels.".into(),
        Advice::ListFiles => "The channel's page shows what is there.".into(),
        Advice::ListTokens => "The Tokens page shows them.".into(),
        Advice::NameView { .. } => {
            "Act on its whole release, from the top of the project's page.".into()
        }
        Advice::NewVersionOrSkip
        | Advice::NewVersionOrOtherPolicy
        | Advice::NewVersionOrPurge { .. }
        | Advice::PurgeAndPublishAgain => advice.for_senders(),
        Advice::Undelete { channel, .. } => {
            format!("Restore it under Removed, on the page of {channel}.")
        }
        Advice::ChangeSetting(_) => "Choose other channels.".into(),
        Advice::ClearSetting(_) => "Leave it empty to clear it.".into(),
        Advice::AskForGroup | Advice::Agree { .. } | Advice::SaveAgain { .. } => {
            advice.for_commands()
        }
        Advice::ChangeChannel(_) => "Choose another name, or open its settings.".into(),
        Advice::EmptyChannel => "Delete its releases first.".into(),
        Advice::DeleteSnapshot => "Delete that under History first.".into(),
        Advice::ChangeUser => "Choose another name, or change them from the list.".into(),
        Advice::ChangeGroups => "Change those under Groups.".into(),
        Advice::AddClaims(claims) => format!("Add {}.", claims.join(" and ")),
        Advice::List(kind) => format!("Choose a {kind} from the list."),
    }
}
