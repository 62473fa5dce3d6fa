//! MCP as lines of JSON on stdin and stdout.

mod inbox;
mod outbox;
mod outline;
mod streams;
#[cfg(test)]
mod tests;
mod transport;

use std::io;
use std::sync::Arc;

use rmcp::service::{QuitReason, ServerInitializeError};
use tokio::io::{AsyncRead, AsyncWrite};
use toolcell_core::{CancellationToken, Error, Toolbox};

use self::inbox::Inbox;
use self::outbox::Outbox;
use self::transport::LineTransport;
use crate::server::Server;

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// Serves `toolbox` until stdin ends and every request has its reply, or until stdout is closed.
///
/// Nothing else may use stdin or stdout meanwhile. Dropping the future cancels the running calls.
pub async fn serve_stdio(toolbox: Arc<dyn Toolbox>) -> Result<(), Error> {
    let (reader, writer, _restore_flags) =
        streams::open().map_err(|error| Error::new(format!("cannot use stdin and stdout: {error}")))?;
    serve(toolbox, reader, writer).await
}

async fn serve(toolbox: Arc<dyn Toolbox>, reader: Reader, writer: Writer) -> Result<(), Error> {
    let input_ended = CancellationToken::new();
    let server = Arc::new(Server::new(toolbox, input_ended.clone()));
    let outbox = Arc::new(Outbox::default());
    let transport = LineTransport::new(Inbox::new(reader), outbox.clone(), input_ended);

    // A task of its own runs on the workers, so a reply does not have to wake the caller's thread.
    let mut writing = tokio::spawn(outbox.write_to(writer));
    let (served, written) = tokio::select! {
        biased;
        served = run_session(&server, transport) => (served, writing.await),
        written = &mut writing => (Ok(()), written),
        never = server.watch_toolbox() => match never {},
    };
    match written.map_err(io::Error::other).flatten() {
        Err(error) if !matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => {
            Err(Error::new(format!("cannot write to stdout: {error}")))
        }
        _ => served,
    }
}

async fn run_session(server: &Arc<Server>, transport: LineTransport) -> Result<(), Error> {
    let session = match rmcp::serve_server(server.clone(), transport).await {
        Ok(session) => session,
        Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
        Err(error) => return Err(Error::new(format!("the MCP handshake failed: {error}"))),
    };

    // Only a client that sent `initialize` is told of changes unasked. Newer ones subscribe.
    let peer = session.peer().clone();
    let mut changes = server.changes();
    let announcing = async {
        // Its next request will be for the list. This thread can make that in memory that loading has freed.
        if peer.peer_info().is_some()
            && let Ok(catalog) = server.catalog().await
        {
            catalog.listing(true);
        }
        while peer.peer_info().is_some() && changes.changed().await.is_ok() {
            // It fails only when the session is ending.
            let _ = peer.notify_tool_list_changed().await;
        }
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = session.waiting() => ended,
        never = announcing => never,
    };
    match ended {
        Ok(QuitReason::JoinError(error)) | Err(error) => {
            Err(Error::new(format!("the MCP server failed: {error}")))
        }
        Ok(_) => Ok(()),
    }
}
