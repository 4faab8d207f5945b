//! The `WHEN` of `CHANNEL@WHEN`.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use wheel::packaging::text::quote;

use crate::refusal::{Refusal, Result};
use crate::time::Moment;

const LONGEST_NAME: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum When {
    Time(Moment),
    /// The end of the day that begins at this moment, in UTC.
    Date(Moment),
    Snapshot(SnapshotName),
}

/// The name of a snapshot. It begins with a letter, which tells it from a time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SnapshotName(Arc<str>);

/// A point in history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cut {
    pub at: Moment,
    /// Only prunes up to here count. It is earlier than `at` while a prune was half done.
    pub pruned_by: Moment,
}

/// A time as people are shown it, `2026-12-01 10:00` or with seconds and `UTC`.
fn shown_time(text: &str) -> Option<When> {
    let (date, time) = text.trim_end_matches(" UTC").split_once(' ')?;
    let seconds = if time.len() == "10:00".len() {
        ":00"
    } else {
        ""
    };
    format!("{date}T{time}{seconds}Z")
        .parse()
        .ok()
        .map(When::Time)
}

impl When {
    /// Reads a form's field, which also takes a time as the pages show it.
    pub fn from_words(text: &str) -> Result<Self> {
        shown_time(text).map_or_else(|| text.parse(), Ok)
    }
}

impl FromStr for When {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self> {
        if text.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return text.parse().map(Self::Snapshot);
        }
        if text.starts_with(|c: char| c.is_ascii_digit()) {
            let read = if text.len() == "2026-12-01".len() {
                format!("{text}T00:00:00Z").parse().map(Self::Date)
            } else {
                text.parse().map(Self::Time)
            };
            if let Ok(when) = read {
                return Ok(when);
            }
        }
        let cure = match shown_time(text) {
            Some(meant) => format!("it as {meant}"),
            None => "a date (2026-12-01), a UTC time (2026-12-01T10:00:00Z) or a snapshot's name"
                .to_owned(),
        };
        Err(Refusal::invalid(format!(
            "{} is no moment. Write {cure}.",
            quote(text)
        )))
    }
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time(moment) => f.write_str(&moment.in_short()),
            Self::Date(start) => f.write_str(&start.date()),
            Self::Snapshot(name) => name.fmt(f),
        }
    }
}

impl SnapshotName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for SnapshotName {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self> {
        if let Some((_, when)) = text.split_once('@') {
            return Err(Refusal::invalid(format!(
                "{} has a channel in it. Write only {}, and name the channel apart.",
                quote(text),
                quote(when)
            )));
        }
        let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !text.starts_with(|c: char| c.is_ascii_alphabetic())
            || text.len() > LONGEST_NAME
            || !text.chars().all(allowed)
        {
            return Err(Refusal::invalid(format!(
                "{} cannot name a snapshot. Use up to {LONGEST_NAME} letters, digits and '._-', with a letter first.",
                quote(text)
            )));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for SnapshotName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

wheel::serde_as_text!(When);
wheel::serde_as_text!(SnapshotName);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_date_means_its_end_and_a_time_needs_its_zone() {
        let moment = |text: &str| match text.parse() {
            Ok(When::Date(start)) => Some(start.end_of_day().in_short()),
            Ok(When::Time(at)) => Some(at.in_short()),
            _ => None,
        };
        assert_eq!(
            moment("2026-12-01").as_deref(),
            Some("2026-12-01T23:59:59.999999Z")
        );
        assert_eq!(
            moment("2026-12-01t12:00:00.5+02:00").as_deref(),
            Some("2026-12-01T10:00:00.5Z")
        );
        for text in [
            "",
            "2026-12-01T10:00:00",
            "2026-13-01",
            "20261201",
            "-000001-01-01T00:00:00Z",
            "1.0",
        ] {
            assert!(text.parse::<When>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn what_is_read_is_written_back_with_the_same_meaning(
            text in "[12][09][0-9]{2}-[01][0-9]-[0-3][0-9](T[0-2][0-9]:[0-5][0-9](:[0-5][0-9](\\.[0-9]{1,9})?)?(Z|\\+0[0-9]:00)?)?|[ -~]{0,12}",
        ) {
            if let Ok(when) = text.parse::<When>() {
                prop_assert_eq!(when.to_string().parse::<When>().unwrap(), when);
            }
        }
    }
}
