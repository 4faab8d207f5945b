//! The free space of a disk. As it runs out, caching stops first and uploads next, so that installs go on.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::FallocateFlags;

use model::refusal::{Cause, Refusal, Result};
use wheel::packaging::text::human_bytes;

/// Uploads leave a twentieth of a disk free, up to this. A large wheel on its way from an upstream fits in there.
const MOST_RESERVED: u64 = 4 << 30;

#[derive(Clone, Copy)]
pub struct Space {
    free: u64,
    reserve: u64,
}

impl Space {
    /// A filesystem that gives no figures counts as empty.
    pub fn of(folder: &Path) -> Self {
        match rustix::fs::statvfs(folder) {
            Ok(disk) if disk.f_blocks > 0 => Self {
                free: disk.f_bavail * disk.f_frsize,
                reserve: (disk.f_blocks * disk.f_frsize / 20).min(MOST_RESERVED),
            },
            _ => Self {
                free: u64::MAX,
                reserve: 0,
            },
        }
    }

    /// How much must be freed before `bytes` may be cached. A cache leaves twice the reserve, so that it stops no upload.
    pub fn lacking_to_cache(self, bytes: u64) -> u64 {
        bytes
            .saturating_add(2 * self.reserve)
            .saturating_sub(self.free)
    }

    pub fn lacking_to_keep(self, bytes: u64) -> u64 {
        bytes.saturating_add(self.reserve).saturating_sub(self.free)
    }

    pub fn need_to_keep(self, bytes: u64) -> Result<()> {
        if self.lacking_to_keep(bytes) == 0 {
            return Ok(());
        }
        let message = format!(
            "The server's disk is too full for this: {} is free, and {} is kept for installs. An admin can purge files, lower upstream-cache-size, or grow the disk.",
            human_bytes(self.free),
            human_bytes(self.reserve)
        );
        Err(Refusal::new(Cause::StorageFull, message))
    }
}

/// Sets a new file's space aside, so that a full disk shows now and not half way. Blocks the thread.
pub fn set_aside(file: &File, size: u64) -> io::Result<()> {
    match rustix::fs::fallocate(file, FallocateFlags::empty(), 0, size) {
        Err(rustix::io::Errno::NOSPC | rustix::io::Errno::DQUOT) => {
            Err(io::ErrorKind::StorageFull.into())
        }
        // Not every filesystem can.
        _ => Ok(()),
    }
}
