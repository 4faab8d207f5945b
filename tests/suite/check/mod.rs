//! `wheelyard check`, which needs no server.

mod between_wheels;
mod inputs;
mod machines;

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::*;

/// Someone's home, with a folder `dist` of wheels.
struct Desk {
    home: TempDir,
}

impl Desk {
    fn with(wheels: &[&Package]) -> Self {
        let desk = Self {
            home: TempDir::new().unwrap(),
        };
        std::fs::create_dir(desk.path("dist")).unwrap();
        for wheel in wheels {
            wheel.save_in(desk.path("dist"));
        }
        desk
    }

    fn path(&self, below: &str) -> PathBuf {
        self.home.path().join(below)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = wheelyard();
        command
            .arg("check")
            .args(arguments.split_whitespace())
            .env("HOME", self.home.path())
            .current_dir(self.home.path());
        command
    }

    /// Checks pins, which have spaces between them, against `dist`. The machine has Python 3.12 and no GPU.
    fn check(&self, pins: &str, flags: &str) -> Ran {
        write(self.path("pins.txt"), pins.replace(' ', "\n"));
        let platform = if flags.contains("--platform") {
            String::new()
        } else {
            format!("--platform {}", linux())
        };
        let line = format!("pins.txt --find-links dist --python cp312 {platform} {flags}");
        self.command(&line).run()
    }

    fn findings(&self, pins: &str, flags: &str) -> Vec<String> {
        findings_in(&self.check(pins, &format!("{flags} --json")))
    }
}

fn linux() -> String {
    format!("linux_{}", std::env::consts::ARCH)
}

pub fn report_of(ran: &Ran) -> Value {
    serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{}{}", ran.out, ran.err))
}

/// Each finding as `LEVEL KIND PACKAGE...`. It asserts that the command failed just if there is an error.
#[track_caller]
pub fn findings_in(ran: &Ran) -> Vec<String> {
    let mut findings = Vec::new();
    for finding in report_of(ran)["findings"].as_array().unwrap() {
        let packages = finding["packages"].as_array().unwrap();
        let words = [&finding["level"], &finding["kind"]]
            .into_iter()
            .chain(packages);
        let words: Vec<&str> = words.map(|word| word.as_str().unwrap()).collect();
        findings.push(words.join(" "));
    }
    let has_error = findings.iter().any(|finding| finding.starts_with("error"));
    assert_eq!(ran.code, Some(has_error.into()), "{findings:?} {}", ran.err);
    findings
}

pub const NOTHING: [&str; 0] = [];
