//! The list of channels for admins, and one channel's settings.

use std::num::NonZeroU32;

use model::access::Role;
use model::advice::Advice;
use model::api::{ChannelChange, ChannelInfo};
use model::channel::{Channel, MAIN};
use model::refusal::{Refusal, Result};
use model::time::Period;
use model::upstream::Upstream;
use services::setup::{Agreement, Saved};
use wheel::native::Gpu;
use wheel::packaging::text::count;

use super::grant::{COMMA_OR_SPACE, channel_names};
use super::listing::{Listing, Row};
use crate::web::form::{Checked, Field, Form, Mistake};
use crate::web::visit::{Fields, Visit};

const ABOUT: &str = "Each channel is an index of its own, such as nightly or stable.";
const LINES: &[char] = &['\n'];
const READERS: [(&str, &str); 2] = [
    ("false", "Only those with a credential"),
    ("true", "Anyone"),
];
const CONFLICTS: [(&str, &str); 3] = [
    ("reject", "Refuse it"),
    ("skip", "Keep the first"),
    ("replace", "Take the new one"),
];
const MISMATCHES: [(&str, &str); 2] =
    [("warn", "List it, with a warning"), ("reject", "Refuse it")];
const HISTORY: [(&str, &str); 4] = [
    ("", "The server's grace period"),
    ("30d", "30 days"),
    ("90d", "90 days"),
    ("365d", "1 year"),
];
const COOLDOWNS: [(&str, &str); 5] = [
    ("", "No wait"),
    ("1d", "1 day"),
    ("3d", "3 days"),
    ("7d", "7 days"),
    ("14d", "14 days"),
];
const KEEPING: [(&str, &str); 2] = [
    ("false", "While there is room"),
    ("true", "For good, and in backups"),
];
const CLAIMS: [(&str, &str); 2] = [
    ("false", "In every channel"),
    ("true", "Only here, and where this is included"),
];

pub async fn list(visit: &Visit) -> Result<Listing> {
    visit.caller.need_role(Role::Admin)?;
    let mut channels = visit.app.index.channels(&visit.caller).await?;
    channels.retain(|channel| visit.may_configure(channel.name.as_str()));
    let row = |ChannelInfo {
                   name,
                   settings,
                   usage,
                   ..
               }| Row {
        tag: format!(
            "{}, {}",
            count(usage.files as usize, "file"),
            visit.size(&usage.bytes)
        ),
        text: settings.describe().join(" · "),
        actions: vec![("Settings", format!("{}ui/{name}/+settings", visit.root))],
        name: name.to_string(),
    };
    let fields = vec![
        Field::text("name", "Name"),
        Field::one_of("public", "Who may install", &READERS),
    ];
    Ok(Listing::new(
        "Channels",
        ABOUT,
        channels.into_iter().map(row).collect(),
        Form::new("New channel", "Create channel", fields),
    ))
}

pub async fn create(visit: &Visit, form: &Fields) -> Checked<String> {
    visit.caller.need_role(Role::Admin)?;
    let change = ChannelChange {
        public: Some(form.get("public") == "true"),
        ..ChannelChange::default()
    };
    let (channel, _) = visit
        .app
        .settings
        .create_channel(&form.parsed("name")?, change, &visit.caller)
        .await?;
    Ok(format!(
        "Created the channel {}. Its settings have its retention, gates and upstreams.",
        channel.name
    ))
}

fn settings_form(visit: &Visit, channel: &Channel) -> Form {
    let now = &channel.settings;
    let mut others = channel_names(visit);
    others.retain(|other| other != channel.name.as_str());
    let fields = vec![
        Field::one_of("public", "Who may install", &READERS).with([now.public]),
        Field::some_of("include", "Include: also list the files of").offering(&others).with(&now.include),
        Field::one_of("on-conflict", "Other bytes under a name that is taken", &CONFLICTS).with([now.on_conflict]),
        Field::one_of("on-mismatch", "A wheel whose binaries contradict its name", &MISMATCHES).with([now.on_mismatch]),
        Field::input("number", "keep-last", "Keep last: builds of each kind")
            .hint("Older ones are pruned within the hour. With this and the next empty, nothing is pruned.")
            .with(now.keep_last),
        Field::input("number", "keep-days", "Keep days: every build this young").with(now.keep_days),
        Field::agreement("agreed", "Retention: it prunes files that are there today"),
        Field::one_of("keep-history", "Removed files can be restored for", &HISTORY).with(now.keep_history),
        Field::some_of("only-from", "Only from: take promotions from these, and no uploads")
            .offering(&others)
            .with(&now.only_from),
        Field::lines("gates", "Gate: builds that a release must have")
            .hint("One on each line, as kern=cu126,cu128:cp311,cp312")
            .with(&now.gates),
        Field::some_of("gate-gpus", "Gate: GPUs that every build must run on")
            .hint("A build is not held to another vendor's GPU, or to one that its CUDA cannot target.")
            .offering(Gpu::common())
            .with(&now.gate_gpus),
        Field::lines("upstreams", "Upstreams")
            .hint("One index URL on each line, asked in this order. Leave **** and its #number as they are to keep a secret.")
            .with(now.upstreams.iter().map(Upstream::for_form)),
        Field::one_of("cooldown", "Cooldown: an upstream's new file waits for", &COOLDOWNS).with(now.cooldown),
        Field::lines("block", "Block from upstreams").hint("One on each line, as litellm==1.82.7").with(&now.block),
        Field::lines("allow", "Allow in spite of the block and the cooldown").hint("Only a rule with == also passes a record of malware.").with(&now.allow),
        Field::lines("reserve", "Reserve: names never to ask upstreams for").hint("As acme-*").with(&now.reserve),
        Field::lines("merge", "Merge: names of ours to ask upstreams for too").with(&now.merge),
        Field::one_of("keep-upstream", "Keep upstreams' files", &KEEPING).with([now.keep_upstream]),
        Field::one_of("no-claim", "A name published here bars upstreams", &CLAIMS).with([now.no_claim]),
];
    Form::for_change("Change", fields)
}

pub async fn settings(visit: &Visit) -> Result<Listing> {
    visit.caller.need_to_configure(&visit.segment(1))?;
    let channel = visit.open().await?.channel;
    let name = channel.name.as_str();
    let row = Row {
        name: name.to_owned(),
        tag: String::new(),
        text: channel.settings.redacted().describe().join(" · "),
        actions: Vec::from_iter((name != MAIN).then(|| {
            (
                "Delete channel",
                visit.confirm_link("delete-channel", "", name),
            )
        })),
    };
    let form = settings_form(visit, &channel);
    Ok(Listing {
        title: "Settings",
        about: "",
        sections: vec![("Today", vec![row])],
        form,
        channel: Some(channel),
    })
}

fn number(form: &Fields, name: &'static str) -> Checked<Option<u32>> {
    let parsed = form.given(name).map(str::parse::<NonZeroU32>).transpose();
    let refusal = Refusal::invalid("Give a whole number from 1 up, or leave it empty.");
    Ok(parsed
        .map_err(|_| Mistake {
            field: name,
            refusal,
        })?
        .map(NonZeroU32::get))
}

fn period(form: &Fields, name: &'static str) -> Checked<Option<Period>> {
    let parsed = form.given(name).map(str::parse).transpose();
    parsed.map_err(|_| Mistake {
        field: name,
        refusal: Refusal::invalid("Choose one of these."),
    })
}

pub async fn save_settings(visit: &Visit, form: &Fields) -> Checked<String> {
    visit.caller.need_to_configure(&visit.segment(1))?;
    let channel = visit.open().await?.channel;
    let form = &settings_form(visit, &channel).with_edits(form)?;
    let lines = form
        .get("upstreams")
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty());
    let upstreams = lines.map(|line| Upstream::from_form(line, &channel.settings.upstreams));
    let upstreams = upstreams
        .collect::<Result<_>>()
        .map_err(Mistake::in_field("upstreams"))?;
    let is_set = |name| Some(form.get(name) == "true");
    let change = ChannelChange {
        public: is_set("public"),
        on_conflict: Some(form.choice("on-conflict")?),
        on_mismatch: Some(form.choice("on-mismatch")?),
        keep_last: Some(number(form, "keep-last")?),
        keep_days: Some(number(form, "keep-days")?),
        include: Some(in_old_order(
            form.list("include", LINES)?,
            &channel.settings.include,
        )),
        upstreams: Some(upstreams),
        reserve: Some(form.list("reserve", COMMA_OR_SPACE)?),
        merge: Some(form.list("merge", COMMA_OR_SPACE)?),
        keep_history: Some(period(form, "keep-history")?),
        only_from: Some(form.list("only-from", LINES)?),
        gates: Some(form.list("gates", LINES)?),
        gate_gpus: Some(form.list("gate-gpus", LINES)?),
        cooldown: Some(period(form, "cooldown")?),
        block: Some(form.list("block", LINES)?),
        allow: Some(form.list("allow", LINES)?),
        keep_upstream: is_set("keep-upstream"),
        no_claim: is_set("no-claim"),
    };

    let blame = |refusal: Refusal| match refusal.advice() {
        Some(&Advice::ChangeSetting(field)) => Mistake { field, refusal },
        _ => refusal.into(),
    };
    let agreement = Agreement {
        based_on: &channel.settings,
        prunes: form.given("agreed"),
    };
    let saved = visit
        .app
        .settings
        .change_channel_as_agreed(&channel.name, change, agreement, &visit.caller)
        .await;
    match saved.map_err(blame)? {
        Saved::Done {
            channel,
            mut warnings,
        } => {
            let settings = channel.settings.redacted().describe().join(", ");
            warnings.insert(0, "Saved.".to_owned());
            warnings.push(format!("{} is now: {settings}.", channel.name));
            Ok(warnings.join(" "))
        }
        Saved::NeedsAgreement(due) => {
            let why = format!(
                "Nothing is saved yet: that would prune {} within the hour.",
                count(due.files, "file")
            );
            Err(Mistake {
                field: "agreed",
                refusal: Refusal::invalid(why).advising(Advice::Agree { plan: due.plan }),
            })
        }
    }
}

/// Included channels win a filename in their order, which ticking boxes must not change.
fn in_old_order<T: PartialEq>(mut ticked: Vec<T>, old: &[T]) -> Vec<T> {
    ticked.sort_by_key(|item| {
        old.iter()
            .position(|other| other == item)
            .unwrap_or(usize::MAX)
    });
    ticked
}
