//! What a delivery says: one action on one release, or one event that is about no file.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use model::access::actor::Actor;
use model::api::Event;
use model::journal::hook::HookFormat;
use model::time::Moment;
use wheel::packaging::text::{count, printable};

const FILES_NAMED: usize = 200;
/// Slack refuses a text of over 3,000 characters, and escaping may make five of one.
const LONGEST_MESSAGE: usize = 600;

/// Deliveries store this as JSON, so a released field keeps its name.
#[derive(Serialize, Deserialize)]
pub struct Notice {
    action: String,
    at: Moment,
    /// The serial of its first event.
    serial: i64,
    actor: Actor,
    channel: Option<String>,
    source: Option<String>,
    project: Option<String>,
    version: Option<String>,
    /// The labels of the first files.
    files: Vec<String>,
    file_count: usize,
    /// A reason, or what an event that is about no file says.
    detail: String,
    /// The release's page.
    url: Option<String>,
}

impl Notice {
    pub fn of(event: &Event, public_url: Option<&str>) -> Self {
        let file = event.file.as_ref();
        let version = file.map(|file| file.release.to_string());
        let page = || {
            Some(format!(
                "{}/ui/{}/{}/?version={}",
                public_url?,
                event.channel.as_ref()?,
                event.project.as_ref()?,
                version.as_ref()?
            ))
        };
        Self {
            action: event.action.clone(),
            at: event.at,
            serial: event.serial,
            actor: event.actor.clone(),
            channel: event.channel.clone(),
            source: event.source.clone(),
            project: event.project.clone(),
            url: page(),
            version,
            files: file.iter().map(|file| file.label.clone()).collect(),
            file_count: usize::from(file.is_some()),
            detail: file.map_or(&event.detail, |file| &file.note).clone(),
        }
    }

    pub fn test(by: &Actor, now: Moment) -> Self {
        Self {
            action: "test".to_owned(),
            at: now,
            serial: 0,
            actor: by.clone(),
            channel: None,
            source: None,
            project: None,
            version: None,
            files: Vec::new(),
            file_count: 0,
            detail: "This hook works".to_owned(),
            url: None,
        }
    }

    /// Takes in more files of the same action and release.
    pub fn join(&mut self, later: Self) {
        self.file_count += later.file_count;
        self.files.extend(later.files);
        self.files.truncate(FILES_NAMED);
        if self.detail != later.detail && self.action != "mismatch" {
            self.detail.clear();
        }
    }

    fn in_words(&self) -> String {
        let mut words = self.action.clone();
        if let Some((project, version)) = self.project.as_ref().zip(self.version.as_ref()) {
            words.push_str(&format!(
                " {project} {version} ({})",
                count(self.file_count, "file")
            ));
        }
        match (&self.source, &self.channel) {
            (Some(source), Some(channel)) => {
                words.push_str(&format!(" from {source} to {channel}"))
            }
            (None, Some(channel)) => words.push_str(&format!(" in {channel}")),
            _ => {}
        }
        let colon = if self.detail.is_empty() { "" } else { ": " };
        printable(&format!("{words}, by {}{colon}{}", self.actor, self.detail))
            .chars()
            .take(LONGEST_MESSAGE)
            .collect()
    }

    pub fn body(&self, format: HookFormat) -> Value {
        match format {
            HookFormat::Json => json!({ "type": self.action, "timestamp": self.at, "data": self }),
            HookFormat::Slack => {
                let text = escape_for_slack(&self.in_words());
                let mut blocks = vec![
                    json!({ "type": "section", "text": { "type": "plain_text", "text": text, "emoji": false } }),
                ];
                if let Some(url) = &self.url {
                    let link = format!("<{}|Open the release>", escape_for_slack(url));
                    blocks.push(json!({ "type": "context", "elements": [{ "type": "mrkdwn", "text": link, "verbatim": true }] }));
                }
                json!({ "text": text, "mrkdwn": false, "blocks": blocks, "unfurl_links": false, "unfurl_media": false })
            }
        }
    }
}

/// Escapes the characters with which Slack writes links and mentions, such as `<!channel>`.
fn escape_for_slack(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
