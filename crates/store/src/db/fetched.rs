//! The files that were fetched from upstreams, who asked for them, and which of them channels keep.

use std::collections::HashSet;

use sqlx::{AssertSqlSafe, FromRow};

use model::api::Fetcher;
use model::hash::Sha256;
use model::refusal::{Refusal, Result};
use model::release::binaries::Binaries;
use model::release::candidate::{Candidate, Origin, Stored};
use model::simple::Link;
use model::time::Moment;
use model::upstream::supply::Supply;
use wheel::packaging::filename::Filename;

use super::binaries::binaries;
use super::blobs::USE_KEEPS;
use super::connection::Conn;
use super::served::Served;
use super::snapshots::{FileKey, SnapshotPage};
use super::value::{Value, from_json, id_list, parsed, to_json};

/// The rows `u` of `upstream_files`, with what some channels have to do with each.
fn select(channel_ids: &[i64]) -> String {
    let uses = format!(
        "FROM upstream_uses s WHERE s.url_key = u.url_key AND s.source = u.source AND s.channel_id IN ({})",
        id_list(channel_ids)
    );
    format!(
        "SELECT u.url_key, u.source, u.project, u.link, u.sha256, u.file_id, u.rebuilt_as, u.left_at, u.absences, \
         f.metadata_sha256, f.binaries, f.reader, \
         (SELECT MIN(kept_at) {uses}) AS kept_at, (SELECT MIN(first_at) {uses}) AS first_at, \
         (SELECT MIN(held_from) {uses}) AS held_from, (SELECT MIN(channel_id) {uses}) AS used_by, \
         COALESCE((SELECT size FROM blobs b WHERE b.sha256 = u.sha256), (SELECT size FROM cached_objects c WHERE c.sha256 = u.sha256)) AS size \
         FROM upstream_files u LEFT JOIN files f ON f.id = u.file_id"
    )
}

/// The condition that the use `s` keeps its file: today, or for a snapshot of the moment `held_at`.
fn use_keeps(held_at: Option<Moment>) -> String {
    held_at.map_or(USE_KEEPS.to_owned(), |at| {
        format!("s.held_from <= {}", at.0)
    })
}

/// How many absences of one file are remembered. An upstream that fails now and then must not make its row grow for ever.
const MOST_ABSENCES: usize = 100;
const WITH_USES: &str =
    "upstream_files u JOIN upstream_uses s ON s.url_key = u.url_key AND s.source = u.source";

/// A file, or the `.metadata` of one, as some channels see it: one, or one with those that it includes.
#[derive(Clone)]
pub struct Fetched {
    pub key: String,
    pub source: String,
    pub project: String,
    /// As its upstream's page had it. For the new bytes of a rebuilt file, its key is that of the first ones.
    pub link: Link,
    /// The hash of the bytes that came, which are the only ones that its URL ever gives.
    pub sha256: Sha256,
    /// The id of the facts that were read from it. Missing where its archive says something else than its name.
    pub file_id: Option<i64>,
    /// The key under which pages list it, since its upstream gave other bytes for it.
    pub rebuilt_as: Option<String>,
    /// The size of the stored bytes. Missing where the bytes have been evicted.
    pub size: Option<u64>,
    /// When the channel was first asked for it, if it was.
    pub first_at: Option<Moment>,
    /// Since when the channel keeps it, if it does.
    pub kept_at: Option<Moment>,
    /// The channel's snapshots from this moment on keep it.
    pub held_from: Option<Moment>,
    /// The id of a channel that was asked for it.
    pub used_by: Option<i64>,
    /// When its upstream's page was first seen not to list it any more.
    pub left_at: Option<Moment>,
    /// The earlier times that it was off the page, each as when it left and when it came back.
    pub absences: Vec<(Moment, Moment)>,
    /// The hash of the metadata that was read from it.
    pub metadata_sha256: Option<Sha256>,
    pub binaries: Binaries,
}

#[derive(FromRow)]
struct Row {
    url_key: String,
    source: String,
    project: String,
    link: String,
    sha256: Option<String>,
    file_id: Option<i64>,
    rebuilt_as: Option<String>,
    kept_at: Option<i64>,
    first_at: Option<i64>,
    size: Option<i64>,
    held_from: Option<i64>,
    used_by: Option<i64>,
    left_at: Option<i64>,
    absences: Option<String>,
    metadata_sha256: Option<String>,
    binaries: Option<String>,
    reader: Option<i64>,
}

fn fetched(row: Row) -> Result<Fetched> {
    let sha256 = row
        .sha256
        .ok_or_else(|| Refusal::internal("a fetched file has no hash"))?;
    Ok(Fetched {
        key: row.url_key,
        source: row.source,
        project: row.project,
        link: from_json(&row.link)?,
        sha256: parsed(&sha256)?,
        file_id: row.file_id,
        rebuilt_as: row.rebuilt_as,
        size: row.size.map(i64::unsigned_abs),
        first_at: row.first_at.map(Moment),
        kept_at: row.kept_at.map(Moment),
        held_from: row.held_from.map(Moment),
        used_by: row.used_by,
        left_at: row.left_at.map(Moment),
        absences: row
            .absences
            .as_deref()
            .map(from_json)
            .transpose()?
            .unwrap_or_default(),
        metadata_sha256: row.metadata_sha256.as_deref().map(parsed).transpose()?,
        binaries: row
            .reader
            .map(|reader| binaries(row.binaries, reader))
            .unwrap_or_default(),
    })
}

impl Fetched {
    /// A file that has just come, and that no channel is known to have asked for.
    pub fn new(key: String, source: String, project: String, link: Link, sha256: Sha256) -> Self {
        Self {
            key,
            source,
            project,
            link,
            sha256,
            file_id: None,
            rebuilt_as: None,
            size: None,
            first_at: None,
            kept_at: None,
            held_from: None,
            used_by: None,
            left_at: None,
            absences: Vec::new(),
            metadata_sha256: None,
            binaries: Binaries::default(),
        }
    }

    /// Whether the channel had it at a past moment, or its snapshot of then has fetched it.
    pub fn is_held_at(&self, at: Moment) -> bool {
        self.held_from.is_some_and(|from| from <= at)
    }

    /// Whether it was known to be off its upstream's page at a past moment.
    pub fn had_left_at(&self, at: Moment) -> bool {
        self.left_at.is_some_and(|left| left <= at)
            || self
                .absences
                .iter()
                .any(|(left, back)| (*left..*back).contains(&at))
    }

    pub fn filename(&self) -> Option<Filename> {
        Filename::parse(&self.link.filename, self.project.parse().ok().as_ref()).ok()
    }

    /// The file as a page may offer it, whatever has become of its upstream's.
    pub fn candidate(&self, supply: &Supply) -> Option<Candidate> {
        let route = supply.route_of(&self.source);
        let channel_id = route
            .map(|route| route.chain.origin().id)
            .or(self.used_by)?;
        let is_third_party = route.is_none_or(|route| !route.upstream.is_own);
        let mut candidate =
            Candidate::upstream(self.filename()?, self.listed(), channel_id, is_third_party);
        self.inform(&mut candidate);
        Some(candidate)
    }

    /// Adds what fetching has shown to a candidate for the same file.
    pub fn inform(&self, candidate: &mut Candidate) {
        let stored = Stored {
            sha256: self.sha256,
            size: self.size,
            kept_at: self.kept_at,
            held_from: self.held_from,
        };
        candidate.origin = Origin::Upstream {
            is_quarantined: false,
            fetched: Some(stored),
        };
        candidate.metadata_sha256 = self.metadata_sha256;
        candidate.take_facts(self.file_id, &self.binaries);
    }

    pub fn file_key(&self) -> FileKey {
        FileKey {
            key: self.key.clone(),
            source: self.source.clone(),
        }
    }

    pub fn is_kept(&self) -> bool {
        self.kept_at.is_some()
    }

    /// Its link on our pages.
    pub fn listed(&self) -> Link {
        let is_rebuilt = self.link.key() != self.key;
        let mut sha256 = self.link.sha256;
        if is_rebuilt && sha256.is_none() {
            sha256 = Some(self.sha256);
        }
        Link {
            key: Some(self.key.clone()),
            sha256,
            ..self.link.clone()
        }
    }
}

/// A client's request to a channel for an upstream's file.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Use {
    pub key: String,
    pub source: String,
    pub channel_id: i64,
    pub actor: String,
    pub is_kept: bool,
    /// The moment of the snapshot through which it came, if it did.
    pub snapshot_at: Option<Moment>,
    /// That snapshot's page, if it offers the file and has yet to record a download of it.
    pub offered_on: Option<SnapshotPage>,
}

/// The queries about upstreams' files that were fetched.
pub struct FetchedQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn fetched(&mut self) -> FetchedQueries<'_> {
        FetchedQueries { conn: self }
    }
}

impl FetchedQueries<'_> {
    /// The files for which `condition` holds. `channel_ids` leave none out: they only say whose requests for a file count.
    async fn matching(
        &mut self,
        channel_ids: &[i64],
        condition: &str,
        values: Vec<Value>,
    ) -> Result<Vec<Fetched>> {
        self.conn
            .all(
                AssertSqlSafe(format!("{} WHERE {condition}", select(channel_ids))),
                values,
                fetched,
            )
            .await
    }

    /// The file with this key, once for each source through which it was fetched.
    pub async fn with_key(&mut self, channel_ids: &[i64], key: &str) -> Result<Vec<Fetched>> {
        self.matching(channel_ids, "u.url_key = $1", args![key])
            .await
    }

    pub async fn get(
        &mut self,
        channel_ids: &[i64],
        key: &str,
        source: &str,
    ) -> Result<Option<Fetched>> {
        Ok(self
            .matching(
                channel_ids,
                "u.url_key = $1 AND u.source = $2",
                args![key, source],
            )
            .await?
            .pop())
    }

    /// A project's files from any source, without their `.metadata`. The latest come first.
    pub async fn of_project(&mut self, channel_ids: &[i64], project: &str) -> Result<Vec<Fetched>> {
        let condition = "u.project = $1 AND u.url_key NOT LIKE '%.metadata' ORDER BY u.appeared_at DESC, u.url_key";
        self.matching(channel_ids, condition, args![project]).await
    }

    /// The next files after `last` that the channels keep and whose bytes are not stored. With `held_at`, those that a
    /// snapshot of that moment keeps.
    pub async fn kept_without_bytes(
        &mut self,
        channel_ids: &[i64],
        held_at: Option<Moment>,
        last: Option<&Fetched>,
    ) -> Result<Vec<Fetched>> {
        let keeps = use_keeps(held_at);
        let condition = format!(
            "(u.url_key, u.source) > ($1, $2) AND u.url_key NOT LIKE '%.metadata' \
             AND NOT EXISTS (SELECT 1 FROM blobs b WHERE b.sha256 = u.sha256) \
             AND NOT EXISTS (SELECT 1 FROM cached_objects c WHERE c.sha256 = u.sha256) \
             AND EXISTS (SELECT 1 FROM upstream_uses s WHERE s.url_key = u.url_key AND s.source = u.source \
             AND s.channel_id IN ({}) AND {keeps}) ORDER BY u.url_key, u.source LIMIT 200",
            id_list(channel_ids)
        );
        let (key, source) = last.map_or(("", ""), |file| (&file.key, &file.source));
        self.matching(channel_ids, &condition, args![key, source])
            .await
    }

    pub async fn count(&mut self, project: &str) -> Result<u64> {
        let sql = "SELECT COUNT(*) FROM upstream_files WHERE project = $1";
        Ok(self.conn.number(sql, args![project]).await?.unsigned_abs())
    }

    /// The projects of which the channels were asked for a file.
    pub async fn projects(&mut self, channel_ids: &[i64]) -> Result<Vec<String>> {
        let ids = id_list(channel_ids);
        let sql = format!(
            "SELECT DISTINCT u.project FROM {WITH_USES} WHERE s.channel_id IN ({ids}) ORDER BY 1"
        );
        self.conn.column(AssertSqlSafe(sql), args![]).await
    }

    /// The projects of which the channels keep a file. With `held_at`, those that a snapshot of that moment keeps.
    pub async fn kept_projects(
        &mut self,
        channel_ids: &[i64],
        held_at: Option<Moment>,
    ) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT DISTINCT u.project FROM {WITH_USES} WHERE s.channel_id IN ({}) AND {}",
            id_list(channel_ids),
            use_keeps(held_at)
        );
        self.conn.column(AssertSqlSafe(sql), args![]).await
    }

    /// The projects of which the channels were asked for a file from another source than these.
    pub async fn projects_from_elsewhere(
        &mut self,
        channel_ids: &[i64],
        sources: &HashSet<String>,
    ) -> Result<Vec<String>> {
        // A source is hex digits of our own.
        let sources: String = sources
            .iter()
            .map(|source| format!(", '{source}'"))
            .collect();
        let sql = format!(
            "SELECT DISTINCT u.project FROM {WITH_USES} WHERE s.channel_id IN ({}) AND s.source NOT IN (''{sources})",
            id_list(channel_ids)
        );
        self.conn.column(AssertSqlSafe(sql), args![]).await
    }

    pub async fn channels_of_project(&mut self, project: &str) -> Result<Vec<i64>> {
        let sql = format!("SELECT DISTINCT s.channel_id FROM {WITH_USES} WHERE u.project = $1");
        self.conn.column(AssertSqlSafe(sql), args![project]).await
    }

    /// The channels that have fetched a file, by its id.
    pub async fn channels_of_file(&mut self, file_id: i64) -> Result<Vec<i64>> {
        let sql = format!("SELECT DISTINCT s.channel_id FROM {WITH_USES} WHERE u.file_id = $1");
        self.conn.column(AssertSqlSafe(sql), args![file_id]).await
    }

    pub(super) async fn served_from_upstreams(&mut self, project: &str) -> Result<Vec<Served>> {
        let sql = format!(
            "SELECT u.link, s.channel_id, s.actor, s.first_at FROM {WITH_USES} \
             WHERE u.project = $1 AND u.url_key NOT LIKE '%.metadata'"
        );
        let served = |(link, channel_id, actor, at): (String, i64, String, i64)| {
            let filename = from_json::<Link>(&link)?.filename;
            let at = Moment(at);
            Ok(Served {
                filename,
                channel_id,
                home_id: None,
                actor: parsed(&actor)?,
                first_at: at,
                last_at: at,
            })
        };
        self.conn
            .all(AssertSqlSafe(sql), args![project], served)
            .await
    }

    /// Notes that a file has left its upstream's page, or is back on it if it had left.
    pub async fn note_presence(&mut self, file: &Fetched, at: Moment) -> Result<()> {
        let mut absences = file.absences.clone();
        let mut left_at = Some(at);
        if let Some(left) = file.left_at {
            absences.push((left, at));
            absences.drain(..absences.len().saturating_sub(MOST_ABSENCES));
            left_at = None;
        }
        let sql = "UPDATE upstream_files SET left_at = $3, absences = $4 WHERE url_key = $1 AND source = $2";
        self.conn
            .run(
                sql,
                args![&file.key, &file.source, left_at, to_json(&absences)?],
            )
            .await
            .map(drop)
    }

    pub async fn save(&mut self, file: &Fetched) -> Result<()> {
        let sql = "INSERT INTO upstream_files (url_key, source, project, link, appeared_at, sha256, file_id) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (url_key, source) \
                   DO UPDATE SET link = $4, sha256 = $6, file_id = COALESCE($7, upstream_files.file_id)";
        let Fetched {
            key,
            source,
            project,
            link,
            sha256,
            file_id,
            ..
        } = file;
        self.conn
            .run(
                sql,
                args![
                    key,
                    source,
                    project,
                    to_json(link)?,
                    link.appeared_at(),
                    *sha256,
                    *file_id
                ],
            )
            .await
            .map(drop)
    }

    pub async fn note_rebuilt(&mut self, key: &str, source: &str, new_key: &str) -> Result<()> {
        let sql = "UPDATE upstream_files SET rebuilt_as = $3 WHERE url_key = $1 AND source = $2";
        self.conn
            .run(sql, args![key, source, new_key])
            .await
            .map(drop)
    }

    /// Records a request for a file. `at` is the transaction's place in history.
    pub async fn note_use(&mut self, used: &Use, at: Moment) -> Result<()> {
        let sql = "INSERT INTO upstream_uses (url_key, source, channel_id, actor, first_at, kept_at, held_from) \
                   VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (url_key, source, channel_id, actor) \
                   DO UPDATE SET held_from = excluded.held_from WHERE excluded.held_from < upstream_uses.held_from";
        let kept_at = used.is_kept.then_some(at);
        let held_from = used.snapshot_at.unwrap_or(at);
        self.conn
            .run(
                sql,
                args![
                    &used.key,
                    &used.source,
                    used.channel_id,
                    &used.actor,
                    at,
                    kept_at,
                    held_from
                ],
            )
            .await?;
        if let Some(page) = &used.offered_on {
            let file = FileKey {
                key: used.key.clone(),
                source: used.source.clone(),
            };
            self.conn.snapshots().note_download(page, &file, at).await?;
        }
        // So that every snapshot which is made after this has the file, also on a replica whose clock is behind.
        self.conn.history().seal(at).await
    }

    pub async fn set_kept(
        &mut self,
        channel_id: i64,
        file: &Fetched,
        kept_at: Option<Moment>,
    ) -> Result<()> {
        let sql = "UPDATE upstream_uses SET kept_at = $5 WHERE url_key IN ($1, $2) AND source = $3 AND channel_id = $4";
        let metadata = format!("{}.metadata", file.key);
        self.conn
            .run(
                sql,
                args![
                    &file.key,
                    metadata,
                    &file.source,
                    channel_id,
                    kept_at.map(|at| at.0)
                ],
            )
            .await
            .map(drop)
    }

    pub async fn keep_all(&mut self, channel_id: i64, now: Moment) -> Result<()> {
        let sql = "UPDATE upstream_uses SET kept_at = $2 WHERE channel_id = $1 AND kept_at IS NULL";
        self.conn.run(sql, args![channel_id, now]).await.map(drop)
    }

    /// Who asked a channel for a file. The earliest come first.
    pub async fn fetchers(&mut self, channel_id: i64, file: &Fetched) -> Result<Vec<Fetcher>> {
        let sql = "SELECT actor, first_at FROM upstream_uses WHERE url_key = $1 AND source = $2 AND channel_id = $3 \
                   ORDER BY first_at, actor LIMIT 1000";
        let fetcher = |(actor, at): (String, i64)| {
            Ok(Fetcher {
                actor: parsed(&actor)?,
                first_at: Moment(at),
            })
        };
        self.conn
            .all(sql, args![&file.key, &file.source, channel_id], fetcher)
            .await
    }
}
