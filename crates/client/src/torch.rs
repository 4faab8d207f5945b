//! The torch that `inspect` compares wheels with: a wheel on this machine, or those of a server.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};

use model::api::{TorchFindings, TorchReport, TorchRequest, WheelReport};
use model::channel::view::Scope;
use model::release::torch::{Shortfall, TorchVersion, linux_platform};
use wheel::native::{
    Demangler, Summary, Symbols, TORCH, TorchExports, TorchNeeds, vendor_of_torch,
};
use wheel::packaging::filename::Filename;
use wheel::packaging::text::count;

use crate::connection::api::Api;
use crate::wheels::{filename_of, read_binaries, read_metadata};

const MOST_SHOWN_SYMBOLS: usize = 20;
const SERVER_AWAITED_FOR: Duration = Duration::from_secs(30);

/// What `--torch` gives.
#[derive(Clone)]
pub enum Torch {
    Wheel(PathBuf),
    OnServer(TorchVersion),
}

impl FromStr for Torch {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.ends_with(".whl") || text.contains('/') {
            return Ok(Self::Wheel(text.into()));
        }
        text.parse()
            .map(Self::OnServer)
            .map_err(|refusal| anyhow!("{refusal} Or give the path of its wheel."))
    }
}

pub struct TorchWheel {
    filename: Filename,
    exports: TorchExports,
    symbols: Symbols,
}

impl TorchWheel {
    pub async fn read(path: &Path) -> Result<Self> {
        let filename = filename_of(path)?;
        let name = filename.as_str();
        ensure!(
            filename.project.as_str() == TORCH,
            "{name} is no wheel of torch. Give one, or a version, as --torch."
        );
        ensure!(
            linux_platform(&filename).is_some(),
            "{name} is not for Linux, and only Linux's symbols are read."
        );
        let contents = read_binaries(path, &filename).await?;
        let exports = Summary::new(&contents, &filename).torch_exports.ok_or_else(|| {
            anyhow!("{name} lacks torch's libraries, or they cannot be read. Run 'wheelyard inspect' on it to see.")
        })?;
        Ok(Self {
            filename,
            exports,
            symbols: contents.torch_exports,
        })
    }

    /// Adds to a report whether its wheel links against this torch. Where the wheel's symbols are not known, or it is
    /// for another platform, the report is left with no word on torch.
    pub fn check(&self, report: &mut WheelReport) -> Result<()> {
        let is_comparable =
            linux_platform(&report.filename.parse()?) == linux_platform(&self.filename);
        let names = match &report.torch_needs {
            Some(names) if is_comparable => names,
            _ => {
                report.torch = None;
                return Ok(());
            }
        };
        let missing = Demangler::default().sorted(&self.symbols.lacking(names));
        let needs = TorchNeeds::new(&Symbols::named(names), None, report.cxx11_abi);
        let shortfall = (!missing.is_empty())
            .then(|| Shortfall::new(&self.filename, &self.exports, missing.len()));
        let against = Some(self.filename.as_str().to_owned());
        let torch = TorchReport {
            needs: needs.count,
            against,
            missing,
            ..report.torch.take().unwrap_or_default()
        };
        let mismatches = shortfall
            .iter()
            .map(|shortfall| shortfall.mismatch(&needs))
            .collect();
        report.add(TorchFindings {
            torch,
            mismatches,
            notes: Vec::new(),
        });
        Ok(())
    }
}

/// Has a server check a wheel that is on this machine, as if it were published to `channel`.
pub async fn ask_server(
    api: &Api,
    path: &Path,
    report: &WheelReport,
    channel: Scope,
    torch: Option<TorchVersion>,
) -> Result<Option<TorchFindings>> {
    if report.torch.is_none() && torch.is_none() {
        return Ok(None);
    }
    let Some(needs) = report.torch_needs.clone() else {
        return Ok(None);
    };
    let request = TorchRequest {
        channel,
        filename: report.filename.clone(),
        needs,
        vendor: vendor_of_torch(&report.libraries),
        cuda: report.cuda.clone(),
        cxx11_abi: report.cxx11_abi,
        requires: read_metadata(path)
            .ok()
            .and_then(|metadata| metadata.requirement_on(TORCH)),
        torch,
    };
    api.post("check-torch", &request).await.map(Some)
}

/// Waits a short time for the server. This is for a question that only adds to a command's result.
pub async fn if_answered_soon<T>(question: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(SERVER_AWAITED_FOR, question).await;
    answer.unwrap_or_else(|_| {
        bail!("It gave no answer in time. With --torch VERSION, the command waits.")
    })
}

pub fn describe(report: &TorchReport) -> Vec<String> {
    let TorchReport {
        needs,
        against,
        missing,
        links,
        fails,
    } = report;
    let needs = count(*needs, "torch symbol");
    let mut lines = vec![match against {
        Some(torch) if missing.is_empty() => {
            format!("It needs {needs}, and links against {torch}.")
        }
        Some(torch) => format!("It needs {needs}, and {torch} lacks {}:", missing.len()),
        None if links.is_empty() && fails.is_empty() => {
            format!("It needs {needs}. --torch checks them against a torch.")
        }
        None => format!("It needs {needs}."),
    }];
    lines.extend(
        missing
            .iter()
            .take(MOST_SHOWN_SYMBOLS)
            .map(|name| format!("  {name}")),
    );
    if missing.len() > MOST_SHOWN_SYMBOLS {
        lines.push(format!(
            "  and {} more. --json lists them all.",
            missing.len() - MOST_SHOWN_SYMBOLS
        ));
    }
    lines.extend(describe_versions(&links.join(", "), &fails.join(", ")));
    lines
}

/// Says which of the server's torch versions a wheel links against, if any were compared.
fn describe_versions(links: &str, fails: &str) -> Option<String> {
    match (links, fails) {
        ("", "") => None,
        (_, "") => Some(format!(
            "Of the server's torch versions, it links against {links}."
        )),
        ("", _) => Some(format!(
            "It links against none of the server's torch versions: {fails}."
        )),
        _ => Some(format!(
            "Of the server's torch versions, it links against {links}, and not {fails}."
        )),
    }
}
