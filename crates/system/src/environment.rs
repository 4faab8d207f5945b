//! Environment variables.

/// A variable's value, unless it is empty: container files and CI systems set one to nothing to leave it out.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?.trim().to_owned();
    if value.is_empty() { None } else { Some(value) }
}
