//! Channels.

use serde_json::{Map, Value as Json};
use sqlx::{AssertSqlSafe, FromRow};

use model::channel::{Channel, ChannelName};
use model::refusal::Result;
use model::time::Moment;
use model::upstream::{Identity, Upstream};

use super::connection::Conn;
use super::value::{from_json, parsed, to_json};

const SELECT: &str = "SELECT id, name, settings, upstream_sources, upstream_numbers, limited_upstreams FROM channels";

/// The last three columns are JSON lists. Sources and numbers are in the order of the settings' upstreams.
#[derive(FromRow)]
struct Row {
    id: i64,
    name: String,
    settings: String,
    upstream_sources: String,
    upstream_numbers: String,
    limited_upstreams: String,
}

fn channel(row: Row) -> Result<Channel> {
    let mut channel = Channel {
        id: row.id,
        name: parsed(&row.name)?,
        settings: from_json(&row.settings)?,
    };
    let sources: Vec<String> = from_json(&row.upstream_sources)?;
    let numbers: Vec<u32> = from_json(&row.upstream_numbers)?;
    let limited: Vec<u32> = from_json(&row.limited_upstreams)?;
    let identities = sources.into_iter().zip(numbers);
    for (upstream, (source, number)) in channel.settings.upstreams.iter_mut().zip(identities) {
        upstream.set_identity(Identity {
            source,
            number,
            is_of_limited_admin: limited.contains(&number),
        });
    }
    Ok(channel)
}

/// The queries about channels.
pub struct ChannelQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn channels(&mut self) -> ChannelQueries<'_> {
        ChannelQueries { conn: self }
    }
}

impl ChannelQueries<'_> {
    pub async fn all(&mut self) -> Result<Vec<Channel>> {
        self.conn.all(SELECT, args![], channel).await
    }

    pub(super) async fn get(&mut self, name: &ChannelName) -> Result<Option<Channel>> {
        self.conn
            .optional(
                AssertSqlSafe(format!("{SELECT} WHERE name = $1")),
                args![name.as_str()],
                channel,
            )
            .await
    }

    /// Adds or updates a channel. Stored settings that this release does not know stay as they are.
    pub async fn save(&mut self, channel: &Channel) -> Result<()> {
        let stored: Vec<String> = self
            .conn
            .column(
                "SELECT settings FROM channels WHERE id = $1",
                args![channel.id],
            )
            .await?;
        let mut settings: Map<String, Json> = stored
            .first()
            .map_or(Ok(Map::new()), |text| from_json(text))?;
        settings.append(&mut from_json(&to_json(&channel.settings)?)?);
        let sql = "INSERT INTO channels (id, name, settings, upstream_sources, upstream_numbers, limited_upstreams) \
                   VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) \
                   DO UPDATE SET settings = $3, upstream_sources = $4, upstream_numbers = $5, limited_upstreams = $6";
        let upstreams = &channel.settings.upstreams;
        let sources: Vec<String> = upstreams.iter().map(Upstream::source).collect();
        let numbers: Vec<u32> = upstreams.iter().map(Upstream::number).collect();
        let limited: Vec<u32> = upstreams
            .iter()
            .filter(|upstream| upstream.is_of_limited_admin())
            .map(Upstream::number)
            .collect();
        let values = args![
            channel.id,
            channel.name.as_str(),
            to_json(&settings)?,
            to_json(&sources)?,
            to_json(&numbers)?,
            to_json(&limited)?
        ];
        self.conn.run(sql, values).await.map(drop)
    }

    /// Deletes a channel with its unlisted entries.
    pub async fn delete(&mut self, channel: &Channel, at: Moment) -> Result<()> {
        let id = channel.id;
        let retire = "INSERT INTO retired_projects (project) SELECT DISTINCT project FROM entries WHERE channel_id = $1 \
                      ON CONFLICT DO NOTHING";
        if !channel.settings.no_claim {
            self.conn.run(retire, args![id]).await?;
        }
        self.conn.entries().delete_all_of(id, at).await?;
        self.conn
            .run("DELETE FROM channels WHERE id = $1", args![id])
            .await
            .map(drop)
    }
}
