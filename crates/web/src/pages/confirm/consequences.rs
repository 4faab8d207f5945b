//! What the visitor may not expect of removing a credential or a channel.

use model::access::actor::Actor;
use model::api::EnvironmentQuery;
use model::glob::Glob;
use model::refusal::Result;

use crate::visit::Visit;

const SIGNED_OUT: &str =
    "You are signed in with it. You will be signed out, and need another way in.";

/// `word` names the action, and `name` what it removes.
pub async fn of(visit: &Visit, word: &str, name: &str) -> Result<Vec<String>> {
    let me = visit.caller.identity()?;
    match word {
        "revoke" if me.token.as_deref() == Some(name) => Ok(vec![SIGNED_OUT.to_owned()]),
        "remove-user" => of_removing_user(visit, name).await,
        "remove-group" if visit.is_in_group(name).await? => Ok(vec![
            "You are in this group. You lose its rights too, and may not be able to add it again."
                .to_owned(),
        ]),
        "delete-channel" => of_deleting_channel(visit, name).await,
        _ => Ok(Vec::new()),
    }
}

async fn of_removing_user(visit: &Visit, name: &str) -> Result<Vec<String>> {
    let auth = &visit.app.auth;
    let mut warnings = Vec::new();
    if visit.caller.identity()?.user() == Some(name) {
        warnings.push(SIGNED_OUT.to_owned());
    }
    if auth.user(name, &visit.caller).await?.signed_in_at.is_some() {
        let warning = "They come through single sign-on, and can sign in again for as long as the provider gives them a group. Remove them there too.";
        warnings.push(warning.to_owned());
    }
    for token in auth.tokens(&visit.caller).await? {
        if token.owner.is_none() && token.created_by == Actor::User(name.to_owned()) {
            warnings.push(format!(
                "They made the token {} for a service. It goes on working.",
                token.name
            ));
        }
    }
    Ok(warnings)
}

/// What names the channel, as far as the visitor may see.
async fn of_deleting_channel(visit: &Visit, name: &str) -> Result<Vec<String>> {
    let app = &visit.app;
    let caller = &visit.caller;
    let mut warnings = Vec::new();
    for other in app.index.all_channels().readable_by(caller) {
        if other
            .settings
            .only_from
            .iter()
            .any(|source| source.as_str() == name)
        {
            warnings.push(format!(
                "{} takes promotions from it, and will get no more from there.",
                other.name
            ));
        }
    }
    for saved in app
        .fleet
        .environments(&EnvironmentQuery { with: None }, caller)
        .await?
    {
        if saved.channel.channel.as_str() == name {
            warnings.push(format!(
                "The saved environment {} is deleted with it.",
                saved.name
            ));
        }
    }

    let mut naming = Vec::new();
    let mut note = |kind: &str, own_name: &str, channels: &[Glob]| {
        if channels
            .iter()
            .any(|glob| glob.literal().as_deref() == Some(name))
        {
            naming.push(format!("the {kind} {own_name}"));
        }
    };
    for token in app.auth.tokens(caller).await? {
        note("token", &token.name, &token.grant.channels);
    }
    for user in app.auth.users(caller).await? {
        note(
            "user",
            &user.name,
            user.grant.as_ref().map_or(&[], |grant| &grant.channels),
        );
    }
    for group in app.auth.groups(caller).await? {
        note("group", &group.name, &group.grant.channels);
    }
    for publisher in app.auth.publishers(caller).await? {
        note("publisher", &publisher.name, &publisher.grant.channels);
    }
    if caller.is_admin_of_everything() {
        for hook in app.hooks.list(caller).await? {
            note("hook", &hook.name, &hook.channels);
        }
    }
    if !naming.is_empty() {
        warnings.push(format!(
            "These name it, and will apply to any new channel of that name: {}.",
            naming.join(", ")
        ));
    }
    Ok(warnings)
}
