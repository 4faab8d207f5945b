//! One channel's settings, in a form that is made from the table of settings.

use std::num::NonZeroU32;

use model::api::ChannelChange;
use model::channel::settings::{Control, SETTINGS, Setting, Subject};
use model::channel::{Channel, ChannelSettings, MAIN};
use model::refusal::Result;
use model::upstream::Upstream;
use services::setup::{Agreement, Saved};
use strum::IntoEnumIterator;
use wheel::native::Gpu;
use wheel::packaging::text::count;

use super::grant::{COMMA_OR_SPACE, channel_names};
use super::listing::{Listing, Row};
use crate::form::{Checked, Field, Form, Mistake};
use crate::visit::{Fields, Visit, query_of};

const LINES: &[char] = &['\n'];

pub async fn show(visit: &Visit) -> Result<Listing> {
    visit.caller.need_to_configure(&visit.segment(1))?;
    let channel = visit.open().await?.channel;
    let name = channel.name.as_str();
    let mut actions = Vec::new();
    if name != MAIN {
        actions.push((
            "Delete channel",
            visit.confirm_link("delete-channel", "", name),
        ));
    }
    let row = Row {
        name: name.to_owned(),
        tag: String::new(),
        text: channel.settings.describe().join(" · "),
        actions,
    };
    let form = settings_form(visit, &channel);
    Ok(Listing {
        title: "Settings",
        about: "",
        sections: vec![("Today", vec![row])],
        form,
        channel: Some(channel),
        parts: Subject::iter().map(part).collect(),
    })
}

fn part(subject: Subject) -> (String, String) {
    let name = subject.to_string();
    let link = query_of([("part", name.to_lowercase().as_str())]);
    (name, link)
}

/// The subject that the page is about.
fn subject(visit: &Visit) -> Subject {
    let is_asked = |subject: &Subject| {
        subject
            .to_string()
            .eq_ignore_ascii_case(visit.query.get("part"))
    };
    Subject::iter().find(is_asked).unwrap_or(Subject::Access)
}

fn settings_of(subject: Subject) -> Vec<&'static Setting> {
    let mut settings: Vec<&'static Setting> = SETTINGS.iter().collect();
    settings.retain(|setting| setting.subject == subject);
    settings.sort_by_key(|setting| setting.form_position);
    settings
}

fn settings_form(visit: &Visit, channel: &Channel) -> Form {
    let now = &channel.settings;
    let mut other_channels = channel_names(visit);
    other_channels.retain(|other| other != channel.name.as_str());

    let mut fields = Vec::new();
    for setting in settings_of(subject(visit)) {
        let values: Vec<String> = match setting.key {
            // Each line has a number by which its secrets are found again.
            "upstreams" => now.upstreams.iter().map(Upstream::for_form).collect(),
            _ => setting.texts(now),
        };
        fields.push(empty_field(setting, &other_channels).with(values));
        if setting.key == "keep_days" {
            let label = "Retention: it prunes files that are there today";
            fields.push(Field::agreement("agreed", label));
        }
    }
    Form::for_change(subject(visit).to_string(), fields)
}

fn empty_field(setting: &'static Setting, other_channels: &[String]) -> Field {
    let name = setting.form_name.as_str();
    let label = setting.label;
    let field = match setting.control {
        Control::OneOf(choices) => Field::one_of(name, label, choices),
        Control::Number => Field::input("number", name, label),
        Control::Text => Field::input("text", name, label),
        Control::Lines => Field::lines(name, label),
        Control::Channels => Field::some_of(name, label).offering(other_channels),
        Control::Gpus => Field::some_of(name, label).offering(Gpu::common()),
    };
    field.hint(setting.hint)
}

/// The field that says who may install, which the form for a new channel has too.
pub fn readers_field() -> Field {
    let public = SETTINGS.iter().find(|setting| setting.key == "public");
    empty_field(public.expect("the table has this setting"), &[])
}

/// The change that sets each setting of a subject as the form has it.
fn read_change(subject: Subject, form: &Fields, old: &ChannelSettings) -> Checked<ChannelChange> {
    let mut change = ChannelChange::default();
    for setting in settings_of(subject) {
        if setting.key == "upstreams" {
            change.upstreams = Some(read_upstreams(form, &old.upstreams)?);
        } else {
            read_setting(form, setting, &mut change)?;
        }
    }
    change.include = change
        .include
        .map(|ticked| in_old_order(ticked, &old.include));
    Ok(change)
}

fn read_setting(
    form: &Fields,
    setting: &'static Setting,
    change: &mut ChannelChange,
) -> Checked<()> {
    let name = setting.form_name.as_str();
    let texts = match setting.control {
        Control::OneOf(_) => {
            let chosen = [form.get(name).to_owned()];
            return setting
                .set(change, &chosen)
                .map_err(|_| Mistake::no_choice(name));
        }
        Control::Number => {
            if form
                .given(name)
                .is_some_and(|text| text.parse::<NonZeroU32>().is_err())
            {
                let why = "Give a whole number from 1 up, or leave it empty.";
                return Err(Mistake::invalid(name, why));
            }
            vec![form.get(name).to_owned()]
        }
        Control::Text => vec![form.get(name).to_owned()],
        Control::Lines if setting.takes_commas => form.items(name, COMMA_OR_SPACE)?,
        Control::Lines | Control::Channels | Control::Gpus => form.items(name, LINES)?,
    };
    setting.set(change, &texts).map_err(Mistake::in_field(name))
}

/// The upstreams of the form, with the secrets of `stored` where it has stars.
fn read_upstreams(form: &Fields, stored: &[Upstream]) -> Checked<Vec<Upstream>> {
    form.get("upstreams")
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .map(|line| Upstream::from_form(line, stored).map_err(Mistake::in_field("upstreams")))
        .collect()
}

/// Sorts `ticked` as `old` was, with new items last, since included channels win a filename in their order.
fn in_old_order<T: PartialEq>(mut ticked: Vec<T>, old: &[T]) -> Vec<T> {
    ticked.sort_by_key(|item| {
        old.iter()
            .position(|other| other == item)
            .unwrap_or(usize::MAX)
    });
    ticked
}

pub async fn save(visit: &Visit, form: &Fields) -> Checked<String> {
    visit.caller.need_to_configure(&visit.segment(1))?;
    let channel = visit.open().await?.channel;
    let form = &settings_form(visit, &channel).with_edits(form)?;
    let change = read_change(subject(visit), form, &channel.settings)?;

    let agreement = Agreement {
        based_on: &channel.settings,
        prunes: form.given("agreed"),
    };
    let saved = visit
        .app
        .settings
        .change_channel_as_agreed(&channel.name, change, agreement, &visit.caller)
        .await;
    match saved? {
        Saved::Done { warnings, .. } => {
            Ok([vec!["Saved.".to_owned()], warnings].concat().join(" "))
        }
        Saved::NeedsAgreement(due) => {
            let follows = format!(
                "that would prune {} within the hour",
                count(due.files, "file")
            );
            Err(Mistake::needs_agreement(&follows, due.plan))
        }
    }
}
