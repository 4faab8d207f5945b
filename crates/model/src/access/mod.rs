//! Who may do what.

pub mod actor;
pub mod login_code;
pub mod secret;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use wheel::packaging::name::ProjectName;
use wheel::packaging::text::quote;

use crate::access::actor::{Actor, System};
use crate::advice::Advice;
use crate::channel::Channel;
use crate::glob::{Glob, any_matches, check_list_length};
use crate::hash::Sha256;
use crate::refusal::{Cause, Refusal, Result};
use crate::time::Moment;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// Install
    Read,
    /// Also upload
    Publish,
    /// Also promote, and make snapshots
    Promote,
    /// Also yank, delete, pin, prune and roll back
    Maintain,
    /// Also manage channels and credentials
    Admin,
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
        Self {
            role,
            channels: Vec::new(),
            projects: Vec::new(),
        }
    }

    pub fn reaches(&self, channel: &str) -> bool {
        self.channels.is_empty() || any_matches(&self.channels, channel)
    }

    pub fn reaches_every_project(&self) -> bool {
        self.projects.is_empty() || any_matches(&self.projects, "*")
    }

    fn allows(&self, role: Role, channel: &str) -> bool {
        self.role >= role && self.reaches(channel)
    }

    pub fn is_admin_of_everything(&self) -> bool {
        self.covers(&Self::everywhere(Role::Admin))
    }

    pub fn check(&self) -> Result<()> {
        check_list_length("patterns", self.channels.len().max(self.projects.len()))
    }

    /// Whether it allows all that `other` allows.
    pub fn covers(&self, other: &Self) -> bool {
        let covers = |ours: &[Glob], theirs: &[Glob]| {
            if ours.is_empty() || any_matches(ours, "*") {
                return true;
            }
            let is_covered = |glob: &Glob| ours.iter().any(|our| our.covers(glob));
            !theirs.is_empty() && theirs.iter().all(is_covered)
        };
        self.role >= other.role
            && covers(&self.channels, &other.channels)
            && covers(&self.projects, &other.projects)
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.role)?;
        for (word, globs) in [("in", &self.channels), ("for", &self.projects)] {
            if !globs.is_empty() {
                let globs: Vec<String> = globs.iter().map(Glob::to_string).collect();
                write!(f, " {word} {}", globs.join(", "))?;
            }
        }
        Ok(())
    }
}

/// Someone whose credential was accepted.
#[derive(Clone, Debug)]
pub struct Identity {
    pub actor: Actor,
    /// Tells its credential from any other, also from a later one of the same name. None for a part of the server, and for an identity token.
    pub fingerprint: Option<Sha256>,
    /// The name of the token that was used, if one was.
    pub token: Option<String>,
    /// Its rights, each of which holds by itself. Someone from single sign-on has one for each group, and all others have one.
    pub grants: Vec<Grant>,
    /// A personal token may do only what this allows too.
    pub limit: Option<Grant>,
    pub expires_at: Option<Moment>,
    /// The last sign-in of someone from single sign-on.
    pub signed_in_at: Option<Moment>,
}

impl Identity {
    pub fn new(actor: Actor, fingerprint: Option<Sha256>, grants: Vec<Grant>) -> Self {
        Self {
            actor,
            fingerprint,
            token: None,
            grants,
            limit: None,
            expires_at: None,
            signed_in_at: None,
        }
    }

    pub fn has_expired(&self, now: Moment) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }

    /// Whether one of its grants passes `test`, and its limit does too.
    /// Every part of one right must be in one `test`, so that a role in one place and a reach in another do not add up.
    fn may(&self, test: impl Fn(&Grant) -> bool) -> bool {
        self.grants.iter().any(&test) && self.limit.as_ref().is_none_or(test)
    }

    /// Whether it is an admin who has all that `grant` has.
    pub fn manages(&self, grant: &Grant) -> bool {
        self.may(|own| own.role == Role::Admin && own.covers(grant))
    }

    /// Whether it manages a credential with these grants.
    /// Someone without any rights may get any, so only an admin of everything manages them.
    pub fn manages_all(&self, grants: &[Grant]) -> bool {
        match grants {
            [] => self.may(Grant::is_admin_of_everything),
            _ => grants.iter().all(|grant| self.manages(grant)),
        }
    }

    /// The highest role that it has anywhere.
    fn role(&self) -> Option<Role> {
        let highest = self.grants.iter().map(|grant| grant.role).max()?;
        Some(
            self.limit
                .as_ref()
                .map_or(highest, |limit| limit.role.min(highest)),
        )
    }

    /// The user that it is, or whose personal token it is.
    pub fn user(&self) -> Option<&str> {
        match &self.actor {
            Actor::User(name) => Some(name),
            _ => None,
        }
    }

    /// The name of its credential: `token:ci`, `token:ada:laptop`, or for a password or a sign-in `user:ada`.
    pub fn credential(&self) -> String {
        self.token
            .as_ref()
            .map_or_else(|| self.actor.to_string(), |name| format!("token:{name}"))
    }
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
    pub fn internal(part: System) -> Self {
        Self(Some(Arc::new(Identity::new(
            part.into(),
            None,
            vec![Grant::everywhere(Role::Admin)],
        ))))
    }

    pub fn actor(&self) -> &Actor {
        self.0
            .as_ref()
            .map_or(&Actor::Anonymous, |identity| &identity.actor)
    }

    /// The caller as its credential is now, which `find` looks up by its fingerprint. It may have been revoked.
    pub fn confirmed(&self, find: impl FnOnce(&Sha256) -> Option<Arc<Identity>>) -> Result<Self> {
        match &self.identity()?.fingerprint {
            Some(fingerprint) => Ok(Self(Some(find(fingerprint).ok_or_else(unauthenticated)?))),
            None => Ok(self.clone()),
        }
    }

    pub fn unexpired(self, now: Moment) -> Result<Self> {
        if self.identity()?.has_expired(now) {
            Err(unauthenticated())
        } else {
            Ok(self)
        }
    }

    pub fn is_admin_of_everything(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|identity| identity.may(Grant::is_admin_of_everything))
    }

    pub fn identity(&self) -> Result<&Identity> {
        self.0.as_deref().ok_or_else(unauthenticated)
    }

    pub fn can_read(&self, channel: &Channel) -> bool {
        channel.settings.public || self.is_insider_of(channel)
    }

    /// Whether it could read the channel if that were private. Others see no upstream, reserved name or person.
    pub fn is_insider_of(&self, channel: &Channel) -> bool {
        self.has(Role::Read, channel.name.as_str())
    }

    pub fn has(&self, role: Role, channel: &str) -> bool {
        self.0
            .as_ref()
            .is_some_and(|identity| identity.may(|grant| grant.allows(role, channel)))
    }

    pub fn has_for(&self, role: Role, channel: &str, project: &str) -> bool {
        let reaches_project =
            |grant: &Grant| grant.projects.is_empty() || any_matches(&grant.projects, project);
        self.0.as_ref().is_some_and(|own| {
            own.may(|grant| grant.allows(role, channel) && reaches_project(grant))
        })
    }

    pub fn need_role(&self, role: Role) -> Result<&Identity> {
        let identity = self.identity()?;
        let own = identity.role().ok_or_else(unauthenticated)?;
        if own < role {
            let why = format!("has the role {own}, and this needs {role}");
            return Err(self.refuse(&why, Advice::UseRole(role.to_string())));
        }
        Ok(identity)
    }

    pub fn need(&self, role: Role, channel: &str) -> Result<()> {
        if !self
            .need_role(role)?
            .may(|grant| grant.allows(role, channel))
        {
            let why = if self.has(Role::Read, channel) {
                format!("lacks the role {role} in the channel {}", quote(channel))
            } else {
                format!("may not use the channel {}", quote(channel))
            };
            return Err(self.refuse(&why, Advice::CoverChannel));
        }
        Ok(())
    }

    pub fn need_to_write(&self, role: Role, channel: &str, project: &ProjectName) -> Result<()> {
        self.need(role, channel)?;
        if !self.has_for(role, channel, project.as_str()) {
            return Err(self.refuse(
                &format!("may not change the project {project}"),
                Advice::CoverProject,
            ));
        }
        Ok(())
    }

    pub fn need_to_configure(&self, channel: &str) -> Result<()> {
        self.need_for_all_projects(Role::Admin, channel)
    }

    /// Requires `role` for all of a channel's projects, as a change of its settings does.
    pub fn need_for_all_projects(&self, role: Role, channel: &str) -> Result<()> {
        self.need(role, channel)?;
        if !self
            .identity()?
            .may(|grant| grant.allows(role, channel) && grant.reaches_every_project())
        {
            let why = "is limited to some projects, and this changes a whole channel";
            return Err(self.refuse(why, Advice::CoverAllProjects));
        }
        Ok(())
    }

    /// Creating, changing or removing a credential needs an admin who has all that it has.
    pub fn need_to_manage(&self, grant: &Grant) -> Result<()> {
        grant.check()?;
        self.need_to_manage_all(std::slice::from_ref(grant))
    }

    pub fn need_to_manage_all(&self, grants: &[Grant]) -> Result<()> {
        if !self.need_role(Role::Admin)?.manages_all(grants) {
            return Err(self.refuse(
                "can only manage credentials within its own limits",
                Advice::StayWithinOwnLimits,
            ));
        }
        Ok(())
    }

    /// Requires an admin without limits, for what reaches the whole server, as hooks do.
    pub fn need_admin_of_everything(&self) -> Result<()> {
        if !self
            .need_role(Role::Admin)?
            .may(Grant::is_admin_of_everything)
        {
            let why = "is limited to some channels or projects, and this concerns the whole server";
            return Err(self.refuse(why, Advice::CoverEverything));
        }
        Ok(())
    }

    /// Refuses a token that expires. It may not make users and publishers, which never do.
    pub fn need_lasting(&self) -> Result<()> {
        if self.identity()?.expires_at.is_some() {
            return Err(self.refuse(
                "expires, and cannot make a credential that does not",
                Advice::UseLastingToken,
            ));
        }
        Ok(())
    }

    fn refuse(&self, why: &str, advice: Advice) -> Refusal {
        // No token of theirs can do more than their groups allow.
        let has_all_their_rights = |identity: &Identity| {
            identity.signed_in_at.is_some()
                && identity
                    .limit
                    .as_ref()
                    .is_none_or(Grant::is_admin_of_everything)
        };
        let is_about_rights = !matches!(
            advice,
            Advice::UseLastingToken | Advice::StayWithinOwnLimits
        );
        let advice = if is_about_rights && self.identity().is_ok_and(has_all_their_rights) {
            Advice::AskForGroup
        } else {
            advice
        };
        Refusal::forbidden(format!("{} {why}.", self.actor())).advising(advice)
    }
}

/// Checks the name of a token, user or publisher. A colon would end the user name in Basic authentication.
pub fn check_credential_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_alphanumeric() || "._-@+".contains(c);
    if name.is_empty()
        || name.len() > 100
        || !name.chars().all(allowed)
        || name.starts_with('.')
        || name == "__token__"
    {
        return Err(Refusal::invalid(format!(
            "{} cannot name a credential. Use up to 100 letters, digits and '._-@+', with no dot first.",
            quote(name)
        )).about("name"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rights_from_several_groups_do_not_mix() {
        let grant = |role, channel: &str, projects: &[&str]| Grant {
            role,
            channels: vec![channel.parse().unwrap()],
            projects: projects.iter().map(|glob| glob.parse().unwrap()).collect(),
        };
        let grants = vec![
            grant(Role::Admin, "dev", &["kern"]),
            grant(Role::Read, "*", &[]),
        ];
        let mut identity = Identity::new(Actor::User("ada".to_owned()), None, grants);
        let ada = Caller(Some(Arc::new(identity.clone())));
        assert!(ada.has_for(Role::Maintain, "dev", "kern") && ada.has(Role::Read, "stable"));
        assert!(!ada.has(Role::Publish, "stable") && !ada.has_for(Role::Publish, "dev", "other"));
        assert!(ada.need_to_configure("dev").is_err());
        assert!(
            ada.need_to_manage(&grant(Role::Read, "stable", &[]))
                .is_err()
        );

        identity.limit = Some(grant(Role::Publish, "*", &[]));
        let token = Caller(Some(Arc::new(identity)));
        assert!(token.has(Role::Publish, "dev") && !token.has(Role::Promote, "dev"));
        assert!(!token.has(Role::Publish, "stable"));
    }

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

    #[test]
    fn a_limit_to_projects_limits_only_writing() {
        let grant = Grant {
            role: Role::Promote,
            channels: vec!["dev".parse().unwrap()],
            projects: vec!["kern".parse().unwrap()],
        };
        let identity = Identity::new(Actor::User("ada".to_owned()), None, vec![grant]);
        let ada = Caller(Some(Arc::new(identity)));
        assert!(ada.need(Role::Read, "dev").is_ok());
        assert!(ada.need(Role::Read, "stable").is_err());
        for (role, channel, project, expected) in [
            (Role::Publish, "dev", "kern", None),
            (Role::Promote, "dev", "kern", None),
            (Role::Maintain, "dev", "kern", Some(Cause::Forbidden)),
            (Role::Publish, "dev", "reef", Some(Cause::Forbidden)),
            (Role::Publish, "stable", "kern", Some(Cause::Forbidden)),
        ] {
            let answer = ada.need_to_write(role, channel, &project.parse().unwrap());
            let cause = answer.err().map(|refusal| refusal.cause);
            assert_eq!(cause, expected, "{role} {channel} {project}");
        }
        let refusal = Caller::default().need(Role::Read, "dev").unwrap_err();
        assert_eq!(refusal.cause, Cause::Unauthenticated);
    }
}
