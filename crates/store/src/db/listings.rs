//! The entries of channels, today or at a moment of their history.

use sqlx::AssertSqlSafe;

use model::history::when::Cut;
use model::refusal::Result;
use model::release::entry::Entry;
use model::time::Moment;

use super::connection::Conn;
use super::entries::{EntryRow, entry, select};
use super::value::{Value, id_list};

/// Which entries are wanted.
#[derive(Clone, Copy)]
pub enum Which {
    Listed,
    /// In any state.
    All,
    DeletedOrPruned,
    /// Those that are listed, and the pruned and reverted ones that are still on the pages now.
    OnPage(Moment),
    ListedAt(Cut),
    OnPageAt(Cut),
}

impl Which {
    /// Each table that has some of them, with the condition for those. `$1` and `$2` are the moments of `values`.
    pub(super) fn parts(self) -> Vec<(&'static str, &'static str)> {
        const LISTED_THEN: [(&str, &str); 2] = [
            ("entries", "e.state = 'listed' AND e.shown_from <= $1"),
            (
                "past_entries",
                "e.state = 'listed' AND e.shown_until > $2 AND e.shown_from <= $1 AND (e.shown_until > $1 OR e.was_pruned = 1)",
            ),
        ];
        // Each state has a part of its own, so that its index is used.
        const PRUNED_THEN: &str =
            "e.state = 'pruned' AND e.shown_until > $1 AND e.shown_from <= $2";
        const REVERTED_THEN: &str =
            "e.state = 'reverted' AND e.shown_until > $1 AND e.shown_from <= $1";
        const LINGERING_THEN: [(&str, &str); 4] = [
            ("entries", PRUNED_THEN),
            ("past_entries", PRUNED_THEN),
            ("entries", REVERTED_THEN),
            ("past_entries", REVERTED_THEN),
        ];
        const LISTED: (&str, &str) = ("entries", "e.state = 'listed'");
        const PRUNED: (&str, &str) = (
            "entries",
            "e.state = 'pruned' AND e.shown_until > $1 AND e.expired = 0",
        );
        const REVERTED: (&str, &str) = (
            "entries",
            "e.state = 'reverted' AND e.shown_until > $1 AND e.expired = 0",
        );
        match self {
            Self::Listed => vec![LISTED],
            Self::All => vec![("entries", "1 = 1")],
            Self::DeletedOrPruned => vec![("entries", "e.state IN ('deleted', 'pruned')")],
            Self::OnPage(_) => vec![LISTED, PRUNED, REVERTED],
            Self::ListedAt(_) => LISTED_THEN.into(),
            Self::OnPageAt(_) => [&LISTED_THEN[..], &LINGERING_THEN[..]].concat(),
        }
    }

    /// The values for `parts`: two moments, and `name` as `$3`.
    pub(super) fn values(self, name: &str) -> Vec<Value> {
        match self {
            Self::Listed | Self::All | Self::DeletedOrPruned => args![0_i64, 0_i64, name],
            Self::OnPage(now) => args![now, now, name],
            Self::ListedAt(cut) | Self::OnPageAt(cut) => args![cut.at, cut.pruned_by, name],
        }
    }

    /// One query over all the parts. `each` makes a part's query from its table and condition.
    pub(super) fn union(
        self,
        channel_ids: &[i64],
        filter: &str,
        each: impl Fn(&str, &str) -> String,
    ) -> String {
        let channels = id_list(channel_ids);
        let part = |(table, condition)| {
            each(
                table,
                &format!("{filter} e.channel_id IN ({channels}) AND {condition}"),
            )
        };
        self.parts()
            .into_iter()
            .map(part)
            .collect::<Vec<_>>()
            .join(" UNION ALL ")
    }

    /// Marks an unlisted entry that was found because it is still on a page.
    pub(super) fn entry(self, row: EntryRow) -> Result<Entry> {
        let mut found = entry(row)?;
        found.lingers =
            matches!(self, Self::OnPage(_) | Self::OnPageAt(_)) && found.state.lingers();
        Ok(found)
    }

    fn rows(self, channel_ids: &[i64], filter: &str, columns: &str) -> String {
        self.union(channel_ids, filter, |table, condition| {
            format!("SELECT {columns} FROM {table} e WHERE {condition}")
        })
    }
}

const OF_PROJECT: &str = "e.project IN ($3) AND";

/// The queries about what channels list, today or at a moment.
pub struct ListingQueries<'a> {
    pub(super) conn: &'a mut Conn,
}

impl Conn {
    pub fn listings(&mut self) -> ListingQueries<'_> {
        ListingQueries { conn: self }
    }
}

impl ListingQueries<'_> {
    async fn find(
        &mut self,
        which: Which,
        channel_ids: &[i64],
        filter: &str,
        name: &str,
    ) -> Result<Vec<Entry>> {
        self.conn
            .all(
                AssertSqlSafe(which.union(channel_ids, filter, select)),
                which.values(name),
                |row| which.entry(row),
            )
            .await
    }

    pub async fn project_entries(
        &mut self,
        channel_ids: &[i64],
        project: &str,
        which: Which,
    ) -> Result<Vec<Entry>> {
        self.find(which, channel_ids, OF_PROJECT, project).await
    }

    /// The entries on the pages at `cut` that have this filename, and a hash that begins with `sha256_start`.
    pub async fn entries_named_at(
        &mut self,
        channel_ids: &[i64],
        filename: &str,
        sha256_start: &str,
        cut: Cut,
    ) -> Result<Vec<Entry>> {
        // `g` sorts after every digit of a hash.
        let sql = "SELECT id FROM files WHERE sha256 >= $1 AND sha256 < $2 AND filename = $3";
        let file_ids = self
            .conn
            .column(
                sql,
                args![sha256_start, format!("{sha256_start}g"), filename],
            )
            .await?;
        self.find(
            Which::OnPageAt(cut),
            channel_ids,
            &format!("e.file_id IN ({}) AND", id_list(&file_ids)),
            "",
        )
        .await
    }

    pub async fn count_project_entries(
        &mut self,
        channel_ids: &[i64],
        project: &str,
        which: Which,
    ) -> Result<u64> {
        let sql = format!(
            "SELECT COUNT(*) FROM ({}) found",
            which.rows(channel_ids, OF_PROJECT, "1 AS one")
        );
        Ok(self
            .conn
            .number(AssertSqlSafe(sql), which.values(project))
            .await?
            .unsigned_abs())
    }

    /// Each project, with its number of entries.
    pub async fn count_by_project(
        &mut self,
        channel_ids: &[i64],
        which: Which,
    ) -> Result<Vec<(String, u64)>> {
        if matches!(which, Which::Listed) {
            return self.conn.summaries().listed_projects(channel_ids).await;
        }
        let sql = format!(
            "SELECT project, COUNT(*) FROM ({}) found GROUP BY project",
            which.rows(channel_ids, "", "e.project")
        );
        let row = |(project, files): (String, i64)| Ok((project, files.unsigned_abs()));
        self.conn
            .all(AssertSqlSafe(sql), which.values(""), row)
            .await
    }

    /// The filenames of those past entries that are deleted by now, or past their grace period, and how many there are.
    pub async fn not_kept(
        &mut self,
        channel_ids: &[i64],
        which: Which,
        most: usize,
    ) -> Result<(Vec<String>, u64)> {
        let rows = format!(
            "FROM ({}) found WHERE NOT EXISTS (SELECT 1 FROM entries today WHERE today.id = found.id \
             AND today.expired = 0 AND today.state NOT IN ('deleted', 'discarded'))",
            which.rows(channel_ids, "", "e.id, e.filename")
        );
        let total = self
            .conn
            .number(
                AssertSqlSafe(format!("SELECT COUNT(*) {rows}")),
                which.values(""),
            )
            .await?;
        let sql = format!("SELECT filename {rows} ORDER BY filename LIMIT {most}");
        Ok((
            self.conn
                .column(AssertSqlSafe(sql), which.values(""))
                .await?,
            total.unsigned_abs(),
        ))
    }

    /// For each project and each of its variants, the entry that came last, in the order in which those came.
    pub async fn variant_samples(
        &mut self,
        channel_ids: &[i64],
        which: Which,
    ) -> Result<Vec<Entry>> {
        let mut samples = Vec::new();
        self.each_variant_sample(channel_ids, which, |entry| samples.push(entry))
            .await
            .map(|()| samples)
    }

    /// As `variant_samples`, with few in memory at a time.
    pub async fn each_variant_sample(
        &mut self,
        channel_ids: &[i64],
        which: Which,
        mut take: impl FnMut(Entry),
    ) -> Result<()> {
        let rows = which.rows(channel_ids, "", "e.id, e.project, e.variant");
        let sql =
            format!("SELECT MAX(id) FROM ({rows}) found GROUP BY project, variant ORDER BY 1");
        let ids: Vec<i64> = self
            .conn
            .column(AssertSqlSafe(sql), which.values(""))
            .await?;
        for batch in ids.chunks(1000) {
            let filter = format!("e.id IN ({}) AND", id_list(batch));
            let mut samples = self.find(which, channel_ids, &filter, "").await?;
            samples.sort_by_key(|entry| entry.id);
            samples.into_iter().for_each(&mut take);
        }
        Ok(())
    }
}
