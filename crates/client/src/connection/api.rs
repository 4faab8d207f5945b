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
use system::environment::variable;
use system::outbound::{Trust, describe};

use super::download;
use super::download::Miss;
use super::identity::CiIdentity;
use super::saved_login::SavedLogins;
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

pub enum Credential {
    None,
    Token(String),
    /// By `wheelyard login`.
    Saved(String),
    Password {
        user: String,
        password: String,
    },
    /// From the data folder of a server on this machine.
    Admin(String),
    Ci(CiIdentity),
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
    /// None unless it was Wheelyard that answered.
    pub problem: Option<Problem>,
    message: String,
}

impl Failure {
    /// The server is still reading wheels that the answer needs.
    fn is_pending(&self) -> bool {
        self.problem.as_ref().is_some_and(|problem| problem.pending)
    }

    pub fn is_of_upstream(&self) -> bool {
        self.status == Some(StatusCode::BAD_GATEWAY) && self.problem.is_some()
    }

    /// The causes are known only by their text, which comes from rustls and hyper.
    fn unanswered(server: &str, error: reqwest::Error) -> Self {
        let why = describe(error);
        let cure = [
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
        let cure = cure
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
        let (local, given, token) = (
            data_folder::url(&self.data),
            self.given_url()?,
            variable("WHEELYARD_TOKEN"),
        );
        // A job whose secret is missing has the variable, empty, and must not run as someone else.
        let may_look = std::env::var_os("WHEELYARD_TOKEN").is_none();
        // Whoever has a data folder means that server, also while it is stopped.
        let means_local = self.data != Path::new(DEFAULT_DATA) || self.data.exists();
        let saved = match given.as_ref().or(local.as_ref()) {
            None if means_local => None,
            Some(_) if !may_look => None,
            url => SavedLogins::read()?.find(url.map(String::as_str)),
        };
        let Some(base) = given
            .or(local.clone())
            .or(saved.as_ref().map(|login| login.url.clone()))
        else {
            bail!(
                "No server is running on {}, or this user may not read it. Start one with 'wheelyard serve', give its --data, run 'wheelyard login URL', or set WHEELYARD_URL and WHEELYARD_TOKEN.",
                self.data.display()
            );
        };
        let is_local = Some(&base) == local.as_ref();
        let admin_token = (is_local && may_look).then(|| {
            data_folder::admin_token(&self.data).or_else(|| variable("WHEELYARD_ADMIN_TOKEN"))
        });
        let credential = match (
            token,
            saved.clone().filter(|_| may_look),
            admin_token,
            CiIdentity::find(),
        ) {
            _ if Url::parse(&base)?.password().is_some() => Credential::None,
            (Some(token), ..) => Credential::Token(token),
            (_, Some(login), ..) => Credential::Saved(login.token),
            (.., Some(Some(token)), _) => Credential::Admin(token),
            (.., Some(identity)) => Credential::Ci(identity),
            (.., Some(None), _) => bail!(
                "{} has no admin token that this user may read. Set WHEELYARD_TOKEN, or run 'wheelyard reset-admin-token'.",
                self.data.display()
            ),
            _ => Credential::None,
        };
        self.connect_as(
            base,
            credential,
            saved.and_then(|login| login.ca_file).as_deref(),
        )
    }

    /// `ca_file` counts if none was given.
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

    /// `path` is below the server's address. Where the server redirects to its bucket, that gets no credential.
    pub async fn download(&self, path: &str, accept: &str) -> Result<Response> {
        let (client, request) = self
            .request_below(Method::GET, path)
            .await?
            .header(ACCEPT, accept)
            .build_split();
        let request = request?;
        let request_for = |url: &Url| match url.origin() == request.url().origin() {
            true => client.get(url.clone()).headers(request.headers().clone()),
            false => client.get(url.clone()),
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
        self.answer(
            self.request(Method::GET, path)
                .await?
                .query(query)
                .timeout(ANSWER_WITHIN),
        )
        .await
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.answer(
            self.request(method, path)
                .await?
                .json(body)
                .timeout(ANSWER_WITHIN),
        )
        .await
    }

    /// Asks again for as long as the server is reading wheels that the answer needs.
    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let (deadline, mut has_said_so) = (Instant::now() + WHEELS_READ_WITHIN, false);
        loop {
            match self.send(Method::POST, path, body).await {
                Err(error)
                    if error.downcast_ref().is_some_and(Failure::is_pending)
                        && Instant::now() < deadline =>
                {
                    if !std::mem::replace(&mut has_said_so, true) {
                        say("Waiting for the server to read the wheels' binaries.");
                    }
                    tokio::time::sleep(ASK_AGAIN_AFTER).await;
                }
                answer => return answer,
            }
        }
    }

    /// None for a password, or a CI job's identity.
    pub fn token(&self) -> Option<&str> {
        match &self.credential {
            Credential::Token(token) | Credential::Saved(token) | Credential::Admin(token) => {
                Some(token)
            }
            _ => None,
        }
    }

    /// The server's address, without any credentials in it.
    pub fn public_url(&self) -> Result<String> {
        let mut url = Url::parse(&self.base)?;
        let _ = (url.set_username(""), url.set_password(None));
        Ok(url.as_str().trim_end_matches('/').to_owned())
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.answer(
            self.request(Method::DELETE, path)
                .await?
                .timeout(ANSWER_WITHIN),
        )
        .await
    }

    pub async fn answer<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let server = self.base.rsplit('@').next().unwrap_or_default();
        let unreachable = |error| Failure::unanswered(server, error);
        let response = request.send().await.map_err(unreachable)?;
        let (status, body) = (
            response.status(),
            response.bytes().await.map_err(unreachable)?,
        );
        if status.is_success()
            && let Ok(value) = serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
        {
            return Ok(value);
        }
        let problem = serde_json::from_slice::<Problem>(&body);
        let message = match (&problem, &self.credential) {
            (Ok(_), Credential::None) if status == StatusCode::UNAUTHORIZED => {
                "This needs a valid token. Set WHEELYARD_TOKEN, or run 'wheelyard login'.".to_owned()
            }
            (Ok(_), Credential::Saved(_)) if status == StatusCode::UNAUTHORIZED => {
                "Your login has ended, or you have no rights left. Run 'wheelyard login' again.".to_owned()
            }
            (Ok(_), Credential::Password { .. }) if status == StatusCode::UNAUTHORIZED => {
                "The user or the password is wrong. Try again.".to_owned()
            }
            (Ok(_), Credential::Admin(_)) if status == StatusCode::UNAUTHORIZED => {
                "This machine's admin token has ended. Set WHEELYARD_TOKEN, or run 'wheelyard reset-admin-token'."
                    .to_owned()
            }
            (Ok(_), _) if status == StatusCode::UNAUTHORIZED => {
                "The token is wrong, expired or revoked. Set WHEELYARD_TOKEN to a valid one.".to_owned()
            }
            (Ok(problem), _) => problem.detail.clone(),
            (Err(_), _) => format!(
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
