//! The GPUs that programs on this machine may use, and NVIDIA's driver.

use std::cmp::Reverse;

use anyhow::{Context, Result, bail};

use wheel::native::{Dotted, Gpu, Gpus, TABLE, Vendor};
use wheel::packaging::text::{ascii_line, quote};

use super::program::{Answer, ask};

/// nvidia-smi exits with this if a card's infoROM is corrupt. The card works, and the answer is whole.
const CORRUPT_INFOROM: i32 = 14;
const NAME_THEM: &str = "Mend that, or name the GPUs with --gpu";

#[derive(Default)]
pub struct Hardware {
    pub gpus: Gpus,
    /// The version of NVIDIA's driver.
    pub driver: Option<Dotted>,
    /// The newest CUDA that NVIDIA's driver knows. It has only a major where nothing says more.
    pub driver_cuda: Option<Dotted>,
    /// What was found, in sentences.
    pub findings: Vec<String>,
}

/// One GPU of this machine.
#[derive(Clone)]
struct Device {
    gpu: Gpu,
    /// As `NVIDIA H100 (sm90), with the driver 570.86`.
    description: String,
    uuid: String,
}

impl Hardware {
    /// Finds the GPUs that are visible. If some are `named`, it takes those, and only looks for their driver.
    pub async fn find(named: &[Gpu]) -> Result<Self> {
        let mut hardware = Self::default();
        if !named.is_empty() {
            if named.iter().any(|gpu| gpu.vendor() == Vendor::Nvidia) {
                // The GPUs may be those of another machine.
                let _ = hardware.ask_nvidia().await;
            }
            hardware.gpus = Gpus::of(named.iter().copied())?;
            return Ok(hardware);
        }
        let nvidia = hardware.ask_nvidia().await;
        let devices = match nvidia {
            Ok(devices) if !devices.is_empty() => hardware.visible_to_cuda(devices),
            nvidia => match hardware.ask_amd().await? {
                amd if amd.is_empty() => nvidia?,
                amd => amd,
            },
        };
        for device in devices {
            if !hardware.gpus.contains(&device.gpu) {
                hardware.gpus.add(device.gpu)?;
                hardware
                    .findings
                    .push(format!("This machine has {}.", device.description));
            }
        }
        Ok(hardware)
    }

    /// NVIDIA's GPUs, in the order of their bus. It notes what their driver knows.
    async fn ask_nvidia(&mut self) -> Result<Vec<Device>> {
        let Some(overview) = ask("nvidia-smi", &[]).await? else {
            return Ok(Vec::new());
        };
        if !is_whole(&overview) {
            let said = overview
                .printed
                .lines()
                .next()
                .map(|line| format!(" ({})", ascii_line(line.trim())));
            bail!(
                "nvidia-smi fails{}, so this machine's GPUs are unknown. {NAME_THEM}.",
                said.unwrap_or_default()
            );
        }
        let rows = query_nvidia("name,compute_cap,driver_version").await?;
        let rows = rows.context(
            "This nvidia-smi is too old to name a GPU's capability. Name the GPUs with --gpu",
        )?;
        let uuids = query_nvidia("uuid").await?.unwrap_or_default();
        let mut devices = Vec::new();
        for (at, row) in rows.iter().enumerate() {
            let Some((name, gpu, driver)) = read_nvidia_row(row) else {
                bail!(
                    "nvidia-smi answered {}, which names no GPU. {NAME_THEM}.",
                    quote(row)
                );
            };
            let of_driver = |driver| Dotted(vec![TABLE.cuda_of_driver(&driver).unwrap_or(0)]);
            self.driver = driver.parse().ok();
            self.driver_cuda =
                stated_cuda(&overview.printed).or(self.driver.clone().map(of_driver));
            devices.push(Device {
                gpu,
                description: format!("{name} ({gpu}), with the driver {driver}"),
                uuid: uuids.get(at).cloned().unwrap_or_default(),
            });
        }
        if let Some(cuda) = &self.driver_cuda {
            self.findings.push(format!("The driver knows CUDA {cuda}."));
        }
        Ok(devices)
    }

    /// Those of NVIDIA's GPUs that `CUDA_VISIBLE_DEVICES` leaves.
    fn visible_to_cuda(&mut self, mut devices: Vec<Device>) -> Vec<Device> {
        // CUDA numbers the fastest first, which is the newest as a rule.
        if !std::env::var("CUDA_DEVICE_ORDER").is_ok_and(|order| order == "PCI_BUS_ID") {
            devices.sort_by_key(|device| Reverse(device.gpu));
        }
        self.visible_by("CUDA_VISIBLE_DEVICES", devices)
    }

    /// The AMD GPUs that ROCm's variables leave.
    async fn ask_amd(&mut self) -> Result<Vec<Device>> {
        let Some(agents) = ask("rocm_agent_enumerator", &[]).await? else {
            return Ok(Vec::new());
        };
        if !agents.has_worked() {
            bail!("rocm_agent_enumerator fails, so this machine's GPUs are unknown. {NAME_THEM}.");
        }
        // The processor is listed too, as gfx000, which is no GPU's name.
        let gpus = agents
            .printed
            .lines()
            .filter_map(|agent| agent.trim().split(':').next()?.parse::<Gpu>().ok());
        let device = |gpu| Device {
            gpu,
            description: format!("an AMD GPU, {gpu}"),
            uuid: String::new(),
        };
        let mut devices = self.visible_by("ROCR_VISIBLE_DEVICES", gpus.map(device).collect());
        let of_hip = if std::env::var_os("HIP_VISIBLE_DEVICES").is_some() {
            "HIP_VISIBLE_DEVICES"
        } else {
            "CUDA_VISIBLE_DEVICES"
        };
        devices = self.visible_by(of_hip, devices);
        if !devices.iter().all(|device| device.gpu.is_integrated()) {
            for device in devices.extract_if(.., |device| device.gpu.is_integrated()) {
                self.findings.push(format!(
                    "The processor's own graphics, {}, are left aside.",
                    device.gpu
                ));
            }
        }
        Ok(devices)
    }

    /// The devices that a variable lists, by number or by the start of their UUID. All of them if it is not set.
    fn visible_by(&mut self, variable: &str, devices: Vec<Device>) -> Vec<Device> {
        let Ok(list) = std::env::var(variable) else {
            return devices;
        };
        // Which GPU these are cannot be told from what was asked.
        let has_unknown_ids = list.contains("MIG-")
            || (list.contains("GPU-") && devices.iter().any(|device| device.uuid.is_empty()));
        if has_unknown_ids {
            return devices;
        }
        let find = |id: &str| match id.parse::<usize>() {
            Ok(number) => devices.get(number),
            Err(_) => devices
                .iter()
                .find(|device| id.starts_with("GPU-") && device.uuid.starts_with(id)),
        };
        // The runtimes stop at the first id that they do not know.
        let visible: Vec<Device> = list
            .split(',')
            .map_while(|id| find(id.trim()))
            .cloned()
            .collect();
        if visible.len() < devices.len() {
            self.findings.push(format!(
                "{variable} leaves {} of {} GPUs.",
                visible.len(),
                devices.len()
            ));
        }
        visible
    }
}

fn is_whole(answer: &Answer) -> bool {
    answer.has_worked() || answer.code == Some(CORRUPT_INFOROM)
}

/// A row with these fields for each GPU. None if nvidia-smi does not know one of them.
async fn query_nvidia(fields: &str) -> Result<Option<Vec<String>>> {
    let query = format!("--query-gpu={fields}");
    let answer = ask("nvidia-smi", &[&query, "--format=csv,noheader"]).await?;
    Ok(answer.filter(is_whole).map(|answer| {
        let lines = answer.printed.lines().map(str::trim);
        let rows = lines.filter(|line| !line.is_empty() && !line.starts_with("WARNING"));
        rows.map(str::to_owned).collect()
    }))
}

/// The CUDA version in the heading of nvidia-smi's overview. From driver 610 on it has the second name.
fn stated_cuda(overview: &str) -> Option<Dotted> {
    let labels = ["CUDA Version:", "CUDA UMD Version:"];
    let (_, rest) = labels.iter().find_map(|label| overview.split_once(label))?;
    rest.split_whitespace().next()?.parse().ok()
}

/// The name, GPU and driver version in a row such as `NVIDIA H100 80GB HBM3, 9.0, 570.86.15`.
fn read_nvidia_row(row: &str) -> Option<(&str, Gpu, &str)> {
    let mut fields = row.rsplitn(3, ',').map(str::trim);
    let driver = fields.next()?;
    let capability = fields.next()?;
    let name = fields.next()?;
    let gpu = format!("sm{}", capability.replace('.', "")).parse().ok()?;
    Some((name, gpu, driver))
}
