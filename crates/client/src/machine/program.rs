//! Asking another program about this machine.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

/// Importing torch from a network disk is slow.
const ANSWER_WITHIN: Duration = Duration::from_secs(120);
const LONGEST_ANSWER: u64 = 1 << 20;

pub struct Answer {
    /// Its exit code. None if a signal ended it.
    pub code: Option<i32>,
    pub printed: String,
}

impl Answer {
    pub fn has_worked(&self) -> bool {
        self.code == Some(0)
    }
}

/// Runs a program, and collects what it prints. None if there is no such program.
pub async fn ask(program: impl AsRef<OsStr>, arguments: &[&str]) -> Result<Option<Answer>> {
    let name = program.as_ref().display().to_string();
    let mut command = Command::new(program);
    command
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true);
    let mut child = match command.spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        child => child.with_context(|| format!("Cannot run {name}"))?,
    };
    let answer = async {
        let mut printed = Vec::new();
        let output = child.stdout.take().context("no output")?;
        output
            .take(LONGEST_ANSWER)
            .read_to_end(&mut printed)
            .await?;
        Ok(Some(Answer {
            code: child.wait().await?.code(),
            printed: String::from_utf8_lossy(&printed).into(),
        }))
    };
    let answer = tokio::time::timeout(ANSWER_WITHIN, answer).await;
    answer.with_context(|| format!("{name} does not answer. Run it yourself to see why"))?
}
