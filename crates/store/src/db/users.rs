//! Users, and the groups that give those from single sign-on their rights.

use std::sync::Arc;

use sqlx::{AssertSqlSafe, FromRow};

use model::access::actor::Actor;
use model::access::{Grant, Identity};
use model::api::Group;
use model::hash::Sha256;
use model::refusal::Result;
use model::time::Moment;

use super::connection::Conn;
use super::value::{Value, from_json, to_json};

pub struct StoredUser {
    pub name: String,
    /// Empty for someone from single sign-on.
    pub password_hash: String,
    /// Changes with the password, and differs between users who share one.
    pub fingerprint: Sha256,
    pub identity: Arc<Identity>,
    pub created_at: Moment,
    /// The user's groups that have rights here.
    pub groups: Vec<String>,
}

#[derive(FromRow)]
struct Row {
    name: String,
    access: String,
    password_hash: String,
    created_at: i64,
    subject: Option<String>,
    group_names: Option<String>,
    signed_in_at: Option<i64>,
}

impl StoredUser {
    pub fn has_password(&self) -> bool {
        self.identity.signed_in_at.is_none()
    }
}

fn stored_user(row: Row, all_groups: &[Group]) -> Result<StoredUser> {
    let Row {
        name,
        access,
        password_hash,
        created_at,
        subject,
        group_names,
        signed_in_at,
    } = row;
    let fingerprint = Sha256::of(match subject {
        Some(subject) => format!("{name}:{subject}:{created_at}"),
        None => format!("{name}:{password_hash}"),
    });
    let names: Vec<String> = group_names
        .as_deref()
        .map(from_json)
        .transpose()?
        .unwrap_or_default();
    let groups: Vec<&Group> = all_groups
        .iter()
        .filter(|group| names.contains(&group.name))
        .collect();
    let own: Option<Grant> = from_json(&access)?;
    let grants = own
        .into_iter()
        .chain(groups.iter().map(|group| group.grant.clone()))
        .collect();
    let identity = Identity::new(Actor::User(name.clone()), Some(fingerprint), grants);
    Ok(StoredUser {
        name,
        password_hash,
        fingerprint,
        identity: Arc::new(Identity {
            signed_in_at: signed_in_at.map(Moment),
            ..identity
        }),
        created_at: Moment(created_at),
        groups: groups.iter().map(|group| group.name.clone()).collect(),
    })
}

/// The queries about users and groups.
pub struct UserQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn users(&mut self) -> UserQueries<'_> {
        UserQueries { conn: self }
    }
}

impl UserQueries<'_> {
    async fn matching(&mut self, condition: &str, values: Vec<Value>) -> Result<Vec<StoredUser>> {
        let groups = self.groups().await?;
        let sql = format!(
            "SELECT name, access, password_hash, created_at, subject, group_names, signed_in_at FROM users WHERE {condition}"
        );
        self.conn
            .all(AssertSqlSafe(sql), values, |row| stored_user(row, &groups))
            .await
    }

    pub async fn all(&mut self) -> Result<Vec<StoredUser>> {
        self.matching("1 = 1", args![]).await
    }

    pub async fn get(&mut self, name: &str) -> Result<Option<StoredUser>> {
        Ok(self.matching("name = $1", args![name]).await?.pop())
    }

    pub async fn with_subject(&mut self, subject: Sha256) -> Result<Option<StoredUser>> {
        Ok(self.matching("subject = $1", args![subject]).await?.pop())
    }

    /// Adds a user with a password. Returns false if the name is taken.
    pub async fn insert(
        &mut self,
        name: &str,
        password_hash: &str,
        grant: &Grant,
        now: Moment,
    ) -> Result<bool> {
        let sql = "INSERT INTO users (name, password_hash, access, created_at) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        Ok(self
            .conn
            .run(sql, args![name, password_hash, to_json(grant)?, now])
            .await?
            == 1)
    }

    /// Adds a user from single sign-on. Returns false if the name is taken.
    pub async fn insert_subject(
        &mut self,
        name: &str,
        subject: Sha256,
        now: Moment,
    ) -> Result<bool> {
        let sql = "INSERT INTO users (name, password_hash, access, created_at, subject) VALUES ($1, '', 'null', $2, $3) \
                   ON CONFLICT DO NOTHING";
        Ok(self.conn.run(sql, args![name, now, subject]).await? == 1)
    }

    pub async fn note_sign_in(&mut self, name: &str, groups: &[String], now: Moment) -> Result<()> {
        let sql = "UPDATE users SET group_names = $2, signed_in_at = $3 WHERE name = $1";
        self.conn
            .run(sql, args![name, to_json(&groups)?, now])
            .await
            .map(drop)
    }

    pub async fn set_grant(&mut self, name: &str, grant: &Grant) -> Result<()> {
        self.conn
            .run(
                "UPDATE users SET access = $2 WHERE name = $1",
                args![name, to_json(grant)?],
            )
            .await
            .map(drop)
    }

    /// Replaces a password's hash. Returns false if the stored hash is no longer `old`.
    pub async fn swap_password_hash(&mut self, name: &str, old: &str, new: &str) -> Result<bool> {
        let sql = "UPDATE users SET password_hash = $3 WHERE name = $1 AND password_hash = $2";
        Ok(self.conn.run(sql, args![name, old, new]).await? == 1)
    }

    /// Deletes a user and their personal tokens.
    pub async fn delete(&mut self, name: &str) -> Result<()> {
        self.conn.tokens().delete_all_of(name).await?;
        self.conn
            .run("DELETE FROM users WHERE name = $1", args![name])
            .await
            .map(drop)
    }

    pub async fn groups(&mut self) -> Result<Vec<Group>> {
        let group = |(name, access): (String, String)| {
            Ok(Group {
                name,
                grant: from_json(&access)?,
            })
        };
        self.conn
            .all(
                "SELECT name, access FROM user_groups ORDER BY name",
                args![],
                group,
            )
            .await
    }

    pub async fn save_group(&mut self, group: &Group) -> Result<()> {
        let sql = "INSERT INTO user_groups (name, access) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET access = $2";
        self.conn
            .run(sql, args![&group.name, to_json(&group.grant)?])
            .await
            .map(drop)
    }

    pub async fn delete_group(&mut self, name: &str) -> Result<()> {
        self.conn
            .run("DELETE FROM user_groups WHERE name = $1", args![name])
            .await
            .map(drop)
    }
}
