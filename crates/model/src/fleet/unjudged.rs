//! The findings about what cannot be installed, or cannot be judged.

use wheel::native::environment::{Finding, Kind, Level};
use wheel::packaging::filename::Filename;
use wheel::packaging::text::{ascii_line, count, quote};

use crate::lockfile::{Installed, Locked, Need};
use crate::release::choice::Machine;

fn finding(level: Level, project: &str, message: String, fix: &str) -> Finding {
    Finding::new(Kind::Wheel, level, [project], message, fix.to_owned())
}

pub fn other_python(required: &str, machine: &Machine) -> Finding {
    let message = format!(
        "It is locked for Python {}, and not for {machine}.",
        quote(required)
    );
    finding(
        Level::Error,
        "python",
        message,
        "Use such a Python, or lock it again.",
    )
}

pub fn other_machines(machine: &Machine) -> Finding {
    let message = format!("It is locked only for other machines than {machine}.");
    finding(
        Level::Error,
        "python",
        message,
        "Add that machine to the project's environments, and lock it again.",
    )
}

pub fn two_versions(one: &Locked, other: &Locked) -> Finding {
    let message = format!("It asks for both {one} and {other}.");
    finding(
        Level::Error,
        one.project.as_str(),
        message,
        "Remove one, or give each a marker.",
    )
}

pub fn only_sdist(locked: &Locked, machine: &Machine) -> Finding {
    let message = format!(
        "{locked} has only source code for {machine}. What is built from that cannot be checked."
    );
    let fix = "Use a version that has a wheel, or check the installed environment.";
    finding(Level::Warning, locked.project.as_str(), message, fix)
}

pub fn no_file(locked: &Locked, need: Need, machine: &Machine) -> Finding {
    let (level, doubt) = match need {
        Need::Yes => (Level::Error, ""),
        _ => (
            Level::Warning,
            " The lock file does not show whether it is needed there.",
        ),
    };
    let message = format!("{locked} has no file for {machine}.{doubt}");
    let fix = "Use a version that has one, or leave it out there with a marker.";
    Finding {
        symptom: Some(format!(
            "ERROR: No matching distribution found for {locked}"
        )),
        ..finding(level, locked.project.as_str(), message, fix)
    }
}

/// The warnings for packages from git or from an archive of source code. A folder is the project's own.
pub fn built_from_source(installed: &Installed) -> Vec<Finding> {
    let mut findings = Vec::new();
    for one in &installed.passed_over {
        if one.kind != "path" || Filename::has_package_suffix(&one.name) {
            let name = ascii_line(&one.name);
            let message = format!("{name} is built from source code, and cannot be checked.");
            findings.push(finding(
                Level::Warning,
                &name,
                message,
                "Check the installed environment.",
            ));
        }
    }
    findings
}

/// `why` and `fix` are sentences.
pub fn not_fetched(locked: &Locked, why: &str, fix: &str) -> Finding {
    let message = format!("{locked} cannot be fetched or read, so it is not checked. {why}");
    finding(Level::Error, locked.project.as_str(), message, fix)
}

/// For a whole environment. `why` is a sentence.
pub fn not_judged(why: &str) -> Finding {
    let message = format!("It could not be checked. {why}");
    finding(
        Level::Error,
        "python",
        message,
        "Mend that, and save it again.",
    )
}

/// For an installed package. Other installers than pip and uv may leave out what is read here.
pub fn not_read(project: &str, why: &str) -> Finding {
    let message = format!("{project} cannot be read, so it is not checked. {why}");
    finding(
        Level::Warning,
        project,
        message,
        "Install it again, with pip or uv.",
    )
}

/// For an installed package. `paths` is not empty.
pub fn files_gone(project: &str, paths: &[String]) -> Finding {
    let message = format!(
        "{project} has lost {}, such as {}. Uninstalling a package that overlaps it does that.",
        count(paths.len(), "file"),
        quote(&paths[0])
    );
    finding(Level::Warning, project, message, "Install it again.")
}

/// For an installed package.
pub fn for_other_machine(project: &str, objection: &str) -> Finding {
    let message = format!("{project} is {objection}.");
    finding(
        Level::Error,
        project,
        message,
        "Install the environment again, for that machine.",
    )
}
