//! The accept loop. `axum::serve` has no timeout for headers, so this drives hyper itself.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;

use model::refusal::{Refusal, Result};
use store::config::Config;

use super::dispatch::Dispatcher;
use super::door::{Door, Ticket};
use super::tls::Certificates;
use serving::SharedApp;
use serving::connection::{Backlog, Connection};
use serving::sendfile::Handover;
use serving::socket::Socket;

const BACKLOG: u32 = 8192;
/// The most that TLS may hold unsent, which is one full record.
const TLS_UNSENT_BYTES: usize = 17 << 10;

pub struct Server {
    listener: TcpListener,
    certificates: Option<Arc<Certificates>>,
}

impl Server {
    pub fn bind(config: &Config) -> Result<Self> {
        let certificates = Certificates::load(config)?;
        let address = config.listen;
        let listen = || {
            let socket = if address.is_ipv4() {
                TcpSocket::new_v4()
            } else {
                TcpSocket::new_v6()
            }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        };
        let listener = listen().map_err(|error| {
            Refusal::invalid(match error.kind() {
                ErrorKind::AddrInUse => {
                    format!("{address} is already in use. Stop what listens there, or give another --listen.")
                }
                _ => format!("Cannot listen on {address} ({error}). Give another --listen."),
            })
        })?;
        Ok(Self {
            listener,
            certificates,
        })
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `stop`, and returns the connections that are still open. Idle ones close, and transfers go on.
    pub async fn run(self, app: SharedApp, stop: impl Future<Output = ()>) -> Result<TaskTracker> {
        let tls = self
            .certificates
            .as_ref()
            .map(Certificates::acceptor)
            .transpose()?;
        let mut door = Door::new(app.budget.clone(), tls.is_some());
        let dispatcher = Arc::new(Dispatcher::new(app));
        let connections = TaskTracker::new();
        let accept = async {
            loop {
                let ticket = door.admit().await;
                match self.listener.accept().await {
                    Ok((stream, from)) => {
                        connections.spawn(serve_connection(
                            dispatcher.clone(),
                            stream,
                            from,
                            tls.clone(),
                            ticket,
                        ));
                    }
                    Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection. Check the limit on open files");
                        tokio::time::sleep(Duration::from_millis(200)).await;
                    }
                }
            }
        };
        let reload = async {
            match &self.certificates {
                Some(certificates) => certificates.follow_files().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! { () = accept => {}, () = reload => {}, () = stop => {} }
        door.close();
        connections.close();
        Ok(connections)
    }
}

async fn serve_connection(
    dispatcher: Arc<Dispatcher>,
    stream: TcpStream,
    from: SocketAddr,
    tls: Option<TlsAcceptor>,
    ticket: Ticket,
) {
    let app = &dispatcher.app;
    let _ = stream.set_nodelay(true);
    let connection = Connection {
        from: from.ip().to_canonical(),
        is_tls: tls.is_some(),
        handover: tls.is_none().then(|| Arc::new(Handover::default())),
        backlog: Backlog::default(),
    };
    let buffers = app.budget.buffers.clone();
    let patience = app.config.times.body_timeout;
    let socket = Socket::new(
        stream,
        connection.clone(),
        app.metrics.clone(),
        buffers,
        patience,
    );
    let Some(tls) = tls else {
        return serve_http(&dispatcher, socket, &connection, &ticket).await;
    };
    let handshake_done = async {
        let handshake = tls.accept_with(socket, |session| {
            session.set_buffer_limit(Some(TLS_UNSENT_BYTES))
        });
        tokio::select! {
            stream = tokio::time::timeout(app.config.times.header_timeout, handshake) => stream.ok()?.ok(),
            () = ticket.asked_to_leave() => None,
        }
    };
    // Boxed, so that a plain connection does not carry the room for TLS.
    Box::pin(async {
        if let Some(stream) = handshake_done.await {
            serve_http(&dispatcher, stream, &connection, &ticket).await;
        }
    })
    .await;
}

async fn serve_http(
    dispatcher: &Dispatcher,
    io: impl AsyncRead + AsyncWrite + Unpin + 'static,
    connection: &Connection,
    ticket: &Ticket,
) {
    let service = hyper::service::service_fn(|request| async move {
        Ok::<_, Infallible>(dispatcher.answer(request, connection).await)
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(dispatcher.app.config.times.header_timeout)
        .writev(true);
    let mut serving = pin!(builder.serve_connection(TokioIo::new(io), service));
    tokio::select! {
        biased;
        _ = serving.as_mut() => return,
        () = ticket.asked_to_leave() => serving.as_mut().graceful_shutdown(),
    }
    let _ = serving.await;
}
