//! Accepts connections, and bounds what they can hold before any token has been shown: their number,
//! their buffers, and how long they may make no progress.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::Sleep;
use toolcell_core::CancellationToken;

const MAX_BUFFER_BYTES: usize = 64 << 10;
/// The pause after a failure to accept, which most often means that no descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// The address that a request came from, in its extensions.
#[derive(Clone, Copy)]
pub struct Peer(pub Option<SocketAddr>);

#[derive(Clone, Copy)]
pub struct Bounds {
    connections: usize,
    /// How long a connection may take to send a request's head, or go without reading its reply.
    patience: Duration,
}

impl Default for Bounds {
    fn default() -> Self {
        Self {
            connections: 2048,
            patience: Duration::from_secs(30),
        }
    }
}

/// Serves `routes` until `draining` is cancelled, and then until the open requests have their replies.
pub async fn serve(
    listener: TcpListener,
    routes: Router,
    bounds: Bounds,
    draining: CancellationToken,
) {
    let mut open = JoinSet::new();
    let mut closing = draining.child_token();
    let accepting = async {
        loop {
            let socket = accept(&listener).await;
            while open.try_join_next().is_some() {}
            if open.len() >= bounds.connections {
                // Idle connections make way, or they could keep every client and probe out.
                std::mem::replace(&mut closing, draining.child_token()).cancel();
                open.join_next().await;
            }
            open.spawn(converse(
                socket,
                routes.clone(),
                bounds.patience,
                closing.clone(),
            ));
        }
    };
    draining.run_until_cancelled(accepting).await;
    drop(listener);
    while open.join_next().await.is_some() {}
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return socket,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::error!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

/// Serves one connection. Once `closing` is cancelled, it ends as soon as no request is open on it.
async fn converse(
    socket: TcpStream,
    routes: Router,
    patience: Duration,
    closing: CancellationToken,
) {
    let _ = socket.set_nodelay(true);
    let peer = socket.peer_addr().ok();
    let socket = Impatient {
        socket,
        patience,
        stalled: None,
    };
    let has_asked = AtomicBool::new(false);
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(Peer(peer));
        has_asked.store(true, Ordering::Relaxed);
        routes.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(patience)
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(socket), service);
    let mut connection = pin!(connection);
    // A connection's failure is its client's own doing, and is not logged.
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = closing.cancelled() => {}
    }
    // hyper would wait for the rest of a first request's head.
    if has_asked.load(Ordering::Relaxed) {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

/// A socket whose writes fail once its peer has read nothing for too long.
struct Impatient {
    socket: TcpStream,
    patience: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Impatient {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for Impatient {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write_vectored(context, slices);
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        let patience = self.patience;
        let stalled = self
            .stalled
            .get_or_insert_with(|| Box::pin(tokio::time::sleep(patience)));
        ready!(stalled.as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    /// With this hyper keeps a reply's own bytes until they are written, and so they stay in their
    /// client's backlog. Without it hyper would copy them.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use axum::routing::get;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::task::JoinHandle;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);
    const LARGE: usize = 64 << 20;

    async fn start(
        connections: usize,
        patience: Duration,
    ) -> (SocketAddr, CancellationToken, JoinHandle<()>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, stop) = (listener.local_addr().unwrap(), CancellationToken::new());
        let routes = Router::new()
            .route("/", get(|| async { "ok" }))
            .route("/large", get(|| async { vec![0_u8; LARGE] }));
        let bounds = Bounds {
            connections,
            patience,
        };
        (
            address,
            stop.clone(),
            tokio::spawn(serve(listener, routes, bounds, stop)),
        )
    }

    async fn send(address: SocketAddr, text: &str) -> TcpStream {
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket.write_all(text.as_bytes()).await.unwrap();
        socket
    }

    async fn soon<T>(work: impl Future<Output = T>) -> T {
        let done = tokio::time::timeout(Duration::from_secs(90), work).await;
        done.expect("the server is stuck")
    }

    /// All that comes until the server closes or resets the connection.
    async fn rest_of(mut socket: TcpStream) -> Vec<u8> {
        let mut reply = Vec::new();
        let _ = soon(socket.read_to_end(&mut reply)).await;
        reply
    }

    #[tokio::test]
    async fn a_head_that_never_ends_is_cut_off() {
        let (address, ..) = start(8, Duration::from_millis(50)).await;
        assert_eq!(rest_of(send(address, "GET /hea").await).await, b"");
    }

    #[tokio::test]
    async fn a_reply_that_is_not_read_is_given_up() {
        let request = "GET /large HTTP/1.0\r\n\r\n";
        let (address, stop, server) = start(8, Duration::from_secs(2)).await;
        let mut stalled = send(address, request).await;
        stalled.read_u8().await.unwrap();
        stop.cancel();
        soon(server).await.unwrap();
        assert!(rest_of(stalled).await.len() < LARGE);

        let (address, ..) = start(8, HOUR).await;
        assert!(rest_of(send(address, request).await).await.len() > LARGE);
    }

    #[tokio::test]
    async fn idle_connections_make_way_when_there_are_too_many() {
        let (address, ..) = start(4, HOUR).await;
        let mut idle = Vec::new();
        for _ in 0..4 {
            idle.push(send(address, "GET /hea").await);
        }
        let reply = rest_of(send(address, "GET / HTTP/1.0\r\n\r\n").await).await;
        assert!(reply.ends_with(b"ok"));
        for socket in idle {
            assert_eq!(rest_of(socket).await, b"");
        }
    }
}
