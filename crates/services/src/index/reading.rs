//! What is being read, and by whom.

use std::sync::Arc;

use model::access::Caller;
use model::access::actor::Actor;
use model::channel::Channel;
use model::channel::all::Channels;
use model::channel::view::Scope;
use model::history::past::Past;
use model::history::when::When;
use model::refusal::{Cause, Refusal};
use model::release::policy::Policy;
use model::time::Moment;
use store::db::{Db, SnapshotPage, Which};
use wheel::native::{Gpu, Gpus};
use wheel::packaging::variant::Variant;

use super::items::{Key, Subject};
use crate::inspector::Torches;
use wheel::packaging::name::ProjectName;

/// Only `Index::open` makes one, so whoever has it may read its channel. Pages, downloads, reports, the web pages and
/// the cache's keys all start from it, and so cannot disagree about what a view holds.
#[derive(Clone)]
pub struct Reading {
    pub scope: Scope,
    pub channel: Arc<Channel>,
    /// The past moment that is being read, or `None` for today.
    pub(crate) past: Option<Arc<Past>>,
    pub(crate) reader: Caller,
}

impl Reading {
    pub(super) fn new(
        scope: Scope,
        channel: Arc<Channel>,
        past: Option<Arc<Past>>,
        reader: Caller,
    ) -> Self {
        Self {
            scope,
            channel,
            past,
            reader,
        }
    }

    pub(super) fn key(&self, subject: Subject) -> Key {
        Key {
            channel_id: self.channel.id,
            scope: self.scope.clone(),
            at: self.moment(),
            subject,
        }
    }

    /// The moment that is being read, or `None` for today.
    pub(crate) fn moment(&self) -> Option<Moment> {
        self.past.as_ref().map(|past| past.cut.at)
    }

    pub(crate) fn listed(&self) -> Which {
        self.past
            .as_ref()
            .map_or(Which::Listed, |past| Which::ListedAt(past.cut))
    }

    pub(crate) fn on_page(&self, now: Moment) -> Which {
        self.past
            .as_ref()
            .map_or(Which::OnPage(now), |past| Which::OnPageAt(past.cut))
    }

    pub(crate) fn client(&self) -> &Actor {
        self.reader.actor()
    }

    /// Whether the reader has a credential for the channel, and does not read it only because it is public.
    pub fn is_by_insider(&self) -> bool {
        self.reader.is_insider_of(&self.channel)
    }

    /// Whether anyone at all may have what this reader gets, so that a shared cache may keep it.
    pub fn is_open_to_all(&self) -> bool {
        // A past moment may have included a channel that is private.
        self.channel.settings.public && (self.past.is_none() || self.reader.0.is_none())
    }

    pub(crate) fn may_read(&self, channel: &Channel) -> bool {
        self.reader.can_read(channel)
    }

    /// A copy with the channel's settings of this moment, for what is built to be cached.
    pub(super) fn renewed(&self, channels: &Channels) -> Self {
        Self {
            channel: channels
                .by_id(self.channel.id)
                .unwrap_or(&self.channel)
                .clone(),
            ..self.clone()
        }
    }

    /// The ids of the channel and of those that it includes, in the order in which they win.
    pub(crate) fn reach(&self, channels: &Channels) -> Vec<i64> {
        match &self.past {
            Some(past) => past.reach.ids(),
            None => channels
                .with_included(&self.channel)
                .iter()
                .map(|channel| channel.id)
                .collect(),
        }
    }

    /// What the pages of this view do with files.
    pub(crate) fn policy(&self, db: &Db) -> Policy {
        db.policy(&self.channel, self.scope.clone(), self.past.as_deref())
    }

    /// The torches that wheels are checked against, including the view's own.
    pub(crate) fn torches(&self) -> Torches {
        Torches {
            channel: self.channel.clone(),
            view: self.scope.view.clone(),
        }
    }

    /// The moment of the snapshot that is being read, if one is.
    pub(crate) fn snapshot_moment(&self) -> Option<Moment> {
        match self.scope.when {
            Some(When::Snapshot(_)) => self.moment(),
            _ => None,
        }
    }

    /// A project's page in the snapshot that is being read, if one is.
    pub(super) fn snapshot_page(&self, project: &ProjectName) -> Option<SnapshotPage> {
        Some(SnapshotPage {
            channel_id: self.channel.id,
            at: self.snapshot_moment()?,
            project: project.clone(),
        })
    }

    /// The same channel and moment, through another view.
    pub fn in_view(&self, view: Variant) -> Self {
        Self {
            scope: Scope {
                view,
                ..self.scope.clone()
            },
            ..self.clone()
        }
    }

    /// The same view, for this GPU or for none.
    pub fn on_gpu(&self, gpu: Option<Gpu>) -> Result<Self, Refusal> {
        let mut reading = self.clone();
        reading.scope.gpus = Gpus::of(gpu)?;
        Ok(reading)
    }

    /// `words` about the channel's upstreams or reserved names, or for an outsider `otherwise`.
    pub(crate) fn for_insiders(&self, words: String, otherwise: &str) -> String {
        if self.is_by_insider() {
            words
        } else {
            otherwise.to_owned()
        }
    }

    /// The answer for a project that nobody has. `why` is for insiders.
    pub(super) fn no_such_project(&self, project: &ProjectName, why: String) -> Refusal {
        let why = self.for_insiders(why, "Check its name.");
        Refusal::absent(format!(
            "There is no project {project} in {}. {why}",
            self.scope.home()
        ))
    }

    /// Replaces an upstream's failure for an outsider, since it names the upstream's address.
    pub(super) fn hide_from_outsiders(&self, refusal: Refusal) -> Refusal {
        match refusal.cause {
            Cause::UpstreamFailed if !self.is_by_insider() => Refusal::new(
                refusal.cause,
                "An upstream failed, and this is not cached. Try again later.",
            ),
            _ => refusal,
        }
    }
}
