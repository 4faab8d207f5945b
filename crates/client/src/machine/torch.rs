//! The torch that a Python on this machine has.

use std::ffi::OsStr;

use anyhow::{Result, bail};

use wheel::native::{Arch, Gpu, Kernels};
use wheel::packaging::variant::{Target, Variant};

use super::program::ask;

/// A script that prints torch's versions, and the targets that it was compiled for.
/// It takes the working folder off the path, since that may be torch's source.
const ASK_TORCH: &str = "\
import importlib.util, sys
sys.path = [folder for folder in sys.path if folder]
if importlib.util.find_spec('torch'):
    import torch
    version = getattr(torch, 'version', None)
    targets = getattr(getattr(torch, '_C', None), '_cuda_getArchFlags', str)() or ''
    print('torch', torch.__version__, getattr(version, 'cuda', None), getattr(version, 'hip', None), *targets.split())
";

pub struct InstalledTorch {
    pub version: String,
    pub view: Variant,
    /// The code that it has. Empty where it does not say.
    kernels: Kernels,
}

impl InstalledTorch {
    /// Why it does not run on a GPU, if it is known not to.
    pub fn objection(&self, gpu: Gpu) -> Option<String> {
        let accelerator = self.view.accelerator.as_ref()?;
        let kernels = &self.kernels;
        let is_lacking = *kernels != Kernels::default() && !kernels.may_run_on(gpu, accelerator);
        is_lacking.then(|| format!("it has no code for {gpu}, only for {kernels}"))
    }
}

/// The torch that a Python has, if it has one. Without `python`, it asks the one on the path, if there is any.
pub async fn find_torch(python: Option<&OsStr>) -> Result<Option<InstalledTorch>> {
    let program = python.unwrap_or("python3".as_ref());
    let name = program.display();
    let answer = match ask(program, &["-c", ASK_TORCH]).await? {
        Some(answer) if answer.has_worked() => answer,
        Some(_) => bail!("{name} fails to import its torch. Mend that, or give another --python."),
        None if python.is_none() => return Ok(None),
        None => bail!("There is no program {name}. Give --python the path of a Python."),
    };
    let line = answer
        .printed
        .lines()
        .rfind(|line| line.starts_with("torch "));
    let words: Vec<&str> = line.unwrap_or_default().split(' ').collect();
    let [_, version, cuda, hip, targets @ ..] = &words[..] else {
        return Ok(None);
    };
    Ok(Some(InstalledTorch {
        version: (*version).to_owned(),
        view: view_of_torch(version, cuda, hip),
        kernels: kernels_of(targets),
    }))
}

/// The code that torch's words for its targets stand for: `sm_90`, `compute_90` for PTX, or `gfx942`.
fn kernels_of(targets: &[&str]) -> Kernels {
    let mut kernels = Kernels::default();
    for target in targets {
        match target.split_once('_') {
            Some(("sm", arch)) => kernels.cubins.extend(Arch::try_from(arch.to_owned())),
            Some(("compute", arch)) => kernels.ptx.extend(Arch::try_from(arch.to_owned())),
            _ => kernels
                .gfx
                .extend(target.split(':').next().map(str::to_owned)),
        }
    }
    kernels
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
