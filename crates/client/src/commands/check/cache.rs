//! The facts of the wheels that have been read, by SHA-256, in the user's cache folder. It only saves time, so whatever
//! goes wrong with it counts as a wheel that is not there.

use std::io::Write;
use std::path::{Path, PathBuf};

use model::hash::Sha256;
use system::environment::variable;
use system::files::create_private_folder;
use wheel::native::READER_VERSION;
use wheel::native::environment::{FACTS_VERSION, Facts};

#[derive(Clone)]
pub struct Cache {
    /// None for a user without a home.
    folder: Option<PathBuf>,
}

impl Cache {
    pub fn of_user() -> Self {
        let in_home = || Some(Path::new(&variable("HOME")?).join(".cache"));
        let caches = variable("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(in_home);
        let below = format!("wheelyard/facts-{READER_VERSION}.{FACTS_VERSION}");
        Self {
            folder: caches.map(|caches| caches.join(below)),
        }
    }

    /// Blocks the thread.
    pub fn get(&self, sha256: Sha256) -> Option<Facts> {
        let json = std::fs::read(self.folder.as_ref()?.join(sha256.to_string())).ok()?;
        serde_json::from_slice(&json).ok()
    }

    /// The file appears by a rename, since several checks may run at once. Blocks the thread.
    pub fn put(&self, sha256: Sha256, facts: &Facts) -> Option<()> {
        let folder = self.folder.as_ref()?;
        create_private_folder(folder).ok()?;
        let mut draft = tempfile::NamedTempFile::new_in(folder).ok()?;
        draft.write_all(&serde_json::to_vec(facts).ok()?).ok()?;
        draft.persist(folder.join(sha256.to_string())).ok()?;
        Some(())
    }
}
