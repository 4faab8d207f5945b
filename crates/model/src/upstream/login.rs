//! The user and the password for an upstream.

use std::fmt;

use percent_encoding::percent_decode_str;

use crate::access::secret;
use crate::access::secret::{is_placeholder, placeholder};

/// As they are written in a URL: percent-encoded, or as `${WHEELYARD_SECRET_NAME}`.
#[derive(Clone, PartialEq)]
pub struct Login {
    /// A token may stand here alone.
    user: String,
    password: Option<String>,
}

impl Login {
    /// Takes the login out of a URL.
    pub fn split_from(url: &str) -> (Option<Self>, String) {
        let Some((scheme, rest)) = url.split_once("://") else {
            return (None, url.to_owned());
        };
        let host_ends_at = rest.find('/').unwrap_or(rest.len());
        let Some(at) = rest[..host_ends_at].rfind('@') else {
            return (None, url.to_owned());
        };
        let login = match rest[..at].split_once(':') {
            Some((user, password)) => Self {
                user: user.to_owned(),
                password: Some(password.to_owned()),
            },
            None => Self {
                user: rest[..at].to_owned(),
                password: None,
            },
        };
        (Some(login), format!("{scheme}://{}", &rest[at + 1..]))
    }

    pub fn stars() -> Self {
        Self {
            user: "****".to_owned(),
            password: None,
        }
    }

    /// The user's name. None where a token stands in its place.
    pub fn name(&self) -> Option<&str> {
        self.password.as_ref().map(|_| self.user.as_str())
    }

    /// The user and the password as they are sent, with each placeholder as `variable` gives it.
    pub fn filled(
        &self,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<(String, Option<String>), String> {
        let fill =
            |text: &str| secret::fill(&percent_decode_str(text).decode_utf8_lossy(), &variable);
        let password = self
            .password
            .as_deref()
            .filter(|password| !password.is_empty());
        Ok((fill(&self.user)?, password.map(fill).transpose()?))
    }

    /// With placeholders that are named after `label`, unless its secret is one already.
    pub fn without_secrets(&self, label: &str) -> Self {
        if is_placeholder(self.password.as_ref().unwrap_or(&self.user)) {
            return self.clone();
        }
        match self.password {
            Some(_) => Self {
                user: placeholder(&format!("{label} user")),
                password: Some(placeholder(&format!("{label} password"))),
            },
            None => Self {
                user: placeholder(&format!("{label} token")),
                password: None,
            },
        }
    }
}

/// With its secrets.
impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.password {
            Some(password) => write!(f, "{}:{password}", self.user),
            None => f.write_str(&self.user),
        }
    }
}
