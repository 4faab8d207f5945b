//! The Python that a lock file is installed with, on a machine that names none.

use std::path::Path;

use anyhow::{Context, Result};

use model::fleet::oldest_python;
use model::lockfile::Lock;
use model::release::choice::allows;
use wheel::packaging::tags::Interpreter;
use wheel::packaging::text::read_saved;

use crate::machine::find_python;

const NOT_KNOWN: &str = "It is not known which Python is meant. Give it, as --python cp312";

/// The one that `.python-version` beside the lock file names, or else this machine's. Where the lock file allows
/// neither, it is the oldest that it allows.
pub async fn of_lock_file(path: &Path, lock: &Lock) -> Result<Interpreter> {
    let pinned = read_saved(&path.with_file_name(".python-version")).ok();
    let pinned = pinned.as_deref().and_then(python_in_version_file);
    let mut candidates: Vec<Interpreter> = pinned.into_iter().chain(find_python().await?).collect();
    if let Some(required) = &lock.requires_python {
        candidates.retain(|python| allows(required, python));
    }
    let first = candidates.into_iter().next();
    first.or_else(|| oldest_python(lock)).context(NOT_KNOWN)
}

pub async fn of_this_machine() -> Result<Interpreter> {
    find_python().await?.context(NOT_KNOWN)
}

/// The Python in a text such as `3.12.4`, `3.13t` or `cpython@3.12`.
fn python_in_version_file(text: &str) -> Option<Interpreter> {
    let line = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('#'))?;
    let implementation = if line.starts_with("pypy") { "pp" } else { "cp" };
    let version = line
        .trim_start_matches(|c: char| !c.is_ascii_digit())
        .split('-')
        .next()?;
    let threading = if version.ends_with('t') || version.ends_with("freethreaded") {
        "t"
    } else {
        ""
    };
    let numbers: String = version
        .split(|c: char| !c.is_ascii_digit())
        .take(2)
        .collect();
    format!("{implementation}{numbers}{threading}").parse().ok()
}
