//! Pinned requirements, read as pip reads them. No message shows a whole line, since a URL in it may hold a password.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use pep440_rs::Operator;
use pep508_rs::{Requirement, VersionOrUrl};

use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::quote;
use wheel::packaging::variant::Variant;
use wheel::packaging::version::Version;

use super::lock::{Lock, Locked, read_hash};
use super::marker::Condition;

const MOST_FILES: usize = 100;
const LONGEST_REQUIREMENT: usize = 1000;
const MOST_NAMED: usize = 5;

/// Reads an included file. The error continues a sentence that begins with the file's name.
pub type ReadFile = dyn Fn(&Path) -> Result<String, String>;

struct Line {
    project: ProjectName,
    /// The pinned version, if the line has one.
    version: Option<Version>,
    marker: Option<String>,
    hashes: Vec<String>,
    is_constraint: bool,
}

struct Reader<'a> {
    read_file: &'a ReadFile,
    seen: HashSet<(PathBuf, bool)>,
    lines: Vec<Line>,
    index_view: Variant,
    lock: Lock,
}

pub fn parse(path: &Path, text: &str, read_file: &ReadFile) -> Result<Lock, String> {
    let seen = HashSet::from([(tidied(path), false)]);
    let mut reader = Reader {
        read_file,
        seen,
        lines: Vec::new(),
        index_view: Variant::default(),
        lock: Lock::default(),
    };
    reader.read(path, text, false)?;
    let Reader {
        lines,
        index_view,
        mut lock,
        ..
    } = reader;
    let mut unpinned = Vec::new();
    for line in lines.iter().filter(|line| !line.is_constraint) {
        // A constraint, or another line for the project, may have the pin.
        let pins: Vec<&Line> = match line.version {
            Some(_) => vec![line],
            None => lines
                .iter()
                .filter(|other| other.project == line.project && other.version.is_some())
                .collect(),
        };
        if pins.is_empty() {
            unpinned.push(line.project.to_string());
        }
        for pin in pins {
            let Some(version) = pin.version.clone() else {
                continue;
            };
            let package = Locked {
                project: pin.project.clone(),
                version,
                index_view: index_view.clone(),
                files: Vec::new(),
                hashes: pin.hashes.clone(),
            };
            let marker = line.marker.as_deref().or(pin.marker.as_deref());
            lock.add(package, Condition::new(marker, false));
        }
    }
    if !unpinned.is_empty() {
        return Err(not_pinned(path, &unpinned));
    }
    Ok(lock)
}

/// The message for requirements that leave the versions of `projects` open.
fn not_pinned(path: &Path, projects: &[String]) -> String {
    let path = path.display();
    let named = projects[..projects.len().min(MOST_NAMED)].join(", ");
    let others = if projects.len() > MOST_NAMED {
        " and others"
    } else {
        ""
    };
    format!(
        "{path} does not pin {named}{others} with ==. Run 'uv pip compile {path} --generate-hashes -o pinned.txt', and give that."
    )
}

impl Reader<'_> {
    fn read(&mut self, path: &Path, text: &str, is_constraint: bool) -> Result<(), String> {
        for (number, line) in logical_lines(text) {
            let place = format!("{}, line {number}", path.display());
            if !line.starts_with('-') {
                self.requirement(&line, is_constraint, &place)
                    .map_err(|why| format!("{place}: {why}"))?;
                continue;
            }
            match option(&line) {
                ("-r" | "--requirement", name) => {
                    self.include(path, name, is_constraint, &place)?
                }
                ("-c" | "--constraint", name) => self.include(path, name, true, &place)?,
                ("-e" | "--editable", target) => self.pass_over(target, &place),
                ("-i" | "--index-url", url) => self.index_view = Variant::of_index(url),
                ("--hash", _) => {
                    return Err(format!(
                        "{place}: A hash belongs to no requirement. End the line before it with \\."
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn include(
        &mut self,
        from: &Path,
        name: &str,
        is_constraint: bool,
        place: &str,
    ) -> Result<(), String> {
        if name.contains("://") {
            return Err(format!(
                "{place}: It includes a URL. Download that file, and name its path."
            ));
        }
        let path = from.parent().unwrap_or(from).join(name);
        if !self.seen.insert((tidied(&path), is_constraint)) {
            return Ok(());
        }
        if self.seen.len() > MOST_FILES {
            return Err(format!(
                "{place}: Over {MOST_FILES} files include each other. Join some of them."
            ));
        }
        let text = (self.read_file)(&path)
            .map_err(|why| format!("{place}: {} {why}. Check its path.", quote(name)))?;
        self.read(&path, &text, is_constraint)
    }

    fn pass_over(&mut self, target: &str, place: &str) {
        let is_name = |name: &&str| name.parse::<ProjectName>().is_ok();
        let before_at = target
            .split_once('@')
            .and_then(|(name, _)| name.split('[').next())
            .map(str::trim);
        let egg = target
            .split_once("#egg=")
            .and_then(|(_, rest)| rest.split(['&', '[', ' ', ';']).next());
        let name = before_at.filter(is_name).or(egg.filter(is_name));
        let is_url = target.contains("://") && !target.contains("file://");
        // A URL may hold a password, so one without a name is known by its line.
        let (kind, fallback) = if target.contains("git+") {
            ("git", place)
        } else if is_url {
            ("url", place)
        } else {
            ("path", target)
        };
        let named = name.unwrap_or(fallback);
        self.lock.passed_over.push((named.to_owned(), kind));
    }

    fn requirement(&mut self, line: &str, is_constraint: bool, place: &str) -> Result<(), String> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let first_option = words.iter().position(|word| word.starts_with('-'));
        let (before, options) = words.split_at(first_option.unwrap_or(words.len()));
        let before = before.join(" ");
        let (wanted, marker) = before
            .split_once(';')
            .map_or((&*before, None), |(wanted, marker)| (wanted, Some(marker)));
        let wanted = wanted.trim();
        if wanted.contains(['@', '/', '\\'])
            || wanted.starts_with('.')
            || Filename::has_package_suffix(wanted)
        {
            self.pass_over(wanted, place);
            return Ok(());
        }
        let (project, version) =
            project_and_pin(wanted).ok_or("It is no requirement. Write NAME==VERSION.")?;
        let hashes =
            hashes(options).ok_or("A hash is damaged. Write it as --hash=sha256:DIGITS.")?;
        self.lines.push(Line {
            project,
            version,
            marker: marker.map(str::to_owned),
            hashes,
            is_constraint,
        });
        Ok(())
    }
}

/// The project that a requirement names, and the version if it pins one. Returns None for what is no requirement.
fn project_and_pin(wanted: &str) -> Option<(ProjectName, Option<Version>)> {
    if wanted.len() > LONGEST_REQUIREMENT || !wanted.is_ascii() {
        return None;
    }
    // The parser takes some names for granted that it has not checked, so it is only given the specifiers.
    let name = wanted
        .split(['=', '<', '>', '!', '~', '[', '(', ' '])
        .next()?;
    let project: ProjectName = name.parse().ok()?;
    let specifiers = wanted[name.len()..].rsplit(']').next().unwrap_or_default();
    let requirement: Requirement = format!("name{specifiers}").parse().ok()?;
    let Some(VersionOrUrl::VersionSpecifier(clauses)) = &requirement.version_or_url else {
        return Some((project, None));
    };
    let pin = clauses
        .iter()
        .find(|one| matches!(one.operator(), Operator::Equal | Operator::ExactEqual));
    Some((project, pin.map(|pin| pin.version().clone())))
}

/// Cuts a comment off. It begins with a `#` at the start of the line or after white space.
fn without_comment(line: &str) -> &str {
    for (at, _) in line.match_indices('#') {
        let before = &line[..at];
        if before.chars().next_back().is_none_or(char::is_whitespace) {
            return before;
        }
    }
    line
}

/// The lines without comments, joined where one ends with a backslash. Each has the number of its first line.
fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines = Vec::new();
    let mut open = None;
    for (at, line) in text.lines().chain([""]).enumerate() {
        let line = without_comment(line).trim_end();
        let (number, mut joined) = open.take().unwrap_or((at + 1, String::new()));
        joined.push_str(line.strip_suffix('\\').unwrap_or(line));
        if line.ends_with('\\') {
            open = Some((number, joined));
        } else if !joined.trim().is_empty() {
            lines.push((number, joined.trim().to_owned()));
        }
    }
    lines
}

/// Splits `-r FILE`, `-rFILE`, `--requirement FILE` and `--requirement=FILE`.
fn option(line: &str) -> (&str, &str) {
    let end = if line.starts_with("--") {
        line.find([' ', '\t', '='])
    } else {
        Some(2)
    };
    let (name, value) = end
        .and_then(|end| line.split_at_checked(end))
        .unwrap_or((line, ""));
    let value = value.trim_start_matches('=').trim();
    (name, value.trim_matches(['"', '\'']))
}

/// The values of the `--hash` options, or None if one is damaged.
fn hashes(options: &[&str]) -> Option<Vec<String>> {
    let value_of = |(at, word): (usize, &&str)| match word.strip_prefix("--hash")? {
        "" => Some(read_hash(options.get(at + 1).unwrap_or(&""))),
        rest => Some(read_hash(rest.trim_start_matches('='))),
    };
    options.iter().enumerate().filter_map(value_of).collect()
}

/// The path without `.` and `..`, so that files which include each other are read once.
fn tidied(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part != Component::ParentDir || tidy.file_name().is_none() {
            tidy.push(part);
        } else {
            tidy.pop();
        }
    }
    tidy
}
