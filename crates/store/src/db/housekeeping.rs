//! Leases on background work, and the removal of rows that have served their time.

use std::time::Duration;

use sqlx::AssertSqlSafe;

use model::history::undo::UNDO_LASTS;
use model::refusal::Result;
use model::time::{DAY, Moment};

use super::connection::Conn;
use super::value::{Value, placeholders};

/// The fact that says when the last whole backup began, in Unix time.
pub const LAST_BACKUP_FACT: &str = "last-backup";

/// A removed file can come back for its whole grace period, however long that is.
const STEP_IS_NOT_NEEDED: &str = "NOT EXISTS (SELECT 1 FROM entries e WHERE e.id = undo_steps.entry_id \
    AND e.removed_at IS NOT NULL AND e.expired = 0)";
const USE_HAS_NO_FILE: &str = "NOT EXISTS (SELECT 1 FROM upstream_files u \
    WHERE u.url_key = upstream_uses.url_key AND u.source = upstream_uses.source)";
/// It is evicted, and every channel that asked for it is gone.
const UPSTREAM_FILE_IS_UNUSED: &str = "NOT EXISTS (SELECT 1 FROM upstream_uses s \
    WHERE s.url_key = upstream_files.url_key AND s.source = upstream_files.source) \
    AND NOT EXISTS (SELECT 1 FROM cached_objects c WHERE c.sha256 = upstream_files.sha256) \
    AND NOT EXISTS (SELECT 1 FROM upstream_files first WHERE first.project = upstream_files.project \
    AND first.source = upstream_files.source AND first.rebuilt_as = upstream_files.url_key)";
/// While files from an upstream are left, its page says if they are quarantined.
const PAGE_HAS_NO_FILE: &str = "NOT EXISTS (SELECT 1 FROM upstream_files u \
    WHERE u.project = upstream_pages.project AND u.source = upstream_pages.source)";
/// That an upstream lacks a project is worth keeping only where a later upstream has it.
const ABSENCE_LEADS_NOWHERE: &str = "LENGTH(links) = 0 AND served_since = 0 AND NOT EXISTS \
    (SELECT 1 FROM upstream_pages other WHERE other.project = upstream_pages.project AND LENGTH(other.links) > 0)";
const FILE_IS_UNUSED: &str = "NOT EXISTS (SELECT 1 FROM entries e WHERE e.file_id = files.id) \
    AND NOT EXISTS (SELECT 1 FROM past_entries p WHERE p.file_id = files.id) \
    AND NOT EXISTS (SELECT 1 FROM upstream_files u WHERE u.file_id = files.id)";
const SYMBOLS_ARE_UNUSED: &str = "NOT EXISTS (SELECT 1 FROM entries e \
    WHERE e.file_id = torch_symbols.file_id AND e.expired = 0) \
    AND NOT EXISTS (SELECT 1 FROM upstream_files u WHERE u.file_id = torch_symbols.file_id)";
const METADATA_IS_UNUSED: &str = "NOT EXISTS (SELECT 1 FROM files f JOIN entries e ON e.file_id = f.id \
    WHERE f.metadata_sha256 = core_metadata.sha256 AND e.expired = 0) \
    AND NOT EXISTS (SELECT 1 FROM files f JOIN upstream_files u ON u.file_id = f.id \
    WHERE f.metadata_sha256 = core_metadata.sha256)";
const FACTS_ARE_UNUSED: &str = "NOT EXISTS (SELECT 1 FROM files f WHERE f.sha256 = wheel_facts.sha256) \
    AND NOT EXISTS (SELECT 1 FROM upstream_files u WHERE u.sha256 = wheel_facts.sha256)";

/// A kind of row that has served its time.
#[derive(Clone, Copy, strum::EnumIter)]
pub enum Leftover {
    Sessions,
    Logins,
    SpentIdentityTokens,
    MintedTokens,
    /// The leases of fetches that a kill has cut short.
    Leases,
    UndoSteps,
    /// Requests whose fetch failed.
    UnansweredUses,
    UpstreamFiles,
    /// Pages of an upstream that no channel has.
    UpstreamPages,
    UpstreamAbsences,
    PublishedDrops,
    Files,
    TorchSymbols,
    Metadata,
    WheelFacts,
    Checks,
}

/// The rows of `table` for which `condition` holds. `key` tells them apart well enough to delete a few at a time.
struct Rule {
    table: &'static str,
    key: &'static str,
    is_key_a_number: bool,
    condition: String,
}

/// What decides whether a row has served its time.
pub struct Circumstances {
    pub now: Moment,
    /// The sources of every channel's upstreams.
    pub sources: Vec<String>,
}

/// The keys of some leftovers, in order.
#[derive(Default)]
pub struct Batch(Vec<Value>);

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Leftover {
    /// An upload that began in time may finish after its token has expired.
    pub const MINTED_TOKENS_STAY: Duration = DAY;

    /// The table that such rows are in, and the column that tells them apart.
    fn table_and_key(self) -> (&'static str, &'static str) {
        match self {
            Self::Sessions => ("sessions", "secret_sha256"),
            Self::Logins => ("logins", "code"),
            Self::SpentIdentityTokens => ("spent_identity_tokens", "sha256"),
            Self::MintedTokens => ("tokens", "name"),
            Self::Leases => ("leases", "name"),
            Self::UndoSteps => ("undo_steps", "entry_id"),
            Self::UnansweredUses => ("upstream_uses", "url_key"),
            Self::UpstreamFiles => ("upstream_files", "url_key"),
            Self::UpstreamPages | Self::UpstreamAbsences => ("upstream_pages", "url"),
            Self::PublishedDrops => ("drops", "path"),
            Self::Files => ("files", "id"),
            Self::TorchSymbols => ("torch_symbols", "file_id"),
            Self::Metadata => ("core_metadata", "sha256"),
            Self::WheelFacts => ("wheel_facts", "sha256"),
            Self::Checks => ("checks", "id"),
        }
    }

    /// The SQL condition that a row of its table is a leftover.
    fn condition(self, Circumstances { now, sources }: &Circumstances) -> String {
        let ago = |time: Duration| now.minus(time).0;
        // A source is hex digits of our own.
        let sources: String = sources
            .iter()
            .map(|source| format!(", '{source}'"))
            .collect();
        let source_is_gone = format!("source NOT IN (''{sources})");
        match self {
            Self::Sessions | Self::Logins | Self::SpentIdentityTokens => {
                format!("expires_at < {}", now.0)
            }
            Self::MintedTokens => {
                let ended = ago(Self::MINTED_TOKENS_STAY);
                format!("publisher IS NOT NULL AND expires_at < {ended}")
            }
            Self::Leases => format!("expires_at < {}", ago(DAY)),
            Self::UndoSteps => format!("at < {} AND {STEP_IS_NOT_NEEDED}", ago(UNDO_LASTS)),
            Self::UnansweredUses => format!("first_at < {} AND {USE_HAS_NO_FILE}", ago(DAY)),
            // What was read from a wheel stays for as long as its upstream may list it.
            Self::UpstreamFiles => {
                format!("(file_id IS NULL OR {source_is_gone}) AND {UPSTREAM_FILE_IS_UNUSED}")
            }
            Self::UpstreamPages => format!("{source_is_gone} AND {PAGE_HAS_NO_FILE}"),
            Self::UpstreamAbsences => ABSENCE_LEADS_NOWHERE.to_owned(),
            Self::PublishedDrops => format!("state = 'published' AND at < {}", ago(DAY * 7)),
            Self::Files => FILE_IS_UNUSED.to_owned(),
            Self::TorchSymbols => SYMBOLS_ARE_UNUSED.to_owned(),
            Self::Metadata => METADATA_IS_UNUSED.to_owned(),
            Self::WheelFacts => FACTS_ARE_UNUSED.to_owned(),
            Self::Checks => format!("created_at < {}", ago(DAY)),
        }
    }

    fn rule(self, circumstances: &Circumstances) -> Rule {
        let (table, key) = self.table_and_key();
        Rule {
            table,
            key,
            is_key_a_number: matches!(self, Self::UndoSteps | Self::Files | Self::TorchSymbols),
            condition: self.condition(circumstances),
        }
    }
}

/// The queries about leases and leftovers.
pub struct HousekeepingQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn housekeeping(&mut self) -> HousekeepingQueries<'_> {
        HousekeepingQueries { conn: self }
    }
}

impl HousekeepingQueries<'_> {
    /// Takes or renews a lease. False while another server holds it.
    pub async fn take_lease(
        &mut self,
        name: &str,
        holder: &str,
        length: Duration,
        now: Moment,
    ) -> Result<bool> {
        let sql = "INSERT INTO leases (name, holder, expires_at) VALUES ($1, $2, $3) ON CONFLICT (name) \
                   DO UPDATE SET holder = $2, expires_at = $3 WHERE leases.holder = $2 OR leases.expires_at < $4";
        Ok(self
            .conn
            .run(sql, args![name, holder, now.plus(length), now])
            .await?
            == 1)
    }

    pub async fn release_lease(&mut self, name: &str, holder: &str) -> Result<()> {
        self.conn
            .run(
                "DELETE FROM leases WHERE name = $1 AND holder = $2",
                args![name, holder],
            )
            .await
            .map(drop)
    }

    pub async fn release_leases(&mut self, holder: &str) -> Result<()> {
        self.conn
            .run("DELETE FROM leases WHERE holder = $1", args![holder])
            .await
            .map(drop)
    }

    /// The next leftovers after those of `last`. Looking for them may take long, and needs no lock.
    pub async fn find_leftovers(
        &mut self,
        kind: Leftover,
        last: &Batch,
        most: usize,
        circumstances: &Circumstances,
    ) -> Result<Batch> {
        let Rule {
            table,
            key,
            is_key_a_number,
            condition,
        } = kind.rule(circumstances);
        let least = if is_key_a_number {
            Value::from(0_i64)
        } else {
            Value::from("")
        };
        let after = last.0.last().unwrap_or(&least).clone();
        let sql = format!(
            "SELECT {key} FROM {table} WHERE {key} > $1 AND {condition} ORDER BY {key} LIMIT {most}"
        );
        Ok(Batch(
            self.conn.values(sql, vec![after], &[least]).await?.concat(),
        ))
    }

    /// Deletes those of `batch` that are still leftovers.
    pub async fn delete_leftovers(
        &mut self,
        kind: Leftover,
        batch: &Batch,
        circumstances: &Circumstances,
    ) -> Result<()> {
        let Rule {
            table,
            key,
            condition,
            ..
        } = kind.rule(circumstances);
        let sql = format!(
            "DELETE FROM {table} WHERE {key} IN ({}) AND {condition}",
            placeholders(1, batch.0.len())
        );
        self.conn
            .run(AssertSqlSafe(sql), batch.0.clone())
            .await
            .map(drop)
    }
}
