//! Asking a channel's upstreams for a project, one after another.

use std::sync::Arc;

use boxed::boxed;
use model::refusal::Result;
use model::time::Moment;
use model::upstream::supply::Supply;
use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::Variant;

use super::pages::{Freshness, UpstreamPage};
use super::{Answer, Found, Upstreams};
use crate::remote::{Fault, Remote};

/// How far a reader goes to learn what upstreams have.
#[derive(Clone, Copy, PartialEq)]
pub enum Asking {
    /// A page that is missing or old is fetched.
    Upstreams,
    StoredPages,
    /// The answer is that of upstreams which lack the project.
    Nobody,
}

impl Answer {
    /// Takes in what one index says. Returns its name and its fault, if that is only its last answer.
    fn take_in(&mut self, remote: &Remote, page: UpstreamPage) -> Option<(String, Fault)> {
        let shown = remote.shown();
        self.was_asked = true;
        self.good_until = self.good_until.min(page.good_until);
        if let Some(links) = page.links {
            self.found = Some(Found {
                url: shown.clone(),
                source: remote.upstream.source(),
                links,
                status: page.status,
                served_since: page.served_since,
            });
        }
        let fault = page.outage?;
        self.notes.push(format!(
            "{shown} is out of reach ({}), so its last answer is used.",
            fault.why
        ));
        Some((shown, fault))
    }
}

impl Upstreams {
    /// Asks in order, up to the first upstream that has the project. One that fails is never passed over.
    #[boxed]
    pub async fn ask(
        self: &Arc<Self>,
        supply: &Supply,
        view: &Variant,
        asking: Asking,
    ) -> Result<Answer> {
        let good_until = self.db.clock.now().plus(self.ttl);
        let mut answer = Answer {
            found: None,
            was_asked: false,
            notes: Vec::new(),
            good_until,
        };
        let mut last_outage = None;
        for (position, route) in supply.routes.iter().enumerate() {
            let upstream = &route.upstream;
            let indexes = upstream.urls_for(view);
            let Some(first) = indexes.first() else {
                let note = format!(
                    "{} is passed over, since this view has no accelerator.",
                    upstream.shown_address()
                );
                answer.notes.push(note);
                continue;
            };
            let shown = Remote::new(upstream, first).shown();
            if answer.found.is_some() {
                let note = format!("{shown} is shadowed by an earlier upstream, and is not asked.");
                answer.notes.push(note);
                continue;
            }
            let earlier = &supply.routes[..position];
            if !earlier
                .iter()
                .all(|other| upstream.may_follow(&other.upstream, view))
            {
                answer.notes.push(format!(
                    "{shown} is passed over, since it has no index for {view}."
                ));
                continue;
            }
            for index in &indexes {
                let remote = Remote::new(upstream, index);
                if let Some(page) = self
                    .ask_one(&remote, &supply.project, asking, good_until)
                    .await?
                {
                    last_outage = answer.take_in(&remote, page).or(last_outage);
                }
                if answer.found.is_some() {
                    break;
                }
            }
            if answer.found.is_none() {
                answer
                    .notes
                    .push(format!("{shown} does not have it for this channel."));
            }
        }
        match last_outage {
            Some((index, fault)) if answer.found.is_none() => Err(fault.of(&index)),
            _ => Ok(answer),
        }
    }

    /// One upstream's page, if `asking` goes far enough to get it. A page that is only looked up lasts to `good_until`.
    async fn ask_one(
        self: &Arc<Self>,
        remote: &Remote,
        project: &ProjectName,
        asking: Asking,
        good_until: Moment,
    ) -> Result<Option<UpstreamPage>> {
        match asking {
            Asking::Upstreams => Ok(Some(self.page(remote, project, Freshness::Usual).await?)),
            Asking::StoredPages => {
                let name = remote.page_name(project);
                let stored = self.db.read().await?.upstream_pages().get(&name).await?;
                Ok(stored.map(|page| UpstreamPage::new(page, good_until, None)))
            }
            Asking::Nobody => Ok(None),
        }
    }
}
