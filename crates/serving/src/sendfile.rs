//! `sendfile` under hyper, which only knows buffers.
//!
//! Once hyper has flushed all it holds, a body hands over a stretch of a file and gives hyper as many placeholder
//! bytes. Until the stretch is sent, the socket writes nothing that hyper offers: it sends from the file if it is
//! offered the placeholder, and fails the connection if it is offered anything else, such as a copy of it.

use std::fs::File;
use std::io;
use std::io::IoSlice;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::net::TcpStream;

pub const STRETCH_BYTES: u64 = 1 << 20;

/// The zeros that hyper is given instead of a file's bytes. They are never read or written, so they take no memory.
pub(super) static PLACEHOLDER: LazyLock<&[u8]> =
    LazyLock::new(|| vec![0; STRETCH_BYTES as usize].leak());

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

pub(super) fn is_placeholder(bytes: &[u8]) -> bool {
    !bytes.is_empty() && PLACEHOLDER.as_ptr_range().contains(&bytes.as_ptr())
}

impl Handover {
    /// Gives the placeholder for `stretch`, once hyper holds nothing else.
    pub fn poll_send(
        &self,
        cx: &Context<'_>,
        file: &Arc<File>,
        stretch: Range<u64>,
    ) -> Poll<Bytes> {
        let mut state = self.0.lock();
        match &*state {
            State::Flushed => {
                let placeholder =
                    Bytes::from_static(&PLACEHOLDER[..(stretch.end - stretch.start) as usize]);
                *state = State::Sending(file.clone(), stretch);
                return Poll::Ready(placeholder);
            }
            // The stretch before is still on its way, and hyper asks again as it writes that.
            State::Sending(..) => {}
            State::Idle | State::Sent | State::AwaitingFlush(_) => {
                *state = State::AwaitingFlush(cx.waker().clone())
            }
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

    /// Takes over a write while a stretch is pending. Returns None for other writes, which the socket does itself.
    pub fn intercept(
        &self,
        cx: &mut Context<'_>,
        socket: &TcpStream,
        slices: &[IoSlice<'_>],
    ) -> Option<Poll<io::Result<usize>>> {
        let out_of_step =
            || Poll::Ready(Err(io::Error::other("sendfile is out of step with hyper")));
        let mut state = self.0.lock();
        let (file, stretch) = match &mut *state {
            State::Sending(file, stretch) => (file, stretch),
            _ if slices.iter().any(|slice| is_placeholder(slice)) => return Some(out_of_step()),
            State::AwaitingFlush(_) => {
                return Some(poll_write(cx, socket, || system::send_head(socket, slices)));
            }
            _ => return None,
        };
        let offered = slices.iter().find(|slice| !slice.is_empty());
        if !offered.is_some_and(|slice| {
            is_placeholder(slice) && slice.len() as u64 == stretch.end - stretch.start
        }) {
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

/// Calls `write` once the socket has room.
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

pub use system::{is_in_memory, load, read_from_memory};

#[cfg(target_os = "linux")]
mod system {
    use std::os::fd::AsFd;

    use super::*;

    const PROBE_EVERY: usize = 256 << 10;

    pub fn send(to: impl AsFd, file: &File, stretch: &mut Range<u64>) -> io::Result<usize> {
        let length = (stretch.end - stretch.start) as usize;
        Ok(rustix::fs::sendfile(
            to,
            file,
            Some(&mut stretch.start),
            length,
        )?)
    }

    /// Sends the bytes that come before a stretch. The kernel holds them back to share its first packet.
    pub fn send_head(socket: &TcpStream, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        Ok(rustix::net::sendmsg(
            socket,
            slices,
            &mut Default::default(),
            rustix::net::SendFlags::MORE,
        )?)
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

    /// Whether a stretch is in the page cache, since `sendfile` would stall the thread on bytes that must come from
    /// disk. Pages come and go in runs, so it is enough to look at a few.
    pub fn is_in_memory(file: &File, stretch: &Range<u64>) -> bool {
        let flags = rustix::io::ReadWriteFlags::NOWAIT;
        let mut probes = stretch
            .clone()
            .step_by(PROBE_EVERY)
            .chain([stretch.end - 1]);
        probes.all(|at| {
            rustix::io::preadv2(file, &mut [io::IoSliceMut::new(&mut [0])], at, flags) == Ok(1)
        })
    }

    /// Fills `chunk` from the page cache. False if some of it would have to come from disk.
    pub fn read_from_memory(file: &File, chunk: &mut [u8], at: u64) -> bool {
        let length = chunk.len();
        let flags = rustix::io::ReadWriteFlags::NOWAIT;
        rustix::io::preadv2(file, &mut [io::IoSliceMut::new(chunk)], at, flags) == Ok(length)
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

    pub fn read_from_memory(_: &File, _: &mut [u8], _: u64) -> bool {
        false
    }
}
