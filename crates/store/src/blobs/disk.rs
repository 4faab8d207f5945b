//! Objects in a folder.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use tokio::task::spawn_blocking;

use model::object_key::{INSTANCE_OBJECT, ObjectKey};
use model::refusal::Result;
use system::crash;
use system::files::{create_private_folder, if_present, write_durably};

use super::spool::Spooled;

pub struct Disk {
    root: PathBuf,
}

impl Disk {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn path(&self, key: &ObjectKey) -> PathBuf {
        self.root.join(key.path())
    }

    pub async fn instance(&self) -> Result<Option<Vec<u8>>> {
        Ok(if_present(
            tokio::fs::read(self.root.join(INSTANCE_OBJECT)).await,
        )?)
    }

    /// Makes every folder that a key can need, so that no upload has to make and sync one.
    pub fn set_instance(&self, id: &str) -> io::Result<()> {
        let blobs = self.root.join("blobs");
        for byte in 0..=u8::MAX {
            create_private_folder(&blobs.join(format!("{byte:02x}")))?;
        }
        File::open(blobs)?.sync_all()?;
        write_durably(
            &self.root.join(INSTANCE_OBJECT),
            format!("{id}\n").as_bytes(),
        )
    }

    pub async fn commit(&self, key: &ObjectKey, spooled: Arc<Spooled>) -> Result<()> {
        let target = self.path(key);
        Ok(spawn_blocking(move || settle(&spooled.file, spooled.path(), &target)).await??)
    }

    pub async fn import(&self, key: &ObjectKey, source: &Path, temporary: PathBuf) -> Result<()> {
        let source = source.to_owned();
        let target = self.path(key);
        let copy = move || {
            fs::copy(source, &temporary)
                .and_then(|_| settle(&File::open(&temporary)?, &temporary, &target))
        };
        Ok(spawn_blocking(copy).await??)
    }

    pub async fn open(&self, key: &ObjectKey) -> Result<Option<File>> {
        let path = self.path(key);
        Ok(if_present(spawn_blocking(move || File::open(path)).await?)?)
    }

    pub async fn read_start(&self, key: &ObjectKey, most: u64) -> Result<Option<Vec<u8>>> {
        let path = self.path(key);
        let mut content = Vec::with_capacity(most as usize);
        let read = move || -> io::Result<Vec<u8>> {
            File::open(path)?.take(most).read_to_end(&mut content)?;
            Ok(content)
        };
        Ok(if_present(spawn_blocking(read).await?)?)
    }

    pub async fn size(&self, key: &ObjectKey) -> Result<Option<u64>> {
        Ok(if_present(tokio::fs::metadata(self.path(key)).await)?.map(|metadata| metadata.len()))
    }

    /// For each object, whether it is not there at its size, in one visit to a blocking thread.
    pub async fn doubtful(&self, objects: &[(&ObjectKey, u64)]) -> Result<Vec<bool>> {
        let paths: Vec<(PathBuf, u64)> = objects
            .iter()
            .map(|(key, size)| (self.path(key), *size))
            .collect();
        let is_doubtful = |(path, size): (PathBuf, u64)| {
            !fs::metadata(path).is_ok_and(|found| found.len() == size)
        };
        Ok(spawn_blocking(move || paths.into_iter().map(is_doubtful).collect()).await?)
    }

    pub async fn remove(&self, key: &ObjectKey) -> Result<()> {
        Ok(if_present(tokio::fs::remove_file(self.path(key)).await).map(drop)?)
    }
}

/// Moves a written file to its place, so that it is there, whole, after a power cut.
fn settle(file: &File, from: &Path, to: &Path) -> io::Result<()> {
    let folder = to.parent().unwrap_or(Path::new("."));
    file.sync_all()?;
    crash::point("bytes-synced");
    if if_present(fs::rename(from, to))?.is_none() {
        // Tools that copy a data folder may leave its empty folders out.
        create_private_folder(folder)?;
        File::open(folder.join(".."))?.sync_all()?;
        fs::rename(from, to)?;
    }
    File::open(folder)?.sync_all()
}
