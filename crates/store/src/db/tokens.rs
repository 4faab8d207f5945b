//! Tokens.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use sqlx::{AssertSqlSafe, FromRow};

use model::access::Identity;
use model::access::actor::Actor;
use model::api::TokenInfo;
use model::hash::Sha256;
use model::refusal::Result;
use model::time::Moment;

use super::connection::Conn;
use super::value::{Value, from_json, parsed, to_json};

const SELECT: &str = "SELECT name, access, created_at, created_by, expires_at, last_used_at, secret_sha256, publisher, \
                      owner, old_secret_sha256, old_secret_ends_at FROM tokens";

/// One of a token's secrets. It has two after a rotation with an overlap.
pub struct StoredToken {
    pub name: String,
    pub secret: Sha256,
    pub identity: Arc<Identity>,
    /// The trusted publisher that it was minted for.
    pub publisher: Option<String>,
    /// When this server last passed a use of it on to be recorded.
    pub noted_at: AtomicI64,
}

#[derive(FromRow)]
struct Row {
    name: String,
    access: String,
    created_at: i64,
    created_by: String,
    expires_at: Option<i64>,
    last_used_at: Option<i64>,
    secret_sha256: String,
    publisher: Option<String>,
    owner: Option<String>,
    old_secret_sha256: Option<String>,
    old_secret_ends_at: Option<i64>,
}

fn info(row: &Row) -> Result<TokenInfo> {
    Ok(TokenInfo {
        name: row.name.clone(),
        grant: from_json(&row.access)?,
        created_at: Moment(row.created_at),
        created_by: parsed(&row.created_by)?,
        expires_at: row.expires_at.map(Moment),
        last_used_at: row.last_used_at.map(Moment),
        owner: row.owner.clone(),
    })
}

fn secrets(row: Row, owner: Option<&Identity>) -> Result<Vec<StoredToken>> {
    let TokenInfo {
        name,
        grant,
        created_by,
        expires_at,
        ..
    } = info(&row)?;
    let rights = match (&row.owner, owner) {
        (Some(_), Some(owner)) => Identity {
            limit: Some(grant),
            ..owner.clone()
        },
        (Some(_), None) => return Ok(Vec::new()),
        // A minted token acts as the CI run that it was made for.
        _ if row.publisher.is_some() => Identity::new(created_by, None, vec![grant]),
        _ => Identity::new(Actor::Token(name.clone()), None, vec![grant]),
    };
    let stored = |secret: &str, expires_at: Option<Moment>| -> Result<StoredToken> {
        let secret = parsed(secret)?;
        let identity = Identity {
            fingerprint: Some(secret),
            token: Some(name.clone()),
            expires_at,
            ..rights.clone()
        };
        Ok(StoredToken {
            name: name.clone(),
            secret,
            identity: Arc::new(identity),
            publisher: row.publisher.clone(),
            noted_at: AtomicI64::new(0),
        })
    };
    let mut secrets = vec![stored(&row.secret_sha256, expires_at)?];
    if let Some(old) = &row.old_secret_sha256 {
        secrets.push(stored(old, row.old_secret_ends_at.map(Moment))?);
    }
    Ok(secrets)
}

/// The queries about tokens.
pub struct TokenQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn tokens(&mut self) -> TokenQueries<'_> {
        TokenQueries { conn: self }
    }
}

impl TokenQueries<'_> {
    /// Each token's name and secrets. `owners` has the users whose personal tokens are among them.
    async fn stored_matching<'a>(
        &mut self,
        condition: &str,
        values: Vec<Value>,
        owners: impl Fn(&str) -> Option<&'a Identity> + Send + Sync,
    ) -> Result<Vec<(String, Vec<StoredToken>)>> {
        let stored = |row: Row| {
            let name = row.name.clone();
            let owner = row.owner.as_deref().and_then(&owners);
            Ok((name, secrets(row, owner)?))
        };
        self.conn
            .all(
                AssertSqlSafe(format!("{SELECT} WHERE {condition}")),
                values,
                stored,
            )
            .await
    }

    pub(super) async fn all_stored<'a>(
        &mut self,
        owners: impl Fn(&str) -> Option<&'a Identity> + Send + Sync,
    ) -> Result<Vec<(String, Vec<StoredToken>)>> {
        self.stored_matching("1 = 1", args![], owners).await
    }

    pub(super) async fn stored_of(
        &mut self,
        name: &str,
        owner: &Identity,
    ) -> Result<Vec<(String, Vec<StoredToken>)>> {
        self.stored_matching("owner = $1", args![name], |_| Some(owner))
            .await
    }

    /// A token's secrets, which are none if there is no such token.
    pub(super) async fn secrets(&mut self, name: &str) -> Result<Vec<StoredToken>> {
        let sql = format!("{SELECT} WHERE name = $1");
        let Some(row) = self
            .conn
            .optional::<Row, _>(AssertSqlSafe(sql), args![name], Ok)
            .await?
        else {
            return Ok(Vec::new());
        };
        let owner = match &row.owner {
            Some(owner) => self.conn.users().get(owner).await?,
            None => None,
        };
        secrets(row, owner.as_ref().map(|user| &*user.identity))
    }

    async fn matching(&mut self, condition: &str, values: Vec<Value>) -> Result<Vec<TokenInfo>> {
        let sql = format!("{SELECT} WHERE publisher IS NULL AND {condition} ORDER BY name");
        self.conn
            .all(AssertSqlSafe(sql), values, |row| info(&row))
            .await
    }

    /// All tokens but those minted for publishers.
    pub async fn all(&mut self) -> Result<Vec<TokenInfo>> {
        self.matching("1 = 1", args![]).await
    }

    pub async fn of_user(&mut self, owner: &str) -> Result<Vec<TokenInfo>> {
        self.matching("owner = $1", args![owner]).await
    }

    pub async fn get(&mut self, name: &str) -> Result<Option<TokenInfo>> {
        Ok(self.matching("name = $1", args![name]).await?.pop())
    }

    /// How many tokens of services end between the two moments.
    pub async fn count_ending(&mut self, after: Moment, by: Moment) -> Result<i64> {
        let sql = "SELECT COUNT(*) FROM tokens WHERE publisher IS NULL AND owner IS NULL AND expires_at > $1 AND expires_at <= $2";
        self.conn.number(sql, args![after, by]).await
    }

    /// Adds a token, and returns false if its name or secret is taken. The owner has a statement of its own, so that
    /// `reset-admin-token` can add one to a database of any format.
    pub async fn insert(
        &mut self,
        info: &TokenInfo,
        secret: Sha256,
        publisher: Option<&str>,
    ) -> Result<bool> {
        let sql = "INSERT INTO tokens (name, secret_sha256, access, publisher, created_at, created_by, expires_at) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING";
        let TokenInfo {
            name,
            grant,
            created_at,
            created_by,
            expires_at,
            owner,
            ..
        } = info;
        let values = args![
            name,
            secret,
            to_json(grant)?,
            publisher,
            *created_at,
            created_by,
            *expires_at
        ];
        let is_new = self.conn.run(sql, values).await? == 1;
        if is_new && let Some(owner) = owner {
            self.conn
                .run(
                    "UPDATE tokens SET owner = $2 WHERE name = $1",
                    args![name, owner],
                )
                .await?;
        }
        Ok(is_new)
    }

    /// Gives a token a new secret. The present one works until `old_ends_at`, and any before it no longer.
    pub async fn rotate(
        &mut self,
        info: &TokenInfo,
        secret: Sha256,
        old_ends_at: Moment,
    ) -> Result<()> {
        let sql = "UPDATE tokens SET old_secret_sha256 = CASE WHEN $3 > $4 THEN secret_sha256 END, old_secret_ends_at = $3, \
                   secret_sha256 = $2, created_at = $4, created_by = $5, expires_at = $6 WHERE name = $1";
        let values = args![
            &info.name,
            secret,
            old_ends_at,
            info.created_at,
            &info.created_by,
            info.expires_at
        ];
        self.conn.run(sql, values).await.map(drop)
    }

    pub async fn delete(&mut self, name: &str) -> Result<()> {
        self.conn
            .run("DELETE FROM tokens WHERE name = $1", args![name])
            .await
            .map(drop)
    }

    pub async fn delete_all_of(&mut self, owner: &str) -> Result<()> {
        self.conn
            .run("DELETE FROM tokens WHERE owner = $1", args![owner])
            .await
            .map(drop)
    }

    pub async fn note_use(&mut self, name: &str, at: Moment) -> Result<()> {
        self.conn
            .run(
                "UPDATE tokens SET last_used_at = $2 WHERE name = $1",
                args![name, at],
            )
            .await
            .map(drop)
    }
}
