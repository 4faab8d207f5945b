//! What a channel has of a project, looked up once for all the machines and environments that are judged together.

use std::sync::Arc;

use model::channel::view::Scope;
use model::fleet::Offer;
use model::refusal::Result;
use model::release::candidate::Candidate;
use model::release::policy::Treatment;
use store::budget::{WeighedCache, weighed_cache};
use wheel::packaging::name::ProjectName;
use wheel::packaging::version::{Version, pin_matches};

use crate::index::{Index, Reading};

const MOST_FILES_IN_MEMORY: u64 = 20_000;

/// A file of a channel, and what its page does with it.
pub struct Treated {
    pub file: Candidate,
    pub treatment: Treatment,
}

pub type ChannelOffer = Offer<Arc<Treated>>;

/// A view, a project, and its version unless all are meant.
type Key = (Scope, ProjectName, Option<Version>);

pub struct Offers {
    index: Arc<Index>,
    /// Failures are kept too, or each machine would wait for a silent upstream.
    known: WeighedCache<Key, Result<Arc<Vec<ChannelOffer>>>>,
}

fn offer_of(file: Candidate, treatment: Treatment) -> ChannelOffer {
    Offer {
        filename: file.filename.clone(),
        sha256: file.sha256(),
        requires_python: file.link.requires_python.clone(),
        is_yanked: treatment != Treatment::Offered,
        place: Arc::new(Treated { file, treatment }),
    }
}

impl Offers {
    pub fn new(index: Arc<Index>) -> Self {
        Self {
            index,
            known: weighed_cache(MOST_FILES_IN_MEMORY),
        }
    }

    /// A project's files in a view, refused ones too: those of one version, or all.
    pub async fn of(
        &self,
        reading: &Reading,
        project: &ProjectName,
        version: Option<&Version>,
    ) -> Result<Arc<Vec<ChannelOffer>>> {
        let key = (reading.scope.clone(), project.clone(), version.cloned());
        let look_up = async {
            let offers = self
                .look_up(reading.clone(), project.clone(), version.cloned())
                .await;
            let weight = offers.as_ref().map_or(0, Vec::len) as u64;
            Result::<_>::Ok((offers.map(Arc::new), weight))
        };
        self.known.get_or_insert_async(&key, look_up).await?.0
    }

    async fn look_up(
        &self,
        reading: Reading,
        project: ProjectName,
        version: Option<Version>,
    ) -> Result<Vec<ChannelOffer>> {
        let sources = self.index.sources(&reading, &project).await?;
        let memory = sources.memory();
        let client = reading.client().clone();
        let index = self.index.clone();
        let list = async move {
            let mut files = index.candidates(&reading, &project, sources).await?;
            if let Some(version) = &version {
                files.retain(|file| pin_matches(version, &file.filename.version));
            }
            let treatments = reading.policy(&index.db).treat(&files);
            let treated = files.into_iter().zip(treatments);
            Ok(treated
                .map(|(file, treatment)| offer_of(file, treatment))
                .collect())
        };
        self.index.budget.build(&client, memory, list).await
    }
}
