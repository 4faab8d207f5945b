//! Views: a channel filtered by variant, and by the GPUs that its wheels must run on.

use std::fmt;
use std::str::FromStr;

use wheel::native::{Gpus, TORCH, Vendor, Verdict};
use wheel::packaging::filename::Filename;
use wheel::packaging::text::quote;
use wheel::packaging::variant::Variant;

use super::view_words::parse_view;
use super::{ChannelName, MAIN};
use crate::history::when::When;
use crate::refusal::{Refusal, Result};
use crate::release::binaries::Inspected;

/// What is read or written: `CHANNEL[@WHEN][/ACCELERATOR][/FRAMEWORK][/+GPU,...]`, spelled the same in URLs and in commands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    pub channel: ChannelName,
    /// The past moment, or None for today.
    pub when: Option<When>,
    pub view: Variant,
    pub gpus: Gpus,
}

impl Scope {
    /// A channel with all its variants.
    pub fn whole(channel: ChannelName) -> Self {
        Self::new(channel, Variant::default())
    }

    pub fn new(channel: ChannelName, view: Variant) -> Self {
        Self {
            channel,
            when: None,
            view,
            gpus: Gpus::default(),
        }
    }

    /// `CHANNEL[@WHEN]`, the first segment of its URL.
    pub fn home(&self) -> String {
        self.when.as_ref().map_or(self.channel.to_string(), |when| {
            format!("{}@{when}", self.channel)
        })
    }

    /// The scope below whose URL its files are: its channel, unless it names GPUs.
    pub fn of_downloads(&self) -> Self {
        if self.gpus.is_empty() {
            Self {
                view: Variant::default(),
                ..self.clone()
            }
        } else {
            self.clone()
        }
    }

    pub fn need_writable(&self) -> Result<()> {
        self.need_no_gpus()?;
        if self.when.is_some() {
            return Err(Refusal::invalid(format!(
                "{} is the past, which takes no changes. Use {}.",
                self.home(),
                self.channel
            )));
        }
        Ok(())
    }

    /// Refuses a view with GPUs, since what that holds depends on which wheels have been read so far.
    pub fn need_no_gpus(&self) -> Result<()> {
        if self.gpus.is_empty() {
            return Ok(());
        }
        let plain = Self::new(self.channel.clone(), self.view.clone());
        Err(Refusal::invalid(format!(
            "A view with GPUs is only for reading. Use {plain}."
        )))
    }

    /// Why a wheel does not run on one of the view's GPUs, if it is known not to.
    pub fn gpu_objection(&self, file: &impl Inspected) -> Option<String> {
        let claim = file.variant().accelerator.as_ref();
        self.gpus.iter().find_map(|gpu| {
            let summary = file.binaries().summary.as_ref();
            let verdict = file.binaries().verdict(*gpu);
            if verdict == Verdict::No {
                return Some(format!(
                    "does not run on {gpu}: {}",
                    summary?.judge(*gpu).reason
                ));
            }
            // A label speaks for a wheel that is unread, or has no kernels.
            let is_for_other_vendor = Vendor::of(claim?)? != gpu.vendor() && !verdict.has_code();
            is_for_other_vendor.then_some(format!("does not run on {gpu}: it is for {}", claim?))
        })
    }

    /// Why a view with GPUs leaves a wheel out for its accelerator or its torch, if it does.
    pub fn misfit(&self, file: &impl Inspected) -> Option<String> {
        if self.gpus.is_empty() {
            return None;
        }
        let filename = file.filename();
        // A torch of another version is left out, or an installer would put it beside the wheels chosen for this one.
        if filename.project.as_str() == TORCH
            && let Some(wanted) = &self.view.framework
        {
            let is_wanted = wanted
                .version()
                .iter()
                .zip(filename.version.release())
                .all(|(ours, its)| u64::from(*ours) == *its);
            if !is_wanted {
                return Some(format!("is not {wanted}"));
            }
        }
        let summary = file.binaries().summary.as_ref()?;
        if let Some(accelerator) = &self.view.accelerator
            && !summary.fits(accelerator)
        {
            return Some(format!(
                "uses {}, not {accelerator}",
                summary.runtimes.describe()
            ));
        }
        file.binaries().torch.against_view.clone()
    }

    /// The placement of a file that is sent to this view.
    pub fn place(&self, filename: &Filename) -> Result<Variant> {
        let label = filename.variant();
        if !label.is_in(&self.view) {
            let channel = &self.channel;
            let own = label.view();
            let other = if own.is_empty() {
                String::new()
            } else {
                format!(" or /{channel}/{own}/")
            };
            return Err(Refusal::invalid(format!(
                "{} {} is built for {label}, not {}. Upload it to /{channel}/{other}.",
                filename.project, filename.version, self.view
            )));
        }
        // Only a platform wheel is placed, and only on the axes that its label leaves open.
        let mut placement = Variant::default();
        if filename.is_platform_wheel() {
            if label.accelerator.is_none() {
                placement.accelerator = self.view.accelerator.clone();
            }
            if label.framework.is_none() {
                placement.framework = self.view.framework.clone();
            }
        }
        Ok(placement)
    }
}

impl FromStr for Scope {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().trim_matches('/');
        let (channel, words) = text.split_once('/').unwrap_or((text, ""));
        if let Some((view, when)) = words.split_once('@') {
            let meant = format!("{channel}@{when}/{view}");
            return Err(Refusal::invalid(format!(
                "A moment comes right after its channel. Write {}.",
                quote(&meant)
            )));
        }
        let (channel, when) = parse_home(if text.is_empty() { MAIN } else { channel })?;
        let (words, lists) = words.split_at(words.find('+').unwrap_or(words.len()));
        let mut gpus = Gpus::default();
        for list in lists.split_terminator('/') {
            gpus.add_list(list)?;
        }
        Ok(Self {
            channel,
            when,
            view: parse_view(words)?,
            gpus,
        })
    }
}

/// Reads `CHANNEL[@WHEN]`.
pub fn parse_home(text: &str) -> Result<(ChannelName, Option<When>)> {
    match text.split_once('@') {
        Some((channel, when)) => Ok((channel.parse()?, Some(when.parse()?))),
        None => Ok((text.parse()?, None)),
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.home())?;
        if !self.view.is_empty() {
            write!(f, "/{}", self.view)?;
        }
        if !self.gpus.is_empty() {
            write!(f, "/+{}", self.gpus)?;
        }
        Ok(())
    }
}

wheel::serde_as_text!(Scope);

/// How well a placement suits a view, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    ThisVeryView,
    BothAxesOfIt,
    OneAxisOfIt,
    Unplaced,
    /// On an axis that the view does not name.
    Elsewhere,
}

pub fn claim(placement: &Variant, view: &Variant) -> Claim {
    let within = (placement.accelerator.is_none() || view.accelerator.is_some())
        && (placement.framework.is_none() || view.framework.is_some());
    match placement.targets().count() {
        0 => Claim::Unplaced,
        _ if placement == view => Claim::ThisVeryView,
        2 if within => Claim::BothAxesOfIt,
        _ if within => Claim::OneAxisOfIt,
        _ => Claim::Elsewhere,
    }
}
