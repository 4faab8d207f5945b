//! Tokens, users, trusted publishers and browser sessions.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use super::Conn;
use super::connection::{Row, json};
use crate::model::access::{Grant, Identity};
use crate::model::api::{Publisher, TokenInfo};
use crate::model::refusal::Result;
use crate::model::time::Moment;

pub struct StoredToken {
    pub name: String,
    pub identity: Arc<Identity>,
    pub is_minted: bool,
    /// When this server last passed a use of it on to be recorded.
    pub noted_at: AtomicI64,
}

pub struct StoredUser {
    pub password_hash: String,
    pub identity: Arc<Identity>,
    pub created_at: Moment,
}

#[derive(Default)]
pub struct Credentials {
    /// By the SHA-256 of the secret.
    pub tokens: HashMap<[u8; 32], StoredToken>,
    pub users: HashMap<String, StoredUser>,
}

fn token_info(row: &mut Row) -> Result<TokenInfo> {
    Ok(TokenInfo {
        name: row.next()?,
        grant: row.json()?,
        created_at: row.moment()?,
        created_by: row.next()?,
        expires_at: row.optional_moment()?,
        last_used_at: row.optional_moment()?,
    })
}

impl Conn {
    pub async fn credentials(&mut self) -> Result<Credentials> {
        let sql = "SELECT name, access, created_at, created_by, expires_at, last_used_at, secret_sha256, publisher FROM tokens";
        let tokens = self.all(sql, args![], |row| {
            let (info, mut digest) = (token_info(row)?, [0; 32]);
            let is_digest = hex::decode_to_slice(row.next::<String>()?, &mut digest).is_ok();
            let is_minted = row.next::<Option<String>>()?.is_some();
            // A minted token acts as the CI run that it was made for.
            let name = if is_minted { info.created_by } else { format!("token:{}", info.name) };
            let identity = Arc::new(Identity { name, grant: info.grant, expires_at: info.expires_at });
            Ok(is_digest
                .then_some((digest, StoredToken { name: info.name, identity, is_minted, noted_at: AtomicI64::new(0) })))
        });
        let tokens = tokens.await?.into_iter().flatten().collect();
        let users = self.all("SELECT name, access, password_hash, created_at FROM users", args![], |row| {
            let name: String = row.next()?;
            let identity = Arc::new(Identity { name: format!("user:{name}"), grant: row.json()?, expires_at: None });
            Ok((name, StoredUser { identity, password_hash: row.next()?, created_at: row.moment()? }))
        });
        Ok(Credentials { tokens, users: users.await?.into_iter().collect() })
    }

    /// All but those minted for publishers.
    pub async fn tokens(&mut self) -> Result<Vec<TokenInfo>> {
        let sql = "SELECT name, access, created_at, created_by, expires_at, last_used_at FROM tokens WHERE publisher IS NULL ORDER BY name";
        self.all(sql, args![], token_info).await
    }

    /// False if the name or the secret is taken.
    pub async fn insert_token(
        &mut self,
        info: &TokenInfo,
        secret_sha256: &str,
        publisher: Option<&str>,
    ) -> Result<bool> {
        let sql = "INSERT INTO tokens (name, secret_sha256, access, publisher, created_at, created_by, expires_at) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING";
        let values = args![
            &info.name,
            secret_sha256,
            json(&info.grant)?,
            publisher,
            info.created_at,
            &info.created_by,
            info.expires_at
        ];
        Ok(self.run(sql, values).await? == 1)
    }

    pub async fn delete_token(&mut self, name: &str) -> Result<()> {
        self.run("DELETE FROM tokens WHERE name = $1", args![name]).await.map(drop)
    }

    pub async fn note_token_use(&mut self, name: &str, at: Moment) -> Result<()> {
        self.run("UPDATE tokens SET last_used_at = $2 WHERE name = $1", args![name, at]).await.map(drop)
    }

    /// False if the name is taken.
    pub async fn insert_user(&mut self, name: &str, password_hash: &str, grant: &Grant) -> Result<bool> {
        let sql = "INSERT INTO users (name, password_hash, access, created_at) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        Ok(self.run(sql, args![name, password_hash, json(grant)?, Moment::now()]).await? == 1)
    }

    /// False if the stored hash is no longer `old`.
    pub async fn swap_password_hash(&mut self, name: &str, old: &str, new: &str) -> Result<bool> {
        Ok(self
            .run("UPDATE users SET password_hash = $3 WHERE name = $1 AND password_hash = $2", args![name, old, new])
            .await?
            == 1)
    }

    pub async fn delete_user(&mut self, name: &str) -> Result<()> {
        self.run("DELETE FROM users WHERE name = $1", args![name]).await.map(drop)
    }

    pub async fn publishers(&mut self) -> Result<Vec<Publisher>> {
        self.all("SELECT definition FROM publishers ORDER BY name", args![], Row::json).await
    }

    /// False if the name is taken.
    pub async fn insert_publisher(&mut self, publisher: &Publisher) -> Result<bool> {
        let sql = "INSERT INTO publishers (name, definition) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        Ok(self.run(sql, args![&publisher.name, json(publisher)?]).await? == 1)
    }

    /// The tokens minted for it go too.
    pub async fn delete_publisher(&mut self, name: &str) -> Result<()> {
        self.run("DELETE FROM tokens WHERE publisher = $1", args![name]).await?;
        self.run("DELETE FROM publishers WHERE name = $1", args![name]).await.map(drop)
    }

    /// False if it was spent before.
    pub async fn spend_identity_token(&mut self, sha256: &str, expires_at: Moment) -> Result<bool> {
        let sql = "INSERT INTO spent_identity_tokens (sha256, expires_at) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        Ok(self.run(sql, args![sha256, expires_at]).await? == 1)
    }

    pub async fn insert_session(&mut self, secret_sha256: &str, fingerprint: &str, expires_at: Moment) -> Result<()> {
        let sql = "INSERT INTO sessions (secret_sha256, fingerprint, expires_at) VALUES ($1, $2, $3)";
        self.run(sql, args![secret_sha256, fingerprint, expires_at]).await.map(drop)
    }

    pub async fn session_fingerprint(&mut self, secret_sha256: &str) -> Result<Option<String>> {
        let sql = "SELECT fingerprint FROM sessions WHERE secret_sha256 = $1 AND expires_at > $2";
        self.optional(sql, args![secret_sha256, Moment::now()], Row::next).await
    }

    pub async fn delete_session(&mut self, secret_sha256: &str) -> Result<()> {
        self.run("DELETE FROM sessions WHERE secret_sha256 = $1", args![secret_sha256]).await.map(drop)
    }
}
