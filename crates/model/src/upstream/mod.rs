//! The setting that names another index, and the rule for which of them is asked.

pub mod address;
pub mod advisory;
pub mod block;
pub mod claim;
pub mod supply;

mod login;
mod path;
mod secrets;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use url::Url;

use wheel::packaging::name::ProjectName;
use wheel::packaging::variant::Variant;

use crate::access::secret::SECRET_PREFIX;
use crate::glob::{Glob, any_matches, check_list_length};
use crate::hash::Sha256;
use crate::refusal::Refusal;

use self::login::Login;
use self::path::split_at_path;

pub use path::without_tokens;

const ACCELERATOR: &str = "{accelerator}";
const OWN: &str = "own:";
const MAX_LENGTH: usize = 4096;

/// `[own:][GLOB,...=]URL`. Its text may hold secrets: show only `redacted`.
#[derive(Clone, PartialEq)]
pub struct Upstream {
    /// Whether it is the company's own, so records of malware under the same names do not apply to its files.
    pub is_own: bool,
    globs: Vec<Glob>,
    /// Its URL without the login. It may have `{accelerator}` in it, and a token in its path.
    address: String,
    login: Option<Login>,
    /// Its identity, which it gets when it becomes part of a channel.
    identity: Option<Identity>,
}

/// What an upstream keeps when it moves in its channel's list, or gets a new password.
#[derive(Clone, PartialEq)]
pub struct Identity {
    /// Names its stored pages and files. What one login fetched is for the channels that have had that login.
    pub source: String,
    /// Names its secrets in a dump and in a form. It is unique in its channel.
    pub number: u32,
    /// Whether an admin of only some channels set it, so that its outage must not hold up uploads to the others.
    pub is_of_limited_admin: bool,
}

impl Upstream {
    /// The index URLs that may have a view's files, the likeliest first, each with its last slash. There are none if it
    /// needs an accelerator and the view has none.
    pub fn urls_for(&self, view: &Variant) -> Vec<Url> {
        if !self.is_by_accelerator() {
            return Vec::from_iter(self.fill(""));
        }
        let Some(accelerator) = &view.accelerator else {
            return Vec::new();
        };
        let mut words = vec![accelerator.to_string()];
        // The folder above lists the builds of all minor versions.
        if accelerator.is_major()
            && self
                .address
                .trim_end_matches('/')
                .ends_with(&format!("/{ACCELERATOR}"))
        {
            words.push(String::new());
        }
        if !self.is_find_links() {
            words.extend(accelerator.near_words());
        }
        words.iter().filter_map(|word| self.fill(word)).collect()
    }

    /// Its URL for a view, or for some view where that has no accelerator. Its origin is what gets the login.
    pub fn url_near(&self, view: &Variant) -> Url {
        let first = self.urls_for(view).into_iter().next();
        first
            .or_else(|| self.fill("cpu"))
            .expect("this was checked when it was parsed")
    }

    /// Whether it may be asked for a name after `earlier` has lacked that for `view`. An upstream that was chosen for a
    /// name's builds by accelerator leaves it to no other server without those, whose build would be for any.
    pub fn may_follow(&self, earlier: &Self, view: &Variant) -> bool {
        let was_chosen =
            earlier.is_by_accelerator() && !earlier.globs.is_empty() && view.accelerator.is_some();
        !was_chosen
            || self.is_by_accelerator()
            || self.url_near(view).origin() == earlier.url_near(view).origin()
    }

    /// What stands for `{accelerator}` in one of its index URLs.
    pub fn accelerator_of(&self, index: &Url) -> Option<String> {
        let words = index.as_str().split(['/', '-', '_']);
        let mut guesses = words.flat_map(|word| {
            [
                word,
                word.split('.').next().unwrap_or(word),
                word.trim_end_matches(".html"),
            ]
        });
        guesses
            .find(|word| !word.is_empty() && self.fill(word).as_ref() == Some(index))
            .map(str::to_owned)
    }

    fn fill(&self, accelerator: &str) -> Option<Url> {
        let url = self.address.replace(ACCELERATOR, accelerator);
        let end = if self.is_find_links() { "" } else { "/" };
        Url::parse(&format!("{}{end}", url.trim_end_matches('/'))).ok()
    }

    /// Whether it has an index for each accelerator, so that one filename may stand for several builds.
    pub fn is_by_accelerator(&self) -> bool {
        self.address.contains(ACCELERATOR)
    }

    /// Whether its address alone says that it is one page with the files of all its projects.
    pub fn is_find_links(&self) -> bool {
        self.address.to_ascii_lowercase().ends_with(".html")
    }

    /// Whether it was chosen for what it has itself, so that no other index may answer in its place.
    pub fn is_exclusive(&self) -> bool {
        self.is_own
            || !self.globs.is_empty()
            || self.has_credentials()
            || without_tokens(&self.address) != self.address
    }

    pub fn globs(&self) -> &[Glob] {
        &self.globs
    }

    /// Its URL without secrets, as metrics name it.
    pub fn shown_address(&self) -> String {
        without_tokens(self.address.trim_end_matches('/'))
    }

    /// Its URL as it was given, with all its secrets.
    fn url(&self) -> String {
        match &self.login {
            Some(login) => self.address.replacen("://", &format!("://{login}@"), 1),
            None => self.address.clone(),
        }
    }

    pub fn has_url_of(&self, other: &Self) -> bool {
        self.address == other.address && self.login == other.login
    }

    pub fn has_credentials(&self) -> bool {
        self.login.is_some()
    }

    /// The user and the password, with each `${WHEELYARD_SECRET_NAME}` as `variable` gives it.
    pub fn credentials(
        &self,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<(String, Option<String>)>, String> {
        self.login
            .as_ref()
            .map(|login| login.filled(variable))
            .transpose()
    }

    /// Whether its login names a secret of the server's environment.
    pub fn has_secrets(&self) -> bool {
        self.credentials(|_| None).is_err()
    }

    /// Whether its password is written as a variable that is not one of the secrets.
    pub fn names_other_variable(&self) -> bool {
        let url = self.url();
        let variable = url
            .split_once(":${")
            .map(|(_, rest)| rest)
            .filter(|rest| rest.contains("}@"));
        variable.is_some_and(|rest| !rest.starts_with(SECRET_PREFIX))
    }

    pub fn names_secret_without_braces(&self) -> bool {
        self.url().contains(&format!("${SECRET_PREFIX}"))
    }

    pub fn is_several_urls(&self) -> bool {
        self.url()
            .split([',', ' '])
            .skip(1)
            .any(|rest| rest.starts_with("http://") || rest.starts_with("https://"))
    }

    /// Whether its path has an `@`. That happens with a `/` in a password, which makes the user the host. The URL of
    /// another Wheelyard's past channel has one too.
    pub fn has_at_sign_in_path(&self) -> bool {
        split_at_path(&self.address).1.contains('@')
    }

    pub fn source(&self) -> String {
        match &self.identity {
            Some(identity) => identity.source.clone(),
            None => Sha256::of(self.url().trim_end_matches('/')).first_digits(16),
        }
    }

    /// Its number in its channel, or zero until it is part of one.
    pub fn number(&self) -> u32 {
        self.identity.as_ref().map_or(0, |identity| identity.number)
    }

    pub fn is_of_limited_admin(&self) -> bool {
        self.identity
            .as_ref()
            .is_some_and(|identity| identity.is_of_limited_admin)
    }

    pub fn set_identity(&mut self, identity: Identity) {
        self.identity = Some(identity);
    }

    /// Whether it is `earlier` with another password, or with another token in the user's place.
    fn has_new_password_of(&self, earlier: &Self) -> bool {
        let name = |upstream: &Self| {
            upstream
                .login
                .as_ref()
                .map(|login| login.name().map(str::to_owned))
        };
        self.address.trim_end_matches('/') == earlier.address.trim_end_matches('/')
            && name(self) == name(earlier)
    }
}

/// Gives each of a channel's upstreams the identity that it had among the `earlier` ones, or else a new one.
/// `is_of_limited_admin` is for the new ones.
pub fn identify(upstreams: &mut [Upstream], earlier: &[Upstream], is_of_limited_admin: bool) {
    let mut gone: Vec<&Upstream> = earlier
        .iter()
        .filter(|old| !upstreams.iter().any(|new| new.has_url_of(old)))
        .collect();
    let mut last_number = earlier.iter().map(Upstream::number).max().unwrap_or(0);
    for upstream in upstreams {
        let mut predecessor = earlier.iter().find(|old| old.has_url_of(upstream));
        if predecessor.is_none() {
            predecessor = gone
                .iter()
                .position(|old| upstream.has_new_password_of(old))
                .map(|at| gone.remove(at));
        }
        upstream.identity = predecessor.and_then(|old| old.identity.clone());
        if upstream.identity.is_none() {
            last_number += 1;
            upstream.identity = Some(Identity {
                source: upstream.source(),
                number: last_number,
                is_of_limited_admin,
            });
        }
    }
}

/// Those of `upstreams` that may be asked for `project`, in order. The ones that claim its name are its only sources.
pub fn routed_for<T>(
    mut upstreams: Vec<T>,
    globs: impl Fn(&T) -> &[Glob],
    project: &ProjectName,
) -> Vec<T> {
    let claims = |upstream: &T| any_matches(globs(upstream), project.as_str());
    if upstreams.iter().any(claims) {
        upstreams.retain(claims);
    } else {
        upstreams.retain(|upstream| globs(upstream).is_empty());
    }
    upstreams
}

impl FromStr for Upstream {
    type Err = Refusal;

    /// No message quotes the text, which may hold a password.
    fn from_str(text: &str) -> Result<Self, Refusal> {
        let text = text.trim();
        let is_own = text
            .get(..OWN.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(OWN));
        let text = if is_own { &text[OWN.len()..] } else { text };
        let (globs, url): (Vec<Glob>, _) = match text.split_once('=') {
            Some((globs, url)) if !globs.contains("://") => (
                globs.split(',').map(str::parse).collect::<Result<_, _>>()?,
                url.trim(),
            ),
            _ => (Vec::new(), text.trim()),
        };
        check_list_length("patterns", globs.len())?;
        if !url.contains("://") {
            return Err(Refusal::invalid(
                "An upstream is a URL that begins with http:// or https://. Add that.",
            ));
        }
        let (login, address) = Login::split_from(url);
        let upstream = Self {
            is_own,
            globs,
            address,
            login,
            identity: None,
        };
        let is_index = |url: Url| {
            let path = url.path().replace(&format!("$%7B{SECRET_PREFIX}"), "");
            let plain = url.query().is_none() && url.fragment().is_none() && !path.contains("%7B");
            matches!(url.scheme(), "http" | "https")
                && plain
                && url.host_str().is_some_and(|host| !host.contains("${"))
        };
        if text.len() > MAX_LENGTH || !upstream.fill("cpu").is_some_and(is_index) {
            return Err(Refusal::invalid(format!(
                "An upstream is [own:][GLOB,...=]URL, with an http or https URL of up to {MAX_LENGTH} characters that has no query, \
                 and no placeholder but {ACCELERATOR}, or ${{{SECRET_PREFIX}NAME}} as its user or password. Percent-encode a password in it."
            )));
        }
        Ok(upstream)
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_own {
            f.write_str(OWN)?;
        }
        if !self.globs.is_empty() {
            let globs: Vec<String> = self.globs.iter().map(Glob::to_string).collect();
            write!(f, "{}=", globs.join(","))?;
        }
        f.write_str(&self.url())
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.redacted())
    }
}

wheel::serde_as_text!(Upstream);
