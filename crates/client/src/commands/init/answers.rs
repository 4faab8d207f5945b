//! What `init` must know of a company, from flags or from questions on a terminal.

use std::io::{IsTerminal, Write};

use anyhow::{Context, Result, anyhow, bail, ensure};
use url::Url;

use model::upstream::{Upstream, without_tokens};
use wheel::native::{Gpu, Gpus};
use wheel::packaging::name::ProjectName;
use wheel::packaging::text::quote;

use crate::terminal::output::say;

/// The answer of a company that has no such thing.
const NONE: &str = "none";

#[derive(clap::Args)]
pub struct Flags {
    /// What the names of your own packages begin with, as acme for acme-kernels
    #[arg(long, value_name = "NAME")]
    prefix: Option<String>,
    /// Your GPUs, such as h100,mi300x, or none
    #[arg(long, value_name = "NAME,...")]
    gpu: Option<String>,
    /// PyPI's simple index, or your mirror of it
    #[arg(long, value_name = "URL")]
    pypi: Option<String>,
    /// PyTorch's wheel index, which ends in /whl, or none
    #[arg(long, value_name = "URL")]
    pytorch: Option<String>,
    /// The malware feed: the address or the path of OSV's PyPI/all.zip, or none
    #[arg(long, value_name = "URL|FILE")]
    advisories: Option<String>,
    /// Also check lock files for Macs with Apple silicon
    #[arg(long)]
    mac: bool,
    /// Let this GitHub organization's jobs publish nightlies with no secret. It is its number, since names can change hands
    #[arg(long, value_name = "OWNER_ID")]
    github: Option<u64>,
}

pub struct Company {
    pub prefix: ProjectName,
    pub gpus: Vec<Gpu>,
    pub pypi: String,
    pub pytorch: Option<String>,
    pub advisories: Option<String>,
    pub has_macs: bool,
    pub github_owner_id: Option<u64>,
}

impl Company {
    pub fn from_answers(flags: Flags) -> Result<Self> {
        Ok(Self {
            prefix: answer(
                flags.prefix,
                "--prefix",
                "What do your packages' names begin with (acme for acme-kernels)?",
                read_prefix,
            )?,
            gpus: answer(
                flags.gpu,
                "--gpu",
                "Which GPUs do you have (such as h100,mi300x, or none)?",
                read_gpus,
            )?,
            pypi: answer(
                flags.pypi,
                "--pypi",
                "What is the URL of PyPI's simple index, or of your mirror?",
                read_index,
            )?,
            pytorch: answer(
                flags.pytorch,
                "--pytorch",
                "What is the URL of PyTorch's index (it ends in /whl, or none)?",
                read_pytorch,
            )?,
            advisories: answer(
                flags.advisories,
                "--advisories",
                "What is the URL of the malware feed, OSV's PyPI/all.zip (or none)?",
                read_feed,
            )?,
            has_macs: flags.mac,
            github_owner_id: flags.github,
        })
    }
}

/// Reads a flag's value. Without one, it asks until it gets an answer that it can read.
fn answer<T>(
    given: Option<String>,
    flag: &str,
    question: &str,
    read: fn(&str) -> Result<T>,
) -> Result<T> {
    if let Some(text) = given {
        return read(text.trim()).with_context(|| format!("In {flag}"));
    }
    ensure!(
        std::io::stdin().is_terminal(),
        "{question} Answer that with {flag}, or run this on a terminal."
    );
    loop {
        let _ = write!(std::io::stderr(), "{question} ");
        let mut line = String::new();
        ensure!(
            std::io::stdin().read_line(&mut line)? > 0,
            "Nothing was written."
        );
        match read(line.trim()) {
            Ok(value) => return Ok(value),
            Err(error) => say(error.to_string()),
        }
    }
}

fn read_prefix(text: &str) -> Result<ProjectName> {
    let name = text.trim_end_matches(['*', '-', '_', '.']);
    name.parse().map_err(|_| {
        anyhow!(
            "{} cannot begin a package's name. Give one word, such as acme.",
            quote(text)
        )
    })
}

fn read_gpus(text: &str) -> Result<Vec<Gpu>> {
    if text.eq_ignore_ascii_case(NONE) {
        return Ok(Vec::new());
    }
    let mut gpus = Gpus::default();
    gpus.add_list(text)?;
    Ok(gpus.iter().copied().collect())
}

/// An index's URL without its last slash. No message quotes it, since it may hold a password.
fn read_index(text: &str) -> Result<String> {
    let upstream: Upstream = text.parse()?;
    let is_plain = upstream.globs().is_empty() && !upstream.is_own && !upstream.is_by_accelerator();
    ensure!(
        is_plain && !text.contains(char::is_whitespace),
        "Give the index's URL alone."
    );
    if upstream.is_exclusive() && !upstream.has_secrets() {
        bail!(
            "That URL holds a secret, and these files are meant for git. Write ${{WHEELYARD_SECRET_NAME}} as its password, and set that variable for the server."
        );
    }
    Ok(text.trim_end_matches('/').to_owned())
}

fn read_pytorch(text: &str) -> Result<Option<String>> {
    if text.eq_ignore_ascii_case(NONE) {
        return Ok(None);
    }
    let url = read_index(text)?;
    let last = url.rsplit('/').next().unwrap_or_default();
    ensure!(
        wheel::packaging::variant::Variant::of_folders(format!("{last}/file").as_ref())
            .accelerator
            .is_none(),
        "That is the folder of one accelerator. Leave out /{last}."
    );
    Ok(Some(url))
}

fn read_feed(text: &str) -> Result<Option<String>> {
    if text.eq_ignore_ascii_case(NONE) {
        return Ok(None);
    }
    if !text.contains("://") {
        let path = std::path::absolute(text).ok().filter(|path| path.is_file());
        let path = path.with_context(|| {
            format!(
                "{} is no URL and no file. Give one of those, or none.",
                quote(text)
            )
        })?;
        return Ok(Some(path.to_string_lossy().into_owned()));
    }
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("That is no http or https URL. Give one, a file, or none.")?;
    ensure!(
        url.password().is_none() && url.query().is_none() && without_tokens(text) == text,
        "That URL may hold a secret, and these files are meant for git. Answer none, and set WHEELYARD_ADVISORIES for the server."
    );
    Ok(Some(text.to_owned()))
}
