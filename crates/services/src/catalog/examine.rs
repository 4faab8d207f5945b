//! Checking a received file within the budget. Most are settled by a quick look. One that needs more time or memory
//! than that allows is read again, in a narrow lane and with what it needs.

use std::sync::Arc;

use blake2::Blake2b;
use blake2::digest::consts::U32;
use boxed::boxed;
use md5::Md5;
use tokio_util::sync::CancellationToken;

use model::access::actor::Actor;
use model::refusal::{Refusal, Result};
use store::blobs::Spooled;
use store::budget::{Budget, Permit, Taken};
use wheel::packaging::archive;
use wheel::packaging::archive::{ArchiveError, ArchiveLimits, Check, Depth, Inspection};
use wheel::packaging::filename::Filename;
use wheel::packaging::text::quote;

const QUICK: ArchiveLimits = ArchiveLimits {
    metadata_bytes: 256 << 10,
    members: 20_000,
    unpacked_bytes: 2 << 20,
    dictionary_bytes: 1 << 20,
};
/// By how much a limit on memory goes up each time that a file needs more.
const GROWTH: u64 = 8;
/// Metadata is unpacked, decoded, parsed and handed to the database.
const COPIES_OF_METADATA: u64 = 5;
/// An upload's permit for its lane covers this much.
const UNCOUNTED_METADATA_BYTES: u64 = 16 << 10;
/// bzip2 needs the most.
const DECOMPRESSOR_BYTES: u64 = 4 << 20;

/// The digests that a client sent, as hex.
#[derive(Default)]
pub struct Claims {
    pub sha256: Option<String>,
    pub blake2_256: Option<String>,
    pub md5: Option<String>,
}

pub struct Examination {
    pub filename: Filename,
    pub claims: Claims,
    pub depth: Depth,
    pub limits: ArchiveLimits,
    pub sender: Actor,
    pub budget: Arc<Budget>,
}

/// What an archive says, with the memory that this takes until it is recorded.
pub struct Examined {
    pub inspection: Inspection,
    _memory: Vec<Taken>,
}

/// The inner error is the archive's fault.
pub type Finding<T> = Result<Result<T, ArchiveError>>;

impl Examination {
    pub async fn enter_quick_lane(&self) -> Result<Permit> {
        self.budget.quick_checks.enter(&self.sender).await
    }

    fn quick_limits(&self) -> ArchiveLimits {
        ArchiveLimits {
            metadata_bytes: QUICK.metadata_bytes.min(self.limits.metadata_bytes),
            members: QUICK.members.min(self.limits.members),
            unpacked_bytes: QUICK.unpacked_bytes.min(self.limits.unpacked_bytes),
            dictionary_bytes: QUICK.dictionary_bytes,
        }
    }

    /// Inspects a file within the quick limits, or returns `None` if that would not be quick. Blocks the thread.
    pub fn look_quickly(&self, spooled: &Spooled) -> Option<Finding<Inspection>> {
        let is_long = self.claims.needs_a_pass() && spooled.size > QUICK.unpacked_bytes;
        (!is_long).then(|| self.look(spooled, self.quick_limits(), &|| true))
    }

    fn look(
        &self,
        spooled: &Spooled,
        limits: ArchiveLimits,
        is_wanted: &dyn Fn() -> bool,
    ) -> Finding<Inspection> {
        self.claims.check(&self.filename, spooled)?;
        Ok(archive::inspect(
            &self.filename,
            spooled.reader()?,
            Check {
                limits,
                depth: self.depth,
                is_wanted,
            },
        ))
    }

    /// Goes on from the quick look, for which `permit` was held.
    #[boxed]
    pub async fn conclude(
        self: &Arc<Self>,
        spooled: &Arc<Spooled>,
        quick: Option<Finding<Inspection>>,
        permit: Permit,
    ) -> Finding<Examined> {
        let mut limits = self.quick_limits();
        match quick.transpose()? {
            Some(Ok(inspection)) => {
                let size = inspection.metadata.len() as u64;
                let mut _memory = Vec::new();
                if size > UNCOUNTED_METADATA_BYTES {
                    _memory = self
                        .budget
                        .hold_for_check(size * COPIES_OF_METADATA)
                        .await?;
                }
                return Ok(Ok(Examined {
                    inspection,
                    _memory,
                }));
            }
            Some(Err(error)) if !self.raise(&mut limits, &error) => return Ok(Err(error)),
            _ => drop(permit),
        }
        limits.members = self.limits.members;
        limits.unpacked_bytes = self.limits.unpacked_bytes;
        let permit = Arc::new(self.budget.long_checks.enter(&self.sender).await?);
        loop {
            match self.look_at_length(spooled, limits, permit.clone()).await? {
                Err(error) if self.raise(&mut limits, &error) => {}
                finding => return Ok(finding),
            }
        }
    }

    /// Raises the limit that `error` met. Returns false for another error, or a limit that is the configured one already.
    fn raise(&self, limits: &mut ArchiveLimits, error: &ArchiveError) -> bool {
        let (limit, most, factor) = match error {
            ArchiveError::MetadataTooLarge(_) => (
                &mut limits.metadata_bytes,
                self.limits.metadata_bytes,
                GROWTH,
            ),
            ArchiveError::NeedsMemory(_) => (
                &mut limits.dictionary_bytes,
                self.limits.dictionary_bytes,
                GROWTH * 2,
            ),
            ArchiveError::TooManyMembers(_) => (&mut limits.members, self.limits.members, u64::MAX),
            ArchiveError::UnpacksTooLarge(_) => (
                &mut limits.unpacked_bytes,
                self.limits.unpacked_bytes,
                u64::MAX,
            ),
            _ => return false,
        };
        let before = std::mem::replace(limit, limit.saturating_mul(factor).min(most));
        *limit > before
    }

    async fn look_at_length(
        self: &Arc<Self>,
        spooled: &Arc<Spooled>,
        limits: ArchiveLimits,
        permit: Arc<Permit>,
    ) -> Finding<Examined> {
        let needed = limits.metadata_bytes.saturating_mul(COPIES_OF_METADATA)
            + limits.dictionary_bytes
            + DECOMPRESSOR_BYTES;
        let memory = self.budget.hold_for_check(needed).await?;
        let this = self.clone();
        let spooled = spooled.clone();
        let stop = CancellationToken::new();
        // The thread keeps the permit and the memory until it has noticed that the sender has left.
        let _stop_when_dropped = stop.clone().drop_guard();
        tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let finding = this.look(&spooled, limits, &|| !stop.is_cancelled())?;
            Ok(finding.map(|inspection| Examined {
                inspection,
                _memory: memory,
            }))
        })
        .await?
    }
}

impl Claims {
    /// Whether the file must be read once more to check them.
    fn needs_a_pass(&self) -> bool {
        self.sha256.is_none() && (self.blake2_256.is_some() || self.md5.is_some())
    }

    /// Checks the strongest digest only: a second hash would cost a pass over the file and prove nothing more.
    fn check(&self, filename: &Filename, spooled: &Spooled) -> Result<()> {
        let (name, claimed, found) = match self {
            Self {
                sha256: Some(claimed),
                ..
            } => ("sha256", claimed, spooled.sha256.to_string()),
            Self {
                blake2_256: Some(claimed),
                ..
            } => ("blake2_256", claimed, spooled.digest::<Blake2b<U32>>()?),
            Self {
                md5: Some(claimed), ..
            } => ("md5", claimed, spooled.digest::<Md5>()?),
            _ => return Ok(()),
        };
        if !claimed.trim().eq_ignore_ascii_case(&found) {
            return Err(Refusal::invalid(format!(
                "{} arrived with the {name} digest {found}, not {} as its sender said. Upload it again.",
                filename.as_str(),
                quote(claimed)
            )));
        }
        Ok(())
    }
}
