//! `wheelyard init`

mod answers;
mod files;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use model::channel::setup::Setup;

use self::answers::{Company, Flags};
use crate::terminal::output::{Output, say};

const SETUP: &str = "setup.toml";
const SETTINGS: &str = "wheelyard.toml";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: Flags,
    /// The folder to write the two files to
    #[arg(long, value_name = "DIR", default_value = ".")]
    dir: PathBuf,
}

pub async fn run(Args { flags, dir }: Args, out: Output) -> Result<()> {
    let setup_path = dir.join(SETUP);
    let settings_path = dir.join(SETTINGS);
    for path in [&setup_path, &settings_path] {
        ensure!(
            path.symlink_metadata().is_err(),
            "{} exists already, and nothing was written. Move it away, or give another --dir.",
            path.display()
        );
    }
    let company = Company::from_answers(flags)?;
    let setup = files::setup(&company);
    Setup::parse(&setup)?;
    write_new(&setup_path, &setup)?;
    write_new(&settings_path, &files::settings(&company))?;

    say(format!(
        "Wrote {SETUP} and {SETTINGS} in {}. There, run:",
        std::path::absolute(&dir)?.display()
    ));
    say("");
    say(format!("  wheelyard serve --config {SETTINGS}"));
    say(format!(
        "  wheelyard apply {SETUP}    # in another terminal"
    ));
    say(format!("  {}", files::TOKEN_FOR_INSTALLS));
    if company.pytorch.is_none() && !company.gpus.is_empty() {
        say(
            "warning: Without PyTorch's index, every view gets PyPI's torch, which on Linux is for one CUDA. The views cpu and rocm do too.",
        );
    }
    out.result(
        &json!({ "setup": setup_path, "settings": settings_path }),
        Vec::new,
    )
}

fn write_new(path: &Path, text: &str) -> Result<()> {
    let write = || {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        std::fs::File::create_new(path)?.write_all(text.as_bytes())
    };
    write().with_context(|| format!("Cannot write {}. Give another --dir", path.display()))
}
