//! Counts a response in its client's backlog until the last of it has been written to the socket.

use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody};
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use toolcell_core::{Backlog, Unread};

use super::intake::Open;

struct Piece {
    bytes: Bytes,
    _unread: Unread,
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn counted(bytes: Bytes, backlog: &Arc<Backlog>) -> Bytes {
    Bytes::from_owner(Piece {
        _unread: backlog.hold(bytes.len()),
        bytes,
    })
}

/// The same body, counted in `backlog`. Its request stays `open` until the body has ended.
pub async fn count(body: Body, backlog: &Arc<Backlog>, open: Open) -> Body {
    if body.size_hint().exact().is_some() {
        // Such a body is in memory already, so reading it cannot fail.
        let whole = axum::body::to_bytes(body, usize::MAX).await;
        return counted(whole.unwrap_or_default(), backlog).into();
    }
    // A stream is drained as fast as it comes, since what waited inside it would not be counted. The
    // backlog bounds the channel: while it is full, no call starts and no event is sent.
    let (sender, mut pieces) = mpsc::unbounded_channel();
    let backlog = backlog.clone();
    tokio::spawn(async move {
        let _open = open;
        let mut chunks = body.into_data_stream();
        let draining = async {
            while let Some(chunk) = chunks.next().await {
                let _ = sender.send(chunk.map(|bytes| counted(bytes, &backlog)));
            }
        };
        // Dropping the stream cancels its call, which is right once the client has hung up.
        tokio::select! {
            () = draining => {}
            () = sender.closed() => {}
        }
    });
    Body::from_stream(stream::poll_fn(move |context| pieces.poll_recv(context)))
}
