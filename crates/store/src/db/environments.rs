//! Saved environments: their lock files, what they keep, and how they were last judged.

use std::collections::BTreeSet;

use sqlx::{AssertSqlSafe, FromRow};

use model::access::actor::Actor;
use model::api::{NewEnvironment, SavedEnvironment};
use model::fleet::{CheckInput, CheckReport};
use model::refusal::{Refusal, Result};
use model::time::Moment;
use wheel::packaging::name::ProjectName;
use wheel::packaging::version;
use wheel::packaging::version::Version;

use super::connection::Conn;
use super::value::{from_json, id_list, parsed, to_json};

const COLUMNS: &str = "name, id, scope, saved_at, saved_by, revision, judged_revision, standings";
/// The condition that the event `j` may change how the environment `e` is judged. The actions that it leaves out
/// change no page, and a check itself causes some of them.
const EVENT_CONCERNS_IT: &str = "(j.action IN ('machine-set', 'machine-remove', 'block-add', 'block-remove', 'channel-set') \
    OR (j.action NOT IN ('fetch', 'skip', 'block', 'advisory') AND EXISTS \
    (SELECT 1 FROM environment_releases r WHERE r.environment = e.name AND r.project = j.project)))";

#[derive(FromRow)]
struct Row {
    name: String,
    id: i64,
    scope: String,
    saved_at: i64,
    saved_by: String,
    revision: i64,
    judged_revision: i64,
    standings: String,
}

/// An environment, and the id that tells it from an earlier or later one of its name.
pub struct StoredEnvironment {
    pub id: i64,
    pub about: SavedEnvironment,
}

/// A release that an environment's lock file names.
pub struct SavedRelease {
    pub environment: String,
    pub project: ProjectName,
    pub version: Version,
}

fn environment(row: Row) -> Result<StoredEnvironment> {
    let about = SavedEnvironment {
        name: row.name,
        channel: parsed(&row.scope)?,
        saved_at: Moment(row.saved_at),
        saved_by: parsed(&row.saved_by)?,
        revision: row.revision,
        judged_revision: row.judged_revision,
        machines: from_json(&row.standings)?,
        matches: Vec::new(),
    };
    Ok(StoredEnvironment { id: row.id, about })
}

fn release((environment, project, text): (String, String, String)) -> Result<SavedRelease> {
    Ok(SavedRelease {
        environment,
        project: parsed(&project)?,
        version: version::parse(&text).map_err(Refusal::internal)?,
    })
}

/// The queries about saved environments.
pub struct EnvironmentQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn environments(&mut self) -> EnvironmentQueries<'_> {
        EnvironmentQueries { conn: self }
    }
}

impl EnvironmentQueries<'_> {
    pub async fn all(&mut self) -> Result<Vec<StoredEnvironment>> {
        let sql = format!("SELECT {COLUMNS} FROM environments");
        let mut all = self
            .conn
            .all(AssertSqlSafe(sql), args![], environment)
            .await?;
        all.sort_by(|one, other| one.about.name.cmp(&other.about.name));
        Ok(all)
    }

    pub async fn get(&mut self, name: &str) -> Result<Option<StoredEnvironment>> {
        let sql = format!("SELECT {COLUMNS} FROM environments WHERE name = $1");
        self.conn
            .optional(AssertSqlSafe(sql), args![name], environment)
            .await
    }

    pub async fn count(&mut self) -> Result<i64> {
        self.conn
            .number("SELECT COUNT(*) FROM environments", args![])
            .await
    }

    /// The next that are to be judged. Those that have waited longest for that come first.
    pub async fn outdated(&mut self, most: usize) -> Result<Vec<StoredEnvironment>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM environments WHERE revision > judged_revision ORDER BY judged_at, id LIMIT $1"
        );
        self.conn
            .all(AssertSqlSafe(sql), args![most], environment)
            .await
    }

    pub async fn input(&mut self, id: i64) -> Result<Option<CheckInput>> {
        let sql = "SELECT input FROM environments WHERE id = $1";
        self.conn
            .optional(sql, args![id], |(input,): (String,)| from_json(&input))
            .await
    }

    pub async fn report(&mut self, id: i64) -> Result<Option<CheckReport>> {
        let sql = "SELECT report FROM environments WHERE id = $1";
        self.conn
            .optional(sql, args![id], |(report,): (String,)| from_json(&report))
            .await
    }

    /// Saves one in place of its namesake. That one's files stay kept until the new one has been judged.
    pub async fn save(
        &mut self,
        id: i64,
        channel_id: i64,
        new: &NewEnvironment,
        by: &Actor,
        now: Moment,
    ) -> Result<()> {
        let sql = "INSERT INTO environments (name, id, channel_id, scope, saved_at, saved_by, revision, judged_revision, \
                   seen_serial, due_at, judged_at, standings, known_errors, report, input) \
                   VALUES ($1, $2, $3, $4, $5, $6, 1, 0, $2, $7, 0, '[]', '[]', $8, $9) ON CONFLICT (name) DO UPDATE SET \
                   id = $2, channel_id = $3, scope = $4, saved_at = $5, saved_by = $6, revision = environments.revision + 1, \
                   seen_serial = $2, due_at = $7, judged_at = 0, standings = '[]', report = $8, input = $9";
        let scope = new.channel.to_string();
        let report = to_json(&CheckReport::default())?;
        let input = to_json(&new.input)?;
        let values = args![
            &new.name,
            id,
            channel_id,
            scope,
            now,
            by,
            i64::MAX,
            report,
            input
        ];
        self.conn.run(sql, values).await.map(drop)
    }

    pub async fn delete(&mut self, name: &str) -> Result<()> {
        self.conn
            .run("DELETE FROM environments WHERE name = $1", args![name])
            .await
            .map(drop)
    }

    /// Replaces an environment's releases, each a project and a version.
    pub async fn set_releases(
        &mut self,
        name: &str,
        releases: &BTreeSet<(String, String)>,
    ) -> Result<()> {
        self.conn
            .run(
                "DELETE FROM environment_releases WHERE environment = $1",
                args![name],
            )
            .await?;
        let rows = releases
            .iter()
            .map(|(project, version)| args![name, project, version])
            .collect();
        self.conn
            .insert_many(
                "INSERT INTO environment_releases (environment, project, version)",
                rows,
                "",
            )
            .await
    }

    /// The projects that some environment has.
    pub async fn projects(&mut self) -> Result<Vec<String>> {
        self.conn
            .column("SELECT DISTINCT project FROM environment_releases", args![])
            .await
    }

    /// The releases of a project that the environments of these channels have.
    pub async fn releases(
        &mut self,
        project: &str,
        channel_ids: &[i64],
    ) -> Result<Vec<SavedRelease>> {
        let sql = format!(
            "SELECT r.environment, r.project, r.version FROM environment_releases r \
             JOIN environments e ON e.name = r.environment WHERE r.project = $1 AND e.channel_id IN ({})",
            id_list(channel_ids)
        );
        self.conn
            .all(AssertSqlSafe(sql), args![project], release)
            .await
    }

    /// The keys of the fetched files that an environment keeps.
    pub async fn files(&mut self, name: &str) -> Result<BTreeSet<String>> {
        let sql = "SELECT url_key FROM environment_files WHERE environment = $1";
        Ok(self
            .conn
            .column(sql, args![name])
            .await?
            .into_iter()
            .collect())
    }

    pub async fn set_files(&mut self, name: &str, keys: &BTreeSet<String>) -> Result<()> {
        self.conn
            .run(
                "DELETE FROM environment_files WHERE environment = $1",
                args![name],
            )
            .await?;
        let rows = keys.iter().map(|key| args![name, key]).collect();
        self.conn
            .insert_many(
                "INSERT INTO environment_files (environment, url_key)",
                rows,
                "",
            )
            .await
    }

    /// The errors that the journal has told of. None if the environment has been replaced or removed.
    pub async fn known_errors(&mut self, id: i64) -> Result<Option<BTreeSet<String>>> {
        let sql = "SELECT known_errors FROM environments WHERE id = $1";
        self.conn
            .optional(sql, args![id], |(errors,): (String,)| from_json(&errors))
            .await
    }

    /// Stores how an environment was judged, at the revision that it had when it was read.
    pub async fn save_report(
        &mut self,
        judged: &StoredEnvironment,
        report: &CheckReport,
        known_errors: &BTreeSet<String>,
        now: Moment,
        due_at: Moment,
    ) -> Result<()> {
        let sql = "UPDATE environments SET judged_revision = $2, judged_at = $3, due_at = $4, standings = $5, \
                   known_errors = $6, report = $7 WHERE id = $1";
        let standings = to_json(&report.standings())?;
        let values = args![
            judged.id,
            judged.about.revision,
            now,
            due_at,
            standings,
            to_json(known_errors)?,
            to_json(report)?
        ];
        self.conn.run(sql, values).await.map(drop)
    }

    /// The ids of those that are due, or that an event with a serial above `after` and up to `last` concerns.
    pub async fn concerned(&mut self, after: i64, last: i64, now: Moment) -> Result<Vec<i64>> {
        let sql = format!(
            "SELECT id FROM environments e WHERE due_at <= $3 OR EXISTS (SELECT 1 FROM journal j \
             WHERE j.serial > CASE WHEN e.seen_serial > $1 THEN e.seen_serial ELSE $1 END AND j.serial <= $2 \
             AND {EVENT_CONCERNS_IT})"
        );
        self.conn
            .column(AssertSqlSafe(sql), args![after, last, now])
            .await
    }

    /// Has these judged again. They have then seen the journal up to `serial`.
    pub async fn outdate(&mut self, ids: &[i64], serial: i64) -> Result<()> {
        let sql = format!(
            "UPDATE environments SET revision = revision + 1, seen_serial = $1, due_at = $2 WHERE id IN ({})",
            id_list(ids)
        );
        self.conn
            .run(AssertSqlSafe(sql), args![serial, i64::MAX])
            .await
            .map(drop)
    }
}
