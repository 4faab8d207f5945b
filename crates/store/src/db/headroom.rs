//! Space that is kept back on the data folder's disk. When that fills, the server still starts, and an admin's
//! `delete` can still be recorded.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use model::refusal::Result;

const FILE: &str = "headroom";
const MOST_BYTES: u64 = 32 << 20;

pub struct Headroom {
    folder: PathBuf,
}

struct Disk {
    free: u64,
    /// How much is kept back on it.
    headroom: u64,
}

impl Headroom {
    pub fn new(data: &Path) -> Self {
        Self {
            folder: data.to_owned(),
        }
    }

    fn disk(&self) -> Option<Disk> {
        let disk = rustix::fs::statvfs(&self.folder)
            .ok()
            .filter(|disk| disk.f_blocks > 0)?;
        Some(Disk {
            free: disk.f_bavail * disk.f_frsize,
            headroom: (disk.f_blocks * disk.f_frsize / 8).min(MOST_BYTES),
        })
    }

    pub(super) fn release_if_full(&self) {
        let is_full = self
            .disk()
            .is_some_and(|disk| disk.free < disk.headroom / 8);
        if is_full && std::fs::remove_file(self.folder.join(FILE)).is_ok() {
            tracing::error!("the disk is full. Uploads are refused until there is space again");
        }
    }

    /// Keeps the space back, unless it is kept already. Fails if that would leave none for uploads.
    pub fn secure(&self) -> Result<()> {
        let path = self.folder.join(FILE);
        if path.exists() {
            return Ok(());
        }
        let Some(disk) = self.disk() else {
            return Ok(());
        };
        if disk.free < disk.headroom + disk.headroom / 4 {
            return Err(std::io::Error::from(ErrorKind::StorageFull).into());
        }
        // Where the filesystem cannot set space aside, the server does without.
        let _ = rustix::fs::fallocate(
            File::create(path)?,
            rustix::fs::FallocateFlags::empty(),
            0,
            disk.headroom,
        );
        Ok(())
    }
}
