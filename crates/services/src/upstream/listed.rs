//! A file that an upstream has listed, and the request for it.

use url::Url;

use model::access::actor::Actor;
use model::channel::Channel;
use model::refusal::{Cause, Refusal, Result};
use model::release::candidate::Candidate;
use model::release::link::Link;
use model::time::Moment;
use model::upstream::supply::{Route, Supply};
use store::db::{Fetched, FileKey, SnapshotPage};
use wheel::packaging::filename::Filename;

use crate::remote::Remote;

/// A file that one of a channel's upstreams has listed, with the way to fetch it.
#[derive(Clone)]
pub struct Listed {
    /// The file as the channel's rules see it.
    pub candidate: Candidate,
    /// Its link, as its upstream's page has it.
    pub(super) link: Link,
    pub(super) source: String,
    pub(super) key: String,
    /// Where it is fetched from. None if the channel has no upstream for it any more.
    pub(super) remote: Option<Remote>,
    /// Whether a channel on its way keeps all that it fetches.
    pub(super) is_to_be_kept: bool,
    pub(super) fetched: Option<Fetched>,
}

/// Who wants a file, and what for.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub channel: &'a Channel,
    pub client: &'a Actor,
    pub purpose: Purpose,
    /// The moment of the snapshot through which it is asked for, if it is.
    pub snapshot_at: Option<Moment>,
    /// That snapshot's page, if it offers the file and has yet to record a download of it.
    pub offered_on: Option<&'a SnapshotPage>,
    /// Whether a view with GPUs waits for the wheel's binaries to be read.
    pub is_awaited: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A HEAD request, which fetches nothing if the page gives the size.
    Head,
    Download,
    /// To store the bytes of a kept file again. Nobody gets them.
    Keep,
    /// To read a wheel's binaries before anyone asks for it.
    ReadAhead,
}

impl<'a> Request<'a> {
    /// A request that comes through no snapshot, and that no verdict waits for.
    pub fn new(channel: &'a Channel, client: &'a Actor, purpose: Purpose) -> Self {
        Self {
            channel,
            client,
            purpose,
            snapshot_at: None,
            offered_on: None,
            is_awaited: false,
        }
    }
}

fn remote_for(route: &Route, filename: &Filename) -> Remote {
    Remote::new(
        &route.upstream,
        &route.upstream.url_near(&filename.variant().exact_view()),
    )
}

/// The link on a page of `index` that a URL names, by any key that a URL may have been given for it.
pub(super) fn pick(links: Vec<Link>, filename: &Filename, key: &str, index: &Url) -> Option<Link> {
    let has_key = |link: &Link| {
        // An upstream may add the hash later, as PyTorch's index does.
        let without_hash = Link {
            sha256: None,
            other_hashes: Vec::new(),
            ..link.clone()
        };
        let keys = [
            link.key(),
            link.key_by_content(),
            link.key_by_address(),
            without_hash.key_by_content(),
            without_hash.key_by_address(),
            without_hash.key_by_index(index),
        ];
        keys.iter().any(|own| own == key)
    };
    links
        .into_iter()
        .find(|link| link.filename == filename.as_str() && has_key(link))
}

impl Listed {
    /// For a link that is on a page, and has not been fetched.
    pub(super) fn on_page(route: &Route, filename: &Filename, link: Link, key: &str) -> Self {
        let link = Link {
            key: Some(key.to_owned()),
            ..link
        };
        let is_third_party = !route.upstream.is_own;
        Self {
            candidate: Candidate::upstream(
                filename.clone(),
                link.clone(),
                route.chain.origin().id,
                is_third_party,
            ),
            link,
            source: route.upstream.source(),
            key: key.to_owned(),
            remote: Some(remote_for(route, filename)),
            is_to_be_kept: route.keeps(),
            fetched: None,
        }
    }

    /// For a file that has been fetched. If its upstream is gone from the channel, another that has it will do.
    pub(super) fn fetched(file: Fetched, supply: &Supply) -> Option<Self> {
        let candidate = file.candidate(supply)?;
        let route = supply.route_of(&file.source).or(supply.routes.first());
        Some(Self {
            link: file.link.clone(),
            source: file.source.clone(),
            key: file.key.clone(),
            remote: route.map(|route| remote_for(route, &candidate.filename)),
            is_to_be_kept: route.is_some_and(Route::keeps),
            fetched: Some(file),
            candidate,
        })
    }

    pub fn filename(&self) -> &Filename {
        &self.candidate.filename
    }

    pub fn file_key(&self) -> FileKey {
        FileKey {
            key: self.key.clone(),
            source: self.source.clone(),
        }
    }

    pub fn was_fetched(&self) -> bool {
        self.fetched.is_some()
    }

    pub(super) fn remote(&self) -> Result<&Remote> {
        self.remote.as_ref().ok_or_else(|| {
            let message = format!(
                "{} is not stored, and the channel has no upstream for it. Add one.",
                self.link.filename
            );
            Refusal::new(Cause::Gone, message)
        })
    }
}
