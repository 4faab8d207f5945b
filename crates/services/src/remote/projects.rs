//! Which projects an upstream has, by its list of them. That answers the question without sending it the name.

use std::sync::Arc;
use std::time::Duration;

use boxed::boxed;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use quick_cache::sync::Cache;
use tokio::sync::Mutex;
use tokio::time::timeout;
use xxhash_rust::xxh3::xxh3_64;

use model::simple::read;
use model::time::Moment;
use store::budget::{Budget, UPLOAD_PATIENCE, blocking};
use store::config::Config;
use system::clock::Clock;
use system::outbound;
use wheel::packaging::filename::Filename;
use wheel::packaging::name::{ProjectName, normalize};

use super::address::Remote;
use super::client::{Asked, Client};
use super::fault::Fault;

/// HTML is read tag by tag, and so takes less memory than JSON.
const ACCEPT: &str =
    "text/html, application/vnd.pypi.simple.v1+html, application/vnd.pypi.simple.v1+json;q=0.5";
/// PyPI's takes 6 MB, and most others next to nothing.
const REMEMBERED_LISTS: usize = 24;
const LONGEST_FETCH: Duration = Duration::from_secs(60);
/// A failed list is not asked for again by each of the uploads that were waiting for it.
const FAILURE_LASTS: Duration = Duration::from_secs(5);

/// Hashes of the normalised names, in order.
type Names = Arc<Vec<u64>>;

#[derive(Clone)]
struct List {
    names: Result<Names, Fault>,
    good_until: Moment,
}

pub struct ProjectLists {
    client: Arc<Client>,
    budget: Arc<Budget>,
    clock: Clock,
    ttl: Duration,
    most_bytes: u64,
    /// By source and index.
    lists: Cache<String, List>,
    /// One list is fetched at a time, since it may be as large as the largest page.
    turn: Mutex<()>,
}

impl ProjectLists {
    pub fn new(client: Arc<Client>, budget: Arc<Budget>, clock: Clock, config: &Config) -> Self {
        Self {
            client,
            budget,
            clock,
            ttl: config.times.upstream_ttl,
            most_bytes: config.limits.max_upstream_page_size,
            lists: Cache::new(REMEMBERED_LISTS),
            turn: Mutex::default(),
        }
    }

    /// Whether an upstream's list has a project. One without a list has none. While one is out of reach, its last list is used.
    #[boxed]
    pub async fn has(&self, remote: &Remote, project: &ProjectName) -> Result<bool, Fault> {
        let names = self.list_of(remote).await.names?;
        Ok(names
            .binary_search(&xxh3_64(project.as_str().as_bytes()))
            .is_ok())
    }

    async fn list_of(&self, remote: &Remote) -> List {
        let key = format!("{} {}", remote.upstream.source(), remote.index);
        let asked_at = self.clock.now();
        let fresh = || {
            self.lists
                .get(&key)
                .filter(|list| list.good_until > asked_at)
        };
        if let Some(list) = fresh() {
            return list;
        }
        let _turn = self.turn.lock().await;
        if let Some(list) = fresh() {
            return list;
        }
        let fetched = timeout(LONGEST_FETCH, self.fetch(remote)).await;
        let list =
            match fetched.unwrap_or_else(|_| Err("its list of projects took too long".into())) {
                Ok(names) => List {
                    names: Ok(names),
                    good_until: self.clock.now().plus(self.ttl),
                },
                Err(fault) => {
                    let last = self.lists.get(&key).and_then(|list| list.names.ok());
                    List {
                        names: last.ok_or(fault),
                        good_until: self.clock.now().plus(FAILURE_LASTS.min(self.ttl)),
                    }
                }
            };
        self.lists.insert(key, list.clone());
        list
    }

    async fn fetch(&self, remote: &Remote) -> Result<Names, Fault> {
        let headers = HeaderMap::from_iter([(header::ACCEPT, HeaderValue::from_static(ACCEPT))]);
        let response = self
            .client
            .get(remote, &remote.index, Asked::Page, headers)
            .await?;
        match response.status() {
            StatusCode::OK => {}
            // An index in a bucket answers 403, and CodeArtifact 404.
            StatusCode::NOT_FOUND
            | StatusCode::GONE
            | StatusCode::FORBIDDEN
            | StatusCode::METHOD_NOT_ALLOWED => {
                return Ok(Names::default());
            }
            status if status.is_redirection() => return Ok(Names::default()),
            status => return Err(Fault::answered(status)),
        }
        let needed = response
            .content_length()
            .unwrap_or(self.most_bytes)
            .min(self.most_bytes);
        let memory = self
            .budget
            .reads
            .take(2 * needed, UPLOAD_PATIENCE)
            .await
            .map_err(|_| Fault::own_overload())?;
        let body = outbound::read_body(response, self.most_bytes).await?;
        let body = body.ok_or_else(|| {
            Fault::too_large(
                "its list of projects",
                self.most_bytes,
                "max-upstream-page-size",
            )
        })?;
        let read = move || {
            let _memory = memory;
            Ok(hashes_of_names(&body))
        };
        blocking(read).await.map_err(|_| Fault::own_overload())
    }
}

/// The projects that a list names, be it by their pages or by their files. Blocks the thread.
fn hashes_of_names(body: &[u8]) -> Names {
    let mut hashes = Vec::new();
    read::each_name(body, |name| {
        let project = if Filename::has_package_suffix(name)
            && let Ok(file) = name.parse::<Filename>()
        {
            file.project.to_string()
        } else {
            normalize(name)
        };
        hashes.push(xxh3_64(project.as_bytes()));
    });
    hashes.sort_unstable();
    hashes.dedup();
    hashes.shrink_to_fit();
    Arc::new(hashes)
}
