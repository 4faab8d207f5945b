//! Putting flags, variables and the TOML file together, in that order of precedence.

use std::ffi::OsString;
use std::path::PathBuf;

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

/// clap quotes a wrong argument, which may be a URL with a password.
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

pub fn parse(command: Command) -> Result<ArgMatches> {
    let (command, mut arguments) = (
        lenient(command),
        std::env::args_os().collect::<Vec<OsString>>(),
    );
    let mut matches = command
        .clone()
        .try_get_matches_from(&arguments)
        .unwrap_or_else(|error| without_logins(error).exit());
    if let Some((name, given)) = matches.subcommand()
        && let Ok(Some(path)) = given.try_get_one::<PathBuf>("config")
    {
        let in_file = |why: &str| anyhow!("In {}, {why}", path.display());
        let flags = |name| {
            command
                .find_subcommand(name)
                .into_iter()
                .flat_map(Command::get_arguments)
                .filter(|arg| arg.get_id() != "config")
        };
        let known: Vec<&str> = flags("serve").filter_map(Arg::get_long).collect();
        let mut added = Vec::new();
        for (key, values) in file::read(path, &known).map_err(|why| in_file(&why))? {
            let Some(flag) = flags(name).find(|arg| arg.get_long() == Some(&key)) else {
                continue;
            };
            if values.len() != 1 && !matches!(flag.get_action(), ArgAction::Append) {
                return Err(in_file(&format!(
                    "'{key}' takes one value. Write it without brackets."
                )));
            }
            if matches!(
                given.value_source(flag.get_id().as_str()),
                None | Some(ValueSource::DefaultValue)
            ) {
                added.extend(
                    values
                        .iter()
                        .map(|value| OsString::from(format!("--{key}={value}"))),
                );
            }
        }
        let end = arguments
            .iter()
            .position(|argument| argument == "--")
            .unwrap_or(arguments.len());
        arguments.splice(end..end, added);
        matches = command
            .clone()
            .try_get_matches_from(&arguments)
            .map_err(|error| {
                let message = without_logins(error).to_string();
                let lines: Vec<&str> = message
                    .split("\n\n")
                    .next()
                    .unwrap_or_default()
                    .lines()
                    .map(str::trim)
                    .collect();
                in_file(lines.join(" ").trim_start_matches("error: "))
            })?;
    }
    Ok(matches)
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
