//! The addresses of upstreams and of their files.

use url::Url;

use model::upstream::{Upstream, without_tokens};
use system::outbound::without_credentials;
use wheel::packaging::name::{ProjectName, normalize};

/// An upstream, as one view reaches it.
#[derive(Clone)]
pub struct Remote {
    pub upstream: Upstream,
    /// The URL of its index, without credentials.
    pub index: Url,
}

impl Remote {
    pub fn new(upstream: &Upstream, index: &Url) -> Self {
        Self {
            upstream: upstream.clone(),
            index: without_credentials(index),
        }
    }

    /// The index that a stored page came from, by the name of that page.
    pub fn of_page(upstream: &Upstream, name: &str) -> Option<Self> {
        let mut url = Url::parse(name).ok()?;
        url.set_fragment(None);
        if !upstream.is_find_links() {
            url = url.join("../").ok()?;
        }
        Some(Self::new(upstream, &url))
    }

    /// The accelerator whose index this is, where its upstream has one for each.
    pub fn accelerator(&self) -> Option<String> {
        self.upstream.accelerator_of(&self.index)
    }

    /// Its index URL for logs, and for messages, which end in the logs of builds.
    pub fn shown(&self) -> String {
        without_tokens(self.index.as_str())
    }

    pub fn page_url(&self, project: &ProjectName) -> Url {
        let mut url = self.index.clone();
        if !self.upstream.is_find_links() {
            url.set_path(&format!("{}{project}/", self.index.path()));
        }
        url
    }

    /// Tells its index from all others, and from the same with another login.
    pub fn index_name(&self) -> String {
        format!("{}#{}", self.index, self.upstream.source())
    }

    /// What a project's page is stored under.
    pub fn page_name(&self, project: &ProjectName) -> String {
        let name = format!("{}#{}", self.page_url(project), self.upstream.source());
        if self.upstream.is_find_links() {
            format!("{name}#{project}")
        } else {
            name
        }
    }

    /// Whether `url` is on the upstream's own server: at its origin, or at the same host by HTTPS.
    pub fn is_at(&self, url: &Url) -> bool {
        let is_upgrade = self.index.scheme() == "http"
            && url.scheme() == "https"
            && url.host() == self.index.host();
        url.origin() == self.index.origin() || is_upgrade
    }

    /// Whether a request that ended at `url` still asked for the project, and was not sent on to sign in.
    pub fn is_page_of(&self, project: &ProjectName, url: &Url) -> bool {
        let last = |url: &Url| {
            url.path()
                .rsplit('/')
                .find(|word| !matches!(*word, "" | "index.html"))
                .map(normalize)
        };
        last(url) == last(&self.page_url(project))
    }
}
