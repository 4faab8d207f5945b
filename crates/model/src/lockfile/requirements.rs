//! Pinned requirements, read as pip reads them. No message shows a whole line, since a URL in it may hold a password.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::requirement::Requirement;
use wheel::packaging::text::quote;
use wheel::packaging::variant::Variant;
use wheel::packaging::version::Version;

use super::lock::{Edge, Lock, Locked, LockedFile, Source, When, is_web_address, read_hash};
use super::marker::Condition;

const MOST_FILES: usize = 100;
const MOST_NAMED: usize = 5;

/// Reads an included file. The error continues a sentence that begins with the file's name.
pub type ReadFile<'a> = dyn Fn(&Path) -> Result<String, String> + 'a;

struct Line {
    project: ProjectName,
    /// The pinned version, if the line has one.
    version: Option<Version>,
    marker: Option<String>,
    hashes: Vec<String>,
    is_constraint: bool,
}

struct Reader<'a> {
    read_file: &'a ReadFile<'a>,
    seen: HashSet<(PathBuf, bool)>,
    lines: Vec<Line>,
    lock: Lock,
}

pub fn parse(path: &Path, text: &str, read_file: &ReadFile) -> Result<Lock, String> {
    let seen = HashSet::from([(tidied(path), false)]);
    let mut reader = Reader {
        read_file,
        seen,
        lines: Vec::new(),
        lock: Lock::default(),
    };
    reader.read(path, text, false)?;
    let Reader {
        lines, mut lock, ..
    } = reader;

    // A constraint, or another line for the project, may have the pin that a line lacks.
    let open: Vec<&Line> = lines
        .iter()
        .filter(|line| !line.is_constraint && line.version.is_none())
        .collect();
    let mut pins: HashMap<&ProjectName, Vec<(usize, Condition)>> = open
        .iter()
        .map(|line| (&line.project, Vec::new()))
        .collect();
    let index_view = view_of_indexes(&lock);
    for line in &lines {
        let Some(version) = line.version.clone() else {
            continue;
        };
        let node = lock.packages.len();
        let condition = Condition::new(line.marker.as_deref());
        match pins.get_mut(&line.project) {
            Some(pins) => pins.push((node, condition.clone())),
            None if line.is_constraint => continue,
            None => {}
        }
        if !line.is_constraint {
            lock.ask_for(node, condition);
        }
        lock.packages.push(Locked {
            project: line.project.clone(),
            version,
            source: Source::Index(String::new()),
            index_view: index_view.clone(),
            files: Vec::new(),
            hashes: line.hashes.clone(),
        });
    }

    let unpinned: Vec<String> = open
        .iter()
        .filter(|line| pins[&line.project].is_empty())
        .map(|line| line.project.to_string())
        .collect();
    if !unpinned.is_empty() {
        return Err(not_pinned(path, &unpinned));
    }
    connect(&mut lock, &open, pins);
    Ok(lock)
}

/// Leads each line without a pin to its project's pins. They meet in one node for each project, since an edge for each
/// pair would grow with the square of the lines.
fn connect(lock: &mut Lock, open: &[&Line], pins: HashMap<&ProjectName, Vec<(usize, Condition)>>) {
    let mut nodes = HashMap::new();
    for (project, pins) in pins {
        let node = lock.packages.len() + nodes.len();
        nodes.insert(project, node);
        for (to, condition) in pins {
            lock.edges.push(Edge {
                from: Some(node),
                to,
                condition,
            });
        }
    }
    for line in open {
        lock.ask_for(nodes[&line.project], Condition::new(line.marker.as_deref()));
    }
}

/// The view that the indexes' URLs name. pip looks at all of them, and takes a labelled build before a plain one.
fn view_of_indexes(lock: &Lock) -> Variant {
    let urls = lock.index_url.iter().chain(&lock.extra_index_urls);
    urls.fold(Variant::default(), |view, url| {
        view.or(&Variant::of_index(url))
    })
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
                ("-e" | "--editable", target) => self.pass_over(target, None, &place),
                ("-i" | "--index-url", url) => self.lock.index_url = Some(url.to_owned()),
                ("--extra-index-url", url) => self.lock.extra_index_urls.push(url.to_owned()),
                ("-f" | "--find-links", place) => self.lock.find_links.push(place.to_owned()),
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

    fn pass_over(&mut self, target: &str, marker: Option<&str>, place: &str) {
        let is_name = |name: &&str| name.parse::<ProjectName>().is_ok();
        let before_at = target
            .split_once('@')
            .and_then(|(name, _)| name.split('[').next())
            .map(str::trim);
        let egg = target
            .split_once("#egg=")
            .and_then(|(_, rest)| rest.split(['&', '[', ' ', ';']).next());
        let name = before_at.filter(is_name).or(egg.filter(is_name));
        // A URL may hold a password, so one without a name is known by its line.
        let (kind, fallback) = if target.contains("git+") {
            ("git", place)
        } else if is_web_address(target) {
            ("url", place)
        } else {
            ("path", target)
        };
        let when = When::Holds(Condition::new(marker));
        self.lock.pass_over(name.unwrap_or(fallback), kind, when);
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
        let hashes =
            hashes(options).ok_or("A hash is damaged. Write it as --hash=sha256:DIGITS.")?;
        if wanted.contains(['@', '/', '\\'])
            || wanted.starts_with('.')
            || Filename::has_package_suffix(wanted)
        {
            match direct(wanted, hashes)? {
                Some(_) if is_constraint => {}
                Some(locked) => self.lock.add(locked, Condition::new(marker)),
                None => self.pass_over(wanted, marker, place),
            }
            return Ok(());
        }
        let requirement =
            Requirement::parse(wanted).ok_or("It is no requirement. Write NAME==VERSION.")?;
        self.lines.push(Line {
            version: requirement.pin(),
            project: requirement.project,
            marker: marker.map(str::to_owned),
            hashes,
            is_constraint,
        });
        Ok(())
    }
}

/// The package of a requirement that is one wheel at a URL or a path, with or without `NAME @` before that.
fn direct(wanted: &str, mut hashes: Vec<String>) -> Result<Option<Locked>, String> {
    let place = match wanted.split_once('@') {
        Some((name, place)) if !name.contains('/') => place.trim(),
        _ => wanted,
    };
    let Some(mut locked) = LockedFile::new(place, []).ok().and_then(Locked::direct) else {
        return Ok(None);
    };
    if let Some((_, rest)) = place.split_once("#sha256=") {
        let digits = rest.split('&').next().unwrap_or_default();
        let hash = read_hash(&format!("sha256:{digits}"));
        hashes.push(hash.ok_or("A hash is damaged. End the URL with #sha256=DIGITS.")?);
    }
    locked.files[0].hashes = hashes;
    Ok(Some(locked))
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
