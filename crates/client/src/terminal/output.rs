//! Results go to standard output, and talk to standard error.

use std::io::{IsTerminal, Write};

use anyhow::{Result, bail};
use serde::Serialize;

use wheel::packaging::text::printable;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a command's result. `text` is the same result for people, line by line.
    pub fn result(self, value: &impl Serialize, text: impl FnOnce() -> Vec<String>) -> Result<()> {
        if self.json {
            print(&format!("{}\n", serde_json::to_string_pretty(value)?));
        } else {
            let lines: String = text().iter().map(|line| printable(line) + "\n").collect();
            print(&lines);
        }
        Ok(())
    }

    /// Ends a command whose result is only that it worked.
    pub fn done(self, value: &impl Serialize, message: String) -> Result<()> {
        say(message);
        self.result(value, Vec::new)
    }

    /// Prints items as a table. `none` is said in place of an empty table.
    pub fn rows<T: Serialize, const N: usize>(
        self,
        items: &[T],
        none: &str,
        heading: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        if items.is_empty() {
            say(none);
        }
        let rows = || items.iter().map(|item| row(item).to_vec());
        self.result(&items, || {
            if items.is_empty() {
                Vec::new()
            } else {
                table(
                    [heading.map(str::to_owned).to_vec()]
                        .into_iter()
                        .chain(rows()),
                )
            }
        })
    }
}

/// Writes to standard output. A reader that has gone, as `head` does, is no fault.
pub fn print(text: &str) {
    try_print(text);
}

/// Writes to standard output, and returns whether the reader is still there.
pub fn try_print(text: &str) -> bool {
    let mut out = std::io::stdout().lock();
    let Err(error) = out.write_all(text.as_bytes()).and_then(|()| out.flush()) else {
        return true;
    };
    if error.kind() != std::io::ErrorKind::BrokenPipe {
        say(format!("error: Cannot write the result ({error})."));
        std::process::exit(1);
    }
    false
}

pub fn say(line: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "{}", printable(line.as_ref()));
}

pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let rows: Vec<Vec<String>> = rows
        .into_iter()
        .map(|row| row.iter().map(|cell| printable(cell)).collect())
        .collect();
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0))
        .map(|column| width(column).min(200))
        .collect();
    let line = |row: &Vec<String>| {
        row.iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
    };
    rows.iter()
        .map(|row| line(row).trim_end().to_owned())
        .collect()
}

pub fn or_dash(text: Option<impl ToString>) -> String {
    text.map_or("-".to_owned(), |text| text.to_string())
}

/// Fails unless someone at a terminal says yes.
pub fn confirm(question: &str) -> Result<()> {
    if !std::io::stdin().is_terminal() {
        bail!("Nothing was changed. Add --yes to go ahead.");
    }
    let _ = write!(std::io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    if !matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes") {
        bail!("Nothing was changed.");
    }
    Ok(())
}

/// Says how to undo an action, if it has changed something.
pub fn offer_undo(action: Option<i64>) {
    if let Some(action) = action {
        say(format!("To undo that: wheelyard undo {action}"));
    }
}
