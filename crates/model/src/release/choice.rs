//! Which file an installer takes from a page.

use std::fmt;

use pep440_rs::VersionSpecifier;

use wheel::packaging::filename::{Filename, Kind};
use wheel::packaging::tags::{Interpreter, Platform};
use wheel::packaging::variant::{build_marks, starts_with_commit};
use wheel::packaging::version;
use wheel::packaging::version::{local_label, release_of};

/// No Python has had so many patch releases.
const LAST_PATCH: u64 = 99;

/// Where a file is to be installed. What is not given fits everything.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub python: Option<Interpreter>,
    pub platform: Option<Platform>,
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.python, &self.platform) {
            (Some(python), Some(platform)) => write!(f, "{python} on {platform}"),
            (Some(python), None) => python.fmt(f),
            (None, Some(platform)) => platform.fmt(f),
            (None, None) => f.write_str("any machine"),
        }
    }
}

impl Machine {
    /// Why an installer on this machine passes the file over, if it does.
    pub fn objection(&self, filename: &Filename, requires_python: Option<&str>) -> Option<String> {
        if let Some(tags) = filename.tags() {
            if let Some(python) = self.python.as_ref().filter(|python| !tags.runs_on(python)) {
                return Some(format!(
                    "built for {}-{}, not {python}",
                    tags.python, tags.abi
                ));
            }
            if let Some(platform) = self
                .platform
                .as_ref()
                .filter(|platform| !tags.fits(platform))
            {
                return Some(format!("built for {}, not {platform}", tags.platform));
            }
        }
        let (python, required) = self.python.as_ref().zip(requires_python)?;
        (!allows(required, python)).then(|| format!("requires Python {required}"))
    }
}

/// Whether some patch release of `python` meets `required`.
pub fn allows(required: &str, python: &Interpreter) -> bool {
    latest_patch(required, python).is_some()
}

/// The last number of the latest patch release of `python` that meets `required`. Installers ignore what they cannot read.
pub fn latest_patch(required: &str, python: &Interpreter) -> Option<u64> {
    let clauses: Vec<VersionSpecifier> = required
        .split(',')
        .filter_map(|clause| clause.trim().parse().ok())
        .collect();
    let minor = version::parse(&python.version()).ok()?;
    (0..=LAST_PATCH).rev().find(|patch| {
        let version = version::Version::new(minor.release().iter().chain([patch]));
        clauses.iter().all(|clause| clause.contains(&version))
    })
}

/// The key by which installers order files.
/// They take the greatest: a final release if there is one, the highest version, a wheel, its narrowest tags.
pub fn preference(filename: &Filename) -> impl Ord + use<> {
    let fit = match &filename.kind {
        Kind::Sdist(_) => None,
        Kind::Wheel { build, tags, .. } => {
            let build = build.clone().unwrap_or_default();
            let number: Option<u64> = build
                .split(|c: char| !c.is_ascii_digit())
                .next()
                .and_then(|digits| digits.parse().ok());
            let abi = (tags.abi != "none", !tags.abi.starts_with("abi3"));
            Some((
                abi,
                !tags.is_pure(),
                Interpreter::of(tags),
                tags.platform_version(),
                !tags.platform.contains("universal2"),
                number,
                build,
            ))
        }
    };
    (
        !filename.version.any_prerelease(),
        filename.version.clone(),
        fit,
    )
}

/// Whether installers order this file among the builds of its release by a commit's hash, which says nothing of its age.
pub fn is_ordered_by_commit(filename: &Filename) -> bool {
    starts_with_commit(&local_label(&filename.version))
}

pub fn is_other_commit(one: &Filename, other: &Filename) -> bool {
    let marks = |filename: &Filename| build_marks(&local_label(&filename.version));
    release_of(&one.version) == release_of(&other.version)
        && [one, other].into_iter().all(is_ordered_by_commit)
        && marks(one) != marks(other)
}

pub fn commit_order_warning(filename: &Filename) -> String {
    let project = &filename.project;
    let release = release_of(&filename.version);
    let numbers = release.only_release();
    format!(
        "{project} {release} has builds from several commits, and installers take the highest hash, not the newest build. \
         Give each its own .devN, as in {numbers}.dev20260102+LABEL."
    )
}

pub fn is_other_abi(one: &Filename, other: &Filename) -> bool {
    let abis = one.cxx11_abi().zip(other.cxx11_abi());
    release_of(&one.version) == release_of(&other.version)
        && abis.is_some_and(|(one, other)| one != other)
}
