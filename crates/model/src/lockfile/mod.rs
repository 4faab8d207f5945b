//! Lock files, as uv, Poetry and pip write them. Nothing here resolves a dependency.

mod expression;
mod lock;
mod marker;
mod poetry;
mod project;
mod pylock;
mod requirements;
mod selection;
#[cfg(test)]
mod tests;
mod uv;

use std::path::Path;

use wheel::packaging::text::{ascii_line, read_saved_within};

use self::lock::Unreadable;
use self::project::Project;

pub use lock::{Installed, Lock, Locked, LockedFile, Need, PassedOver, Source};
pub use selection::Selection;

const MAX_BYTES: u64 = 64 << 20;
const FORMATS: &str = "Give a uv.lock, a pylock.toml, a poetry.lock or pinned requirements.";
/// The lock files that are not read here: a text that only they have, their name, and the command that converts them.
const OTHER_FORMATS: [(&str, &str, &str); 4] = [
    (
        "\nlock_version = ",
        "pdm.lock",
        "pdm export -f pylock -o pylock.toml",
    ),
    (
        "\"pipfile-spec\"",
        "Pipfile.lock",
        "pipenv requirements --hash > pinned.txt",
    ),
    (
        "\"pex_version\"",
        "pex lock",
        "pex3 lock export -o pinned.txt LOCKFILE",
    ),
    (
        "\nenvironments:\n",
        "pixi.lock",
        "pixi run pip list --format=freeze > pinned.txt",
    ),
];

/// Reads a lock file. The content tells the format, since lock files go by many names. The error is a whole sentence.
pub fn read(path: &Path) -> Result<Lock, String> {
    read_with(path, &|path| read_saved_within(path, MAX_BYTES))
}

/// As `read`, where `read_file` gives the text of the lock file and of those beside it.
pub(crate) fn read_with(path: &Path, read_file: &requirements::ReadFile) -> Result<Lock, String> {
    let text = read_file(path).map_err(|why| format!("{} {why}. {FORMATS}", path.display()))?;
    let lock = parse(path, &text, read_file)?;
    if lock.packages.is_empty() && lock.passed_over.is_empty() {
        return Err(format!("{} names no package. {FORMATS}", path.display()));
    }
    Ok(lock)
}

/// Parses the text of a lock file. `read_file` gives the files that requirements include.
pub(crate) fn parse(
    path: &Path,
    text: &str,
    read_file: &requirements::ReadFile,
) -> Result<Lock, String> {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_ascii_lowercase();
    let worded = |error: Unreadable| match error {
        Unreadable::Toml { error, start } => {
            format!("{} {}", path.display(), unreadable(text, &error, start))
        }
        Unreadable::Other(why) => format!("{} {why}", path.display()),
    };
    if !name.ends_with(".txt") && uv::is_one(text) {
        return uv::parse(text, &Project::beside(path, read_file)).map_err(worded);
    }
    if let Some((_, format, command)) = OTHER_FORMATS.iter().find(|(sign, ..)| text.contains(sign))
    {
        return Err(format!(
            "{} is a {format}, which is not read here. Run '{command}', and give what that writes.",
            path.display()
        ));
    }
    let has_tables = text.lines().any(|line| line.starts_with("[[package"));
    let must_be_toml = has_tables
        || name.ends_with(".toml")
        || ["uv.lock", "poetry.lock"].contains(&name.as_str());
    let table = match text.parse::<toml::Table>() {
        Err(error) if must_be_toml => return Err(worded(error.into())),
        parsed => parsed.unwrap_or_default(),
    };
    let has_metadata = |key| {
        table
            .get("metadata")
            .is_some_and(|metadata| metadata.get(key).is_some())
    };
    let parsed = if text.trim_start().starts_with('{') {
        Err(Unreadable::Other(format!(
            "is JSON, which no lock file that is known here is. {FORMATS}"
        )))
    } else if table.is_empty() || name.ends_with(".txt") {
        // `six=1` is TOML too.
        return requirements::parse(path, text, read_file);
    } else if table.contains_key("lock-version") {
        // The table takes twenty times the memory of the text, and so does parsing that again.
        drop(table);
        pylock::parse(text)
    } else if has_metadata("content-hash") {
        drop(table);
        poetry::parse(text, &Project::beside(path, read_file))
    } else if table.contains_key("project") {
        Err(Unreadable::Other(
            "is a project, and no lock file. Run 'uv lock', and give uv.lock.".to_owned(),
        ))
    } else {
        Err(Unreadable::Other(format!(
            "is in no format that is known here. {FORMATS}"
        )))
    };
    parsed.map_err(worded)
}

/// Says where and why TOML cannot be read. The line itself is not shown, since it may hold a password.
fn unreadable(text: &str, error: &toml::de::Error, start: usize) -> String {
    let offset = start + error.span().map_or(0, |span| span.start);
    let before = &text.as_bytes()[..offset.min(text.len())];
    let line = before.iter().filter(|byte| **byte == b'\n').count() + 1;
    let why = error
        .message()
        .split(['"', '\n'])
        .next()
        .unwrap_or_default()
        .trim();
    format!(
        "cannot be read at line {line} ({}). Have its tool write it again.",
        ascii_line(why)
    )
}
