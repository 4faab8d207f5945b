//! The machine that an environment is checked for: the one that the flags describe, or else this one.

use std::env::consts::{ARCH, OS};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use model::lockfile::Lock;
use model::release::choice::{Machine, allows};
use wheel::native::environment::Host;
use wheel::native::{Dotted, Gpu, Gpus, TABLE};
use wheel::packaging::tags::{Interpreter, InvalidTag, Platform};
use wheel::packaging::text::{quote, read_saved};

use crate::machine::{Hardware, find_glibc, find_python};

/// Driver branches have three digits, and a CUDA version has fewer.
const OLDEST_DRIVER: u32 = 100;
/// The minor versions of Python 3 among which one is looked for that a lock file allows.
const PYTHON_MINORS: std::ops::Range<u32> = 8..40;

#[derive(clap::Args)]
#[command(next_help_heading = "The machine, if it is not this one")]
pub struct MachineFlags {
    /// Its GPUs: products such as h100, or targets such as sm90 and gfx942
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    gpu: Vec<Gpu>,
    /// The version of its NVIDIA driver, such as 570.86
    #[arg(long, value_name = "VERSION", value_parser = parse_driver)]
    driver: Option<Dotted>,
    /// The version of its C library, such as 2.28
    #[arg(long, value_name = "VERSION", value_parser = parse_glibc)]
    glibc: Option<Dotted>,
    /// Its Python, such as cp312
    #[arg(long, value_name = "TAG")]
    python: Option<Interpreter>,
    /// Its platform, such as linux_aarch64 or macosx_14_0_arm64
    #[arg(long, value_name = "TAG")]
    platform: Option<Platform>,
}

pub struct NamedMachine {
    /// What it is called in a finding.
    pub name: &'static str,
    /// All that is known of it, in words.
    pub description: String,
    pub installer: Machine,
    pub host: Host,
}

fn parse_driver(text: &str) -> Result<Dotted, String> {
    let version = text.trim().parse::<Dotted>().ok();
    version
        .filter(|version| version.0[0] >= OLDEST_DRIVER)
        .ok_or_else(|| format!("{} is no driver's version. Give what nvidia-smi calls Driver Version, such as 570.86.", quote(text)))
}

fn parse_glibc(text: &str) -> Result<Dotted, String> {
    let version = text.trim().parse::<Dotted>().ok();
    version
        .filter(|version| matches!(version.0[..], [2, _]))
        .ok_or_else(|| {
            format!(
                "{} is no version of glibc. Give what 'ldd --version' shows, such as 2.28.",
                quote(text)
            )
        })
}

impl MachineFlags {
    /// The Python that a lock file is installed with. Without the flag, it is the one that `.python-version` beside it
    /// names, or this machine's. Where the lock file allows neither, it is the oldest that it allows.
    pub async fn python_for(&self, path: &Path, lock: &Lock) -> Result<Interpreter> {
        if let Some(python) = &self.python {
            return Ok(python.clone());
        }
        let pinned = read_saved(&path.with_file_name(".python-version")).ok();
        let pinned = pinned.as_deref().and_then(python_in_version_file);
        let mut candidates: Vec<Interpreter> =
            pinned.into_iter().chain(find_python().await?).collect();
        if let Some(required) = &lock.requires_python {
            candidates.extend(PYTHON_MINORS.filter_map(|minor| format!("cp3{minor}").parse().ok()));
            candidates.retain(|python| allows(required, python));
        }
        let first = candidates.into_iter().next();
        first.context("It is not known which Python is meant. Give it, as --python cp312")
    }

    /// The Python of an installed environment, which is `own` if that is known.
    pub async fn python_or(&self, own: Option<Interpreter>) -> Result<Interpreter> {
        match self.python.clone().or(own) {
            Some(python) => Ok(python),
            None => find_python()
                .await?
                .context("It is not known which Python is meant. Give it, as --python cp312"),
        }
    }

    /// Another Python alone still means this machine.
    pub async fn machine(&self, python: Interpreter) -> Result<NamedMachine> {
        let is_described = !self.gpu.is_empty()
            || self.driver.is_some()
            || self.glibc.is_some()
            || self.platform.is_some();
        if is_described {
            let platform = self.platform()?;
            let host = Host {
                gpus: Gpus::of(self.gpu.iter().copied())?,
                driver_cuda: self
                    .driver
                    .as_ref()
                    .map(|driver| TABLE.toolkit_of_driver(driver)),
                glibc: platform
                    .glibc()
                    .map(|(major, minor)| Dotted(vec![major, minor])),
            };
            return Ok(NamedMachine::new(
                "the given machine",
                python,
                platform,
                host,
            ));
        }
        let hardware = Hardware::find(&[]).await?;
        let host = Host {
            gpus: hardware.gpus,
            driver_cuda: hardware.driver_cuda,
            glibc: find_glibc().await?,
        };
        let platform = match (OS, ARCH) {
            ("macos", "aarch64") => "macosx_arm64".parse()?,
            ("macos", _) => "macosx_x86_64".parse()?,
            _ if host.glibc.is_none() => format!("musllinux_{ARCH}").parse()?,
            _ => linux(ARCH, host.glibc.as_ref())?,
        };
        Ok(NamedMachine::new("this machine", python, platform, host))
    }

    /// The platform that the flags describe, with `--glibc` in its tag. It is Linux unless they say otherwise.
    fn platform(&self) -> Result<Platform> {
        let Some(platform) = &self.platform else {
            let processor = if OS == "linux" { ARCH } else { "x86_64" };
            return linux(processor, self.glibc.as_ref());
        };
        if !platform.is_known() {
            bail!(InvalidTag::Platform(platform.to_string()));
        }
        if self.glibc.is_none() {
            return Ok(platform.clone());
        }
        let family = platform.family();
        let processor = family.strip_prefix("linux_");
        ensure!(
            processor.is_some(),
            "{platform} has no glibc. Leave --glibc out."
        );
        linux(processor.unwrap_or_default(), self.glibc.as_ref())
    }
}

fn linux(processor: &str, glibc: Option<&Dotted>) -> Result<Platform> {
    let tag = match glibc {
        Some(glibc) => format!(
            "manylinux_{}_{processor}",
            glibc.to_string().replace('.', "_")
        ),
        None => format!("linux_{processor}"),
    };
    Ok(tag.parse()?)
}

/// The Python in a text such as `3.12.4`, `3.13t` or `cpython@3.12`.
fn python_in_version_file(text: &str) -> Option<Interpreter> {
    let line = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('#'))?;
    let implementation = if line.starts_with("pypy") { "pp" } else { "cp" };
    let version = line
        .trim_start_matches(|c: char| !c.is_ascii_digit())
        .split('-')
        .next()?;
    let threading = if version.ends_with('t') || version.ends_with("freethreaded") {
        "t"
    } else {
        ""
    };
    let numbers: String = version
        .split(|c: char| !c.is_ascii_digit())
        .take(2)
        .collect();
    format!("{implementation}{numbers}{threading}").parse().ok()
}

impl NamedMachine {
    fn new(name: &'static str, python: Interpreter, platform: Platform, host: Host) -> Self {
        let mut facts = vec![python.to_string(), platform.to_string()];
        if host.gpus.is_empty() {
            facts.push("no GPU".to_owned());
        }
        facts.extend(host.gpus.iter().map(Gpu::to_string));
        if let Some(cuda) = &host.driver_cuda {
            facts.push(format!("a driver for CUDA {cuda}"));
        }
        Self {
            name,
            description: facts.join(", "),
            installer: Machine {
                python: Some(python),
                platform: Some(platform),
            },
            host,
        }
    }
}
