//! A client's socket: counts its bytes, keeps hyper's buffers within the budget, and gives up on a client that stops
//! reading.

use std::io;
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

use services::metrics::Metrics;
use store::budget::{Share, Taken};

use super::connection::Connection;
use super::sendfile::{is_placeholder, poll_write};
use super::stage::Stage;

/// The size of a read that does not grow hyper's buffer, which begins at 8 KiB and doubles whenever a read fills it.
const SMALL_READ_BYTES: usize = 7 << 10;
/// The most unfinished headers without a large buffer. TLS passes nothing on until it has a record of up to 16 KiB.
const SMALL_BACKLOG_BYTES: usize = 12 << 10;
const SMALL_TLS_BACKLOG_BYTES: usize = 40 << 10;
/// A handshake, and the first record after it.
const SMALL_HANDSHAKE_BYTES: usize = 28 << 10;
/// A request that has sent this much is an upload, which goes faster with a large buffer.
const STREAMING_FROM_BYTES: usize = 64 << 10;
/// hyper's buffer at its largest, and the copy that a form's parser makes.
const LARGE_BUFFER_BYTES: u64 = 1 << 20;
/// What a connection may hold unsent without being counted.
const SMALL_UNSENT_BYTES: usize = 20 << 10;
/// The largest response that is sent from memory: a small file with its headers.
const LARGEST_BODY_IN_MEMORY: usize = 130 << 10;
/// How long a client may stall when the budget has no room for its unsent bytes.
const PATIENCE_WITHOUT_ROOM: Duration = Duration::from_secs(2);

pub struct Socket {
    stream: TcpStream,
    connection: Connection,
    metrics: Arc<Metrics>,
    buffers: Share,
    /// The memory for hyper's grown buffer. hyper never shrinks it, so this is held for as long as the connection lasts.
    large_buffer: Option<Taken>,
    read_since_last_write: usize,
    patience: Duration,
    stalled: Option<(Pin<Box<Sleep>>, Option<Taken>)>,
}

impl Socket {
    pub fn new(
        stream: TcpStream,
        connection: Connection,
        metrics: Arc<Metrics>,
        buffers: Share,
        patience: Duration,
    ) -> Self {
        Self {
            stream,
            connection,
            metrics,
            buffers,
            large_buffer: None,
            read_since_last_write: 0,
            patience,
            stalled: None,
        }
    }

    /// How much the next read may take in. It fails if large headers need a buffer that cannot be had.
    fn room_to_read(&mut self) -> io::Result<usize> {
        let is_tls = self.connection.is_tls;
        let most = match self.connection.stage.get() {
            Stage::Handshaking => SMALL_HANDSHAKE_BYTES,
            _ if is_tls => SMALL_TLS_BACKLOG_BYTES,
            _ => SMALL_BACKLOG_BYTES,
        };
        let needs_more = self.connection.backlog.bytes() > most;
        let wants_more = !is_tls && self.read_since_last_write > STREAMING_FROM_BYTES;
        if self.large_buffer.is_none() && (needs_more || wants_more) {
            self.large_buffer = self.buffers.take_now(LARGE_BUFFER_BYTES);
        }
        match self.large_buffer {
            Some(_) => Ok(usize::MAX),
            None if needs_more => Err(io::ErrorKind::OutOfMemory.into()),
            None => Ok(SMALL_READ_BYTES),
        }
    }

    /// Starts the wait for a client that takes no more of `unsent`.
    fn stall(&self, unsent: &[IoSlice<'_>]) -> (Pin<Box<Sleep>>, Option<Taken>) {
        let bytes: usize = unsent
            .iter()
            .filter(|slice| !is_placeholder(slice))
            .map(|slice| slice.len())
            .sum();
        // Bodies count their own larger chunks.
        let is_uncounted = (SMALL_UNSENT_BYTES..=LARGEST_BODY_IN_MEMORY).contains(&bytes);
        let mut room = None;
        let mut patience = self.patience;
        if is_uncounted {
            room = self.buffers.take_now(bytes as u64);
            if room.is_none() {
                patience = patience.min(PATIENCE_WITHOUT_ROOM);
            }
        }
        (Box::pin(tokio::time::sleep(patience)), room)
    }
}

/// Writes with `sendmsg`, which skips the file layer that `writev` goes through.
fn send(socket: &TcpStream, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    Ok(rustix::net::sendmsg(
        socket,
        slices,
        &mut Default::default(),
        rustix::net::SendFlags::empty(),
    )?)
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let room = self.room_to_read()?;
        if room >= buffer.remaining() {
            ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        } else {
            let mut part = [MaybeUninit::uninit(); SMALL_READ_BYTES];
            let mut part = ReadBuf::uninit(&mut part);
            ready!(Pin::new(&mut self.stream).poll_read(cx, &mut part))?;
            buffer.put_slice(part.filled());
        }
        let read = buffer.filled().len() - before;
        self.read_since_last_write += read;
        self.connection.backlog.add(read);
        self.metrics.received_bytes.inc_by(read as u64);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        let from_file = this
            .connection
            .handover
            .as_ref()
            .and_then(|handover| handover.intercept(cx, &this.stream, slices));
        let Poll::Ready(written) = from_file
            .unwrap_or_else(|| poll_write(cx, &this.stream, || send(&this.stream, slices)))?
        else {
            let stalled = this.stalled.take().unwrap_or_else(|| this.stall(slices));
            ready!(this.stalled.insert(stalled).0.as_mut().poll(cx));
            // Without this, the kernel would go on holding what the client never took.
            let _ = rustix::net::sockopt::set_socket_linger(&this.stream, Some(Duration::ZERO));
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        };
        this.stalled = None;
        this.read_since_last_write = 0;
        this.metrics.sent_bytes.inc_by(written as u64);
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.connection
            .handover
            .iter()
            .for_each(|handover| handover.flushed());
        self.connection.stage.flushed();
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs::File;
    use std::io::Write;

    use bytes::Bytes;
    use http_body_util::Full;
    use hyper_util::rt::TokioIo;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::super::file_body::FileBody;
    use super::super::sendfile::Handover;
    use super::super::sendfile::PLACEHOLDER;
    use super::super::sendfile::STRETCH_BYTES;
    use super::*;

    const SIZE: usize = 3 * STRETCH_BYTES as usize + 17;

    fn buffers() -> Share {
        Share::new(16 << 20, "tests")
    }

    /// The body that a client gets when hyper serves what `body` makes. The placeholder is zeros, and the file has none.
    async fn received(
        hyper_copies: bool,
        body: impl Fn(Arc<File>, Arc<Handover>) -> axum::body::Body,
    ) -> Vec<u8> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![b'x'; SIZE]).unwrap();
        let file = Arc::new(file);
        let handover = Arc::new(Handover::default());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap())
            .await
            .unwrap();
        let stream = listener.accept().await.unwrap().0;
        let from = stream.peer_addr().unwrap().ip();
        let connection = Connection {
            from,
            is_tls: false,
            handover: Some(handover.clone()),
            backlog: Default::default(),
            stage: Default::default(),
        };
        let socket = Socket::new(
            stream,
            connection,
            Arc::new(Metrics::register()),
            buffers(),
            Duration::from_secs(60),
        );
        let service = hyper::service::service_fn(|_| async {
            io::Result::Ok(http::Response::new(body(file.clone(), handover.clone())))
        });
        let serve = hyper::server::conn::http1::Builder::new()
            .writev(!hyper_copies)
            .serve_connection(TokioIo::new(socket), service);
        client
            .write_all(b"GET / HTTP/1.1\r\nconnection: close\r\n\r\n")
            .await
            .unwrap();
        let mut response = Vec::new();
        let _ = tokio::join!(serve, client.read_to_end(&mut response));
        let start = response
            .windows(4)
            .position(|bytes| bytes == b"\r\n\r\n")
            .map_or(0, |at| at + 4);
        response.split_off(start)
    }

    fn whole(file: Arc<File>, handover: Arc<Handover>) -> axum::body::Body {
        axum::body::Body::new(
            FileBody::new(file, 0..SIZE as u64, Some(handover), buffers()).assuming_memory(),
        )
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
            axum::body::Body::new(FileBody::new(
                file,
                5..SIZE as u64,
                Some(handover),
                buffers(),
            ))
        };
        assert!(received(false, cold).await == vec![b'x'; SIZE - 5]);
    }

    #[tokio::test]
    async fn a_copy_of_the_placeholder_ends_the_connection() {
        assert_eq!(received(true, whole).await.len(), 0);
    }

    #[tokio::test]
    async fn a_placeholder_without_a_file_ends_the_connection() {
        let stray =
            |_, _| axum::body::Body::new(Full::new(Bytes::from_static(&PLACEHOLDER[..100])));
        assert_eq!(received(false, stray).await.len(), 0);
    }

    #[tokio::test]
    async fn a_file_that_is_too_short_is_not_padded() {
        let longer = |file, handover| {
            axum::body::Body::new(
                FileBody::new(file, 0..SIZE as u64 + 9, Some(handover), buffers())
                    .assuming_memory(),
            )
        };
        assert!(received(false, longer).await == vec![b'x'; SIZE]);
    }
}
