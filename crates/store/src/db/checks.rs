//! The checks that people have asked for, and the facts of wheels that all checks share.

use model::access::actor::Actor;
use model::api::{CheckState, NewCheck};
use model::hash::Sha256;
use model::refusal::Result;
use model::time::Moment;

use super::connection::Conn;
use super::value::{from_json, parsed, to_json};

/// The queries about checks.
pub struct CheckQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn checks(&mut self) -> CheckQueries<'_> {
        CheckQueries { conn: self }
    }
}

impl CheckQueries<'_> {
    pub async fn insert(
        &mut self,
        id: &str,
        channel_id: i64,
        request: &NewCheck,
        by: &Actor,
        now: Moment,
    ) -> Result<()> {
        let sql = "INSERT INTO checks (id, channel_id, created_at, created_by, request) VALUES ($1, $2, $3, $4, $5)";
        self.conn
            .run(sql, args![id, channel_id, now, by, to_json(request)?])
            .await
            .map(drop)
    }

    /// The id of a check's channel, and its outcome if it has one.
    pub async fn state(&mut self, id: &str) -> Result<Option<(i64, Option<CheckState>)>> {
        let state = |(channel_id, outcome): (i64, Option<String>)| {
            Ok((channel_id, outcome.as_deref().map(from_json).transpose()?))
        };
        self.conn
            .optional(
                "SELECT channel_id, outcome FROM checks WHERE id = $1",
                args![id],
                state,
            )
            .await
    }

    /// What a check is to do. None if it is done or gone.
    pub async fn request(&mut self, id: &str) -> Result<Option<NewCheck>> {
        let sql = "SELECT request FROM checks WHERE id = $1 AND outcome IS NULL";
        self.conn
            .optional(sql, args![id], |(request,): (String,)| from_json(&request))
            .await
    }

    /// Who has asked for each check since `since` that is not done.
    pub async fn waiting(&mut self, since: Moment) -> Result<Vec<Actor>> {
        let sql = "SELECT created_by FROM checks WHERE outcome IS NULL AND created_at >= $1";
        self.conn
            .all(sql, args![since], |(actor,): (String,)| parsed(&actor))
            .await
    }

    pub async fn finish(&mut self, state: &CheckState) -> Result<()> {
        let sql = "UPDATE checks SET outcome = $2, request = '' WHERE id = $1";
        self.conn
            .run(sql, args![&state.id, to_json(state)?])
            .await
            .map(drop)
    }

    /// Forgets all finished checks but the latest `most`.
    pub async fn keep_latest(&mut self, most: usize) -> Result<()> {
        let sql = "DELETE FROM checks WHERE outcome IS NOT NULL AND id NOT IN \
                   (SELECT id FROM checks WHERE outcome IS NOT NULL ORDER BY created_at DESC LIMIT $1)";
        self.conn.run(sql, args![most]).await.map(drop)
    }

    /// The packed facts of a wheel, if `reader` has made them.
    pub async fn facts(&mut self, sha256: Sha256, reader: &str) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT facts FROM wheel_facts WHERE sha256 = $1 AND reader = $2";
        Ok(self.conn.column(sql, args![sha256, reader]).await?.pop())
    }

    pub async fn save_facts(&mut self, sha256: Sha256, reader: &str, packed: &[u8]) -> Result<()> {
        let sql = "INSERT INTO wheel_facts (sha256, reader, facts) VALUES ($1, $2, $3) \
                   ON CONFLICT (sha256) DO UPDATE SET reader = $2, facts = $3";
        self.conn
            .run(sql, args![sha256, reader, packed])
            .await
            .map(drop)
    }
}
