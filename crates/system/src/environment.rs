//! Environment variables.

/// Container files and CI systems set a variable to nothing where they mean to leave it out.
pub fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}
