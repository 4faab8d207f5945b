//! Users, who log in with a password.

use std::net::IpAddr;

use super::htpasswd::{self, Secret};
use super::passwords::{MAX_PASSWORD_BYTES, is_current};
use super::tokens::{TOKEN_PREFIX, need_lasting};
use super::{Auth, Login, legacy};
use crate::db::{Credentials, StoredUser};
use crate::model::access::{Caller, Role, check_credential_name};
use crate::model::api::{ImportReport, NewUser, UserImport, UserInfo};
use crate::model::refusal::{Refusal, Result};
use crate::model::time::Moment;
use crate::packaging::text::{count, quote};

const MAX_IMPORTED_USERS: usize = 10_000;

impl Auth {
    pub(super) async fn check_password(&self, login: &Login, from: IpAddr) -> Result<Caller> {
        let credentials = self.db.mirror.credentials().clone();
        let user = credentials.users.get(&login.user);
        if user.is_none() && (credentials.users.is_empty() || login.secret.starts_with(TOKEN_PREFIX)) {
            return Ok(Caller::default());
        }
        let password = self.passwords.verify(login, user.map(|user| user.password_hash.as_str()), from).await?;
        let Some((user, password)) = user.zip(password) else { return Ok(Caller::default()) };
        if !is_current(&user.password_hash) && self.db.is_reachable() {
            // If this fails, the old hash stays for the next login.
            let _ = self.store_password(&login.user, user, password, &user.identity.name, "user-rehash").await;
        }
        Ok(Caller(Some(user.identity.clone())))
    }

    /// False if the stored hash changed meanwhile.
    async fn store_password(
        &self,
        name: &str,
        user: &StoredUser,
        password: String,
        actor: &str,
        action: &str,
    ) -> Result<bool> {
        let hash = self.passwords.hash(password).await?;
        let mut write = self.db.write().await?;
        let is_stored = write.swap_password_hash(name, &user.password_hash, &hash).await?;
        if is_stored {
            write.log_credential(actor, action, name.to_owned()).await?;
        }
        write.commit().await.map(|()| is_stored)
    }

    pub async fn users(&self, caller: &Caller) -> Result<Vec<UserInfo>> {
        let admin = caller.need_role(Role::Admin)?;
        let users = self.db.read().await?.credentials().await?.users.into_iter();
        let mut users: Vec<UserInfo> = users
            .filter(|(_, user)| admin.grant.covers(&user.identity.grant))
            .map(|(name, user)| UserInfo {
                name,
                grant: user.identity.grant.clone(),
                password_kind: legacy::kind(&user.password_hash).unwrap_or("argon2id").to_owned(),
                created_at: user.created_at,
            })
            .collect();
        users.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(users)
    }

    pub async fn add_user(&self, new: NewUser, caller: &Caller) -> Result<UserInfo> {
        let NewUser { name, grant, password } = new;
        caller.need_to_manage(&grant)?;
        need_lasting(caller)?;
        check_credential_name(&name)?;
        let hash = self.passwords.hash(checked(password)?).await?;
        let mut write = self.db.write().await?;
        if !write.insert_user(&name, &hash, &grant).await? {
            return Err(Refusal::invalid(format!(
                "The user {name} exists already. Use 'wheelyard user passwd', or remove them first."
            )));
        }
        write.log_credential(caller.name(), "user-add", format!("{name}: {grant}")).await?;
        write.commit().await?;
        Ok(UserInfo { name, grant, password_kind: "argon2id".to_owned(), created_at: Moment::now() })
    }

    /// Users may change their own.
    pub async fn set_password(&self, name: &str, password: String, caller: &Caller) -> Result<()> {
        let is_own = caller.identity()?.name.strip_prefix("user:") == Some(name);
        if !is_own {
            caller.need_role(Role::Admin)?;
            need_lasting(caller)?;
        }
        let password = checked(password)?;
        loop {
            let credentials = self.db.read().await?.credentials().await?;
            let user = find(&credentials, name)?;
            if !is_own {
                caller.need_to_manage(&user.identity.grant)?;
            }
            if self.store_password(name, user, password.clone(), caller.name(), "user-passwd").await? {
                return Ok(());
            }
        }
    }

    pub async fn remove_user(&self, name: &str, caller: &Caller) -> Result<()> {
        caller.need_role(Role::Admin)?;
        let mut write = self.db.write().await?;
        caller.need_to_manage(&find(&write.credentials().await?, name)?.identity.grant)?;
        write.delete_user(name).await?;
        write.log_credential(caller.name(), "user-remove", name.to_owned()).await?;
        write.commit().await
    }

    pub async fn import_users(&self, import: &UserImport, caller: &Caller) -> Result<ImportReport> {
        caller.need_to_manage(&import.grant)?;
        need_lasting(caller)?;
        if htpasswd::lines(&import.htpasswd).count() > MAX_IMPORTED_USERS {
            return Err(Refusal::invalid(format!("The file has over {MAX_IMPORTED_USERS} users. Import it in parts.")));
        }
        let ((users, problems), mut hashed) = (htpasswd::parse(&import.htpasswd), Vec::new());
        for (name, secret) in users {
            hashed.push(match secret {
                Secret::Hashed(hash) => (name, hash.to_owned()),
                Secret::Plain(password) => (name, self.passwords.hash(password.to_owned()).await?),
            });
        }
        let mut report = ImportReport { problems, ..ImportReport::default() };
        let mut write = self.db.write().await?;
        for (name, hash) in hashed {
            let is_new = write.insert_user(name, &hash, &import.grant).await?;
            if is_new { &mut report.imported } else { &mut report.existing }.push(name.to_owned());
        }
        let detail = format!("{}: {}", count(report.imported.len(), "user"), import.grant);
        write.log_credential(caller.name(), "user-import", detail).await?;
        write.commit().await.map(|()| report)
    }
}

fn find<'a>(credentials: &'a Credentials, name: &str) -> Result<&'a StoredUser> {
    let absent = || Refusal::absent(format!("There is no user {}. 'wheelyard user list' shows them.", quote(name)));
    credentials.users.get(name).ok_or_else(absent)
}

fn checked(password: String) -> Result<String> {
    if password.is_empty() || password.len() > MAX_PASSWORD_BYTES {
        return Err(Refusal::invalid(format!("A password has 1 to {MAX_PASSWORD_BYTES} bytes. Choose another.")));
    }
    Ok(password)
}
