//! Counters for Prometheus. Every label comes from a fixed set or a setting, never from a request.

use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use strum::IntoEnumIterator;

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// The kinds of route that requests are counted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum RouteKind {
    Page,
    Download,
    Upload,
    Api,
    Web,
    Other,
}

/// One kind of route's requests, by their status.
struct Requests {
    route: RouteKind,
    succeeded: Counter,
    redirected: Counter,
    refused: Counter,
    failed: Counter,
}

pub struct Metrics {
    registry: Registry,
    /// Looked up once, since every request counts here.
    requests: Vec<Requests>,
    uploads: Family<Labels<1>, Counter>,
    jobs: Family<Labels<2>, Counter>,
    restarts: Family<Labels<1>, Counter>,
    upstream_requests: Family<Labels<1>, Counter>,
    upstream_failures: Family<[(&'static str, String); 1], Counter>,
    pub advisories: Gauge,
    pub advisories_read_at: Gauge,
    pub advisories_failing: Gauge,
    pub sent_bytes: Counter,
    pub received_bytes: Counter,
    pub cache_hits: Counter,
    pub cache_misses: Counter,
    pub cache_bytes: Gauge,
    pub drop_backlog: Gauge,
    pub connections: Gauge,
    pub connections_waiting: Gauge,
    pub connection_waits: Counter,
}

impl Metrics {
    /// Makes every metric, in a new registry.
    pub fn register() -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone + Default>(
            registry: &mut Registry,
            name: &str,
            help: &str,
        ) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("wheelyard");
        let requests: Family<Labels<2>, Counter> =
            add(&mut registry, "requests", "Requests answered");
        let requests_of = |route: RouteKind| {
            let counter = |status| {
                requests
                    .get_or_create(&[("route", route.into()), ("status", status)])
                    .clone()
            };
            Requests {
                route,
                succeeded: counter("2xx"),
                redirected: counter("3xx"),
                refused: counter("4xx"),
                failed: counter("5xx"),
            }
        };
        Self {
            requests: RouteKind::iter().map(requests_of).collect(),
            uploads: add(
                &mut registry,
                "uploads",
                "Files published or refused, from any source",
            ),
            jobs: add(&mut registry, "job_runs", "Runs of background jobs"),
            restarts: add(
                &mut registry,
                "task_restarts",
                "Background tasks that failed and were started again",
            ),
            upstream_requests: add(
                &mut registry,
                "upstream_requests",
                "Requests sent to upstreams",
            ),
            upstream_failures: add(
                &mut registry,
                "upstream_failures",
                "Pages and files that an upstream failed to give",
            ),
            advisories: add(
                &mut registry,
                "advisories",
                "Records in the feed that is in force",
            ),
            advisories_read_at: add(
                &mut registry,
                "advisories_read_at_seconds",
                "When the feed was last read, in Unix time",
            ),
            advisories_failing: add(
                &mut registry,
                "advisories_failing",
                "1 if the last try to read the feed failed",
            ),
            sent_bytes: add(&mut registry, "sent_bytes", "Bytes written to clients"),
            received_bytes: add(&mut registry, "received_bytes", "Bytes read from clients"),
            cache_hits: add(
                &mut registry,
                "cache_hits",
                "Pages and files found in memory",
            ),
            cache_misses: add(
                &mut registry,
                "cache_misses",
                "Pages and files that had to be looked up",
            ),
            cache_bytes: add(
                &mut registry,
                "cache_bytes",
                "Memory held by cached pages and files",
            ),
            drop_backlog: add(
                &mut registry,
                "drop_backlog",
                "Files waiting in the drop folder and watched folders",
            ),
            connections: add(&mut registry, "connections", "Open client connections"),
            connections_waiting: add(
                &mut registry,
                "connections_waiting",
                "Connections that wait for room to be served",
            ),
            connection_waits: add(
                &mut registry,
                "connection_waits",
                "Times that a connection had to wait for room",
            ),
            registry,
        }
    }

    pub fn count_request(&self, route: RouteKind, status: u16) {
        let Some(requests) = self
            .requests
            .iter()
            .find(|requests| requests.route == route)
        else {
            return;
        };
        match status {
            ..300 => requests.succeeded.inc(),
            300..400 => requests.redirected.inc(),
            400..500 => requests.refused.inc(),
            500.. => requests.failed.inc(),
        };
    }

    pub fn count_upload(&self, outcome: &'static str) {
        self.uploads.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub fn count_job(&self, job: &'static str, succeeded: bool) {
        self.jobs
            .get_or_create(&[("job", job), ("result", result(succeeded))])
            .inc();
    }

    pub fn count_restart(&self, task: &'static str) {
        self.restarts.get_or_create(&[("task", task)]).inc();
    }

    pub fn count_upstream_request(&self, succeeded: bool) {
        self.upstream_requests
            .get_or_create(&[("result", result(succeeded))])
            .inc();
    }

    /// `address` is from a channel's settings, without credentials.
    pub fn count_upstream_failure(&self, address: &str) {
        let plain = address
            .chars()
            .filter(|c| c.is_ascii_graphic() && !matches!(c, '"' | '\\'))
            .collect();
        self.upstream_failures
            .get_or_create(&[("upstream", plain)])
            .inc();
    }

    pub fn render_with(&self, more: &Registry) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = encode_registry(&mut text, &self.registry);
        let _ = encode(&mut text, more);
        text
    }
}

fn result(succeeded: bool) -> &'static str {
    if succeeded { "ok" } else { "failed" }
}
