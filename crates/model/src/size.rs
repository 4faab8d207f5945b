//! A number of bytes as people write it, such as `500GiB`.

use std::fmt;
use std::str::FromStr;

const LARGEST: f64 = (1u64 << 60) as f64;
/// The largest first.
const UNITS: [(&str, u64); 9] = [
    ("TiB", 1 << 40),
    ("TB", 1_000_000_000_000),
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", 1 << 20),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("kB", 1000),
    ("B", 1),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

/// The bytes in a unit, in any letter case. A letter alone, such as `g`, is binary.
fn bytes_per(unit: &str) -> Option<u64> {
    let unit = if unit.is_empty() { "B" } else { unit };
    let is_meant = |name: &str| {
        name.eq_ignore_ascii_case(unit) || name.trim_end_matches("iB").eq_ignore_ascii_case(unit)
    };
    UNITS
        .iter()
        .find(|(name, _)| is_meant(name))
        .map(|(_, bytes)| *bytes)
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let unit_start = text
            .find(|c: char| c.is_ascii_alphabetic())
            .unwrap_or(text.len());
        let (number, unit) = text.split_at(unit_start);
        if let Ok(number) = number.trim().parse::<f64>()
            && let Some(factor) = bytes_per(unit)
            && (1.0..=LARGEST).contains(&(number * factor as f64))
        {
            return Ok(Self((number * factor as f64) as u64));
        }
        Err("write a size above zero, such as 512MiB or 16GiB".to_owned())
    }
}

impl fmt::Display for Size {
    /// In the largest unit that gives a whole number.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, bytes) = UNITS
            .into_iter()
            .find(|(_, bytes)| self.0.is_multiple_of(*bytes))
            .unwrap_or(("B", 1));
        write!(f, "{}{name}", self.0 / bytes)
    }
}

wheel::serde_as_text!(Size);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        for (text, bytes) in [
            ("16GiB", 16 << 30),
            ("1.5 k", 1536),
            ("2mb", 2_000_000),
            ("7", 7),
        ] {
            assert_eq!(text.parse(), Ok(Size(bytes)));
        }
        for text in ["0", "-1GiB", "GiB", "1 parsec"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn a_size_reads_back_as_it_is_written(number in 1..5000u64, unit in 0..UNITS.len()) {
            let size = Size(number * UNITS[unit].1);
            prop_assert_eq!(size.to_string().parse(), Ok(size));
        }
    }
}
