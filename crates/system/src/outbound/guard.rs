//! Where an upstream's links and redirects may lead, and where a hook may send.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumIter)]
pub enum Addresses {
    /// The upstream's own origin, which an admin chose.
    Anywhere,
    /// From an upstream inside the network, and for hooks: all but the addresses at which clouds hand out credentials.
    Network,
    /// From a public upstream.
    Public,
}

impl Addresses {
    pub fn allows(self, address: IpAddr) -> bool {
        let address = unwrapped(address);
        match self {
            Self::Anywhere => true,
            Self::Network => !is_link_local(address),
            Self::Public => !is_link_local(address) && !is_private(address),
        }
    }
}

/// An IPv4 address, also where it is written as IPv6.
fn unwrapped(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(six) => match six.segments() {
            [0, 0, 0, 0, 0, 0xffff, high, low]
            | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
            | [0x2002, high, low, ..] => {
                Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into()
            }
            _ => address,
        },
        IpAddr::V4(_) => address,
    }
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(four) => four.is_link_local(),
        IpAddr::V6(six) => {
            six.is_unicast_link_local() || matches!(six.segments(), [0xfd00, 0xec2, ..])
        }
    }
}

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(four) => {
            four.is_private()
                || matches!(
                    four.octets(),
                    [0 | 127 | 224.., ..]
                        | [100, 64..128, ..]
                        | [192, 0, 0, _]
                        | [198, 18 | 19, ..]
                )
        }
        // Only 2000::/3 is given out for public use.
        IpAddr::V6(six) => six.segments()[0] >> 13 != 1,
    }
}

/// The addresses of a URL's host. There are none for a name that only a proxy can resolve.
pub async fn addresses(url: &Url) -> Vec<IpAddr> {
    match url.host() {
        Some(Host::Ipv4(address)) => vec![address.into()],
        Some(Host::Ipv6(address)) => vec![address.into()],
        Some(Host::Domain(name)) => tokio::net::lookup_host((name, 0))
            .await
            .into_iter()
            .flatten()
            .map(|found| found.ip())
            .collect(),
        None => Vec::new(),
    }
}

/// Checks again at the moment of connecting, since a name can change its addresses.
impl Resolve for Addresses {
    fn resolve(&self, name: Name) -> Resolving {
        let reach = if is_proxy(name.as_str()) {
            Self::Anywhere
        } else {
            *self
        };
        Box::pin(async move {
            let found: Vec<SocketAddr> =
                tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if !found.iter().all(|address| reach.allows(address.ip())) {
                return Err("it leads to a private address".into());
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

fn is_proxy(host: &str) -> bool {
    let names = ["http_proxy", "https_proxy", "all_proxy"]
        .into_iter()
        .flat_map(|name| [name.to_owned(), name.to_uppercase()]);
    names
        .filter_map(|name| std::env::var(name).ok())
        .any(|proxy| {
            let address = proxy
                .split_once("://")
                .map_or(proxy.as_str(), |(_, address)| address);
            Url::parse(&format!("http://{address}")).is_ok_and(|url| url.host_str() == Some(host))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_sorted_by_who_may_reach_them() {
        let check = |addresses: &str, network: bool, public: bool| {
            for address in addresses.split(' ').map(|text| text.parse().unwrap()) {
                assert_eq!(
                    (
                        Addresses::Network.allows(address),
                        Addresses::Public.allows(address)
                    ),
                    (network, public),
                    "{address}"
                );
            }
        };
        check(
            "203.0.113.9 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:203.0.113.9",
            true,
            true,
        );
        check(
            "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 ::1 :: fc00::1",
            true,
            false,
        );
        check(
            "::ffff:10.0.0.1 64:ff9b::7f00:1 2002:c0a8:101::",
            true,
            false,
        );
        check("169.254.1.1 ::ffff:169.254.1.1 fe80::1", false, false);
    }
}
