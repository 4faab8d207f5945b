//! Reaching files beneath a folder that others write to, without ever following a symlink.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

const FOLDER: OFlags = OFlags::DIRECTORY
    .union(OFlags::RDONLY)
    .union(OFlags::CLOEXEC);

/// A file name whose folder is held open, so that nobody can swap the path to it. The file need not exist.
pub struct PinnedPath<'a> {
    folder: OwnedFd,
    name: &'a OsStr,
}

impl<'a> PinnedPath<'a> {
    pub fn find(root: &Path, path: &'a Path) -> io::Result<Self> {
        Self::reach(root, path, false)
    }

    /// Like `find`, but makes the folders on the way.
    pub fn make(root: &Path, path: &'a Path) -> io::Result<Self> {
        Self::reach(root, path, true)
    }

    fn reach(root: &Path, path: &'a Path, makes_folders: bool) -> io::Result<Self> {
        let mut folder = rustix::fs::open(root, FOLDER, Mode::empty())?;
        for part in path.parent().into_iter().flatten() {
            if makes_folders {
                make_folder(&folder, part)?;
            }
            folder = rustix::fs::openat(&folder, part, FOLDER | OFlags::NOFOLLOW, Mode::empty())?;
        }
        Ok(Self {
            folder,
            name: path.file_name().ok_or(io::ErrorKind::InvalidFilename)?,
        })
    }

    pub fn sibling<'b>(&self, name: &'b OsStr) -> io::Result<PinnedPath<'b>> {
        Ok(PinnedPath {
            folder: self.folder.try_clone()?,
            name,
        })
    }

    /// Opens the file to read, without waiting for a writer if it is a pipe.
    pub fn open(&self) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.folder, self.name, flags, Mode::empty())?.into())
    }

    pub fn create(&self) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.folder, self.name, flags, Mode::from_raw_mode(0o664))?.into())
    }

    pub fn exists(&self) -> bool {
        rustix::fs::statat(&self.folder, self.name, AtFlags::SYMLINK_NOFOLLOW).is_ok()
    }

    /// Renames the file, and never replaces another.
    pub fn move_to(&self, to: &PinnedPath) -> io::Result<()> {
        let flags = rustix::fs::RenameFlags::NOREPLACE;
        match rustix::fs::renameat_with(&self.folder, self.name, &to.folder, to.name, flags) {
            // NFS does not know the flag.
            Err(Errno::INVAL | Errno::NOTSUP | Errno::NOSYS) if !to.exists() => Ok(
                rustix::fs::renameat(&self.folder, self.name, &to.folder, to.name)?,
            ),
            moved => Ok(moved?),
        }
    }

    pub fn remove(&self) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(
            &self.folder,
            self.name,
            AtFlags::empty(),
        )?)
    }
}

/// A new folder gets its parent's permissions, whatever the umask, so that who may drop files there may here too.
fn make_folder(parent: &OwnedFd, name: &OsStr) -> io::Result<()> {
    let mode = Mode::from_raw_mode(rustix::fs::fstat(parent)?.st_mode);
    match rustix::fs::mkdirat(parent, name, mode) {
        Err(Errno::EXIST) => Ok(()),
        made => {
            made?;
            Ok(rustix::fs::fchmod(
                rustix::fs::openat(parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty())?,
                mode,
            )?)
        }
    }
}
