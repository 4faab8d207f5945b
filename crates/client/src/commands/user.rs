//! `wheelyard user`

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use reqwest::Method;
use serde_json::json;

use model::access::Role;
use model::access::actor::Actor;
use model::api::{
    ImportReport, NewPassword, NewUser, TokenInfo, UserChange, UserImport, UserInfo, Whoami,
};
use model::glob::Glob;
use wheel::packaging::text::{count, read_saved};

use crate::connection::api::{Api, Server, segment};
use crate::grant::{GrantArgs, warn_of_unknown};
use crate::terminal::output::{Output, say};
use crate::terminal::password::Password;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add a user
    #[command(after_help = "Example:\n  wheelyard user add ops --role maintain --channel stable")]
    Add {
        name: String,
        #[command(flatten)]
        grant: GrantArgs,
        #[command(flatten)]
        password: Password,
    },
    /// Change what a user may do. What is not given stays
    #[command(after_help = "Example:\n  wheelyard user set ops --role promote --channel '*'")]
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Set {
        name: String,
        /// What they may do
        #[arg(long, group = "change")]
        role: Option<Role>,
        /// Limit them to these channels, where '*' is all. May be repeated
        #[arg(long, value_name = "GLOB", value_delimiter = ',', group = "change")]
        channel: Option<Vec<Glob>>,
        /// Limit what they write to these projects, where '*' is all. May be repeated
        #[arg(long, value_name = "GLOB", value_delimiter = ',', group = "change")]
        project: Option<Vec<Glob>>,
    },
    /// List the users
    #[command(after_help = "Example:\n  wheelyard user list")]
    List,
    /// Set a user's password. For your own it asks for the old one, which on standard input is a first line
    #[command(after_help = "Example:\n  wheelyard user passwd ops --password-stdin < password.txt")]
    Passwd {
        name: String,
        #[command(flatten)]
        password: Password,
    },
    /// Remove a user, and their personal tokens
    #[command(after_help = "Example:\n  wheelyard user remove ops")]
    Remove { name: String },
    /// Add the users of an htpasswd file, with their passwords
    #[command(after_help = "Example:\n  wheelyard user import .htpasswd --role publish")]
    Import {
        htpasswd: PathBuf,
        #[command(flatten)]
        grant: GrantArgs,
    },
}

pub async fn run(Args { command, server }: Args, out: Output) -> Result<()> {
    let api = server.connect()?;
    match command {
        Command::Add {
            name,
            grant,
            password,
        } => {
            let grant = grant.checked(&api).await;
            let password = password.read_new()?;
            add(
                &api,
                NewUser {
                    name,
                    grant,
                    password,
                },
                out,
            )
            .await
        }
        Command::Set {
            name,
            role,
            channel,
            project,
        } => {
            let change = UserChange {
                role,
                channels: channel,
                projects: project,
            };
            set(&api, &name, change, out).await
        }
        Command::List => list(&api, out).await,
        Command::Passwd { name, password } => set_password(&api, &name, password, out).await,
        Command::Remove { name } => remove(&api, &name, out).await,
        Command::Import { htpasswd, grant } => import(&api, &htpasswd, grant, out).await,
    }
}

async fn add(api: &Api, new: NewUser, out: Output) -> Result<()> {
    let user: UserInfo = api.post("users", &new).await?;
    let message = format!("Added the user {} ({}).", user.name, user.access());
    out.done(&user, message)
}

async fn set(api: &Api, name: &str, change: UserChange, out: Output) -> Result<()> {
    warn_of_unknown(change.channels.as_deref().unwrap_or_default(), api).await;
    let path = format!("users/{}", segment(name));
    let user: UserInfo = api.send(Method::PATCH, &path, &change).await?;
    let message = format!("Changed the user {} ({}).", user.name, user.access());
    out.done(&user, message)
}

async fn list(api: &Api, out: Output) -> Result<()> {
    let users: Vec<UserInfo> = api.get("users", &()).await?;
    let headings = ["USER", "ACCESS", "PASSWORD", "ADDED"];
    let row = |user: &UserInfo| {
        [
            user.name.clone(),
            user.access(),
            user.password_kind.clone(),
            user.created_at.date(),
        ]
    };
    out.rows(&users, "There are no users.", headings, row)
}

async fn set_password(api: &Api, name: &str, password: Password, out: Output) -> Result<()> {
    let path = format!("users/{}/password", segment(name));
    let me: Whoami = api.get("whoami", &()).await?;
    let (old, password) = if me.actor == Actor::User(name.to_owned()) {
        password.read_old_and_new()?
    } else {
        (None, password.read_new()?)
    };
    api.send::<()>(Method::PUT, &path, &NewPassword { old, password })
        .await?;
    let message = format!("Set the password of {name}.");
    out.done(&json!({ "changed": name }), message)
}

/// Removes a user, and warns of the ways in that they still have.
async fn remove(api: &Api, name: &str, out: Output) -> Result<()> {
    let users: Vec<UserInfo> = api.get("users", &()).await?;
    let tokens: Vec<TokenInfo> = api.get("tokens", &()).await?;
    api.delete(&format!("users/{}", segment(name))).await?;

    let actor = Actor::User(name.to_owned());
    let service_tokens: Vec<&str> = tokens
        .iter()
        .filter(|token| token.owner.is_none() && token.created_by == actor)
        .map(|token| token.name.as_str())
        .collect();
    let report = json!({ "removed": name, "service_tokens": service_tokens });
    out.done(&report, format!("Removed the user {name}."))?;
    if !service_tokens.is_empty() {
        say(format!(
            "warning: {name} made these tokens for services, which still work: {}. Rotate or revoke them.",
            service_tokens.join(", ")
        ));
    }
    let is_from_sign_on = |user: &UserInfo| user.name == name && user.signed_in_at.is_some();
    if users.iter().any(is_from_sign_on) {
        say(format!(
            "warning: {name} can sign in again for as long as the provider gives them a group."
        ));
    }
    Ok(())
}

async fn import(api: &Api, path: &Path, grant: GrantArgs, out: Output) -> Result<()> {
    let shown_path = path.display();
    let htpasswd =
        read_saved(path).map_err(|why| anyhow!("{shown_path} {why}. Check its path."))?;
    let grant = grant.checked(api).await;
    let report: ImportReport = api
        .post("htpasswd", &UserImport { htpasswd, grant })
        .await?;

    for name in &report.existing {
        say(format!("{name} exists already, and is left as it is."));
    }
    for skipped in &report.problems {
        say(format!(
            "Skipped line {}: {}",
            skipped.line, skipped.problem
        ));
    }
    for warning in &report.warnings {
        say(format!(
            "warning: Line {}: {}",
            warning.line, warning.problem
        ));
    }
    let imported = report.imported.len();
    out.done(&report, format!("Imported {}.", count(imported, "user")))?;
    ensure!(
        imported + report.existing.len() > 0,
        "{shown_path} has no user. Give an htpasswd file."
    );
    Ok(())
}
