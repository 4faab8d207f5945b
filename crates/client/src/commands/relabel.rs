//! `wheelyard relabel`

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use tempfile::TempDir;

use model::hash::Sha256;
use wheel::packaging::archive::{Check, Depth};
use wheel::packaging::relabel::{Label, NewVariant, Relabelling, renamed_file};
use wheel::packaging::text::count;
use wheel::packaging::variant::Variant;

use crate::terminal::output::{Output, say};
use crate::wheels::{LIMITS, filename_of, gather, open, read_binaries, unless_interrupted};
use wheel::native::{Summary, variant_of};
use wheel::packaging::variants_json::is_label;

const BUFFER_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Wheels, and folders of them
    #[arg(required = true, value_name = "WHEEL")]
    wheels: Vec<PathBuf>,
    /// What follows the + in the version, such as cu124.torch2.5 [default: the filename's]
    #[arg(long)]
    label: Option<Label>,
    /// Make it this wheel variant, such as cu128, with a variant.json from its binaries. Its version loses its label
    #[arg(long, value_name = "LABEL", value_parser = parse_variant)]
    variant: Option<String>,
    /// Where the new wheels go
    #[arg(long, value_name = "DIR", default_value = "relabelled")]
    out_dir: PathBuf,
}

#[derive(Serialize)]
struct Relabelled {
    from: PathBuf,
    path: PathBuf,
    version: String,
    /// Whether its bytes changed. A wheel that was right already is only copied.
    changed: bool,
}

/// A relabelled wheel in a folder of its own, which goes when this is dropped.
pub struct Copy {
    pub path: PathBuf,
    _folder: TempDir,
}

pub async fn run(
    Args {
        wheels,
        label,
        variant,
        out_dir,
    }: Args,
    out: Output,
) -> Result<()> {
    label.iter().for_each(say_meaning);
    let mut done = Vec::new();
    let mut refused = 0;
    for path in gather(&wheels)?.into_keys() {
        match unless_interrupted(relabel(&path, label.as_ref(), variant.as_deref(), &out_dir))
            .await?
        {
            Ok(relabelled) => done.extend(relabelled),
            Err(error) => {
                say(format!("refused {}: {error:#}", path.display()));
                refused += 1;
            }
        }
    }
    out.result(&done, || {
        done.iter()
            .map(|wheel| wheel.path.display().to_string())
            .collect()
    })?;
    ensure!(
        refused == 0,
        "{} could not be relabelled. The reasons are above.",
        count(refused, "file")
    );
    ensure!(
        !done.is_empty(),
        "There is no wheel there, and only wheels have labels."
    );
    Ok(())
}

/// Writes a wheel with its label to `out_dir`. An sdist is left out, and gives None.
async fn relabel(
    from: &Path,
    label: Option<&Label>,
    variant: Option<&str>,
    out_dir: &Path,
) -> Result<Option<Relabelled>> {
    let variant = match variant {
        Some(variant) => describe_as(from, variant).await?,
        None => None,
    };
    let Some(plan) = plan(from, label, variant)? else {
        say(format!("{} is no wheel, and is left out.", from.display()));
        return Ok(None);
    };
    let path = out_dir.join(plan.filename.as_str());
    let version = plan.filename.version.to_string();
    let relabelled = Relabelled {
        from: from.to_owned(),
        path,
        version,
        changed: plan.changes_bytes(),
    };
    std::fs::create_dir_all(out_dir)
        .with_context(|| format!("Cannot make the folder {}", out_dir.display()))?;
    let copy = write(from, plan, out_dir).await?;
    if !relabelled.path.exists() {
        std::fs::rename(&copy.path, &relabelled.path)?;
    } else if Sha256::of_reader(open(&relabelled.path)?)? != Sha256::of_reader(open(&copy.path)?)? {
        bail!(
            "{} is there already, with other bytes. Remove it, or give another --out-dir.",
            relabelled.path.display()
        );
    }
    Ok(Some(relabelled))
}

/// Makes a relabelled copy in a temporary folder, or gives None if the file may be sent as it is.
pub async fn copy_if_needed(from: &Path, label: Option<&Label>) -> Result<Option<Copy>> {
    let is_needed =
        |plan: &Relabelling| plan.changes_bytes() || !from.ends_with(plan.filename.as_str());
    let Some(plan) = plan(from, label, None)?.filter(is_needed) else {
        return Ok(None);
    };
    write(from, plan, &std::env::temp_dir()).await.map(Some)
}

fn parse_variant(text: &str) -> Result<String, &'static str> {
    let label = text.trim().to_ascii_lowercase();
    if !is_label(&label) {
        return Err("write letters, digits, dots and underscores, such as cu128");
    }
    Ok(label)
}

/// Reads a wheel's binaries, and describes it as the variant `label`. None for an sdist.
async fn describe_as<'a>(path: &Path, label: &'a str) -> Result<Option<NewVariant<'a>>> {
    let filename = filename_of(path)?;
    if !filename.is_wheel() {
        return Ok(None);
    }
    let name = filename.as_str();
    let contents = read_binaries(path, &filename).await?;
    // The new label may say which toolkit built it, where the old name does not.
    let renamed = renamed_file(&filename, "", Some(label))?;
    let named = if filename.variant().accelerator.is_some() {
        &filename
    } else {
        &renamed
    };
    let summary = Summary::new(&contents, named);
    if let Some(claim) = renamed.variant().accelerator {
        let uses = summary.runtimes.describe();
        ensure!(
            summary.fits(&claim),
            "{name} uses {uses}, so it is no variant {label}. Give the label that it was built for."
        );
    }
    let description = variant_of(&summary, label).map_err(|error| anyhow!("{name} {error}"))?;
    Ok(Some(NewVariant { label, description }))
}

fn plan(
    path: &Path,
    label: Option<&Label>,
    variant: Option<NewVariant>,
) -> Result<Option<Relabelling>> {
    let filename = filename_of(path)?;
    let check = Check {
        limits: LIMITS,
        depth: Depth::Index,
        is_wanted: &|| true,
    };
    if !filename.is_wheel() {
        return Ok(None);
    }
    let is_to_be_variant = variant.is_some();
    let plan = Relabelling::plan(open(path)?, &filename, label, variant, check)
        .map_err(|error| anyhow!("{} {error}", filename.as_str()))?;
    if filename.version.is_local() && filename.version != plan.filename.version && !is_to_be_variant
    {
        say(format!(
            "warning: {} has a label already, and loses it.",
            filename.as_str()
        ));
    }
    Ok(Some(plan))
}

/// Says which variant a label stands for, so that a misspelled label shows before installers meet it.
pub fn say_meaning(label: &Label) {
    let variant = Variant::from_label(label.as_str());
    let label = label.as_str();
    if variant.is_empty() {
        say(format!(
            "warning: The label {label} names no accelerator and no torch, so its wheels are in every view."
        ));
    } else {
        say(format!("The label {label} stands for {variant}."));
    }
}

/// Writes in a hidden folder below `parent`, where a drop folder's worker does not look.
async fn write(from: &Path, plan: Relabelling, parent: &Path) -> Result<Copy> {
    let folder = TempDir::with_prefix_in(".relabel-", parent);
    let folder = folder.with_context(|| format!("Cannot write in {}", parent.display()))?;
    let name = filename_of(from)?;
    let path = folder.path().join(plan.filename.as_str());
    let wheel = open(from)?;
    let out = BufWriter::with_capacity(BUFFER_BYTES, File::create(&path)?);
    let written = tokio::task::spawn_blocking(move || plan.write(wheel, out)).await?;
    let has_lost_signature = written.map_err(|error| anyhow!("{} {error}", name.as_str()))?;
    if has_lost_signature {
        say(format!(
            "warning: The signature of {} would be false after this, and is left out.",
            name.as_str()
        ));
    }
    Ok(Copy {
        path,
        _folder: folder,
    })
}
