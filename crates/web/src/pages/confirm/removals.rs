//! Actions on one thing that has a name, none of which can be undone.

use model::access::Role;
use model::advice::Advice;
use model::channel::all::Channels;
use model::refusal::{Refusal, Result};
use wheel::packaging::text::count;

use super::consequences;
use super::question::{Done, Question};
use crate::visit::{Fields, Visit};

struct Action {
    /// What names it in a link.
    word: &'static str,
    verb: &'static str,
    /// The verb in the past tense.
    done: &'static str,
    effect: &'static str,
}

const ACTIONS: [Action; 9] = [
    Action {
        word: "end-sign-in",
        verb: "End the sign-in",
        done: "Ended the sign-in",
        effect: "That browser must sign in again.",
    },
    Action {
        word: "revoke",
        verb: "Revoke the token",
        done: "Revoked the token",
        effect: "Whatever uses it stops working at once.",
    },
    Action {
        word: "remove-user",
        verb: "Remove the user",
        done: "Removed the user",
        effect: "Their sign-ins and personal tokens end at once.",
    },
    Action {
        word: "remove-group",
        verb: "Remove the group",
        done: "Removed the group",
        effect: "Its members lose its rights at once.",
    },
    Action {
        word: "remove-publisher",
        verb: "Remove the publisher",
        done: "Removed the publisher",
        effect: "Its jobs and pods lose their rights at once, and the tokens that they were given end.",
    },
    Action {
        word: "remove-hook",
        verb: "Remove the hook",
        done: "Removed the hook",
        effect: "The deliveries that wait for it are dropped.",
    },
    Action {
        word: "test-hook",
        verb: "Test the hook",
        done: "A test message was taken by the hook",
        effect: "One message is sent to it now.",
    },
    Action {
        word: "delete-channel",
        verb: "Delete the channel",
        done: "Deleted the channel",
        effect: "Its removed files can no longer be restored.",
    },
    Action {
        word: "delete-snapshot",
        verb: "Delete the snapshot",
        done: "Deleted the snapshot",
        effect: "Its URL stops working, and files that only it keeps are freed.",
    },
];

fn action(fields: &Fields) -> Result<Action> {
    let known = ACTIONS
        .into_iter()
        .find(|action| action.word == fields.get("action"));
    known.ok_or_else(|| Refusal::absent("There is no such action. Start from a project's page."))
}

/// A sentence's start, with the name of what it is about. A sign-in has only a hash.
fn naming(start: &str, word: &str, name: &str) -> String {
    if word == "end-sign-in" {
        return start.to_owned();
    }
    format!("{start} {name}")
}

async fn need_deletable_channel(visit: &Visit, name: &str) -> Result<()> {
    let channels = visit.app.reports.channels(&visit.caller).await?;
    let channel = channels
        .iter()
        .find(|channel| channel.name.as_str() == name);
    let files = channel.map_or(0, |channel| channel.usage.files as usize);
    if files > 0 {
        let message = format!("{name} still lists {}.", count(files, "file"));
        return Err(Refusal::invalid(message).advising(Advice::EmptyChannel));
    }
    let mut without_it = Channels::clone(&visit.app.index.all_channels());
    without_it.remove(name);
    without_it.check_includers_of(&name.parse()?, &visit.caller)
}

pub async fn ask(visit: &Visit) -> Result<Question> {
    let Action {
        word, verb, effect, ..
    } = action(&visit.query)?;
    let name = visit.query.get("select");
    visit.caller.need_role(match word {
        "revoke" | "end-sign-in" => Role::Read,
        "delete-snapshot" => Role::Maintain,
        _ => Role::Admin,
    })?;
    let warnings = consequences::of(visit, word, name).await?;
    if word == "delete-channel" {
        need_deletable_channel(visit, name).await?;
    }
    let is_dangerous = word != "test-hook";
    let mut effect = effect.to_owned();
    if is_dangerous {
        effect.push_str(" This cannot be undone.");
    }
    Ok(Question {
        title: format!("{}?", naming(verb, word, name)),
        effect,
        warnings,
        plan: word.to_owned(),
        button: Some(verb.to_owned()),
        is_dangerous,
        ..Question::default()
    })
}

pub async fn carry_out(visit: &Visit, form: &Fields) -> Result<Done> {
    let Action { word, done, .. } = action(form)?;
    let name = form.get("select");
    let app = &visit.app;
    let caller = &visit.caller;
    match word {
        "end-sign-in" => app.auth.end_sign_in(name, caller).await,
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
        ..Done::for_good(format!("{}.", naming(done, word, name)))
    })
}
