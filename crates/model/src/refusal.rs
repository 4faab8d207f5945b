//! Why a request was not carried out.

use wheel::native::InvalidGpu;
use wheel::packaging::filename::FilenameError;
use wheel::packaging::name::InvalidName;
use wheel::packaging::tags::InvalidTag;
use wheel::packaging::text::quote;
use wheel::packaging::version::InvalidVersion;

use crate::advice::Advice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Invalid,
    Unauthenticated,
    Forbidden,
    Absent,
    /// The file was there at the moment that is asked for, but its bytes are no longer stored.
    Gone,
    WrongMethod,
    TimedOut,
    /// Only for a filename that holds other bytes: clients' skip flags swallow this status.
    Conflict,
    TooLarge,
    /// A matrix is not whole.
    Incomplete,
    Throttled,
    Internal,
    UpstreamFailed,
    Unavailable,
    /// All is well, but there is too much to do.
    Busy,
    /// The answer needs wheels that are still being read.
    Pending,
    StorageFull,
}

/// Shown, it is one line that says what is wrong and what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.worded(Advice::for_commands))]
pub struct Refusal {
    pub cause: Cause,
    /// What is wrong, with any advice that is the same for everyone.
    message: String,
    advice: Option<Box<Advice>>,
    /// The part of the request that is at fault, named as its field in a form is. Empty if that is not known.
    pub field: &'static str,
    /// The cells that a release lacks, as `VIEW:PYTHON[:PLATFORM]`.
    pub missing: Vec<String>,
}

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

impl Refusal {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self {
            cause,
            message: message.into(),
            advice: None,
            field: "",
            missing: Vec::new(),
        }
    }

    pub fn advising(self, advice: Advice) -> Self {
        Self {
            advice: Some(Box::new(advice)),
            ..self
        }
    }

    pub fn about(self, field: &'static str) -> Self {
        Self { field, ..self }
    }

    pub fn lacking(self, missing: Vec<String>) -> Self {
        Self { missing, ..self }
    }

    /// With some sentences before its own.
    pub fn after(self, sentences: &[String]) -> Self {
        Self {
            message: [sentences, &[self.message]].concat().join(" "),
            ..self
        }
    }

    /// The whole line, with the advice in a face's own words.
    pub fn worded(&self, advise: impl FnOnce(&Advice) -> String) -> String {
        match &self.advice {
            Some(advice) => format!("{} {}", self.message, advise(advice)),
            None => self.message.clone(),
        }
    }

    pub fn advice(&self) -> Option<&Advice> {
        self.advice.as_deref()
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Cause::Invalid, message)
    }

    pub fn absent(message: impl Into<String>) -> Self {
        Self::new(Cause::Absent, message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(Cause::Forbidden, message)
    }

    /// `with` says what there is too much of.
    pub fn busy(with: &str) -> Self {
        Self::new(
            Cause::Busy,
            format!("The server is busy with {with}. Try again in a moment."),
        )
    }

    /// Logs the details, which are for the operator alone.
    pub fn internal(error: impl std::fmt::Display) -> Self {
        tracing::error!(error = ?error.to_string(), "internal error");
        Self::new(
            Cause::Internal,
            "The server met an error. Its log has the details.",
        )
    }

    /// Whether the fault is the server's, so that the same request may succeed later.
    pub fn is_temporary(&self) -> bool {
        matches!(
            self.cause,
            Cause::Internal
                | Cause::Unavailable
                | Cause::Busy
                | Cause::Pending
                | Cause::StorageFull
                | Cause::UpstreamFailed
        )
    }
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        if matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge) {
            tracing::error!(%error, "the disk is full");
            Self::new(
                Cause::StorageFull,
                "The server's disk is full, and nothing was stored. Free some space, then try again.",
            )
        } else {
            Self::internal(error)
        }
    }
}

impl From<tokio::task::JoinError> for Refusal {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(error)
    }
}

macro_rules! invalid_input {
    ($($error:ty),*) => {$(
        impl From<$error> for Refusal {
            fn from(error: $error) -> Self {
                Self::invalid(error.to_string())
            }
        }
    )*};
}
invalid_input!(
    FilenameError,
    InvalidGpu,
    InvalidName,
    InvalidTag,
    InvalidVersion
);

/// A sentence, with its leading space, that offers the closest of `known`. Empty if none is close.
pub fn suggest<T: AsRef<str>>(wanted: &str, known: impl IntoIterator<Item = T>) -> String {
    // The distance takes a table of one length by the other, and no name is this long.
    if wanted.len() > 500 {
        return String::new();
    }
    let others = known.into_iter().filter(|name| name.as_ref() != wanted);
    let scored = others.map(|name| {
        (
            strsim::normalized_damerau_levenshtein(wanted, name.as_ref()),
            name,
        )
    });
    let mut close: Vec<(f64, T)> = scored
        .filter(|(score, name)| *score >= 0.5 || name.as_ref().starts_with(wanted))
        .collect();
    close.sort_by(|a, b| {
        b.0.total_cmp(&a.0)
            .then_with(|| b.1.as_ref().cmp(a.1.as_ref()))
    });
    close.dedup_by(|a, b| a.1.as_ref() == b.1.as_ref());
    let names: Vec<String> = close
        .iter()
        .take(3)
        .map(|(_, name)| quote(name.as_ref()))
        .collect();
    if names.is_empty() {
        String::new()
    } else {
        format!(" Did you mean {}?", names.join(" or "))
    }
}
