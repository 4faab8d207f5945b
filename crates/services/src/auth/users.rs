//! Users, and the passwords of those who have one.

use std::net::IpAddr;

use boxed::boxed;
use model::access::{Caller, Grant, Role, check_credential_name};
use model::advice::Advice;
use model::api::{ImportReport, NewUser, UserChange, UserImport, UserInfo};
use model::journal::event::CredentialChange;
use model::refusal::{Refusal, Result};
use store::db::{StoredUser, Write};
use wheel::packaging::text::quote;

use super::htpasswd::Secret;
use super::passwords::{MAX_PASSWORD_BYTES, is_current};
use super::tokens::TOKEN_PREFIX;
use super::{Auth, Login, htpasswd, legacy};

const MAX_IMPORTED_USERS: usize = 10_000;
const SHORTEST_PASSWORD: usize = 12;

impl Auth {
    pub(super) async fn check_password(&self, login: &Login, from: IpAddr) -> Result<Caller> {
        loop {
            let user = self.user_with_password(&login.user);
            if user.is_none()
                && (!self.db.in_memory.has_users() || login.secret.starts_with(TOKEN_PREFIX))
            {
                return Ok(Caller::default());
            }
            let password = self.passwords.verify(login, user.as_deref(), from).await?;
            let Some((user, password)) = user.zip(password) else {
                return Ok(Caller::default());
            };
            let is_unchanged = || self.db.in_memory.identity(&user.fingerprint).is_some();
            if !is_current(&user.password_hash) && self.db.is_reachable() && is_unchanged() {
                // If this fails, the old hash stays for the next login.
                let _ = self.rehash(&user, password).await;
            }
            // Hashing takes a while. If the stored hash has changed meanwhile, the new one decides.
            if is_unchanged() {
                return Ok(Caller(Some(user.identity.clone())));
            }
        }
    }

    async fn rehash(&self, user: &StoredUser, password: String) -> Result<()> {
        let hash = self.passwords.hash(password).await?;
        let mut write = self.db.write().await?;
        if write
            .users()
            .swap_password_hash(&user.name, &user.password_hash, &hash)
            .await?
        {
            write.log_credential(
                &user.identity.actor,
                CredentialChange::UserRehash {
                    name: user.name.clone(),
                },
            );
        }
        write.commit().await
    }

    #[boxed]
    pub async fn users(&self, caller: &Caller) -> Result<Vec<UserInfo>> {
        let admin = caller.need_role(Role::Admin)?;
        let users = self.db.read().await?.users().all().await?.into_iter();
        let mut users: Vec<UserInfo> = users
            .filter(|user| admin.manages_all(&user.identity.grants))
            .map(info)
            .collect();
        users.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(users)
    }

    #[boxed]
    pub async fn user(&self, name: &str, caller: &Caller) -> Result<UserInfo> {
        caller.need_role(Role::Admin)?;
        let user = self
            .db
            .read()
            .await?
            .users()
            .get(name)
            .await?
            .ok_or_else(|| no_user(name))?;
        caller.need_to_manage_all(&user.identity.grants)?;
        Ok(info(user))
    }

    #[boxed]
    pub async fn add_user(&self, new: NewUser, caller: &Caller) -> Result<UserInfo> {
        let NewUser {
            name,
            grant,
            password,
        } = new;
        need_to_add(caller, &grant)?;
        check_credential_name(&name)?;
        check_new_password(&password)?;
        let hash = self.passwords.hash(password).await?;
        let (mut write, caller) = self.begin(caller).await?;
        need_to_add(&caller, &grant)?;
        let created_at = write.now;
        if !write
            .users()
            .insert(&name, &hash, &grant, created_at)
            .await?
        {
            return Err(Refusal::invalid(format!("The user {name} exists already."))
                .advising(Advice::ChangeUser));
        }
        write.log_credential(
            caller.actor(),
            CredentialChange::UserAdd {
                name: name.clone(),
                grant: grant.clone(),
            },
        );
        commit_with_info(write, &name).await
    }

    /// Changes a user's rights, and with them those of their personal tokens. A new password is set too, or nothing is.
    #[boxed]
    pub async fn change_user(
        &self,
        name: &str,
        change: UserChange,
        password: Option<&str>,
        caller: &Caller,
    ) -> Result<UserInfo> {
        caller.need_role(Role::Admin)?;
        let mut new_hash = None;
        if let Some(password) = password {
            check_new_password(password)?;
            new_hash = Some(self.passwords.hash(password.to_owned()).await?);
        }
        let (mut write, caller) = self.begin(caller).await?;
        let user = write
            .users()
            .get(name)
            .await?
            .ok_or_else(|| no_user(name))?;
        caller.need_to_manage_all(&user.identity.grants)?;
        let old_hash = user.password_hash.clone();
        let Some(old) = info(user).grant else {
            return Err(Refusal::invalid(format!(
                "{name} comes from single sign-on, and has the rights of their groups."
            ))
            .advising(Advice::ChangeGroups));
        };
        let grant = Grant {
            role: change.role.unwrap_or(old.role),
            channels: change.channels.unwrap_or(old.channels.clone()),
            projects: change.projects.unwrap_or(old.projects.clone()),
        };
        need_to_add(&caller, &grant)?;
        if grant != old {
            write.users().set_grant(name, &grant).await?;
            let name = name.to_owned();
            write.log_credential(caller.actor(), CredentialChange::UserSet { name, grant });
        }
        if let Some(hash) = new_hash {
            write
                .users()
                .swap_password_hash(name, &old_hash, &hash)
                .await?;
            let name = name.to_owned();
            write.log_credential(caller.actor(), CredentialChange::UserPasswd { name });
        }
        commit_with_info(write, name).await
    }

    /// Sets the caller's own password, if `old` is what it is now.
    #[boxed]
    pub async fn change_own_password(
        &self,
        name: &str,
        old: &str,
        new: &str,
        caller: &Caller,
        from: IpAddr,
    ) -> Result<()> {
        if Self::need_user(caller)? != name {
            return Err(Refusal::forbidden(format!(
                "An old password changes only one's own, and you are {}. Leave it out.",
                caller.actor()
            )));
        }
        let login = Login {
            user: name.to_owned(),
            secret: old.to_owned(),
        };
        let by_password = self.check_password(&login, from).await?;
        if by_password.0.is_none() {
            return Err(Refusal::forbidden(
                "The old password is wrong. Type it again, or ask an admin for a new one.",
            )
            .about("old-password"));
        }
        self.set_password(name, new.to_owned(), &by_password).await
    }

    /// Sets a password. Users who change their own must send the old one: a personal token must not gain what it lacks.
    #[boxed]
    pub async fn set_password(&self, name: &str, password: String, caller: &Caller) -> Result<()> {
        let asker = caller.identity()?;
        let is_own = asker.user() == Some(name) && asker.token.is_none();
        if asker.user() == Some(name) && !is_own && caller.need_role(Role::Admin).is_err() {
            return Err(Refusal::forbidden(
                "A token cannot change its owner's password. Send the old password too, or ask an admin.",
            ));
        }
        if !is_own {
            caller.need_role(Role::Admin)?;
            caller.need_lasting()?;
        }
        check_new_password(&password)?;
        let hash = self.passwords.hash(password).await?;
        let (mut write, caller) = self.begin(caller).await?;
        let user = write
            .users()
            .get(name)
            .await?
            .ok_or_else(|| no_user(name))?;
        if !is_own {
            caller.need_to_manage_all(&user.identity.grants)?;
        }
        if !user.has_password() {
            return Err(Refusal::invalid(format!(
                "{name} comes from single sign-on, and has no password. Use a personal token."
            )));
        }
        write
            .users()
            .swap_password_hash(name, &user.password_hash, &hash)
            .await?;
        write.log_credential(
            caller.actor(),
            CredentialChange::UserPasswd { name: user.name },
        );
        write.commit().await
    }

    #[boxed]
    pub async fn remove_user(&self, name: &str, caller: &Caller) -> Result<()> {
        caller.need_role(Role::Admin)?;
        let (mut write, caller) = self.begin(caller).await?;
        let user = write
            .users()
            .get(name)
            .await?
            .ok_or_else(|| no_user(name))?;
        caller.need_to_manage_all(&user.identity.grants)?;
        write.users().delete(name).await?;
        write.log_credential(
            caller.actor(),
            CredentialChange::UserRemove { name: user.name },
        );
        write.commit().await
    }

    #[boxed]
    pub async fn import_users(&self, import: &UserImport, caller: &Caller) -> Result<ImportReport> {
        need_to_add(caller, &import.grant)?;
        if htpasswd::lines(&import.htpasswd).count() > MAX_IMPORTED_USERS {
            return Err(Refusal::invalid(format!(
                "The file has over {MAX_IMPORTED_USERS} users. Import it in parts."
            )));
        }
        let (users, problems) = htpasswd::parse(&import.htpasswd);
        let mut hashed = Vec::new();
        for (name, secret) in users {
            hashed.push(match secret {
                Secret::Hashed(hash) => (name, hash.to_owned()),
                Secret::Plain(password) => (name, self.passwords.hash(password.to_owned()).await?),
            });
        }
        let warnings = htpasswd::ambiguous_lines(&import.htpasswd);
        let mut report = ImportReport {
            problems,
            warnings,
            ..ImportReport::default()
        };
        let (mut write, caller) = self.begin(caller).await?;
        need_to_add(&caller, &import.grant)?;
        let now = write.now;
        for (name, hash) in hashed {
            let is_new = write
                .users()
                .insert(name, &hash, &import.grant, now)
                .await?;
            if is_new {
                report.imported.push(name.to_owned());
            } else {
                report.existing.push(name.to_owned());
            }
        }
        let change = CredentialChange::UserImport {
            users: report.imported.len(),
            grant: import.grant.clone(),
        };
        write.log_credential(caller.actor(), change);
        write.commit().await.map(|()| report)
    }
}

fn need_to_add(caller: &Caller, grant: &Grant) -> Result<()> {
    caller.need_to_manage(grant)?;
    caller.need_lasting()
}

fn info(user: StoredUser) -> UserInfo {
    let password_kind = match &user.password_hash {
        _ if !user.has_password() => "none",
        hash if is_current(hash) => "argon2id",
        hash => legacy::kind(hash).unwrap_or("plain"),
    };
    // Someone from single sign-on has the rights of their groups, and no grant of their own.
    let grant = if user.has_password() {
        user.identity.grants.first().cloned()
    } else {
        None
    };
    UserInfo {
        grant,
        password_kind: password_kind.to_owned(),
        created_at: user.created_at,
        signed_in_at: user.identity.signed_in_at,
        groups: user.groups,
        name: user.name,
    }
}

async fn commit_with_info(mut write: Write<'_>, name: &str) -> Result<UserInfo> {
    let user = write
        .users()
        .get(name)
        .await?
        .ok_or_else(|| no_user(name))?;
    write.commit().await.map(|()| info(user))
}

fn no_user(name: &str) -> Refusal {
    Refusal::absent(format!("There is no user {}.", quote(name))).advising(Advice::List("user"))
}

/// Checks a new password's length. Those that are stored or imported may be shorter.
pub fn check_new_password(password: &str) -> Result<()> {
    if password.chars().count() < SHORTEST_PASSWORD || password.len() > MAX_PASSWORD_BYTES {
        return Err(Refusal::invalid(format!(
            "A password has at least {SHORTEST_PASSWORD} characters, and at most {MAX_PASSWORD_BYTES} bytes. Choose another."
        )));
    }
    Ok(())
}
