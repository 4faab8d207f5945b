//! PEP 440 versions.

use pep440_rs::PrereleaseKind;

use super::text::quote;

pub use pep440_rs::Version;

const MAX_LENGTH: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum InvalidVersion {
    #[error("{} is not a PEP 440 version. Rebuild with one such as 1.2.0, 1.2.0.dev20260101 or 1.2.0+cu118.", quote(.0))]
    Malformed(String),
    #[error("The version is over {MAX_LENGTH} characters. Rebuild with a shorter one.")]
    TooLong,
}

pub fn parse(text: &str) -> Result<Version, InvalidVersion> {
    if text.len() > MAX_LENGTH {
        return Err(InvalidVersion::TooLong);
    }
    let malformed = || InvalidVersion::Malformed(text.to_owned());
    if !text.is_ascii() {
        return Err(malformed());
    }
    text.parse().map_err(|_| malformed())
}

/// The version without its local label. Files that share it are one release.
pub fn release_of(version: &Version) -> Version {
    version.clone().without_local()
}

/// Sorts after every `release_key`.
pub const AFTER_ALL_RELEASES: &str = "999";

/// Text that sorts as releases do. It has only digits, which every database's collation orders alike.
pub fn release_key(version: &Version) -> String {
    // Its length comes first, so that 10 sorts after 9. It never begins with 0.
    let number = |number: u64| match number.to_string() {
        digits if digits.len() < 9 => format!("{}{digits}", digits.len()),
        digits => format!("9{:02}{digits}", digits.len()),
    };
    let release = version.release();
    let last_nonzero = release.iter().rposition(|part| *part > 0);
    let without_last_zeros = &release[..last_nonzero.map_or(0, |at| at + 1)];
    let parts: String = without_last_zeros.iter().copied().map(number).collect();
    let phase = match version.pre().map(|pre| (pre.kind, number(pre.number))) {
        None if version.is_dev() && !version.is_post() => "0".to_owned(),
        Some((PrereleaseKind::Alpha, number)) => format!("1{number}"),
        Some((PrereleaseKind::Beta, number)) => format!("2{number}"),
        Some((PrereleaseKind::Rc, number)) => format!("3{number}"),
        None => "4".to_owned(),
    };
    let post = version.post().map_or("0".to_owned(), number);
    let dev = version
        .dev()
        .map_or("1".to_owned(), |dev| format!("0{}", number(dev)));
    format!("{}{parts}0{phase}{post}{dev}", number(version.epoch()))
}

/// The normalised text after the `+`, or nothing.
pub fn local_label(version: &Version) -> String {
    version
        .local()
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(".")
}

/// Whether `==wanted` matches `version`: without a label it names the whole release.
pub fn pin_matches(wanted: &Version, version: &Version) -> bool {
    if wanted.is_local() {
        wanted == version
    } else {
        *wanted == release_of(version)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const VERSION: &str = "(1!)?[01](\\.(0|9|10|2026010100)){0,2}((a|b|rc)[01])?(\\.post[01])?(\\.dev(0|9|10))?(\\+cu1)?";

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn keys_sort_as_releases_do(texts in proptest::collection::vec(VERSION, 40)) {
            let versions: Vec<Version> = texts.iter().map(|text| parse(text).unwrap()).collect();
            for (a, b) in versions.iter().flat_map(|a| versions.iter().map(move |b| (a, b))) {
                prop_assert_eq!(release_key(a).cmp(&release_key(b)), release_of(a).cmp(&release_of(b)), "{} {}", a, b);
            }
        }
    }

    #[test]
    fn a_pin_without_a_label_names_the_release() {
        let matches = |a, b| pin_matches(&parse(a).unwrap(), &parse(b).unwrap());
        assert!(matches("1.2", "1.2.0+cu118"));
        assert!(matches("1.2+CU118", "1.2.0+cu118"));
        assert!(!matches("1.2+cu121", "1.2.0+cu118"));
        assert!(!matches("1.2", "1!1.2"));
    }
}
