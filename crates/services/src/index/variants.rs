//! Downloads of `NAME-VERSION-variants.json`, which is made from a view's wheels or passed on from their upstream.

use std::sync::Arc;

use model::refusal::{Refusal, Result};
use model::release::candidate::Candidate;
use model::release::variants::VariantWheels;
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::quote;
use wheel::packaging::version::Version;

use super::Index;
use super::lifetime::Lifetime;
use super::reading::Reading;
use crate::upstream::{Content, Purpose, Request};

fn outdated(project: &ProjectName, version: &Version) -> Refusal {
    let release = quote(&format!("{project} {version}"));
    Refusal::absent(format!(
        "The variants of {release} are not at this address. Resolve it again from the index."
    ))
}

impl Index {
    /// The files that a view's page has of one version, and how long that holds.
    async fn offers_of(
        self: &Arc<Self>,
        reading: &Reading,
        project: &ProjectName,
        version: &Version,
    ) -> Result<(Vec<Candidate>, Lifetime)> {
        let reading = reading.renewed(&self.db.in_memory.channels());
        let sources = self.sources(&reading, project).await?;
        let mut lifetime = Lifetime::until(sources.good_until);
        let memory = sources.memory();
        let client = reading.client().clone();
        let index = self.clone();
        let project = project.clone();
        let version = version.clone();
        let find = async move {
            let files = index.candidates(&reading, &project, sources).await?;
            let policy = reading.policy(&index.db);
            lifetime.take_in(&files, &reading, &policy, index.db.clock.now());
            let mut offers = policy.page(files);
            offers.retain(|file| file.filename.version == version);
            Ok((offers, lifetime))
        };
        self.budget.build(&client, memory, find).await
    }

    /// The file that is made from the wheels' own descriptions, by the digits of its hash that its URL has.
    pub(super) async fn own_variants(
        self: &Arc<Self>,
        reading: &Reading,
        (project, version): &(ProjectName, Version),
        digits: &str,
    ) -> Result<(Vec<u8>, Lifetime)> {
        let (offers, lifetime) = self.offers_of(reading, project, version).await?;
        let content =
            VariantWheels::among(&offers, version).and_then(|wheels| wheels.content(digits));
        Ok((content.ok_or_else(|| outdated(project, version))?, lifetime))
    }

    /// An upstream's file, by the key that its URL has.
    pub(super) async fn upstream_variants(
        self: &Arc<Self>,
        reading: &Reading,
        (project, version): &(ProjectName, Version),
        key: &str,
        purpose: Purpose,
    ) -> Result<Content> {
        let (offers, _) = self.offers_of(reading, project, version).await?;
        let found = VariantWheels::among(&offers, version).and_then(|wheels| wheels.of_upstream());
        let Some((wheel, link)) = found.filter(|(_, link)| link.key() == key) else {
            return Err(outdated(project, version));
        };
        let wheel = self
            .find_allowed(reading, &wheel.link.key(), wheel.filename.as_str())
            .await?;
        let request = Request {
            snapshot_at: reading.snapshot_moment(),
            ..Request::new(&reading.channel, reading.client(), purpose)
        };
        let content = self.upstreams.open_variants(wheel, link, request).await;
        content.map_err(|refusal| reading.hide_from_outsiders(refusal))
    }
}
