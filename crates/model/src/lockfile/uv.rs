//! `uv.lock`. Its markers are on the dependencies, so what a machine needs follows from the project's own.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::lock::{Edge, Lock, Locked, LockedFile, Need, Unreadable, When};
use super::marker::Condition;
use super::project::Project;
use super::selection::{Kind, Selectable};

const PACKAGE_HEADINGS: [&str; 2] = ["[[package]]", "[[distribution]]"];
/// A key that nobody chooses.
const NEVER_CHOSEN: &str = "never-chosen";

/// What stands before the first package.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Head {
    version: u32,
    requires_python: Option<String>,
    #[serde(default)]
    supported_markers: Vec<String>,
    #[serde(default)]
    conflicts: Vec<Vec<Conflicting>>,
    #[serde(default)]
    manifest: Manifest,
}

#[derive(Deserialize)]
struct Conflicting {
    package: String,
    extra: Option<String>,
    group: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Manifest {
    members: Vec<String>,
    /// The requirements of a script.
    requirements: Vec<Dependency>,
    /// The groups of a workspace whose root is no package.
    dependency_groups: BTreeMap<String, Vec<Dependency>>,
}

#[derive(Deserialize)]
struct Packages {
    #[serde(default, alias = "distribution")]
    package: Vec<Package>,
}

type Source = BTreeMap<String, toml::Value>;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Package {
    name: String,
    version: Option<String>,
    source: Source,
    /// Where it is the one of its name that is installed, if there are several.
    #[serde(default)]
    resolution_markers: Vec<String>,
    #[serde(default)]
    dependencies: Vec<Dependency>,
    #[serde(default)]
    optional_dependencies: BTreeMap<String, Vec<Dependency>>,
    #[serde(default, alias = "dependency-groups")]
    dev_dependencies: BTreeMap<String, Vec<Dependency>>,
    sdist: Option<File>,
    #[serde(default)]
    wheels: Vec<File>,
}

/// A dependency has a version and a source only where the lock file has several packages of its name.
#[derive(Deserialize)]
struct Dependency {
    name: String,
    version: Option<String>,
    source: Option<Source>,
    marker: Option<String>,
    #[serde(default, alias = "extras")]
    extra: Vec<String>,
}

#[derive(Deserialize)]
struct File {
    url: Option<String>,
    path: Option<String>,
    hash: Option<String>,
}

impl Package {
    fn source_text(&self, kind: &str) -> Option<&str> {
        self.source.get(kind)?.as_str()
    }

    /// Its folder, if it is a project that is worked on.
    fn folder(&self) -> Option<&str> {
        self.source_text("editable").or(self.source_text("virtual"))
    }

    fn is_meant_by(&self, dependency: &Dependency) -> bool {
        (dependency.version.is_none() || dependency.version == self.version)
            && dependency
                .source
                .as_ref()
                .is_none_or(|source| *source == self.source)
    }

    /// The package with its files. None if it is built from source code that no index has.
    fn locked(&self) -> Result<Option<Locked>, Unreadable> {
        if let Some(place) = self.source_text("url").or(self.source_text("path")) {
            let hash = self.wheels.first().and_then(|wheel| wheel.hash.clone());
            return Ok(Locked::direct(LockedFile::new(place, hash)?));
        }
        let Some(registry) = self.source_text("registry") else {
            return Ok(None);
        };
        let mut files = Vec::new();
        for file in self.wheels.iter().chain(&self.sdist) {
            let below_registry = file.path.as_ref().map(|path| format!("{registry}/{path}"));
            let place = file.url.clone().or(below_registry).unwrap_or_default();
            files.push(LockedFile::new(&place, file.hash.clone())?);
        }
        let version = self.version.as_deref().unwrap_or_default();
        Locked::new(&self.name, version, registry, files).map(Some)
    }
}

/// Whether the text is a uv.lock, by what stands before its first package.
pub fn is_one(text: &str) -> bool {
    let end = package_starts(text).next().unwrap_or(text.len());
    let head: toml::Table = text[..end].parse().unwrap_or_default();
    head.get("version").is_some_and(toml::Value::is_integer)
}

fn package_starts(text: &str) -> impl Iterator<Item = usize> {
    let line_starts = text.match_indices('\n').map(|(at, _)| at + 1);
    line_starts.filter(|at| {
        PACKAGE_HEADINGS
            .iter()
            .any(|heading| text[*at..].starts_with(heading))
    })
}

fn parse_part<T: DeserializeOwned>(text: &str, start: usize, end: usize) -> Result<T, Unreadable> {
    toml::from_str(&text[start..end]).map_err(|error| Unreadable::Toml { error, start })
}

/// Parses one package at a time, since the parser takes twenty times the memory of its text.
fn parse_parts(text: &str) -> Result<(Head, Vec<Package>), Unreadable> {
    let bounds: Vec<usize> = package_starts(text).chain([text.len()]).collect();
    let head: Head = parse_part(text, 0, bounds[0])?;
    if head.version != 1 {
        return Err(Unreadable::Other(format!(
            "is a uv.lock of version {}, and only 1 is known here. Run 'uv export -o pylock.toml', and give that.",
            head.version
        )));
    }
    let mut packages = Vec::new();
    for pair in bounds.windows(2) {
        packages.extend(parse_part::<Packages>(text, pair[0], pair[1])?.package);
    }
    Ok((head, packages))
}

pub fn parse(text: &str, project: &Project) -> Result<Lock, Unreadable> {
    let (head, all) = parse_parts(text)?;
    let mut lock = Lock {
        requires_python: head.requires_python,
        supported: Condition::default().and_any_of(&head.supported_markers),
        ..Lock::default()
    };

    // A package's node is its position here, so those with files come first, as in `lock.packages`.
    let mut packages = Vec::new();
    let mut from_source = Vec::new();
    for package in all {
        match package.locked()? {
            Some(locked) => {
                lock.packages.push(locked);
                packages.push(package);
            }
            None => from_source.push(package),
        }
    }
    for package in from_source {
        let kind = ["git", "url"]
            .into_iter()
            .find(|kind| package.source.contains_key(*kind));
        lock.pass_over(
            &package.name,
            kind.unwrap_or("path"),
            When::Reached(packages.len()),
        );
        packages.push(package);
    }

    for set in &head.conflicts {
        let keys = set.iter().map(Conflicting::key).collect();
        lock.selectables.conflicts.push(keys);
    }
    let mut graph = Graph::new(&packages, lock);
    graph.add_dependencies();
    graph.add_workspace(&head.manifest);
    let mut lock = graph.lock;
    for group in &mut lock.selectables.all {
        if group.kind == Kind::Group && group.is_named_by_flags {
            group.is_default = project.uv_installs(&group.name);
        }
    }

    // A package that nothing leads to is there for a reason that is not known here, so it counts as optional.
    let reached = lock.reach(|_| Need::Yes);
    for to in (0..reached.len()).filter(|node| reached[*node] == Need::No) {
        lock.ask_for(to, Condition::default().only_with([NEVER_CHOSEN]));
    }
    Ok(lock)
}

/// What uv's markers call a project of the workspace, or its extra or group `name`.
fn key_of(package: &str, kind: Kind, name: &str) -> String {
    let length = package.len();
    match kind {
        Kind::Member => format!("project-{length}-{package}"),
        Kind::Extra | Kind::Group => format!("{kind}-{length}-{package}-{name}"),
    }
}

impl Conflicting {
    fn key(&self) -> String {
        match (&self.extra, &self.group) {
            (Some(extra), _) => key_of(&self.package, Kind::Extra, extra),
            (None, Some(group)) => key_of(&self.package, Kind::Group, group),
            (None, None) => key_of(&self.package, Kind::Member, ""),
        }
    }
}

/// Adds a lock file's edges. Each extra of a package is a node, after those of the packages.
struct Graph<'a> {
    packages: &'a [Package],
    by_name: HashMap<&'a str, Vec<usize>>,
    /// By the package's node and the extra's name.
    extras: HashMap<(usize, &'a str), usize>,
    lock: Lock,
}

impl<'a> Graph<'a> {
    fn new(packages: &'a [Package], lock: Lock) -> Self {
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
        let mut extras = HashMap::new();
        for (at, package) in packages.iter().enumerate() {
            by_name.entry(&package.name).or_default().push(at);
            for extra in package.optional_dependencies.keys() {
                let node = packages.len() + extras.len();
                extras.insert((at, extra.as_str()), node);
            }
        }
        Self {
            packages,
            by_name,
            extras,
            lock,
        }
    }

    /// Adds the edges from `from` to a dependency and to the extras that it names. With a key, they hold only where that
    /// is chosen.
    fn add(&mut self, from: Option<usize>, dependency: &Dependency, key: Option<&str>) {
        let namesakes = self.by_name.get(dependency.name.as_str());
        let mut meant = namesakes.cloned().unwrap_or_default();
        meant.retain(|at| self.packages[*at].is_meant_by(dependency));

        let mut condition = Condition::new(dependency.marker.as_deref());
        let is_ambiguous = meant.len() > 1;
        if key.is_some() {
            condition = condition.only_with(key);
        }
        for package in meant {
            let forks = &self.packages[package].resolution_markers;
            let condition = match forks[..] {
                _ if !is_ambiguous => condition.clone(),
                [] => condition.clone().doubtful(),
                _ => condition.clone().and_any_of(forks),
            };
            let extra_nodes = dependency
                .extra
                .iter()
                .filter_map(|extra| self.extras.get(&(package, extra.as_str())).copied());
            for to in extra_nodes.chain([package]) {
                self.lock.edges.push(Edge {
                    from,
                    to,
                    condition: condition.clone(),
                });
            }
        }
    }

    fn add_dependencies(&mut self) {
        for (at, package) in self.packages.iter().enumerate() {
            for dependency in &package.dependencies {
                self.add(Some(at), dependency, None);
            }
            for (extra, dependencies) in &package.optional_dependencies {
                let node = self.extras[&(at, extra.as_str())];
                self.lock.edges.push(Edge {
                    from: Some(node),
                    to: at,
                    condition: Condition::default(),
                });
                for dependency in dependencies {
                    self.add(Some(node), dependency, None);
                }
            }
        }
    }

    /// Adds what is asked for directly. `uv sync` installs the project at the root. Where that needs nothing, or there
    /// is none, people install the members.
    fn add_workspace(&mut self, manifest: &Manifest) {
        for dependency in &manifest.requirements {
            self.add(None, dependency, None);
        }
        for (name, dependencies) in &manifest.dependency_groups {
            self.add_group(Selectable::group(name), dependencies);
        }
        let is_root = |package: &Package| package.folder() == Some(".");
        let has_root = self.packages.iter().any(is_root);
        let root_needs_some = self
            .packages
            .iter()
            .any(|package| is_root(package) && !package.dependencies.is_empty());
        for (at, package) in self.packages.iter().enumerate() {
            let is_listed = manifest.members.contains(&package.name);
            let is_member = package.folder().is_some() && (is_listed || !has_root);
            if is_root(package) || is_member {
                self.add_member(at, is_root(package) || !root_needs_some);
            }
        }
    }

    fn add_member(&mut self, at: usize, is_installed: bool) {
        let package = &self.packages[at];
        let selectable = |kind, name: &str| Selectable {
            is_named_by_flags: is_installed,
            ..Selectable::new(kind, name, key_of(&package.name, kind, name))
        };
        let member = Selectable {
            is_default: is_installed,
            ..selectable(Kind::Member, &package.name)
        };
        self.lock.always_needed.push(member.key.clone());
        self.add_selectable(member, at);
        for extra in package.optional_dependencies.keys() {
            let node = self.extras[&(at, extra.as_str())];
            self.add_selectable(selectable(Kind::Extra, extra), node);
        }
        for (name, dependencies) in &package.dev_dependencies {
            self.add_group(selectable(Kind::Group, name), dependencies);
        }
    }

    fn add_selectable(&mut self, mut selectable: Selectable, node: usize) {
        let condition = Condition::default().only_with([&selectable.key]);
        self.lock.ask_for(node, condition);
        selectable.node = Some(node);
        self.lock.selectables.all.push(selectable);
    }

    fn add_group(&mut self, group: Selectable, dependencies: &[Dependency]) {
        for dependency in dependencies {
            self.add(None, dependency, Some(&group.key));
        }
        self.lock.selectables.all.push(group);
    }
}
