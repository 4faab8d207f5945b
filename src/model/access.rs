//! Who may do what.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::channel::Channel;
use super::glob::{Glob, any_matches, check_list_length};
use super::refusal::{Cause, Refusal, Result};
use super::time::Moment;
use crate::packaging::name::ProjectName;
use crate::packaging::text::quote;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Install
    Read,
    /// Also upload
    Publish,
    /// Also promote, yank, delete, pin and prune
    Maintain,
    /// Also manage channels and credentials
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["read", "publish", "maintain", "admin"][*self as usize])
    }
}

/// A role and where it holds. An empty list means everywhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub role: Role,
    #[serde(default)]
    pub channels: Vec<Glob>,
    #[serde(default)]
    pub projects: Vec<Glob>,
}

impl Grant {
    pub fn everywhere(role: Role) -> Self {
        Self { role, channels: Vec::new(), projects: Vec::new() }
    }

    pub fn reaches(&self, channel: &str) -> bool {
        self.channels.is_empty() || any_matches(&self.channels, channel)
    }

    pub fn covers(&self, other: &Self) -> bool {
        let covers = |ours: &[Glob], theirs: &[Glob]| {
            let everything = ours.is_empty() || any_matches(ours, "*");
            everything || (!theirs.is_empty() && theirs.iter().all(|glob| ours.iter().any(|our| our.covers(glob))))
        };
        self.role >= other.role && covers(&self.channels, &other.channels) && covers(&self.projects, &other.projects)
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.role)?;
        for (word, globs) in [("in", &self.channels), ("for", &self.projects)] {
            if !globs.is_empty() {
                write!(f, " {word} {}", globs.iter().map(Glob::to_string).collect::<Vec<_>>().join(", "))?;
            }
        }
        Ok(())
    }
}

/// Someone whose credential was accepted.
#[derive(Clone, Debug)]
pub struct Identity {
    /// As the journal shows it: `token:ci`, `user:ada`, `publisher:release`.
    pub name: String,
    pub grant: Grant,
    pub expires_at: Option<Moment>,
}

/// Whoever sent a request. Without an identity, a visitor.
#[derive(Clone, Debug, Default)]
pub struct Caller(pub Option<Arc<Identity>>);

pub fn unauthenticated() -> Refusal {
    Refusal::new(
        Cause::Unauthenticated,
        "This needs a valid token or password. Send a token as the password, under any user name.",
    )
}

impl Caller {
    /// A part of the server acting on its own, such as the drop folder.
    pub fn internal(name: &str) -> Self {
        Self(Some(Arc::new(Identity {
            name: name.to_owned(),
            grant: Grant::everywhere(Role::Admin),
            expires_at: None,
        })))
    }

    pub fn name(&self) -> &str {
        self.0.as_ref().map_or("anonymous", |identity| &identity.name)
    }

    pub fn identity(&self) -> Result<&Identity> {
        self.0.as_deref().ok_or_else(unauthenticated)
    }

    pub fn can_read(&self, channel: &Channel) -> bool {
        channel.settings.public || self.has(Role::Read, channel.name.as_str())
    }

    pub fn has(&self, role: Role, channel: &str) -> bool {
        self.0.as_ref().is_some_and(|identity| identity.grant.role >= role && identity.grant.reaches(channel))
    }

    pub fn need_role(&self, role: Role) -> Result<&Identity> {
        let identity = self.identity()?;
        if identity.grant.role < role {
            return Err(Refusal::forbidden(format!(
                "{} has the role {}, and this needs {role}. Use a token or user made with --role {role}.",
                identity.name, identity.grant.role
            )));
        }
        Ok(identity)
    }

    pub fn need(&self, role: Role, channel: &str) -> Result<()> {
        let identity = self.need_role(role)?;
        if !identity.grant.reaches(channel) {
            return Err(Refusal::forbidden(format!(
                "{} may not use the channel {}. Use a token whose --channel covers it.",
                identity.name,
                quote(channel)
            )));
        }
        Ok(())
    }

    pub fn need_to_write(&self, role: Role, channel: &str, project: &ProjectName) -> Result<()> {
        self.need(role, channel)?;
        let projects = &self.identity()?.grant.projects;
        if !projects.is_empty() && !any_matches(projects, project.as_str()) {
            return Err(Refusal::forbidden(format!(
                "{} may not change the project {project}. Use a token whose --project covers it.",
                self.name()
            )));
        }
        Ok(())
    }

    /// A channel's settings reach all its projects, so a credential limited to some may not touch them.
    pub fn need_to_configure(&self, channel: &str) -> Result<()> {
        self.need(Role::Admin, channel)?;
        let projects = &self.identity()?.grant.projects;
        if !projects.is_empty() && !any_matches(projects, "*") {
            return Err(Refusal::forbidden(format!(
                "{} is limited to some projects, and this changes a whole channel. Use a token without --project.",
                self.name()
            )));
        }
        Ok(())
    }

    /// Creating, changing or removing a credential needs an admin who has all that it has.
    pub fn need_to_manage(&self, grant: &Grant) -> Result<()> {
        check_list_length("patterns", grant.channels.len().max(grant.projects.len()))?;
        if !self.need_role(Role::Admin)?.grant.covers(grant) {
            return Err(Refusal::forbidden(format!(
                "{} can only manage credentials within its own limits. Give --channel and --project patterns that lie inside them.",
                self.name()
            )));
        }
        Ok(())
    }
}

/// Names of tokens, users and publishers. A colon would end the user name in Basic authentication.
pub fn check_credential_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_alphanumeric() || "._-@+".contains(c);
    if name.is_empty() || name.len() > 100 || !name.chars().all(allowed) || name.starts_with('.') || name == "__token__"
    {
        return Err(Refusal::invalid(format!(
            "{} cannot name a credential. Use up to 100 letters, digits and '._-@+', with no dot first.",
            quote(name)
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_covers_only_its_subsets() {
        let grant = |role, channels: &[&str]| Grant {
            channels: channels.iter().map(|glob| glob.parse().unwrap()).collect(),
            ..Grant::everywhere(role)
        };
        let team = grant(Role::Maintain, &["team-*"]);
        assert!(team.covers(&grant(Role::Read, &["team-a", "team-b*"])));
        assert!(!team.covers(&grant(Role::Admin, &["team-a"])));
        assert!(!team.covers(&grant(Role::Read, &["team*"])));
        assert!(!team.covers(&grant(Role::Read, &[])));
        assert!(grant(Role::Read, &["*"]).covers(&grant(Role::Read, &[])));
    }
}
