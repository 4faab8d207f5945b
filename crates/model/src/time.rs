//! Moments, stored as microseconds since 1970.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

const LONGEST_PERIOD: Duration = Duration::from_secs(36_525 * DAY.as_secs());

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(pub i64);

impl Moment {
    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }

    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    pub fn seconds(self) -> i64 {
        self.0.div_euclid(1_000_000)
    }

    /// Whole days since 1970.
    pub fn day(self) -> i64 {
        self.0.div_euclid(micros(DAY))
    }

    pub fn of_day(day: i64) -> Self {
        Self(day.saturating_mul(micros(DAY)))
    }

    pub fn end_of_day(self) -> Self {
        Self(Self::of_day(self.day() + 1).0 - 1)
    }

    /// As `2026-01-02`.
    pub fn date(self) -> String {
        self.timestamp().strftime("%Y-%m-%d").to_string()
    }

    /// As `2026-01-02 03:04:05`, in UTC.
    pub fn to_the_second(self) -> String {
        self.timestamp().strftime("%Y-%m-%d %H:%M:%S").to_string()
    }

    /// As `2026-01-02T03:04:05Z`, with a fraction only if it has one.
    pub fn in_short(self) -> String {
        self.timestamp().to_string()
    }

    fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or(Timestamp::MAX)
    }
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

impl From<i64> for Moment {
    fn from(microseconds: i64) -> Self {
        Self(microseconds)
    }
}

impl From<SystemTime> for Moment {
    fn from(time: SystemTime) -> Self {
        Self(
            time.duration_since(SystemTime::UNIX_EPOCH)
                .map_or(0, micros),
        )
    }
}

impl From<Moment> for SystemTime {
    fn from(moment: Moment) -> Self {
        Self::UNIX_EPOCH + moment.since(Moment(0))
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", self.timestamp())
    }
}

impl FromStr for Moment {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        Ok(Self(text.parse::<Timestamp>()?.as_microsecond()))
    }
}

wheel::serde_as_text!(Moment);

/// A length of time as people write it, such as `90d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(pub Duration);

/// The 6 of `6M` or `1y 6 M`. Some tools read that unit as months, and others as minutes.
fn number_before_capital_m(text: &str) -> Option<u64> {
    text.match_indices('M').find_map(|(at, _)| {
        if text[at + 1..].starts_with(char::is_alphabetic) {
            return None;
        }
        let digits = text[..at]
            .trim_end()
            .rsplit(|c: char| !c.is_ascii_digit())
            .next()?;
        digits.parse().ok()
    })
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(number) = number_before_capital_m(text) {
            let days = number.saturating_mul(30);
            return Err(format!(
                "{number}M could be months or minutes: write {days}d, or {number}min"
            ));
        }
        let duration = humantime::parse_duration(&text.trim().to_ascii_lowercase()).ok();
        let period = duration.filter(|time| *time <= LONGEST_PERIOD).map(Self);
        period.ok_or_else(|| {
            "write a time of up to 100 years with its unit, such as 30s, 12h or 90d".to_owned()
        })
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match u32::try_from(self.0.as_secs() / DAY.as_secs()) {
            Ok(days) if days > 0 && DAY * days == self.0 => write!(f, "{days}d"),
            _ => humantime::format_duration(self.0).fmt(f),
        }
    }
}

wheel::serde_as_text!(Period);
