//! The journal, and the hooks that pass it on.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::access::actor::Actor;
use crate::glob::Glob;
use crate::journal::event::EventFile;
use crate::journal::hook::HookFormat;
use crate::time::Moment;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Event {
    pub serial: i64,
    pub at: Moment,
    /// Shared by the events of one action: the serial of the first of them.
    pub group: i64,
    pub actor: Actor,
    pub action: String,
    pub channel: Option<String>,
    pub project: Option<String>,
    pub detail: String,
    /// The channel that a file was promoted from, for those who may read it.
    pub source: Option<String>,
    /// Whether those who read its channel only because that is public may see it.
    #[serde(skip)]
    pub is_public: bool,
    #[serde(skip)]
    pub has_undo: bool,
    /// The file that it is about.
    #[serde(skip)]
    pub file: Option<EventFile>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    pub channel: Option<String>,
    /// A project, or some of its versions, as `kern==1.2`.
    pub project: Option<String>,
    /// As `user:ada`, or just `ada`.
    pub actor: Option<String>,
    /// One or several, with commas between them.
    pub action: Option<String>,
    /// A length such as `7d`, a date, a UTC time, or with a channel one of its snapshots.
    pub since: Option<String>,
    /// Only events with a higher serial, and oldest first.
    pub after: Option<i64>,
    /// Only events with a lower serial.
    pub before: Option<i64>,
    /// 50 unless given, and at most 10,000.
    pub limit: Option<u32>,
}

/// One action, with however many events it made.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Activity {
    pub first_serial: i64,
    pub last_serial: i64,
    pub events: usize,
    /// The `group` of its events.
    #[serde(default)]
    pub group: i64,
    /// Whether it is of a kind that can be undone.
    #[serde(skip)]
    pub has_undo: bool,
    pub at: Moment,
    pub actor: Actor,
    pub action: String,
    pub channel: Option<String>,
    /// Null if it touched several, or none.
    pub project: Option<String>,
    /// Null if it touched several releases, or none.
    #[serde(default)]
    pub version: Option<String>,
    pub summary: String,
    /// The channel that files were promoted from, for those who may read it.
    pub source: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct HookInfo {
    pub name: String,
    /// With `****` for what may be a secret.
    pub url: String,
    pub on: Vec<String>,
    pub channels: Vec<Glob>,
    pub format: HookFormat,
    /// Deliveries that it has yet to take.
    pub waiting: u64,
    /// Why the last attempt failed, if it did.
    pub error: Option<String>,
    pub delivered_at: Option<Moment>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct CreatedHook {
    /// What deliveries are signed with, which is shown this once.
    pub secret: String,
    #[serde(flatten)]
    pub info: HookInfo,
}

impl HookInfo {
    /// What it hears of, in words.
    pub fn interests(&self) -> String {
        let on = if self.on.is_empty() {
            "releases".to_owned()
        } else {
            self.on.join(", ")
        };
        let channels: Vec<String> = self.channels.iter().map(Glob::to_string).collect();
        if channels.is_empty() {
            on
        } else {
            format!("{on} in {}", channels.join(", "))
        }
    }

    pub fn state(&self) -> String {
        match (&self.error, self.delivered_at) {
            (Some(why), _) => format!("failing: {why}"),
            (None, Some(at)) => format!("delivered {} UTC", at.to_the_second()),
            (None, None) => "nothing delivered yet".to_owned(),
        }
    }
}
