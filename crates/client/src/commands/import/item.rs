//! A file that a source has, and the way from whoever finds it to whoever sends it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use url::Url;

use model::glob::{Glob, any_matches};
use model::hash::Sha256;
use model::time::Moment;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::normalize;
use wheel::packaging::variant::{Target, Variant};

use crate::manifest::{Bytes, Entry, Exported, path_of};
use crate::terminal::tally::Tally;

/// What indexes hold besides wheels and sdists, and no installer takes any more.
const OLD_FORMATS: [&str; 4] = [".egg", ".exe", ".msi", ".rpm"];

pub struct Item {
    pub filename: String,
    pub view: Variant,
    pub location: Location,
    pub sha256: Option<Sha256>,
    /// Each as `NAME=HEX`.
    pub other_hashes: Vec<String>,
    pub size: Option<u64>,
    pub uploaded_at: Option<Moment>,
    pub yanked: Option<String>,
    /// Whether the export leaves the file to an earlier one. Its bytes are then at `location` only if that export has
    /// been copied there too.
    pub is_of_earlier_export: bool,
    /// Whether its export says that the file is the company's own.
    pub is_own: bool,
}

/// Where the source has a file's bytes.
#[derive(Clone)]
pub enum Location {
    Path(PathBuf),
    Url(Url),
    /// The export could not get it.
    Nowhere,
}

impl Item {
    /// Makes an item in the view that its folders name. A wheel's own label overrules them, axis by axis.
    pub fn new(filename: String, folders: Variant, location: Location) -> Self {
        let label = filename
            .parse::<Filename>()
            .map(|name| name.variant())
            .unwrap_or_default();
        let unless_labelled =
            |folder: Option<Target>, own: Option<Target>| if own.is_some() { None } else { folder };
        let view = Variant {
            accelerator: unless_labelled(folders.accelerator, label.accelerator),
            framework: unless_labelled(folders.framework, label.framework),
        };
        Self {
            filename,
            view,
            location,
            sha256: None,
            other_hashes: Vec::new(),
            size: None,
            uploaded_at: None,
            yanked: None,
            is_of_earlier_export: false,
            is_own: false,
        }
    }

    /// Makes an item of a line of an export's list. `locate` is given the file's path below the export's folder.
    fn exported(file: Exported, locate: impl Fn(&str) -> Option<Location>) -> Self {
        let view = Variant::from_words(&file.placement);
        let location = match file.filename.parse::<Filename>() {
            Ok(name) if view.is_some() && file.bytes != Bytes::Missing => {
                locate(&path_of(&name, file.sha256)).unwrap_or(Location::Nowhere)
            }
            _ => Location::Nowhere,
        };
        Self {
            sha256: Some(file.sha256),
            size: file.size,
            uploaded_at: Some(file.uploaded_at),
            yanked: file.yanked,
            is_of_earlier_export: file.bytes == Bytes::Earlier,
            is_own: file.own,
            ..Self::new(file.filename, view.unwrap_or_default(), location)
        }
    }

    /// The filename, after its view if that places it.
    pub fn label(&self) -> String {
        let is_placed = self
            .filename
            .parse::<Filename>()
            .is_ok_and(|name| name.is_platform_wheel());
        if is_placed && !self.view.is_empty() {
            format!("{}/{}", self.view, self.filename)
        } else {
            self.filename.clone()
        }
    }
}

/// The view that the folders above a file name. The folder of a project, such as `cpu/` for `cpu-1.0`, names none.
pub fn view_of(path: &Path, filename: &str) -> Variant {
    let is_project = |folder: &Path| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        normalize(filename).starts_with(&format!("{}-", normalize(&name)))
    };
    Variant::of_folders(
        path.parent()
            .filter(|folder| is_project(folder))
            .unwrap_or(path),
    )
}

/// Takes the files that are found in a source, and passes the wanted ones on to be sent.
#[derive(Clone)]
pub struct Finds {
    pub items: mpsc::Sender<Item>,
    /// The patterns of `--project`. With none, every project is wanted.
    pub projects: Vec<Glob>,
    /// The indices in `projects` of those that have matched a file.
    pub matched: Arc<Mutex<HashSet<usize>>>,
    /// What the source's own URL names on the axes that `--to` has too.
    pub overruled: Variant,
    pub tally: Tally,
}

impl Finds {
    pub fn wants_project(&self, name: &str) -> bool {
        self.projects.is_empty() || any_matches(&self.projects, &normalize(name))
    }

    /// Whether `--project` has this very name.
    pub fn is_named(&self, name: &str) -> bool {
        self.projects
            .iter()
            .any(|glob| glob.literal().as_deref() == Some(name))
    }

    fn matches(&self, name: &str) -> bool {
        let name = normalize(name);
        let mut matched = self.matched.lock();
        matched.extend((0..self.projects.len()).filter(|at| self.projects[*at].matches(&name)));
        self.wants_project(&name)
    }

    pub fn unless_overruled(&self, view: Variant) -> Variant {
        let kept = |found: Option<Target>, overruled: &Option<Target>| {
            found.filter(|found| Some(found) != overruled.as_ref())
        };
        Variant {
            accelerator: kept(view.accelerator, &self.overruled.accelerator),
            framework: kept(view.framework, &self.overruled.framework),
        }
    }

    /// Whether this is a wheel or an sdist of a wanted project. An sdist's project may have hyphens in its name, so each
    /// hyphen before a digit may end that name.
    pub fn wants_file(&self, filename: &str) -> bool {
        let is_before_version =
            |at: &usize| filename[at + 1..].starts_with(|c: char| c.is_ascii_digit());
        let mut ends = filename
            .match_indices('-')
            .map(|(at, _)| at)
            .filter(is_before_version);
        let is_named = match filename.split_once('-') {
            Some((project, _)) if filename.ends_with(".whl") => self.matches(project),
            _ => self.projects.is_empty() || ends.any(|at| self.matches(&filename[..at])),
        };
        if is_named && OLD_FORMATS.iter().any(|ending| filename.ends_with(ending)) {
            self.tally.pass_over(
                filename,
                "It is neither a wheel nor an sdist. Build a wheel.".to_owned(),
            );
        }
        is_named && Filename::has_package_suffix(filename)
    }

    /// Takes a line of an export's list, and returns whether the import still takes files. Blocks the thread.
    pub fn add_exported(&self, entry: Entry, locate: impl Fn(&str) -> Option<Location>) -> bool {
        match entry {
            Entry::File(file) => {
                !self.wants_file(&file.filename) || self.add(Item::exported(file, locate))
            }
            Entry::Lacking(package) => {
                if self.wants_project(package.split("==").next().unwrap_or_default()) {
                    self.tally.refuse(
                        &package,
                        "A lock file names it, and the export lacks it. Export it again."
                            .to_owned(),
                    );
                }
                true
            }
        }
    }

    /// Passes a file on, and returns whether the import still takes files. Blocks the thread.
    pub fn add(&self, item: Item) -> bool {
        self.tally.expect(1);
        self.items.blocking_send(item).is_ok()
    }
}
