//! `sendfile` under hyper, which only knows buffers.
//!
//! Once hyper has flushed all it holds, a body hands over a stretch of a file and gives hyper as many placeholder
//! bytes. Until the stretch is sent, the socket writes nothing that hyper offers: it sends from the file if it is
//! offered the placeholder, and fails the connection if it is offered anything else, such as a copy of it.

use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::net::TcpStream;

use super::socket::poll_write;

pub const STRETCH_BYTES: u64 = 1 << 20;

/// Never read or written, so it takes no memory.
static PLACEHOLDER: LazyLock<&[u8]> = LazyLock::new(|| vec![0; STRETCH_BYTES as usize].leak());

#[derive(Default)]
enum State {
    #[default]
    Idle,
    AwaitingFlush(Waker),
    Flushed,
    Sending(Arc<File>, Range<u64>),
    /// A stretch is sent, and hyper has yet to say that it holds nothing.
    Sent,
}

/// Shared by one connection's socket and its bodies.
#[derive(Default)]
pub struct Handover(Mutex<State>);

fn is_placeholder(bytes: &[u8]) -> bool {
    !bytes.is_empty() && PLACEHOLDER.as_ptr_range().contains(&bytes.as_ptr())
}

impl Handover {
    /// Gives the placeholder for `stretch`, once hyper holds nothing else.
    pub fn poll_send(&self, cx: &Context<'_>, file: &Arc<File>, stretch: Range<u64>) -> Poll<Bytes> {
        let mut state = self.0.lock();
        match &*state {
            State::Flushed => {
                let placeholder = Bytes::from_static(&PLACEHOLDER[..(stretch.end - stretch.start) as usize]);
                *state = State::Sending(file.clone(), stretch);
                return Poll::Ready(placeholder);
            }
            // The stretch before is still on its way, and hyper asks again as it writes that.
            State::Sending(..) => {}
            State::Idle | State::Sent | State::AwaitingFlush(_) => *state = State::AwaitingFlush(cx.waker().clone()),
        }
        Poll::Pending
    }

    pub fn flushed(&self) {
        let mut state = self.0.lock();
        match std::mem::take(&mut *state) {
            State::AwaitingFlush(waker) => {
                *state = State::Flushed;
                waker.wake();
            }
            State::Sent => {}
            other => *state = other,
        }
    }

    /// None if `slices` are ordinary bytes, for the socket to write.
    pub fn intercept(
        &self,
        cx: &mut Context<'_>,
        socket: &TcpStream,
        slices: &[IoSlice<'_>],
    ) -> Option<Poll<io::Result<usize>>> {
        let out_of_step = || Poll::Ready(Err(io::Error::other("sendfile is out of step with hyper")));
        let mut state = self.0.lock();
        let (file, stretch) = match &mut *state {
            State::Sending(file, stretch) => (file, stretch),
            _ if slices.iter().any(|slice| is_placeholder(slice)) => return Some(out_of_step()),
            State::AwaitingFlush(_) => return Some(poll_write(cx, socket, || system::send_head(socket, slices))),
            _ => return None,
        };
        let offered = slices.iter().find(|slice| !slice.is_empty());
        if !offered.is_some_and(|slice| is_placeholder(slice) && slice.len() as u64 == stretch.end - stretch.start) {
            return Some(out_of_step());
        }
        let sent = poll_write(cx, socket, || match system::send(socket, file, stretch)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            sent => Ok(sent),
        });
        if stretch.is_empty() {
            *state = State::Sent;
            // The body may have been turned away while this stretch was on its way.
            cx.waker().wake_by_ref();
        }
        Some(sent)
    }
}

pub use system::{is_in_memory, load};

#[cfg(target_os = "linux")]
mod system {
    use std::os::fd::AsFd;

    use super::*;

    const PROBE_EVERY: usize = 256 << 10;

    pub fn send(to: impl AsFd, file: &File, stretch: &mut Range<u64>) -> io::Result<usize> {
        let length = (stretch.end - stretch.start) as usize;
        Ok(rustix::fs::sendfile(to, file, Some(&mut stretch.start), length)?)
    }

    /// What comes before a stretch waits for it, to share its first packet.
    pub fn send_head(socket: &TcpStream, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        Ok(rustix::net::sendmsg(socket, slices, &mut Default::default(), rustix::net::SendFlags::MORE)?)
    }

    /// Brings bytes into the page cache without copying them. Blocks the thread.
    pub fn load(file: &File, mut range: Range<u64>) -> io::Result<()> {
        let nowhere = File::options().write(true).open("/dev/null")?;
        while !range.is_empty() {
            if send(&nowhere, file, &mut range)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }

    /// `sendfile` would stall the thread on bytes that must come from disk. Pages come and go in runs, so a few tell.
    pub fn is_in_memory(file: &File, stretch: &Range<u64>) -> bool {
        let flags = rustix::io::ReadWriteFlags::NOWAIT;
        let mut probes = stretch.clone().step_by(PROBE_EVERY).chain([stretch.end - 1]);
        probes.all(|at| rustix::io::preadv2(file, &mut [io::IoSliceMut::new(&mut [0])], at, flags) == Ok(1))
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::*;

    pub fn send(_: &TcpStream, _: &File, _: &mut Range<u64>) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn send_head(socket: &TcpStream, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        socket.try_write_vectored(slices)
    }

    pub fn load(_: &File, _: Range<u64>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn is_in_memory(_: &File, _: &Range<u64>) -> bool {
        false
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Write;
    use std::time::Duration;

    use http_body_util::Full;
    use hyper_util::rt::TokioIo;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::super::file_body::FileBody;
    use super::super::socket::Socket;
    use super::*;
    use crate::metrics::Metrics;

    const SIZE: usize = 3 * STRETCH_BYTES as usize + 17;

    /// The body that a client gets when hyper serves what `body` makes. The placeholder is zeros, and the file has none.
    async fn received(hyper_copies: bool, body: impl Fn(Arc<File>, Arc<Handover>) -> axum::body::Body) -> Vec<u8> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![b'x'; SIZE]).unwrap();
        let (file, handover) = (Arc::new(file), Arc::new(Handover::default()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let stream = listener.accept().await.unwrap().0;
        let socket = Socket::new(stream, Some(handover.clone()), Arc::new(Metrics::new()), Duration::from_secs(60));
        let service = hyper::service::service_fn(|_| async {
            io::Result::Ok(http::Response::new(body(file.clone(), handover.clone())))
        });
        let serve = hyper::server::conn::http1::Builder::new()
            .writev(!hyper_copies)
            .serve_connection(TokioIo::new(socket), service);
        client.write_all(b"GET / HTTP/1.1\r\nconnection: close\r\n\r\n").await.unwrap();
        let mut response = Vec::new();
        let _ = tokio::join!(serve, client.read_to_end(&mut response));
        let start = response.windows(4).position(|bytes| bytes == b"\r\n\r\n").map_or(0, |at| at + 4);
        response.split_off(start)
    }

    fn whole(file: Arc<File>, handover: Arc<Handover>) -> axum::body::Body {
        axum::body::Body::new(FileBody::new(file, 0..SIZE as u64, Some(handover)).assuming_memory())
    }

    #[tokio::test]
    async fn a_file_arrives_in_place_of_the_placeholder() {
        assert!(received(false, whole).await == vec![b'x'; SIZE]);
    }

    #[tokio::test]
    async fn a_file_that_is_not_in_memory_arrives_too() {
        let cold = |file: Arc<File>, handover| {
            file.sync_all().unwrap();
            rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
            axum::body::Body::new(FileBody::new(file, 5..SIZE as u64, Some(handover)))
        };
        assert!(received(false, cold).await == vec![b'x'; SIZE - 5]);
    }

    #[tokio::test]
    async fn a_copy_of_the_placeholder_ends_the_connection() {
        assert_eq!(received(true, whole).await.len(), 0);
    }

    #[tokio::test]
    async fn a_placeholder_without_a_file_ends_the_connection() {
        let stray = |_, _| axum::body::Body::new(Full::new(Bytes::from_static(&PLACEHOLDER[..100])));
        assert_eq!(received(false, stray).await.len(), 0);
    }

    #[tokio::test]
    async fn a_file_that_is_too_short_is_not_padded() {
        let longer = |file, handover| {
            axum::body::Body::new(FileBody::new(file, 0..SIZE as u64 + 9, Some(handover)).assuming_memory())
        };
        assert!(received(false, longer).await == vec![b'x'; SIZE]);
    }
}
