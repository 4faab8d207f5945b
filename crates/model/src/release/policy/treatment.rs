//! What a page does with a file, and why.

use wheel::packaging::filename::Filename;

use crate::refusal::{Cause, Refusal};
use crate::release::entry::State;
use crate::time::Moment;

#[derive(Clone, Debug, PartialEq)]
pub enum Treatment {
    Offered,
    /// Resolvers pass it over. Exact pins and lock files get it, and the installer shows the reason.
    Yanked(Yank),
    /// The file is not on the page, but its URL works.
    LeftOut(Omission),
    /// The file is not on the page, and its URL is refused.
    Refused(Ban),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Yank {
    /// Someone has yanked it, here or upstream. The reason may be empty.
    Given(String),
    Pruned,
    RolledBack,
    LeftUpstream,
    /// With the mismatch's message.
    Mismatch(String),
    /// With the sentence that names its own view.
    OtherHardware(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Omission {
    Unlisted(State),
    OtherVariant,
    /// The file comes from an included channel that does not pass the gate of its includer.
    Ungated,
    /// Another file with its name wins.
    Shadowed,
    /// Other bytes have as good a claim to its name.
    Contested,
    /// In a view with GPUs: it is a build for no GPU, and its project has builds for GPUs.
    UsesNoGpu,
    /// In a view with GPUs: it is unread, and the same build for another Python does not run there, for this reason.
    LikeItsTwin(String),
    /// In a view with GPUs: none of its release's builds for GPUs runs there. This is the reason of one.
    ReleaseDoesNotRun(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ban {
    pub kind: BanKind,
    /// As `blocked by the rule block evil-*`, or for a file that does not run, as `does not run on t4`.
    pub why: String,
    /// A sentence.
    pub cure: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BanKind {
    Deleted,
    /// By a block, a block rule, a malware record or a quarantine.
    Blocked,
    /// By a cooldown that ends then.
    HeldBack(Moment),
    DoesNotRun,
}

impl Treatment {
    pub fn is_on_page(&self) -> bool {
        matches!(self, Self::Offered | Self::Yanked(_))
    }

    /// Why a view with GPUs does not have the file, in words that follow its name. None if the view is not the cause.
    pub fn objection_of_view(&self) -> Option<String> {
        match self {
            Self::Refused(ban) if ban.kind == BanKind::DoesNotRun => Some(ban.why.clone()),
            Self::LeftOut(Omission::UsesNoGpu) => {
                Some("uses no GPU, and its project has builds that do".to_owned())
            }
            Self::LeftOut(Omission::LikeItsTwin(why)) => Some(format!(
                "is unread, and the same build for another Python {why}"
            )),
            Self::LeftOut(Omission::ReleaseDoesNotRun(why)) => {
                Some(format!("is of a release whose GPU build {why}"))
            }
            _ => None,
        }
    }

    /// The block or the rule that hides it from every view, if one does.
    pub fn rule(&self) -> Option<&Ban> {
        match self {
            Self::Refused(ban) if matches!(ban.kind, BanKind::Blocked | BanKind::HeldBack(_)) => {
                Some(ban)
            }
            _ => None,
        }
    }
}

impl Yank {
    /// As the page gives it.
    pub fn reason(&self) -> String {
        match self {
            Self::Given(reason) | Self::OtherHardware(reason) => reason.clone(),
            Self::Pruned => {
                "Pruned by the channel's retention, and removed after its grace period".to_owned()
            }
            Self::RolledBack => "Rolled back, and removed after its grace period".to_owned(),
            Self::LeftUpstream => "Its upstream no longer lists it".to_owned(),
            Self::Mismatch(message) => format!("It has a mismatch. {message}"),
        }
    }
}

impl Ban {
    /// The answer to its download.
    pub fn refusal(&self, file: &Filename) -> Refusal {
        let name = file.as_str();
        let why = &self.why;
        let cure = &self.cure;
        match self.kind {
            BanKind::Deleted => Refusal::new(Cause::Absent, format!("{name} was {why}. {cure}")),
            BanKind::DoesNotRun => Refusal::forbidden(format!("{name} {why}. {cure}")),
            BanKind::Blocked | BanKind::HeldBack(_) => {
                Refusal::forbidden(format!("{name} is {why}. {cure}"))
            }
        }
    }
}
