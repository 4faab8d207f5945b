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

/// A kind of row that has served its time.
#[derive(Clone, Copy, strum::EnumIter)]
pub enum Leftover {
    Sessions,
    Logins,
    SpentIdentityTokens,
    MintedTokens,
    Leases,
    UndoSteps,
    UnansweredUses,
    UpstreamFiles,
    UpstreamPages,
    UpstreamAbsences,
    PublishedDrops,
    Files,
    TorchSymbols,
    Metadata,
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

    fn rule(self, Circumstances { now, sources }: &Circumstances) -> Rule {
        let rule = |table, key, condition| Rule {
            table,
            key,
            is_key_a_number: false,
            condition,
        };
        match self {
            Self::Sessions => rule(
                "sessions",
                "secret_sha256",
                format!("expires_at < {}", now.0),
            ),
            Self::Logins => rule("logins", "code", format!("expires_at < {}", now.0)),
            Self::SpentIdentityTokens => rule(
                "spent_identity_tokens",
                "sha256",
                format!("expires_at < {}", now.0),
            ),
            Self::MintedTokens => {
                let ended = now.minus(Self::MINTED_TOKENS_STAY).0;
                rule(
                    "tokens",
                    "name",
                    format!("publisher IS NOT NULL AND expires_at < {ended}"),
                )
            }
            // The leases of fetches that a kill has cut short.
            Self::Leases => rule(
                "leases",
                "name",
                format!("expires_at < {}", now.minus(DAY).0),
            ),
            // A removed file can come back for its whole grace period, however long that is.
            Self::UndoSteps => {
                let condition = format!(
                    "at < {} AND NOT EXISTS (SELECT 1 FROM entries e WHERE e.id = undo_steps.entry_id \
                     AND e.removed_at IS NOT NULL AND e.expired = 0)",
                    now.minus(UNDO_LASTS).0
                );
                Rule {
                    is_key_a_number: true,
                    ..rule("undo_steps", "entry_id", condition)
                }
            }
            // Requests whose fetch failed.
            Self::UnansweredUses => {
                let condition = format!(
                    "first_at < {} AND NOT EXISTS (SELECT 1 FROM upstream_files u \
                     WHERE u.url_key = upstream_uses.url_key AND u.source = upstream_uses.source)",
                    now.minus(DAY).0
                );
                rule("upstream_uses", "url_key", condition)
            }
            // Evicted, and every channel that asked for it is gone.
            Self::UpstreamFiles => {
                let condition = "NOT EXISTS (SELECT 1 FROM upstream_uses s \
                     WHERE s.url_key = upstream_files.url_key AND s.source = upstream_files.source) \
                     AND NOT EXISTS (SELECT 1 FROM cached_objects c WHERE c.sha256 = upstream_files.sha256) \
                     AND NOT EXISTS (SELECT 1 FROM upstream_files first WHERE first.project = upstream_files.project \
                     AND first.source = upstream_files.source AND first.rebuilt_as = upstream_files.url_key)";
                rule("upstream_files", "url_key", condition.to_owned())
            }
            // Pages of an upstream that no channel has. While files from it are left, its page says if they are quarantined.
            Self::UpstreamPages => {
                // A source is hex digits of our own.
                let sources: String = sources
                    .iter()
                    .map(|source| format!(", '{source}'"))
                    .collect();
                let condition = format!(
                    "source NOT IN (''{sources}) AND NOT EXISTS (SELECT 1 FROM upstream_files u \
                     WHERE u.project = upstream_pages.project AND u.source = upstream_pages.source)"
                );
                rule("upstream_pages", "url", condition)
            }
            // An absence is worth keeping only where it leads to a later upstream's page.
            Self::UpstreamAbsences => {
                let condition = "LENGTH(links) = 0 AND served_since = 0 AND NOT EXISTS (SELECT 1 FROM upstream_pages other \
                                 WHERE other.project = upstream_pages.project AND LENGTH(other.links) > 0)";
                rule("upstream_pages", "url", condition.to_owned())
            }
            Self::PublishedDrops => rule(
                "drops",
                "path",
                format!("state = 'published' AND at < {}", now.minus(DAY * 7).0),
            ),
            Self::Files => {
                let condition = "NOT EXISTS (SELECT 1 FROM entries e WHERE e.file_id = files.id) \
                                 AND NOT EXISTS (SELECT 1 FROM past_entries p WHERE p.file_id = files.id) \
                                 AND NOT EXISTS (SELECT 1 FROM upstream_files u WHERE u.file_id = files.id)";
                Rule {
                    is_key_a_number: true,
                    ..rule("files", "id", condition.to_owned())
                }
            }
            Self::TorchSymbols => {
                let condition = "NOT EXISTS (SELECT 1 FROM entries e WHERE e.file_id = torch_symbols.file_id AND e.expired = 0) \
                     AND NOT EXISTS (SELECT 1 FROM upstream_files u WHERE u.file_id = torch_symbols.file_id)";
                Rule {
                    is_key_a_number: true,
                    ..rule("torch_symbols", "file_id", condition.to_owned())
                }
            }
            Self::Metadata => {
                let condition = "NOT EXISTS (SELECT 1 FROM files f JOIN entries e ON e.file_id = f.id \
                                 WHERE f.metadata_sha256 = core_metadata.sha256 AND e.expired = 0) \
                                 AND NOT EXISTS (SELECT 1 FROM files f JOIN upstream_files u ON u.file_id = f.id \
                                 WHERE f.metadata_sha256 = core_metadata.sha256)";
                rule("core_metadata", "sha256", condition.to_owned())
            }
        }
    }
}

impl Conn {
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
            .run(sql, args![name, holder, now.plus(length), now])
            .await?
            == 1)
    }

    pub async fn release_lease(&mut self, name: &str, holder: &str) -> Result<()> {
        self.run(
            "DELETE FROM leases WHERE name = $1 AND holder = $2",
            args![name, holder],
        )
        .await
        .map(drop)
    }

    pub async fn release_leases(&mut self, holder: &str) -> Result<()> {
        self.run("DELETE FROM leases WHERE holder = $1", args![holder])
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
            self.values(sql, vec![after], &[least]).await?.concat(),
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
        self.run(AssertSqlSafe(sql), batch.0.clone())
            .await
            .map(drop)
    }
}
