//! `${WHEELYARD_SECRET_NAME}`, which a setting may hold in the place of a secret.

use std::path::Path;

use wheel::packaging::text::{quote, read_saved};

pub const SECRET_PREFIX: &str = "WHEELYARD_SECRET_";

/// `text`, with each placeholder as `variable` gives it.
pub fn fill(mut text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let mut filled = String::new();
    while let Some((before, from)) = text.split_once(&format!("${{{SECRET_PREFIX}"))
        && let Some((name, after)) = from.split_once('}')
    {
        let name = format!("{SECRET_PREFIX}{name}");
        let secret = variable(&name).ok_or_else(|| {
            format!(
                "{} is not set on the server, and no file that {} names can be read",
                quote(&name),
                quote(&format!("{name}_FILE"))
            )
        })?;
        filled.extend([before, secret.trim()]);
        text = after;
    }
    Ok(filled + text)
}

/// The variable's value, or else the text of the file that `NAME_FILE` names. That is read anew each time, so a token
/// can be renewed while the server runs.
pub fn from_environment(name: &str) -> Option<String> {
    let in_file = || read_saved(Path::new(&std::env::var_os(format!("{name}_FILE"))?)).ok();
    std::env::var(name).ok().or_else(in_file)
}

/// Whether `text` is one placeholder and nothing else, so that it may be shown.
pub fn is_placeholder(text: &str) -> bool {
    let name = text
        .strip_prefix("${")
        .and_then(|rest| rest.strip_prefix(SECRET_PREFIX)?.strip_suffix('}'));
    name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

/// The placeholder that is named after `words`, as a dump writes it.
pub fn placeholder(words: &str) -> String {
    let plain = |c: char| {
        if c.is_ascii_alphanumeric() {
            c.to_ascii_uppercase()
        } else {
            '_'
        }
    };
    format!(
        "${{{SECRET_PREFIX}{}}}",
        words.chars().map(plain).collect::<String>()
    )
}

/// The variables that the placeholders in `text` name.
pub fn variables(text: &str) -> Vec<String> {
    let names = text
        .split("${")
        .skip(1)
        .filter_map(|rest| Some(rest.split_once('}')?.0));
    names
        .filter(|name| name.starts_with(SECRET_PREFIX))
        .map(str::to_owned)
        .collect()
}
