//! Looks for the nearest version of a package with which an error goes away, by reading a few others.

use std::collections::BTreeMap;

use wheel::native::environment::{Direction, Finding, Kind, Lead, Level, Wheel, judge};
use wheel::packaging::filename::Filename;
use wheel::packaging::version::{Version, release_of};

use super::machine::NamedMachine;
use super::supplier::{Offer, Supplier};
use crate::release::choice::preference;

const MOST_TRIES_FOR_A_FINDING: usize = 8;
const MOST_FINDINGS: usize = 4;

pub struct Search<'a, S> {
    pub wheels: &'a [Wheel],
    pub refused: &'a [Filename],
    pub machine: &'a NamedMachine,
    pub supplier: &'a S,
}

type Offers<S> = Vec<Offer<<S as Supplier>::Place>>;

/// How an environment fares with another version of one package.
#[derive(Clone, Copy, PartialEq)]
enum Trial {
    /// The error is still there, or the wheel cannot be had.
    Fails,
    /// The error is gone, but that version brings another.
    FailsOtherwise,
    Passes,
}

impl<S: Supplier> Search<'_, S> {
    /// Names a version that passes in the fix of each of the first errors, where one is found.
    pub async fn add_versions_to(&self, findings: &mut [Finding]) {
        let mut errors: Vec<&mut Finding> = findings.iter_mut().collect();
        errors.retain(|finding| finding.level == Level::Error && !finding.leads.is_empty());
        errors.truncate(MOST_FINDINGS);
        for finding in errors {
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
    async fn other_versions(&self, lead: &Lead) -> Option<(Offers<S>, Offers<S>)> {
        let mut filenames = self
            .wheels
            .iter()
            .map(|wheel| &wheel.filename)
            .chain(self.refused);
        let own = filenames.find(|filename| filename.project == lead.project)?;
        let mut offers = self.supplier.all_offers(&lead.project).await;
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
        let mut older: BTreeMap<Version, _> = offers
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
    async fn first_of<'o>(
        &self,
        offers: &'o [Offer<S::Place>],
        kind: Kind,
    ) -> Option<&'o Offer<S::Place>> {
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
        older: &'o [Offer<S::Place>],
        newer: &'o [Offer<S::Place>],
        kind: Kind,
    ) -> Option<&'o Offer<S::Place>> {
        let steps = 0..MOST_TRIES_FOR_A_FINDING;
        let in_turn = steps.flat_map(|step| newer.get(step).into_iter().chain(older.get(step)));
        let tried: Vec<_> = in_turn.take(MOST_TRIES_FOR_A_FINDING).collect();
        for offer in tried {
            if self.trial(offer, kind).await == Trial::Passes {
                return Some(offer);
            }
        }
        None
    }

    async fn trial(&self, offer: &Offer<S::Place>, kind: Kind) -> Trial {
        let Some(facts) = self.supplier.trial_facts(offer).await else {
            return Trial::Fails;
        };
        let other = Wheel::new(offer.filename.clone(), facts);
        let mut wheels = self.wheels.to_vec();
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
