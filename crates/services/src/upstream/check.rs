//! Whether the bytes that came are the file that was listed: by every hash that was given, and as an archive.

use std::io::Read;
use std::sync::Arc;

use model::hash::wrong_hash;
use model::refusal::Result;
use model::simple::Link;
use store::blobs::Spooled;
use store::budget::blocking;
use store::db::Fetched;
use wheel::packaging::archive::ArchiveError;
use wheel::packaging::metadata::CoreMetadata;

use super::Upstreams;
use super::fetch::{Part, Wanted};
use super::listed::Purpose;
use crate::catalog::{Arrival, Examined};

/// The name stands among the first fields.
const START_OF_METADATA: u64 = 64 << 10;

/// Whether the bytes begin as a package's metadata does. Blocks the thread.
fn is_metadata(spooled: &Spooled) -> Result<bool> {
    let mut start = Vec::new();
    spooled
        .reader()?
        .take(START_OF_METADATA)
        .read_to_end(&mut start)?;
    Ok(CoreMetadata::parse(&start).get("name").is_some())
}

/// Whether the bytes are JSON. Its fields are left to installers, which may know a later schema. Blocks the thread.
fn is_json(spooled: &Spooled) -> Result<bool> {
    let reader = std::io::BufReader::new(spooled.reader()?);
    Ok(serde_json::from_reader::<_, serde::de::IgnoredAny>(reader).is_ok())
}

/// The link of a wheel's `.metadata`.
fn metadata_link(wheel: &Link, key: &str) -> Link {
    Link {
        filename: format!("{}.metadata", wheel.filename),
        url: wheel.url.clone(),
        sha256: wheel.metadata.as_ref().and_then(|hash| hash.parse().ok()),
        upload_time: wheel.upload_time.clone(),
        first_seen: wheel.first_seen,
        key: Some(key.to_owned()),
        ..Link::default()
    }
}

impl Upstreams {
    pub(super) async fn check(
        &self,
        wanted: &Wanted,
        link: Link,
        spooled: Arc<Spooled>,
    ) -> Result<Arrival> {
        let listed = &wanted.file;
        let remote = listed.remote()?;
        let mut link = if wanted.part == Part::Metadata {
            metadata_link(&link, &listed.key)
        } else {
            link
        };
        let fail = |what: String| self.blame(remote, &format!("{} {what}", link.filename).into());
        let first = listed.fetched.as_ref().map(|file| file.sha256);
        let may_be_rebuilt = !link.has_hash() && wanted.part == Part::Itself;
        let mut hashes = Vec::new();
        if let Some(sha256) = link.sha256 {
            hashes.push(format!("sha256={sha256}"));
        }
        if !may_be_rebuilt && let Some(sha256) = first {
            hashes.push(format!("sha256={sha256}"));
        }
        hashes.extend_from_slice(&link.other_hashes);
        let file = spooled.clone();
        if let Some(wrong) =
            blocking(move || Ok(wrong_hash(file.reader()?, file.sha256, &hashes)?)).await?
        {
            return Err(fail(format!("came with {wrong}")));
        }
        let examined = self
            .examine(wanted, link.has_hash(), &spooled)
            .await?
            .map_err(|what| fail(what.to_owned()))?;
        let is_rebuilt = first.is_some_and(|first| first != spooled.sha256);
        let mut key = listed.key.clone();
        if is_rebuilt {
            // Its age, for cooldowns and past moments, begins now.
            link.upload_time = None;
            link.first_seen = Some(self.db.clock.now());
            link.size = Some(spooled.size);
            key = Link {
                sha256: Some(spooled.sha256),
                ..link.clone()
            }
            .key_by_content();
        }
        let project = listed.filename().project.to_string();
        Ok(Arrival {
            file: Fetched::new(key, listed.source.clone(), project, link, spooled.sha256),
            spooled,
            examined,
            asked: Some(wanted.used.clone()),
            // Nobody has got the new bytes of a rebuilt file yet.
            is_download: wanted.purpose == Purpose::Download && !is_rebuilt,
            is_kept: wanted.is_kept(),
            is_rebuilt,
            is_awaited: wanted.is_awaited,
        })
    }

    /// Looks into the bytes. The inner error says what is wrong with it. Public indexes hold many files that an upload would be refused for,
    /// and that installers take. Those pass, with nothing known of what is in them.
    async fn examine(
        &self,
        wanted: &Wanted,
        has_hash: bool,
        spooled: &Arc<Spooled>,
    ) -> Result<Result<Option<Examined>, &'static str>> {
        let file = spooled.clone();
        match wanted.part {
            Part::Itself => {}
            Part::Metadata => {
                let is_sound = blocking(move || is_metadata(&file)).await?;
                return Ok(is_sound.then_some(None).ok_or("is no metadata"));
            }
            Part::Variants => {
                let is_sound = blocking(move || is_json(&file)).await?;
                return Ok(is_sound.then_some(None).ok_or("is no JSON"));
            }
        }
        let finding = self
            .catalog
            .examine_fetched(wanted.file.filename(), spooled)
            .await?;
        Ok(match finding {
            Ok(examined) => Ok(Some(examined)),
            Err(ArchiveError::Broken(_)) => Err("is cut short, or no archive"),
            Err(ArchiveError::Missing(_) | ArchiveError::DistInfoCount(_)) if !has_hash => {
                Err("holds no package")
            }
            Err(_) => Ok(None),
        })
    }
}
