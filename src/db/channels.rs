//! Channels.

use std::sync::Arc;

use super::Conn;
use super::connection::json;
use crate::model::channel::{Channel, ChannelName, ChannelSettings, Channels};
use crate::model::refusal::Result;

impl Conn {
    pub async fn channels(&mut self) -> Result<Channels> {
        let channels = self.all("SELECT id, name, settings FROM channels", args![], |row| {
            let channel = Channel { id: row.next()?, name: row.next::<String>()?.parse()?, settings: row.json()? };
            Ok((channel.name.to_string(), Arc::new(channel)))
        });
        Ok(Channels(channels.await?.into_iter().collect()))
    }

    /// A new channel's id is the journal's next serial, so that no id is ever used twice.
    pub async fn save_channel(&mut self, name: &ChannelName, settings: &ChannelSettings) -> Result<()> {
        let sql = "INSERT INTO channels (id, name, settings) VALUES ((SELECT COALESCE(MAX(serial), 0) + 1 FROM journal), $1, $2) \
                   ON CONFLICT (name) DO UPDATE SET settings = $2";
        self.run(sql, args![name.as_str(), json(settings)?]).await.map(drop)
    }

    /// Its unlisted entries go with it.
    pub async fn delete_channel(&mut self, id: i64) -> Result<()> {
        let retire = "INSERT INTO retired_projects (project) SELECT DISTINCT project FROM entries WHERE channel_id = $1 \
                      ON CONFLICT DO NOTHING";
        self.run(retire, args![id]).await?;
        self.run("DELETE FROM entries WHERE channel_id = $1", args![id]).await?;
        self.run("DELETE FROM channels WHERE id = $1", args![id]).await.map(drop)
    }
}
