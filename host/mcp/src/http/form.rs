//! The two forms of a reply, one JSON text or a stream of events, and the choice between them from a
//! request's `Accept`.

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};

use super::refusal::Refusal;

pub const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";
pub const EVENT_START: &str = "data: ";
pub const EVENT_END: &str = "\n\n";

pub type Chunks = BoxStream<'static, Bytes>;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// The reply alone, with no progress, log lines or questions.
    Json,
    Events,
    /// JSON, unless something has to be sent before the reply.
    Either,
}

impl Form {
    pub fn of(headers: &HeaderMap) -> Result<Self, Refusal> {
        let refuse = |needed: &str| {
            let problem = format!("the request's `Accept` has to allow {needed}");
            Err(Refusal::new(StatusCode::NOT_ACCEPTABLE, problem))
        };
        let events = acceptance(headers, EVENTS);
        if is_subscription(headers) {
            return events.map_or_else(|| refuse(EVENTS), |_| Ok(Self::Either));
        }
        match (acceptance(headers, JSON), events) {
            (Some(_), Some(Match::Exact)) => Ok(Self::Either),
            // A client that does not name events is unlikely to be able to read them.
            (Some(_), _) => Ok(Self::Json),
            (None, Some(_)) => Ok(Self::Events),
            (None, None) => refuse(&format!("{JSON} or {EVENTS}")),
        }
    }

    /// Puts a response of rmcp's into this form. A refusal is left as it is.
    pub async fn shape(self, response: Response) -> Response {
        match self {
            Self::Json if is_events(&response) => {
                ([(header::CONTENT_TYPE, JSON)], last_message(response).await).into_response()
            }
            Self::Events if response.status() == StatusCode::OK => events(events_of(response)),
            _ => response,
        }
    }
}

pub fn is_subscription(headers: &HeaderMap) -> bool {
    let method = headers.get("mcp-method");
    method.is_some_and(|method| method == "subscriptions/listen")
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    AnyType,
    AnySubtype,
    Exact,
}

/// How `Accept` allows `media_type`, if it does. The most specific range decides (RFC 9110, 12.5.1).
fn acceptance(headers: &HeaderMap, media_type: &str) -> Option<Match> {
    let values = headers.get_all(header::ACCEPT).iter();
    let mut ranges = values
        .flat_map(|value| value.to_str().unwrap_or("?").split(','))
        .filter(|range| !range.trim().is_empty())
        .peekable();
    if ranges.peek().is_none() {
        return Some(Match::AnyType);
    }
    let judge = |range: &str| {
        let range = range.to_ascii_lowercase();
        let mut parts = range.split(';').map(str::trim);
        let found = match parts.next()? {
            "*/*" => Match::AnyType,
            name if name == media_type => Match::Exact,
            name if name.strip_suffix("/*") == media_type.split('/').next() => Match::AnySubtype,
            _ => return None,
        };
        let weight = parts.find_map(|part| part.strip_prefix("q=")?.parse::<f32>().ok());
        Some((found, weight != Some(0.0)))
    };
    let (found, is_allowed) = ranges.filter_map(judge).max()?;
    is_allowed.then_some(found)
}

pub fn is_events(response: &Response) -> bool {
    let media_type = response.headers().get(header::CONTENT_TYPE);
    media_type.is_some_and(|media_type| media_type == EVENTS)
}

/// `message` is JSON on one line.
pub fn event(message: &[u8]) -> Bytes {
    [EVENT_START.as_bytes(), message, EVENT_END.as_bytes()]
        .concat()
        .into()
}

pub fn body(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Body {
    Body::from_stream(chunks.map(Ok::<_, axum::Error>))
}

pub fn events(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let headers = [
        (header::CONTENT_TYPE.as_str(), EVENTS),
        (header::CACHE_CONTROL.as_str(), "no-cache"),
        // Otherwise nginx holds a question back until the reply, which waits for its answer.
        ("x-accel-buffering", "no"),
    ];
    (headers, body(chunks)).into_response()
}

/// The chunks of a response of rmcp's, whose body cannot fail. Each is a whole event, or the whole text.
fn chunks_of(response: Response) -> Chunks {
    let chunks = response.into_body().into_data_stream();
    chunks.flat_map(stream::iter).boxed()
}

/// The messages in a response of rmcp's, as events.
pub fn events_of(response: Response) -> Chunks {
    if is_events(&response) {
        return chunks_of(response);
    }
    chunks_of(response).map(|text| event(&text)).boxed()
}

/// The reply in a response of rmcp's, without whatever was sent before it.
pub async fn last_message(response: Response) -> Bytes {
    let (mut events, mut last) = (events_of(response), Bytes::new());
    while let Some(event) = events.next().await {
        if let Some(message) = event.strip_prefix(EVENT_START.as_bytes()) {
            last = event.slice_ref(message.trim_ascii_end());
        }
    }
    last
}
