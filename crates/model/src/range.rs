//! The `Range` header.

use std::ops::Range;

use http_range::{HttpRange, HttpRangeParseError};

#[derive(Debug, PartialEq, Eq)]
pub enum Wanted {
    Whole,
    Part(Range<u64>),
    Unsatisfiable,
}

/// A header that is malformed, or asks for several ranges, gets the whole file, as RFC 9110 allows.
pub fn parse(header: &str, size: u64) -> Wanted {
    match HttpRange::parse(header, size).as_deref() {
        Ok([part]) if part.length > 0 => Wanted::Part(part.start..part.start + part.length),
        Ok([_]) | Err(HttpRangeParseError::NoOverlap) => Wanted::Unsatisfiable,
        Ok(_) | Err(HttpRangeParseError::InvalidRange) => Wanted::Whole,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn a_part_lies_within_the_file(header in "(bytes|BYTES|x)= ?[0-9+]{0,22}-[0-9]{0,22}(,1-2)?", size in 0..2000u64) {
            if let Wanted::Part(part) = parse(&header, size) {
                prop_assert!(part.start < part.end && part.end <= size);
            }
        }

        #[test]
        fn a_part_holds_exactly_the_bytes_asked_for(first in 0..60u64, more in 0..60u64, size in 0..50u64) {
            let check = |header: String, is_asked: &dyn Fn(u64) -> bool| {
                let asked: Vec<u64> = (0..size).filter(|at| is_asked(*at)).collect();
                let expected = asked.first().map_or(Wanted::Unsatisfiable, |start| Wanted::Part(*start..start + asked.len() as u64));
                assert_eq!(parse(&header, size), expected, "{header}");
            };
            check(format!("bytes={first}-{}", first + more), &|at| (first..=first + more).contains(&at));
            check(format!("bytes={first}-"), &|at| at >= first);
            check(format!("bytes=-{more}"), &|at| at + more >= size);
        }
    }
}
