//! Where a file is sent, and by whom.

use std::sync::Arc;

use model::access::{Caller, Role};
use model::api::{Owner, PublishQuery};
use model::channel::Channel;
use model::channel::conflict::{Outcome, Skipping};
use model::channel::view::Scope;
use model::hash::Sha256;
use model::journal::event::FileChange;
use model::journal::reason::read_reason;
use model::refusal::Result;
use model::release::entry::{Entry, State};
use model::time::Moment;
use store::db::{Db, Write};
use wheel::packaging::filename::Filename;
use wheel::packaging::variant::Variant;

#[derive(Clone)]
pub struct Destination {
    pub channel: Arc<Channel>,
    pub(super) scope: Scope,
    pub(super) caller: Caller,
    pub(super) skipping: Skipping,
    pub(super) imported: Imported,
}

/// What an import brings along with a file.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Imported {
    pub uploaded_at: Option<Moment>,
    pub yanked: Option<String>,
    pub owner: Option<Owner>,
}

impl Destination {
    /// Adds what an import says of a file from another index.
    pub fn importing(mut self, query: &PublishQuery) -> Result<Self> {
        let yanked = query.yanked.as_deref().map(read_reason).transpose()?;
        self.imported = Imported {
            uploaded_at: query.uploaded_at,
            yanked,
            owner: query.import,
        };
        self.caller.need(self.role(), self.channel.name.as_str())?;
        Ok(self)
    }

    /// The role that the sender needs. Cut-offs by date trust upload times, so a build job may not choose its own.
    fn role(&self) -> Role {
        if self.imported == Imported::default() {
            Role::Publish
        } else {
            Role::Maintain
        }
    }

    /// Refuses what the name alone rules out, before any byte is taken.
    pub fn precheck(&self, filename: &Filename) -> Result<()> {
        // Where an sdist's project name ends is only known from its archive.
        if filename.is_wheel() {
            self.place(filename).map(drop)
        } else {
            self.channel.admit_upload(None)
        }
    }

    pub(super) fn place(&self, filename: &Filename) -> Result<Variant> {
        self.caller
            .need_to_write(self.role(), self.channel.name.as_str(), &filename.project)?;
        self.channel.admit_upload(Some(&filename.project))?;
        self.scope.place(filename)
    }

    /// A copy with the credential and the channel as they are now, for the transaction that records the file.
    /// An upload may take hours, so a token that has merely expired meanwhile may finish it.
    pub(super) fn confirmed(&self, db: &Db) -> Result<Self> {
        let caller = self
            .caller
            .confirmed(|fingerprint| db.in_memory.identity(fingerprint))?;
        let channel =
            db.in_memory
                .channels()
                .open(self.scope.channel.as_str(), &caller, Role::Publish)?;
        Ok(Self {
            channel,
            caller,
            ..self.clone()
        })
    }

    /// Skipped, if an import would bring back bytes that the channel has replaced or rolled back. Otherwise `outcome`.
    /// Imports are run again and again, and must not reverse what someone has done in between.
    pub(super) async fn unless_imported_before(
        &self,
        write: &mut Write<'_>,
        outcome: Outcome,
        holder: Option<&Entry>,
        sha256: Sha256,
    ) -> Result<Outcome> {
        let may_reverse = self.imported.owner.is_some()
            && matches!(outcome, Outcome::Replaced | Outcome::Relisted);
        match holder {
            Some(holder)
                if may_reverse
                    && holder.state != State::Withdrawn
                    && write.entries().has_had(holder, sha256).await? =>
            {
                Ok(Outcome::Skipped)
            }
            _ => Ok(outcome),
        }
    }

    /// Gives a listed file what its import says of it: a yank, and that it is the company's own.
    pub(super) async fn carry_marks(&self, write: &mut Write<'_>, entry: &mut Entry) -> Result<()> {
        if entry.is_third_party && self.imported.owner == Some(Owner::Own) {
            write.entries().mark_as_own(entry).await?;
            write.log_file(
                self.caller.actor(),
                &self.channel.name,
                entry,
                FileChange::MarkOwn,
            );
        }
        if entry.yanked.is_some() {
            return Ok(());
        }
        let Some(reason) = self.imported.yanked.clone() else {
            return Ok(());
        };
        entry.yanked = Some(reason.clone());
        write.update_entry(entry, entry.state).await?;
        write.log_file(
            self.caller.actor(),
            &self.channel.name,
            entry,
            FileChange::Yank { reason },
        );
        Ok(())
    }

    /// Logs the outcome. `sha256` is of the bytes that were sent.
    pub(super) fn log(
        &self,
        write: &mut Write<'_>,
        outcome: Outcome,
        entry: &Entry,
        sha256: Sha256,
    ) {
        let change = match outcome {
            Outcome::Identical => return,
            Outcome::New => FileChange::Publish,
            Outcome::Relisted => FileChange::Relist,
            Outcome::Replaced => FileChange::Replace { sha256 },
            Outcome::Skipped => FileChange::Skip {
                kept: entry.sha256,
                offered: sha256,
            },
        };
        write.log_file(self.caller.actor(), &self.channel.name, entry, change);
    }
}
