//! Which of the torch wheels that a channel offers another wheel is checked against.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use pep440_rs::{Operator, VersionSpecifiers};

use wheel::native::{Mismatch, MismatchKind, Runtimes, TorchExports, TorchNeeds, Vendor};
use wheel::packaging::filename::Filename;
use wheel::packaging::text::quote;
use wheel::packaging::variant::{Target, Variant};
use wheel::packaging::version;
use wheel::packaging::version::{Version, pin_matches, release_of};

use super::binaries::Inspected;
use super::candidate::Candidate;
use crate::refusal::{Refusal, Result};

/// A wheel whose requirement admits more torches than this is not checked against them. Each costs a megabyte to load.
const MOST_ADMITTED: usize = 24;

/// A wheel that needs symbols from torch.
#[derive(Clone, Copy)]
pub struct Extension<'a> {
    pub filename: &'a Filename,
    /// From its label and placement.
    pub variant: &'a Variant,
    pub needs: &'a TorchNeeds,
    pub runtimes: &'a Runtimes,
}

/// A torch that lacks some of the symbols that a wheel needs.
pub struct Shortfall {
    /// Without its label.
    pub release: Version,
    pub lacking: usize,
    pub cxx11_abi: Option<bool>,
}

/// A torch as someone names it: `2.5` for the newest of that minor version, `2.5.1` or `2.5.1+cu124`.
#[derive(Clone, Debug)]
pub struct TorchVersion(Version);

impl TorchVersion {
    pub fn matches(&self, torch: &Version) -> bool {
        let Self(wanted) = self;
        let is_minor = wanted.release().len() == 2 && release_of(wanted) == wanted.only_release();
        let has_label = !wanted.is_local() || wanted.local() == torch.local();
        pin_matches(wanted, torch)
            || (is_minor && has_label && torch.release().starts_with(wanted.release()))
    }
}

impl FromStr for TorchVersion {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self> {
        let number = text
            .trim()
            .trim_start_matches("torch")
            .trim_start_matches("==");
        version::parse(number).map(Self).map_err(|_| {
            Refusal::invalid(format!(
                "{} is no version of torch. Write 2.5, 2.5.1 or 2.5.1+cu124.",
                quote(text)
            ))
        })
    }
}

impl fmt::Display for TorchVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

wheel::serde_as_text!(TorchVersion);

pub fn exports_of(torch: &Candidate) -> Option<&TorchExports> {
    torch.binaries.summary.as_ref()?.torch_exports.as_ref()
}

/// The key by which torches are ordered. Installers take the greatest.
/// Builds for different Pythons export the same, so one that has been read will do.
pub fn rank(torch: &Candidate) -> impl Ord + use<> {
    let version = &torch.filename.version;
    (
        torch.link.yanked.is_none(),
        !version.any_prerelease(),
        version.clone(),
        !torch.is_pending(),
        torch.file_id,
    )
}

/// A Linux wheel's platform family, such as `linux_x86_64`. Symbols are read for no other system.
pub fn linux_platform(filename: &Filename) -> Option<String> {
    filename
        .tags()
        .map(|tags| tags.platform_family())
        .filter(|platform| platform.contains("linux"))
}

fn minor(version: &Version) -> (u64, u64) {
    let number = |at: usize| version.release().get(at).copied().unwrap_or(0);
    (number(0), number(1))
}

/// The best torch wheel of each platform, release and accelerator.
pub struct Shelf {
    /// By platform and minor version.
    builds: BTreeMap<(String, (u64, u64)), Vec<Candidate>>,
    /// Whether the channel offers no other torch, as it has no upstream for it.
    is_whole: bool,
}

impl Shelf {
    pub fn new(torches: Vec<Candidate>, is_whole: bool) -> Self {
        let mut shelf = Self {
            builds: BTreeMap::new(),
            is_whole,
        };
        for torch in torches
            .into_iter()
            .filter(|torch| torch.is_pending() || exports_of(torch).is_some())
        {
            let Some(platform) = linux_platform(&torch.filename) else {
                continue;
            };
            // Unlabelled builds of one minor version may be for different accelerators too.
            let build = |entry: &Candidate| {
                (
                    entry.release(),
                    entry.variant.accelerator.clone(),
                    entry
                        .binaries
                        .summary
                        .as_ref()
                        .map(|found| found.runtimes.clone()),
                )
            };
            let builds = shelf
                .builds
                .entry((platform, minor(&torch.filename.version)))
                .or_default();
            match builds
                .iter_mut()
                .find(|other| build(other) == build(&torch))
            {
                Some(other) if rank(other) < rank(&torch) => *other = torch,
                Some(_) => {}
                None => builds.push(torch),
            }
        }
        shelf
    }

    /// The torches that a wheel is made for by its own word, best first: by its label or placement, or else by its
    /// `Requires-Dist`. The wheel is sound if it links against any of them.
    pub fn own_torches(&self, wheel: Extension) -> Vec<&Candidate> {
        let labelled = self.meant_by(wheel.variant, wheel);
        if labelled.is_empty() {
            self.admitted_by(wheel)
        } else {
            labelled
        }
    }

    /// All the torches that a wheel's `Requires-Dist` admits. None if it may admit others, which could be the right ones.
    fn admitted_by(&self, wheel: Extension) -> Vec<&Candidate> {
        let requires = wheel.needs.requires.as_ref();
        let Some(clauses) = requires.and_then(|text| text.parse::<VersionSpecifiers>().ok()) else {
            return Vec::new();
        };
        let is_pinned = clauses
            .iter()
            .any(|clause| matches!(clause.operator(), Operator::Equal | Operator::ExactEqual));
        // A label that names a torch which is not here shows that there are others.
        let are_all_here = self.is_whole && wheel.variant.framework.is_none();
        if !is_pinned && !are_all_here {
            return Vec::new();
        }
        let platform = linux_platform(wheel.filename);
        let mut admitted: Vec<&Candidate> = self
            .builds
            .iter()
            .filter(|((its_platform, _), _)| Some(its_platform) == platform.as_ref())
            .flat_map(|(_, builds)| builds)
            .filter(|torch| clauses.contains(&torch.filename.version))
            .filter(|torch| wheel.may_use(torch, wheel.variant.accelerator.as_ref()))
            .take(MOST_ADMITTED + 1)
            .collect();
        // A pin admits each labelled build of its version, and an upstream that has one of those has others.
        let may_mean_another_build = !self.is_whole
            && wheel.variant.accelerator.is_none()
            && admitted
                .iter()
                .any(|torch| torch.variant.accelerator.is_some());
        if admitted.len() > MOST_ADMITTED || may_mean_another_build {
            return Vec::new();
        }
        admitted.sort_by_cached_key(|torch| std::cmp::Reverse(rank(torch)));
        admitted
    }

    /// The torches that `variant` may mean for a wheel, best first. The wheel is sound if it links against any of them.
    pub fn meant_by(&self, variant: &Variant, wheel: Extension) -> Vec<&Candidate> {
        let Some(&[major, minor, ..]) = variant.framework.as_ref().map(Target::version) else {
            return Vec::new();
        };
        let key =
            linux_platform(wheel.filename).map(|platform| (platform, (major.into(), minor.into())));
        wheel.choose(
            key.and_then(|key| self.builds.get(&key))
                .into_iter()
                .flatten(),
            variant.accelerator.as_ref(),
        )
    }
}

impl<'a> Extension<'a> {
    pub fn of(file: &'a impl Inspected) -> Option<Self> {
        let summary = file.binaries().summary.as_ref()?;
        let needs = summary.torch_needs.as_ref()?;
        Some(Self {
            filename: file.filename(),
            variant: file.variant(),
            needs,
            runtimes: &summary.runtimes,
        })
    }

    /// Whether its label, its placement or its requirements say which torch it is for.
    pub fn names_a_torch(&self) -> bool {
        self.variant.framework.is_some() || self.needs.requires.is_some()
    }

    /// What it runs with when it is installed from `view`: the view's torch, and the more exact of the two accelerators.
    pub fn variant_in(&self, view: &Variant) -> Variant {
        let accelerators = [&self.variant.accelerator, &view.accelerator]
            .into_iter()
            .flatten();
        Variant {
            accelerator: accelerators
                .max_by_key(|accelerator| accelerator.version().len())
                .cloned(),
            framework: view.framework.clone().or(self.variant.framework.clone()),
        }
    }

    /// Of `torches`, the newest for `accelerator`. A vague one such as `cu12` has a newest for each that it stands for.
    pub fn choose<'t>(
        &self,
        torches: impl IntoIterator<Item = &'t Candidate>,
        accelerator: Option<&Target>,
    ) -> Vec<&'t Candidate> {
        let mut fitting: Vec<&Candidate> = torches
            .into_iter()
            .filter(|torch| self.may_use(torch, accelerator))
            .collect();
        fitting.sort_by_cached_key(|torch| std::cmp::Reverse(rank(torch)));
        let is_exact = accelerator
            .is_some_and(|target| Vendor::of(target).is_none() || target.version().len() > 1);
        let mut seen = Vec::new();
        fitting.retain(|torch| {
            let group = if is_exact {
                None
            } else {
                torch.variant.accelerator.as_ref()
            };
            let is_first = !seen.contains(&group);
            if is_first {
                seen.push(group);
            }
            is_first
        });
        fitting
    }

    fn may_use(&self, torch: &Candidate, accelerator: Option<&Target>) -> bool {
        let label = torch.variant.accelerator.as_ref();
        let summary = torch.binaries.summary.as_ref();
        let is_for_accelerator = accelerator.is_none_or(|wanted| match label {
            Some(label) => label.matches(wanted),
            None => summary.is_none_or(|summary| summary.fits(wanted)),
        });
        // What a torch for other hardware lacks says nothing about the torch that the wheel was built for.
        let is_for_wheel = self
            .needs
            .vendor
            .is_none_or(|vendor| match (label, summary) {
                (Some(label), _) => Vendor::of(label) == Some(vendor) && self.runtimes.fit(label),
                (None, Some(summary)) if vendor == Vendor::Nvidia => summary.runtimes.uses_cuda,
                (None, Some(summary)) => summary.runtimes.uses_rocm,
                (None, None) => true,
            });
        is_for_accelerator && is_for_wheel
    }
}

impl Shortfall {
    pub fn new(torch: &Filename, exports: &TorchExports, lacking: usize) -> Self {
        Self {
            release: release_of(&torch.version),
            lacking,
            cxx11_abi: exports.cxx11_abi,
        }
    }

    /// The shortfall in words that continue a sentence about the wheel.
    pub fn describe(&self, needs: &TorchNeeds) -> String {
        let Self {
            release, lacking, ..
        } = self;
        let abis = match (needs.cxx11_abi, self.cxx11_abi) {
            (Some(true), Some(false)) => {
                ". The wheel uses the C++11 ABI, and that torch the old one"
            }
            (Some(false), Some(true)) => {
                ". The wheel uses the old C++ ABI, and that torch the C++11 one"
            }
            _ => "",
        };
        format!(
            "does not link against torch {release}, which lacks {lacking} of its {} torch symbols{abis}",
            needs.count
        )
    }

    pub fn mismatch(&self, needs: &TorchNeeds) -> Mismatch {
        let message = format!(
            "It {}. Build it against that torch, or use it with its own.",
            self.describe(needs)
        );
        Mismatch {
            kind: MismatchKind::Torch,
            message,
        }
    }
}
