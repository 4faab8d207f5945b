//! The files in the data folder by which the commands find a server that runs on this machine.

use std::fs::{File, TryLockError};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;

use wheel::packaging::text::read_saved;

use crate::files::write_durably;

pub const DEFAULT_DATA: &str = "./wheelyard-data";
pub const ADMIN_TOKEN_FILE: &str = "admin.token";
/// A running server holds a lock on it.
pub const LOCK_FILE: &str = "lock";
const URL_FILE: &str = "server.url";

/// Records the URL at which this machine reaches the server, and gives it.
pub fn announce(data: &Path, mut address: SocketAddr, is_tls: bool) -> std::io::Result<String> {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let url = format!("http{}://{address}", if is_tls { "s" } else { "" });
    let path = data.join(URL_FILE);
    let line = format!("{url}\n");
    if std::fs::read_to_string(&path).ok().as_ref() != Some(&line) {
        write_durably(&path, line.as_bytes())?;
    }
    Ok(url)
}

/// The URL of the server that holds the folder now, if one does. After it has stopped, anything may be listening on its port.
pub fn url(data: &Path) -> Option<String> {
    let is_running = matches!(
        File::open(data.join(LOCK_FILE)).ok()?.try_lock_shared(),
        Err(TryLockError::WouldBlock)
    );
    if !is_running {
        return None;
    }
    let text = read_saved(&data.join(URL_FILE)).ok()?;
    Some(text.trim().to_owned())
}

pub fn admin_token(data: &Path) -> Option<String> {
    let text = read_saved(&data.join(ADMIN_TOKEN_FILE)).ok()?;
    Some(text.trim().to_owned())
}
