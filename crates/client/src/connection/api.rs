//! The commands' client of the management API.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::ACCEPT;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use model::api::Problem;
use system::data_folder;
use system::data_folder::DEFAULT_DATA;
use system::outbound::{Trust, describe};

use super::credential::{Credential, may_use_stored_tokens};
use super::download;
use super::download::Miss;
use super::saved_login::{SavedLogin, SavedLogins};
use crate::terminal::output::say;

/// For all but uploads, which take as long as they take.
const ANSWER_WITHIN: Duration = Duration::from_secs(10 * 60);
const WHEELS_READ_WITHIN: Duration = Duration::from_secs(60 * 60);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Server {
    /// The server's address. Its token is read from WHEELYARD_TOKEN
    #[arg(
        long,
        env = "WHEELYARD_URL",
        value_name = "URL",
        global = true,
        hide_env_values = true
    )]
    url: Option<String>,
    /// The data folder of a server on this machine
    #[arg(long, env = "WHEELYARD_DATA", value_name = "DIR", default_value = DEFAULT_DATA, global = true)]
    data: PathBuf,
    /// More certificate authorities to trust, in PEM
    #[arg(long, env = "WHEELYARD_CA_FILE", value_name = "FILE", global = true)]
    ca_file: Option<PathBuf>,
}

pub struct Api {
    http: reqwest::Client,
    /// Without a last slash. A user name and password in it are sent as Basic credentials.
    base: String,
    credential: Credential,
}

/// A request that the server refused or never answered.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub status: Option<StatusCode>,
    /// Whether another try may work.
    pub may_pass: bool,
    /// The body of the refusal, if it was Wheelyard that answered.
    pub problem: Option<Problem>,
    message: String,
}

impl Failure {
    /// Whether the server is still reading wheels that the answer needs.
    fn is_pending(&self) -> bool {
        self.problem.as_ref().is_some_and(|problem| problem.pending)
    }

    pub fn is_of_upstream(&self) -> bool {
        self.status == Some(StatusCode::BAD_GATEWAY) && self.problem.is_some()
    }

    /// Words a request that got no answer. The causes are known only by their text, which comes from rustls and hyper.
    fn unanswered(server: &str, error: reqwest::Error) -> Self {
        let why = describe(error);
        let cures = [
            (
                "CaUsedAsEndEntity",
                "Its certificate is an authority's. Give the server one made with CA:FALSE.",
            ),
            (
                "certificate",
                "Check the host's name, or give the certificate's authority as --ca-file.",
            ),
            (
                "corrupt message",
                "It speaks no TLS there, so begin WHEELYARD_URL with http://.",
            ),
            (
                "HTTP version",
                "It may speak TLS there, so begin WHEELYARD_URL with https://.",
            ),
        ];
        let cure = cures
            .into_iter()
            .find(|(sign, _)| why.contains(sign))
            .map(|(_, cure)| cure);
        let advice = cure.unwrap_or("Check WHEELYARD_URL, and that the server is running.");
        Self {
            status: None,
            may_pass: cure.is_none(),
            problem: None,
            message: format!("No answer from {server} ({why}). {advice}"),
        }
    }
}

impl Server {
    pub fn trust(&self) -> Result<Trust> {
        Trust::read(self.ca_file.as_deref()).map_err(|why| anyhow!(why))
    }

    pub fn ca_file(&self) -> Option<&Path> {
        self.ca_file.as_deref()
    }

    /// The address that was given, without a last slash.
    pub fn given_url(&self) -> Result<Option<String>> {
        self.url.as_deref().map(base_of).transpose()
    }

    pub fn connect(&self) -> Result<Api> {
        let local_url = data_folder::url(&self.data);
        let url = self.given_url()?.or(local_url.clone());
        let saved = self.saved_login(url.as_deref())?;
        let saved_url = saved.as_ref().map(|login| login.url.clone());
        let Some(base) = url.or(saved_url) else {
            bail!(
                "No server is running on {}, or this user may not read it. Start one with 'wheelyard serve', give its --data, run 'wheelyard login URL', or set WHEELYARD_URL and WHEELYARD_TOKEN.",
                self.data.display()
            );
        };
        let is_local = Some(&base) == local_url.as_ref();
        let local_data = is_local.then_some(self.data.as_path());
        let credential = Credential::choose(&base, saved.as_ref(), local_data)?;
        let saved_ca_file = saved.and_then(|login| login.ca_file);
        self.connect_as(base, credential, saved_ca_file.as_deref())
    }

    /// As `connect`, for a command that can do without a server. None if no server is named, or no credential for it.
    pub fn connect_if_known(&self) -> Result<Option<Api>> {
        let is_named = self.url.is_some() || data_folder::url(&self.data).is_some();
        if !is_named && self.saved_login(None)?.is_none() {
            return Ok(None);
        }
        let api = self.connect()?;
        let has_credential = !matches!(api.credential, Credential::None) || api.base.contains('@');
        Ok(has_credential.then_some(api))
    }

    /// The saved login for the server at `url`. Without a URL, the latest login says which server is meant.
    fn saved_login(&self, url: Option<&str>) -> Result<Option<SavedLogin>> {
        // Whoever has a data folder means that server, also while it is stopped.
        let means_local = self.data != Path::new(DEFAULT_DATA) || self.data.exists();
        if url.is_none() && means_local {
            return Ok(None);
        }
        if url.is_some() && !may_use_stored_tokens() {
            return Ok(None);
        }
        Ok(SavedLogins::read()?.find(url))
    }

    /// Makes a client with this credential. `ca_file` is used unless `--ca-file` was given.
    pub fn connect_as(
        &self,
        base: String,
        credential: Credential,
        ca_file: Option<&Path>,
    ) -> Result<Api> {
        let builder = Trust::read(self.ca_file().or(ca_file))
            .map_err(|why| anyhow!(why))?
            .client();
        // The local server's certificate is for its public name, and these requests never leave the machine.
        let is_local = Some(&base) == data_folder::url(&self.data).as_ref();
        let builder = if is_local {
            builder.no_proxy().tls_danger_accept_invalid_certs(true)
        } else {
            builder
        };
        Ok(Api {
            http: builder.build()?,
            base,
            credential,
        })
    }
}

/// A server's address as someone typed it, without a last slash.
pub fn base_of(text: &str) -> Result<String> {
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => {
            Ok(url.as_str().trim_end_matches('/').to_owned())
        }
        _ => {
            bail!("WHEELYARD_URL is no http or https URL. Write it as https://wheels.example.org.")
        }
    }
}

/// A name as one segment of a path.
pub fn segment(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

impl Api {
    pub async fn request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        self.request_below(method, &format!("api/v1/{path}")).await
    }

    /// Gets `path` below the server's address. Where the server redirects to its bucket, that gets no credential.
    pub async fn download(&self, path: &str, accept: &str) -> Result<Response> {
        let (client, request) = self
            .request_below(Method::GET, path)
            .await?
            .header(ACCEPT, accept)
            .build_split();
        let request = request?;
        let request_for = |url: &Url| {
            let next = client.get(url.clone());
            if url.origin() == request.url().origin() {
                next.headers(request.headers().clone())
            } else {
                next
            }
        };
        let answer = tokio::time::timeout(
            ANSWER_WITHIN,
            download::get(request.url().clone(), request_for),
        )
        .await;
        Ok(answer.map_err(Miss::broken)??)
    }

    async fn request_below(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        let request = self.http.request(method, format!("{}/{path}", self.base));
        Ok(match &self.credential {
            Credential::None => request,
            Credential::Token(token) | Credential::Saved(token) | Credential::Admin(token) => {
                request.basic_auth("__token__", Some(token))
            }
            Credential::Password { user, password } => request.basic_auth(user, Some(password)),
            Credential::Ci(identity) => {
                request.bearer_auth(identity.token(&self.http, &self.base).await?)
            }
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        let request = self.request(Method::GET, path).await?.query(query);
        self.answer(request.timeout(ANSWER_WITHIN)).await
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        let request = self.request(method, path).await?.json(body);
        self.answer(request.timeout(ANSWER_WITHIN)).await
    }

    /// Asks again for as long as the server is reading wheels that the answer needs.
    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let deadline = Instant::now() + WHEELS_READ_WITHIN;
        let mut has_said_so = false;
        loop {
            match self.send(Method::POST, path, body).await {
                Err(error)
                    if error.downcast_ref().is_some_and(Failure::is_pending)
                        && Instant::now() < deadline =>
                {
                    if !has_said_so {
                        has_said_so = true;
                        say("Waiting for the server to read the wheels' binaries.");
                    }
                    tokio::time::sleep(ASK_AGAIN_AFTER).await;
                }
                answer => return answer,
            }
        }
    }

    /// The token that is sent, which for a CI job is minted first. There is none with a password.
    pub async fn token(&self) -> Result<Option<String>> {
        Ok(match &self.credential {
            Credential::Token(token) | Credential::Saved(token) | Credential::Admin(token) => {
                Some(token.clone())
            }
            Credential::Ci(identity) => Some(identity.token(&self.http, &self.base).await?),
            Credential::None | Credential::Password { .. } => None,
        })
    }

    /// The server's address, without any credentials in it.
    pub fn public_url(&self) -> Result<String> {
        let mut url = Url::parse(&self.base)?;
        let _ = url.set_username("");
        let _ = url.set_password(None);
        Ok(url.as_str().trim_end_matches('/').to_owned())
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        let request = self.request(Method::DELETE, path).await?;
        self.answer(request.timeout(ANSWER_WITHIN)).await
    }

    /// Sends a request, and gives the JSON of its answer or a `Failure`.
    pub async fn answer<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let server = self.base.rsplit('@').next().unwrap_or_default();
        let unreachable = |error| Failure::unanswered(server, error);
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        let body = response.bytes().await.map_err(unreachable)?;
        let json: &[u8] = if body.is_empty() { b"null" } else { &body };
        if status.is_success()
            && let Ok(value) = serde_json::from_slice(json)
        {
            return Ok(value);
        }
        let problem = serde_json::from_slice::<Problem>(&body);
        let message = match &problem {
            Ok(_) if status == StatusCode::UNAUTHORIZED => {
                self.credential.advice_if_refused().to_owned()
            }
            Ok(problem) => problem.detail.clone(),
            Err(_) => format!(
                "{server} answered {}, and not as Wheelyard's API does. WHEELYARD_URL is the server's address, with no channel in it.",
                status.as_u16()
            ),
        };
        let may_pass = matches!(status.as_u16(), 408 | 429 | 500 | 502 | 503 | 504);
        Err(Failure {
            status: Some(status),
            may_pass,
            problem: problem.ok(),
            message,
        }
        .into())
    }
}
