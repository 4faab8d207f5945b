//! A kind of machine that environments are checked for.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use wheel::native::environment::Host;
use wheel::native::{Dotted, Gpu, Gpus, TABLE};
use wheel::packaging::tags::{Interpreter, InvalidTag, Platform};
use wheel::packaging::text::quote;

use crate::lockfile::Lock;
use crate::refusal::{Refusal, Result};
use crate::release::choice::{Machine, allows};

/// Driver branches have three digits, and a CUDA version has fewer.
const OLDEST_DRIVER: u32 = 100;
/// The minor versions of Python 3 among which one is looked for that a lock file allows.
const PYTHON_MINORS: std::ops::Range<u32> = 8..40;
const LONGEST_NAME: usize = 100;

/// What is known of a machine. What is left out is not checked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MachineSpec {
    pub name: String,
    #[serde(default)]
    pub gpus: Vec<Gpu>,
    /// The version of its NVIDIA driver.
    pub driver: Option<Dotted>,
    /// The newest CUDA that the driver knows, where nvidia-smi has said so. Otherwise it follows from `driver`.
    pub cuda: Option<Dotted>,
    pub glibc: Option<Dotted>,
    /// Without one, each environment has its own.
    pub python: Option<Interpreter>,
    /// Without one, it is Linux on x86-64.
    pub platform: Option<Platform>,
}

/// A machine with one Python, as an installer and the dynamic loader see it.
pub struct NamedMachine {
    pub name: String,
    /// All that is known of it, in words.
    pub description: String,
    pub installer: Machine,
    pub host: Host,
}

/// Reads the name of a machine or of a saved environment. Letter case does not count.
pub fn read_name(text: &str) -> Result<String> {
    let name = text.trim().to_ascii_lowercase();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/".contains(c);
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if !starts_well || name.len() > LONGEST_NAME || !name.chars().all(is_allowed) {
        return Err(Refusal::invalid(format!(
            "{} cannot be a name. Use up to {LONGEST_NAME} letters, digits and '._-/', with a letter or a digit first.",
            quote(text)
        )));
    }
    Ok(name)
}

pub fn parse_driver(text: &str) -> Result<Dotted> {
    match text.trim().parse::<Dotted>() {
        Ok(version) if version.0[0] >= OLDEST_DRIVER => Ok(version),
        _ => Err(Refusal::invalid(format!(
            "{} is no driver's version. Give what nvidia-smi calls Driver Version, such as 570.86.",
            quote(text)
        ))),
    }
}

pub fn parse_glibc(text: &str) -> Result<Dotted> {
    match text.trim().parse::<Dotted>() {
        Ok(version) if matches!(version.0[..], [2, _]) => Ok(version),
        _ => Err(Refusal::invalid(format!(
            "{} is no version of glibc. Give what 'ldd --version' shows, such as 2.28.",
            quote(text)
        ))),
    }
}

/// The oldest Python that a lock file allows, if it says which it does.
pub fn oldest_python(lock: &Lock) -> Option<Interpreter> {
    let required = lock.requires_python.as_ref()?;
    let mut pythons = PYTHON_MINORS.filter_map(|minor| format!("cp3{minor}").parse().ok());
    pythons.find(|python| allows(required, python))
}

impl MachineSpec {
    /// The machine that saved environments are judged for until one is set.
    pub fn plain_linux() -> Self {
        Self {
            name: "linux".to_owned(),
            ..Self::default()
        }
    }

    /// Refuses facts that no machine has, alone or together.
    pub fn check(&self) -> Result<()> {
        if self.name.len() > LONGEST_NAME {
            read_name(&self.name)?;
        }
        if let Some(driver) = &self.driver {
            parse_driver(&driver.to_string())?;
        }
        if let Some(glibc) = &self.glibc {
            parse_glibc(&glibc.to_string())?;
        }
        Gpus::of(self.gpus.iter().copied())?;
        self.full_platform().map(drop)
    }

    /// All that is known of it, in words.
    pub fn describe(&self) -> String {
        let mut facts: Vec<String> = self.gpus.iter().map(Gpu::to_string).collect();
        if facts.is_empty() {
            facts.push("no GPU".to_owned());
        }
        facts.extend(self.driver.iter().map(|driver| format!("driver {driver}")));
        facts.extend(self.python.iter().map(Interpreter::to_string));
        facts.extend(self.full_platform().iter().map(Platform::to_string));
        facts.join(", ")
    }

    /// The machine with its own Python, or else with `python`.
    pub fn with_python(&self, python: Option<&Interpreter>) -> Result<NamedMachine> {
        let python = self.python.as_ref().or(python).ok_or_else(|| {
            Refusal::invalid("It is not known which Python is meant. Give it, such as cp312.")
        })?;
        let platform = self.full_platform()?;
        let of_driver = self
            .driver
            .as_ref()
            .map(|driver| TABLE.toolkit_of_driver(driver));
        let host = Host {
            gpus: Gpus::of(self.gpus.iter().copied())?,
            driver_cuda: self.cuda.clone().or(of_driver),
            glibc: platform
                .glibc()
                .map(|(major, minor)| Dotted(vec![major, minor])),
        };
        let mut facts = vec![python.to_string(), platform.to_string()];
        if host.gpus.is_empty() {
            facts.push("no GPU".to_owned());
        }
        facts.extend(host.gpus.iter().map(Gpu::to_string));
        if let Some(cuda) = &host.driver_cuda {
            facts.push(format!("a driver for CUDA {cuda}"));
        }
        Ok(NamedMachine {
            name: self.name.clone(),
            description: facts.join(", "),
            installer: Machine {
                python: Some(python.clone()),
                platform: Some(platform),
            },
            host,
        })
    }

    /// Its platform, with its glibc in the tag.
    fn full_platform(&self) -> Result<Platform> {
        let platform = match &self.platform {
            Some(platform) => platform.clone(),
            None => "linux_x86_64".parse()?,
        };
        if !platform.is_known() {
            return Err(InvalidTag::Platform(platform.to_string()).into());
        }
        let Some(glibc) = &self.glibc else {
            return Ok(platform);
        };
        let family = platform.family();
        let Some(processor) = family.strip_prefix("linux_") else {
            return Err(Refusal::invalid(format!(
                "{platform} has no glibc. Leave the glibc out."
            )));
        };
        let version = glibc.to_string().replace('.', "_");
        Ok(format!("manylinux_{version}_{processor}").parse()?)
    }
}
