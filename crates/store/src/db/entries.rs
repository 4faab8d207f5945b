//! Files, and their places in channels.

use sqlx::{AssertSqlSafe, FromRow};

use model::access::actor::Actor;
use model::channel::retention::Requirements;
use model::hash::Sha256;
use model::refusal::{Refusal, Result};
use model::release::entry::{Entry, State};
use model::time::Moment;
use model::upstream::claim::Claim;
use wheel::packaging::archive::Inspection;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::Variant;
use wheel::packaging::version;

use super::binaries::binaries;
use super::connection::Conn;
use super::value::{Value, from_json, id_list, parsed, to_json};

/// An entry's columns, from `e`, a row of `entries` or of `past_entries`, and its file `f`.
pub(super) const COLUMNS: &str = "e.project, e.filename, e.placement, e.state, e.id, e.channel_id, e.file_id, f.display_name, f.sha256, \
    f.size, f.metadata_sha256, f.requires_python, f.lacks_local_version, e.expired, e.yanked, e.pinned, e.uploaded_at, e.added_at, \
    e.added_by, e.removed_at, e.shown_until, e.is_third_party, f.binaries, f.reader";

/// In the words of the index `entries_by_name`, so that it is used.
const HOLDS_NAME: &str = "e.state <> 'replaced' AND e.state <> 'discarded'";

/// A query for the entries of `table`. Frequent conditions say `IN ($1)`: with `= $1`, SQLite plans the statement again for each value.
pub(super) fn select(table: &str, condition: &str) -> String {
    format!("SELECT {COLUMNS} FROM {table} e JOIN files f ON f.id = e.file_id WHERE {condition}")
}

/// An entry as it is stored, in the order of `COLUMNS`.
#[derive(FromRow, serde::Deserialize)]
pub(super) struct EntryRow {
    project: String,
    filename: String,
    placement: String,
    state: String,
    id: i64,
    channel_id: i64,
    file_id: i64,
    display_name: String,
    sha256: String,
    size: i64,
    metadata_sha256: String,
    requires_python: Option<String>,
    lacks_local_version: i64,
    expired: i64,
    yanked: Option<String>,
    pinned: i64,
    uploaded_at: i64,
    added_at: i64,
    added_by: String,
    removed_at: Option<i64>,
    shown_until: i64,
    is_third_party: i64,
    binaries: Option<String>,
    reader: i64,
}

/// What this release reads from an entry's filename and placement.
pub struct Derived {
    pub id: i64,
    pub variant: String,
    pub release_key: String,
    /// Whether the stored variant or key differs from these.
    pub is_outdated: bool,
}

fn read_names(project: &str, filename: &str, placement: &str) -> Result<(Filename, Variant)> {
    let filename = Filename::parse(filename, Some(&parsed(project)?)).map_err(Refusal::internal)?;
    Ok((
        filename,
        Variant::from_words(placement).ok_or_else(|| Refusal::internal("unknown placement"))?,
    ))
}

pub(super) fn entry(row: EntryRow) -> Result<Entry> {
    let (filename, placement) = read_names(&row.project, &row.filename, &row.placement)?;
    Ok(Entry {
        variant: filename.variant().or(&placement),
        filename,
        placement,
        state: parsed(&row.state)?,
        id: row.id,
        channel_id: row.channel_id,
        file_id: row.file_id,
        display_name: row.display_name,
        sha256: parsed(&row.sha256)?,
        size: row.size.unsigned_abs(),
        metadata_sha256: parsed(&row.metadata_sha256)?,
        requires_python: row.requires_python,
        lacks_local_version: row.lacks_local_version != 0,
        expired: row.expired != 0,
        yanked: row.yanked,
        pinned: row.pinned != 0,
        uploaded_at: Moment(row.uploaded_at),
        added_at: Moment(row.added_at),
        added_by: parsed(&row.added_by)?,
        removed_at: row.removed_at.map(Moment),
        shown_until: Moment(row.shown_until),
        lingers: false,
        is_third_party: row.is_third_party != 0,
        withheld: None,
        binaries: binaries(row.binaries, row.reader),
    })
}

/// What an archive said, as the entry that it would become.
pub struct NewEntry<'a> {
    pub inspection: &'a Inspection,
    pub sha256: Sha256,
    pub size: u64,
    pub channel_id: i64,
    pub placement: Variant,
    pub uploaded_at: Moment,
    pub added_at: Moment,
    pub added_by: &'a Actor,
}

/// The queries about files and their entries.
pub struct EntryQueries<'a> {
    pub(super) conn: &'a mut Conn,
}

impl Conn {
    pub fn entries(&mut self) -> EntryQueries<'_> {
        EntryQueries { conn: self }
    }
}

impl EntryQueries<'_> {
    async fn matching(&mut self, condition: &str, values: Vec<Value>) -> Result<Vec<Entry>> {
        self.conn
            .all(AssertSqlSafe(select("entries", condition)), values, entry)
            .await
    }

    /// The listed entries that came last.
    pub async fn latest(
        &mut self,
        channel_id: i64,
        project: &str,
        most: usize,
    ) -> Result<Vec<Entry>> {
        let condition = "e.channel_id = $1 AND e.project = $2 AND e.state = 'listed' ORDER BY e.id DESC LIMIT $3";
        self.matching(condition, args![channel_id, project, most])
            .await
    }

    pub(super) async fn derived_after(&mut self, table: &str, id: i64) -> Result<Vec<Derived>> {
        let sql = format!(
            "SELECT id, project, filename, placement, variant, release_key FROM {table} WHERE id > $1 ORDER BY id LIMIT 5000"
        );
        let derive = |row: (i64, String, String, String, String, String)| {
            let (id, project, filename, placement, stored_variant, stored_key) = row;
            let (filename, placement) = read_names(&project, &filename, &placement)?;
            let variant = filename.variant().or(&placement).to_string();
            let release_key = version::release_key(&filename.version);
            Ok(Derived {
                id,
                is_outdated: variant != stored_variant || release_key != stored_key,
                variant,
                release_key,
            })
        };
        self.conn.all(AssertSqlSafe(sql), args![id], derive).await
    }

    /// The entries with this filename, in any channel and state.
    pub async fn named(&mut self, filename: &str) -> Result<Vec<Entry>> {
        let states = [HOLDS_NAME, "e.state = 'replaced'", "e.state = 'discarded'"];
        let sql = states
            .map(|state| select("entries", &format!("e.filename IN ($1) AND {state}")))
            .join(" UNION ALL ");
        self.conn
            .all(AssertSqlSafe(sql), args![filename], entry)
            .await
    }

    /// The entry that holds a filename in a channel and placement, listed or not.
    pub async fn holder_of(
        &mut self,
        channel_id: i64,
        filename: &str,
        placement: &Variant,
    ) -> Result<Option<Entry>> {
        let condition = format!(
            "e.filename IN ($1) AND e.channel_id IN ($2) AND e.placement IN ($3) AND {HOLDS_NAME}"
        );
        Ok(self
            .matching(
                &condition,
                args![filename, channel_id, placement.to_string()],
            )
            .await?
            .pop())
    }

    /// Whether a channel has ever had these bytes on its pages under this name and placement, and then changed them.
    pub async fn has_had(&mut self, holder: &Entry, sha256: Sha256) -> Result<bool> {
        let sql = "SELECT COUNT(*) FROM files f JOIN past_entries p ON p.file_id = f.id \
                   WHERE f.sha256 = $1 AND f.filename = $2 AND p.channel_id = $3 AND p.placement = $4";
        let values = args![
            sha256,
            holder.filename.as_str(),
            holder.channel_id,
            holder.placement.to_string()
        ];
        Ok(self.conn.number(sql, values).await? > 0)
    }

    pub async fn get(&mut self, id: i64) -> Result<Option<Entry>> {
        Ok(self.matching("e.id = $1", args![id]).await?.pop())
    }

    pub async fn by_ids(&mut self, ids: &[i64]) -> Result<Vec<Entry>> {
        self.matching(&format!("e.id IN ({})", id_list(ids)), args![])
            .await
    }

    /// The entries that still need these bytes.
    pub async fn holding(&mut self, sha256: Sha256) -> Result<Vec<Entry>> {
        self.matching("f.sha256 IN ($1) AND e.expired = 0", args![sha256])
            .await
    }

    /// The entries that have these bytes, each as `CHANNEL/[PLACEMENT/]FILENAME`. This works in every format, since
    /// `verify` and `backup` do not migrate.
    pub async fn names_of_bytes(&mut self, sha256: Sha256) -> Result<Vec<String>> {
        let sql = "SELECT c.name, e.placement, e.filename FROM entries e JOIN files f ON f.id = e.file_id \
                   JOIN channels c ON c.id = e.channel_id WHERE f.sha256 = $1 AND e.expired = 0 ORDER BY e.id";
        let name = |(channel, placement, filename): (String, String, String)| {
            let slash = if placement.is_empty() { "" } else { "/" };
            Ok(format!("{channel}/{placement}{slash}{filename}"))
        };
        self.conn.all(sql, args![sha256], name).await
    }

    pub async fn listed_of_file(&mut self, file_id: i64) -> Result<Vec<Entry>> {
        self.matching("e.file_id IN ($1) AND e.state = 'listed'", args![file_id])
            .await
    }

    /// The entries of these files, in any channel and state.
    pub async fn of_files(&mut self, file_ids: &[i64]) -> Result<Vec<Entry>> {
        self.matching(&format!("e.file_id IN ({})", id_list(file_ids)), args![])
            .await
    }

    /// The next entries in their grace period that were unlisted by `moment`, after `last` in the order of that time.
    pub async fn removed_by(
        &mut self,
        moment: Moment,
        last: Option<&Entry>,
        most: usize,
    ) -> Result<Vec<Entry>> {
        let (time, id) = last.map_or((None, 0), |entry| (entry.removed_at, entry.id));
        let condition = "e.removed_at IS NOT NULL AND e.expired = 0 AND e.removed_at <= $1 AND e.removed_at >= $2 \
                         AND (e.removed_at > $2 OR e.id > $3) ORDER BY e.removed_at, e.id LIMIT $4";
        self.matching(condition, args![moment, time.unwrap_or_default(), id, most])
            .await
    }

    /// What a channel has deleted or pruned and still has the bytes of, latest first.
    pub async fn removed(
        &mut self,
        channel_id: i64,
        skipped: usize,
        most: usize,
    ) -> Result<Vec<Entry>> {
        let condition = "e.removed_at IS NOT NULL AND e.expired = 0 AND e.channel_id = $1 AND e.state IN ('deleted', 'pruned') \
                         ORDER BY e.removed_at DESC, e.id DESC LIMIT $2 OFFSET $3";
        self.matching(condition, args![channel_id, most, skipped])
            .await
    }

    /// Every project that has an entry in the channels, in any state.
    pub async fn project_names(&mut self, channel_ids: &[i64]) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT DISTINCT project FROM entries WHERE channel_id IN ({})",
            id_list(channel_ids)
        );
        self.conn.column(AssertSqlSafe(sql), args![]).await
    }

    pub async fn claim(&mut self, name: &ProjectName) -> Result<Claim> {
        let project = name.as_str();
        let sql = "SELECT id FROM channels c WHERE EXISTS (SELECT 1 FROM entries e WHERE e.project = $1 AND e.channel_id = c.id) ORDER BY id";
        let hosts: Vec<i64> = self.conn.column(sql, args![project]).await?;
        let is_retired = self
            .conn
            .number(
                "SELECT COUNT(*) FROM retired_projects WHERE project = $1",
                args![project],
            )
            .await?
            > 0;
        let mut fetchers = Vec::new();
        if is_retired || !hosts.is_empty() {
            fetchers = self.conn.fetched().channels_of_project(project).await?;
        }
        Ok(Claim {
            project: name.clone(),
            hosts,
            is_retired,
            fetchers,
        })
    }

    /// Forgets that a deleted channel hosted a project. From here on, only its entries keep the name hosted.
    pub async fn unretire(&mut self, project: &str) -> Result<()> {
        self.conn
            .run(
                "DELETE FROM retired_projects WHERE project = $1",
                args![project],
            )
            .await
            .map(drop)
    }

    /// Records the file's facts unless they are known. The entry is not stored yet.
    /// A file whose bytes had been given up is read again, since collection has removed its symbols.
    pub async fn save_file(&mut self, new: NewEntry<'_>) -> Result<Entry> {
        let NewEntry {
            inspection: file,
            sha256,
            size,
            ..
        } = new;
        let metadata_sha256 = Sha256::of(&file.metadata);
        let sql = "INSERT INTO core_metadata (sha256, content) VALUES ($1, $2) ON CONFLICT (sha256) DO UPDATE SET content = excluded.content \
                   WHERE core_metadata.content <> excluded.content";
        self.conn
            .run(sql, args![metadata_sha256, &file.metadata[..]])
            .await?;
        let pins: Vec<_> = file
            .exact_pins
            .iter()
            .map(|(project, version)| (project.as_str(), version.to_string()))
            .collect();
        let sql = "INSERT INTO files (id, sha256, filename, display_name, size, metadata_sha256, requires_python, summary, exact_pins, \
                   lacks_local_version) VALUES ((SELECT COALESCE(MAX(id), 0) + 1 FROM files), $1, $2, $3, $4, $5, $6, $7, $8, $9) \
                   ON CONFLICT (sha256, filename) DO UPDATE SET size = $4, \
                   reader = CASE WHEN files.binaries IS NOT NULL AND EXISTS (SELECT 1 FROM entries e WHERE e.file_id = files.id \
                   AND e.expired = 0) THEN files.reader ELSE 0 END RETURNING id, binaries, reader";
        let values = args![
            sha256,
            file.filename.as_str(),
            &file.display_name,
            size,
            metadata_sha256,
            file.requires_python.as_deref(),
            file.summary.as_deref(),
            to_json(&pins)?,
            file.lacks_local_version,
        ];
        let (file_id, summary, reader): (i64, Option<String>, i64) =
            self.conn.all(sql, values, Ok).await?.remove(0);
        Ok(Entry {
            id: 0,
            channel_id: new.channel_id,
            file_id,
            filename: file.filename.clone(),
            display_name: file.display_name.clone(),
            sha256,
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
            added_at: new.added_at,
            added_by: new.added_by.clone(),
            removed_at: None,
            shown_until: Moment::default(),
            lingers: false,
            is_third_party: false,
            withheld: None,
            binaries: binaries(summary, reader),
        })
    }

    pub async fn core_metadata_size(&mut self, sha256: Sha256) -> Result<u64> {
        let sql = "SELECT CAST(LENGTH(content) AS BIGINT) FROM core_metadata WHERE sha256 = $1";
        Ok(self.conn.number(sql, args![sha256]).await?.unsigned_abs())
    }

    pub async fn core_metadata(&mut self, sha256: Sha256) -> Result<Option<Vec<u8>>> {
        Ok(self
            .conn
            .column(
                "SELECT content FROM core_metadata WHERE sha256 = $1",
                args![sha256],
            )
            .await?
            .pop())
    }

    /// The next few metadata files in the order of their hashes, each with its hash as it is stored.
    pub async fn core_metadata_after(&mut self, sha256: &str) -> Result<Vec<(String, Vec<u8>)>> {
        let sql =
            "SELECT sha256, content FROM core_metadata WHERE sha256 > $1 ORDER BY sha256 LIMIT 8";
        self.conn.all(sql, args![sha256], Ok).await
    }

    /// The next listed entries of a channel that require some exact version, in the order of their ids.
    pub async fn requirer_ids_after(&mut self, channel_id: i64, id: i64) -> Result<Vec<i64>> {
        // The sum keeps it to one walk along the ids, where an index by channel would be sorted again for each batch.
        let sql = "SELECT e.id FROM entries e JOIN files f ON f.id = e.file_id WHERE e.id > $2 AND e.channel_id + 0 = $1 \
                   AND e.state = 'listed' AND f.exact_pins <> '[]' ORDER BY e.id LIMIT 1000";
        self.conn.column(sql, args![channel_id, id]).await
    }

    pub async fn requirements_of(&mut self, entry_ids: &[i64]) -> Result<Requirements> {
        let sql = format!(
            "SELECT f.id, f.exact_pins FROM entries e JOIN files f ON f.id = e.file_id WHERE e.id IN ({}) AND f.exact_pins <> '[]'",
            id_list(entry_ids)
        );
        let files = self
            .conn
            .all(AssertSqlSafe(sql), args![], |(id, pins): (i64, String)| {
                let pins: Vec<(String, String)> = from_json(&pins)?;
                let pins = pins.iter().filter_map(|(project, pin)| {
                    Some((project.parse().ok()?, version::parse(pin).ok()?))
                });
                Ok((id, pins.collect()))
            });
        Ok(files.await?.into_iter().collect())
    }

    /// The listed entries that have the bytes of one of these, each as that hash and its own id.
    pub async fn listed_sharers(&mut self, entry_ids: &[i64]) -> Result<Vec<(String, i64)>> {
        let sql = format!(
            "SELECT same.sha256, other.id FROM files same JOIN entries other ON other.file_id = same.id \
             WHERE other.state = 'listed' AND same.sha256 IN \
             (SELECT f.sha256 FROM entries e JOIN files f ON f.id = e.file_id WHERE e.id IN ({})) ORDER BY 1, 2",
            id_list(entry_ids)
        );
        self.conn.all(AssertSqlSafe(sql), args![], Ok).await
    }
}
