//! Trusted publishers, browser sessions and approved logins.

use model::access::login_code::LoginCode;
use model::api::Publisher;
use model::hash::Sha256;
use model::refusal::Result;
use model::time::Moment;

use super::connection::Conn;
use super::value::{from_json, parsed, to_json};

/// The queries about trusted publishers, sessions and logins.
pub struct CredentialQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn credentials(&mut self) -> CredentialQueries<'_> {
        CredentialQueries { conn: self }
    }
}

impl CredentialQueries<'_> {
    pub async fn publishers(&mut self) -> Result<Vec<Publisher>> {
        self.conn
            .all(
                "SELECT definition FROM publishers ORDER BY name",
                args![],
                |(definition,): (String,)| from_json(&definition),
            )
            .await
    }

    /// Adds a publisher. Returns false if the name is taken.
    pub async fn insert_publisher(&mut self, publisher: &Publisher) -> Result<bool> {
        let sql =
            "INSERT INTO publishers (name, definition) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        Ok(self
            .conn
            .run(sql, args![&publisher.name, to_json(publisher)?])
            .await?
            == 1)
    }

    /// Deletes a publisher and the tokens that were minted for it.
    pub async fn delete_publisher(&mut self, name: &str) -> Result<()> {
        self.conn
            .run("DELETE FROM tokens WHERE publisher = $1", args![name])
            .await?;
        self.conn
            .run("DELETE FROM publishers WHERE name = $1", args![name])
            .await
            .map(drop)
    }

    /// Records that an identity token is used. Returns false if it was used before.
    pub async fn spend_identity_token(
        &mut self,
        sha256: Sha256,
        expires_at: Moment,
    ) -> Result<bool> {
        let sql = "INSERT INTO spent_identity_tokens (sha256, expires_at) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        Ok(self.conn.run(sql, args![sha256, expires_at]).await? == 1)
    }

    pub async fn insert_session(
        &mut self,
        secret_sha256: Sha256,
        fingerprint: Sha256,
        expires_at: Moment,
    ) -> Result<()> {
        let sql =
            "INSERT INTO sessions (secret_sha256, fingerprint, expires_at) VALUES ($1, $2, $3)";
        self.conn
            .run(sql, args![secret_sha256, fingerprint, expires_at])
            .await
            .map(drop)
    }

    pub async fn session_fingerprint(
        &mut self,
        secret_sha256: Sha256,
        now: Moment,
    ) -> Result<Option<Sha256>> {
        let sql = "SELECT fingerprint FROM sessions WHERE secret_sha256 = $1 AND expires_at > $2";
        self.conn
            .optional(
                sql,
                args![secret_sha256, now],
                |(fingerprint,): (String,)| parsed(&fingerprint),
            )
            .await
    }

    /// The hashes and the ends of a credential's sessions, newest first.
    pub async fn sessions_of(
        &mut self,
        fingerprint: Sha256,
        now: Moment,
        most: usize,
    ) -> Result<Vec<(Sha256, Moment)>> {
        let sql = "SELECT secret_sha256, expires_at FROM sessions WHERE fingerprint = $1 AND expires_at > $2 ORDER BY expires_at DESC LIMIT $3";
        let session = |(hash, end): (String, i64)| Ok((parsed(&hash)?, Moment(end)));
        self.conn
            .all(sql, args![fingerprint, now, most], session)
            .await
    }

    /// Records that a credential approves a login, in place of any earlier one. Returns false if another credential
    /// has approved the code.
    pub async fn insert_login(
        &mut self,
        code: LoginCode,
        fingerprint: Sha256,
        expires_at: Moment,
    ) -> Result<bool> {
        self.conn
            .run(
                "DELETE FROM logins WHERE fingerprint = $1",
                args![fingerprint],
            )
            .await?;
        let sql = "INSERT INTO logins (code, fingerprint, expires_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        Ok(self
            .conn
            .run(sql, args![code.to_string(), fingerprint, expires_at])
            .await?
            == 1)
    }

    /// The fingerprint of the credential that has approved the code.
    pub async fn login_fingerprint(
        &mut self,
        code: LoginCode,
        now: Moment,
    ) -> Result<Option<Sha256>> {
        let sql = "SELECT fingerprint FROM logins WHERE code = $1 AND expires_at > $2";
        self.conn
            .optional(
                sql,
                args![code.to_string(), now],
                |(fingerprint,): (String,)| parsed(&fingerprint),
            )
            .await
    }

    pub async fn delete_login(&mut self, code: LoginCode) -> Result<()> {
        self.conn
            .run(
                "DELETE FROM logins WHERE code = $1",
                args![code.to_string()],
            )
            .await
            .map(drop)
    }

    pub async fn delete_session(&mut self, secret_sha256: Sha256) -> Result<()> {
        self.conn
            .run(
                "DELETE FROM sessions WHERE secret_sha256 = $1",
                args![secret_sha256],
            )
            .await
            .map(drop)
    }
}
