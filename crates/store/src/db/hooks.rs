//! Hooks, and the deliveries that wait for them.

use sqlx::{AssertSqlSafe, FromRow};

use model::journal::hook::Hook;
use model::refusal::Result;
use model::time::Moment;

use super::connection::Conn;
use super::value::{Value, from_json, to_json};

pub struct StoredHook {
    pub id: i64,
    pub hook: Hook,
    /// How many attempts in a row have failed.
    pub failures: i64,
    pub last_error: Option<String>,
    pub delivered_at: Option<Moment>,
}

#[derive(FromRow)]
pub struct Delivery {
    pub id: String,
    pub hook_id: i64,
    pub topic: String,
    /// As JSON.
    pub notice: String,
    #[sqlx(try_from = "i64")]
    pub created_at: Moment,
    #[sqlx(try_from = "i64")]
    pub due_at: Moment,
    pub attempts: i64,
}

#[derive(FromRow)]
struct HookRow {
    id: i64,
    definition: String,
    failures: i64,
    last_error: Option<String>,
    delivered_at: Option<i64>,
}

fn stored_hook(row: HookRow) -> Result<StoredHook> {
    Ok(StoredHook {
        id: row.id,
        hook: from_json(&row.definition)?,
        failures: row.failures,
        last_error: row.last_error,
        delivered_at: row.delivered_at.map(Moment),
    })
}

/// The queries about hooks and their deliveries.
pub struct HookQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn hooks(&mut self) -> HookQueries<'_> {
        HookQueries { conn: self }
    }
}

impl HookQueries<'_> {
    async fn matching(&mut self, condition: &str, values: Vec<Value>) -> Result<Vec<StoredHook>> {
        let sql = format!(
            "SELECT id, definition, failures, last_error, delivered_at FROM hooks WHERE {condition} ORDER BY name"
        );
        self.conn.all(AssertSqlSafe(sql), values, stored_hook).await
    }

    pub async fn all(&mut self) -> Result<Vec<StoredHook>> {
        self.matching("1 = 1", args![]).await
    }

    pub async fn get(&mut self, name: &str) -> Result<Option<StoredHook>> {
        Ok(self.matching("name = $1", args![name]).await?.pop())
    }

    /// Adds or updates a hook. One that exists keeps its id and its deliveries, and is tried again at once.
    pub async fn save(&mut self, id: i64, hook: &Hook) -> Result<()> {
        let sql = "INSERT INTO hooks (id, name, definition, free_at, failures) VALUES ($1, $2, $3, 0, 0) ON CONFLICT (name) \
                   DO UPDATE SET definition = $3, free_at = CASE WHEN hooks.failures > 0 THEN 0 ELSE hooks.free_at END";
        self.conn
            .run(sql, args![id, &hook.name, to_json(hook)?])
            .await
            .map(drop)
    }

    pub async fn delete(&mut self, name: &str) -> Result<()> {
        self.conn
            .run("DELETE FROM hooks WHERE name = $1", args![name])
            .await
            .map(drop)
    }

    /// The ids of the hooks that are free, and for which something is due.
    pub async fn due(&mut self, now: Moment) -> Result<Vec<i64>> {
        let sql = "SELECT id FROM hooks WHERE free_at <= $1 \
                   AND EXISTS (SELECT 1 FROM deliveries d WHERE d.hook_id = hooks.id AND d.due_at <= $1)";
        self.conn.column(sql, args![now]).await
    }

    /// Keeps everyone else from sending to a hook until then. Returns the hook, or None if it was not free.
    pub async fn claim(
        &mut self,
        id: i64,
        now: Moment,
        until: Moment,
    ) -> Result<Option<StoredHook>> {
        let sql = "UPDATE hooks SET free_at = $3 WHERE id = $1 AND free_at <= $2";
        if self.conn.run(sql, args![id, now, until]).await? == 0 {
            return Ok(None);
        }
        Ok(self.matching("id = $1", args![id]).await?.pop())
    }

    pub async fn note_delivered(&mut self, hook_id: i64, now: Moment) -> Result<()> {
        let sql = "UPDATE hooks SET free_at = 0, failures = 0, last_error = NULL, delivered_at = $2 WHERE id = $1";
        self.conn.run(sql, args![hook_id, now]).await.map(drop)
    }

    /// Has a failing hook tried again at once.
    pub async fn end_pause(&mut self, hook_id: i64) -> Result<()> {
        let sql = "UPDATE hooks SET free_at = 0, failures = 0, last_error = NULL WHERE id = $1 AND failures > 0";
        self.conn.run(sql, args![hook_id]).await.map(drop)
    }

    pub async fn note_undelivered(
        &mut self,
        hook_id: i64,
        why: &str,
        free_at: Moment,
    ) -> Result<()> {
        let sql =
            "UPDATE hooks SET free_at = $3, failures = failures + 1, last_error = $2 WHERE id = $1";
        self.conn
            .run(sql, args![hook_id, why, free_at])
            .await
            .map(drop)
    }

    async fn first_delivery(
        &mut self,
        condition: &str,
        values: Vec<Value>,
    ) -> Result<Option<Delivery>> {
        let sql = format!(
            "SELECT id, hook_id, topic, notice, created_at, due_at, attempts FROM deliveries \
             WHERE hook_id = $1 AND {condition} ORDER BY due_at, id LIMIT 1"
        );
        self.conn.optional(AssertSqlSafe(sql), values, Ok).await
    }

    pub async fn due_delivery(&mut self, hook_id: i64, now: Moment) -> Result<Option<Delivery>> {
        self.first_delivery("due_at <= $2", args![hook_id, now])
            .await
    }

    /// The delivery that more events on `topic` may still join.
    pub async fn open_delivery(
        &mut self,
        hook_id: i64,
        topic: &str,
        made_after: Moment,
    ) -> Result<Option<Delivery>> {
        self.first_delivery(
            "topic = $2 AND attempts = 0 AND created_at > $3",
            args![hook_id, topic, made_after],
        )
        .await
    }

    pub async fn save_delivery(&mut self, delivery: &Delivery) -> Result<()> {
        let sql = "INSERT INTO deliveries (id, hook_id, topic, notice, created_at, due_at, attempts) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (id) DO UPDATE SET notice = $4, due_at = $6, attempts = $7";
        let Delivery {
            id,
            hook_id,
            topic,
            notice,
            created_at,
            due_at,
            attempts,
        } = delivery;
        self.conn
            .run(
                sql,
                args![id, *hook_id, topic, notice, *created_at, *due_at, *attempts],
            )
            .await
            .map(drop)
    }

    pub async fn postpone_delivery(&mut self, id: &str, due_at: Moment) -> Result<()> {
        self.conn
            .run(
                "UPDATE deliveries SET due_at = $2 WHERE id = $1",
                args![id, due_at],
            )
            .await
            .map(drop)
    }

    pub async fn delete_delivery(&mut self, id: &str) -> Result<()> {
        self.conn
            .run("DELETE FROM deliveries WHERE id = $1", args![id])
            .await
            .map(drop)
    }

    /// Drops the deliveries from before `oldest`, and all but the newest `most`. Returns how many it dropped.
    /// Their ids are in the order in which they were made.
    pub async fn drop_deliveries(
        &mut self,
        hook_id: i64,
        oldest: Moment,
        most: usize,
    ) -> Result<u64> {
        let sql = "DELETE FROM deliveries WHERE hook_id = $1 AND (created_at < $2 \
                   OR id <= (SELECT id FROM deliveries WHERE hook_id = $1 ORDER BY id DESC LIMIT 1 OFFSET $3))";
        self.conn.run(sql, args![hook_id, oldest, most]).await
    }

    pub async fn count_deliveries(&mut self, hook_id: i64) -> Result<u64> {
        Ok(self
            .conn
            .number(
                "SELECT COUNT(*) FROM deliveries WHERE hook_id = $1",
                args![hook_id],
            )
            .await?
            .unsigned_abs())
    }

    /// How many hooks are failing, and how many deliveries wait for any.
    pub async fn totals(&mut self) -> Result<(i64, i64)> {
        let sql = "SELECT (SELECT COUNT(*) FROM hooks WHERE failures > 0), (SELECT COUNT(*) FROM deliveries)";
        Ok(self.conn.all(sql, args![], Ok).await?.remove(0))
    }
}
