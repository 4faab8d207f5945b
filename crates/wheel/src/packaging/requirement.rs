//! A requirement without a marker or a URL, such as `torch[opt] (>=2.5)`.

use pep440_rs::{Operator, VersionSpecifiers};
use pep508_rs::VersionOrUrl;

use super::name::ProjectName;
use super::version::Version;

const LONGEST_REQUIREMENT: usize = 1024;

pub struct Requirement {
    pub project: ProjectName,
    /// Empty where any version will do.
    pub versions: VersionSpecifiers,
}

impl Requirement {
    /// None for what is no requirement, and for one with a marker or a URL.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if text.len() > LONGEST_REQUIREMENT || !text.is_ascii() || text.contains([';', '@']) {
            return None;
        }
        // The parser panics on some names of projects and extras, so it is only given the versions.
        let name = text
            .split(['=', '<', '>', '!', '~', '[', '(', ' ', '\t'])
            .next()?;
        let rest = text[name.len()..].trim_start();
        let clauses = match rest.strip_prefix('[') {
            Some(rest) => rest.split_once(']')?.1,
            None => rest,
        };
        if clauses.contains('[') {
            return None;
        }
        let parsed: pep508_rs::Requirement = format!("name {clauses}").parse().ok()?;
        Some(Self {
            project: name.parse().ok()?,
            versions: match parsed.version_or_url {
                Some(VersionOrUrl::VersionSpecifier(versions)) => versions,
                _ => VersionSpecifiers::empty(),
            },
        })
    }

    /// The one version that it names with `==` or `===`.
    pub fn pin(&self) -> Option<Version> {
        let mut clauses = self.versions.iter();
        let pin = clauses
            .find(|clause| matches!(clause.operator(), Operator::Equal | Operator::ExactEqual))?;
        Some(pin.version().clone())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_the_project_and_its_versions() {
        let read =
            |text| Requirement::parse(text).map(|one| format!("{} {}", one.project, one.versions));
        assert_eq!(
            read("Tide.Tables [a, b] (>=1.2)").unwrap(),
            "tide-tables >=1.2"
        );
        assert_eq!(read("tide").unwrap(), "tide ");
        for wrong in [
            "torch.,==1",
            "torch.==1",
            "a[b",
            "a[b][c.]",
            "a b",
            "a==1; os_name == 'nt'",
            "é",
        ] {
            assert_eq!(read(wrong), None, "{wrong}");
        }
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn a_pin_is_among_the_versions(text in "(a|\\.|-|,|\\[|\\]|\\(|\\)| |==|>=|1\\.0|é){0,10}") {
            if let Some(requirement) = Requirement::parse(&text) {
                prop_assert_eq!(requirement.pin().is_some(), requirement.versions.to_string().contains("=="));
            }
        }
    }
}
