//! The kinds of value that settings take.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use url::Url;

use model::size::Size;
use model::time::Period;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Downloads {
    /// Through the server
    Proxy,
    /// By a redirect to a presigned URL
    Redirect,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    Ok(text.parse::<Size>()?.0)
}

pub fn parse_size_or_zero(text: &str) -> Result<u64, String> {
    let number = text
        .trim()
        .trim_end_matches(|c: char| c.is_ascii_alphabetic());
    if number.trim() == "0" {
        Ok(0)
    } else {
        parse_size(text)
    }
}

pub fn parse_work_memory(text: &str) -> Result<u64, String> {
    let bytes = parse_size(text)?;
    if bytes < 16 << 20 {
        return Err("write a size of 16MiB or more".to_owned());
    }
    Ok(bytes)
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    Ok(text.parse::<Period>()?.0)
}

pub fn parse_wait(text: &str) -> Result<Duration, String> {
    let time = parse_duration(text)?;
    if time.is_zero() {
        return Err("write a time above zero".to_owned());
    }
    Ok(time)
}

pub fn parse_switch(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" | "" => Ok(false),
        _ => Err("write true or false".to_owned()),
    }
}

pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let first = text
        .trim()
        .to_socket_addrs()
        .ok()
        .and_then(|addresses| addresses.min());
    first.ok_or_else(|| {
        "write an address and a port, such as 127.0.0.1:8080, 0.0.0.0:8080 or [::]:8080".to_owned()
    })
}

/// An http or https URL, kept without its last slash.
#[derive(Clone)]
pub struct PublicUrl(Url);

impl PublicUrl {
    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }

    /// Such as `/whl`, or empty.
    pub fn prefix(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    pub fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }
}

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.query().or(url.fragment()).is_none()
        };
        Url::parse(text.trim())
            .ok()
            .filter(is_plain)
            .map(Self)
            .ok_or("write a URL such as https://wheels.example.org/whl")
    }
}

#[derive(Clone)]
pub struct Watch {
    pub folder: PathBuf,
    pub channel: String,
}

impl FromStr for Watch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (folder, channel) = text
            .rsplit_once('=')
            .filter(|(_, channel)| !channel.contains('/'))
            .unwrap_or((text, "main"));
        if folder.is_empty() || channel.is_empty() {
            return Err("write a folder, or FOLDER=CHANNEL");
        }
        Ok(Self {
            folder: folder.into(),
            channel: channel.to_ascii_lowercase(),
        })
    }
}

/// An address, or a range of them such as `10.0.0.0/8`.
#[derive(Clone)]
pub struct Network(ipnet::IpNet);

impl Network {
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&address.to_canonical())
    }
}

impl FromStr for Network {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let network = text
            .parse()
            .ok()
            .or_else(|| text.parse::<IpAddr>().ok().map(Into::into));
        network
            .map(Self)
            .ok_or("write an IP address, or a range such as 10.0.0.0/8")
    }
}
