//! The TOML file. Its values become the flags' defaults, which puts flag over variable over file.

use std::io::Read;
use std::path::Path;

use wheel::packaging::text::{decode_saved, quote};

const MAX_BYTES: u64 = 1 << 20;
/// Relative paths in these count from the file's own folder, and `~` is the home folder.
const PATH_KEYS: [&str; 8] = [
    "data",
    "storage",
    "drop",
    "watch",
    "tls-cert",
    "tls-key",
    "ca-file",
    "advisories",
];

/// Reads each key with its values. No error quotes a value, which may hold a password.
pub fn read(path: &Path, known: &[&str]) -> Result<Vec<(String, Vec<String>)>, String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| {
            format!("nothing can be read ({error}). Check the path given to --config.")
        })?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(
            "there is over 1 MiB, the limit for a settings file. Check the path given to --config."
                .to_owned(),
        );
    }
    parse(&bytes, path.parent().unwrap_or(Path::new("")), known)
}

fn parse(
    bytes: &[u8],
    folder: &Path,
    known: &[&str],
) -> Result<Vec<(String, Vec<String>)>, String> {
    let text = decode_saved(bytes);
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let before = error
            .span()
            .and_then(|span| text.get(..span.start))
            .unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        format!(
            "line {line} is not TOML ({}). Write each setting as: key = \"value\"",
            error.message().trim()
        )
    })?;
    let mut settings: Vec<(String, Vec<String>)> = Vec::new();
    for (spelled, value) in table {
        let key = spelled.to_ascii_lowercase().replace('_', "-");
        if !known.contains(&key.as_str()) {
            let hint = hint_for_unknown(&key, known);
            return Err(format!("{} is not a setting.{hint}", quote(&spelled)));
        }
        if settings.iter().any(|(seen, _)| *seen == key) {
            return Err(format!("'{key}' is given twice. Keep one."));
        }
        let scalar = |value: toml::Value| as_flag_value(&key, value, folder);
        let values = match value {
            toml::Value::Array(values) => {
                values.into_iter().map(scalar).collect::<Result<_, _>>()?
            }
            value => vec![scalar(value)?],
        };
        settings.push((key, values));
    }
    Ok(settings)
}

fn hint_for_unknown(key: &str, known: &[&str]) -> String {
    let distance = |name: &str| strsim::damerau_levenshtein(name, key);
    match known.iter().min_by_key(|name| distance(name)) {
        Some(nearest) if distance(nearest) <= 3 => format!(" Did you mean '{nearest}'?"),
        _ => " The keys are the flags of 'wheelyard serve --help', with no [section].".to_owned(),
    }
}

/// One value as it would be written after its flag.
fn as_flag_value(key: &str, value: toml::Value, folder: &Path) -> Result<String, String> {
    match value {
        toml::Value::String(text) if PATH_KEYS.contains(&key) && !text.contains("://") => {
            let path = match (Path::new(&text).strip_prefix("~"), std::env::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => folder.join(&text),
            };
            Ok(path.to_string_lossy().into_owned())
        }
        toml::Value::String(text) => Ok(text),
        toml::Value::Integer(_) | toml::Value::Boolean(_) => Ok(value.to_string()),
        _ => Err(format!(
            "'{key}' must be text in quotes, a whole number, true or false."
        )),
    }
}
