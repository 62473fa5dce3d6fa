//! Reads a client's requests, and bounds what those that are open hold together: their number, their
//! bytes and their JSON values.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::StatusCode;
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use toolcell_core::{Backlog, json};

use super::form;
use super::label::Label;
use super::message::Message;
use super::refusal::Refusal;
use crate::dense;
use crate::outline::Outline;
use crate::server::{MAX_SUBSCRIPTIONS, ParsedArguments};

/// The largest request body, which leaves room for the largest arguments that a call may have.
pub const MAX_BODY_BYTES: usize = 9 << 20;
const MAX_OPEN_REQUESTS: usize = 128;
const MAX_OPEN_BYTES: usize = 64 << 20;
const MAX_OPEN_VALUES: usize = 2 * json::MAX_VALUES;
/// The largest body that is read at once, to see whether it is a cancellation or an answer.
const MAX_NOTICE_BYTES: usize = 16 << 10;
/// How long a request may wait for room, and how long its body may take to come.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Intake {
    requests: Arc<Semaphore>,
    /// Subscriptions stay open, so they are counted apart and cannot keep calls out.
    subscriptions: Arc<Semaphore>,
    /// Cancellations and answers are what ends other requests, so those must not keep them out.
    notices: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
    values: Arc<Semaphore>,
    backlog: Arc<Backlog>,
    patience: Duration,
}

/// Counts one request as open until it is dropped.
pub struct Open {
    _permits: Vec<OwnedSemaphorePermit>,
}

impl Intake {
    pub fn new(backlog: Arc<Backlog>) -> Self {
        let pool = |size| Arc::new(Semaphore::new(size));
        Self {
            requests: pool(MAX_OPEN_REQUESTS),
            subscriptions: pool(MAX_SUBSCRIPTIONS),
            notices: pool(MAX_OPEN_REQUESTS),
            bytes: pool(MAX_OPEN_BYTES),
            values: pool(MAX_OPEN_VALUES),
            backlog,
            patience: PATIENCE,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.requests.available_permits() == MAX_OPEN_REQUESTS
            && self.subscriptions.available_permits() == MAX_SUBSCRIPTIONS
    }

    /// The request with its whole body, which is safe to parse.
    pub async fn take(&self, mut request: Request) -> Result<(Request<Bytes>, Open), Refusal> {
        let most = match request.body().size_hint().exact() {
            Some(length) if length > MAX_BODY_BYTES as u64 => return Err(too_large()),
            Some(length) => length as usize,
            None => MAX_BODY_BYTES,
        };
        if most <= MAX_NOTICE_BYTES
            && Label::of(request.headers()).is_some()
            && let Ok(place) = self.notices.clone().try_acquire_owned()
        {
            let (head, body) = request.into_parts();
            let body = self.read_in_time(body, most).await?;
            if matches!(Message::of(&body), Message::Notice { .. }) {
                let open = Open {
                    _permits: vec![place],
                };
                return Ok((Request::from_parts(head, body.into()), open));
            }
            request = Request::from_parts(head, body.into());
        }
        let place = self.place_for(&request)?;
        let mut bytes = self.room_in(&self.bytes, most).await?;

        let (mut head, body) = request.into_parts();
        let body = self.read_in_time(body, most).await?;
        drop(bytes.split(most - body.len()));

        let too_dense = |excess: String| Refusal {
            id: Outline::of(&body).request_id(),
            ..Refusal::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the request holds {excess}"),
            )
        };
        // The room for the values is taken before any is built.
        let counted = dense::count(&body).map_err(too_dense)?;
        let values = self.room_in(&self.values, counted.values).await?;
        let body = Bytes::from(match counted.split().map_err(too_dense)? {
            Some((rest, arguments)) => {
                head.extensions
                    .insert(ParsedArguments(Arc::new(Mutex::new(arguments))));
                rest.into_bytes()
            }
            None => body,
        });
        let open = Open {
            _permits: vec![place, bytes, values],
        };
        Ok((Request::from_parts(head, body), open))
    }

    async fn read_in_time(&self, body: Body, most: usize) -> Result<Vec<u8>, Refusal> {
        let reading = timeout(self.patience, read(body, most));
        reading.await.map_err(|_| {
            Refusal::new(
                StatusCode::REQUEST_TIMEOUT,
                format!("the request's body did not come within {:?}", self.patience),
            )
        })?
    }

    fn place_for(&self, request: &Request) -> Result<OwnedSemaphorePermit, Refusal> {
        let (pool, limit, what) = if form::is_subscription(request.headers()) {
            (&self.subscriptions, MAX_SUBSCRIPTIONS, "subscriptions")
        } else {
            (&self.requests, MAX_OPEN_REQUESTS, "requests")
        };
        pool.clone().try_acquire_owned().map_err(|_| {
            Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!("this client already has {limit} {what} open"),
            )
        })
    }

    /// Takes `amount` from `pool`, once it is there and the client has read enough of its replies.
    async fn room_in(
        &self,
        pool: &Arc<Semaphore>,
        amount: usize,
    ) -> Result<OwnedSemaphorePermit, Refusal> {
        let waiting = async {
            self.backlog.wait_for_room().await;
            pool.clone().acquire_many_owned(amount as u32).await.ok()
        };
        let taken = timeout(self.patience, waiting).await;
        taken.ok().flatten().ok_or_else(|| {
            Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                format!(
                    "this client's open requests and unread replies left no room for {:?}",
                    self.patience
                ),
            )
        })
    }
}

async fn read(body: Body, most: usize) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::with_capacity(body.size_hint().lower() as usize);
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk
            .map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "the request's body broke off"))?;
        if bytes.len() + chunk.len() > most {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

fn too_large() -> Refusal {
    Refusal::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!(
            "the request is larger than the limit of {} MiB",
            MAX_BODY_BYTES >> 20
        ),
    )
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::stream;

    use super::*;

    fn hurried() -> Intake {
        Intake {
            patience: Duration::from_millis(20),
            ..Intake::new(Arc::default())
        }
    }

    async fn take(intake: &Intake, body: impl Into<Body>) -> Result<Open, StatusCode> {
        let taken = intake.take(Request::new(body.into())).await;
        taken
            .map(|(_, open)| open)
            .map_err(|refusal| refusal.status)
    }

    #[tokio::test]
    async fn a_body_that_never_ends_is_cut_off() {
        let start = || stream::iter([Ok::<_, Infallible>("{")]);
        let endless = Body::from_stream(start().chain(stream::pending()));
        assert_eq!(
            take(&hurried(), endless).await.err(),
            Some(StatusCode::REQUEST_TIMEOUT)
        );
        assert!(take(&hurried(), Body::from_stream(start())).await.is_ok());
    }

    #[tokio::test]
    async fn a_cancellation_gets_in_when_no_request_does() {
        let (intake, mut open) = (hurried(), Vec::new());
        let labelled = async |body: &'static str| {
            let request = Request::builder().header("mcp-session-id", "0".repeat(32));
            let taken = intake.take(request.body(body.into()).unwrap()).await;
            taken.map_err(|refusal| refusal.status)
        };
        let ping = r#"{"id":1,"method":"ping"}"#;
        for _ in 0..MAX_OPEN_REQUESTS {
            open.push(labelled(ping).await.unwrap());
        }
        assert_eq!(
            labelled(ping).await.err(),
            Some(StatusCode::TOO_MANY_REQUESTS)
        );
        let notice = r#"{"method":"notifications/cancelled","params":{"requestId":1}}"#;
        assert!(labelled(notice).await.is_ok());
    }

    #[tokio::test]
    async fn open_requests_are_bounded_together_in_bytes_and_in_values() {
        let long = format!("\"{}\"", "x".repeat(MAX_BODY_BYTES - 2));
        let items = "0,".repeat(json::MAX_VALUES - 30);
        let dense =
            format!(r#"{{"method":"tools/call","params":{{"arguments":{{"a":[{items}0]}}}}}}"#);
        for (body, fitting) in [(long, 7), (dense, 2)] {
            let (intake, mut open) = (hurried(), Vec::new());
            for _ in 0..fitting {
                open.push(take(&intake, body.clone()).await.unwrap());
            }
            assert_eq!(
                take(&intake, body.clone()).await.err(),
                Some(StatusCode::TOO_MANY_REQUESTS)
            );
            open.pop();
            assert!(take(&intake, body).await.is_ok());
        }
    }
}
