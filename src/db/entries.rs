//! Files, and their places in channels.

use sha2::{Digest, Sha256};
use sqlx::AssertSqlSafe;

use super::Conn;
use super::connection::{Row, Value, json};
use crate::model::entry::{Entry, State};
use crate::model::refusal::{Refusal, Result};
use crate::model::retention::Requirements;
use crate::model::time::Moment;
use crate::packaging::archive::Inspection;
use crate::packaging::filename::Filename;
use crate::packaging::variant::Variant;
use crate::packaging::version;

/// Frequent conditions say `IN ($1)`: with `= $1`, SQLite plans the statement again for each value.
const SELECT: &str = "SELECT e.project, e.filename, e.placement, e.state, e.id, e.channel_id, e.file_id, f.display_name, f.sha256, \
    f.size, f.metadata_sha256, f.requires_python, f.lacks_local_version, e.expired, e.yanked, e.pinned, e.uploaded_at, e.added_at, \
    e.added_by, e.removed_at FROM entries e JOIN files f ON f.id = e.file_id WHERE ";

fn entry(row: &mut Row) -> Result<Entry> {
    let project = row.next::<String>()?.parse()?;
    let filename = Filename::parse(&row.next::<String>()?, Some(&project))?;
    let placement =
        Variant::from_words(&row.next::<String>()?).ok_or_else(|| Refusal::internal("unknown placement"))?;
    let state = row.next::<String>()?;
    Ok(Entry {
        variant: filename.variant().or(&placement),
        filename,
        placement,
        state: State::ALL
            .into_iter()
            .find(|known| known.as_str() == state)
            .ok_or_else(|| Refusal::internal("unknown state"))?,
        id: row.next()?,
        channel_id: row.next()?,
        file_id: row.next()?,
        display_name: row.next()?,
        sha256: row.next()?,
        size: row.size()?,
        metadata_sha256: row.next()?,
        requires_python: row.next()?,
        lacks_local_version: row.flag()?,
        expired: row.flag()?,
        yanked: row.next()?,
        pinned: row.flag()?,
        uploaded_at: row.moment()?,
        added_at: row.moment()?,
        added_by: row.next()?,
        removed_at: row.optional_moment()?,
    })
}

/// Ids are numbers of our own, so they may stand in the text of a statement.
pub(super) fn id_list(ids: &[i64]) -> String {
    ids.iter().map(|id| format!("{id}, ")).collect::<String>() + "-1"
}

/// What an archive said, as the entry that it would become.
pub struct NewEntry<'a> {
    pub inspection: &'a Inspection,
    pub sha256: &'a str,
    pub size: u64,
    pub channel_id: i64,
    pub placement: Variant,
    pub uploaded_at: Moment,
    pub added_by: &'a str,
}

impl Conn {
    async fn entries_where(&mut self, condition: &str, values: Vec<Value>) -> Result<Vec<Entry>> {
        self.all(AssertSqlSafe(format!("{SELECT}{condition}")), values, entry).await
    }

    /// In any state.
    pub async fn project_entries(&mut self, channel_ids: &[i64], project: &str) -> Result<Vec<Entry>> {
        self.entries_where(&format!("e.project IN ($1) AND e.channel_id IN ({})", id_list(channel_ids)), args![project])
            .await
    }

    pub async fn listed_entries(&mut self, channel_ids: &[i64]) -> Result<Vec<Entry>> {
        self.entries_where(&format!("e.state = 'listed' AND e.channel_id IN ({})", id_list(channel_ids)), args![]).await
    }

    /// For each listed project and each of its variants, the entry that came last.
    pub async fn variant_samples(&mut self, channel_ids: &[i64]) -> Result<Vec<Entry>> {
        let condition = format!(
            "e.id IN (SELECT MAX(id) FROM entries WHERE state = 'listed' AND channel_id IN ({}) GROUP BY project, variant) \
             ORDER BY e.id",
            id_list(channel_ids)
        );
        self.entries_where(&condition, args![]).await
    }

    /// In any channel and state.
    pub async fn entries_named(&mut self, filename: &str) -> Result<Vec<Entry>> {
        let sql = format!(
            "{SELECT}e.filename IN ($1) AND e.state <> 'replaced' UNION ALL {SELECT}e.filename IN ($1) AND e.state = 'replaced'"
        );
        self.all(AssertSqlSafe(sql), args![filename], entry).await
    }

    /// The entry that holds a filename in a channel and placement, listed or not.
    pub async fn holder_of(&mut self, channel_id: i64, filename: &str, placement: &Variant) -> Result<Option<Entry>> {
        let condition = "e.filename IN ($1) AND e.channel_id IN ($2) AND e.placement IN ($3) AND e.state <> 'replaced'";
        Ok(self.entries_where(condition, args![filename, channel_id, placement.to_string()]).await?.pop())
    }

    pub async fn entry(&mut self, id: i64) -> Result<Option<Entry>> {
        Ok(self.entries_where("e.id = $1", args![id]).await?.pop())
    }

    /// The entries that still need these bytes.
    pub async fn entries_holding(&mut self, sha256: &str) -> Result<Vec<Entry>> {
        self.entries_where("f.sha256 IN ($1) AND e.expired = 0", args![sha256]).await
    }

    pub async fn entries_removed_before(&mut self, moment: Moment, limit: i64) -> Result<Vec<Entry>> {
        self.entries_where(
            "e.removed_at IS NOT NULL AND e.expired = 0 AND e.removed_at <= $1 LIMIT $2",
            args![moment, limit],
        )
        .await
    }

    /// Every project that has an entry in the channels, in any state.
    pub async fn project_names(&mut self, channel_ids: &[i64]) -> Result<Vec<String>> {
        let sql = format!("SELECT DISTINCT project FROM entries WHERE channel_id IN ({})", id_list(channel_ids));
        self.all(AssertSqlSafe(sql), args![], Row::next).await
    }

    pub async fn is_hosted(&mut self, project: &str) -> Result<bool> {
        let sql = "SELECT id FROM entries WHERE project = $1 \
                   UNION ALL SELECT CAST(1 AS BIGINT) FROM retired_projects WHERE project = $1 LIMIT 1";
        Ok(self.number(sql, args![project]).await? != 0)
    }

    /// From here on, only its entries keep the name hosted.
    pub async fn unretire(&mut self, project: &str) -> Result<()> {
        self.run("DELETE FROM retired_projects WHERE project = $1", args![project]).await.map(drop)
    }

    /// Records the file's facts unless they are known. The entry is not stored yet.
    pub async fn save_file(&mut self, new: NewEntry<'_>) -> Result<Entry> {
        let NewEntry { inspection: file, sha256, size, .. } = new;
        let metadata_sha256 = hex::encode(Sha256::digest(&file.metadata));
        let sql = "INSERT INTO core_metadata (sha256, content) VALUES ($1, $2) ON CONFLICT (sha256) DO UPDATE SET content = $2 \
                   WHERE core_metadata.content <> $2";
        self.run(sql, args![&metadata_sha256, &file.metadata[..]]).await?;
        let pins: Vec<_> =
            file.exact_pins.iter().map(|(project, version)| (project.as_str(), version.to_string())).collect();
        let sql = "INSERT INTO files (id, sha256, filename, display_name, size, metadata_sha256, requires_python, summary, exact_pins, \
                   lacks_local_version) VALUES ((SELECT COALESCE(MAX(id), 0) + 1 FROM files), $1, $2, $3, $4, $5, $6, $7, $8, $9) \
                   ON CONFLICT (sha256, filename) DO UPDATE SET size = $4 RETURNING id";
        let values = args![
            sha256,
            file.filename.as_str(),
            &file.display_name,
            size,
            &metadata_sha256,
            file.requires_python.as_deref(),
            file.summary.as_deref(),
            json(&pins)?,
            file.lacks_local_version,
        ];
        Ok(Entry {
            id: 0,
            channel_id: new.channel_id,
            file_id: self.number(sql, values).await?,
            filename: file.filename.clone(),
            display_name: file.display_name.clone(),
            sha256: sha256.to_owned(),
            size,
            metadata_sha256,
            requires_python: file.requires_python.clone(),
            lacks_local_version: file.lacks_local_version,
            variant: file.filename.variant().or(&new.placement),
            placement: new.placement,
            state: State::Listed,
            expired: false,
            yanked: None,
            pinned: false,
            uploaded_at: new.uploaded_at,
            added_at: Moment::now(),
            added_by: new.added_by.to_owned(),
            removed_at: None,
        })
    }

    /// Stores a listed entry, and gives it its id.
    pub async fn insert_entry(&mut self, entry: &mut Entry) -> Result<()> {
        let sql = "INSERT INTO entries (id, channel_id, file_id, project, filename, placement, variant, state, expired, yanked, pinned, \
                   uploaded_at, added_at, added_by) VALUES ((SELECT COALESCE(MAX(id), 0) + 1 FROM entries), $1, $2, $3, $4, $5, $6, \
                   'listed', 0, $7, $8, $9, $10, $11) RETURNING id";
        let values = args![
            entry.channel_id,
            entry.file_id,
            entry.filename.project.as_str(),
            entry.filename.as_str(),
            entry.placement.to_string(),
            entry.variant.to_string(),
            entry.yanked.as_deref(),
            entry.pinned,
            entry.uploaded_at,
            entry.added_at,
            &entry.added_by,
        ];
        entry.id = self.number(sql, values).await?;
        Ok(())
    }

    /// Stores the fields that change over an entry's life.
    pub async fn update_entry(&mut self, entry: &Entry) -> Result<()> {
        let sql = "UPDATE entries SET state = $2, expired = $3, yanked = $4, pinned = $5, added_at = $6, removed_at = $7, \
                   added_by = $8 WHERE id = $1";
        let values = args![
            entry.id,
            entry.state.as_str(),
            entry.expired,
            entry.yanked.as_deref(),
            entry.pinned,
            entry.added_at,
            entry.removed_at,
            &entry.added_by,
        ];
        self.run(sql, values).await.map(drop)
    }

    pub async fn delete_entry(&mut self, id: i64) -> Result<()> {
        self.run("DELETE FROM entries WHERE id = $1", args![id]).await.map(drop)
    }

    pub async fn core_metadata(&mut self, sha256: &str) -> Result<Option<Vec<u8>>> {
        self.optional("SELECT content FROM core_metadata WHERE sha256 = $1", args![sha256], Row::next).await
    }

    pub async fn requirements(&mut self, channel_id: i64) -> Result<Requirements> {
        let sql = "SELECT f.id, f.exact_pins FROM entries e JOIN files f ON f.id = e.file_id \
                   WHERE e.channel_id = $1 AND e.state = 'listed' AND f.exact_pins <> '[]'";
        let files = self.all(sql, args![channel_id], |row| {
            let (id, pins): (i64, Vec<(String, String)>) = (row.next()?, row.json()?);
            let pins =
                pins.iter().filter_map(|(project, pin)| Some((project.parse().ok()?, version::parse(pin).ok()?)));
            Ok((id, pins.collect()))
        });
        Ok(files.await?.into_iter().collect())
    }
}
