//! A lock file on its way to the server, with all that says how it is installed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use wheel::native::environment::Ignored;
use wheel::packaging::tags::Interpreter;
use wheel::packaging::text::{human_bytes, quote, read_saved_within};

use crate::glob::check_list_length;
use crate::lockfile;
use crate::lockfile::{Lock, Selection};
use crate::refusal::{Cause, Refusal, Result};

/// The limit for all of an input's texts together.
pub const MOST_INPUT_BYTES: u64 = 8 << 20;
const MOST_PACKAGES: usize = 5000;
/// Each is judged on each machine.
const MOST_SELECTIONS: usize = 20;
const LONGEST_PATH: usize = 400;

/// A saved environment stores this as JSON, so a released field keeps its name.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckInput {
    /// Which of `texts` is the lock file.
    pub lock_file: String,
    /// The lock file and those that it needs, such as `pyproject.toml`, by their paths from its folder.
    pub texts: BTreeMap<String, String>,
    #[serde(default)]
    pub extras: Vec<String>,
    #[serde(default)]
    pub groups: Vec<String>,
    /// Each as `KIND:PACKAGE`.
    #[serde(default)]
    pub ignore: Vec<Ignored>,
    /// For the machines that name none. Without it, the oldest that the lock file allows.
    pub python: Option<Interpreter>,
}

impl CheckInput {
    /// Reads a lock file, and each file that it needs. The error is a whole sentence.
    pub fn read(path: &Path) -> Result<Self, String> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let name = Path::new(path.file_name().unwrap_or_default());
        let texts = RefCell::new(BTreeMap::new());
        let read_file = |path: &Path| {
            let text = read_saved_within(&folder.join(path), MOST_INPUT_BYTES)?;
            texts
                .borrow_mut()
                .insert(path.display().to_string(), text.clone());
            Ok(text)
        };
        lockfile::read_with(name, &read_file)?;
        let mut input = Self {
            lock_file: name.display().to_string(),
            texts: texts.take(),
            ..Self::default()
        };
        input.remove_logins();
        Ok(input)
    }

    pub fn size(&self) -> u64 {
        self.texts
            .iter()
            .map(|(path, text)| (path.len() + text.len()) as u64)
            .sum()
    }

    /// Takes the user names and passwords out of all URLs. The server follows none of them, and must not store secrets.
    pub fn remove_logins(&mut self) {
        for text in self.texts.values_mut() {
            *text = without_logins(text);
        }
    }

    /// The lock file, and the sets of its extras and groups that are to be checked.
    pub fn parse(&self) -> Result<(Lock, Vec<Selection>)> {
        self.check_size()?;
        let read_file = |path: &Path| {
            let text = self.texts.get(&path.display().to_string());
            text.cloned().ok_or_else(|| "was not sent along".to_owned())
        };
        let lock = lockfile::read_with(Path::new(&self.lock_file), &read_file)
            .map_err(Refusal::invalid)?;
        let name = quote(&self.lock_file);
        let selections = lock.selectables.select(&self.extras, &self.groups);
        let selections = selections.map_err(|why| Refusal::invalid(format!("{name} {why}")))?;
        if lock.packages.len() + lock.passed_over.len() > MOST_PACKAGES {
            return Err(Refusal::invalid(format!(
                "{name} has over {MOST_PACKAGES} packages, which is too many for the server. Check it without one."
            )));
        }
        if selections.len() > MOST_SELECTIONS {
            return Err(Refusal::invalid(format!(
                "{name} has over {MOST_SELECTIONS} extras and groups that conflict. Name some."
            )));
        }
        Ok((lock, selections))
    }

    fn check_size(&self) -> Result<()> {
        for length in [
            self.texts.len(),
            self.extras.len(),
            self.groups.len(),
            self.ignore.len(),
        ] {
            check_list_length("items in one list", length)?;
        }
        if self.lock_file.len() > LONGEST_PATH {
            return Err(Refusal::invalid(format!(
                "The lock file's name is over {LONGEST_PATH} bytes. Rename it."
            )));
        }
        if self.size() > MOST_INPUT_BYTES {
            let most = human_bytes(MOST_INPUT_BYTES);
            let why = format!(
                "The lock file is over {most}, which is too large for the server. Check it without one."
            );
            return Err(Refusal::new(Cause::TooLarge, why));
        }
        Ok(())
    }
}

/// The text without what stands between each `://` and an `@` before the host.
fn without_logins(text: &str) -> String {
    let mut parts = text.split("://");
    let mut cleaned = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find(|c: char| c.is_whitespace() || "/\"".contains(c));
        let authority = &part[..end.unwrap_or(part.len())];
        let host_at = authority.rfind('@').map_or(0, |at| at + 1);
        cleaned.push_str("://");
        cleaned.push_str(&part[host_at..]);
    }
    cleaned
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn a_url_loses_its_login_and_nothing_else(login in "[a-z@:%$']{0,12}", path in "(/[a-z@.]{0,6}){0,3}", end in "[\" \n]") {
            let line = |login: &str| format!("a @ https://{login}host{path}{end}x@y -i http://{login}other");
            prop_assert_eq!(without_logins(&line(&format!("{login}@"))), line(""));
        }
    }
}
