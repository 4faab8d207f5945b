//! The start of a stretch of time, as `--since` takes it.

use std::fmt;
use std::str::FromStr;

use wheel::packaging::text::quote;

use super::when::When;
use crate::refusal::{Refusal, Result};
use crate::time::{Moment, Period};

#[derive(Clone, Copy, Debug)]
pub enum Since {
    Ago(Period),
    /// For a date, its start.
    Time(Moment),
}

impl Since {
    pub fn moment(self, now: Moment) -> Moment {
        match self {
            Self::Ago(period) => now.minus(period.0),
            Self::Time(moment) => moment,
        }
    }
}

impl FromStr for Since {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self> {
        if let Ok(When::Time(moment) | When::Date(moment)) = text.trim().parse::<When>() {
            return Ok(Self::Time(moment));
        }
        text.parse::<Period>().map(Self::Ago).map_err(|_| {
            Refusal::invalid(format!(
                "{} is no time. Write a length (7d), a date (2026-12-01) or a UTC time (2026-12-01T10:00:00Z).",
                quote(text)
            ))
        })
    }
}

impl fmt::Display for Since {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ago(period) => period.fmt(f),
            Self::Time(moment) => f.write_str(&moment.in_short()),
        }
    }
}

wheel::serde_as_text!(Since);
