//! Channels.

use serde_json::{Map, Value as Json};
use sqlx::AssertSqlSafe;

use model::channel::{Channel, ChannelName};
use model::refusal::Result;
use model::time::Moment;
use model::upstream::{Identity, Upstream};

use super::connection::Conn;
use super::value::{from_json, parsed, to_json};

const SELECT: &str = "SELECT id, name, settings, upstream_sources, upstream_numbers, limited_upstreams FROM channels";

type Row = (
    i64,
    String,
    String,
    Option<String>,
    Option<String>,
    Option<String>,
);

fn channel((id, name, settings, sources, numbers, limited): Row) -> Result<Channel> {
    let mut channel = Channel {
        id,
        name: parsed(&name)?,
        settings: from_json(&settings)?,
    };
    let sources: Vec<String> = sources
        .as_deref()
        .map(from_json)
        .transpose()?
        .unwrap_or_default();
    let numbers: Vec<u32> = numbers
        .as_deref()
        .map(from_json)
        .transpose()?
        .unwrap_or_default();
    let limited: Vec<u32> = limited
        .as_deref()
        .map(from_json)
        .transpose()?
        .unwrap_or_default();
    for (at, upstream) in channel.settings.upstreams.iter_mut().enumerate() {
        let source = sources
            .get(at)
            .cloned()
            .unwrap_or_else(|| upstream.source());
        let number = numbers.get(at).copied().unwrap_or(at as u32 + 1);
        upstream.set_identity(Identity {
            source,
            number,
            is_of_limited_admin: limited.contains(&number),
        });
    }
    Ok(channel)
}

impl Conn {
    pub async fn channels(&mut self) -> Result<Vec<Channel>> {
        self.all(SELECT, args![], channel).await
    }

    pub(super) async fn channel(&mut self, name: &ChannelName) -> Result<Option<Channel>> {
        self.optional(
            AssertSqlSafe(format!("{SELECT} WHERE name = $1")),
            args![name.as_str()],
            channel,
        )
        .await
    }

    /// Stored settings that this release does not know stay as they are.
    pub async fn save_channel(&mut self, channel: &Channel) -> Result<()> {
        let stored: Vec<String> = self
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
        let limited = channel
            .settings
            .upstreams
            .iter()
            .filter(|upstream| upstream.is_of_limited_admin());
        let limited: Vec<u32> = limited.map(Upstream::number).collect();
        let sources: Vec<String> = channel
            .settings
            .upstreams
            .iter()
            .map(Upstream::source)
            .collect();
        let numbers: Vec<u32> = channel
            .settings
            .upstreams
            .iter()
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
        self.run(sql, values).await.map(drop)
    }

    /// Its unlisted entries go with it.
    pub async fn delete_channel(&mut self, channel: &Channel, at: Moment) -> Result<()> {
        let id = channel.id;
        let retire = "INSERT INTO retired_projects (project) SELECT DISTINCT project FROM entries WHERE channel_id = $1 \
                      ON CONFLICT DO NOTHING";
        if !channel.settings.no_claim {
            self.run(retire, args![id]).await?;
        }
        self.delete_entries_of(id, at).await?;
        self.run("DELETE FROM channels WHERE id = $1", args![id])
            .await
            .map(drop)
    }
}
