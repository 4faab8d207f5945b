//! Core metadata: a wheel's METADATA or an sdist's PKG-INFO.
//!
//! The format is nearly that of a mail header, but real files break a mail parser's rules
//! (raw UTF-8, blank lines inside old descriptions), and pip installs them all the same.

use super::name::ProjectName;
use super::requirement::Requirement;
use super::text::decode_saved;
use super::version::Version;

/// A field costs far more memory than its shortest line. The largest real projects have a few thousand.
pub const MAX_FIELDS: usize = 20_000;
const MOST_SHOWN_REQUIREMENTS: usize = 500;
const LONGEST_SHOWN_REQUIREMENT: usize = 200;

#[derive(Debug, Default)]
pub struct CoreMetadata {
    fields: Vec<(String, String)>,
    body: String,
}

impl CoreMetadata {
    pub fn parse(bytes: &[u8]) -> Self {
        let text = decode_saved(bytes);
        let mut fields: Vec<(String, String)> = Vec::new();
        let mut rest = text.as_str();
        while !rest.is_empty() && fields.len() <= MAX_FIELDS {
            let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
            let is_continuation = line.starts_with([' ', '\t']);
            if is_continuation && let Some((_, value)) = fields.last_mut() {
                let unfolded = ["       |", "        "]
                    .iter()
                    .find_map(|indent| line.strip_prefix(indent));
                value.push('\n');
                value.push_str(unfolded.unwrap_or(line.trim_start()));
            } else if let Some((key, value)) =
                line.split_once(':').filter(|(key, _)| !key.contains(' '))
            {
                fields.push((key.to_ascii_lowercase(), value.trim().to_owned()));
            } else {
                if line.is_empty() {
                    rest = after;
                }
                break;
            }
            rest = after;
        }
        Self {
            fields,
            body: rest.to_owned(),
        }
    }

    pub fn has_too_many_fields(&self) -> bool {
        self.fields.len() > MAX_FIELDS
    }

    /// Every value of a field. `key` is in lower case.
    pub fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        let values = self
            .fields
            .iter()
            .filter(move |(name, _)| name == key)
            .map(|(_, value)| value.trim());
        values.filter(|value| !value.is_empty() && *value != "UNKNOWN")
    }

    pub fn get<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.all(key).next()
    }

    /// A field as one line.
    pub fn line(&self, key: &str) -> Option<String> {
        self.get(key).map(|value| value.replace('\n', " "))
    }

    pub fn description(&self) -> Option<&str> {
        let body = self.body.trim();
        if body.is_empty() || body == "UNKNOWN" {
            self.get("description")
        } else {
            Some(body)
        }
    }

    /// The labelled links: `Home-page` and each `Project-URL`.
    pub fn links(&self) -> Vec<(&str, &str)> {
        let labelled = self
            .all("project-url")
            .filter_map(|value| value.split_once(','));
        let home = self.get("home-page").map(|url| ("Homepage", url));
        home.into_iter()
            .chain(labelled)
            .map(|(label, url)| (label.trim(), url.trim()))
            .collect()
    }

    /// The requirements as they are written. Their number and length are cut, since they are for showing.
    pub fn requirements(&self) -> impl Iterator<Item = String> {
        self.all("requires-dist")
            .take(MOST_SHOWN_REQUIREMENTS)
            .map(|line| line.chars().take(LONGEST_SHOWN_REQUIREMENT).collect())
    }

    /// What it requires of `project` under no marker, such as `>=1.13`. It is empty where any version will do.
    pub fn requirement_on(&self, project: &str) -> Option<String> {
        let mut requirements = self.plain_requirements();
        requirements.find_map(|(name, clauses)| (name == project).then_some(clauses))
    }

    /// Each project that it requires under no marker, with the versions, such as `>=1.13`.
    pub fn plain_requirements(&self) -> impl Iterator<Item = (String, String)> {
        let requirements = self.all("requires-dist").filter_map(Requirement::parse);
        requirements.map(|one| (one.project.to_string(), one.versions.to_string()))
    }

    /// The projects that it requires on some machine, without those that only an extra does.
    pub fn dependencies(&self) -> impl Iterator<Item = ProjectName> {
        self.all("requires-dist").filter_map(|line| {
            let (wanted, marker) = line.split_once(';').unwrap_or((line, ""));
            let requirement = Requirement::parse(wanted).filter(|_| !marker.contains("extra"))?;
            Some(requirement.project)
        })
    }

    /// The requirements that name one version with `==` or `===`, under any marker.
    pub fn exact_pins(&self) -> Vec<(ProjectName, Version)> {
        self.all("requires-dist").filter_map(exact_pin).collect()
    }

    /// As `exact_pins`, without those that only an extra has.
    pub fn pins_without_extras(&self) -> Vec<(ProjectName, Version)> {
        let is_of_extra = |line: &&str| {
            line.split_once(';')
                .is_some_and(|(_, marker)| marker.contains("extra"))
        };
        self.all("requires-dist")
            .filter(|line| !is_of_extra(line))
            .filter_map(exact_pin)
            .collect()
    }
}

fn exact_pin(line: &str) -> Option<(ProjectName, Version)> {
    let without_marker = line.split(';').next().filter(|line| line.contains("=="))?;
    let requirement = Requirement::parse(without_marker)?;
    let pin = requirement.pin()?;
    Some((requirement.project, pin))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_fields_however_they_were_saved() {
        let metadata = CoreMetadata::parse(
            "\u{feff}NAME: tide\r\nSummary: marée\r\n  haute\r\n\r\nKey: body\r\n".as_bytes(),
        );
        assert_eq!(metadata.get("name"), Some("tide"));
        assert_eq!(metadata.line("summary").as_deref(), Some("marée haute"));
        assert_eq!(metadata.description(), Some("Key: body"));
    }

    #[test]
    fn finds_exact_pins_only() {
        let metadata = CoreMetadata::parse(
            b"Requires-Dist: Reef_Kit[gpu] (>=1,==1.2+cu118); os_name == 'posix'\n\
              Requires-Dist: kelp===2.0\nRequires-Dist: buoy>=1; extra == '1'\nRequires-Dist: sand==1.*\n",
        );
        let pins: Vec<_> = metadata
            .exact_pins()
            .iter()
            .map(|(name, version)| format!("{name} {version}"))
            .collect();
        assert_eq!(pins, ["reef-kit 1.2+cu118", "kelp 2.0"]);
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn no_later_bytes_change_the_name(tail in proptest::collection::vec(any::<u8>(), 0..200)) {
            let metadata = CoreMetadata::parse(&[b"Name: tide\nRequires-Dist:", &tail[..]].concat());
            metadata.exact_pins();
            prop_assert_eq!(metadata.get("name"), Some("tide"));
        }
    }
}
