//! A channel's settings. Each is declared once, in `table`.

mod table;
mod value;

use std::time::Duration;

use clap::builder::ValueParser;
use serde_json::json;

use wheel::native::Gpus;
use wheel::packaging::name::ProjectName;

use self::value::Value;
use super::gate::Gates;
use crate::advice::Advice;
use crate::glob::check_list_length;
use crate::refusal::{Refusal, Result};
use crate::release::expect::check_total;
use crate::upstream::Upstream;

pub use table::{ChannelChange, ChannelSettings, SETTINGS};
pub use value::Kind;

/// One row of the table: how a setting is offered and shown.
pub struct Setting {
    /// The name of its field, in Rust and in JSON.
    pub key: &'static str,
    pub kind: Kind,
    /// Whether those who read a channel only because it is public see the value. Otherwise they see the default.
    pub is_shown_to_outsiders: bool,

    /// The flag, without its dashes. `describe` uses the same word.
    pub flag: &'static str,
    pub value_name: &'static str,
    /// Whether several items may be given in one, with commas between them.
    pub takes_commas: bool,
    pub flag_parser: fn() -> ValueParser,
    pub help: &'static str,
    /// The help of the `--no-` flag, which goes back to the default.
    pub clear_help: &'static str,

    /// The name of its field in the form: the key, with hyphens.
    pub form_name: String,
    pub label: &'static str,
    pub hint: &'static str,
    pub control: Control,
    /// The form that has it.
    pub subject: Subject,
    /// The form is sorted by this. Without one, a setting comes last.
    pub form_position: u32,

    accessors: Accessors,
}

/// What a setting is about.
#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumIter)]
pub enum Subject {
    Access,
    Uploads,
    Retention,
    Gates,
    Upstreams,
}

/// How the form asks for a setting.
#[derive(Clone, Copy)]
pub enum Control {
    /// Choices, each a value and its words.
    OneOf(&'static [(&'static str, &'static str)]),
    /// A whole number from 1 up, or nothing.
    Number,
    /// One line of text, or nothing.
    Text,
    /// A text with one item on each line.
    Lines,
    /// A box to tick for each other channel.
    Channels,
    /// A box to tick for each common GPU.
    Gpus,
}

/// Functions that reach one setting's typed field.
struct Accessors {
    texts: fn(&ChannelSettings) -> Vec<String>,
    /// Copies the value from the first to the second.
    copy: fn(&ChannelSettings, &mut ChannelSettings),
    set: fn(&mut ChannelChange, &[String]) -> Result<()>,
}

impl Setting {
    fn new<T: Value>(key: &'static str, accessors: Accessors) -> Self {
        Self {
            key,
            kind: T::KIND,
            is_shown_to_outsiders: false,
            flag: "",
            value_name: "VALUE",
            takes_commas: false,
            flag_parser: T::flag_parser,
            help: "",
            clear_help: "",
            form_name: key.replace('_', "-"),
            label: "",
            hint: "",
            control: Control::Lines,
            subject: Subject::Upstreams,
            form_position: u32::MAX,
            accessors,
        }
    }

    /// Its value in `settings` as people write it, without secrets: one text for each item, and none if it is unset.
    pub fn texts(&self, settings: &ChannelSettings) -> Vec<String> {
        (self.accessors.texts)(settings)
    }

    /// Makes `change` set it to the value that `texts` spell.
    pub fn set(&self, change: &mut ChannelChange, texts: &[String]) -> Result<()> {
        (self.accessors.set)(change, texts)
    }

    /// The texts of the value that a new channel has.
    pub fn default_texts(&self) -> Vec<String> {
        self.texts(&ChannelSettings::default())
    }
}

impl ChannelSettings {
    pub fn has_retention(&self) -> bool {
        self.keep_last.is_some() || self.keep_days.is_some()
    }

    /// How long the bytes of a file that it no longer lists are kept.
    pub fn grace(&self, of_server: Duration) -> Duration {
        self.keep_history.map_or(of_server, |period| period.0)
    }

    pub fn all_gates(&self) -> Gates<'_> {
        Gates {
            cells: &self.gates,
            gpus: &self.gate_gpus,
        }
    }

    pub fn is_gated(&self, project: &ProjectName) -> bool {
        self.all_gates().cover(project)
    }

    /// Checks the rules that concern no other channel.
    pub fn check(&self) -> Result<()> {
        for setting in SETTINGS.iter() {
            // GPUs have a limit of their own.
            if setting.kind == Kind::List && setting.key != "gate_gpus" {
                check_list_length("items in one list", setting.texts(self).len())
                    .map_err(|refusal| refusal.about(&setting.form_name))?;
            }
        }
        Gpus::of(self.gate_gpus.iter().copied())
            .map_err(|error| Refusal::from(error).about("gate-gpus"))?;
        check_total(self.gates.iter().map(|gate| &gate.expect))
            .map_err(|refusal| refusal.about("gates"))?;
        if self.upstreams.iter().any(Upstream::is_redacted) {
            return Err(Refusal::invalid(
                "An upstream has **** in the place of its credentials. Give them in full.",
            )
            .about("upstreams"));
        }
        if self.upstreams.iter().any(Upstream::has_placeholder_in_path) {
            return Err(Refusal::invalid(
                "An upstream may have a secret's placeholder only as its user or password. Write its path in full.",
            ).about("upstreams"));
        }
        self.check_retention()
    }

    pub fn check_retention(&self) -> Result<()> {
        if self.keep_last == Some(0) {
            return Err(Refusal::invalid("keep-last must be 1 or more.")
                .advising(Advice::ClearSetting("keep-last")));
        }
        Ok(())
    }

    /// The settings as they may be shown: without upstreams' logins, and without what may be a token in their paths.
    pub fn redacted(&self) -> Self {
        Self {
            upstreams: self.upstreams.iter().map(Upstream::redacted).collect(),
            ..self.clone()
        }
    }

    /// The settings as they are shown to those who read the channel only because it is public.
    pub fn for_outsiders(&self) -> Self {
        let mut shown = Self::default();
        for setting in SETTINGS.iter() {
            if setting.is_shown_to_outsiders {
                (setting.accessors.copy)(self, &mut shown);
            }
        }
        shown
    }

    /// `public` or `private`, and then the settings that differ from a new channel's, in the words of the command line.
    pub fn describe(&self) -> Vec<String> {
        let mut words = vec![if self.public { "public" } else { "private" }.to_owned()];
        for setting in SETTINGS.iter() {
            let texts = setting.texts(self);
            if setting.key == "public" || texts == setting.default_texts() {
                continue;
            }
            if setting.kind == Kind::Switch {
                words.push(setting.flag.to_owned());
            } else {
                words.extend(texts.iter().map(|text| format!("{} {text}", setting.flag)));
            }
        }
        words
    }
}

impl ChannelChange {
    /// Whether it names a setting that has another value in `now` than in `based_on`.
    pub fn overwrites(&self, now: &ChannelSettings, based_on: &ChannelSettings) -> bool {
        let change = json!(self);
        let now = json!(now);
        let based_on = json!(based_on);
        SETTINGS
            .iter()
            .any(|Setting { key, .. }| change.get(*key).is_some() && now[*key] != based_on[*key])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Settings in which nothing is as a new channel has it.
    fn all_set() -> ChannelSettings {
        let settings = json!({
            "public": true,
            "on_conflict": "skip",
            "on_mismatch": "reject",
            "keep_last": 3,
            "keep_days": 7,
            "include": ["main"],
            "upstreams": ["https://ada:hunter2@example.org/simple/"],
            "reserve": ["acme-*"],
            "merge": ["kern"],
            "keep_history": "90d",
            "only_from": ["nightly"],
            "gates": ["kern=cu128:cp312"],
            "gate_gpus": ["h100"],
            "cooldown": "3d",
            "block": ["evil-*"],
            "allow": ["six==1.16.0"],
            "keep_upstream": true,
            "no_claim": true,
        });
        serde_json::from_value(settings).unwrap()
    }

    #[test]
    fn outsiders_see_only_what_the_table_allows() {
        let all = json!(all_set());
        let seen = json!(all_set().for_outsiders());
        let default = json!(ChannelSettings::default());
        for setting in SETTINGS.iter() {
            let key = setting.key;
            let source = if setting.is_shown_to_outsiders {
                &all
            } else {
                &default
            };
            assert_eq!(seen[key], source[key], "{key}");
        }
        for key in [
            "upstreams",
            "reserve",
            "merge",
            "only_from",
            "block",
            "allow",
        ] {
            assert_ne!(all[key], json!([]), "{key}");
            assert_eq!(seen[key], json!([]), "{key}");
        }
    }

    #[test]
    fn every_row_has_its_words() {
        for setting in SETTINGS.iter() {
            let words = [
                setting.flag,
                setting.help,
                setting.clear_help,
                setting.label,
            ];
            assert!(!words.contains(&""), "{}", setting.key);
        }
    }

    #[test]
    fn a_description_has_no_password() {
        assert!(!all_set().describe().concat().contains("hunter2"));
        assert_eq!(ChannelSettings::default().describe(), ["private"]);
    }

    #[test]
    fn null_clears_an_amount_and_leaves_a_list() {
        let change = json!({ "keep_last": null, "include": null });
        let change: ChannelChange = serde_json::from_value(change).unwrap();
        let expected = ChannelSettings {
            keep_last: None,
            ..all_set()
        };
        assert_eq!(change.apply(all_set()), expected);
    }
}
