//! A page's bytes, plain and compressed, written out as they are made. All of this blocks the thread.

use std::io::Write;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use http::HeaderValue;

use model::hash::Hasher;
use model::refusal::{Refusal, Result};
use model::release::candidate::Candidate;
use model::simple::write::ProjectPage;
use model::simple::{Format, GZIP_FROM_BYTES};
use store::blobs::{Draft, Scratch};

use super::items::RenderedPage;
use model::release::link::Link;

/// For a page of more files, the usual compression would take longer than all the rest.
const QUICKLY_COMPRESSED_FROM_FILES: u64 = 20_000;

pub struct PageDraft {
    plain: Draft,
    gzipped: Draft,
    /// The text so far, while it is too short to compress.
    start: Vec<u8>,
    encoder: Option<GzEncoder<Vec<u8>>>,
    level: Compression,
    hasher: Hasher,
}

impl PageDraft {
    pub fn new(scratch: &Arc<Scratch>, format: Format, files: u64) -> Self {
        let mut hasher = Hasher::default();
        hasher.update(format.content_type().as_bytes());
        let level = if files < QUICKLY_COMPRESSED_FROM_FILES {
            Compression::default()
        } else {
            Compression::fast()
        };
        Self {
            plain: scratch.draft(),
            gzipped: scratch.draft(),
            start: Vec::new(),
            encoder: None,
            level,
            hasher,
        }
    }

    fn push(&mut self, text: &[u8]) -> Result<()> {
        self.hasher.update(text);
        self.plain.push(text)?;
        if self.encoder.is_none() && self.start.len() + text.len() < GZIP_FROM_BYTES {
            self.start.extend_from_slice(text);
            return Ok(());
        }
        let encoder = self
            .encoder
            .get_or_insert_with(|| GzEncoder::new(Vec::new(), self.level));
        encoder.write_all(&std::mem::take(&mut self.start))?;
        encoder.write_all(text)?;
        self.gzipped.push(encoder.get_mut().drain(..).as_slice())
    }

    /// Adds the next offers of a page, and the `variants.json` of their versions. The links begin with `base`.
    pub fn add(
        &mut self,
        page: &mut ProjectPage,
        offers: Vec<Candidate>,
        variants: Vec<Link>,
        base: &str,
    ) -> Result<()> {
        if page.has_links() {
            self.push(&page.take())?;
        }
        let mut last_version = None;
        for Candidate {
            filename, mut link, ..
        } in offers
        {
            if last_version.as_ref() != Some(&filename.version) {
                page.add_version(last_version.insert(filename.version));
            }
            link.url.insert_str(0, base);
            page.add(&link);
        }
        for mut link in variants {
            link.url.insert_str(0, base);
            page.add(&link);
        }
        Ok(())
    }

    pub fn finish(mut self, end: &[u8]) -> Result<RenderedPage> {
        self.push(end)?;
        let digits = self.hasher.finish().first_digits(24);
        let etag = |suffix| {
            HeaderValue::try_from(format!("\"{digits}{suffix}\"")).map_err(Refusal::internal)
        };
        let mut gzipped = None;
        if let Some(encoder) = self.encoder {
            self.gzipped.push(&encoder.finish()?)?;
            gzipped = Some(self.gzipped.finish()?);
        }
        Ok(RenderedPage {
            plain: self.plain.finish()?,
            plain_etag: etag("")?,
            gzipped,
            gzipped_etag: etag("-gzip")?,
            last_serial: None,
        })
    }
}
