//! A transaction, which also keeps the journal and the summaries in step with what it changes.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use model::access::actor::{Actor, System};
use model::channel::ChannelName;
use model::journal::event::{Change, CredentialChange, FileChange};
use model::refusal::Result;
use model::release::entry::{Entry, State};
use model::time::Moment;

use super::connection::Conn;
use super::follow::read_update;
use super::in_memory::InMemory;
use super::journal::{Head, Logged, News, Position};
use super::summaries::Tally;
use model::release::binaries::Inspected;

/// A transaction that writes. It is rolled back unless it is committed.
pub struct Write<'a> {
    conn: Conn,
    in_memory: &'a InMemory,
    format: i64,
    /// The end of the journal when it began.
    began_after: Position,
    /// The time by this server's clock, which is one for all that it does.
    pub now: Moment,
    /// Its place in history and in the journal: `now`, unless that is not after the last change. Whoever changes what
    /// a page shows must log an event, which makes this the last change.
    pub at: Moment,
    events: Vec<Logged>,
    /// The first serial of the action that is being logged.
    action: Option<i64>,
    tally: Tally,
}

impl<'a> Write<'a> {
    pub(super) fn new(conn: Conn, in_memory: &'a InMemory, head: &Head, now: Moment) -> Self {
        Self {
            conn,
            in_memory,
            format: head.format,
            began_after: head.position(),
            now,
            at: head.next_moment(now),
            events: Vec::new(),
            action: None,
            tally: Tally::default(),
        }
    }

    /// The serial of the last event, those of this transaction included.
    pub fn serial(&self) -> i64 {
        self.began_after.serial + self.events.len() as i64
    }

    /// A transaction's events are one action, unless this says otherwise. None begins a new action.
    pub fn set_action(&mut self, first_serial: Option<i64>) {
        self.action = first_serial;
    }

    pub fn action(&self) -> Option<i64> {
        self.action
    }

    /// The action that the next event will belong to.
    fn coming_action(&self) -> i64 {
        self.action.unwrap_or(self.serial() + 1)
    }

    pub fn log(&mut self, actor: &Actor, change: Change) {
        let serial = self.serial() + 1;
        let first_of_action = *self.action.get_or_insert(serial);
        self.events.push(Logged {
            serial,
            first_of_action,
            actor: actor.clone(),
            change,
        });
    }

    pub fn log_file(
        &mut self,
        actor: &Actor,
        channel: &ChannelName,
        entry: &Entry,
        change: FileChange,
    ) {
        self.log(actor, Change::of_file(channel, entry, change));
    }

    /// Logs the mismatches of an entry that has just been listed, or whose wheel has just been read.
    pub fn log_mismatches(&mut self, channel: &ChannelName, entry: &Entry) {
        for mismatch in entry.mismatches() {
            self.log_file(
                &System::Server.into(),
                channel,
                entry,
                FileChange::Mismatch(mismatch),
            );
        }
    }

    pub fn log_credential(&mut self, actor: &Actor, change: CredentialChange) {
        self.log(actor, Change::Credential(change));
    }

    /// The bytes that a channel lists, with this transaction's changes.
    pub async fn listed_bytes(&mut self, channel_id: i64) -> Result<u64> {
        let stored = self
            .conn
            .summaries()
            .total_usage(&[channel_id])
            .await?
            .bytes;
        Ok(stored.saturating_add_signed(self.tally.bytes_of(channel_id)))
    }

    /// Stores a listed entry, and gives it its id.
    pub async fn insert_entry(&mut self, entry: &mut Entry) -> Result<()> {
        entry.id = self.conn.entries().insert_row(entry, self.at).await?;
        self.tally.add(entry);
        Ok(())
    }

    /// Makes a new entry part of what an undo of this action takes back. An upload has no undo, and is spared this.
    pub async fn note_new_entry(&mut self, entry: &Entry) -> Result<()> {
        let action = self.coming_action();
        self.conn.undo().note_insert(action, self.at, entry).await
    }

    /// Stores the fields that change over an entry's life. `was` is its state as it is stored.
    pub async fn update_entry(&mut self, entry: &Entry, was: State) -> Result<()> {
        match (was == State::Listed, entry.is_listed()) {
            (false, true) => self.tally.add(entry),
            (true, false) => self.tally.remove(entry),
            _ => {}
        }
        let action = self.coming_action();
        self.conn.undo().note_update(action, self.at, entry).await?;
        self.conn.entries().update_row(entry, self.at).await
    }

    /// Prunes listed entries, which stay on the pages for `grace`.
    pub async fn prune_entries(&mut self, entries: &[Entry], grace: Duration) -> Result<()> {
        for entry in entries {
            self.tally.remove(entry);
        }
        let ids: Vec<i64> = entries.iter().map(|entry| entry.id).collect();
        let action = self.coming_action();
        self.conn.undo().note_prune(action, self.at, &ids).await?;
        self.conn
            .entries()
            .prune_rows(&ids, self.now, self.now.plus(grace), self.at)
            .await
    }

    /// Removes an entry's row. `was` is its state as it is stored. If `entry` is deleted, no past moment serves it either.
    pub async fn delete_entry(&mut self, entry: &Entry, was: State) -> Result<()> {
        if was == State::Listed {
            self.tally.remove(entry);
        }
        self.conn.entries().delete_row(entry.id, self.at).await?;
        if entry.is_deleted() {
            self.conn.entries().forbid_past(entry).await
        } else {
            Ok(())
        }
    }

    /// Once this returns, the change is durable and this server's copy in memory knows of it.
    pub async fn commit(self) -> Result<()> {
        let Self {
            mut conn,
            in_memory,
            format,
            began_after,
            at,
            events,
            tally,
            ..
        } = self;
        conn.summaries().save_tally(tally).await?;
        let Some(last) = events.last() else {
            return conn.commit().await;
        };
        conn.journal().append(&events, at, format).await?;
        // Read before the commit, so that nothing can fail between a revocation and its effect.
        let mut update = None;
        if in_memory.position().is_some() {
            let news = events.iter().map(|event| News::of(&event.change)).collect();
            update = Some(read_update(in_memory, &mut conn, news).await?);
        }
        conn.commit().await?;
        if let Some(update) = update {
            in_memory.apply(
                Some(began_after),
                Position {
                    serial: last.serial,
                    at,
                },
                update,
            );
        }
        for Logged { actor, change, .. } in &events {
            tracing::info!(
                actor = actor.to_string(),
                channel = change.channel(),
                project = change.project(),
                source = change.source(),
                detail = change.detail(),
                "{}",
                change.action()
            );
        }
        Ok(())
    }
}

impl Deref for Write<'_> {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        &self.conn
    }
}

impl DerefMut for Write<'_> {
    fn deref_mut(&mut self) -> &mut Conn {
        &mut self.conn
    }
}
