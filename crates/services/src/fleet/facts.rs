//! The facts of wheels, by SHA-256. Each wheel is read once, for all channels and all replicas.

use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use model::hash::Sha256;
use model::refusal::{Refusal, Result};
use model::release::candidate::Candidate;
use store::budget::{Weighed, WeighedCache, blocking, weighed_cache};
use wheel::native::READER_VERSION;
use wheel::native::environment::{FACTS_VERSION, Facts};

use crate::index::{Index, Reading};

/// How much JSON the facts in memory may stand for.
const MOST_BYTES_IN_MEMORY: u64 = 64 << 20;

pub struct FactsStore {
    index: Arc<Index>,
    in_memory: WeighedCache<Sha256, Arc<Facts>>,
}

fn reader() -> String {
    format!("{READER_VERSION}.{FACTS_VERSION}")
}

/// The facts as they are stored, and the length of their JSON. Blocks the thread.
fn pack(facts: &Facts) -> Result<(Vec<u8>, u64)> {
    let json = serde_json::to_vec(facts).map_err(Refusal::internal)?;
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&json)?;
    Ok((encoder.finish()?, json.len() as u64))
}

/// Blocks the thread.
fn unpack(packed: &[u8]) -> Result<Weighed<Arc<Facts>>> {
    let mut json = Vec::new();
    GzDecoder::new(packed).read_to_end(&mut json)?;
    let facts = serde_json::from_slice(&json).map_err(Refusal::internal)?;
    Ok((Arc::new(facts), json.len() as u64))
}

impl FactsStore {
    pub fn new(index: Arc<Index>) -> Self {
        Self {
            index,
            in_memory: weighed_cache(MOST_BYTES_IN_MEMORY),
        }
    }

    /// The hash and the facts of a wheel that a channel offers. Of those who ask at once, one reads it for all.
    pub async fn of(&self, reading: &Reading, wheel: &Candidate) -> Result<(Sha256, Arc<Facts>)> {
        let (sha256, at_hand) = match wheel.sha256() {
            Some(sha256) => (sha256, None),
            None => {
                let file = Arc::new(self.index.open_whole(reading, wheel).await?);
                let bytes = file.clone();
                (blocking(move || hash_of(&bytes)).await?, Some(file))
            }
        };
        let load = async {
            if let Some(packed) = self.stored(sha256).await? {
                return blocking(move || unpack(&packed)).await;
            }
            let file = match at_hand {
                Some(file) => file,
                None => Arc::new(self.index.open_whole(reading, wheel).await?),
            };
            self.read_and_store(file, sha256).await
        };
        let (facts, _) = self.in_memory.get_or_insert_async(&sha256, load).await?;
        Ok((sha256, facts))
    }

    async fn stored(&self, sha256: Sha256) -> Result<Option<Vec<u8>>> {
        let mut conn = self.index.db.read().await?;
        conn.checks().facts(sha256, &reader()).await
    }

    async fn read_and_store(&self, file: Arc<File>, sha256: Sha256) -> Result<Weighed<Arc<Facts>>> {
        let facts = Arc::new(self.index.inspector.read_facts(file).await?);
        let copy = facts.clone();
        let (packed, weight) = blocking(move || pack(&copy)).await?;
        let db = self.index.db.clone();
        // In a task of its own, since a check that is busy with something else must not hold the write lock meanwhile.
        let store = tokio::spawn(async move {
            let mut write = db.write().await?;
            write
                .checks()
                .save_facts(sha256, &reader(), &packed)
                .await?;
            write.commit().await
        });
        store.await??;
        Ok((facts, weight))
    }
}

/// Blocks the thread.
fn hash_of(mut file: &File) -> Result<Sha256> {
    std::io::Seek::rewind(&mut file)?;
    Ok(Sha256::of_reader(BufReader::new(file))?)
}
