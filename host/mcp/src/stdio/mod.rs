//! MCP as lines of JSON on stdin and stdout.
//!
//! `streams` opens the two, `inbox` reads messages, `outbox` writes them, and `transport` joins
//! these for rmcp. A bad line is answered with an error, and does not end the session.
//! `batches` gathers the replies to a batch, and `roots` compares the client's folders with the project.

mod batches;
mod inbox;
mod outbox;
mod roots;
mod streams;
#[cfg(test)]
mod tests;
mod transport;

use std::io;
use std::path::Path;
use std::sync::Arc;

use rmcp::service::{QuitReason, ServerInitializeError};
use toolcell_core::{CancellationToken, Error, Flow, Toolbox};

use self::inbox::Inbox;
use self::outbox::Outbox;
use self::streams::{Reader, Writer};
use self::transport::LineTransport;
use crate::server::Server;

/// Serves `toolbox` until stdin ends and every request has its reply, or until stdout is closed.
///
/// Nothing else may use stdin or stdout meanwhile. Dropping the future cancels the running calls.
/// `project` is the real path of the project's root, which serves only to warn of a client that
/// works elsewhere.
pub async fn serve_stdio(toolbox: Arc<dyn Toolbox>, project: Option<&Path>) -> Result<(), Error> {
    let (reader, writer, _restore_flags) = streams::open()
        .map_err(|error| Error::new(format!("cannot use stdin and stdout: {error}")))?;
    serve(toolbox, project, reader, writer).await
}

async fn serve(
    toolbox: Arc<dyn Toolbox>,
    project: Option<&Path>,
    reader: Reader,
    writer: Writer,
) -> Result<(), Error> {
    let input_ended = CancellationToken::new();
    let mut server = Server::new(toolbox, input_ended.clone());
    server.shown = Some(Arc::default());
    server.allowed = Some(Arc::default());
    server.flow = Some(Arc::new(Flow::of_connection()));
    let outbox = Arc::new(Outbox::new(server.backlog.clone()));
    let transport = LineTransport::new(Inbox::new(reader), outbox.clone(), input_ended);
    server.pause = Some(transport.pause.clone());
    let server = Arc::new(server);

    // The writer is a separate task so that it runs on the worker threads, and a reply does not
    // have to wake the caller's thread.
    let mut writing = tokio::spawn(outbox.write_to(writer));
    let (served, written) = tokio::select! {
        biased;
        served = run_session(&server, project, transport) => (served, writing.await),
        written = &mut writing => (Ok(()), written),
        never = server.watch_toolbox() => match never {},
    };
    match written.map_err(io::Error::other).flatten() {
        Err(error)
            if !matches!(
                error.kind(),
                io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
            ) =>
        {
            Err(Error::new(format!("cannot write to stdout: {error}")))
        }
        _ => served,
    }
}

async fn run_session(
    server: &Arc<Server>,
    project: Option<&Path>,
    transport: LineTransport,
) -> Result<(), Error> {
    let roots_changed = transport.roots_changed.clone();
    let session = match rmcp::serve_server(server.clone(), transport).await {
        Ok(session) => session,
        Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
        Err(error) => return Err(Error::new(format!("the MCP handshake failed: {error}"))),
    };

    // Only a client that sent `initialize` is told of changes without asking. A newer client
    // subscribes to them.
    let peer = session.peer().clone();
    let mut changes = server.changes();
    let announcing = async {
        // Such a client asks for the tool list next. Building the list here lets this thread reuse
        // the memory that loading the plugins has freed.
        if peer.peer_info().is_some()
            && let Ok(catalog) = server.catalog().await
        {
            catalog.listing(true);
        }
        while peer.peer_info().is_some() && server.next_change(&mut changes).await {
            // Sending fails only when the session is ending.
            let _ = peer.notify_tool_list_changed().await;
        }
        std::future::pending().await
    };
    let checking_roots = async {
        if let Some(project) = project {
            roots::warn_if_outside(project, &peer, &roots_changed).await;
        }
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = session.waiting() => ended,
        never = checking_roots => never,
        never = announcing => never,
    };
    match ended {
        Ok(QuitReason::JoinError(error)) | Err(error) => {
            Err(Error::new(format!("the MCP server failed: {error}")))
        }
        Ok(_) => Ok(()),
    }
}
