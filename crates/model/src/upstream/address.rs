//! An upstream's own address for a file, as the proxy's URLs carry it.

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use wheel::packaging::variant::Variant;

/// A host, with its port if that is not the usual one, and a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    host: String,
    /// The path's segments, decoded, since installers do not agree on how to spell a plus. The last is the filename.
    segments: Vec<String>,
}

/// `HOST/PATH` as the URL spells it.
pub fn host_and_path(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPath]
}

impl Address {
    /// Takes decoded segments, of which the first is the host. None without a path.
    pub fn from_segments(mut segments: Vec<String>) -> Option<Self> {
        if segments.len() < 2 {
            return None;
        }
        let host = segments.remove(0).to_ascii_lowercase();
        Some(Self { host, segments })
    }

    pub fn of_url(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok()?;
        let segments = host_and_path(&url)
            .split('/')
            .filter(|segment| !segment.is_empty());
        Self::from_segments(
            segments
                .map(|segment| percent_decode_str(segment).decode_utf8_lossy().into_owned())
                .collect(),
        )
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn filename(&self) -> &str {
        self.segments.last().map_or("", String::as_str)
    }

    /// The address of the file that this is the `.metadata` of. Any other is its own.
    pub fn without_metadata(&self) -> Self {
        let mut address = self.clone();
        if let Some(name) = self.filename().strip_suffix(".metadata") {
            address.segments.pop();
            address.segments.push(name.to_owned());
        }
        address
    }

    pub fn has_path_of(&self, other: &Self) -> bool {
        self.segments == other.segments
    }

    /// The view that its folders name.
    pub fn view(&self) -> Variant {
        Variant::of_folders(self.segments.join("/").as_ref())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn an_address_is_the_same_however_its_url_is_spelled(folder in "[a-z0-9]{1,5}", name in "[a-z]{1,4}\\+[a-z]{1,4}") {
            let plain = Address::of_url(&format!("https://host/{folder}/{name}")).unwrap();
            let spelled = format!("https://ada:key@HOST:443//{folder}/{}.metadata?a=b#c", name.replace('+', "%2B"));
            prop_assert_eq!(&Address::of_url(&spelled).unwrap().without_metadata(), &plain);
            prop_assert_eq!(plain.filename(), &name);
            prop_assert_ne!(Address::of_url(&format!("https://host:8443/{folder}/{name}")).unwrap(), plain);
        }
    }
}
