//! Looks for the nearest version of a package with which an error goes away, by reading a few others.

use std::collections::BTreeMap;

use model::release::choice::preference;
use wheel::native::environment::{Direction, Finding, Kind, Lead, Level, Wheel, judge};
use wheel::packaging::version::{Version, release_of};

use super::fetch::{Fetcher, Offer};
use super::locked::Environment;
use super::machine::NamedMachine;

const MOST_TRIES_FOR_A_FINDING: usize = 8;
const MOST_FINDINGS: usize = 4;

pub struct Search<'a> {
    pub environment: &'a Environment,
    pub machine: &'a NamedMachine,
    pub fetcher: &'a Fetcher,
}

/// How an environment fares with another version of one package.
#[derive(Clone, Copy, PartialEq)]
enum Trial {
    /// The error is still there, or the wheel cannot be had.
    Fails,
    /// The error is gone, but that version brings another.
    FailsOtherwise,
    Passes,
}

impl Search<'_> {
    /// Names a version that passes in the fix of each of the first errors, where one is found.
    pub async fn add_versions_to(&self, findings: &mut [Finding]) {
        let errors = findings
            .iter_mut()
            .filter(|finding| finding.level == Level::Error && !finding.leads.is_empty());
        for finding in errors.take(MOST_FINDINGS) {
            let lead = &finding.leads[0];
            if let Some(version) = self.nearest(finding.kind, lead).await {
                let project = &lead.project;
                finding.fix = format!(
                    "{} The nearest version that passes is {project}=={version}.",
                    finding.fix
                );
            }
        }
    }

    async fn nearest(&self, kind: Kind, lead: &Lead) -> Option<Version> {
        let (older, newer) = self.other_versions(lead).await?;
        let found = match lead.direction {
            Direction::Newer => self.first_of(&newer, kind).await,
            Direction::Older => self.first_of(&older, kind).await,
            Direction::Either => self.nearest_of(&older, &newer, kind).await,
        };
        Some(found?.filename.version.clone())
    }

    /// The wheel that the machine would get of each older and each newer release, the nearest first.
    async fn other_versions(&self, lead: &Lead) -> Option<(Vec<Offer>, Vec<Offer>)> {
        let sources = self.environment.sources.get(&lead.project)?;
        let mut wheels = self.environment.wheels.iter();
        let own = &wheels
            .find(|wheel| wheel.filename.project == lead.project)?
            .filename;
        let mut offers = self.fetcher.offers(&lead.project, sources).await.ok()?;
        offers.retain(|offer| {
            let filename = &offer.filename;
            let objection = self
                .machine
                .installer
                .objection(filename, offer.requires_python.as_deref());
            let is_ordinary = !offer.is_yanked
                && !filename.version.any_prerelease()
                && filename.pep825_label().is_none();
            filename.is_wheel() && is_ordinary && objection.is_none()
        });
        offers.sort_by_key(|offer| preference(&offer.filename));
        let mut older: BTreeMap<Version, Offer> = offers
            .into_iter()
            .map(|offer| (release_of(&offer.filename.version), offer))
            .collect();
        let own_release = release_of(&own.version);
        let mut newer = older.split_off(&own_release);
        newer.remove(&own_release);
        Some((
            older.into_values().rev().collect(),
            newer.into_values().collect(),
        ))
    }

    /// The first of `offers` without the error. Those after it are taken to be without it too, so this doubles its
    /// steps until it has one, and then halves them.
    async fn first_of<'o>(&self, offers: &'o [Offer], kind: Kind) -> Option<&'o Offer> {
        // All before `low` have the error.
        let mut low = 0;
        let mut nearest: Option<(usize, Trial)> = None;
        for _ in 0..MOST_TRIES_FOR_A_FINDING {
            let at = match nearest {
                None if low < offers.len() => (2 * low).saturating_sub(1).min(offers.len() - 1),
                Some((high, _)) if low < high => low.midpoint(high),
                _ => break,
            };
            match self.trial(&offers[at], kind).await {
                Trial::Fails => low = at + 1,
                trial => nearest = Some((at, trial)),
            }
        }
        let (at, trial) = nearest?;
        (trial == Trial::Passes).then(|| &offers[at])
    }

    /// The nearest that passes, trying a newer and an older one in turn.
    async fn nearest_of<'o>(
        &self,
        older: &'o [Offer],
        newer: &'o [Offer],
        kind: Kind,
    ) -> Option<&'o Offer> {
        let steps = 0..MOST_TRIES_FOR_A_FINDING;
        let in_turn = steps.flat_map(|step| newer.get(step).into_iter().chain(older.get(step)));
        for offer in in_turn.take(MOST_TRIES_FOR_A_FINDING) {
            if self.trial(offer, kind).await == Trial::Passes {
                return Some(offer);
            }
        }
        None
    }

    async fn trial(&self, offer: &Offer, kind: Kind) -> Trial {
        let Ok(facts) = self.fetcher.facts(offer, &[]).await else {
            return Trial::Fails;
        };
        let other = Wheel::new(offer.filename.clone(), facts);
        let mut wheels = self.environment.wheels.clone();
        wheels.retain(|wheel| wheel.project() != other.project());
        let admits_the_rest = wheels.iter().all(|wheel| other.admits(wheel));
        let project = other.project().to_owned();
        wheels.push(other);

        let mut kinds = Vec::new();
        for finding in judge(&wheels, &self.machine.host, &[]) {
            if finding.level == Level::Error && finding.packages.contains(&project) {
                kinds.push(finding.kind);
            }
        }
        // A build for another GPU or driver comes with other libraries, so it is judged against the machine alone.
        let is_of_machine = |kind: &Kind| matches!(kind, Kind::Gpu | Kind::Driver | Kind::Glibc);
        let has_other_fault = match kind {
            Kind::Gpu | Kind::Driver => kinds.iter().any(is_of_machine),
            _ => !kinds.is_empty() || !admits_the_rest,
        };
        if kinds.contains(&kind) {
            Trial::Fails
        } else if has_other_fault {
            Trial::FailsOtherwise
        } else {
            Trial::Passes
        }
    }
}
