//! The file that `apply` reads and `config dump` writes: channels, groups, publishers, hooks and machines, as TOML.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use toml::Spanned;

use wheel::packaging::text::{decode_saved, quote, readable};

use super::settings::{Kind, SETTINGS};
use super::{ChannelName, ChannelSettings};
use crate::access::Grant;
use crate::advice::Advice;
use crate::api::{Group, Publisher};
use crate::fleet::{MachineSpec, read_name};
use crate::glob::Glob;
use crate::journal::hook::Hook;
use crate::refusal::{Refusal, Result, suggest};

pub const MOST_ITEMS: usize = 2000;
const KINDS: [&str; 5] = ["channel", "group", "publisher", "hook", "machine"];
const KEYS_OF_GRANTS: [&str; 3] = ["role", "channels", "projects"];

type Table<T> = BTreeMap<Spanned<String>, T>;
/// An item as the file has it: flat, and without its name.
pub type Fields = Map<String, Value>;

/// Something that has a table of its own in the file.
pub trait Item: Serialize + DeserializeOwned + Clone {
    const KIND: &str;
    const REQUIRED: &[&str];

    /// Every key, with its default. That of a required key only has the right type.
    fn defaults() -> Value;

    fn name(&self) -> &str;

    /// The item as a dump has it, without secrets.
    fn dumped(&self) -> Self {
        self.clone()
    }

    /// The channels that it is limited to.
    fn channels(&self) -> &[Glob];

    fn fields(&self) -> Fields {
        let mut fields = object(json!(self));
        fields.remove("name");
        let grant = fields.remove("grant").map(object);
        fields.extend(grant.unwrap_or_default());
        fields
    }

    fn from_fields(name: &str, mut fields: Fields) -> serde_json::Result<Self> {
        if fields.contains_key("role") {
            let grant: Fields = KEYS_OF_GRANTS
                .iter()
                .filter_map(|key| fields.remove_entry(*key))
                .collect();
            fields.insert("grant".to_owned(), grant.into());
        }
        fields.insert("name".to_owned(), name.into());
        serde_json::from_value(fields.into())
    }
}

#[derive(Clone, PartialEq, Serialize, serde::Deserialize)]
pub struct ChannelItem {
    pub name: ChannelName,
    #[serde(flatten)]
    pub settings: ChannelSettings,
}

impl Item for ChannelItem {
    const KIND: &str = "channel";
    const REQUIRED: &[&str] = &[];

    fn defaults() -> Value {
        json!(ChannelSettings::default())
    }

    fn name(&self) -> &str {
        self.name.as_str()
    }

    fn dumped(&self) -> Self {
        let mut item = self.clone();
        for upstream in &mut item.settings.upstreams {
            *upstream = upstream.dumped(&self.name);
        }
        item
    }

    fn channels(&self) -> &[Glob] {
        &[]
    }
}

impl Item for Group {
    const KIND: &str = "group";
    const REQUIRED: &[&str] = &["role"];

    fn defaults() -> Value {
        json!(Grant::everywhere(crate::access::Role::Read))
    }

    fn channels(&self) -> &[Glob] {
        &self.grant.channels
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl Item for Publisher {
    const KIND: &str = "publisher";
    const REQUIRED: &[&str] = &["issuer", "claims", "role"];

    fn defaults() -> Value {
        json!({ "issuer": "", "claims": {}, "lifetime": null, "jwks": null, "role": "read", "channels": [], "projects": [] })
    }

    fn channels(&self) -> &[Glob] {
        &self.grant.channels
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl Item for Hook {
    const KIND: &str = "hook";
    const REQUIRED: &[&str] = &["url"];

    fn defaults() -> Value {
        Hook::default().fields().into()
    }

    fn dumped(&self) -> Self {
        self.without_secrets()
    }

    fn channels(&self) -> &[Glob] {
        &self.channels
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl Item for MachineSpec {
    const KIND: &str = "machine";
    const REQUIRED: &[&str] = &[];

    fn defaults() -> Value {
        MachineSpec::default().fields().into()
    }

    fn channels(&self) -> &[Glob] {
        &[]
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn from_fields(name: &str, mut fields: Fields) -> serde_json::Result<Self> {
        let name = read_name(name).map_err(serde::de::Error::custom)?;
        fields.insert("name".to_owned(), name.into());
        let machine: Self = serde_json::from_value(fields.into())?;
        machine.check().map_err(serde::de::Error::custom)?;
        Ok(machine)
    }
}

fn object(value: Value) -> Fields {
    if let Value::Object(fields) = value {
        fields
    } else {
        Fields::new()
    }
}

/// An item, with where the file has it.
pub struct Placed<T> {
    pub item: T,
    line: usize,
    lines_of_keys: BTreeMap<String, usize>,
}

impl<T: Item> Placed<T> {
    /// Says of a refusal which line it is about: that of `key`, or else of the table's heading.
    pub fn blame(&self, key: &str) -> impl Fn(Refusal) -> Refusal {
        let line = self.lines_of_keys.get(key).copied().unwrap_or(self.line);
        move |refusal: Refusal| {
            if refusal.is_temporary() {
                refusal
            } else {
                mistake(line, refusal.worded(advise))
            }
        }
    }
}

/// Advice in the words of the file, which has keys for flags.
fn advise(advice: &Advice) -> String {
    match advice {
        Advice::ChangeSetting(key) => format!("Change its {key}."),
        Advice::ClearSetting(_) => "Leave the key out to clear it.".to_owned(),
        Advice::AddClaims(claims) => format!("Add {} to its claims.", claims.join(" and ")),
        other => other.for_commands(),
    }
}

fn mistake(line: usize, why: impl std::fmt::Display) -> Refusal {
    Refusal::invalid(format!("Line {line}: {why} Nothing was changed."))
}

#[derive(Default)]
pub struct Setup {
    pub channels: Vec<Placed<ChannelItem>>,
    pub groups: Vec<Placed<Group>>,
    pub publishers: Vec<Placed<Publisher>>,
    pub hooks: Vec<Placed<Hook>>,
    pub machines: Vec<Placed<MachineSpec>>,
}

/// Where each line of a text begins.
struct Lines(Vec<usize>);

impl Lines {
    fn new(text: &str) -> Self {
        let mut starts = vec![0];
        starts.extend(text.match_indices('\n').map(|(at, _)| at + 1));
        Self(starts)
    }

    /// The number of the line that has the byte at `offset`, from 1.
    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|start| *start <= offset)
    }

    fn of(&self, key: &Spanned<String>) -> usize {
        self.at(key.span().start)
    }
}

impl Setup {
    pub fn parse(text: &str) -> Result<Self> {
        let text = decode_saved(text.as_bytes());
        let lines = Lines::new(&text);
        let tables: Table<Table<Table<toml::Value>>> =
            toml::from_str(&text).map_err(|error| unreadable(&error, &lines))?;
        let item_count: usize = tables.values().map(Table::len).sum();
        if item_count == 0 {
            return Err(Refusal::invalid(
                "The file names nothing. 'wheelyard config dump' writes one to start from.",
            ));
        }
        if item_count > MOST_ITEMS {
            return Err(Refusal::invalid(format!(
                "The file has over {MOST_ITEMS} tables. Apply it in parts."
            )));
        }
        let mut setup = Self::default();
        for (kind, items) in tables {
            match kind.get_ref().to_ascii_lowercase().trim_end_matches('s') {
                ChannelItem::KIND => read_items(items, &lines, &mut setup.channels)?,
                Group::KIND => read_items(items, &lines, &mut setup.groups)?,
                Publisher::KIND => read_items(items, &lines, &mut setup.publishers)?,
                Hook::KIND => read_items(items, &lines, &mut setup.hooks)?,
                MachineSpec::KIND => read_items(items, &lines, &mut setup.machines)?,
                _ => {
                    let why = format!(
                        "{} is no kind of table. Use one of: {}.",
                        quote(kind.get_ref()),
                        KINDS.join(", ")
                    );
                    return Err(mistake(lines.of(&kind), why));
                }
            }
        }
        Ok(setup)
    }
}

fn unreadable(error: &toml::de::Error, lines: &Lines) -> Refusal {
    // A message about a type would quote the value, which may be a secret.
    let why = if error.message().starts_with("invalid type") {
        "it is outside an item's table"
    } else {
        error.message().trim()
    };
    let cure =
        "Write tables such as [channel.NAME], and below each its settings as key = \"value\".";
    let line = lines.at(error.span().map_or(0, |span| span.start));
    mistake(
        line,
        format!("This cannot be read: {}. {cure}", readable(why)),
    )
}

fn read_items<T: Item>(
    items: Table<Table<toml::Value>>,
    lines: &Lines,
    found: &mut Vec<Placed<T>>,
) -> Result<()> {
    for (name, keys) in items {
        let placed: Placed<T> = read_item(&name, keys, lines)?;
        if found
            .iter()
            .any(|other| other.item.name() == placed.item.name())
        {
            return Err(mistake(
                placed.line,
                format!(
                    "The {} {} is there twice. Keep one.",
                    T::KIND,
                    quote(name.get_ref())
                ),
            ));
        }
        found.push(placed);
    }
    found.sort_by_key(|placed| placed.line);
    Ok(())
}

fn read_item<T: Item>(
    name: &Spanned<String>,
    keys: Table<toml::Value>,
    lines: &Lines,
) -> Result<Placed<T>> {
    let line = lines.of(name);
    let mut fields = object(T::defaults());
    let mut lines_of_keys = BTreeMap::new();
    let name = name.get_ref();
    let sentence = |error: serde_json::Error| {
        format!("{}.", readable(error.to_string().trim_end_matches('.')))
    };
    let mut item =
        T::from_fields(name, fields.clone()).map_err(|error| mistake(line, sentence(error)))?;
    // One key at a time, so that a mistake is known to be on its line.
    for (spelled, value) in keys {
        let line = lines.of(&spelled);
        let key = known_key::<T>(spelled.get_ref(), &fields).map_err(|why| mistake(line, why))?;
        if lines_of_keys.insert(key.clone(), line).is_some() {
            return Err(mistake(
                line,
                format!("{} is given twice. Keep one.", quote(spelled.get_ref())),
            ));
        }
        let value = normalized(&key, json!(value), &fields[&key]);
        // Whoever deletes the last name from such a list means to take rights away, and not to give them all.
        if ![ChannelItem::KIND, MachineSpec::KIND].contains(&T::KIND) && value == json!([]) {
            let why = format!(
                "An empty {key} would stand for all of them. Name some, or leave the key out for all."
            );
            return Err(mistake(line, why));
        }
        fields.insert(key, value);
        item = T::from_fields(name, fields.clone()).map_err(|error| {
            mistake(
                line,
                format!("In {}: {}", spelled.get_ref(), sentence(error)),
            )
        })?;
    }
    let missing = T::REQUIRED
        .iter()
        .find(|key| !lines_of_keys.contains_key(**key));
    if let Some(key) = missing {
        let why = format!(
            "The {} {} has no {key}. Add that key below it.",
            T::KIND,
            quote(name)
        );
        return Err(mistake(line, why));
    }
    Ok(Placed {
        item,
        line,
        lines_of_keys,
    })
}

/// A value in the form that its item reads. Words may be in any letter case, and one text may stand for a list.
fn normalized(key: &str, value: Value, default: &Value) -> Value {
    match value {
        Value::String(word) if takes_word(key) => word.trim().to_ascii_lowercase().into(),
        one @ Value::String(_) if default.is_array() => json!([one]),
        Value::Object(claims) => claims
            .into_iter()
            .map(|(key, value)| (key, as_text(value)))
            .collect(),
        value => value,
    }
}

/// Whether the key's values are words of our own.
fn takes_word(key: &str) -> bool {
    matches!(key, "role" | "format")
        || SETTINGS
            .iter()
            .any(|setting| setting.key == key && setting.kind == Kind::Word)
}

/// Turns a number or a boolean into text. An id is a number to whoever writes it, and text in a claim.
fn as_text(value: Value) -> Value {
    if value.is_number() || value.is_boolean() {
        value.to_string().into()
    } else {
        value
    }
}

/// The key of `fields` that `spelled` means. A list may also be named as its flag is, without the last s.
fn known_key<T: Item>(spelled: &str, fields: &Fields) -> Result<String, String> {
    let key = spelled.to_ascii_lowercase().replace('-', "_");
    for candidate in [format!("{key}s"), key] {
        if fields.contains_key(&candidate) {
            return Ok(candidate);
        }
    }
    let known: Vec<String> = fields.keys().map(|key| key.replace('_', "-")).collect();
    let mut cure = suggest(spelled, &known);
    if cure.is_empty() {
        cure = format!(" Use one of: {}.", known.join(", "));
    }
    Err(format!(
        "{} is no setting of a {}.{cure}",
        quote(spelled),
        T::KIND
    ))
}

/// The fields that differ from those of `old`. For a new item, those that its table must have.
fn changed_fields<T: Item>(old: Option<&T>, new: &T) -> Fields {
    // An item may have no field for a key that is unset.
    let with_defaults =
        |fields: Fields| -> Fields { object(T::defaults()).into_iter().chain(fields).collect() };
    let before = with_defaults(old.map(T::fields).unwrap_or_default());
    let is_required = |key: &str| old.is_none() && T::REQUIRED.contains(&key);
    let mut fields = with_defaults(new.fields());
    fields.retain(|key, value| before.get(key) != Some(value) || is_required(key));
    fields
}

/// The keys in which two items differ, as the file spells them.
pub fn differing_keys<T: Item>(old: &T, new: &T) -> Vec<String> {
    changed_fields(Some(old), new)
        .keys()
        .map(|key| key.replace('_', "-"))
        .collect()
}

/// A line for each value that changes, without secrets.
pub fn changed_values<T: Item>(old: Option<&T>, new: &T) -> Vec<String> {
    let shown = |item: &T, key: &str| {
        let value = item
            .dumped()
            .fields()
            .remove(key)
            .and_then(|value| toml::Value::try_from(value).ok());
        value.map_or("unset".to_owned(), |value| value.to_string())
    };
    let line = |key: &String| {
        let was = old
            .map(|old| format!(" (was {})", shown(old, key)))
            .unwrap_or_default();
        format!("{} = {}{was}", key.replace('_', "-"), shown(new, key))
    };
    changed_fields(old, new).keys().map(line).collect()
}

/// An item's table, with only the keys that are needed.
pub fn write<T: Item>(item: &T) -> Result<String> {
    let is_bare = item
        .name()
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || c == '-');
    // A JSON string is a TOML one.
    let name = if is_bare {
        item.name().to_owned()
    } else {
        json!(item.name()).to_string()
    };
    let mut text = format!("[{}.{name}]\n", T::KIND);
    for (key, value) in changed_fields(None, item) {
        let value = toml::Value::try_from(value).map_err(Refusal::internal)?;
        text.push_str(&format!("{} = {value}\n", key.replace('_', "-")));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::access::Role;

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn a_group_of_any_name_reads_back(name in "\\PC{1,20}") {
            let group = Group { name, grant: Grant::everywhere(Role::Promote) };
            prop_assert_eq!(&Setup::parse(&write(&group).unwrap()).unwrap().groups[0].item, &group);
        }

        #[test]
        fn a_damaged_file_is_read_or_refused_in_one_line(at in 0..110usize, noise in "\\PC{0,4}|\n") {
            let mut text = "[channel.a]\nkeep-last = 3\ngate = 'k*=cu128:cp312'\n[group.b]\nrole = 'read'\n[hook.c]\nurl = 'http://h/'\non = ['yank']\n".to_owned();
            text.insert_str(at, &noise);
            if let Err(refusal) = Setup::parse(&text) {
                let message = refusal.to_string();
                prop_assert!(message.starts_with("Line ") && !message.contains('\n'), "{}", message);
            }
        }
    }
}
