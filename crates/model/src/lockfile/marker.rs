//! Environment markers, judged for a machine of which only the Python and the platform are known.

use pep508_rs::MarkerTree;

use crate::release::choice::Machine;

const LONGEST_MARKER: usize = 8 << 10;
/// The parser recurses at each bracket.
const MOST_BRACKETS: usize = 200;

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
    marker: MarkerTree,
    is_optional: bool,
}

/// What is known of a machine, as a marker that it meets.
pub struct Environment(MarkerTree);

impl Condition {
    /// A marker that cannot be read may hold anywhere, as those for the groups of a pylock.toml do.
    pub fn new(marker: Option<&str>, is_optional: bool) -> Self {
        let Some(text) = marker else {
            return Self {
                marker: MarkerTree::TRUE,
                is_optional,
            };
        };
        let is_small = text.len() <= LONGEST_MARKER
            && text.is_ascii()
            && text.matches('(').count() <= MOST_BRACKETS;
        let parsed: Option<MarkerTree> = if is_small { text.parse().ok() } else { None };
        Self {
            is_optional: is_optional || parsed.is_none(),
            marker: parsed.unwrap_or_default(),
        }
    }

    pub fn need_in(&self, Environment(known): &Environment) -> Need {
        if self.marker.is_disjoint(known) {
            Need::No
        } else if !self.is_optional && self.marker.negate().is_disjoint(known) {
            Need::Yes
        } else {
            Need::Maybe
        }
    }
}

impl Environment {
    pub fn of(machine: &Machine) -> Self {
        let mut facts = Vec::new();
        if let Some(python) = &machine.python {
            facts.push(("python_version", python.version()));
            if python.is_cpython() {
                facts.push(("implementation_name", "cpython".to_owned()));
                facts.push(("platform_python_implementation", "CPython".to_owned()));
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
        facts.extend(
            keys.into_iter()
                .zip(names.iter().map(|name| name.to_string())),
        );
        if !processor.is_empty() {
            facts.push(("platform_machine", processor));
        }
        let clauses: Vec<String> = facts
            .iter()
            .map(|(key, value)| format!("{key} == '{value}'"))
            .collect();
        Self(clauses.join(" and ").parse().unwrap_or_default())
    }
}
