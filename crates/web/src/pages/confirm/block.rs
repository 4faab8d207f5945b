//! Blocking a release, and lifting a block.

use model::access::Role;
use model::api::NewBlocks;
use model::refusal::Result;
use model::release::selector::Selector;
use wheel::packaging::text::count;

use super::question::{Done, Question};
use crate::visit::{Fields, Visit};

fn is_lifting(fields: &Fields) -> bool {
    fields.get("action") == "unblock"
}

/// An admin of everything blocks on the whole server, and any other in the channel that they came from.
fn channel_of<'a>(visit: &Visit, fields: &'a Fields) -> Option<&'a str> {
    Some(fields.get("channel")).filter(|_| !visit.caller.is_admin_of_everything())
}

pub fn ask(visit: &Visit) -> Result<Question> {
    visit.caller.need_role(Role::Admin)?;
    let requirement: Selector = visit.query.get("select").parse()?;
    let place = channel_of(visit, &visit.query).unwrap_or("every channel");
    let (verb, effect) = if is_lifting(&visit.query) {
        (
            "Unblock",
            "Installers get these files again, unless another block or rule hides them.".to_owned(),
        )
    } else {
        let effect = format!(
            "In {place}, its files leave the pages and their downloads stop at once, also for lock files and snapshots. \
             Nothing is deleted, and machines that have installed it keep it. The block can be lifted."
        );
        ("Block", effect)
    };
    Ok(Question {
        title: format!("{verb} {requirement}?"),
        effect,
        plan: verb.to_owned(),
        button: Some(format!("{verb} {requirement}")),
        is_dangerous: true,
        takes_reason: !is_lifting(&visit.query),
        ..Question::default()
    })
}

pub async fn carry_out(visit: &Visit, form: &Fields) -> Result<Done> {
    visit.caller.need_role(Role::Admin)?;
    let catalog = &visit.app.catalog;
    let requirement: Selector = form.get("select").parse()?;
    if is_lifting(form) {
        catalog.remove_blocks(&requirement, &visit.caller).await?;
        return Ok(Done::for_good(format!(
            "Lifted the block of {requirement}."
        )));
    }
    let channel = channel_of(visit, form);
    let request = NewBlocks {
        requirements: vec![requirement.clone()],
        channels: Vec::from_iter(channel.map(str::parse).transpose()?),
        reason: form.given("reason").map(str::to_owned),
    };
    let added = catalog.add_blocks(&request, &visit.caller).await?;
    let actors = added.fetched.iter().map(|file| file.actor.to_string());
    let fetchers = std::collections::BTreeSet::from_iter(actors).len();
    Ok(Done::for_good(format!(
        "Blocked {requirement} in {}. On record as having fetched it: {}{}.",
        channel.unwrap_or("every channel"),
        if added.is_cut_off { "at least " } else { "" },
        count(fetchers, "credential")
    )))
}
