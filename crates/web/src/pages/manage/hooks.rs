//! The page of hooks.

use model::api::HookInfo;
use model::journal::hook::{Hook, USUAL_ACTIONS};
use model::refusal::Result;

use super::grant::{channels_field, read_channels};
use super::listing::{Listing, Row, change_link, changed_row, removed_meanwhile};
use crate::form::{Field, Form, Mistake};
use crate::once::Outcome;
use crate::parts::snippets::Snippet;
use crate::visit::{Fields, Visit};

const ABOUT: &str = "A hook posts to a chat or a pipeline when something happens.";

/// What a hook sends, and when.
fn interest_fields(visit: &Visit, now: Option<&HookInfo>) -> Vec<Field> {
    vec![
        Field::one_of(
            "format",
            "Sends",
            &[("json", "Signed JSON"), ("slack", "A message for Slack")],
        )
        .with(now.map(|hook| hook.format)),
        Field::some_of("on", "Only on")
            .offering(USUAL_ACTIONS)
            .hint("Tick none for all of these.")
            .with(now.iter().flat_map(|hook| &hook.on)),
        channels_field(visit).with(now.iter().flat_map(|hook| &hook.channels)),
    ]
}

fn hook_form(visit: &Visit, hook: &HookInfo) -> Form {
    let mut fields = vec![Field::text("url", "URL").hint("Empty to keep it")];
    fields.extend(interest_fields(visit, Some(hook)));
    Form::for_change(format!("Change {}", hook.name), fields)
}

pub async fn list(visit: &Visit) -> Result<Listing> {
    let hooks = visit.app.hooks.list(&visit.caller).await?;
    let row = |hook: &HookInfo| Row {
        name: hook.name.clone(),
        tag: hook.interests(),
        text: format!(
            "{} · {} · {} waiting · {}",
            hook.url,
            hook.format,
            hook.waiting,
            hook.state()
        ),
        actions: vec![
            ("Test", visit.confirm_link("test-hook", "", &hook.name)),
            change_link(&hook.name),
            ("Remove", visit.confirm_link("remove-hook", "", &hook.name)),
        ],
    };
    let form = match hooks
        .iter()
        .find(|hook| hook.name == visit.query.get("change"))
    {
        Some(hook) => hook_form(visit, hook),
        None => {
            let mut fields = vec![Field::text("name", "Name"), Field::text("url", "URL")];
            fields.extend(interest_fields(visit, None));
            Form::new("New hook", "Add hook", fields)
        }
    };
    Ok(Listing::new(
        "Hooks",
        ABOUT,
        hooks.iter().map(row).collect(),
        form,
    ))
}

pub async fn save(visit: &Visit, form: &Fields) -> Outcome {
    visit.caller.need_admin_of_everything()?;
    let changed = changed_row(visit, form);
    let form = match changed {
        Some(name) => {
            let hooks = visit.app.hooks.list(&visit.caller).await?;
            let hook = hooks
                .iter()
                .find(|hook| hook.name == name)
                .ok_or_else(|| removed_meanwhile(name))?;
            &hook_form(visit, hook).with_edits(form)?
        }
        None => form,
    };
    let hook = Hook {
        name: changed.unwrap_or(form.get("name").trim()).to_owned(),
        url: form.get("url").trim().to_owned(),
        on: form.all("on").map(str::to_owned).collect(),
        channels: read_channels(visit, form, "channels")?,
        format: form.choice("format")?,
        secret: String::new(),
    };
    if changed.is_none() || !hook.url.is_empty() {
        hook.target().map_err(Mistake::in_field("url"))?;
    }
    if let Some(name) = changed {
        visit.app.hooks.change(hook, &visit.caller).await?;
        return Ok((format!("Changed the hook {name}."), Vec::new()));
    }
    let created = visit.app.hooks.add(hook, &visit.caller).await;
    let created = created.map_err(|refusal| Mistake::from(refusal).or_in("name"))?;
    Ok((
        format!("Added the hook {}.", created.info.name),
        vec![Snippet {
            label: "Signing secret",
            text: created.secret,
        }],
    ))
}
