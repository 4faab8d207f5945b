//! `wheelyard downloads` and `usage`

use anyhow::Result;

use model::api::{CountBy, DownloadRow, DownloadsQuery, StorageUsage};
use model::channel::ChannelName;
use model::history::since::Since;
use model::release::selector::Selector;
use wheel::packaging::text::human_bytes;

use crate::connection::api::Server;
use crate::terminal::output::Output;

#[derive(clap::Args)]
pub struct DownloadsArgs {
    /// Only these files
    #[arg(value_name = "PROJECT[==VERSION]")]
    project: Option<Selector>,
    /// Only what was downloaded through this channel, or is listed by it
    #[arg(long)]
    channel: Option<ChannelName>,
    /// Only from this day on: a length such as 7d, or a date [default: all that is kept]
    #[arg(long, value_name = "WHEN")]
    since: Option<Since>,
    /// What a row is. Only maintainers see users [default: project, version or file, by what is selected]
    #[arg(long)]
    by: Option<CountBy>,
    #[command(flatten)]
    server: Server,
}

pub async fn downloads(
    DownloadsArgs {
        project,
        channel,
        since,
        by,
        server,
    }: DownloadsArgs,
    out: Output,
) -> Result<()> {
    let query = DownloadsQuery {
        channel,
        project,
        since,
        by,
    };
    let rows: Vec<DownloadRow> = server.connect()?.get("downloads", &query).await?;
    let key = query.by().to_string().to_uppercase();
    let none = "No such downloads are on record.";
    match query.by() {
        CountBy::User => out.rows(
            &rows,
            none,
            [&key, "DOWNLOADS", "LAST (UTC)", "WITH"],
            |row| {
                [
                    row.key.clone(),
                    row.downloads.to_string(),
                    row.last_day.clone(),
                    row.credentials.join(", "),
                ]
            },
        ),
        CountBy::Day => out.rows(&rows, none, [&key, "DOWNLOADS"], |row| {
            [row.key.clone(), row.downloads.to_string()]
        }),
        _ => out.rows(&rows, none, [&key, "DOWNLOADS", "LAST (UTC)"], |row| {
            [
                row.key.clone(),
                row.downloads.to_string(),
                row.last_day.clone(),
            ]
        }),
    }
}

pub async fn storage(server: Server, out: Output) -> Result<()> {
    let channels: Vec<StorageUsage> = server.connect()?.get("usage", &()).await?;
    let heading = [
        "CHANNEL",
        "FILES",
        "LISTED",
        "UNIQUE",
        "RECLAIMABLE",
        "KEPT FROM UPSTREAMS",
        "CACHED",
    ];
    out.rows(&channels, "You maintain no channel.", heading, |usage| {
        [
            usage.channel.to_string(),
            usage.files.to_string(),
            human_bytes(usage.listed_bytes),
            human_bytes(usage.unique_bytes),
            human_bytes(usage.reclaimable_bytes),
            human_bytes(usage.kept_upstream_bytes),
            human_bytes(usage.cached_upstream_bytes),
        ]
    })
}
