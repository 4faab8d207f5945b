//! Actions on one thing that has a name, none of which can be undone.

use model::access::Role;
use model::access::actor::Actor;
use model::advice::Advice;
use model::refusal::{Refusal, Result};
use wheel::packaging::text::count;

use super::question::{Done, Question};
use crate::web::visit::{Fields, Visit};

/// Each is its word in a link, what it does, that in the past, and its effect.
const ACTIONS: [(&str, &str, &str, &str); 8] = [
    (
        "revoke",
        "Revoke the token",
        "Revoked the token",
        "Whatever uses it stops working at once.",
    ),
    (
        "remove-user",
        "Remove the user",
        "Removed the user",
        "Their sign-ins and personal tokens end at once.",
    ),
    (
        "remove-group",
        "Remove the group",
        "Removed the group",
        "Its members lose its rights at once.",
    ),
    (
        "remove-publisher",
        "Remove the publisher",
        "Removed the publisher",
        "Its jobs can no longer publish.",
    ),
    (
        "remove-hook",
        "Remove the hook",
        "Removed the hook",
        "The deliveries that wait for it are dropped.",
    ),
    (
        "test-hook",
        "Test the hook",
        "A test message was taken by the hook",
        "One message is sent to it now.",
    ),
    (
        "delete-channel",
        "Delete the channel",
        "Deleted the channel",
        "Its removed files can no longer be restored.",
    ),
    (
        "delete-snapshot",
        "Delete the snapshot",
        "Deleted the snapshot",
        "Its URL stops working, and files that only it keeps are freed.",
    ),
];

fn action(fields: &Fields) -> Result<(&'static str, &'static str, &'static str, &'static str)> {
    let known = ACTIONS
        .into_iter()
        .find(|(word, ..)| *word == fields.get("action"));
    known.ok_or_else(|| Refusal::absent("There is no such action. Start from a project's page."))
}

pub async fn ask(visit: &Visit) -> Result<Question> {
    let ((word, verb, _, effect), name) = (action(&visit.query)?, visit.query.get("select"));
    visit.caller.need_role(match word {
        "revoke" => Role::Read,
        "delete-snapshot" => Role::Maintain,
        _ => Role::Admin,
    })?;
    let (me, mut warnings) = (visit.caller.identity()?, Vec::new());
    if (word == "revoke" && me.token.as_deref() == Some(name))
        || (word == "remove-user" && me.user() == Some(name))
    {
        warnings.push(
            "You are signed in with it. You will be signed out, and need another way in."
                .to_owned(),
        );
    }
    if word == "remove-user" {
        let tokens = visit.app.auth.tokens(&visit.caller).await?.into_iter();
        let made = tokens.filter(|token| {
            token.owner.is_none() && token.created_by == Actor::User(name.to_owned())
        });
        warnings.extend(made.map(|token| {
            format!(
                "They made the token {} for a service. It goes on working.",
                token.name
            )
        }));
    }
    if word == "delete-channel" {
        let channels = visit.app.index.channels(&visit.caller).await?;
        if let Some(channel) = channels
            .iter()
            .find(|channel| channel.name.as_str() == name && channel.usage.files > 0)
        {
            let message = format!(
                "{name} still lists {}.",
                count(channel.usage.files as usize, "file")
            );
            return Err(Refusal::invalid(message).advising(Advice::EmptyChannel));
        }
    }
    let is_dangerous = word != "test-hook";
    Ok(Question {
        title: format!("{verb} {name}?"),
        effect: format!(
            "{effect}{}",
            if is_dangerous {
                " This cannot be undone."
            } else {
                ""
            }
        ),
        warnings,
        plan: word.to_owned(),
        button: Some(verb.to_owned()),
        is_dangerous,
        ..Question::default()
    })
}

pub async fn carry_out(visit: &Visit, form: &Fields) -> Result<Done> {
    let ((word, _, done, _), name, app, caller) =
        (action(form)?, form.get("select"), &visit.app, &visit.caller);
    match word {
        "revoke" => app.auth.revoke_token(name, caller).await,
        "remove-user" => app.auth.remove_user(name, caller).await,
        "remove-group" => app.auth.remove_group(name, caller).await,
        "remove-publisher" => app.auth.remove_publisher(name, caller).await,
        "remove-hook" => app.hooks.remove(name, caller).await,
        "test-hook" => app.hooks.test(name, caller).await,
        "delete-channel" => app.catalog.delete_channel(&name.parse()?, caller).await,
        _ => {
            app.catalog
                .delete_snapshot(&form.get("channel").parse()?, &name.parse()?, caller)
                .await
        }
    }?;
    let next = (word == "delete-channel").then(|| "ui/+channels".to_owned());
    Ok(Done {
        next,
        ..Done::for_good(format!("{done} {name}."))
    })
}
