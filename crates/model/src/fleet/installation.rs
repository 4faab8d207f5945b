//! The wheels that an installer takes from a lock file for one machine.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use wheel::native::Vendor;
use wheel::native::environment::{Facts, Finding, Level, Wheel};
use wheel::packaging::filename::Filename;
use wheel::packaging::variant::{Target, Variant};
use wheel::packaging::version::pin_matches;

use super::environment::Environment;
use super::machine::NamedMachine;
use super::supplier::Supplier;
use super::unjudged;
use crate::lockfile::{Installed, Lock, Locked, Need, Selection};
use crate::release::choice::{Machine, allows, preference};

const PACKAGES_AT_ONCE: usize = 16;

/// One set of a lock file's extras and groups, on one machine.
pub struct Installation<'a> {
    name: String,
    installer: &'a Machine,
    /// One of each project, each with whether it surely is installed.
    pub packages: Vec<(&'a Locked, Need)>,
    /// What the lock file alone shows.
    findings: Vec<Finding>,
}

/// The file that an installer takes, and what came of reading it. An sdist is not read.
type Chosen<S> = (Filename, Option<Result<Arc<Facts>, <S as Supplier>::Error>>);

/// What is known of one package.
#[derive(Default)]
struct Taken {
    wheel: Option<Wheel>,
    refused: Option<Filename>,
    findings: Vec<Finding>,
}

impl<'a> Installation<'a> {
    /// One for each selection that is meant for the machine. `name` is what the lock file is called in the report.
    ///
    /// A project often has an extra for each kind of GPU. Where one is for the machine's kind, those for other hardware
    /// are left out. A Mac has no use for any of them.
    pub fn all_for(
        name: &str,
        lock: &'a Lock,
        selections: &[Selection],
        machine: &'a NamedMachine,
    ) -> Vec<Self> {
        let mut all: Vec<Self> = selections
            .iter()
            .map(|selection| Self::new(name, lock, selection, machine))
            .collect();
        let is_mac = machine
            .installer
            .platform
            .as_ref()
            .is_some_and(|platform| platform.family().starts_with("macos"));
        let suits = |target: &Target| {
            let vendor = Vendor::of(target);
            machine
                .host
                .gpus
                .iter()
                .any(|gpu| Some(gpu.vendor()) == vendor)
                || (is_mac && target.kind() == "cpu")
        };
        let is_meant =
            |one: &Self| one.accelerators().is_empty() || one.accelerators().iter().any(suits);
        let has_own = all.iter().any(|one| one.accelerators().iter().any(suits));
        if has_own || (is_mac && all.iter().any(is_meant)) {
            all.retain(is_meant);
        }
        if all.iter().any(|one| !one.packages.is_empty()) {
            all.retain(|one| !one.packages.is_empty());
        }
        all
    }

    /// What its packages' labels and indexes say that they are built for.
    fn accelerators(&self) -> Vec<Target> {
        let views = self
            .packages
            .iter()
            .map(|(locked, _)| locked.view_within(&Variant::default()));
        views.filter_map(|view| view.accelerator).collect()
    }

    fn new(name: &str, lock: &'a Lock, selection: &Selection, machine: &'a NamedMachine) -> Self {
        let installer = &machine.installer;
        let mut installation = Self {
            name: name.to_owned(),
            installer,
            packages: Vec::new(),
            findings: Vec::new(),
        };
        if let Some(label) = &selection.label {
            installation.name.push_str(&format!(" with {label}"));
        }
        let python = installer.python.as_ref();
        if let Some((required, python)) = lock.requires_python.as_ref().zip(python)
            && !allows(required, python)
        {
            installation
                .findings
                .push(unjudged::other_python(required, installer));
            return installation;
        }
        match lock.installed(installer, selection) {
            Some(installed) if installed.is_supported => {
                installation.findings = unjudged::built_from_source(&installed);
                installation.packages = one_of_each_project(&installed, &mut installation.findings);
            }
            _ => installation
                .findings
                .push(unjudged::other_machines(installer)),
        }
        installation
    }

    /// Gets the wheel that an installer would take of each package.
    pub async fn gather<S: Supplier>(self, supplier: &S) -> Result<Environment, S::Error> {
        let mut takings = Vec::new();
        for (position, (locked, need)) in self.packages.iter().enumerate() {
            let taking = self.take(locked, *need, supplier);
            takings.push(async move { (position, taking.await) });
        }
        let mut all: Vec<_> = stream::iter(takings)
            .buffer_unordered(PACKAGES_AT_ONCE)
            .collect()
            .await;
        all.sort_by_key(|(position, _)| *position);

        let mut environment = Environment {
            name: self.name,
            findings: self.findings,
            ..Environment::default()
        };
        for (_, taken) in all {
            let taken = taken?;
            environment.wheels.extend(taken.wheel);
            environment.refused.extend(taken.refused);
            environment.findings.extend(taken.findings);
        }
        Ok(environment)
    }

    async fn take<S: Supplier>(
        &self,
        locked: &Locked,
        need: Need,
        supplier: &S,
    ) -> Result<Taken, S::Error> {
        let mut taken = Taken::default();
        let outcome = if locked.files.is_empty() {
            self.take_pinned(locked, supplier).await
        } else {
            Ok(self.take_listed(locked, supplier).await)
        };
        supplier.note_done(locked);
        let (filename, facts) = match outcome {
            Ok(Some(chosen)) => chosen,
            Ok(None) => {
                taken
                    .findings
                    .push(unjudged::no_file(locked, need, self.installer));
                return Ok(taken);
            }
            Err(error) => {
                taken.findings.push(supplier.explain(locked, error)?);
                return Ok(taken);
            }
        };
        taken.findings = supplier.objections(locked, &filename).await;
        let is_refused = taken
            .findings
            .iter()
            .any(|finding| finding.level == Level::Error);
        match facts {
            Some(Ok(facts)) => taken.wheel = Some(Wheel::new(filename, facts)),
            // The objection says why it cannot be had.
            _ if is_refused => taken.refused = Some(filename),
            Some(Err(error)) => taken.findings.push(supplier.explain(locked, error)?),
            None => taken
                .findings
                .push(unjudged::only_sdist(locked, self.installer)),
        }
        Ok(taken)
    }

    /// Whether an installer on the machine may take a file. Variants are for installers that ask for them.
    fn fits(&self, filename: &Filename, requires_python: Option<&str>) -> bool {
        filename.pep825_label().is_none()
            && self
                .installer
                .objection(filename, requires_python)
                .is_none()
    }

    /// Takes one of the files that the lock file lists, if one fits.
    async fn take_listed<S: Supplier>(&self, locked: &Locked, supplier: &S) -> Option<Chosen<S>> {
        let fitting = locked.files.iter().filter_map(|file| {
            let filename = Filename::parse(&file.filename, Some(&locked.project)).ok()?;
            self.fits(&filename, None).then_some((filename, file))
        });
        let (filename, file) = fitting.max_by_key(|(filename, _)| preference(filename))?;
        if !filename.is_wheel() {
            return Some((filename, None));
        }
        Some((filename, Some(supplier.listed_facts(locked, file).await)))
    }

    /// Takes the best file of a requirement's version, as pip does.
    async fn take_pinned<S: Supplier>(
        &self,
        locked: &Locked,
        supplier: &S,
    ) -> Result<Option<Chosen<S>>, S::Error> {
        let mut offers = supplier.pinned_offers(locked).await?;
        offers.retain(|offer| self.fits(&offer.filename, offer.requires_python.as_deref()));
        let best = offers
            .into_iter()
            .max_by_key(|offer| (!offer.is_yanked, preference(&offer.filename)));
        let Some(offer) = best else {
            return Ok(None);
        };
        if !offer.filename.is_wheel() {
            return Ok(Some((offer.filename, None)));
        }
        let facts = supplier.pinned_facts(locked, &offer).await;
        Ok(Some((offer.filename, Some(facts))))
    }
}

/// Where a lock file leaves it open which version of a project is installed, this takes the surest, and then the newest.
/// Two that are both certain are an error.
fn one_of_each_project<'a>(
    installed: &Installed<'a>,
    findings: &mut Vec<Finding>,
) -> Vec<(&'a Locked, Need)> {
    let mut packages = installed.packages.clone();
    packages.sort_by_key(|(locked, need)| (*need, &locked.version));
    let mut by_project = BTreeMap::new();
    let mut clashes = BTreeMap::new();
    for (locked, need) in packages {
        if let Some((other, Need::Yes)) = by_project.insert(&locked.project, (locked, need))
            && !pin_matches(&other.version, &locked.version)
        {
            clashes.insert(&locked.project, unjudged::two_versions(other, locked));
        }
    }
    findings.extend(clashes.into_values());
    by_project.into_values().collect()
}
