//! What the faces know of the connection that a request came on.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::sendfile::Handover;
use super::stage::CurrentStage;

#[derive(Clone)]
pub struct Connection {
    pub from: IpAddr,
    pub is_tls: bool,
    /// How a body hands a file to the socket for `sendfile`. None under TLS, where the kernel cannot send it for us.
    pub handover: Option<Arc<Handover>>,
    pub backlog: Backlog,
    pub stage: CurrentStage,
}

/// The bytes that were read from a socket and have reached no handler yet, such as those of unfinished headers.
#[derive(Clone, Default)]
pub struct Backlog(Arc<AtomicUsize>);

impl Backlog {
    pub fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn add(&self, bytes: usize) {
        self.0.fetch_add(bytes, Relaxed);
    }

    pub fn clear(&self) {
        self.0.store(0, Relaxed);
    }
}
