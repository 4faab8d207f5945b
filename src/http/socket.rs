//! A client's socket: counts its bytes, and gives up on a client that stops reading.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

use super::sendfile::Handover;
use crate::metrics::Metrics;

pub struct Socket {
    stream: TcpStream,
    handover: Option<Arc<Handover>>,
    metrics: Arc<Metrics>,
    patience: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl Socket {
    pub fn new(stream: TcpStream, handover: Option<Arc<Handover>>, metrics: Arc<Metrics>, patience: Duration) -> Self {
        metrics.connections.inc();
        Self { stream, handover, metrics, patience, stalled: None }
    }
}

pub(super) fn poll_write(
    cx: &mut Context<'_>,
    socket: &TcpStream,
    mut write: impl FnMut() -> io::Result<usize>,
) -> Poll<io::Result<usize>> {
    loop {
        ready!(socket.poll_write_ready(cx))?;
        match socket.try_io(Interest::WRITABLE, &mut write) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            sent => return Poll::Ready(sent),
        }
    }
}

/// `sendmsg` skips the file layer that `writev` goes through.
fn send(socket: &TcpStream, slices: &[IoSlice<'_>]) -> io::Result<usize> {
    Ok(rustix::net::sendmsg(socket, slices, &mut Default::default(), rustix::net::SendFlags::empty())?)
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.metrics.connections.dec();
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.metrics.received_bytes.inc_by((buffer.filled().len() - before) as u64);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        let from_file = this.handover.as_ref().and_then(|handover| handover.intercept(cx, &this.stream, slices));
        let Poll::Ready(written) =
            from_file.unwrap_or_else(|| poll_write(cx, &this.stream, || send(&this.stream, slices)))?
        else {
            ready!(this.stalled.get_or_insert_with(|| Box::pin(tokio::time::sleep(this.patience))).as_mut().poll(cx));
            // Without this, the kernel would go on holding what the client never took.
            let _ = rustix::net::sockopt::set_socket_linger(&this.stream, Some(Duration::ZERO));
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        };
        this.stalled = None;
        this.metrics.sent_bytes.inc_by(written as u64);
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.handover.iter().for_each(|handover| handover.flushed());
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
