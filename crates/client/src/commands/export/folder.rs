//! An export's folder. Everything in it appears by a rename, and its list of files comes last.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::fs::{File, TryLockError};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use walkdir::WalkDir;

use model::simple::{Format, Link, write};
use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::Variant;

use crate::connection::download::NoRoom;
use crate::manifest::{Exported, FILES, FORMAT, Line, MANIFEST, UNFINISHED};

const PAGE: &str = "index.html";
const SIMPLE: &str = "simple";

pub struct Folder {
    pub root: PathBuf,
    /// The first is the export's own, whose pages are in `simple/`.
    views: Vec<Variant>,
    drafts: AtomicU64,
    written: Mutex<Written>,
    _lock: File,
}

struct Written {
    list: BufWriter<File>,
    files: u64,
    /// The first digits of each file's hash, which name its folder.
    hashes: HashSet<String>,
    projects: BTreeSet<String>,
    /// For each view, the projects that have a file there.
    listed: Vec<BTreeSet<String>>,
}

/// A file, and what the pages say of it. A view is given by its index in the folder's list of them.
pub struct Listed {
    pub file: Exported,
    /// Its URL is below the root.
    pub link: Link,
    pub views: Vec<usize>,
    /// The views that yank it although nobody has, each with the reason.
    pub yanked_in: Vec<(usize, String)>,
}

impl Listed {
    /// The file's link on a view's page, if that view lists it. `up` leads from the view's page to the root.
    fn link_in(&self, view: usize, up: &str) -> Option<Link> {
        if !self.views.contains(&view) {
            return None;
        }
        let mut link = Link {
            url: format!("{up}{}", self.link.url),
            ..self.link.clone()
        };
        if let Some((_, reason)) = self.yanked_in.iter().find(|(other, _)| *other == view) {
            link.yanked = Some(reason.clone());
        }
        Some(link)
    }
}

/// A file that is being written, and goes if it is dropped.
pub struct Draft {
    pub file: File,
    pub path: PathBuf,
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn is_ours(name: &str) -> bool {
    [SIMPLE, FILES, PAGE].contains(&name) || Variant::from_words(name).is_some()
}

fn write_line(list: &mut impl Write, line: &Line) -> Result<()> {
    serde_json::to_writer(&mut *list, line).context(NoRoom)?;
    list.write_all(b"\n").context(NoRoom)
}

impl Folder {
    pub fn open(root: &Path, channel: String, views: Vec<Variant>) -> Result<Self> {
        let shown = root.display();
        let unfinished = root.join(UNFINISHED);
        let cannot_write =
            || format!("Cannot write in {shown}. Name a folder that this user may change");
        fs::create_dir_all(root).with_context(cannot_write)?;
        let names: Vec<String> = fs::read_dir(root)?
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        if let Some(name) = names.iter().find(|name| is_ours(name))
            && !names
                .iter()
                .any(|name| name == MANIFEST || name == UNFINISHED)
        {
            bail!(
                "{shown} is no export, and has a {name} that would be overwritten. Name a new folder."
            );
        }
        fs::create_dir_all(&unfinished).with_context(cannot_write)?;
        let lock = File::create(unfinished.join("lock")).with_context(cannot_write)?;
        // Some network and removable disks have no locks, which is no reason to refuse them.
        if matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
            bail!("Another export is writing to {shown}. Wait for it, or name another folder.");
        }
        for left in fs::read_dir(&unfinished)?
            .flatten()
            .filter(|entry| entry.file_name() != "lock")
        {
            fs::remove_file(left.path())?;
        }
        let mut list =
            BufWriter::new(File::create(unfinished.join(MANIFEST)).with_context(cannot_write)?);
        write_line(
            &mut list,
            &Line::Export {
                format: FORMAT,
                channel,
            },
        )?;
        let listed = vec![BTreeSet::new(); views.len()];
        let written = Written {
            list,
            files: 0,
            hashes: HashSet::new(),
            projects: BTreeSet::new(),
            listed,
        };
        Ok(Self {
            root: root.to_owned(),
            views,
            drafts: AtomicU64::new(0),
            written: Mutex::new(written),
            _lock: lock,
        })
    }

    /// The positions of the views that show a variant.
    pub fn views_with(&self, variant: &Variant) -> Vec<usize> {
        (0..self.views.len())
            .filter(|at| variant.is_in(&self.views[*at]))
            .collect()
    }

    pub fn draft(&self) -> Result<Draft> {
        let path = self
            .root
            .join(UNFINISHED)
            .join(self.drafts.fetch_add(1, Relaxed).to_string());
        let file = File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .open(&path)
            .context(NoRoom)?;
        Ok(Draft { file, path })
    }

    pub fn place(&self, draft: Draft, below: impl AsRef<Path>) -> Result<()> {
        let path = self.root.join(below);
        fs::create_dir_all(path.parent().unwrap_or(&self.root)).context(NoRoom)?;
        fs::rename(&draft.path, &path).with_context(|| format!("Cannot write {}", path.display()))
    }

    /// Leaves a file alone that is right already, so that rsync does not copy it again.
    pub fn write(&self, below: impl AsRef<Path>, content: &[u8]) -> Result<()> {
        if fs::read(self.root.join(&below)).is_ok_and(|old| old == content) {
            return Ok(());
        }
        let mut draft = self.draft()?;
        draft.file.write_all(content).context(NoRoom)?;
        self.place(draft, below)
    }

    pub fn add_project(&self, project: &ProjectName, files: Vec<Listed>) -> Result<()> {
        let written = &mut *self.written.lock();
        written.projects.insert(project.to_string());
        for (at, view) in self.views.iter().enumerate() {
            let up = "../".repeat(2 + view.targets().count());
            let links: Vec<Link> = files
                .iter()
                .filter_map(|file| file.link_in(at, &up))
                .collect();
            if !links.is_empty() {
                written.listed[at].insert(project.to_string());
            }
            let page = write::project(project.as_str(), &links, None, Format::LegacyHtml);
            self.write(index_of(view).join(project.as_str()).join(PAGE), &page)?;
        }
        for Listed { file, .. } in files {
            written.files += 1;
            written.hashes.insert(file.sha256.first_digits(16));
            write_line(&mut written.list, &Line::File(file))?;
        }
        Ok(())
    }

    pub fn add_lacking(&self, package: String) -> Result<()> {
        write_line(&mut self.written.lock().list, &Line::Lacking { package })
    }

    /// Gives the number of files from earlier exports that no page lists any more. Those are left where they are.
    pub fn finish(self) -> Result<usize> {
        let written = &mut *self.written.lock();
        let mut front = vec![(MANIFEST.to_owned(), MANIFEST.to_owned())];
        for (view, projects) in self.views.iter().zip(&written.listed) {
            let projects: Vec<_> = projects
                .iter()
                .map(|name| (name.clone(), format!("{name}/")))
                .collect();
            self.write(
                index_of(view).join(PAGE),
                &write::root(&projects, Format::LegacyHtml),
            )?;
            let link = format!("{}/", index_of(view).display());
            front.push((link.clone(), link));
        }
        self.write(PAGE, &write::root(&front, Format::LegacyHtml))?;
        self.remove_old_pages(&written.projects)?;
        write_line(
            &mut written.list,
            &Line::End {
                files: written.files,
            },
        )?;
        written.list.flush().context(NoRoom)?;
        self.sync()?;
        fs::rename(
            self.root.join(UNFINISHED).join(MANIFEST),
            self.root.join(MANIFEST),
        )?;
        fs::remove_dir_all(self.root.join(UNFINISHED))?;
        self.sync()?;
        let stored = fs::read_dir(self.root.join(FILES))
            .into_iter()
            .flatten()
            .flatten();
        Ok(stored
            .filter(|entry| {
                !written
                    .hashes
                    .contains(&*entry.file_name().to_string_lossy())
            })
            .count())
    }

    /// Removes the pages that this export has not written. Otherwise a release that was deleted from the channel would
    /// still be installed from here.
    fn remove_old_pages(&self, projects: &BTreeSet<String>) -> Result<()> {
        let walk = WalkDir::new(&self.root)
            .min_depth(1)
            .max_depth(5)
            .into_iter();
        let is_walked = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() > 1 || (is_ours(&name) && name != FILES)
        };
        for entry in walk
            .filter_entry(is_walked)
            .flatten()
            .filter(|entry| entry.file_name() == PAGE)
        {
            let below = entry
                .path()
                .strip_prefix(&self.root)?
                .to_string_lossy()
                .into_owned();
            let Some((words, rest)) = below.split_once(&format!("{SIMPLE}/")) else {
                continue;
            };
            let Some(view) = Variant::from_words(words) else {
                continue;
            };
            let is_current = rest
                .split_once('/')
                .is_none_or(|(project, _)| projects.contains(project));
            if !(is_current && self.views.contains(&view)) {
                fs::remove_file(entry.path())?;
                let _ = fs::remove_dir(entry.path().with_file_name(""));
            }
        }
        Ok(())
    }

    /// Flushes the disk, which may be pulled out as soon as the command ends.
    fn sync(&self) -> Result<()> {
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(File::open(&self.root)?).context(NoRoom)?;
        #[cfg(not(target_os = "linux"))]
        rustix::fs::sync();
        Ok(())
    }
}

fn index_of(view: &Variant) -> PathBuf {
    Path::new(&view.to_string()).join(SIMPLE)
}
