//! What the `pyproject.toml` beside a lock file says of the groups that are installed without being asked for.

use std::path::Path;

use toml::{Table, Value};

use wheel::packaging::name::normalize;

use super::requirements::ReadFile;

/// It is empty where there is none, or it cannot be read.
pub struct Project(Table);

impl Project {
    pub fn beside(lock_file: &Path, read_file: &ReadFile) -> Self {
        let text = read_file(&lock_file.with_file_name("pyproject.toml"));
        Self(text.unwrap_or_default().parse().unwrap_or_default())
    }

    fn setting(&self, tool: &str, key: &str) -> Option<&Value> {
        self.0.get("tool")?.get(tool)?.get(key)
    }

    pub fn uv_installs(&self, group: &str) -> bool {
        match self.setting("uv", "default-groups") {
            Some(Value::Array(names)) => names
                .iter()
                .filter_map(Value::as_str)
                .any(|name| normalize(name) == group),
            Some(other) => other.as_str() == Some("all"),
            None => group == "dev",
        }
    }

    pub fn poetry_installs(&self, group: &str) -> bool {
        let groups = self.setting("poetry", "group").and_then(Value::as_table);
        let is_optional = |(name, settings): (&String, &Value)| {
            normalize(name) == group && settings.get("optional") == Some(&Value::Boolean(true))
        };
        !groups.into_iter().flatten().any(is_optional)
    }
}
