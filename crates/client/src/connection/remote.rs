//! Requests to another index, or to a host that has files. Its credentials go to its own origin alone.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use netrc::Netrc;
use percent_encoding::percent_decode_str;
use reqwest::header::ACCEPT;
use reqwest::{Client, Response, StatusCode};
use url::Url;

use system::environment::variable;
use system::outbound::{Trust, without_credentials};
use wheel::packaging::text::read_saved;

use crate::connection::download;
use crate::connection::download::{Miss, SILENCE};

const PAGE_TYPES: &str = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1, */*;q=0.01";

pub struct Remote {
    /// Without credentials.
    pub url: Url,
    login: Option<(String, Option<String>)>,
    pages: Client,
    /// Files must arrive as they are stored, whatever encoding their server claims.
    files: Client,
}

impl Remote {
    /// For a URL that the user has given.
    pub fn new(url: Url, trust: &Trust) -> Result<Self> {
        Self::with_netrc_names(url, trust, &["default"])
    }

    /// For a URL in a lock file or on a page. That may name any host, so the default login of `.netrc` is not for it.
    pub fn named_by_others(url: Url, trust: &Trust) -> Result<Self> {
        Self::with_netrc_names(url, trust, &[])
    }

    /// `other_names` are the entries of `.netrc` that count after the host's own.
    fn with_netrc_names(url: Url, trust: &Trust, other_names: &[&str]) -> Result<Self> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = match (url.username(), url.password()) {
            ("", None) => from_netrc(&url, other_names)?,
            (user, password) => Some((decode(user), password.map(decode))),
        };
        let mut url = without_credentials(&url);
        url.set_fragment(None);
        let builder = || trust.client().read_timeout(SILENCE);
        Ok(Self {
            url,
            login,
            pages: builder().build()?,
            files: builder().no_gzip().build()?,
        })
    }

    pub fn has_login(&self) -> bool {
        self.login.is_some()
    }

    pub async fn page(&self, url: &Url) -> Result<Response, Miss> {
        self.get(&self.pages, url, PAGE_TYPES).await
    }

    pub async fn file(&self, url: &Url) -> Result<Response, Miss> {
        self.get(&self.files, url, "*/*").await
    }

    async fn get(&self, client: &Client, url: &Url, accept: &str) -> Result<Response, Miss> {
        let request_for = |url: &Url| {
            let request = client.get(url.clone()).header(ACCEPT, accept);
            if let Some((user, password)) = &self.login
                && url.origin() == self.url.origin()
            {
                return request.basic_auth(user, password.as_ref());
            }
            request
        };
        download::get(url.clone(), request_for)
            .await
            .map_err(|miss| match (miss.status, &self.login) {
                (Some(StatusCode::UNAUTHORIZED), None) => {
                    miss.advising("Put its user and password in the URL or in .netrc.")
                }
                (Some(StatusCode::UNAUTHORIZED), Some(_)) => {
                    let origin = self.url.origin().ascii_serialization();
                    miss.advising(&format!(
                        "Check the user and the password, which go only to {origin}."
                    ))
                }
                _ => miss,
            })
    }
}

/// The user and password for a host. The file is `$NETRC`, or else `~/.netrc`, as for pip and uv.
fn from_netrc(url: &Url, other_names: &[&str]) -> Result<Option<(String, Option<String>)>> {
    let in_home = variable("HOME")
        .map(|home| Path::new(&home).join(".netrc"))
        .filter(|path| path.exists());
    let Some(path) = variable("NETRC").map(PathBuf::from).or(in_home) else {
        return Ok(None);
    };
    let wrong = |why| {
        anyhow!(
            "{} {why}. Mend it, or put the user and the password in the URL.",
            path.display()
        )
    };
    let text = read_saved(&path).map_err(wrong)?;
    // The parser's own message shows the word that it stumbled over, which may be a password.
    let netrc: Netrc = text
        .parse()
        .map_err(|_| wrong("is not as 'machine HOST login USER password WORD'".to_owned()))?;
    let host = url.host_str().unwrap_or_default();
    let names = url
        .port()
        .map(|port| format!("{host}:{port}"))
        .into_iter()
        .chain([host.to_owned()])
        .chain(other_names.iter().map(|name| name.to_string()));
    let entry = |name: String| {
        netrc
            .hosts
            .iter()
            .find(|(machine, _)| machine.eq_ignore_ascii_case(&name))
    };
    Ok(names
        .into_iter()
        .find_map(entry)
        .map(|(_, entry)| (entry.login.clone(), Some(entry.password.clone()))))
}

/// A URL as messages show it: without its query, which may hold a signature.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}
