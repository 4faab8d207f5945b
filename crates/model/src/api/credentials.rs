//! Tokens, users, groups and trusted publishers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::actor::Actor;
use crate::access::{Grant, Role};
use crate::glob::Glob;
use crate::time::{Moment, Period};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    /// Without it, a personal token has all the rights of its owner.
    pub grant: Option<Grant>,
    /// How long it lasts, such as `90d`.
    pub expires: Option<String>,
    /// Whether it acts as the user who makes it, and ends with them. Users who are no admins make no others.
    #[serde(default)]
    pub personal: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TokenInfo {
    pub name: String,
    pub grant: Grant,
    pub created_at: Moment,
    pub created_by: Actor,
    pub expires_at: Option<Moment>,
    pub last_used_at: Option<Moment>,
    /// Of a personal token, whose grant only limits the owner's rights.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

impl TokenInfo {
    /// What it may do, in words.
    pub fn access(&self) -> String {
        match &self.owner {
            Some(owner) if self.grant.is_admin_of_everything() => format!("as {owner}"),
            Some(owner) => format!("as {owner}, up to {}", self.grant),
            None => self.grant.to_string(),
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct CreatedToken {
    /// The secret, which is shown this once.
    pub token: String,
    #[serde(flatten)]
    pub info: TokenInfo,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    pub name: String,
    pub grant: Grant,
    pub password: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPassword {
    /// For users who change their own with a token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old: Option<String>,
    pub password: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UserInfo {
    pub name: String,
    /// Null for someone from single sign-on, who has the rights of their groups.
    pub grant: Option<Grant>,
    /// `argon2id`, `none` with single sign-on, or the kind of an imported hash until its first use.
    pub password_kind: String,
    pub created_at: Moment,
    /// Those of their groups that have rights here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Through single sign-on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signed_in_at: Option<Moment>,
}

impl UserInfo {
    /// What they may do, in words.
    pub fn access(&self) -> String {
        match &self.grant {
            Some(grant) => grant.to_string(),
            None if self.groups.is_empty() => "no group".to_owned(),
            None => format!("as {}", self.groups.join(", ")),
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UserImport {
    /// The text of an htpasswd file.
    pub htpasswd: String,
    pub grant: Grant,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ImportReport {
    pub imported: Vec<String>,
    /// Users who were there already, and were left as they are.
    pub existing: Vec<String>,
    pub problems: Vec<LineProblem>,
    /// Lines that were imported, but could have meant something else.
    pub warnings: Vec<LineProblem>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LineProblem {
    pub line: usize,
    pub problem: String,
}

/// The most that a publisher's own keys may take.
pub const MAX_KEYS_BYTES: u64 = 64 << 10;

/// A CI system whose identity tokens are exchanged for short-lived tokens of ours.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Publisher {
    pub name: String,
    /// `github`, `gitlab` or an issuer's URL.
    pub issuer: String,
    /// Every one must hold. `*` in a value stands for any text.
    pub claims: BTreeMap<String, String>,
    pub grant: Grant,
    /// How long a minted token lasts, such as `2h`. 15 minutes unless given, and a day at most.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lifetime: Option<String>,
    /// The issuer's public keys as JSON, or their URL. Without this, its discovery document says where they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jwks: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    /// How long the old secret goes on working. Without it, that ends at once.
    pub overlap: Option<Period>,
}

/// What is left out stays, and an empty list means everywhere.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UserChange {
    pub role: Option<Role>,
    pub channels: Option<Vec<Glob>>,
    pub projects: Option<Vec<Glob>>,
}

/// The rights of those whom single sign-on names as members.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub name: String,
    pub grant: Grant,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Whoami {
    pub actor: Actor,
    /// The name of the token that was sent, if one was.
    pub token: Option<String>,
    /// Each holds by itself.
    pub grants: Vec<Grant>,
    /// A personal token may do only what this allows too.
    pub limit: Option<Grant>,
    /// From single sign-on, as of the last sign-in.
    pub groups: Vec<String>,
    /// A sign-in moves the end of a token that has none of its own.
    pub expires_at: Option<Moment>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct LoginWays {
    pub single_sign_on: bool,
    /// Where a code is approved.
    pub page: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LoginClaim {
    /// What the code was derived from.
    pub secret: String,
    /// For the token.
    pub name: String,
}
