//! All that is ever written to the drop folder. Every function blocks the thread.

use std::ffi::OsString;
use std::io;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use model::channel::Channel;
use model::channel::all::Channels;
use model::random;
use system::crash;

use super::beneath::PinnedPath;
use super::scan::{Stamp, TAKEN_PREFIX};

/// Tells replicas whether their drop folders are one and the same.
const ID_FILE: &str = ".wheelyard-id";
const REJECTED: &str = ".rejected";
const REASON_SUFFIX: &str = ".reason.txt";
/// Leaves room for a number and the reason's suffix.
const LONGEST_NAME: usize = 230;

/// Makes the folder and those of the channels. Gives its id.
pub fn prepare(root: &Path, channels: &Channels) -> io::Result<String> {
    std::fs::create_dir_all(root)?;
    make_channel_folders(root, channels.iter())?;
    let pinned = PinnedPath::find(root, Path::new(ID_FILE))?;
    if !pinned.exists() {
        let name = OsString::from(format!(".{}", random::hex(8)));
        let id = random::hex(8);
        let draft = pinned.sibling(&name)?;
        draft.create()?.write_all(id.as_bytes())?;
        draft.move_to(&pinned).or_else(|_| draft.remove())?;
    }
    let mut id = String::new();
    pinned.open()?.take(64).read_to_string(&mut id)?;
    Ok(format!("drop:{id}"))
}

pub fn make_channel_folders<'a>(
    root: &Path,
    channels: impl Iterator<Item = &'a Arc<Channel>>,
) -> io::Result<()> {
    for channel in channels {
        let name = channel.name.as_str();
        // Something else in a folder's place is reported by the scan.
        if root.join(name).symlink_metadata().is_err() {
            // Only the folders on the way are made, so the file's name does not matter.
            PinnedPath::make(root, &Path::new(name).join("-"))?;
        }
    }
    Ok(())
}

/// Removes a file if it is still the one that was read. It is renamed first, so that a new
/// file which takes its name at that very moment is not the one removed.
pub fn remove_unchanged(root: &Path, path: &Path, stamp: &Stamp) -> io::Result<()> {
    let pinned = PinnedPath::find(root, path)?;
    if Stamp::of(&pinned.open()?.metadata()?) != *stamp {
        return Ok(());
    }
    let mut name = OsString::from(TAKEN_PREFIX);
    name.push(path.file_name().unwrap_or_default());
    let taken = pinned.sibling(&name)?;
    match pinned.move_to(&taken) {
        Err(error) if error.kind() == io::ErrorKind::InvalidFilename => return pinned.remove(),
        moved => moved?,
    }
    crash::point("drop-renamed");
    if Stamp::of(&taken.open()?.metadata()?).is_renamed(stamp) {
        taken.remove()
    } else {
        taken.move_to(&pinned)
    }
}

/// Gives a file that was about to be removed its name back, so that it is looked at again.
pub fn put_back(root: &Path, taken: &Path) -> io::Result<()> {
    let name = OsString::from(
        &taken.file_name().unwrap_or_default().to_string_lossy()[TAKEN_PREFIX.len()..],
    );
    let pinned = PinnedPath::find(root, taken)?;
    // A newer copy has the name. The older one is in the index, or was overwritten by its sender.
    pinned
        .move_to(&pinned.sibling(&name)?)
        .or_else(|_| pinned.remove())
}

/// Moves a file to `.rejected/` in its channel's folder, with the reason beside it. Gives its new path.
pub fn reject(root: &Path, path: &Path, reason: &str) -> io::Result<PathBuf> {
    let mut parts = path.iter();
    let first = Path::new(parts.next().unwrap_or_default())
        .join(REJECTED)
        .join(parts.as_path());
    let name = first.file_name().unwrap_or_default().to_string_lossy();
    let name = &name[..name.floor_char_boundary(LONGEST_NAME)];
    let source = PinnedPath::find(root, path)?;
    for number in 1.. {
        let rejected = first.with_file_name(if number == 1 {
            name.to_owned()
        } else {
            format!("{name}.{number}")
        });
        let target = PinnedPath::make(root, &rejected)?;
        if !target.exists() {
            let mut reason_name = rejected.file_name().unwrap_or_default().to_owned();
            reason_name.push(REASON_SUFFIX);
            let note = target.sibling(&reason_name)?;
            let _ = note.remove();
            writeln!(note.create()?, "{reason}")?;
            source
                .move_to(&target)
                .inspect_err(|_| drop(note.remove()))?;
            return Ok(rejected);
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}
