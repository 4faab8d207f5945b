//! Where a request comes from, and the address under which its sender knows us.

use std::net::IpAddr;

use http::uri::Authority;
use http::{HeaderMap, header};

use model::access::Caller;
use store::config::Config;

use super::connection::Connection;

/// What axum's handlers know of a request's sender.
#[derive(Clone)]
pub struct Sender {
    pub caller: Caller,
    pub address: IpAddr,
    pub site: Site,
    pub connection: Connection,
    pub takes_gzip: bool,
}

/// The caller whom a handler knew by a cookie. It travels in the response, for the access log.
#[derive(Clone)]
pub struct SignedIn(pub Caller);

/// The first value of a header that proxies add to.
fn first<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers
        .get(name)?
        .to_str()
        .ok()?
        .split(',')
        .next()
        .map(str::trim)
}

fn is_proxy(config: &Config, address: IpAddr) -> bool {
    config
        .trusted_proxy
        .iter()
        .any(|network| network.contains(address))
}

/// The nearest hop that is not a proxy of ours. What lies beyond it may be made up.
pub fn address(config: &Config, connection: &Connection, headers: &HeaderMap) -> IpAddr {
    let mut address = connection.from;
    if is_proxy(config, address) {
        let lines = headers
            .get_all("x-forwarded-for")
            .iter()
            .filter_map(|line| line.to_str().ok());
        for hop in lines
            .flat_map(|line| line.split(','))
            .rev()
            .map_while(|hop| hop.trim().parse().ok())
        {
            address = hop;
            if !is_proxy(config, hop) {
                break;
            }
        }
    }
    address
}

/// The server's address as people should write it.
#[derive(Clone)]
pub struct Site {
    /// Such as `https://wheels.example.org`.
    pub origin: String,
    /// Such as `/whl`, or empty.
    pub prefix: String,
}

impl Site {
    pub fn of(config: &Config, connection: &Connection, headers: &HeaderMap) -> Self {
        if let Some(url) = &config.public_url {
            return Self {
                origin: url.origin(),
                prefix: url.prefix().to_owned(),
            };
        }
        let is_from_proxy = is_proxy(config, connection.from);
        let forwarded = |name| {
            if is_from_proxy {
                first(headers, name)
            } else {
                None
            }
        };
        let is_secure = forwarded("x-forwarded-proto").map_or(connection.is_tls, |scheme| {
            scheme.eq_ignore_ascii_case("https")
        });
        // These end up in commands that people paste.
        let is_plain = |text: &&str| {
            text.len() <= 255
                && text
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-._~:/[]".contains(c))
        };
        let host = forwarded("x-forwarded-host")
            .or(first(headers, "host"))
            .filter(is_plain)
            .filter(|host| host.parse::<Authority>().is_ok());
        let prefix = forwarded("x-forwarded-prefix")
            .filter(is_plain)
            .filter(|prefix| prefix.starts_with('/'));
        Self {
            origin: format!(
                "http{}://{}",
                if is_secure { "s" } else { "" },
                host.unwrap_or("localhost")
            ),
            prefix: prefix.unwrap_or_default().trim_end_matches('/').to_owned(),
        }
    }

    /// The origin and the prefix, with no slash at the end.
    pub fn url(&self) -> String {
        format!("{}{}", self.origin, self.prefix)
    }

    /// Whether a browser sent this request for another site's page, with whatever credentials it holds for ours.
    pub fn is_cross_site(&self, headers: &HeaderMap) -> bool {
        if let Some(relation) = first(headers, "sec-fetch-site") {
            return !matches!(relation, "same-origin" | "none");
        }
        headers.get(header::ORIGIN).is_some_and(|origin| {
            let host = origin
                .to_str()
                .ok()
                .and_then(|origin| origin.split_once("://"))
                .map(|(_, host)| host);
            *origin != *self.origin && (host.is_none() || host != first(headers, "host"))
        })
    }
}
