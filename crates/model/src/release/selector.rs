//! How commands name files: a project or a glob, with `==VERSION` or any other specifier if you like, or a filename.

use std::fmt;
use std::str::FromStr;

use pep440_rs::VersionSpecifiers;

use wheel::packaging::filename::Filename;
use wheel::packaging::text::quote;
use wheel::packaging::version;
use wheel::packaging::version::{Version, pin_matches};

use super::entry::Entry;
use crate::advice::Advice;
use crate::glob::Glob;
use crate::refusal::{Refusal, Result, suggest};
use crate::release::binaries::Inspected;

const LONGEST_SPECIFIER: usize = 400;

#[derive(Clone, Debug, PartialEq)]
pub struct Selector {
    pub projects: Glob,
    /// From `==VERSION`, or from the filename.
    pub version: Option<Version>,
    /// Any other specifier, such as `>=1.3,<2`.
    range: Option<VersionSpecifiers>,
    pub filename: Option<String>,
}

impl Selector {
    pub fn new(projects: Glob, version: Option<Version>) -> Self {
        Self {
            projects,
            version,
            range: None,
            filename: None,
        }
    }

    pub fn matches(&self, entry: &Entry) -> bool {
        self.matches_file(&entry.filename)
    }

    pub fn matches_file(&self, file: &Filename) -> bool {
        match &self.filename {
            Some(filename) => filename == file.as_str(),
            None => self.projects.matches(file.project.as_str()) && self.admits(&file.version),
        }
    }

    pub fn matches_version(&self, entry: &Entry) -> bool {
        self.admits(&entry.filename.version)
    }

    pub fn admits(&self, version: &Version) -> bool {
        self.version
            .as_ref()
            .is_none_or(|wanted| pin_matches(wanted, version))
            && self
                .range
                .as_ref()
                .is_none_or(|range| range.contains(version))
    }

    /// Whether a lock file's pin may mean a version that it admits. One without a label may mean any label.
    pub fn may_be_pinned_by(&self, pin: &Version) -> bool {
        self.admits(pin)
            || self
                .version
                .as_ref()
                .is_some_and(|own| pin_matches(pin, own))
    }

    /// Whether it names the versions that it means, and not just their project.
    pub fn has_versions(&self) -> bool {
        self.version.is_some() || self.range.is_some()
    }

    /// Refuses a rule that would silently match nothing: pip prints a release as `litellm-1.82.7`, which reads as a project.
    pub fn check_as_rule(&self) -> Result<()> {
        let name = self.projects.to_string();
        let numbers = name
            .split('-')
            .skip(1)
            .filter(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        if !self.has_versions() && numbers.count() > 1 {
            return Err(Refusal::invalid(format!(
                "The rule {name} names a whole project. For one release, write PROJECT==VERSION. \
                 For a project of that name, write '{name}>=0'."
            )));
        }
        Ok(())
    }

    /// Whether it names one release of one project, by `==` or by a filename.
    pub fn is_exact(&self) -> bool {
        self.filename.is_some() || (self.version.is_some() && self.projects.literal().is_some())
    }

    /// The refusal for a selector that matches nothing, with a suggestion.
    /// `entries` are those of the projects that it names, and `projects` all in the channel.
    pub fn nothing_matches(&self, place: &str, entries: &[Entry], projects: &[String]) -> Refusal {
        let near = if entries.is_empty() {
            suggest(&self.projects.to_string(), projects)
        } else if let Some(filename) = &self.filename {
            suggest(
                filename,
                entries.iter().map(|entry| entry.filename.as_str()),
            )
        } else {
            let labelled = self.version.as_ref().is_some_and(Version::is_local);
            let pin = |entry: &Entry| {
                let version = if labelled {
                    entry.filename.version.clone()
                } else {
                    entry.release()
                };
                format!("{}=={version}", entry.filename.project)
            };
            suggest(&self.to_string(), entries.iter().map(pin))
        };
        let refusal = Refusal::absent(format!(
            "Nothing in {place} matches {}.{near}",
            quote(&self.to_string())
        ));
        if near.is_empty() {
            refusal.advising(Advice::ListFiles)
        } else {
            refusal
        }
    }
}

impl FromStr for Selector {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        if Filename::has_package_suffix(text) && !text.contains("==") {
            let name: Filename = text.parse()?;
            // Where an sdist's project name ends is only known from its archive.
            let projects =
                format!("{}{}", name.project, if name.is_wheel() { "" } else { "*" }).parse()?;
            return Ok(Self {
                filename: Some(text.to_owned()),
                ..Self::new(projects, Some(name.version))
            });
        }
        let unreadable = || {
            Refusal::invalid(format!(
                "{} names no files. Write PROJECT, PROJECT==VERSION, 'PROJECT>=VERSION', 'GLOB==VERSION' or a filename.",
                quote(text)
            ))
        };
        let (projects, specifier) =
            text.split_at(text.find(['=', '<', '>', '!', '~']).unwrap_or(text.len()));
        let projects = projects.parse().map_err(|_| unreadable())?;
        match specifier
            .strip_prefix("===")
            .or(specifier.strip_prefix("=="))
        {
            _ if specifier.is_empty() => Ok(Self::new(projects, None)),
            _ if specifier.contains(';') => Err(unreadable()),
            Some(exact) if !exact.contains([',', '*']) => {
                Ok(Self::new(projects, Some(version::parse(exact.trim())?)))
            }
            _ if specifier.len() > LONGEST_SPECIFIER || !specifier.is_ascii() => Err(unreadable()),
            _ => Ok(Self {
                range: Some(specifier.parse().map_err(|_| unreadable())?),
                ..Self::new(projects, None)
            }),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.filename, &self.version) {
            (Some(filename), _) => f.write_str(filename),
            (None, Some(version)) => write!(f, "{}=={version}", self.projects),
            (None, None) => {
                self.projects.fmt(f)?;
                self.range
                    .iter()
                    .try_for_each(|range| f.write_str(&range.to_string().replace(' ', "")))
            }
        }
    }
}

wheel::serde_as_text!(Selector);
