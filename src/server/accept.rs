//! The accept loop. `axum::serve` has no timeout for headers, so this drives hyper itself.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{HeaderValue, header};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite};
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
use serving::stage::Stage;

/// The system lowers this to its own limit.
const BACKLOG: u32 = 65_535;
const PROBES: [&[u8]; 3] = [b"GET /health", b"GET /ready", b"GET /metrics"];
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
        let door = Door::new(app.budget.clone(), app.metrics.clone());
        tokio::spawn(door.clone().sweep());
        let dispatcher = Arc::new(Dispatcher::new(app));
        let connections = TaskTracker::new();
        let accept = async {
            while let Ok(descriptors) = door.descriptors().await {
                match self.listener.accept().await {
                    Ok((stream, from)) => {
                        connections.spawn(serve_connection(
                            dispatcher.clone(),
                            stream,
                            from,
                            tls.clone(),
                            door.admit(descriptors),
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

/// Thousands may wait in here, so all that takes memory is boxed, and made only once there is room for it.
async fn serve_connection(
    dispatcher: Arc<Dispatcher>,
    stream: TcpStream,
    from: SocketAddr,
    tls: Option<TlsAcceptor>,
    ticket: Ticket,
) {
    let patience = dispatcher.app.config.times.header_timeout;
    if unless_stalled(&ticket, patience, stream.readable())
        .await
        .is_none()
    {
        return;
    }
    let Some(_memory) = ticket.memory(|| is_probe(&stream)).await else {
        return;
    };
    let (socket, connection) = open(&dispatcher, stream, from, tls.is_some(), &ticket);
    let serving: BoxFuture<'_, ()> = match tls {
        Some(tls) => Box::pin(serve_tls(&dispatcher, tls, socket, connection, &ticket)),
        None => Box::pin(serve_http(&dispatcher, socket, connection, &ticket)),
    };
    serving.await;
}

/// Whether the request that waits in a socket is from monitoring. Under TLS that cannot be seen.
fn is_probe(stream: &TcpStream) -> bool {
    let mut start = [0; 16];
    let _ = rustix::net::recv(stream, &mut start, rustix::net::RecvFlags::PEEK);
    PROBES.iter().any(|probe| start.starts_with(probe))
}

/// Waits for the client to take a step. None if that fails, takes too long, or keeps others waiting.
async fn unless_stalled<T>(
    ticket: &Ticket,
    patience: Duration,
    step: impl Future<Output = std::io::Result<T>>,
) -> Option<T> {
    let outcome = tokio::select! {
        biased;
        outcome = tokio::time::timeout(patience, step) => outcome.ok()?.ok()?,
        () = ticket.asked_to_leave() => return None,
    };
    ticket.went_on();
    Some(outcome)
}

fn open(
    dispatcher: &Dispatcher,
    stream: TcpStream,
    from: SocketAddr,
    is_tls: bool,
    ticket: &Ticket,
) -> (Socket, Connection) {
    let app = &dispatcher.app;
    let _ = stream.set_nodelay(true);
    let connection = Connection {
        from: from.ip().to_canonical(),
        is_tls,
        handover: (!is_tls).then(|| Arc::new(Handover::default())),
        backlog: Backlog::default(),
        stage: ticket.stage.clone(),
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
    (socket, connection)
}

async fn serve_tls(
    dispatcher: &Dispatcher,
    tls: TlsAcceptor,
    socket: Socket,
    connection: Connection,
    ticket: &Ticket,
) {
    ticket.stage.wait_for_client(Stage::Handshaking);
    let until_request = async {
        let limit = |session: &mut rustls::ServerConnection| {
            session.set_buffer_limit(Some(TLS_UNSENT_BYTES))
        };
        let mut stream = tls.accept_with(socket, limit).await?;
        stream.fill_buf().await?;
        Ok(stream)
    };
    let patience = dispatcher.app.config.times.header_timeout;
    if let Some(stream) = unless_stalled(ticket, patience, until_request).await
        && let Some(_memory) = ticket.memory_for_tls().await
    {
        Box::pin(serve_http(dispatcher, stream, connection, ticket)).await;
    }
}

async fn serve_http(
    dispatcher: &Dispatcher,
    io: impl AsyncRead + AsyncWrite + Unpin + 'static,
    connection: Connection,
    ticket: &Ticket,
) {
    let connection = &connection;
    let stage = &ticket.stage;
    stage.wait_for_client(Stage::Idle);
    let service = hyper::service::service_fn(|request| {
        stage.set(Stage::Answering);
        async move {
            let mut response = dispatcher.answer(request, connection).await;
            if ticket.door().wants_room() {
                ticket.door().note_step();
                response
                    .headers_mut()
                    .insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response.map(|body| stage.until_sent(body)))
        }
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
    // An idle connection closes in one step. hyper would wait for the rest of unfinished headers.
    let _ = serving.now_or_never();
}
