//! The login for each URL. One host may have several indexes, each with its own.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use url::Url;

use system::outbound::Trust;

use super::sources::Sources;
use crate::connection::remote::Remote;

pub struct Remotes {
    trust: Trust,
    /// Each with the URL that it was made for, login included.
    known: Mutex<Vec<(Url, Arc<Remote>)>>,
}

impl Remotes {
    pub fn new(trust: Trust, given: &Sources) -> Result<Self> {
        let mut known = Vec::new();
        for url in given.urls() {
            known.push((url.clone(), Arc::new(Remote::new(url.clone(), &trust)?)));
        }
        Ok(Self {
            trust,
            known: Mutex::new(known),
        })
    }

    /// The remote with a URL's own login. For one without, it is the nearest that is known on its origin.
    pub fn for_url(&self, url: &Url) -> Result<Arc<Remote>> {
        let has_own_login = login_in(url) != ("", None);
        let may_serve = |other: &Url| {
            other.origin() == url.origin() && (!has_own_login || login_in(other) == login_in(url))
        };
        let shared_start = |other: &Url| {
            let pairs = other.path().bytes().zip(url.path().bytes());
            pairs.take_while(|(one, other)| one == other).count()
        };
        let mut known = self.known.lock();
        let candidates = known.iter().filter(|(other, _)| may_serve(other));
        if let Some((_, remote)) =
            candidates.max_by_key(|(other, remote)| (remote.has_login(), shared_start(other)))
        {
            return Ok(remote.clone());
        }
        let remote = Arc::new(Remote::named_by_others(url.clone(), &self.trust)?);
        known.push((url.clone(), remote.clone()));
        Ok(remote)
    }
}

fn login_in(url: &Url) -> (&str, Option<&str>) {
    (url.username(), url.password())
}
