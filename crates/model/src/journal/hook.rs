//! A hook's settings: where it sends what.

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::event::parse_action;
use crate::access::secret::{is_placeholder, placeholder};
use crate::access::{check_credential_name, secret};
use crate::glob::{Glob, any_matches, check_list_length};
use crate::refusal::{Refusal, Result};

/// What changes the releases that installers get, and what is found to be wrong with them.
pub const USUAL_ACTIONS: [&str; 16] = [
    "publish",
    "replace",
    "relist",
    "promote",
    "yank",
    "unyank",
    "delete",
    "undelete",
    "purge",
    "rollback",
    "undo",
    "mismatch",
    "kernels-lost",
    "advisory",
    "block",
    "environment-fails",
];
const LONGEST_URL: usize = 4096;
/// Chat services and the like put their token in the path.
const SHORTEST_TOKEN_IN_PATH: usize = 16;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    ToSchema,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum HookFormat {
    /// The event with its fields
    #[default]
    Json,
    /// A message for one of Slack's incoming webhooks
    Slack,
}

/// Its URL and its secret are never shown as they are stored.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    pub name: String,
    /// It may hold `${WHEELYARD_SECRET_NAME}`.
    pub url: String,
    /// Actions of the journal. Without any, those that change releases.
    #[serde(default)]
    pub on: Vec<String>,
    #[serde(default)]
    pub channels: Vec<Glob>,
    #[serde(default)]
    pub format: HookFormat,
    /// What deliveries are signed with: `whsec_` and base64, or `${WHEELYARD_SECRET_NAME}`. One is made if this is empty.
    #[serde(default)]
    pub secret: String,
}

impl Hook {
    /// Checks the settings, and returns them with the actions spelled as the journal has them.
    pub fn checked(mut self) -> Result<Self> {
        check_credential_name(&self.name)?;
        check_list_length("items in one list", self.on.len().max(self.channels.len()))?;
        self.on = self
            .on
            .iter()
            .map(|action| parse_action(action).map(str::to_owned))
            .collect::<Result<_>>()?;
        self.url = self.url.trim().to_owned();
        Ok(self)
    }

    pub fn wants(&self, action: &str, channel: Option<&str>) -> bool {
        let is_wanted = if self.on.is_empty() {
            USUAL_ACTIONS.contains(&action)
        } else {
            self.on.iter().any(|wanted| wanted == action)
        };
        let is_in_its_channels = channel.is_some_and(|name| any_matches(&self.channels, name));
        is_wanted && (self.channels.is_empty() || is_in_its_channels)
    }

    /// The URL with its placeholders filled in. No error quotes it, since it may hold a secret.
    pub fn target(&self) -> Result<Url> {
        let filled = secret::fill(&self.url, secret::from_environment).map_err(unset)?;
        if let Ok(url) = Url::parse(&filled)
            && matches!(url.scheme(), "http" | "https")
            && filled.len() <= LONGEST_URL
            && !filled.contains("${")
        {
            return Ok(url);
        }
        Err(Refusal::invalid(format!(
            "A hook needs an http or https URL of up to {LONGEST_URL} characters, with no placeholder but ${{WHEELYARD_SECRET_NAME}}."
        )))
    }

    pub fn signing_secret(&self) -> Result<String> {
        secret::fill(&self.secret, secret::from_environment).map_err(unset)
    }

    fn may_have_a_secret_in_its_url(&self) -> bool {
        let without_placeholders =
            secret::fill(&self.url, |_| Some(String::new())).unwrap_or_default();
        let Ok(url) = Url::parse(&without_placeholders) else {
            return !is_placeholder(&self.url);
        };
        let is_long = |segment: &str| segment.len() >= SHORTEST_TOKEN_IN_PATH;
        let has_login = !url.username().is_empty() || url.password().is_some();
        let has_values = url
            .query_pairs()
            .any(|(key, value)| !value.is_empty() || is_long(&key));
        has_login
            || has_values
            || url.path().split('/').any(is_long)
            || self.format == HookFormat::Slack
    }

    pub fn shown_url(&self) -> String {
        if !self.may_have_a_secret_in_its_url() {
            return self.url.clone();
        }
        match Url::parse(&self.url) {
            Ok(url) => format!("{}/****", url.origin().ascii_serialization()),
            Err(_) => "****".to_owned(),
        }
    }

    /// The hook as a dump has it. Of the signing secret, only a placeholder is kept.
    pub fn without_secrets(&self) -> Self {
        let mut hook = self.clone();
        if self.may_have_a_secret_in_its_url() {
            hook.url = placeholder(&format!("hook {} url", self.name));
        }
        if !is_placeholder(&self.secret) {
            hook.secret.clear();
        }
        hook
    }
}

fn unset(why: String) -> Refusal {
    Refusal::invalid(format!(
        "The hook cannot be used: {why}. Set it there, and start the server again."
    ))
}
