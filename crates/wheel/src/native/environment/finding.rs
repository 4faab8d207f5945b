//! One thing that will or may fail in an environment.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::packaging::name::ProjectName;
use crate::packaging::text::{count, quote};

/// How many of a list a message names.
const MOST_NAMED: usize = 4;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[schema(as = FindingKind)]
pub enum Kind {
    Wheel,
    Gpu,
    Driver,
    Glibc,
    Library,
    Symbol,
    Numpy,
    Overlap,
    Policy,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = FindingLevel)]
pub enum Level {
    /// It will fail.
    Error,
    /// It may fail, or depends on what the host has.
    Warning,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = EnvironmentFinding)]
pub struct Finding {
    pub kind: Kind,
    pub level: Level,
    /// The one that fails comes first.
    pub packages: Vec<String>,
    pub message: String,
    /// What the user would have met.
    pub symptom: Option<String>,
    pub fix: String,
    /// The packages of which another version may be the cure, the likeliest first.
    #[serde(skip)]
    pub leads: Vec<Lead>,
}

#[derive(Clone, Debug)]
pub struct Lead {
    pub project: ProjectName,
    pub direction: Direction,
}

/// Where to look for another version.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Newer,
    Older,
    Either,
}

/// What `--ignore KIND:PACKAGE` names.
#[derive(Clone, Debug)]
pub struct Ignored {
    kind: Kind,
    project: ProjectName,
}

impl Finding {
    pub fn new<'a>(
        kind: Kind,
        level: Level,
        projects: impl IntoIterator<Item = &'a str>,
        message: String,
        fix: String,
    ) -> Self {
        let mut packages: Vec<String> = Vec::new();
        for project in projects {
            if !packages.iter().any(|known| known == project) {
                packages.push(project.to_owned());
            }
        }
        Self {
            kind,
            level,
            packages,
            message,
            symptom: None,
            fix,
            leads: Vec::new(),
        }
    }

    pub fn seen_as(self, symptom: impl Into<String>) -> Self {
        Self {
            symptom: Some(symptom.into()),
            ..self
        }
    }

    pub fn with_lead(mut self, project: &ProjectName, direction: Direction) -> Self {
        self.leads.push(Lead {
            project: project.clone(),
            direction,
        });
        self
    }

    /// Its kind and its first package, as `--ignore` takes them.
    pub fn label(&self) -> String {
        format!(
            "{}:{}",
            self.kind,
            self.packages.first().map_or("", String::as_str)
        )
    }

    pub fn is_ignored_by(&self, ignored: &[Ignored]) -> bool {
        let is_ignored =
            |package: &String| ignored.iter().any(|one| one.is_for(self.kind, package));
        self.packages.iter().any(is_ignored)
    }
}

impl Ignored {
    pub(super) fn is_for(&self, kind: Kind, project: &str) -> bool {
        self.kind == kind && self.project.as_str() == project
    }
}

crate::serde_as_text!(Ignored);

impl fmt::Display for Ignored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.project)
    }
}

impl FromStr for Ignored {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let (kind, project) = text.trim().split_once(':')?;
            Some(Self {
                kind: kind.parse().ok()?,
                project: project.parse().ok()?,
            })
        };
        read().ok_or_else(|| {
            let kinds = <Kind as strum::VariantNames>::VARIANTS.join(", ");
            format!(
                "{} is not KIND:PACKAGE, as library:numba is. The kinds are {kinds}.",
                quote(text)
            )
        })
    }
}

/// `a`, `a and b`, `a, b and c`, or the first few and how many others.
pub(super) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if names.len() > MOST_NAMED {
        let others = names.split_off(MOST_NAMED - 1).len();
        names.push(count(others, "other"));
    }
    let last = names.pop().unwrap_or_default();
    if names.is_empty() {
        last
    } else {
        format!("{} and {last}", names.join(", "))
    }
}
