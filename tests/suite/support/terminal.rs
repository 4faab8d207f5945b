//! Commands that ask before they act, on a terminal of their own.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use super::{Stopper, clean_command, tool};

const ON_A_TERMINAL: &str =
    "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
const QUESTION_MARK: &[u8] = b"[y/N] ";

/// A command that waits for an answer.
pub struct Asking {
    process: Stopper,
    /// All that it has printed so far.
    pub shown: String,
}

impl Asking {
    /// Runs a command up to its question.
    pub fn start(command: &Command) -> Option<Self> {
        let mut python = clean_command(tool("python")?);
        python
            .args(["-c", ON_A_TERMINAL])
            .arg(command.get_program())
            .args(command.get_args());
        python.envs(
            command
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        let mut process = Stopper(
            python
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        let mut shown = Vec::new();
        while !shown.ends_with(QUESTION_MARK) {
            let mut byte = [0];
            let is_read = process
                .0
                .stdout
                .as_mut()
                .unwrap()
                .read_exact(&mut byte)
                .is_ok();
            assert!(
                is_read,
                "it asked nothing: {}",
                String::from_utf8_lossy(&shown)
            );
            shown.extend(byte);
        }
        Some(Self {
            process,
            shown: String::from_utf8_lossy(&shown).into(),
        })
    }

    /// Says yes. Gives whether the command then succeeded, and what it printed.
    pub fn agree(mut self) -> (bool, String) {
        let child = &mut self.process.0;
        child.stdin.as_mut().unwrap().write_all(b"y\n").unwrap();
        let rest = std::io::read_to_string(child.stdout.as_mut().unwrap()).unwrap();
        (child.wait().unwrap().success(), rest)
    }
}
