//! A channel's file as a whole, for the server's own reading.

use std::fs::File;

use model::refusal::{Refusal, Result};
use model::release::candidate::Candidate;
use store::blobs::Opened;
use store::blobs::growing::{bytes_of, in_one_piece};

use super::Index;
use super::reading::Reading;
use crate::upstream::{Content, Purpose, Request};

impl Index {
    /// Opens a file's bytes, which are fetched if need be. That counts as nobody's download.
    pub(crate) async fn open_whole(&self, reading: &Reading, file: &Candidate) -> Result<File> {
        let opened = match self.open_stored(file).await? {
            Some(opened) => opened,
            None if file.is_hosted() => {
                let name = file.filename.as_str();
                return Err(Refusal::absent(format!(
                    "The bytes of {name} are missing or damaged."
                )));
            }
            None => self.open_from_upstream(reading, file).await?,
        };
        self.inspector.as_file(opened).await
    }

    async fn open_stored(&self, file: &Candidate) -> Result<Option<Opened>> {
        let Some(sha256) = file.sha256() else {
            return Ok(None);
        };
        let blob = self.db.read().await?.cached().stored_object(sha256).await?;
        match blob {
            Some(blob) => self.blobs.read(&blob.key, None).await,
            None => Ok(None),
        }
    }

    async fn open_from_upstream(&self, reading: &Reading, file: &Candidate) -> Result<Opened> {
        let listed = self
            .find_allowed(reading, &file.link.key(), &file.link.filename)
            .await?;
        let request = Request::new(&reading.channel, reading.client(), Purpose::ReadAhead);
        let opened = match self.upstreams.open(listed, request).await? {
            Content::Growing(growing) => Some(Opened::Stream(bytes_of(growing.pieces))),
            // Others may be reading the same descriptor, so it is not handed on.
            Content::Whole(shared, size) => {
                Some(Opened::Stream(bytes_of(in_one_piece(shared, size))))
            }
            Content::InBucket(object) => self.blobs.read(&object.key, None).await?,
            Content::Metadata(_) => None,
        };
        opened.ok_or_else(|| Refusal::busy("other files from upstreams"))
    }

    /// Has the channel fetch an upstream's file, unless it has before. Only such a file can be kept.
    pub(crate) async fn fetch_to_keep(&self, reading: &Reading, file: &Candidate) -> Result<()> {
        if file
            .fetched()
            .is_some_and(|stored| stored.held_from.is_some() && stored.size.is_some())
        {
            return Ok(());
        }
        let listed = self
            .find_allowed(reading, &file.link.key(), &file.link.filename)
            .await?;
        let request = Request::new(&reading.channel, reading.client(), Purpose::Download);
        self.upstreams.store_whole(listed, request).await
    }
}
