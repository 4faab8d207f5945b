//! `wheelyard inspect`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use model::api::{InspectRequest, WheelReport};
use model::channel::MAIN;
use model::channel::view::Scope;
use model::release::selector::Selector;
use model::release::torch::TorchVersion;
use wheel::native::{Gpu, Gpus, Kernels, Verdict};
use wheel::packaging::text::count;
use wheel::packaging::variant::Variant;

use crate::connection::api::Server;
use crate::gpus::GpuFlags;
use crate::terminal::output::{Output, say, table};
use crate::torch;
use crate::torch::{Torch, TorchWheel, ask_server, if_answered_soon};
use crate::wheels::{filename_of, gather, read_binaries};

const MOST_SHOWN_LIBRARIES: usize = 12;
const TORCH_UNKNOWN: &str = "Whether it links against that torch is unknown. That needs two wheels for the same Linux platform, which can be read whole.";

#[derive(clap::Args)]
pub struct Args {
    /// Wheels or folders here, which need no server, or wheels that a channel lists
    #[arg(required = true, value_name = "PATH|FILENAME|PROJECT==VERSION")]
    wheels: Vec<String>,
    /// The channel or view that lists them. A wheel here is judged as if it were published there
    #[arg(long, value_name = "CHANNEL[@WHEN][/VIEW]", default_value = MAIN)]
    channel: Scope,
    #[command(flatten)]
    gate: GpuFlags,
    /// Fail unless this torch has every symbol that the wheels need: its wheel, or a version that the server holds
    #[arg(long, value_name = "WHEEL|VERSION")]
    torch: Option<Torch>,
    #[command(flatten)]
    server: Server,
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let Args {
        wheels,
        channel,
        gate,
        torch,
        server,
    } = args;
    let gpus = Gpus::of(gate.gpus.iter().chain(channel.gpus.iter()).copied())?;
    let (files, names) = sort_arguments(wheels)?;
    let mut inspection = Inspection {
        server,
        channel,
        gpus,
        torch_wheel: None,
        torch_version: None,
    };
    match &torch {
        Some(Torch::Wheel(path)) => inspection.torch_wheel = Some(TorchWheel::read(path).await?),
        Some(Torch::OnServer(version)) => inspection.torch_version = Some(version.clone()),
        None => {}
    }
    let mut reports = inspection.of_files(files).await?;
    if !names.is_empty() {
        reports.extend(inspection.of_listed(&names).await?);
    }
    ensure!(
        !reports.is_empty(),
        "There is no wheel there. Build one first, with 'python -m build' or 'uv build'."
    );
    for report in &mut reports {
        inspection.finish(report)?;
    }
    out.result(&reports, || {
        let descriptions: Vec<_> = reports.iter().map(describe).collect();
        descriptions.join(&String::new())
    })?;
    let failed = reports
        .iter()
        .filter(|report| inspection.fails(report, gate.strict))
        .count();
    if failed > 0 {
        bail!(
            "{} did not pass. The reasons are above.",
            count(failed, "wheel")
        );
    }
    Ok(())
}

/// What each wheel is judged against.
struct Inspection {
    server: Server,
    channel: Scope,
    gpus: Gpus,
    torch_wheel: Option<TorchWheel>,
    torch_version: Option<TorchVersion>,
}

impl Inspection {
    /// Reads wheels on this machine, and has a server compare them with its torch wheels.
    async fn of_files(&self, files: BTreeMap<PathBuf, Variant>) -> Result<Vec<WheelReport>> {
        let needs_server = self.torch_version.is_some();
        let mut api = match self.server.connect() {
            Ok(api) => Some(api),
            Err(error) if needs_server => {
                return Err(error.context("--torch with a version needs a server"));
            }
            Err(_) => None,
        };
        let mut reports = Vec::new();
        for (path, folders) in files {
            let scope = Scope::new(self.channel.channel.clone(), folders.or(&self.channel.view));
            let Some(mut report) = inspect_here(&path, &scope, &self.gpus).await? else {
                continue;
            };
            if self.torch_wheel.is_none()
                && let Some(asked) = &api
            {
                let question = ask_server(asked, &path, &report, scope, self.torch_version.clone());
                let answer = if needs_server {
                    Ok(question.await?)
                } else {
                    if_answered_soon(question).await
                };
                match answer {
                    Ok(Some(findings)) => report.add(findings),
                    Ok(None) => {}
                    Err(error) => {
                        say(format!(
                            "warning: The server's torch wheels were not compared. {error:#}"
                        ));
                        api = None;
                    }
                }
            }
            reports.push(report);
        }
        Ok(reports)
    }

    /// Asks the server about wheels that the channel lists. There is at least one name.
    async fn of_listed(&self, names: &[String]) -> Result<Vec<WheelReport>> {
        let select = names
            .iter()
            .map(|name| name.parse())
            .collect::<Result<Vec<Selector>, _>>()?;
        let api = self
            .server
            .connect()
            .map_err(|error| error.context(format!("There is no file {} here", names[0])))?;
        let request = InspectRequest {
            channel: self.channel.clone(),
            select,
            gpus: self.gpus.to_vec(),
            torch: self.torch_version.clone(),
            with_torch_needs: self.torch_wheel.is_some(),
        };
        api.post("inspect", &request).await
    }

    /// Checks the report against a torch wheel on this machine, and makes it ready to be shown.
    fn finish(&self, report: &mut WheelReport) -> Result<()> {
        if let Some(torch_wheel) = &self.torch_wheel {
            torch_wheel.check(report)?;
        }
        report.torch_needs = None;
        if self.is_torch_unknown(report) {
            report.notes.push(TORCH_UNKNOWN.to_owned());
        }
        Ok(())
    }

    /// Whether `--torch` got no answer for a wheel that may need torch.
    fn is_torch_unknown(&self, report: &WheelReport) -> bool {
        let is_asked = self.torch_wheel.is_some() || self.torch_version.is_some();
        let may_need_torch = !report.libraries.is_empty() || !report.notes.is_empty();
        is_asked && may_need_torch && report.torch.is_none()
    }

    fn fails(&self, report: &WheelReport, strict: bool) -> bool {
        let fails_on =
            |verdict: &Verdict| *verdict == Verdict::No || (strict && *verdict != Verdict::Yes);
        !report.mismatches.is_empty()
            || report.gpus.values().any(fails_on)
            || (strict && self.is_torch_unknown(report))
    }
}

/// The files on this machine, and the names that are for a server. A project's name may also be that of its source
/// folder, so a folder counts only if it holds packages.
fn sort_arguments(arguments: Vec<String>) -> Result<(BTreeMap<PathBuf, Variant>, Vec<String>)> {
    let mut files = BTreeMap::new();
    let mut names = Vec::new();
    for text in arguments {
        match gather(&[PathBuf::from(&text)]) {
            Ok(found) => files.extend(found),
            Err(error) if text.contains('/') => return Err(error),
            Err(_) => names.push(text),
        }
    }
    Ok((files, names))
}

/// Reads a wheel on this machine. An sdist is left out, and gives None.
async fn inspect_here(path: &Path, scope: &Scope, gpus: &[Gpu]) -> Result<Option<WheelReport>> {
    let filename = filename_of(path)?;
    if !filename.is_wheel() {
        say(format!(
            "{} is no wheel, and is left out.",
            filename.as_str()
        ));
        return Ok(None);
    }
    let placement = scope.place(&filename)?;
    Ok(Some(WheelReport::new(
        &filename,
        &placement,
        read_binaries(path, &filename).await?,
        gpus,
    )))
}

fn describe(report: &WheelReport) -> Vec<String> {
    let verdicts = report.verdicts.iter().map(|found| {
        vec![
            found.gpu.to_string(),
            found.judgement.verdict.to_string(),
            found.judgement.reason.clone(),
        ]
    });
    let mut lines = table(verdicts);
    lines.extend(
        report
            .mismatches
            .iter()
            .map(|mismatch| format!("MISMATCH ({}): {}", mismatch.kind, mismatch.message)),
    );
    lines.extend(report.torch.iter().flat_map(torch::describe));
    lines.extend(report.notes.iter().map(|note| format!("Note: {note}")));
    lines.push(facts(report));
    let with_kernels: Vec<_> = report
        .libraries
        .iter()
        .filter(|library| library.kernels != Kernels::default())
        .collect();
    let rows = with_kernels
        .iter()
        .map(|library| vec![library.path.clone(), library.kernels.to_string()]);
    lines.extend(table(rows.take(MOST_SHOWN_LIBRARIES)));
    if with_kernels.len() > MOST_SHOWN_LIBRARIES {
        lines.push(format!(
            "{} more have kernels. --json lists them all.",
            with_kernels.len() - MOST_SHOWN_LIBRARIES
        ));
    }
    let heading = report
        .placement
        .iter()
        .chain([&report.filename])
        .cloned()
        .collect::<Vec<_>>()
        .join("/");
    [heading]
        .into_iter()
        .chain(lines.into_iter().map(|line| format!("  {line}")))
        .collect()
}

fn facts(report: &WheelReport) -> String {
    let machines = report
        .machines
        .iter()
        .cloned()
        .collect::<Vec<_>>()
        .join(" and ");
    let mut facts = vec![match report.libraries.len() {
        0 => "No binaries".to_owned(),
        1 => format!("1 binary, for {machines}"),
        number => format!("{number} binaries, for {machines}"),
    }];
    if let Some(glibc) = &report.glibc {
        facts.push(format!("glibc {glibc}"));
    }
    if !report.runtimes.is_empty() {
        facts.push(report.runtimes.clone());
    }
    match report.cxx11_abi {
        Some(true) => facts.push("torch's C++11 ABI".to_owned()),
        Some(false) => facts.push("torch's old C++ ABI".to_owned()),
        None => {}
    }
    format!("{}.", facts.join(", "))
}
