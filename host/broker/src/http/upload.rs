//! Decides when a request's body is ready to be sent.
//!
//! A body is gathered first, so that its length can be stated and a guest that gives up halfway has sent nothing.
//! But a guest may wait for the response before it finishes its body, so gathering also ends once the declared
//! length has come, or when the guest stops writing.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};

/// A guest that has written nothing for this long is taken to be waiting for the response.
const SILENCE: Duration = Duration::from_secs(1);

pub enum Gathered {
    Whole(Vec<u8>),
    /// The tool paused after these bytes, so the rest has to be sent as it is written.
    Beginning(Vec<u8>),
}

pub async fn gather<E>(
    chunks: &mut (impl Stream<Item = Result<Bytes, E>> + Unpin),
    declared_length: Option<u64>,
) -> Result<Gathered, E> {
    let mut bytes = Vec::new();
    while declared_length != Some(bytes.len() as u64) {
        match tokio::time::timeout(SILENCE, chunks.next()).await {
            Ok(Some(chunk)) => bytes.extend_from_slice(&chunk?),
            Ok(None) => break,
            Err(_) => return Ok(Gathered::Beginning(bytes)),
        }
    }
    Ok(Gathered::Whole(bytes))
}
