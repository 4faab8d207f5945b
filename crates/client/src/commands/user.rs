//! `wheelyard user`

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use reqwest::Method;
use serde_json::json;

use model::access::Role;
use model::access::actor::Actor;
use model::api::{ImportReport, NewPassword, NewUser, TokenInfo, UserChange, UserImport, UserInfo};
use model::glob::Glob;
use wheel::packaging::text::{count, read_saved};

use crate::connection::api::{Server, segment};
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
    /// Set a user's password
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
            let user: UserInfo = api
                .post(
                    "users",
                    &NewUser {
                        name,
                        grant: grant.checked(&api).await,
                        password: password.read_new()?,
                    },
                )
                .await?;
            out.done(
                &user,
                format!("Added the user {} ({}).", user.name, user.access()),
            )
        }
        Command::Set {
            name,
            role,
            channel,
            project,
        } => {
            warn_of_unknown(channel.as_deref().unwrap_or_default(), &api).await;
            let change = UserChange {
                role,
                channels: channel,
                projects: project,
            };
            let user: UserInfo = api
                .send(Method::PATCH, &format!("users/{}", segment(&name)), &change)
                .await?;
            out.done(
                &user,
                format!("Changed the user {} ({}).", user.name, user.access()),
            )
        }
        Command::List => {
            let users: Vec<UserInfo> = api.get("users", &()).await?;
            out.rows(
                &users,
                "There are no users.",
                ["USER", "ACCESS", "PASSWORD", "ADDED"],
                |user| {
                    [
                        user.name.clone(),
                        user.access(),
                        user.password_kind.clone(),
                        user.created_at.date(),
                    ]
                },
            )
        }
        Command::Passwd { name, password } => {
            let path = format!("users/{}/password", segment(&name));
            let new = NewPassword {
                password: password.read_new()?,
            };
            api.send::<()>(Method::PUT, &path, &new).await?;
            out.done(
                &json!({ "changed": name }),
                format!("Set the password of {name}."),
            )
        }
        Command::Remove { name } => {
            let (users, tokens): (Vec<UserInfo>, Vec<TokenInfo>) =
                (api.get("users", &()).await?, api.get("tokens", &()).await?);
            api.delete(&format!("users/{}", segment(&name))).await?;
            let made = tokens.iter().filter(|token| {
                token.owner.is_none() && token.created_by == Actor::User(name.clone())
            });
            let made: Vec<&str> = made.map(|token| token.name.as_str()).collect();
            out.done(
                &json!({ "removed": name, "service_tokens": made }),
                format!("Removed the user {name}."),
            )?;
            if !made.is_empty() {
                say(format!(
                    "warning: {name} made these tokens for services, which still work: {}. Rotate or revoke them.",
                    made.join(", ")
                ));
            }
            if users
                .iter()
                .any(|user| user.name == name && user.signed_in_at.is_some())
            {
                say(format!(
                    "warning: {name} can sign in again for as long as the provider gives them a group."
                ));
            }
            Ok(())
        }
        Command::Import {
            htpasswd: path,
            grant,
        } => {
            let htpasswd = read_saved(&path)
                .map_err(|why| anyhow!("{} {why}. Check its path.", path.display()))?;
            let report: ImportReport = api
                .post(
                    "htpasswd",
                    &UserImport {
                        htpasswd,
                        grant: grant.checked(&api).await,
                    },
                )
                .await?;
            report
                .existing
                .iter()
                .for_each(|name| say(format!("{name} exists already, and is left as it is.")));
            report.problems.iter().for_each(|skipped| {
                say(format!(
                    "Skipped line {}: {}",
                    skipped.line, skipped.problem
                ))
            });
            report
                .warnings
                .iter()
                .for_each(|doubt| say(format!("warning: Line {}: {}", doubt.line, doubt.problem)));
            out.done(
                &report,
                format!("Imported {}.", count(report.imported.len(), "user")),
            )?;
            ensure!(
                report.imported.len() + report.existing.len() > 0,
                "{} has no user. Give an htpasswd file.",
                path.display()
            );
            Ok(())
        }
    }
}
