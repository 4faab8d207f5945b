//! What this machine has: GPUs, a driver and torch.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use wheel::native::{Dotted, Gpu, Gpus, TABLE};
use wheel::packaging::text::quote;
use wheel::packaging::variant::{Target, Variant};

/// Importing torch from a network disk is slow.
const ANSWER_WITHIN: Duration = Duration::from_secs(120);
const LONGEST_ANSWER: u64 = 1 << 20;
/// A script that prints torch's versions. It takes the working folder off the path, since that may be torch's source.
const ASK_TORCH: &str = "\
import importlib.util, sys
sys.path = [folder for folder in sys.path if folder]
if importlib.util.find_spec('torch'):
    import torch
    version = getattr(torch, 'version', None)
    print('torch', torch.__version__, getattr(version, 'cuda', None), getattr(version, 'hip', None))
";

#[derive(Default)]
pub struct Hardware {
    pub gpus: Gpus,
    /// The newest CUDA that NVIDIA's driver knows. It has only a major where nothing says more.
    pub driver_cuda: Option<Dotted>,
    /// What was found, in sentences.
    pub findings: Vec<String>,
}

enum Answer {
    NoSuchProgram,
    Failed,
    Printed(String),
}

/// Runs a program, and collects what it prints.
async fn ask(program: impl AsRef<OsStr>, arguments: &[&str]) -> Result<Answer> {
    let name = program.as_ref().display().to_string();
    let mut command = Command::new(program);
    command
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true);
    let mut child = match command.spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Answer::NoSuchProgram),
        child => child.with_context(|| format!("Cannot run {name}"))?,
    };
    let answer = async {
        let mut printed = Vec::new();
        child
            .stdout
            .take()
            .context("no output")?
            .take(LONGEST_ANSWER)
            .read_to_end(&mut printed)
            .await?;
        let has_worked = child.wait().await?.success();
        Ok(if has_worked {
            Answer::Printed(String::from_utf8_lossy(&printed).into())
        } else {
            Answer::Failed
        })
    };
    let answer = tokio::time::timeout(ANSWER_WITHIN, answer).await;
    answer.with_context(|| format!("{name} does not answer. Run it yourself to see why"))?
}

impl Hardware {
    pub async fn find() -> Result<Self> {
        let mut hardware = Self::default();
        hardware.ask_nvidia().await?;
        if hardware.gpus.is_empty() {
            hardware.ask_amd().await?;
        }
        Ok(hardware)
    }

    async fn ask_nvidia(&mut self) -> Result<()> {
        let query = [
            "--query-gpu=name,compute_cap,driver_version",
            "--format=csv,noheader",
        ];
        let overview = ask("nvidia-smi", &[]).await?;
        let rows = match (ask("nvidia-smi", &query).await?, &overview) {
            (Answer::Printed(rows), _) => rows,
            (_, Answer::Printed(_)) => {
                bail!(
                    "This nvidia-smi is too old to name a GPU's capability. Write the view yourself: CHANNEL/cu118/+t4."
                )
            }
            (Answer::Failed, _) => {
                self.findings
                    .push("nvidia-smi fails, so no NVIDIA GPU can be used.".to_owned());
                return Ok(());
            }
            (Answer::NoSuchProgram, _) => return Ok(()),
        };
        for row in rows.lines().filter(|row| !row.trim().is_empty()) {
            self.add_nvidia_row(row)?;
        }
        if let Answer::Printed(overview) = overview
            && let Some(cuda) = stated_cuda(&overview)
        {
            self.driver_cuda = Some(cuda);
        }
        if let Some(cuda) = &self.driver_cuda {
            self.findings.push(format!("The driver knows CUDA {cuda}."));
        }
        Ok(())
    }

    fn add_nvidia_row(&mut self, row: &str) -> Result<()> {
        let Some((name, gpu, driver)) = read_nvidia_row(row) else {
            bail!(
                "nvidia-smi answered {}, which names no GPU. Run it yourself to see why.",
                quote(row)
            );
        };
        if !self.gpus.contains(&gpu) {
            self.gpus.add(gpu)?;
            self.findings.push(format!(
                "This machine has {name} ({gpu}), with the driver {driver}."
            ));
        }
        self.driver_cuda = driver
            .parse()
            .ok()
            .map(|driver| Dotted(vec![TABLE.cuda_of_driver(&driver).unwrap_or(0)]));
        Ok(())
    }

    async fn ask_amd(&mut self) -> Result<()> {
        let Answer::Printed(agents) = ask("rocm_agent_enumerator", &[]).await? else {
            return Ok(());
        };
        // The processor is listed too, as gfx000, which is no GPU's name.
        for gpu in agents
            .lines()
            .filter_map(|agent| agent.trim().split(':').next()?.parse::<Gpu>().ok())
        {
            if !self.gpus.contains(&gpu) {
                self.gpus.add(gpu)?;
                self.findings
                    .push(format!("This machine has an AMD GPU, {gpu}."));
            }
        }
        Ok(())
    }
}

/// The CUDA version in the heading of nvidia-smi's overview.
fn stated_cuda(overview: &str) -> Option<Dotted> {
    let (_, rest) = overview.split_once("CUDA Version:")?;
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

/// The version of the torch that a Python has, and its view. Without `python`, it is the one on the path, if any.
pub async fn find_torch(python: Option<&OsStr>) -> Result<Option<(String, Variant)>> {
    let program = python.unwrap_or("python3".as_ref());
    let printed = match ask(program, &["-c", ASK_TORCH]).await? {
        Answer::Printed(printed) => printed,
        Answer::NoSuchProgram if python.is_none() => return Ok(None),
        Answer::NoSuchProgram => {
            bail!(
                "There is no program {}. Give --python the path of a Python.",
                program.display()
            )
        }
        Answer::Failed => {
            bail!(
                "{} fails to import its torch. Mend that, or give another --python.",
                program.display()
            )
        }
    };
    let Some(line) = printed.lines().rfind(|line| line.starts_with("torch ")) else {
        return Ok(None);
    };
    let [_, version, cuda, hip] = line.split(' ').collect::<Vec<_>>()[..] else {
        return Ok(None);
    };
    Ok(Some((
        version.to_owned(),
        view_of_torch(version, cuda, hip),
    )))
}

fn major_and_minor(version: &str) -> String {
    let parts: Vec<&str> = version.split(['.', '+', '-']).take(2).collect();
    parts.join(".")
}

/// The view for a torch, from its own version and those of its CUDA and HIP, which may be the word `None`.
fn view_of_torch(version: &str, cuda: &str, hip: &str) -> Variant {
    let labelled = version
        .split_once('+')
        .and_then(|(_, label)| Variant::from_label(label).view().accelerator);
    let accelerator = Target::from_word(&format!("cu{}", major_and_minor(cuda).replace('.', "")))
        .or(labelled)
        .or(Target::from_word(&format!("rocm{}", major_and_minor(hip))))
        .or(Target::from_word("cpu"));
    let framework = Target::from_word(&format!("torch{}", major_and_minor(version)));
    Variant {
        accelerator,
        framework,
    }
}
