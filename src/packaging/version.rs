//! PEP 440 versions.

pub use pep440_rs::Version;

use super::text::quote;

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
    let parsed = text.is_ascii().then(|| text.parse().ok());
    parsed.flatten().ok_or_else(|| InvalidVersion::Malformed(text.to_owned()))
}

/// The version without its local label. Files that share it are one release.
pub fn release_of(version: &Version) -> Version {
    version.clone().without_local()
}

/// The normalised text after the `+`, or nothing.
pub fn local_label(version: &Version) -> String {
    version.local().iter().map(ToString::to_string).collect::<Vec<_>>().join(".")
}

/// Whether `==wanted` matches `version`: without a label it names the whole release.
pub fn pin_matches(wanted: &Version, version: &Version) -> bool {
    if wanted.is_local() { wanted == version } else { *wanted == release_of(version) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_without_a_label_names_the_release() {
        let matches = |a, b| pin_matches(&parse(a).unwrap(), &parse(b).unwrap());
        assert!(matches("1.2", "1.2.0+cu118"));
        assert!(matches("1.2+CU118", "1.2.0+cu118"));
        assert!(!matches("1.2+cu121", "1.2.0+cu118"));
        assert!(!matches("1.2", "1!1.2"));
    }
}
