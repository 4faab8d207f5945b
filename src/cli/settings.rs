//! Putting flags, variables and the TOML file together, in that order of precedence.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use clap::error::ContextValue;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};

use model::access::secret::SECRET_PREFIX;
use store::config::file;

/// Variables that are no flag's.
const OTHER_VARIABLES: [&str; 5] = [
    "WHEELYARD_URL",
    "WHEELYARD_TOKEN",
    "WHEELYARD_ADMIN_TOKEN",
    "WHEELYARD_ID_TOKEN",
    "WHEELYARD_LOG",
];

/// Has every flag take its values in any case, and ignore its variable if that is empty.
fn lenient(command: Command) -> Command {
    let soften = |arg: Arg| {
        let is_blank = arg
            .get_env()
            .and_then(std::env::var_os)
            .is_some_and(|value| value.is_empty());
        let takes_values = arg.get_action().takes_values();
        let arg = if is_blank { arg.env(None) } else { arg };
        arg.ignore_case(takes_values)
    };
    command.mut_args(soften).mut_subcommands(lenient)
}

/// Masks the credentials in an error. clap quotes a wrong argument, which may be a URL with a password.
fn without_logins(mut error: clap::Error) -> clap::Error {
    let hide = |text: &str| {
        let (scheme, rest) = text.split_once("://")?;
        Some(format!("{scheme}://****@{}", rest.rsplit_once('@')?.1))
    };
    let hidden: Vec<_> = error
        .context()
        .filter_map(|(kind, value)| Some((kind, hide(&value.to_string())?)))
        .collect();
    for (kind, text) in hidden {
        error.insert(kind, ContextValue::String(text));
    }
    error
}

/// Parses this process's arguments. With `--config`, it parses them again with the file's settings added as flags.
pub fn parse(command: Command) -> Result<ArgMatches> {
    let command = lenient(command);
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let matches = command
        .clone()
        .try_get_matches_from(&arguments)
        .unwrap_or_else(|error| without_logins(error).exit());
    let Some((name, given)) = matches.subcommand() else {
        return Ok(matches);
    };
    let Ok(Some(path)) = given.try_get_one::<PathBuf>("config") else {
        return Ok(matches);
    };
    let added = flags_from_file(path, &command, name, given)?;
    let end = arguments
        .iter()
        .position(|argument| argument == "--")
        .unwrap_or(arguments.len());
    arguments.splice(end..end, added);
    command
        .try_get_matches_from(&arguments)
        .map_err(|error| in_file(path, &one_line(error)))
}

/// The file's settings, as flags of the subcommand `name`. One that is `given` as a flag or a variable is left out.
fn flags_from_file(
    path: &Path,
    command: &Command,
    name: &str,
    given: &ArgMatches,
) -> Result<Vec<OsString>> {
    let known: Vec<&str> = settings_of(command, "serve")
        .into_iter()
        .filter_map(Arg::get_long)
        .collect();
    let flags = settings_of(command, name);
    let mut added = Vec::new();
    for (key, values) in file::read(path, &known).map_err(|why| in_file(path, &why))? {
        let Some(flag) = flags.iter().find(|arg| arg.get_long() == Some(&key)) else {
            continue;
        };
        if values.len() != 1 && !matches!(flag.get_action(), ArgAction::Append) {
            let why = format!("'{key}' takes one value. Write it without brackets.");
            return Err(in_file(path, &why));
        }
        let source = given.value_source(flag.get_id().as_str());
        if matches!(source, None | Some(ValueSource::DefaultValue)) {
            for value in &values {
                added.push(OsString::from(format!("--{key}={value}")));
            }
        }
    }
    Ok(added)
}

/// The flags of a subcommand that the file can set.
fn settings_of<'a>(command: &'a Command, name: &str) -> Vec<&'a Arg> {
    command
        .find_subcommand(name)
        .into_iter()
        .flat_map(Command::get_arguments)
        .filter(|arg| arg.get_id() != "config")
        .collect()
}

fn in_file(path: &Path, why: &str) -> anyhow::Error {
    anyhow!("In {}, {why}", path.display())
}

/// The first paragraph of clap's message, on one line.
fn one_line(error: clap::Error) -> String {
    let message = without_logins(error).to_string();
    let paragraph = message.split("\n\n").next().unwrap_or_default();
    let lines: Vec<&str> = paragraph.lines().map(str::trim).collect();
    lines.join(" ").trim_start_matches("error: ").to_owned()
}

/// The `WHEELYARD_*` variables that mean nothing. Kubernetes sets some of its own, so they are no error.
pub fn unknown_variables(command: &Command) -> Vec<String> {
    let flags = command
        .find_subcommand("serve")
        .into_iter()
        .flat_map(Command::get_arguments);
    let known: Vec<&str> = flags
        .filter_map(|arg| arg.get_env()?.to_str())
        .chain(OTHER_VARIABLES)
        .collect();
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let is_from_kubernetes = |name: &str| name.contains("_SERVICE_") || name.contains("_PORT");
    let names = names.filter(|name| !name.starts_with(SECRET_PREFIX));
    names
        .filter(|name| {
            name.starts_with("WHEELYARD_")
                && !known.contains(&name.as_str())
                && !is_from_kubernetes(name)
        })
        .collect()
}
