//! Looking through a folder. File events only say when to look, and the scan says what is there.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use model::time::Moment;

/// Begins the name that a published file has while it is being removed.
pub const TAKEN_PREFIX: &str = ".wheelyard~";
/// Unfinished copies, editors' leftovers, checksums and signatures.
const IGNORED_ENDINGS: &str = "~ # .filepart .part .partial .crdownload .tmp .temp .swp .bak .asc .sig .minisig .sigstore \
    .sigstore.json .attestation .metadata .md5 .sha1 .sha256 .sha512 .md5sum .sha1sum .sha256sum .sha512sum sums sums.txt \
    thumbs.db desktop.ini";

/// The facts about a file that change whenever its bytes may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub size: u64,
    pub modified: Moment,
    inode: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().map(Moment::from).unwrap_or_default();
        Self {
            size: metadata.len(),
            modified,
            inode: metadata.ino(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// The part that outlasts a new mount or a change of owner.
    pub fn lasting(&self) -> String {
        format!("{} {}", self.size, self.modified.0)
    }

    /// Whether this is the file of `before`, but for its change time, which a rename moves.
    pub fn is_renamed(&self, before: &Self) -> bool {
        *self
            == Self {
                changed: self.changed,
                ..*before
            }
    }
}

#[derive(Default)]
pub struct Scan {
    /// All but folders, by their paths below the root.
    pub files: Vec<(PathBuf, Stamp)>,
    /// Folders that could not be read, and why. What they held is unknown, not gone.
    pub unreadable: Vec<(PathBuf, String)>,
    /// Files that a crash caught as they were being removed.
    pub taken: Vec<PathBuf>,
}

/// Whether a file is passed over, by its name in lower case.
fn is_ignored(name: &str) -> bool {
    name.starts_with('.')
        || IGNORED_ENDINGS
            .split(' ')
            .any(|ending| name.ends_with(ending))
}

/// Lists what lies below `root`. Blocks the thread.
pub fn scan(root: &Path, follows_inner_links: bool) -> Scan {
    let mut scan = Scan::default();
    let below = |path: &Path| path.strip_prefix(root).unwrap_or(Path::new("")).to_owned();
    let mut entries = WalkDir::new(root).min_depth(1).into_iter();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                let why = error
                    .io_error()
                    .map(ToString::to_string)
                    .unwrap_or_default();
                scan.unreadable
                    .push((below(error.path().unwrap_or(root)), why));
                continue;
            }
        };
        let name = entry.file_name().to_string_lossy().to_ascii_lowercase();
        if entry.file_type().is_dir() {
            if name.starts_with('.') || name == "lost+found" {
                entries.skip_current_dir();
            }
        } else if name.starts_with(TAKEN_PREFIX) {
            scan.taken.push(below(entry.path()));
        } else if !is_ignored(&name) {
            let path = below(entry.path());
            let target = if follows_inner_links && entry.path_is_symlink() {
                inner_target(root, &path)
            } else {
                None
            };
            let file = root.join(target.as_ref().unwrap_or(&path));
            match file.symlink_metadata() {
                Ok(metadata) => scan.files.push((path, Stamp::of(&metadata))),
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                Err(error) => scan.unreadable.push((path, error.to_string())),
            }
        }
    }
    scan
}

/// Where a path leads, if that is a file within the root.
pub fn inner_target(root: &Path, path: &Path) -> Option<PathBuf> {
    let target = root.join(path).canonicalize().ok()?;
    if !target.is_file() {
        return None;
    }
    let root = root.canonicalize().ok()?;
    target.strip_prefix(root).ok().map(Path::to_owned)
}
