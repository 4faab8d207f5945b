//! Machines, checks that the server runs, and saved environments.

mod checks;
mod machines;
mod page;
mod saved;

use std::process::Command;

use serde_json::Value;

use crate::check::{NOTHING, findings_in, report_of};
use crate::support::*;

const B200: &str = "--gpu b200 --python cp312 --platform linux_x86_64";
const H100: &str = "--gpu h100 --python cp312 --platform linux_x86_64";

/// A wheel for x86-64 with one of the fixtures in a folder of its own.
fn built(name_and_version: &str, fixture: &str) -> Package {
    let (name, _) = name_and_version.split_once('-').unwrap();
    Package::named(&format!("{name_and_version}-py3-none-linux_x86_64.whl"))
        .library(&format!("{name}/_C.so"), fixture)
}

/// An index with `kit` 1 to 3, and torch 2.1 to 2.4, which runs on a B200 from 2.3 on.
fn index() -> Mock {
    let index = Mock::new();
    let torches = [1, 2, 3, 4].map(|minor| {
        let fixture = if minor < 3 {
            "cu12-sm80-sm90.so"
        } else {
            "cu12-sm100-sm120.so"
        };
        built(&format!("torch-2.{minor}"), fixture)
    });
    offer(&index, "", "torch", &torches.each_ref());
    let kits = ["kit-1", "kit-2", "kit-3"].map(Package::pure);
    offer(&index, "", "kit", &kits.each_ref());
    index
}

/// `wheelyard check` of pins, which have spaces between them. No wheel here brings the CUDA that the fixtures need.
fn checking(app: &TestApp, pins: &str, flags: &str) -> Command {
    write(app.path("pins.txt"), pins.replace(' ', "\n"));
    let mut command = app.command(&format!("check pins.txt --ignore library:torch {flags}"));
    command.current_dir(app.path(""));
    command
}

fn findings(app: &TestApp, pins: &str, flags: &str) -> Vec<String> {
    findings_in(&checking(app, pins, &format!("{flags} --json")).run())
}

/// Saves pins, whatever is found in them.
#[track_caller]
fn save(app: &TestApp, name: &str, pins: &str) {
    let ran = checking(app, pins, &format!("--save {name} --python cp312")).run();
    assert_has(&ran.err, "Saved as");
}

fn saved_findings(app: &TestApp, arguments: &str) -> Vec<String> {
    findings_in(&app.run(&format!("check --saved {arguments} --json")))
}

/// One field of each item.
fn column(items: &Value, field: &str) -> Vec<String> {
    let items = items.as_array().unwrap().iter();
    items
        .map(|item| item[field].as_str().unwrap().to_owned())
        .collect()
}
