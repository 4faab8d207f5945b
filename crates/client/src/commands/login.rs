//! `wheelyard login`, `logout` and `whoami`

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use reqwest::StatusCode;
use serde_json::json;
use url::Url;

use model::access::login_code::LoginCode;
use model::api::{CreatedToken, LoginClaim, LoginWays, NewToken, Whoami};
use model::random;
use system::environment::variable;

use crate::connection::api::{Api, Failure, Server, base_of, segment};
use crate::connection::credential::Credential;
use crate::connection::saved_login;
use crate::connection::saved_login::{SavedLogin, SavedLogins};
use crate::terminal::output::{Output, print, say};
use crate::terminal::password::Password;

const APPROVED_WITHIN: Duration = Duration::from_secs(10 * 60);
const ASK_EVERY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The server's address [default: that of the last login]
    #[arg(value_name = "URL")]
    address: Option<String>,
    /// Log in with this user's password [default: through the browser, if the server has single sign-on]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    #[command(flatten)]
    password: Password,
    /// Only print the link and the code, for a browser elsewhere
    #[arg(long, conflicts_with = "user")]
    no_browser: bool,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub struct WhoamiArgs {
    /// Print only the token, to hand it to another program
    #[arg(long)]
    token: bool,
    #[command(flatten)]
    server: Server,
}

/// A name for a new token, which says which machine has it. The random part keeps two of one name apart.
fn token_name() -> String {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    let host: String = host
        .chars()
        .take_while(|c| c.is_ascii_alphanumeric() || *c == '-')
        .take(40)
        .collect();
    format!("login-{host}-{}", random::hex(2))
}

fn ask_for_user(password: &Password) -> Result<String> {
    ensure!(
        password.is_asked_for(),
        "This server has no single sign-on. Give --user and --password-stdin, or --no-browser."
    );
    write!(std::io::stderr(), "User: ")?;
    Ok(std::io::stdin()
        .lines()
        .next()
        .transpose()?
        .unwrap_or_default()
        .trim()
        .to_owned())
}

/// The system's program for opening links, if someone sits at this machine's screen.
fn usual_browser() -> Option<String> {
    let is_mac = cfg!(target_os = "macos");
    let has_screen =
        is_mac || variable("DISPLAY").is_some() || variable("WAYLAND_DISPLAY").is_some();
    if !has_screen || variable("SSH_CONNECTION").is_some() || !std::io::stderr().is_terminal() {
        return None;
    }
    let program = if is_mac { "open" } else { "xdg-open" };
    Some(program.to_owned())
}

/// Tries to open a link. The link is printed anyway, so a failure does not matter.
fn open_browser(link: &str) {
    if let Some(program) = variable("BROWSER").or_else(usual_browser) {
        let _ = tokio::process::Command::new(program)
            .arg(link)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
}

async fn through_browser(api: &Api, page: &str, may_open: bool) -> Result<CreatedToken> {
    let claim = LoginClaim {
        secret: random::hex(32),
        name: token_name(),
    };
    let code = LoginCode::of_secret(&claim.secret);
    let page = base_of(page)?;
    let deadline = Instant::now() + APPROVED_WITHIN;
    say(format!(
        "Open {page} in a browser on any machine, and enter the code {code}"
    ));
    if may_open {
        open_browser(&format!("{page}?code={code}"));
    }
    while Instant::now() < deadline {
        tokio::time::sleep(ASK_EVERY).await;
        let may_pass = |failure: &Failure| failure.may_pass;
        match api.post("login", &claim).await {
            Ok(Some(created)) => return Ok(created),
            Err(error) if !error.downcast_ref().is_some_and(may_pass) => return Err(error),
            _ => {}
        }
    }
    bail!("Nobody approved the code within 10 minutes. Run 'wheelyard login' again.")
}

/// Revokes a login's token. One that has ended already counts as revoked.
async fn revoke(server: &Server, login: &SavedLogin) -> Result<()> {
    let api = server.connect_as(
        login.url.clone(),
        Credential::Saved(login.token.clone()),
        login.ca_file.as_deref(),
    )?;
    let path = format!("tokens/{}", segment(&login.name));
    let has_ended = |failure: &Failure| failure.status == Some(StatusCode::UNAUTHORIZED);
    match api.delete(&path).await {
        Err(error) if error.downcast_ref().is_some_and(has_ended) => Ok(()),
        outcome => outcome,
    }
}

/// Revokes the token of the login that a new one replaces. A failure is only a warning.
async fn revoke_earlier(server: &Server, earlier: &SavedLogin) {
    if let Err(error) = revoke(server, earlier).await {
        say(format!(
            "warning: The token {} of the login before this one still works. {error}",
            earlier.name
        ));
    }
}

impl Args {
    /// The server's address from the argument, or else from the flag or the environment.
    fn given_url(&self) -> Result<Option<String>> {
        let address = self
            .address
            .as_deref()
            .map(base_of)
            .transpose()
            .ok()
            .context("That is no http or https URL. Write it as https://wheels.example.org.")?;
        Ok(address.or(self.server.given_url()?))
    }

    /// Gets a personal token, through the browser or with a password.
    async fn create_token(&self, url: &str, ca_file: Option<&Path>) -> Result<CreatedToken> {
        let connect = |credential| self.server.connect_as(url.to_owned(), credential, ca_file);
        let ways: LoginWays = connect(Credential::None)?.get("login", &()).await?;
        if self.user.is_none() && (ways.single_sign_on || self.no_browser) {
            let api = connect(Credential::None)?;
            return through_browser(&api, &ways.page, !self.no_browser).await;
        }
        let user = match &self.user {
            Some(user) => user.clone(),
            None => ask_for_user(&self.password)?,
        };
        let new = NewToken {
            name: token_name(),
            grant: None,
            expires: None,
            personal: true,
        };
        let password = self.password.read()?;
        let api = connect(Credential::Password { user, password })?;
        api.post("tokens", &new).await
    }
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let server = &args.server;
    let given = args.given_url()?;
    let path = saved_login::path()?;
    let earlier = SavedLogins::read()?.find(given.as_deref());
    let url = given
        .or(earlier.as_ref().map(|login| login.url.clone()))
        .context("Give the server's address: wheelyard login URL")?;
    ensure!(
        Url::parse(&url)?.username().is_empty(),
        "Give the address without a user in it, and use --user."
    );
    let ca_file = server
        .ca_file()
        .map(std::path::absolute)
        .transpose()?
        .or(earlier.as_ref().and_then(|login| login.ca_file.clone()));
    let CreatedToken { token, info } = args.create_token(&url, ca_file.as_deref()).await?;
    let login = SavedLogin {
        url: url.clone(),
        name: info.name.clone(),
        token,
        ca_file,
    };
    SavedLogins::save(&url, Some(login))?;
    if let Some(earlier) = earlier {
        revoke_earlier(server, &earlier).await;
    }
    say(format!(
        "Logged in to {url} as {}. The token {} is in {}.",
        info.created_by,
        info.name,
        path.display()
    ));
    if variable("WHEELYARD_TOKEN").is_some() {
        say("warning: WHEELYARD_TOKEN is set, and commands use that instead. Unset it.");
    }
    let result = json!({ "url": url, "file": path.to_string_lossy(), "token": info });
    out.result(&result, || installer_setup(&url))
}

/// The lines that tell how to hand the saved token to pip and uv.
fn installer_setup(url: &str) -> Vec<String> {
    let with_token = url.replacen("://", "://__token__:$(wheelyard whoami --token)@", 1);
    let index = format!("{with_token}/main/simple/");
    vec![
        "To hand it to pip and uv, with your channel in the place of main:".to_owned(),
        format!("  export PIP_INDEX_URL=\"{index}\""),
        format!("  export UV_DEFAULT_INDEX=\"{index}\""),
    ]
}

pub async fn logout(server: Server, out: Output) -> Result<()> {
    let Some(login) = SavedLogins::read()?.find(server.given_url()?.as_deref()) else {
        return out.done(
            &json!({ "revoked": null }),
            "You are not logged in.".to_owned(),
        );
    };
    let revoked = revoke(&server, &login).await;
    SavedLogins::save(&login.url, None)?;
    revoked.with_context(|| {
        format!(
            "The token {} is forgotten here, but works until you revoke it",
            login.name
        )
    })?;
    out.done(
        &json!({ "revoked": login.name }),
        format!("Logged out of {}.", login.url),
    )
}

pub async fn whoami(WhoamiArgs { token, server }: WhoamiArgs, out: Output) -> Result<()> {
    let api = server.connect()?;
    if token {
        let token = api
            .token()
            .await?
            .context("There is no token. Run 'wheelyard login URL'.")?;
        if out.json {
            print(&format!("{}\n", json!({ "token": token })));
        } else {
            print(&format!("{token}\n"));
        }
        return Ok(());
    }
    let me: Whoami = api.get("whoami", &()).await?;
    let url = api.public_url()?;
    out.result(&me, || {
        let mut lines = vec![format!("{} at {url}", me.actor)];
        lines.extend(me.token.iter().map(|name| format!("Token: {name}")));
        if !me.groups.is_empty() {
            lines.push(format!("Groups: {}", me.groups.join(", ")));
        }
        lines.extend(me.grants.iter().map(|grant| format!("May: {grant}")));
        lines.extend(
            me.limit
                .iter()
                .map(|limit| format!("With this token, at most: {limit}")),
        );
        lines.extend(
            me.expires_at
                .map(|end| format!("Ends: {} UTC", end.to_the_second())),
        );
        lines
    })
}
