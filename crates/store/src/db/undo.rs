//! The steps by which actions are undone.

use std::collections::{HashMap, HashSet};

use sqlx::{AssertSqlSafe, FromRow};

use model::history::undo::{Before, Removal, UndoStep};
use model::journal::event::{Change, FileChange};
use model::refusal::Result;
use model::release::entry::{Entry, State};
use model::time::Moment;

use super::connection::Conn;
use super::value::{id_list, parsed};

const COLUMNS: &str = "action, entry_id, at, was_state, was_yanked, was_pinned, was_added_at, was_removed_at, \
                       was_shown_until, state, yanked, pinned";
/// The start of a statement that makes a step of each selected entry. `$1` is the action, and `$2` its time.
const SELECT_BEFORE: &str =
    "SELECT $1, id, $2, state, yanked, pinned, added_at, removed_at, shown_until";
/// An action that changes an entry twice has one step, from the first state to the last.
const OR_EXTEND_STEP: &str = "ON CONFLICT (action, entry_id) \
                        DO UPDATE SET state = excluded.state, yanked = excluded.yanked, pinned = excluded.pinned";
const IDS_AT_ONCE: usize = 1000;

#[derive(FromRow)]
struct Row {
    action: i64,
    entry_id: i64,
    at: i64,
    was_state: Option<String>,
    was_yanked: Option<String>,
    was_pinned: Option<i64>,
    was_added_at: Option<i64>,
    was_removed_at: Option<i64>,
    was_shown_until: Option<i64>,
    state: String,
    yanked: Option<String>,
    pinned: i64,
}

fn step(row: Row) -> Result<UndoStep> {
    let mut before = None;
    if let Some(state) = row.was_state {
        before = Some(Before {
            state: parsed(&state)?,
            yanked: row.was_yanked,
            pinned: row.was_pinned == Some(1),
            added_at: Moment(row.was_added_at.unwrap_or_default()),
            removed_at: row.was_removed_at.map(Moment),
            shown_until: Moment(row.was_shown_until.unwrap_or_default()),
        });
    }
    Ok(UndoStep {
        action: row.action,
        entry_id: row.entry_id,
        at: Moment(row.at),
        before,
        state: parsed(&row.state)?,
        yanked: row.yanked,
        pinned: row.pinned != 0,
    })
}

/// The queries about the steps by which actions are undone.
pub struct UndoQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn undo(&mut self) -> UndoQueries<'_> {
        UndoQueries { conn: self }
    }
}

impl UndoQueries<'_> {
    /// Records that the stored entry is about to become `entry`.
    pub(super) async fn note_update(
        &mut self,
        action: i64,
        at: Moment,
        entry: &Entry,
    ) -> Result<()> {
        let sql = format!(
            "INSERT INTO undo_steps ({COLUMNS}) {SELECT_BEFORE}, $3, $4, $5 FROM entries WHERE id = $6 {OR_EXTEND_STEP}"
        );
        let values = args![
            action,
            at,
            entry.state.to_string(),
            entry.yanked.as_deref(),
            entry.pinned,
            entry.id
        ];
        self.conn.run(AssertSqlSafe(sql), values).await.map(drop)
    }

    /// Records that these entries are about to be pruned.
    pub(super) async fn note_prune(&mut self, action: i64, at: Moment, ids: &[i64]) -> Result<()> {
        let sql = format!(
            "INSERT INTO undo_steps ({COLUMNS}) {SELECT_BEFORE}, $3, yanked, pinned FROM entries WHERE id IN ({}) {OR_EXTEND_STEP}",
            id_list(ids)
        );
        self.conn
            .run(
                AssertSqlSafe(sql),
                args![action, at, State::Pruned.to_string()],
            )
            .await
            .map(drop)
    }

    /// Records that the action has made `entry`.
    pub(super) async fn note_insert(
        &mut self,
        action: i64,
        at: Moment,
        entry: &Entry,
    ) -> Result<()> {
        let sql = "INSERT INTO undo_steps (action, entry_id, at, state, yanked, pinned) VALUES ($1, $2, $3, $4, $5, $6)";
        let values = args![
            action,
            entry.id,
            at,
            entry.state.to_string(),
            entry.yanked.as_deref(),
            entry.pinned
        ];
        self.conn.run(sql, values).await.map(drop)
    }

    /// At most `most` of an action's steps.
    pub async fn steps(&mut self, action: i64, most: usize) -> Result<Vec<UndoStep>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM undo_steps WHERE action = $1 ORDER BY entry_id LIMIT $2"
        );
        self.conn
            .all(AssertSqlSafe(sql), args![action, most], step)
            .await
    }

    /// The ids of the entries on which a later action has done again what `steps` did, or changed it. One whose last
    /// such change was an undo is not among them.
    pub async fn overtaken(&mut self, steps: &[UndoStep]) -> Result<HashSet<i64>> {
        let mut last_actions = HashMap::new();
        for batch in steps.chunks(IDS_AT_ONCE) {
            let by_id: HashMap<i64, &UndoStep> =
                batch.iter().map(|step| (step.entry_id, step)).collect();
            let ids = id_list(&Vec::from_iter(by_id.keys().copied()));
            let sql = format!(
                "SELECT {COLUMNS} FROM undo_steps WHERE entry_id IN ({ids}) AND action > $1 ORDER BY at"
            );
            for later in self
                .conn
                .all(AssertSqlSafe(sql), args![batch[0].action], step)
                .await?
            {
                if later.overlaps(by_id[&later.entry_id]) {
                    last_actions.insert(later.entry_id, later.action);
                }
            }
        }
        let mut undos = HashSet::new();
        for action in HashSet::<i64>::from_iter(last_actions.values().copied()) {
            let event = self.conn.journal().first_event_of(action).await?;
            if let Some((_, Change::File { change, .. })) = event
                && matches!(change, FileChange::Undo { .. })
            {
                undos.insert(action);
            }
        }
        Ok(last_actions
            .into_iter()
            .filter(|(_, action)| !undos.contains(action))
            .map(|(id, _)| id)
            .collect())
    }

    /// For each of `entries` that is deleted or pruned, by its id, the action that did that.
    pub async fn removals(&mut self, entries: &[Entry]) -> Result<HashMap<i64, Removal>> {
        let removed = entries
            .iter()
            .filter(|entry| entry.is_deleted() || entry.state == State::Pruned);
        let by_id: HashMap<i64, &Entry> = removed.map(|entry| (entry.id, entry)).collect();
        let ids: Vec<i64> = by_id.keys().copied().collect();
        let mut steps = HashMap::new();
        for batch in ids.chunks(IDS_AT_ONCE) {
            let sql = format!(
                "SELECT {COLUMNS} FROM undo_steps WHERE entry_id IN ({}) ORDER BY at",
                id_list(batch)
            );
            for step in self.conn.all(AssertSqlSafe(sql), args![], step).await? {
                if step.removes(by_id[&step.entry_id]) {
                    steps.insert(step.entry_id, step);
                }
            }
        }
        let mut events = HashMap::new();
        for action in HashSet::<i64>::from_iter(steps.values().map(|step| step.action)) {
            events.insert(action, self.conn.journal().first_event_of(action).await?);
        }
        let removal = |(id, step): (i64, UndoStep)| {
            let event = events[&step.action].as_ref();
            let by = event.map(|(actor, _)| actor.clone());
            let reason = match event {
                Some((_, Change::File { change, .. })) => change.reason(),
                _ => String::new(),
            };
            (id, Removal { step, by, reason })
        };
        Ok(steps.into_iter().map(removal).collect())
    }

    /// The ids of a project's entries that were deleted at `at`, and have been changed since.
    pub async fn deleted_at(
        &mut self,
        channel_id: i64,
        project: &str,
        at: Moment,
    ) -> Result<HashSet<i64>> {
        let sql = "SELECT e.id FROM entries e WHERE e.project = $1 AND e.channel_id = $2 AND e.shown_from > $3 \
                   AND (SELECT was_state FROM undo_steps s WHERE s.entry_id = e.id AND s.at > $3 ORDER BY s.at LIMIT 1) \
                   IN ('deleted', 'discarded')";
        Ok(self
            .conn
            .column(sql, args![project, channel_id, at])
            .await?
            .into_iter()
            .collect())
    }
}
