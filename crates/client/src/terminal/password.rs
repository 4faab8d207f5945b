//! Getting a password from whoever runs a command.

use std::io::{IsTerminal, Read};

use anyhow::{Result, bail, ensure};

use wheel::packaging::text::decode_saved;

#[derive(clap::Args)]
pub struct Password {
    /// Read the password from standard input, and do not ask for it
    #[arg(long)]
    password_stdin: bool,
}

impl Password {
    pub fn is_asked_for(&self) -> bool {
        !self.password_stdin && std::io::stdin().is_terminal()
    }

    /// On a terminal it is asked for twice.
    pub fn read_new(&self) -> Result<String> {
        let password = self.read()?;
        ensure!(
            !self.is_asked_for() || rpassword::prompt_password("Again: ")? == password,
            "The passwords differ. Try again."
        );
        Ok(password)
    }

    /// On standard input the old one is a line before the new one, and may be left out.
    pub fn read_old_and_new(&self) -> Result<(Option<String>, String)> {
        if self.is_asked_for() {
            let old = rpassword::prompt_password("Old password: ")?;
            return Ok((Some(old), self.read_new()?));
        }
        match &piped_lines()?[..] {
            [new] => Ok((None, new.clone())),
            [old, new] => Ok((Some(old.clone()), new.clone())),
            _ => bail!("There are over two lines. Give the old password, and then the new one."),
        }
    }

    pub fn read(&self) -> Result<String> {
        if self.is_asked_for() {
            return Ok(rpassword::prompt_password("Password: ")?);
        }
        match &piped_lines()?[..] {
            [password] => Ok(password.clone()),
            _ => bail!("The password has several lines. Give one."),
        }
    }
}

/// The lines of standard input that are not empty. There is at least one.
fn piped_lines() -> Result<Vec<String>> {
    let mut bytes = Vec::new();
    std::io::stdin().take(1 << 16).read_to_end(&mut bytes)?;
    let text = decode_saved(&bytes);
    let lines: Vec<String> = text
        .lines()
        .filter(|line| !line.is_empty())
        .map(str::to_owned)
        .collect();
    ensure!(
        !lines.is_empty(),
        "There is no password on standard input. Pipe one in with --password-stdin, or use a terminal."
    );
    Ok(lines)
}
