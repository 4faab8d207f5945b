//! The extras and groups that someone may choose in a lock file, and the sets of them that can be installed together.

use std::collections::BTreeSet;

use wheel::packaging::name::normalize;
use wheel::packaging::text::{ascii_line, quote};

/// Each one is a whole environment to check.
const MOST_SELECTIONS: usize = 200;
const MOST_NAMED: usize = 20;

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Kind {
    Extra,
    Group,
    /// A project of a workspace.
    Member,
}

/// Something that is installed only if it is chosen.
pub(super) struct Selectable {
    pub kind: Kind,
    pub name: String,
    /// What markers call it.
    pub key: String,
    /// An installer chooses it without being asked.
    pub is_default: bool,
    /// `--extra` or `--group` chooses it by its name. Those of a workspace's other members are not chosen so.
    pub is_named_by_flags: bool,
    /// Its node, if other packages may ask for it too.
    pub node: Option<usize>,
}

impl Selectable {
    pub fn new(kind: Kind, name: &str, key: String) -> Self {
        Self {
            kind,
            name: normalize(name),
            key,
            is_default: false,
            is_named_by_flags: true,
            node: None,
        }
    }

    /// An extra of a lock file whose markers call it by its name.
    pub fn extra(name: &str) -> Self {
        Self::new(Kind::Extra, name, normalize(name))
    }

    pub fn group(name: &str) -> Self {
        Self::new(Kind::Group, name, group_key(name))
    }
}

/// The key of a group, which must not be taken for an extra of the same name.
pub(super) fn group_key(name: &str) -> String {
    format!("group-{}", normalize(name))
}

#[derive(Default)]
pub struct Selectables {
    pub(super) all: Vec<Selectable>,
    /// Sets of keys, of each of which only one may be chosen.
    pub(super) conflicts: Vec<BTreeSet<String>>,
}

/// Extras and groups that are installed together.
pub struct Selection {
    /// What sets it apart from the lock file's other selections, such as `extra cu128`.
    pub label: Option<String>,
    pub(super) keys: BTreeSet<String>,
}

impl Selectables {
    /// The selections for the extras and groups that are asked for, with the default ones. Those that conflict are each
    /// taken alone. If none is asked for, so is each that has a conflict. The error follows the lock file's name.
    pub fn select(&self, extras: &[String], groups: &[String]) -> Result<Vec<Selection>, String> {
        let defaults = self.all.iter().filter(|one| one.is_default);
        let mut wanted: BTreeSet<String> = defaults.map(|one| one.key.clone()).collect();
        for name in extras {
            wanted.extend(self.keys_named(Kind::Extra, name)?);
        }
        for name in groups {
            wanted.extend(self.keys_named(Kind::Group, name)?);
        }

        let clashing = self
            .conflicts
            .iter()
            .filter(|set| set.intersection(&wanted).count() > 1);
        let contested: BTreeSet<String> = clashing.flat_map(|set| set & &wanted).collect();
        let alone: BTreeSet<&String> = if extras.is_empty() && groups.is_empty() {
            self.conflicts.iter().flatten().collect()
        } else {
            contested.iter().collect()
        };
        if alone.len() > MOST_SELECTIONS {
            return Err(format!(
                "has over {MOST_SELECTIONS} extras and groups that conflict. Name some with --extra or --group."
            ));
        }

        let mut selections = Vec::new();
        if contested.is_empty() {
            selections.push(Selection {
                label: None,
                keys: wanted.clone(),
            });
        }
        for one in self.all.iter().filter(|one| alone.contains(&one.key)) {
            let mut keys = &wanted - &contested;
            for rivals in self.conflicts.iter().filter(|set| set.contains(&one.key)) {
                keys = &keys - rivals;
            }
            keys.insert(one.key.clone());
            if selections.iter().all(|other| other.keys != keys) {
                let label = Some(format!("{} {}", one.kind, ascii_line(&one.name)));
                selections.push(Selection { label, keys });
            }
        }
        Ok(selections)
    }

    fn keys_named(&self, kind: Kind, name: &str) -> Result<Vec<String>, String> {
        let of_kind = || {
            self.all
                .iter()
                .filter(|one| one.kind == kind && one.is_named_by_flags)
        };
        let named = of_kind().filter(|one| one.name == normalize(name));
        let keys: Vec<String> = named.map(|one| one.key.clone()).collect();
        if !keys.is_empty() {
            return Ok(keys);
        }
        let known: Vec<&str> = of_kind().map(|one| &*one.name).take(MOST_NAMED).collect();
        let cure = if known.is_empty() {
            format!("Leave --{kind} out")
        } else {
            format!("It has {}", ascii_line(&known.join(", ")))
        };
        Err(format!("has no {kind} {}. {cure}.", quote(name)))
    }
}
