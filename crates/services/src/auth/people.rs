//! What becomes of someone whom the provider has vouched for.

use boxed::boxed;
use serde_json::Value;

use model::access::check_credential_name;
use model::hash::Sha256;
use model::journal::event::CredentialChange;
use model::refusal::{Refusal, Result};
use store::db::Write;
use wheel::packaging::text::quote;

use super::Auth;
use super::claims::text;
use super::groups::{LONGEST_GROUP_NAME, MOST_GROUPS};
use super::oidc::Claims;
use super::sessions::start_session;

const GROUPS_SHOWN: usize = 20;
/// The longest name, which leaves room for the suffix that tells two people of one name apart.
const LONGEST_NAME: usize = 80;

pub struct Person {
    /// A hash of the issuer and its id for them. Only this counts, since names and addresses can be given again.
    subject: Sha256,
    name: String,
    groups: Vec<String>,
}

/// A claim, which may lie inside others, as `realm_access.roles` does.
pub fn find_claim<'a>(claims: &'a Claims, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| {
        let (first, rest) = name.split_once('.')?;
        find_claim(claims.get(first)?.as_object()?, rest)
    })
}

fn verified_email(claims: &Claims) -> Option<String> {
    // Some providers send the flag as a string.
    if text(claims, "email_verified")? != "true" {
        return None;
    }
    text(claims, "email")
}

pub fn name_in(claims: &Claims) -> Option<String> {
    text(claims, "preferred_username").or_else(|| verified_email(claims))
}

fn groups_in(claims: &Claims, groups_claim: &str) -> Vec<String> {
    if groups_claim == "email" {
        return Vec::from_iter(verified_email(claims));
    }
    match find_claim(claims, groups_claim) {
        Some(Value::Array(all)) => all
            .iter()
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect(),
        Some(Value::String(one)) => vec![one.clone()],
        _ => Vec::new(),
    }
}

/// Makes a valid user name of any text. It is in ASCII, so that no name looks like another.
fn user_name(text: &str) -> String {
    let plain = |c: char| {
        if c.is_ascii_alphanumeric() || "._-@".contains(c) {
            c
        } else {
            '-'
        }
    };
    let name: String = text.chars().map(plain).take(LONGEST_NAME).collect();
    if check_credential_name(&name).is_ok() {
        name
    } else {
        format!("user{name}")
    }
}

impl Person {
    pub fn new(issuer: &str, subject: &str, claims: &Claims, groups_claim: &str) -> Self {
        let mut groups = groups_in(claims, groups_claim);
        groups.retain(|name| name.len() <= LONGEST_GROUP_NAME);
        Self {
            subject: Sha256::of(format!("{issuer}\n{subject}")),
            name: user_name(name_in(claims).as_deref().unwrap_or(subject)),
            groups,
        }
    }

    fn without_rights(&self) -> Refusal {
        let shown: Vec<String> = self
            .groups
            .iter()
            .take(GROUPS_SHOWN)
            .map(|name| quote(name))
            .collect();
        // An admin who sets up sign-on needs to see what the provider sends.
        tracing::warn!(
            person = self.name,
            groups = shown.join(", "),
            "a sign-in is refused, since no group has rights"
        );
        if shown.is_empty() {
            return Refusal::forbidden(format!(
                "The provider names no group for {}, so they have no rights here. Ask an admin for a group, or to check which claim holds them.",
                self.name
            ));
        }
        Refusal::forbidden(format!(
            "No group of {} has rights here. Ask an admin to give some to one of these: {}.",
            self.name,
            shown.join(", ")
        ))
    }
}

/// Gives their name here. They never become an existing user, whose name anyone might take at the provider.
async fn enrol(write: &mut Write<'_>, person: &Person) -> Result<String> {
    let now = write.now;
    for name in [
        person.name.clone(),
        format!("{}+{}", person.name, person.subject.first_digits(8)),
    ] {
        if write
            .users()
            .insert_subject(&name, person.subject, now)
            .await?
        {
            return Ok(name);
        }
    }
    Err(Refusal::forbidden(format!(
        "The name {} is taken here. Ask an admin to remove that user.",
        person.name
    )))
}

impl Auth {
    /// Records their groups, and gives the secret for the cookie. Someone who has never had rights is not stored.
    #[boxed]
    pub async fn admit(&self, mut person: Person) -> Result<String> {
        let mut write = self.db.write().await?;
        let now = write.now;
        let groups = write.users().groups().await?;
        let has_rights = |name: &String| groups.iter().any(|group| group.name == *name);
        // Groups without rights are kept too, as far as there is room, so that `group set` needs no new sign-in.
        person.groups.sort_by_cached_key(|name| !has_rights(name));
        person.groups.truncate(MOST_GROUPS);
        let name = match write.users().with_subject(person.subject).await? {
            Some(user) => {
                if self.end_of(&user.identity).is_some_and(|end| end <= now) {
                    write.tokens().delete_all_of(&user.name).await?;
                }
                user.name
            }
            None if person.groups.iter().any(has_rights) => enrol(&mut write, &person).await?,
            None => return Err(person.without_rights()),
        };
        write
            .users()
            .note_sign_in(&name, &person.groups, now)
            .await?;
        let user = write
            .users()
            .get(&name)
            .await?
            .ok_or_else(|| Refusal::internal("a user was not stored"))?;
        let rights = user
            .identity
            .grants
            .iter()
            .map(ToString::to_string)
            .collect();
        write.log_credential(
            &user.identity.actor,
            CredentialChange::UserSignIn { name, rights },
        );
        // A sign-in without rights is stored too, since it takes away those of the last one.
        let session = if user.groups.is_empty() {
            Err(person.without_rights())
        } else {
            Ok(start_session(&mut write, user.fingerprint).await?)
        };
        write.commit().await.and(session)
    }
}
