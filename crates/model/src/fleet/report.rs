//! What a check has found.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use wheel::native::environment::{Finding, Level};
use wheel::packaging::text::count;

use super::environment::Environment;
use super::machine::NamedMachine;

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct CheckReport {
    pub environments: Vec<Checked>,
    pub findings: Vec<Placed>,
}

/// One environment on one machine.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Checked {
    pub environment: String,
    pub machine: String,
    pub description: String,
    pub wheels: Vec<String>,
    pub errors: usize,
    pub warnings: usize,
}

/// A finding, and where it was made.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Placed {
    pub environment: String,
    pub machine: String,
    #[serde(flatten)]
    pub finding: Finding,
}

/// How a lock file fares on one machine, with all its sets of extras.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Standing {
    pub machine: String,
    pub errors: usize,
    pub warnings: usize,
    pub first_error: Option<Finding>,
}

/// As `1 error and 2 warnings`.
pub fn describe_counts(errors: usize, warnings: usize) -> String {
    match (errors, warnings) {
        (0, 0) => "nothing found".to_owned(),
        (0, _) => count(warnings, "warning"),
        (_, 0) => count(errors, "error"),
        _ => format!(
            "{} and {}",
            count(errors, "error"),
            count(warnings, "warning")
        ),
    }
}

impl Checked {
    pub fn line(&self) -> String {
        format!(
            "{} on {} ({}): {} in {}",
            self.environment,
            self.machine,
            self.description,
            describe_counts(self.errors, self.warnings),
            count(self.wheels.len(), "wheel")
        )
    }
}

impl CheckReport {
    /// Adds an environment that has been judged.
    pub fn add(&mut self, environment: Environment, machine: &NamedMachine) {
        let Environment {
            name,
            wheels,
            findings,
            ..
        } = environment;
        let errors = findings
            .iter()
            .filter(|finding| finding.level == Level::Error)
            .count();
        self.environments.push(Checked {
            environment: name.clone(),
            machine: machine.name.clone(),
            description: machine.description.clone(),
            wheels: wheels
                .iter()
                .map(|wheel| wheel.filename.as_str().to_owned())
                .collect(),
            errors,
            warnings: findings.len() - errors,
        });
        for finding in findings {
            self.findings.push(Placed {
                environment: name.clone(),
                machine: machine.name.clone(),
                finding,
            });
        }
        self.findings.sort_by_key(|placed| placed.finding.level);
    }

    pub fn join(&mut self, other: Self) {
        self.environments.extend(other.environments);
        self.findings.extend(other.findings);
        self.findings.sort_by_key(|placed| placed.finding.level);
    }

    pub fn keep_machines(&mut self, is_wanted: impl Fn(&str) -> bool) {
        self.environments
            .retain(|checked| is_wanted(&checked.machine));
        self.findings.retain(|placed| is_wanted(&placed.machine));
    }

    pub fn has(&self, level: Level) -> bool {
        self.findings
            .iter()
            .any(|placed| placed.finding.level == level)
    }

    /// Each finding once, with where it was made. Extras and machines share most of theirs.
    pub fn each_once(&self) -> Vec<(&Finding, String)> {
        let mut positions = HashMap::new();
        let mut groups: Vec<Vec<&Placed>> = Vec::new();
        for placed in &self.findings {
            let key = (&placed.finding.message, &placed.finding.fix);
            let position = *positions.entry(key).or_insert(groups.len());
            if position == groups.len() {
                groups.push(Vec::new());
            }
            groups[position].push(placed);
        }
        groups
            .iter()
            .map(|group| (&group[0].finding, self.describe_places(group)))
            .collect()
    }

    /// Names the environments and the machines, as far as the report has several of those.
    fn describe_places(&self, group: &[&Placed]) -> String {
        let first = &self.environments[0];
        let has_environments = self
            .environments
            .iter()
            .any(|other| other.environment != first.environment);
        let has_machines = self
            .environments
            .iter()
            .any(|other| other.machine != first.machine);
        let mut places = Vec::new();
        for placed in group {
            match (has_environments, has_machines) {
                (true, true) => {
                    places.push(format!("{} on {}", placed.environment, placed.machine))
                }
                (true, false) => places.push(placed.environment.clone()),
                (false, true) => places.push(placed.machine.clone()),
                (false, false) => {}
            }
        }
        places.join(", ")
    }

    /// One for each machine. A finding that several sets of extras share counts once.
    pub fn standings(&self) -> Vec<Standing> {
        let machines: BTreeSet<&String> = self
            .environments
            .iter()
            .map(|checked| &checked.machine)
            .collect();
        let standing_on = |machine: &String| {
            let of_level = |level| {
                let all = self.findings.iter();
                all.filter(move |placed| {
                    placed.machine == *machine && placed.finding.level == level
                })
            };
            let count_of = |level| {
                of_level(level)
                    .map(|placed| &placed.finding.message)
                    .collect::<BTreeSet<_>>()
                    .len()
            };
            Standing {
                machine: machine.clone(),
                errors: count_of(Level::Error),
                warnings: count_of(Level::Warning),
                first_error: of_level(Level::Error)
                    .next()
                    .map(|placed| placed.finding.clone()),
            }
        };
        machines.into_iter().map(standing_on).collect()
    }
}
