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

    pub fn read(&self) -> Result<String> {
        if self.is_asked_for() {
            return Ok(rpassword::prompt_password("Password: ")?);
        }
        let mut bytes = Vec::new();
        std::io::stdin().take(1 << 16).read_to_end(&mut bytes)?;
        let text = decode_saved(&bytes);
        match text.trim_matches('\n') {
            "" => {
                bail!(
                    "There is no password on standard input. Pipe one in with --password-stdin, or use a terminal."
                )
            }
            password if password.contains('\n') => {
                bail!("The password has several lines. Give one.")
            }
            password => Ok(password.to_owned()),
        }
    }
}
