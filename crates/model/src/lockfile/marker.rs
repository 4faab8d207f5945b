//! Environment markers, judged for a machine of which only the Python and the platform are known.
//!
//! An extra or a group that someone may choose is a key, and `extra == 'KEY'` holds where it is chosen.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pep508_rs::{ExtraName, MarkerEnvironment, MarkerEnvironmentBuilder, MarkerTree};

use super::expression::{Expression, comparison};
use crate::release::choice::Machine;

/// Whether a machine installs a package.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    No,
    /// It depends on an extra, a group, or something that is not known of the machine.
    Maybe,
    Yes,
}

#[derive(Clone, Default)]
pub struct Condition {
    /// All of these must hold.
    markers: Vec<Arc<Expression>>,
    /// The lock file does not say all about it, so it may not hold even where its marker does.
    is_doubtful: bool,
}

/// What is known of a machine, as a marker that it meets.
pub struct Environment(MarkerTree);

/// One installation, of which all is known: the machine, and the keys that are chosen.
pub struct Installation {
    machine: MarkerEnvironment,
    chosen: Vec<ExtraName>,
}

/// The marker that holds where `key` is chosen.
fn marker_of_key(key: &str) -> MarkerTree {
    let name = key.parse::<ExtraName>().ok();
    name.and_then(|name| comparison(&format!("extra == '{name}'")))
        .unwrap_or(MarkerTree::FALSE)
}

impl Condition {
    pub fn new(marker: Option<&str>) -> Self {
        Self::default().and_any_of(marker)
    }

    /// The same condition, but only where one of `markers` holds, if there are any. One that cannot be read may hold
    /// anywhere.
    pub fn and_any_of(mut self, markers: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let parsed = markers
            .into_iter()
            .map(|text| Expression::parse(text.as_ref()));
        match parsed.collect::<Option<Vec<Expression>>>() {
            None => self.is_doubtful = true,
            Some(any) if any.is_empty() => {}
            Some(any) => self.markers.push(Arc::new(Expression::Any(any))),
        }
        self
    }

    pub fn doubtful(self) -> Self {
        Self {
            is_doubtful: true,
            ..self
        }
    }

    /// The same condition, but only where one of `keys` is chosen.
    pub fn only_with(mut self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let any = keys
            .into_iter()
            .map(|key| Expression::Comparison(marker_of_key(key.as_ref())));
        self.markers.push(Arc::new(Expression::Any(any.collect())));
        self
    }

    fn need_by(&self, of_comparison: impl Fn(&MarkerTree) -> Need) -> Need {
        let most = if self.is_doubtful {
            Need::Maybe
        } else {
            Need::Yes
        };
        let needs = self
            .markers
            .iter()
            .map(|marker| marker.value(Need::No, Need::Yes, &of_comparison));
        needs.fold(most, Need::min)
    }

    pub fn need_in(&self, Environment(known): &Environment) -> Need {
        self.need_by(|comparison| {
            if comparison.is_disjoint(known) {
                Need::No
            } else if comparison.negate().is_disjoint(known) {
                Need::Yes
            } else {
                Need::Maybe
            }
        })
    }

    pub fn need_for(&self, installation: &Installation) -> Need {
        let Installation { machine, chosen } = installation;
        self.need_by(|comparison| {
            if comparison.evaluate(machine, chosen) {
                Need::Yes
            } else {
                Need::No
            }
        })
    }
}

impl Environment {
    /// `chosen` are the keys that are known to be chosen.
    pub fn of(machine: &Machine, chosen: &[String]) -> Self {
        let clauses: Vec<String> = facts_of(machine)
            .iter()
            .map(|(key, value)| format!("{key} == '{value}'"))
            .collect();
        let mut known: MarkerTree = clauses.join(" and ").parse().unwrap_or_default();
        for key in chosen {
            let marker = marker_of_key(key);
            if !marker.is_false() {
                known.and(marker);
            }
        }
        Self(known)
    }
}

impl Installation {
    /// `patch` is the last number of the Python's version. None if the machine's Python is not known.
    pub fn of(machine: &Machine, patch: u64, chosen: &BTreeSet<String>) -> Option<Self> {
        let facts = facts_of(machine);
        let fact = |key| facts.get(key).map_or("", String::as_str);
        let full_version = format!("{}.{patch}", facts.get("python_version")?);
        let builder = MarkerEnvironmentBuilder {
            implementation_name: fact("implementation_name"),
            implementation_version: &full_version,
            os_name: fact("os_name"),
            platform_machine: fact("platform_machine"),
            platform_python_implementation: fact("platform_python_implementation"),
            platform_release: "",
            platform_system: fact("platform_system"),
            platform_version: "",
            python_full_version: &full_version,
            python_version: fact("python_version"),
            sys_platform: fact("sys_platform"),
        };
        Some(Self {
            machine: builder.try_into().ok()?,
            chosen: chosen.iter().filter_map(|key| key.parse().ok()).collect(),
        })
    }
}

/// The values of the marker variables that a machine's Python and platform settle.
fn facts_of(machine: &Machine) -> BTreeMap<&'static str, String> {
    let mut facts = BTreeMap::new();
    if let Some(python) = &machine.python {
        facts.insert("python_version", python.version());
        if let Some([name, title]) = python.implementation_names() {
            facts.insert("implementation_name", name.to_owned());
            facts.insert("platform_python_implementation", title.to_owned());
        }
    }
    let family = machine
        .platform
        .as_ref()
        .map(|platform| platform.family())
        .unwrap_or_default();
    let (system, processor) = family.split_once('_').unwrap_or((&family, ""));
    let (names, processor) = match system {
        "linux" | "musllinux" => (&["linux", "Linux", "posix"][..], processor.to_owned()),
        "macosx" => (
            &["darwin", "Darwin", "posix"][..],
            processor.replace("universal2", ""),
        ),
        "win" | "win32" => (
            &["win32", "Windows", "nt"][..],
            processor.to_ascii_uppercase(),
        ),
        _ => (&[][..], String::new()),
    };
    let keys = ["sys_platform", "platform_system", "os_name"];
    for (key, name) in keys.into_iter().zip(names) {
        facts.insert(key, (*name).to_owned());
    }
    if !processor.is_empty() {
        facts.insert("platform_machine", processor);
    }
    facts
}
