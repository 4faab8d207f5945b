//! A part of the budget, from which work takes what it will hold.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use model::refusal::{Refusal, Result};

/// Bytes are counted in these, since a semaphore takes at most a `u32` at once.
const UNIT: u64 = 1024;

#[derive(Clone)]
pub struct Share {
    free: Arc<Semaphore>,
    units: u32,
    /// What it is for, as a refusal names it.
    purpose: &'static str,
}

/// A part of a share, which goes back when it is dropped.
pub struct Taken(OwnedSemaphorePermit);

impl Taken {
    pub fn bytes(&self) -> u64 {
        self.0.num_permits() as u64 * UNIT
    }
}

impl Share {
    pub fn new(bytes: u64, purpose: &'static str) -> Self {
        let units = u32::try_from(bytes / UNIT).unwrap_or(u32::MAX).max(1);
        Self {
            free: Arc::new(Semaphore::new(units as usize)),
            units,
            purpose,
        }
    }

    pub fn size(&self) -> u64 {
        u64::from(self.units) * UNIT
    }

    /// Work that needs more than the whole share takes all of it, and so runs alone.
    fn units_for(&self, bytes: u64) -> u32 {
        u32::try_from(bytes.div_ceil(UNIT))
            .unwrap_or(u32::MAX)
            .min(self.units)
    }

    /// Waits in line, for `patience` at most.
    pub async fn take(&self, bytes: u64, patience: Duration) -> Result<Taken> {
        let wait = self.free.clone().acquire_many_owned(self.units_for(bytes));
        match tokio::time::timeout(patience, wait).await {
            Ok(Ok(permit)) => Ok(Taken(permit)),
            _ => Err(self.refusal()),
        }
    }

    pub fn take_now(&self, bytes: u64) -> Option<Taken> {
        self.free
            .clone()
            .try_acquire_many_owned(self.units_for(bytes))
            .ok()
            .map(Taken)
    }

    /// Takes `bytes` at once, if that leaves a third of the share for others.
    pub fn take_spare(&self, bytes: u64) -> Option<Taken> {
        let left = (self.free.available_permits() as u64 * UNIT).checked_sub(bytes)?;
        if left < self.size() / 3 {
            return None;
        }
        self.take_now(bytes)
    }

    pub fn refusal(&self) -> Refusal {
        Refusal::busy(self.purpose)
    }
}

/// Wraps `bytes` so that they keep `held` until the last copy of them is dropped: for a response, until they have been sent.
pub fn holding(bytes: impl AsRef<[u8]> + Send + 'static, held: impl Send + 'static) -> Bytes {
    struct Holding<B, H> {
        bytes: B,
        _held: H,
    }

    impl<B: AsRef<[u8]>, H> AsRef<[u8]> for Holding<B, H> {
        fn as_ref(&self) -> &[u8] {
            self.bytes.as_ref()
        }
    }

    Bytes::from_owner(Holding { bytes, _held: held })
}
