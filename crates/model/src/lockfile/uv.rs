//! `uv.lock`. Its markers are on the dependencies, so what a machine needs follows from the project's own.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use super::lock::{Edge, Lock, Locked, LockedFile, Need, Unreadable};
use super::marker::Condition;

#[derive(Deserialize)]
struct Document {
    version: u32,
    #[serde(default, alias = "distribution")]
    package: Vec<Package>,
    #[serde(default)]
    manifest: Manifest,
}

#[derive(Default, Deserialize)]
struct Manifest {
    /// The requirements of a script.
    #[serde(default)]
    requirements: Vec<Dependency>,
}

type Source = BTreeMap<String, toml::Value>;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Package {
    name: String,
    version: Option<String>,
    source: Source,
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
}

#[derive(Deserialize)]
struct File {
    url: Option<String>,
    path: Option<String>,
    hash: Option<String>,
}

impl Package {
    fn registry(&self) -> Option<&str> {
        self.source.get("registry")?.as_str()
    }

    fn is_in_workspace(&self) -> bool {
        self.source.contains_key("editable") || self.source.contains_key("virtual")
    }

    fn is_meant_by(&self, dependency: &Dependency) -> bool {
        (dependency.version.is_none() || dependency.version == self.version)
            && dependency
                .source
                .as_ref()
                .is_none_or(|source| *source == self.source)
    }
}

pub fn parse(text: &str) -> Result<Lock, Unreadable> {
    let Document {
        version,
        package: mut packages,
        manifest,
    } = toml::from_str(text)?;
    if version != 1 {
        let cure = "Run 'uv export -o pylock.toml', and give that.";
        return Err(Unreadable::Other(format!(
            "is a uv.lock of version {version}, and only 1 is known here. {cure}"
        )));
    }
    packages.sort_by_key(|package| package.registry().is_none());
    let mut lock = Lock::default();
    for package in &packages {
        let Some(registry) = package.registry() else {
            let kind = ["git", "url"]
                .into_iter()
                .find(|kind| package.source.contains_key(*kind));
            lock.passed_over
                .push((package.name.clone(), kind.unwrap_or("path")));
            continue;
        };
        let read = |file: &File| {
            LockedFile::new(
                file.url
                    .as_deref()
                    .or(file.path.as_deref())
                    .unwrap_or_default(),
                file.hash.clone(),
            )
        };
        let files = package
            .wheels
            .iter()
            .chain(&package.sdist)
            .map(read)
            .collect::<Result<_, _>>()?;
        lock.packages.push(Locked::new(
            &package.name,
            package.version.as_deref().unwrap_or_default(),
            registry,
            files,
        )?);
    }
    lock.edges = edges(&packages, &manifest);
    // Nothing leads to the packages of a workspace's groups if its root is no package, so they count as optional.
    let reached = lock.reach(|_| Need::Yes);
    let unreached = (0..reached.len()).filter(|node| reached[*node] == Need::No);
    lock.edges.extend(unreached.map(|to| Edge {
        from: None,
        to,
        condition: Condition::new(None, true),
    }));
    Ok(lock)
}

fn edges(packages: &[Package], manifest: &Manifest) -> Vec<Edge> {
    let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
    for (at, package) in packages.iter().enumerate() {
        by_name.entry(&package.name).or_default().push(at);
    }
    let mut edges = Vec::new();
    let mut add = |from: Option<usize>, dependency: &Dependency, is_optional: bool| {
        let namesakes = by_name
            .get(dependency.name.as_str())
            .into_iter()
            .flatten()
            .copied();
        let meant: Vec<usize> = namesakes
            .filter(|at| packages[*at].is_meant_by(dependency))
            .collect();
        let condition =
            Condition::new(dependency.marker.as_deref(), is_optional || meant.len() > 1);
        edges.extend(meant.into_iter().map(|to| Edge {
            from,
            to,
            condition: condition.clone(),
        }));
    };
    for dependency in &manifest.requirements {
        add(None, dependency, false);
    }
    for (at, package) in packages.iter().enumerate() {
        for dependency in &package.dependencies {
            add(Some(at), dependency, false);
        }
        let extras = package.optional_dependencies.values();
        let groups = package.dev_dependencies.values();
        for dependency in extras.chain(groups).flatten() {
            add(Some(at), dependency, true);
        }
    }
    let roots = (0..packages.len()).filter(|at| packages[*at].is_in_workspace());
    edges.extend(roots.map(|to| Edge {
        from: None,
        to,
        condition: Condition::default(),
    }));
    edges
}
