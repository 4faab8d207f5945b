//! Wheel and sdist filenames.

use std::str::FromStr;

use super::name::{InvalidName, ProjectName};
use super::tags::Tags;
use super::text::quote;
use super::variant::Variant;
use super::variants_json::is_label;
use super::version::{InvalidVersion, Version};
use super::{variant, version};

const MAX_LENGTH: usize = 255;

const SDIST_SUFFIXES: [(&str, SdistFormat); 5] = [
    (".tar.gz", SdistFormat::Gzip),
    (".tgz", SdistFormat::Gzip),
    (".zip", SdistFormat::Zip),
    (".tar.bz2", SdistFormat::Bzip2),
    (".tar.xz", SdistFormat::Xz),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SdistFormat {
    Gzip,
    Bzip2,
    Xz,
    Zip,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Wheel {
        build: Option<String>,
        tags: Tags,
        label: Option<String>,
    },
    Sdist(SdistFormat),
}

/// A distribution's filename, with what it says about the file.
#[derive(Clone, Debug)]
pub struct Filename {
    text: String,
    pub project: ProjectName,
    pub version: Version,
    pub kind: Kind,
}

#[derive(Debug, thiserror::Error)]
pub enum FilenameError {
    #[error(
        "{} is not a filename that pip can install. Use up to {MAX_LENGTH} ASCII letters, digits and \
         '._-+!', with no folder.", quote(.0)
    )]
    Characters(String),
    #[error(
        "{} is neither a wheel (.whl) nor an sdist (.tar.gz, .tgz, .zip, .tar.bz2, .tar.xz). Build one \
         with 'python -m build'.", quote(.0)
    )]
    Extension(String),
    #[error(
        "{} is not named NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM[-LABEL].whl. Keep the name that the \
         build gave it.", quote(.0)
    )]
    WheelShape(String),
    #[error(
        "{} is not named NAME-VERSION with a PEP 440 version, such as demo-1.2.0.tar.gz. Keep the name \
         that the build gave it.", quote(.0)
    )]
    SdistShape(String),
    #[error("In {}, {}", quote(.0), .1)]
    Name(String, InvalidName),
    #[error("In {}, {}", quote(.0), .1)]
    Version(String, InvalidVersion),
}

impl FromStr for Filename {
    type Err = FilenameError;

    fn from_str(text: &str) -> Result<Self, FilenameError> {
        Self::parse(text, None)
    }
}

impl Filename {
    /// An old sdist name such as `tide-2-1.0.tar.gz` splits in several ways: `project` settles it.
    pub fn parse(text: &str, project: Option<&ProjectName>) -> Result<Self, FilenameError> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "._-+!".contains(c);
        if text.is_empty() || text.len() > MAX_LENGTH || !text.chars().all(allowed) {
            return Err(FilenameError::Characters(text.to_owned()));
        }
        if let Some(stem) = text.strip_suffix(".whl") {
            return Self::wheel(text, stem);
        }
        let (stem, format) =
            split_sdist(text).ok_or_else(|| FilenameError::Extension(text.to_owned()))?;
        let readings: Vec<(ProjectName, Version)> = stem
            .match_indices('-')
            .filter_map(|(at, _)| {
                Some((
                    stem[..at].parse().ok()?,
                    version::parse(&stem[at + 1..]).ok()?,
                ))
            })
            .collect();
        let expected = readings.iter().find(|(name, _)| Some(name) == project);
        let (project, version) = expected
            .or(readings.first())
            .cloned()
            .ok_or_else(|| FilenameError::SdistShape(text.to_owned()))?;
        Ok(Self {
            text: text.to_owned(),
            project,
            version,
            kind: Kind::Sdist(format),
        })
    }

    fn wheel(text: &str, stem: &str) -> Result<Self, FilenameError> {
        let shape = || FilenameError::WheelShape(text.to_owned());
        let is_build = |part: &str| part.starts_with(|c: char| c.is_ascii_digit());
        let parts: Vec<&str> = stem.split('-').collect();
        let [name, spelled_version, rest @ ..] = &parts[..] else {
            return Err(shape());
        };
        let (build, rest) = match rest {
            [build, rest @ ..] if rest.len() >= 3 && is_build(build) => (Some(*build), rest),
            _ => (None, rest),
        };
        let (tags, label) = match *rest {
            [python, abi, platform] => (Tags::new(python, abi, platform), None),
            [python, abi, platform, label] if is_label(label) => {
                (Tags::new(python, abi, platform), Some(label))
            }
            _ => return Err(shape()),
        };
        let tags = tags.ok_or_else(shape)?;
        // Old builders escaped the '-' of "1.0-1" as '_', and pip undoes that.
        let version = version::parse(spelled_version)
            .or_else(|error| version::parse(&spelled_version.replace('_', "-")).map_err(|_| error))
            .map_err(|error| FilenameError::Version(text.to_owned(), error))?;
        Ok(Self {
            text: text.to_owned(),
            project: name
                .parse()
                .map_err(|error| FilenameError::Name(text.to_owned(), error))?,
            version,
            kind: Kind::Wheel {
                build: build.map(str::to_owned),
                tags,
                label: label.map(str::to_owned),
            },
        })
    }

    /// Whether the name ends as a wheel's or an sdist's does, whatever stands before.
    pub fn has_package_suffix(text: &str) -> bool {
        text.ends_with(".whl") || split_sdist(text).is_some()
    }

    /// The ways in which a filename can be read: an old sdist's name splits in several.
    pub fn readings_of(name: &str) -> Vec<Self> {
        let starts = name
            .match_indices('-')
            .filter_map(|(at, _)| name[..at].parse::<ProjectName>().ok());
        let read_as = |project: ProjectName| {
            Self::parse(name, Some(&project))
                .ok()
                .filter(|file| file.project == project)
        };
        starts.filter_map(read_as).collect()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn tags(&self) -> Option<&Tags> {
        match &self.kind {
            Kind::Wheel { tags, .. } => Some(tags),
            Kind::Sdist(_) => None,
        }
    }

    pub fn is_wheel(&self) -> bool {
        self.tags().is_some()
    }

    pub fn is_platform_wheel(&self) -> bool {
        self.tags().is_some_and(|tags| !tags.is_pure())
    }

    pub fn pep825_label(&self) -> Option<&str> {
        match &self.kind {
            Kind::Wheel { label, .. } => label.as_deref(),
            Kind::Sdist(_) => None,
        }
    }

    /// The C++ ABI that its label names: true for that of C++11.
    pub fn cxx11_abi(&self) -> Option<bool> {
        if !self.version.is_local() {
            return None;
        }
        variant::cxx11_abi(&version::local_label(&self.version))
    }

    /// The variant that the local version states, or else the PEP 825 label.
    pub fn variant(&self) -> Variant {
        let labelled = Variant::from_label(self.pep825_label().unwrap_or_default());
        Variant::from_label(&version::local_label(&self.version)).or(&labelled)
    }
}

fn split_sdist(text: &str) -> Option<(&str, SdistFormat)> {
    SDIST_SUFFIXES
        .iter()
        .find_map(|(suffix, format)| Some((text.strip_suffix(suffix)?, *format)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> String {
        let name: Filename = text.parse().unwrap();
        let build = match &name.kind {
            Kind::Wheel { build, .. } => build.as_deref(),
            Kind::Sdist(_) => None,
        };
        let label = name.pep825_label().unwrap_or("-");
        format!(
            "{} {} {} {label}",
            name.project,
            name.version,
            build.unwrap_or("-")
        )
    }

    #[test]
    fn tells_a_build_tag_from_a_label() {
        assert_eq!(
            read("Tide.Tables-1.0-py3-none-any.whl"),
            "tide-tables 1.0 - -"
        );
        assert_eq!(read("tide-1.0-2b-py3-none-any.whl"), "tide 1.0 2b -");
        assert_eq!(
            read("tide-1.0-py3-none-any-x86_64_v3.whl"),
            "tide 1.0 - x86_64_v3"
        );
        assert_eq!(
            read("tide-1!1.0.dev-2-py3-none-any-null.whl"),
            "tide 1!1.0.dev0 2 null"
        );
        assert_eq!(read("tide-1.0_1-py3-none-any.whl"), "tide 1.0.post1 - -");
    }

    #[test]
    fn the_project_settles_an_old_sdist_name() {
        assert_eq!(read("tide-tables-1.2.tar.gz"), "tide-tables 1.2 - -");
        assert_eq!(read("tide-2-1.tgz"), "tide 2.post1 - -");
        let name = Filename::parse("tide-2-1.tgz", Some(&"tide-2".parse().unwrap())).unwrap();
        assert_eq!(name.version.to_string(), "1");
    }

    #[test]
    fn refuses_what_pip_cannot_install() {
        for text in [
            "tide-1.0-py3.8.egg",
            "tide-1.0.win32.exe",
            "tide-nightly-py3-none-any.whl",
            "tide-1.0-py3-none.whl",
            "tide-1.0-py3--any.whl",
            "../tide-1.0.tar.gz",
            "tide.tar.gz",
        ] {
            assert!(text.parse::<Filename>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn a_built_name_reads_back(
            name in "[a-z][a-z0-9_]{0,8}[a-z]",
            version in "[1-9]\\.[0-9](rc[1-9])?(\\+[a-z]{2}[0-9]{1,3})?",
            build in "(-[0-9][a-z]?)?",
            label in "(-[a-z0-9_]{1,8})?",
        ) {
            let parsed: Filename = format!("{name}-{version}{build}-cp311-abi3-win32{label}.whl").parse().unwrap();
            prop_assert_eq!(&parsed.project, &name.parse().unwrap());
            prop_assert_eq!(parsed.version.to_string(), version);
            prop_assert_eq!(parsed.pep825_label(), label.strip_prefix('-'));
        }

        #[test]
        fn every_refusal_is_one_line_of_plain_text(text in "(?s).{0,12}[-a-z0-9.+!_]{0,30}(\\.whl|\\.tar\\.gz)?") {
            if let Err(error) = text.parse::<Filename>() {
                prop_assert!(error.to_string().chars().all(|c| (' '..='~').contains(&c) || c.is_alphanumeric()));
            }
        }
    }
}
