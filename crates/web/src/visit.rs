//! One request for a page: who asks, and what every page needs.

use std::time::Duration;

use askama::Template;
use axum::body::Body;
use axum::extract::{FromRequestParts, Request};
use axum::middleware::Next;
use axum::response::{AppendHeaders, Html, IntoResponse, Redirect};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use cookie::{Cookie, SameSite};
use http::request::Parts;
use http::{HeaderMap, header};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::form_urlencoded;

use model::access::{Caller, Role};
use model::api::Activity;
use model::refusal::{Cause, Refusal, Result};
use model::time::{DAY, Moment};
use services::app::App;
use services::index::Reading;
use wheel::packaging::text::{count, human_bytes};

use super::advice::advise;
use serving::answer::answer_in_background;
use serving::inbound::Inbound;
use serving::peer::{Sender, SignedIn};
use serving::{Response, SharedApp, error};

const MAX_FORM_BYTES: u64 = 64 << 10;
/// The session cookie's value after signing out. It also overrides a password that the browser sends of itself.
pub const SIGNED_OUT: &str = "out";
const CHOICE_LASTS: Duration = Duration::from_secs(365 * DAY.as_secs());
const NEWS_LASTS: Duration = Duration::from_secs(60);
/// The limit on the news as JSON. In base64 it must fit a cookie, and browsers drop one of over 4 KiB.
const LONGEST_NEWS: usize = 2900;
const LONGEST_UNDO: usize = 2000;

#[derive(Clone)]
pub struct Visit {
    pub app: SharedApp,
    pub sender: Sender,
    pub caller: Caller,
    pub session: Option<String>,
    /// The server's root, relative to this page.
    pub root: String,
    /// This page, relative to the root.
    pub here: String,
    pub query: Fields,
    /// What the request before this one did.
    pub news: Option<News>,
    /// The picker's choices on an earlier visit.
    pub last_choice: Fields,
}

/// What the next page says was done. It travels in a cookie, so that no link can put words on our pages.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct News {
    pub text: String,
    /// A page, relative to the root.
    pub undo: Option<String>,
    pub is_problem: bool,
}

impl News {
    pub fn of(text: String) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }

    fn as_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn fits_a_cookie(&self) -> bool {
        self.as_json().len() <= LONGEST_NEWS
    }
}

/// The fields of a query or a form.
#[derive(Clone, Default)]
pub struct Fields(pub Vec<(String, String)>);

impl Fields {
    fn parse(text: &[u8]) -> Self {
        Self(form_urlencoded::parse(text).into_owned().collect())
    }

    /// A field's first value, which is empty if there is no such field.
    pub fn get(&self, name: &str) -> &str {
        self.0
            .iter()
            .find(|(key, _)| key == name)
            .map_or("", |(_, value)| value)
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(move |(key, _)| key == name)
            .map(|(_, value)| value.as_str())
    }

    /// A field's trimmed value, unless that is empty.
    pub fn given(&self, name: &str) -> Option<&str> {
        Some(self.get(name).trim()).filter(|value| !value.is_empty())
    }
}

pub fn query_of<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let filled = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    format!(
        "?{}",
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(filled)
            .finish()
    )
}

#[derive(Template)]
#[template(path = "refusal.html")]
struct RefusalPage<'a> {
    visit: &'a Visit,
    title: &'a str,
    message: &'a str,
}

impl FromRequestParts<SharedApp> for Visit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &SharedApp) -> Result<Self, Response> {
        if let Some(visit) = parts.extensions.remove::<Self>() {
            return Ok(visit);
        }
        let sender = parts
            .extensions
            .get::<Sender>()
            .cloned()
            .ok_or_else(|| error::plain(&Refusal::internal("no sender")))?;
        let depth = parts.uri.path().matches('/').count().saturating_sub(1);
        let decoded = |kind: &str| {
            let value = cookie(&parts.headers, &format!("{}_{kind}", cookie_name(app)))?;
            URL_SAFE_NO_PAD.decode(value).ok()
        };
        let mut visit = Self {
            app: app.clone(),
            caller: sender.caller.clone(),
            sender,
            session: cookie(&parts.headers, &cookie_name(app))
                .filter(|secret| secret != SIGNED_OUT),
            news: decoded("news").and_then(|json| serde_json::from_slice(&json).ok()),
            last_choice: Fields::parse(&decoded("choice").unwrap_or_default()),
            root: if depth == 0 {
                "./".to_owned()
            } else {
                "../".repeat(depth)
            },
            here: parts.uri.to_string().trim_start_matches('/').to_owned(),
            query: Fields::parse(parts.uri.query().unwrap_or_default().as_bytes()),
        };
        app.need_database()
            .map_err(|refusal| visit.refuse(&refusal))?;
        visit.caller = visitor(app, &parts.headers, &visit.caller)
            .await
            .map_err(|refusal| visit.refuse(&refusal))?;
        Ok(visit)
    }
}

/// Makes the pages that only show something in the background, each when its visitor's turn has come.
pub async fn show_in_background(visit: Visit, mut request: Request, next: Next) -> Response {
    request.extensions_mut().insert(visit.clone());
    let sender = Sender {
        caller: visit.caller.clone(),
        ..visit.sender.clone()
    };
    let mut response = if request.method().is_safe() {
        let lane = &visit.app.budget.reports;
        let page = answer_in_background(&visit.app, lane, sender, next.run(request));
        visit.answer(page).await
    } else {
        next.run(request).await
    };
    if visit.news.is_some() && !response.status().is_redirection() {
        response = visit.remember("news", "", Duration::ZERO, response);
    }
    response.extensions_mut().insert(SignedIn(visit.caller));
    response
}

/// Who a browser is signed in as. One that once answered a Basic challenge sends that for ever, so the cookie comes first.
pub async fn visitor(app: &App, headers: &HeaderMap, by_header: &Caller) -> Result<Caller> {
    Ok(match cookie(headers, &cookie_name(app)).as_deref() {
        None => by_header.clone(),
        Some(SIGNED_OUT) => Caller::default(),
        Some(secret) => Caller(app.auth.resume(secret).await?.0.or(by_header.0.clone())),
    })
}

pub fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    // Other programs on the host may have set cookies that are not UTF-8.
    let lines = headers
        .get_all(header::COOKIE)
        .iter()
        .map(|line| String::from_utf8_lossy(line.as_bytes()));
    lines
        .flat_map(Cookie::split_parse)
        .flatten()
        .find(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().to_owned())
}

/// The session cookie's name. Browsers share cookies between the ports of a host, so each server has its own.
pub fn cookie_name(app: &App) -> String {
    format!(
        "wheelyard_{}",
        app.store.instance.get(..8).unwrap_or_default()
    )
}

impl Visit {
    pub fn segment(&self, at: usize) -> String {
        percent_decode_str(self.here.split(['/', '?']).nth(at).unwrap_or_default())
            .decode_utf8_lossy()
            .into_owned()
    }

    /// The channel that the page is of, which may be at a past moment.
    pub async fn open(&self) -> Result<Reading> {
        match self.segment(1) {
            home if home.contains('@') => self.app.index.open(home.parse()?, &self.caller).await,
            name => self.app.index.open_channel(&name, &self.caller).await,
        }
    }

    /// Adds a cookie to the response. An empty value removes the cookie.
    pub fn with_cookie(
        &self,
        name: &str,
        value: &str,
        length: Duration,
        response: Response,
    ) -> Response {
        let max_age = if value.is_empty() {
            Duration::ZERO
        } else {
            length
        };
        let cookie = Cookie::build((name, value))
            .path("/")
            .max_age(max_age.try_into().unwrap_or_default())
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(self.sender.site.origin.starts_with("https:"));
        (
            AppendHeaders([(header::SET_COOKIE, cookie.to_string())]),
            response,
        )
            .into_response()
    }

    pub fn remember(
        &self,
        kind: &str,
        text: &str,
        length: Duration,
        response: Response,
    ) -> Response {
        self.with_cookie(
            &format!("{}_{kind}", cookie_name(&self.app)),
            &URL_SAFE_NO_PAD.encode(text),
            length,
            response,
        )
    }

    /// Has this browser remember a choice of build, on other projects too.
    pub fn remember_choice<'a>(
        &self,
        choice: impl IntoIterator<Item = (&'a str, &'a str)>,
        page: Response,
    ) -> Response {
        self.remember("choice", &query_of(choice)[1..], CHOICE_LASTS, page)
    }

    /// Goes to a page, which will say what was done.
    pub fn tell(&self, page: &str, mut news: News) -> Response {
        news.undo.take_if(|link| link.len() > LONGEST_UNDO);
        let mut kept = news.text.clone();
        while !news.fits_a_cookie() {
            kept.truncate(kept.floor_char_boundary(kept.len() * 9 / 10));
            news.text = format!("{kept} … (The rest is too long to show.)");
        }
        self.remember("news", &news.as_json(), NEWS_LASTS, self.go_to(page))
    }

    pub async fn form(&self, body: Body) -> Result<Fields> {
        let body = Inbound::from_anyone(body, &self.app);
        let text = body.read_all(MAX_FORM_BYTES, "Send less.").await?;
        Ok(Fields::parse(&text))
    }

    pub async fn answer(&self, page: impl Future<Output = Result<Response>>) -> Response {
        page.await.unwrap_or_else(|refusal| self.refuse(&refusal))
    }

    pub fn refuse(&self, refusal: &Refusal) -> Response {
        if refusal.cause == Cause::Unauthenticated {
            return Redirect::to(&self.sign_in_link()).into_response();
        }
        let status = error::status(refusal);
        let page = RefusalPage {
            visit: self,
            title: status.canonical_reason().unwrap_or_default(),
            message: &refusal.worded(advise),
        };
        match render(&page) {
            Ok(page) => (status, error::retry_after(refusal), page).into_response(),
            Err(failure) => error::plain(&failure),
        }
    }

    /// The link to `page` if that is one of our own pages, and else to the home page.
    pub fn own_link(&self, page: &str) -> String {
        let path = page.split('?').next().unwrap_or_default();
        let stays_below = !path.to_ascii_lowercase().replace("%2e", ".").contains("..");
        let is_ours = page.starts_with("ui/")
            && stays_below
            && page.bytes().all(|byte| byte.is_ascii_graphic());
        format!("{}{}", self.root, if is_ours { page } else { "ui/" })
    }

    pub fn go_to(&self, page: &str) -> Response {
        Redirect::to(&self.own_link(page)).into_response()
    }

    pub fn sign_in_link(&self) -> String {
        let next = if self.here.starts_with("ui/+sign-") || !self.here.starts_with("ui/") {
            ""
        } else {
            &self.here
        };
        format!("{}ui/+sign-in{}", self.root, query_of([("next", next)]))
    }

    /// The link to the page that asks before it acts, and then comes back here.
    pub fn confirm_link(&self, action: &str, channel: &str, select: &str) -> String {
        let back = if self.here.len() < LONGEST_UNDO {
            self.here.as_str()
        } else {
            ""
        };
        let query = query_of([
            ("action", action),
            ("channel", channel),
            ("select", select),
            ("back", back),
        ]);
        format!("{}ui/+confirm{query}", self.root)
    }

    pub fn has_channel(&self, name: &str) -> bool {
        self.app.index.all_channels().get(name).is_some()
    }

    /// The link to the release that an action was about, if it was about one and its channel is still there.
    pub fn release_link(&self, action: &Activity) -> Option<String> {
        let channel = action
            .channel
            .as_deref()
            .filter(|name| self.has_channel(name))?;
        let project = action.project.as_ref()?;
        let query = query_of([("version", action.version.as_deref()?)]);
        Some(format!("{}ui/{channel}/{project}/{query}", self.root))
    }

    /// The link to the page that undoes an action, if it may have an undo and the visitor may use that.
    pub fn undo_link(&self, action: &Activity) -> Option<String> {
        let channel = action
            .channel
            .as_deref()
            .filter(|name| self.has_channel(name))?;
        let is_offered = action.has_undo && self.caller.has(Role::Maintain, channel);
        is_offered.then(|| self.confirm_link("undo", "", &action.group.to_string()))
    }

    /// The link to the list of those who have downloaded a release.
    pub fn who_has(&self, project: &str, version: &str) -> String {
        let release = format!("{project}=={version}");
        let query = query_of([("project", release.as_str()), ("by", "user")]);
        format!("{}ui/+usage{query}#downloads", self.root)
    }

    /// Whether this is the page that is being shown, for `aria-current`.
    pub fn is_at(&self, page: &str) -> bool {
        self.here
            .split('?')
            .next()
            .is_some_and(|path| path.replace("%2B", "+").ends_with(page))
    }

    pub fn is_signed_in(&self) -> bool {
        self.caller.0.is_some()
    }

    pub fn has_tokens(&self) -> bool {
        self.is_admin()
            || self
                .caller
                .identity()
                .is_ok_and(|identity| identity.user().is_some())
    }

    /// Whether the visitor, who must be an admin, has rights through this group.
    pub async fn is_in_group(&self, group: &str) -> Result<bool> {
        let Some(name) = self.caller.identity()?.user() else {
            return Ok(false);
        };
        let users = self.app.auth.users(&self.caller).await?;
        let me = users.iter().find(|user| user.name == name);
        Ok(me.is_some_and(|me| me.groups.iter().any(|own| own == group)))
    }

    pub fn is_publisher(&self) -> bool {
        self.caller.need_role(Role::Publish).is_ok()
    }

    pub fn is_admin(&self) -> bool {
        self.caller.need_role(Role::Admin).is_ok()
    }

    pub fn is_maintainer(&self) -> bool {
        self.caller.need_role(Role::Maintain).is_ok()
    }

    pub fn may_configure(&self, channel: &str) -> bool {
        self.caller.need_to_configure(channel).is_ok()
    }

    pub fn size(&self, bytes: &u64) -> String {
        human_bytes(*bytes)
    }

    pub fn age(&self, moment: &Moment) -> String {
        let minutes = self.app.clock.now().since(*moment).as_secs() as usize / 60;
        let units = [
            (365 * 24 * 60, "year"),
            (30 * 24 * 60, "month"),
            (24 * 60, "day"),
            (60, "hour"),
            (1, "minute"),
        ];
        let largest = units.into_iter().find(|(length, _)| minutes >= *length);
        largest.map_or("just now".to_owned(), |(length, unit)| {
            format!("{} ago", count(minutes / length, unit))
        })
    }
}

pub fn render(page: &impl Template) -> Result<Response> {
    Ok(Html(page.render().map_err(Refusal::internal)?).into_response())
}
