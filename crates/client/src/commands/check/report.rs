//! What `check` prints: a line for each environment on its machine, and then the findings.

use anyhow::{Result, ensure};
use serde::Serialize;

use wheel::native::environment::{Finding, Level};
use wheel::packaging::text::count;

use super::locked::Environment;
use super::machine::NamedMachine;
use crate::terminal::output::Output;

#[derive(Default, Serialize)]
pub struct Report {
    environments: Vec<Checked>,
    findings: Vec<Placed>,
}

#[derive(Serialize)]
struct Checked {
    environment: String,
    machine: &'static str,
    description: String,
    wheels: Vec<String>,
    errors: usize,
    warnings: usize,
}

/// A finding, and where it was made.
#[derive(Serialize)]
struct Placed {
    environment: String,
    machine: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

impl Checked {
    fn line(&self) -> String {
        let outcome = match (self.errors, self.warnings) {
            (0, 0) => "nothing found".to_owned(),
            (0, warnings) => count(warnings, "warning"),
            (errors, 0) => count(errors, "error"),
            (errors, warnings) => format!(
                "{} and {}",
                count(errors, "error"),
                count(warnings, "warning")
            ),
        };
        format!(
            "{} on {} ({}): {outcome} in {}",
            self.environment,
            self.machine,
            self.description,
            count(self.wheels.len(), "wheel")
        )
    }
}

impl Report {
    pub fn add(
        &mut self,
        environment: &Environment,
        machine: &NamedMachine,
        findings: Vec<Finding>,
    ) {
        let of_level = |level| {
            findings
                .iter()
                .filter(|finding| finding.level == level)
                .count()
        };
        let filenames = environment
            .wheels
            .iter()
            .map(|wheel| wheel.filename.as_str().to_owned());
        self.environments.push(Checked {
            environment: environment.name.clone(),
            machine: machine.name,
            description: machine.description.clone(),
            wheels: filenames.collect(),
            errors: of_level(Level::Error),
            warnings: of_level(Level::Warning),
        });
        self.findings
            .extend(findings.into_iter().map(|finding| Placed {
                environment: environment.name.clone(),
                machine: machine.name,
                finding,
            }));
    }

    /// Prints it, and fails if there is an error. If `is_strict`, a warning is enough.
    pub fn finish(mut self, is_strict: bool, out: Output) -> Result<()> {
        self.findings.sort_by_key(|placed| placed.finding.level);
        out.result(&self, || self.text())?;
        let has = |level| {
            self.findings
                .iter()
                .any(|placed| placed.finding.level == level)
        };
        ensure!(!has(Level::Error), "The check has failed.");
        ensure!(
            !(is_strict && has(Level::Warning)),
            "There are warnings, and --strict fails on those."
        );
        Ok(())
    }

    fn text(&self) -> Vec<String> {
        let mut lines: Vec<String> = self.environments.iter().map(Checked::line).collect();
        for (finding, environments) in self.each_once() {
            lines.push(String::new());
            lines.push(format!(
                "{} ({}:{}): {}",
                finding.level, finding.kind, finding.packages[0], finding.message
            ));
            if self.environments.len() > 1 {
                lines.push(format!("  In: {}", environments.join(", ")));
            }
            if let Some(symptom) = &finding.symptom {
                lines.push(format!("  You would see: {symptom}"));
            }
            lines.push(format!("  Fix: {}", finding.fix));
        }
        lines
    }

    /// Each finding with the environments that have it, since a lock file's extras share most of theirs.
    fn each_once(&self) -> Vec<(&Finding, Vec<&str>)> {
        let mut all: Vec<(&Finding, Vec<&str>)> = Vec::new();
        for Placed {
            environment,
            finding,
            ..
        } in &self.findings
        {
            match all
                .iter_mut()
                .find(|(known, _)| known.message == finding.message)
            {
                Some((_, environments)) => environments.push(environment),
                None => all.push((finding, vec![environment])),
            }
        }
        all
    }
}
