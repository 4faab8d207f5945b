//! The flags that describe a machine, and this machine where they describe none.

use std::env::consts::{ARCH, OS};

use anyhow::Result;

use model::fleet::{MachineSpec, parse_driver, parse_glibc};
use wheel::native::{Dotted, Gpu};
use wheel::packaging::tags::{Interpreter, Platform};

use super::hardware::Hardware;
use super::software::find_glibc;

#[derive(clap::Args)]
#[command(next_help_heading = "The machine")]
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
    pub python: Option<Interpreter>,
    /// Its platform, such as linux_aarch64 or macosx_14_0_arm64
    #[arg(long, value_name = "TAG")]
    platform: Option<Platform>,
    /// It is this machine
    #[arg(long, conflicts_with_all = ["gpu", "driver", "glibc", "platform"])]
    pub here: bool,
}

impl MachineFlags {
    /// Whether they describe a machine. A Python alone describes none.
    pub fn describe_one(&self) -> bool {
        !self.gpu.is_empty()
            || self.driver.is_some()
            || self.glibc.is_some()
            || self.platform.is_some()
    }

    /// The machine that has only what they say. Its processor is this machine's, if that runs Linux.
    pub fn described(&self, name: &str) -> Result<MachineSpec> {
        let mut platform = self.platform.clone();
        if platform.is_none() && OS == "linux" && ARCH != "x86_64" {
            platform = Some(format!("linux_{ARCH}").parse()?);
        }
        let machine = MachineSpec {
            name: name.to_owned(),
            gpus: self.gpu.clone(),
            driver: self.driver.clone(),
            cuda: None,
            glibc: self.glibc.clone(),
            python: self.python.clone(),
            platform,
        };
        machine.check()?;
        Ok(machine)
    }

    /// This machine. It has a Python only if the flag names one, since each project on it may have its own.
    pub async fn this_machine(&self, name: &str) -> Result<MachineSpec> {
        let hardware = Hardware::find(&[]).await?;
        let glibc = find_glibc().await?;
        let platform = match (OS, ARCH) {
            ("macos", "aarch64") => "macosx_arm64".to_owned(),
            ("macos", _) => "macosx_x86_64".to_owned(),
            _ if glibc.is_none() => format!("musllinux_{ARCH}"),
            _ => format!("linux_{ARCH}"),
        };
        Ok(MachineSpec {
            name: name.to_owned(),
            gpus: hardware.gpus.iter().copied().collect(),
            driver: hardware.driver,
            cuda: hardware.driver_cuda,
            glibc,
            python: self.python.clone(),
            platform: Some(platform.parse()?),
        })
    }
}
