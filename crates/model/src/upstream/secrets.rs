//! Showing an upstream without its secrets, and finding them again when it comes back from a dump or a form.
//! Both name them by the upstream's number. Its masked text may be that of another, and its position may change.

use super::Upstream;
use super::login::Login;
use super::path::{replace_tokens, split_at_path, without_tokens};
use crate::access::secret;
use crate::access::secret::placeholder;
use crate::channel::ChannelName;
use crate::refusal::{Refusal, Result};

impl Upstream {
    /// A copy with stars for its login, and for what may be a token in its path.
    pub fn redacted(&self) -> Self {
        let login = self.login.as_ref().map(|_| Login::stars());
        Self {
            address: without_tokens(&self.address),
            login,
            identity: None,
            ..self.clone()
        }
    }

    pub fn is_redacted(&self) -> bool {
        self.login == Some(Login::stars()) || self.address.contains("/****")
    }

    /// Its line in a form. One with secrets ends with its number, as in `https://****@example.org/simple #2`.
    pub fn for_form(&self) -> String {
        let redacted = self.redacted();
        if redacted.is_redacted() {
            format!("{redacted} #{}", self.number())
        } else {
            redacted.to_string()
        }
    }

    /// Reads a line of a form, and gives it the secrets of the `stored` upstream whose number it ends with.
    pub fn from_form(line: &str, stored: &[Self]) -> Result<Self> {
        let (text, number) = match line.rsplit_once(" #") {
            Some((text, number)) => (text, number.trim().parse().ok()),
            None => (line, None),
        };
        let mut typed: Self = text.parse()?;
        if !typed.is_redacted() {
            return Ok(typed);
        }
        // A secret goes to no other address than the one that it was given for.
        let is_meant = |old: &&Self| {
            Some(old.number()) == number && without_tokens(&old.address) == typed.address
        };
        let old = stored.iter().find(is_meant).ok_or_else(|| {
            Refusal::invalid("An upstream with **** needs its URL and its #number as they were. Or give it in full.")
        })?;
        typed.address = old.address.clone();
        if typed.login == Some(Login::stars()) {
            typed.login = old.login.clone();
        }
        Ok(typed)
    }

    /// As a dump has it: with placeholders for its login, and for what may be a token in its path.
    pub fn dumped(&self, channel: &ChannelName) -> Self {
        let label = format!("upstream {channel} {}", self.number());
        Self {
            address: replace_tokens(&self.address, |segment| {
                placeholder(&format!("{label} path {segment}"))
            }),
            login: self
                .login
                .as_ref()
                .map(|login| login.without_secrets(&label)),
            ..self.clone()
        }
    }

    /// Fills in what a dump has left out: from the `stored` upstream that it was dumped from, or else a path's tokens from
    /// the environment. A login's other placeholders stay, and are read when it is used.
    pub fn with_secrets(mut self, channel: &ChannelName, stored: &[Self]) -> Result<Self> {
        for old in stored {
            let dumped = old.dumped(channel);
            if self.login == dumped.login
                && (self.address == dumped.address || self.address == old.address)
            {
                return Ok(Self {
                    address: old.address.clone(),
                    login: old.login.clone(),
                    ..self
                });
            }
        }
        if !self.has_placeholder_in_path() {
            return Ok(self);
        }
        let (origin, path) = split_at_path(&self.address);
        let path = secret::fill(path, secret::from_environment).map_err(|why| {
            Refusal::invalid(format!(
                "The upstream cannot be used: {why}. Set it there, and start the server again."
            ))
        })?;
        self.address = format!("{origin}{path}");
        self.to_string().parse()
    }

    /// Whether its path has a placeholder. Only a dump has one there, and `with_secrets` fills it in.
    pub fn has_placeholder_in_path(&self) -> bool {
        split_at_path(&self.address).1.contains("${")
    }
}
