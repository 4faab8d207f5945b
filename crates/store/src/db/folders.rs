//! What is known about the drop folder and watched folders.

use sqlx::FromRow;

use model::api::{DropInfo, DropState};
use model::refusal::Result;
use model::time::Moment;

use super::connection::Conn;
use super::value::parsed;

#[derive(FromRow)]
pub struct WatchedFile {
    pub path: String,
    /// Its size and time when it was read.
    pub stamp: String,
    pub entry_id: Option<i64>,
}

#[derive(FromRow)]
struct DropRow {
    state: String,
    channel: Option<String>,
    path: String,
    reason: String,
    at: i64,
}

fn drop_info(
    DropRow {
        state,
        channel,
        path,
        reason,
        at,
    }: DropRow,
) -> Result<DropInfo> {
    Ok(DropInfo {
        state: parsed(&state)?,
        channel,
        path,
        reason,
        at: Moment(at),
    })
}

/// The queries about the drop folder and watched folders.
pub struct FolderQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn folders(&mut self) -> FolderQueries<'_> {
        FolderQueries { conn: self }
    }
}

impl FolderQueries<'_> {
    /// The dropped files in one state, newest first.
    pub async fn drops(&mut self, state: DropState, limit: i64) -> Result<Vec<DropInfo>> {
        let sql = "SELECT state, channel, path, reason, at FROM drops WHERE state = $1 ORDER BY at DESC LIMIT $2";
        self.conn
            .all(sql, args![state.to_string(), limit], drop_info)
            .await
    }

    /// What is waiting or refused in one folder.
    pub async fn open_drops(&mut self, folder: &str) -> Result<Vec<DropInfo>> {
        let sql = "SELECT state, channel, path, reason, at FROM drops WHERE folder = $1 AND state <> 'published'";
        self.conn.all(sql, args![folder], drop_info).await
    }

    pub async fn save_drop(&mut self, folder: &str, info: &DropInfo) -> Result<()> {
        let sql = "INSERT INTO drops (folder, path, channel, state, reason, at) VALUES ($1, $2, $3, $4, $5, $6) \
                   ON CONFLICT (folder, path) DO UPDATE SET channel = $3, state = $4, reason = $5, at = $6";
        self.conn
            .run(
                sql,
                args![
                    folder,
                    &info.path,
                    info.channel.as_deref(),
                    info.state.to_string(),
                    &info.reason,
                    info.at
                ],
            )
            .await
            .map(drop)
    }

    pub async fn delete_drop(&mut self, folder: &str, path: &str) -> Result<()> {
        self.conn
            .run(
                "DELETE FROM drops WHERE folder = $1 AND path = $2",
                args![folder, path],
            )
            .await
            .map(drop)
    }

    pub async fn watched_files(&mut self, folder: &str) -> Result<Vec<WatchedFile>> {
        let sql = "SELECT path, stamp, entry_id FROM watched_files WHERE folder = $1";
        self.conn.all(sql, args![folder], Ok).await
    }

    pub async fn save_watched_file(&mut self, folder: &str, file: &WatchedFile) -> Result<()> {
        let sql = "INSERT INTO watched_files (folder, path, stamp, entry_id) VALUES ($1, $2, $3, (SELECT id FROM entries WHERE id = $4)) \
                   ON CONFLICT (folder, path) DO UPDATE SET stamp = $3, entry_id = COALESCE(excluded.entry_id, watched_files.entry_id)";
        self.conn
            .run(sql, args![folder, &file.path, &file.stamp, file.entry_id])
            .await
            .map(drop)
    }

    /// Forgets a file. Gives its entry's id, unless another watched file stands for that entry too.
    pub async fn forget_watched_file(&mut self, folder: &str, path: &str) -> Result<Option<i64>> {
        let sql = "DELETE FROM watched_files WHERE folder = $1 AND path = $2 RETURNING entry_id";
        let id = self.conn.number(sql, args![folder, path]).await?;
        let others = self
            .conn
            .number(
                "SELECT COUNT(*) FROM watched_files WHERE entry_id = $1",
                args![id],
            )
            .await?;
        Ok((id != 0 && others == 0).then_some(id))
    }
}
