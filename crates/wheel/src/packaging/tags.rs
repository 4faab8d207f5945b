//! Compatibility tags: which interpreters and platforms a wheel installs on.

use std::fmt;
use std::str::FromStr;

use super::text::quote;

/// The three tags of a wheel, in lower case. Each may be a dotted set.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Tags {
    pub python: String,
    pub abi: String,
    pub platform: String,
}

impl Tags {
    pub fn new(python: &str, abi: &str, platform: &str) -> Option<Self> {
        let tag = |text: &str| {
            text.split('.')
                .all(is_tag)
                .then(|| text.to_ascii_lowercase())
        };
        Some(Self {
            python: tag(python)?,
            abi: tag(abi)?,
            platform: tag(platform)?,
        })
    }

    pub fn is_pure(&self) -> bool {
        self.platform == "any"
    }

    /// Whether `interpreter` would consider this wheel.
    pub fn runs_on(&self, interpreter: &Interpreter) -> bool {
        self.python.split('.').any(|python| {
            self.abi
                .split('.')
                .any(|abi| interpreter.accepts(python, abi))
        })
    }

    /// Whether a machine described by `wanted` would consider this wheel.
    pub fn fits(&self, wanted: &Platform) -> bool {
        self.is_pure()
            || self
                .platform
                .split('.')
                .any(|tag| wanted.accepts(&Platform::read(tag)))
    }

    /// The newest C library or system version among its platforms.
    pub fn platform_version(&self) -> Option<(u32, u32)> {
        self.platform
            .split('.')
            .filter_map(|tag| Platform::read(tag).version)
            .max()
    }

    /// The oldest glibc on which installers take it. None without a manylinux tag.
    pub fn oldest_manylinux(&self) -> Option<(u32, u32)> {
        let manylinux = self
            .platform
            .split('.')
            .filter(|tag| tag.starts_with("manylinux"));
        manylinux
            .filter_map(|tag| Platform::read(tag).version)
            .min()
    }

    /// The platform without its C library or system version, such as `linux_x86_64`.
    pub fn platform_family(&self) -> String {
        Platform::read(self.platform.split('.').next().unwrap_or_default()).family()
    }
}

fn is_tag(text: &str) -> bool {
    !text.is_empty()
        && text.len() <= 100
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidTag {
    #[error("{} is not a Python tag. Write it as cp310, cp313t, pp310 or 3.10.", quote(.0))]
    Python(String),
    #[error("{} is not a platform tag. Write it as linux_x86_64, manylinux_2_28_aarch64 or win_amd64.", quote(.0))]
    Platform(String),
}

/// One Python, such as `cp310` or the free-threaded `cp313t`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Interpreter {
    implementation: String,
    major: u32,
    minor: u32,
    free_threaded: bool,
}

crate::serde_as_text!(Interpreter);

impl Interpreter {
    /// The version as `3.10`.
    pub fn version(&self) -> String {
        format!("{}.{}", self.major, self.minor)
    }

    /// What markers call its implementation, in `implementation_name` and in `platform_python_implementation`.
    pub fn implementation_names(&self) -> Option<[&'static str; 2]> {
        match self.implementation.as_str() {
            "cp" => Some(["cpython", "CPython"]),
            "pp" => Some(["pypy", "PyPy"]),
            _ => None,
        }
    }

    /// The one interpreter that a wheel is tied to, or the oldest for a stable-ABI wheel.
    pub fn of(tags: &Tags) -> Option<Self> {
        let mut found: Self = tags.python.split('.').find_map(|tag| tag.parse().ok())?;
        found.free_threaded = is_free_threaded(&tags.abi) && !tags.abi.starts_with("abi3");
        Some(found)
    }

    fn accepts(&self, python: &str, abi: &str) -> bool {
        let Some((implementation, major, minor)) = split_python(python) else {
            return false;
        };
        if major != self.major {
            return false;
        }
        let old_enough = minor.is_none_or(|minor| minor <= self.minor);
        if implementation == "py" {
            return abi == "none" && old_enough;
        }
        implementation == self.implementation
            && match abi {
                "none" => minor.is_none_or(|minor| minor == self.minor),
                "abi3" | "abi3t" => old_enough && is_free_threaded(abi) == self.free_threaded,
                _ => minor == Some(self.minor) && is_free_threaded(abi) == self.free_threaded,
            }
    }
}

fn is_free_threaded(abi: &str) -> bool {
    abi == "abi3t" || (abi.starts_with("cp") && abi.contains('t'))
}

fn split_python(tag: &str) -> Option<(&str, u32, Option<u32>)> {
    let (implementation, digits) = tag.split_at(tag.find(|c: char| c.is_ascii_digit())?);
    let (major, minor) = digits.split_at(1);
    let minor = if minor.is_empty() {
        None
    } else {
        Some(minor.parse().ok()?)
    };
    Some((implementation, major.parse().ok()?, minor))
}

impl FromStr for Interpreter {
    type Err = InvalidTag;

    fn from_str(text: &str) -> Result<Self, InvalidTag> {
        let tag = text.trim().to_ascii_lowercase().replacen('.', "", 1);
        let bare = tag.strip_suffix('t').unwrap_or(&tag);
        match split_python(bare) {
            Some((implementation, major, Some(minor)))
                if is_tag(bare) && implementation != "py" =>
            {
                let implementation = if implementation.is_empty() {
                    "cp"
                } else {
                    implementation
                };
                Ok(Self {
                    implementation: implementation.to_owned(),
                    major,
                    minor,
                    free_threaded: bare.len() < tag.len(),
                })
            }
            _ => Err(InvalidTag::Python(text.to_owned())),
        }
    }
}

impl fmt::Display for Interpreter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = if self.free_threaded { "t" } else { "" };
        write!(
            f,
            "{}{}{}{suffix}",
            self.implementation, self.major, self.minor
        )
    }
}

/// A machine, described by a platform tag. Without a version (`linux_x86_64`) it is any such machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Platform {
    tag: String,
    system: &'static str,
    version: Option<(u32, u32)>,
    architecture: String,
}

crate::serde_as_text!(Platform);

impl Platform {
    fn read(tag: &str) -> Self {
        type Glibc = Option<(u32, u32)>;
        const PREFIXES: [(&str, &str, Glibc); 7] = [
            ("manylinux1_", "linux", Some((2, 5))),
            ("manylinux2010_", "linux", Some((2, 12))),
            ("manylinux2014_", "linux", Some((2, 17))),
            ("manylinux_", "linux", None),
            ("linux_", "linux", None),
            ("musllinux_", "musllinux", None),
            ("macosx_", "macosx", None),
        ];
        let (rest, system, version) = PREFIXES
            .iter()
            .find_map(|(prefix, system, version)| {
                Some((tag.strip_prefix(prefix)?, *system, *version))
            })
            .unwrap_or((tag, "", None));
        let numbered = || {
            let mut parts = rest.splitn(3, '_');
            let major = parts.next()?.parse().ok()?;
            let minor = parts.next()?.parse().ok()?;
            Some((Some((major, minor)), parts.next()?))
        };
        let (version, architecture) = numbered().unwrap_or((version, rest));
        Self {
            tag: tag.to_owned(),
            system,
            version,
            architecture: architecture.to_owned(),
        }
    }

    fn accepts(&self, wheel: &Self) -> bool {
        let universal =
            wheel.architecture == "universal2" && matches!(&*self.architecture, "arm64" | "x86_64");
        let old_enough = self
            .version
            .zip(wheel.version)
            .is_none_or(|(ours, theirs)| theirs <= ours);
        self.system == wheel.system
            && (self.architecture == wheel.architecture || universal)
            && old_enough
    }

    /// Whether it is a system and a processor that wheels are built for, and so no misspelling.
    pub fn is_known(&self) -> bool {
        let processors: &[&str] = match self.system {
            "linux" | "musllinux" => &[
                "x86_64",
                "aarch64",
                "i686",
                "ppc64le",
                "ppc64",
                "s390x",
                "armv7l",
                "armv6l",
                "riscv64",
                "loongarch64",
            ],
            "macosx" => &["x86_64", "arm64", "universal2"],
            _ => &["win_amd64", "win_arm64", "win32"],
        };
        processors.contains(&self.architecture.as_str())
    }

    /// The version of glibc that its tag names.
    pub fn glibc(&self) -> Option<(u32, u32)> {
        self.version.filter(|_| self.system == "linux")
    }

    pub fn family(&self) -> String {
        if self.system.is_empty() {
            self.tag.clone()
        } else {
            format!("{}_{}", self.system, self.architecture)
        }
    }
}

impl FromStr for Platform {
    type Err = InvalidTag;

    fn from_str(text: &str) -> Result<Self, InvalidTag> {
        let tag = text.trim().to_ascii_lowercase().replace('-', "_");
        if is_tag(&tag) {
            Ok(Self::read(&tag))
        } else {
            Err(InvalidTag::Platform(text.to_owned()))
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tag)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interpreters_take_the_wheels_that_pip_takes() {
        for (python, abi, interpreter, expected) in [
            ("cp310", "cp310", "cp310", true),
            ("cp310", "cp310", "3.11", false),
            ("cp37", "cp37m", "cp37", true),
            ("cp38", "abi3", "cp312", true),
            ("cp312", "abi3", "cp38", false),
            ("cp38", "abi3", "cp313t", false),
            ("cp313", "cp313t", "cp313", false),
            ("cp313", "cp313t", "cp313t", true),
            ("py2.py3", "none", "pp310", true),
            ("py2", "none", "cp310", false),
        ] {
            let tags = Tags::new(python, abi, "any").unwrap();
            assert_eq!(
                tags.runs_on(&interpreter.parse().unwrap()),
                expected,
                "{python}-{abi} on {interpreter}"
            );
        }
    }

    #[test]
    fn a_newer_system_takes_older_wheels() {
        for (platform, machine, expected) in [
            ("manylinux2014_x86_64", "manylinux_2_28_x86_64", true),
            ("manylinux_2_28_x86_64", "manylinux2014_x86_64", false),
            ("manylinux_2_28_x86_64", "linux_x86_64", true),
            ("musllinux_1_2_x86_64", "linux_x86_64", false),
            ("linux_aarch64", "linux_x86_64", false),
            ("macosx_11_0_universal2", "macosx_14_0_arm64", true),
            ("any", "win_amd64", true),
        ] {
            let tags = Tags::new("py3", "none", platform).unwrap();
            assert_eq!(
                tags.fits(&machine.parse().unwrap()),
                expected,
                "{platform} on {machine}"
            );
        }
    }
}
