//! What all lock files come down to: versions, their files' hashes, and when each is needed.

use std::fmt;

use percent_encoding::percent_decode_str;

use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::quote;
use wheel::packaging::variant::Variant;
use wheel::packaging::version;
use wheel::packaging::version::{Version, local_label, pin_matches};

use super::marker::{Condition, Environment, Installation};
use super::selection::{Selectables, Selection};
use crate::hash::Sha256;
use crate::release::choice::{Machine, latest_patch};

pub use super::marker::Need;

#[derive(Default)]
pub struct Lock {
    pub packages: Vec<Locked>,
    pub passed_over: Vec<PassedOver>,
    pub selectables: Selectables,
    pub requires_python: Option<String>,
    /// The options of requirements that say where to look for files.
    pub index_url: Option<String>,
    pub extra_index_urls: Vec<String>,
    pub find_links: Vec<String>,
    /// Holds on the machines that it was locked for.
    pub(super) supported: Condition,
    pub(super) edges: Vec<Edge>,
    /// The keys whose packages a mirror must have, whatever is chosen.
    pub(super) always_needed: Vec<String>,
}

/// A package that is built from source code which no index has.
pub struct PassedOver {
    pub name: String,
    /// Where it comes from instead: `git`, `url` or `path`.
    pub kind: &'static str,
    pub(super) when: When,
}

/// When a package that is passed over is needed.
pub(super) enum When {
    Reached(usize),
    Holds(Condition),
}

/// What one installation has of a lock file.
pub struct Installed<'a> {
    /// Whether the lock file is for such a machine at all.
    pub is_supported: bool,
    /// Each with whether it surely is installed.
    pub packages: Vec<(&'a Locked, Need)>,
    pub passed_over: Vec<&'a PassedOver>,
}

/// Where a package's files are from.
#[derive(Clone, PartialEq)]
pub enum Source {
    /// An index, by its URL. That is empty where the lock file does not say.
    Index(String),
    /// One wheel, by its URL.
    Url,
    /// One wheel, by its path.
    Path,
}

#[derive(Clone)]
pub struct Locked {
    pub project: ProjectName,
    pub version: Version,
    pub source: Source,
    /// The view that its index's URL names.
    pub index_view: Variant,
    /// Empty in requirements, which name no files.
    pub files: Vec<LockedFile>,
    /// In requirements: any file of the version that has one of these.
    pub hashes: Vec<String>,
}

#[derive(Clone)]
pub struct LockedFile {
    pub filename: String,
    /// Its URL, which may hold a password, or its path from the lock file. None if only its name is known.
    pub place: Option<String>,
    /// Each as `NAME=HEX`.
    pub hashes: Vec<String>,
}

/// A dependency. Nodes are the positions in `packages`, and after those whatever else a lock file has dependencies for.
pub(super) struct Edge {
    /// The node that depends on `to`, or None if `to` is asked for directly.
    pub from: Option<usize>,
    pub to: usize,
    pub condition: Condition,
}

pub(super) enum Unreadable {
    /// `start` is where the text that was parsed begins in the file.
    Toml {
        error: toml::de::Error,
        start: usize,
    },
    /// The rest of a sentence that begins with the file's name.
    Other(String),
}

impl From<toml::de::Error> for Unreadable {
    fn from(error: toml::de::Error) -> Self {
        Self::Toml { error, start: 0 }
    }
}

impl Lock {
    pub(super) fn add(&mut self, package: Locked, condition: Condition) {
        self.ask_for(self.packages.len(), condition);
        self.packages.push(package);
    }

    pub(super) fn ask_for(&mut self, node: usize, condition: Condition) {
        self.edges.push(Edge {
            from: None,
            to: node,
            condition,
        });
    }

    pub(super) fn pass_over(&mut self, name: &str, kind: &'static str, when: When) {
        self.passed_over.push(PassedOver {
            name: name.to_owned(),
            kind,
            when,
        });
    }

    /// For each package, whether a machine installs it, when it is not known which extras and groups are chosen.
    pub fn needs(&self, machine: &Machine) -> Vec<Need> {
        let environment = Environment::of(machine, &self.always_needed);
        let mut needs = self.reach(|condition| condition.need_in(&environment));
        needs.truncate(self.packages.len());
        needs
    }

    /// What a machine installs for a selection. None if its Python is not known.
    pub fn installed(&self, machine: &Machine, selection: &Selection) -> Option<Installed<'_>> {
        let required = self.requires_python.as_deref().unwrap_or_default();
        let patch = latest_patch(required, machine.python.as_ref()?).unwrap_or_default();
        let mut chosen = selection.keys.clone();
        // One extra may ask for another, and markers then take that as chosen too.
        let (needs, installation) = loop {
            let installation = Installation::of(machine, patch, &chosen)?;
            let needs = self.reach(|condition| condition.need_for(&installation));
            let before = chosen.len();
            for selectable in &self.selectables.all {
                if selectable.node.is_some_and(|node| needs[node] != Need::No) {
                    chosen.insert(selectable.key.clone());
                }
            }
            if chosen.len() == before {
                break (needs, installation);
            }
        };
        let is_needed = |one: &&PassedOver| match &one.when {
            When::Reached(node) => needs.get(*node).is_some_and(|need| *need != Need::No),
            When::Holds(condition) => condition.need_for(&installation) != Need::No,
        };
        let packages = self.packages.iter().zip(needs.iter().copied());
        Some(Installed {
            is_supported: self.supported.need_for(&installation) != Need::No,
            packages: packages.filter(|(_, need)| *need != Need::No).collect(),
            passed_over: self.passed_over.iter().filter(is_needed).collect(),
        })
    }

    /// How much each node is needed: the most over all paths to it, where a path counts as its weakest edge.
    pub(super) fn reach(&self, need_of: impl Fn(&Condition) -> Need) -> Vec<Need> {
        let ends = self
            .edges
            .iter()
            .flat_map(|edge| edge.from.into_iter().chain([edge.to]));
        let nodes = ends
            .map(|node| node + 1)
            .max()
            .unwrap_or(0)
            .max(self.packages.len());
        let mut outgoing = vec![Vec::new(); nodes];
        let mut due = Vec::new();
        for edge in &self.edges {
            let step = (edge.to, need_of(&edge.condition));
            match edge.from {
                Some(from) => outgoing[from].push(step),
                None => due.push(step),
            }
        }
        let mut needs = vec![Need::No; nodes];
        while let Some((node, need)) = due.pop() {
            if need > needs[node] {
                needs[node] = need;
                due.extend(
                    outgoing[node]
                        .iter()
                        .map(|(next, own)| (*next, need.min(*own))),
                );
            }
        }
        needs
    }
}

impl Locked {
    pub(super) fn new(
        name: &str,
        version: &str,
        index: &str,
        files: Vec<LockedFile>,
    ) -> Result<Self, Unreadable> {
        let wrong = |text| {
            Unreadable::Other(format!(
                "has {}, which no index can have. Lock it again.",
                quote(text)
            ))
        };
        Ok(Self {
            project: name.parse().map_err(|_| wrong(name))?,
            version: version::parse(version).map_err(|_| wrong(version))?,
            source: Source::Index(index.to_owned()),
            index_view: Variant::of_index(index),
            files,
            hashes: Vec::new(),
        })
    }

    /// The package of a file that is locked by its URL or its path. None if that is no wheel.
    pub(super) fn direct(mut file: LockedFile) -> Option<Self> {
        let filename = file.filename.parse().ok().filter(Filename::is_wheel)?;
        let place = file.place.get_or_insert_with(|| file.filename.clone());
        Some(Self {
            project: filename.project,
            version: filename.version,
            source: if is_web_address(place) {
                Source::Url
            } else {
                Source::Path
            },
            index_view: Variant::default(),
            files: vec![file],
            hashes: Vec::new(),
        })
    }

    /// What its version's label says that it is built for.
    pub fn variant(&self) -> Variant {
        Variant::from_label(&local_label(&self.version))
    }

    /// The hashes of which a file must have one, if there are any. None if the lock file does not name the file.
    pub fn hashes_of(&self, file: &Filename) -> Option<&[String]> {
        if self.files.is_empty() {
            let is_pinned =
                file.project == self.project && pin_matches(&self.version, &file.version);
            return is_pinned.then_some(&self.hashes);
        }
        self.files
            .iter()
            .find(|locked| locked.filename == file.as_str())
            .map(|locked| &locked.hashes[..])
    }

    /// Whether a file may have one of `hashes`. It may unless its page shows another SHA-256.
    pub fn may_have(shown: Option<Sha256>, hashes: &[String]) -> bool {
        let wanted = Self::sha256s(hashes);
        wanted.is_empty() || shown.is_none_or(|shown| wanted.contains(&shown))
    }

    /// The view in which a channel has it, as far as `given` does not say. An upstream with an index for each
    /// accelerator is only asked through a view.
    pub fn view_within(&self, given: &Variant) -> Variant {
        given
            .clone()
            .or(&self.index_view)
            .or(&self.variant().exact_view())
    }

    pub fn sha256s(hashes: &[String]) -> Vec<Sha256> {
        hashes
            .iter()
            .filter_map(|hash| hash.strip_prefix("sha256=")?.parse().ok())
            .collect()
    }
}

impl fmt::Display for Locked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}=={}", self.project, self.version)
    }
}

impl LockedFile {
    /// `place` is a URL, a path or just the name. Each hash is `NAME:HEX`.
    pub(super) fn new(
        place: &str,
        hashes: impl IntoIterator<Item = String>,
    ) -> Result<Self, Unreadable> {
        let name = place
            .split(['#', '?'])
            .next()
            .and_then(|path| path.rsplit('/').next())
            .unwrap_or_default();
        let filename = percent_decode_str(name).decode_utf8_lossy().into_owned();
        let hashes: Option<Vec<String>> = hashes.into_iter().map(|hash| read_hash(&hash)).collect();
        let damaged = || {
            Unreadable::Other(format!(
                "has a damaged hash for {}. Lock it again.",
                quote(&filename)
            ))
        };
        Ok(Self {
            hashes: hashes.ok_or_else(damaged)?,
            place: place.contains('/').then(|| place.to_owned()),
            filename,
        })
    }
}

pub(super) fn is_web_address(place: &str) -> bool {
    place.contains("://") && !place.contains("file://")
}

/// Turns `NAME:HEX` into `NAME=HEX`. Returns None for a damaged hash, which must not pass as no hash at all.
pub(super) fn read_hash(text: &str) -> Option<String> {
    let text = text.trim().to_ascii_lowercase();
    let (name, digits) = text.split_once(':')?;
    let is_whole = if name == "sha256" {
        digits.len() == 64
    } else {
        !digits.is_empty()
    };
    (is_whole && digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then(|| format!("{name}={digits}"))
}
