//! The HTTP under rmcp's client. It only translates, and the gate is its one way out.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorData, GetExtensions, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Reply,
};
use toolcell_broker::http::Body;
use toolcell_core::{ToolError, text};

use crate::errand::{Errand, Failure};
use crate::events::{self, Events};

const SESSION_HEADER: &str = "mcp-session-id";
const JSON: &str = "application/json";
const EVENT_STREAM: &str = "text/event-stream";

type Headers = HashMap<HeaderName, HeaderValue>;
type Sent<T> = Result<T, StreamableHttpError<Failure>>;

/// Sends one session's messages. A request goes through the gate of the call that it is for.
#[derive(Clone)]
pub struct Transport(Arc<Mutex<Latest>>);

struct Latest {
    /// The call that began last, while it runs. The requests that open a session are made for it.
    call: Weak<Errand>,
    /// That call's authority, for what belongs to no call: cancellations, refusals, and the end of the session.
    aside: Arc<Errand>,
}

impl Latest {
    fn of(errand: &Arc<Errand>) -> Self {
        Self {
            call: Arc::downgrade(errand),
            aside: errand.aside(),
        }
    }
}

impl Transport {
    pub fn new(errand: &Arc<Errand>) -> Self {
        Self(Arc::new(Mutex::new(Latest::of(errand))))
    }

    /// Marks `request` as one of `errand`.
    pub fn assign(&self, request: &mut ClientRequest, errand: &Arc<Errand>) {
        request.extensions_mut().insert(Arc::downgrade(errand));
        *self.0.lock() = Latest::of(errand);
    }

    fn aside(&self) -> Arc<Errand> {
        self.0.lock().aside.aside()
    }

    /// None for a request whose call has ended.
    fn errand_for(&self, message: &ClientJsonRpcMessage) -> Option<Arc<Errand>> {
        let ClientJsonRpcMessage::Request(request) = message else {
            return Some(self.aside());
        };
        match request.request.extensions().get::<Weak<Errand>>() {
            Some(assigned) => assigned.upgrade(),
            None => self.0.lock().call.upgrade(),
        }
    }
}

fn request(
    method: Method,
    uri: &str,
    session: Option<&str>,
    headers: Headers,
) -> http::request::Builder {
    let request = http::Request::builder().method(method).uri(uri);
    let request = request.header(ACCEPT, format!("{JSON}, {EVENT_STREAM}"));
    let request = (session.into_iter()).fold(request, |it, id| it.header(SESSION_HEADER, id));
    (headers.into_iter()).fold(request, |it, (name, value)| it.header(name, value))
}

async fn send(
    errand: &Errand,
    request: http::request::Builder,
    body: Vec<u8>,
) -> Result<http::Response<Body>, Failure> {
    let request = request.body(body);
    let request = request.map_err(|error| Failure::Unreachable(error.to_string()))?;
    errand.send(request).await
}

fn header<'a>(response: &'a http::Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn is_of_type(response: &http::Response<Body>, media_type: &str) -> bool {
    let given = header(response, CONTENT_TYPE.as_str()).and_then(|it| it.split(';').next());
    given.is_some_and(|given| given.trim().eq_ignore_ascii_case(media_type))
}

async fn post(
    errand: &Arc<Errand>,
    request: http::request::Builder,
    message: ClientJsonRpcMessage,
) -> Result<Reply, Failure> {
    let has_session = (request.headers_ref()).is_some_and(|it| it.contains_key(SESSION_HEADER));
    let body = serde_json::to_vec(&message).map_err(Failure::junk)?;
    let response = send(errand, request.header(CONTENT_TYPE, JSON), body).await?;
    let ClientJsonRpcMessage::Request(asked) = message else {
        return Ok(Reply::Accepted);
    };
    if !response.status().is_success() {
        let is_probe = matches!(asked.request, ClientRequest::DiscoverRequest(_));
        return refusal(errand, response, has_session, is_probe.then_some(asked.id)).await;
    }
    let session = header(&response, SESSION_HEADER).map(str::to_owned);
    if is_of_type(&response, EVENT_STREAM) {
        let events = events::read(errand.clone(), response.into_body());
        return Ok(Reply::Sse(events, session));
    }
    if !is_of_type(&response, JSON) {
        return Err(Failure::junk("it is neither JSON nor a stream of events"));
    }
    let answer = errand.read(response.into_body()).await?;
    let answer = match serde_json::from_slice(&answer).map_err(Failure::junk)? {
        ServerJsonRpcMessage::Response(answer) if answer.id == asked.id => {
            ServerJsonRpcMessage::Response(answer)
        }
        ServerJsonRpcMessage::Error(it) => ServerJsonRpcMessage::error(it.error, Some(asked.id)),
        _ => return Err(Failure::junk("it answers another request")),
    };
    Ok(Reply::Json(answer, session))
}

/// What a status other than success means. `probe` is the request's id if it asks which protocol the server has.
async fn refusal(
    errand: &Errand,
    response: http::Response<Body>,
    has_session: bool,
    probe: Option<RequestId>,
) -> Result<Reply, Failure> {
    let status = response.status();
    let location = header(&response, LOCATION.as_str()).map(|it| errand.masked(it.into()));
    match status {
        StatusCode::UNAUTHORIZED => return Err(Failure::Unauthorized),
        StatusCode::NOT_FOUND if has_session => return Err(Failure::SessionLost),
        _ => {}
    }
    let body = errand.read(response.into_body()).await?;
    let error = match serde_json::from_slice(&body) {
        Ok(ServerJsonRpcMessage::Error(answer)) => answer.error,
        _ => ErrorData::invalid_request(String::from_utf8_lossy(&body).into_owned(), None),
    };
    let said = text::shorten(error.message.trim(), 500).into_owned();
    // Many servers follow an example of the TypeScript SDK, which answers so where MCP asks for a 404.
    if has_session && status == StatusCode::BAD_REQUEST && said.to_lowercase().contains("session") {
        return Err(Failure::SessionLost);
    }
    if let Some(location) = location.filter(|_| status.is_redirection()) {
        return Err(Failure::Other(ToolError::failed(format!(
            "the server redirects to {}; if that is right, put that address in the plugin's source",
            text::shorten(&String::from_utf8_lossy(&location), 300)
        ))));
    }
    // An older server turns the probe away, and rmcp then greets it in the older way.
    if probe.is_some() && status != StatusCode::FORBIDDEN {
        return Ok(Reply::Json(ServerJsonRpcMessage::error(error, probe), None));
    }
    let mut answered = format!("the server answered {status}: {said}");
    if status == StatusCode::NOT_FOUND {
        answered += "; check the path in the plugin's source, which is often /mcp";
    }
    Err(match status.is_server_error() {
        true => Failure::Broken(answered),
        false => Failure::Other(ToolError::failed(answered)),
    })
}

impl StreamableHttpClient for Transport {
    type Error = Failure;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Sent<Reply> {
        let errand = self.errand_for(&message);
        let errand = errand.ok_or(StreamableHttpError::TransportChannelClosed)?;
        let request = request(Method::POST, &uri, session.as_deref(), headers);
        let reply = post(&errand, request, message).await;
        reply
            .inspect_err(|failure| errand.note(failure.clone()))
            .map_err(StreamableHttpError::Client)
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Sent<()> {
        let request = request(Method::DELETE, &uri, Some(&session), headers);
        // A server that does not hear of it forgets the session in its own time.
        let _ = send(&self.aside(), request, Vec::new()).await;
        Ok(())
    }

    /// Opens or resumes a stream, but only during a call, so that no server keeps an idle toolcell busy.
    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Sent<Events> {
        // This is the one error after which rmcp stops trying.
        let no_stream = Err(StreamableHttpError::ServerDoesNotSupportSse);
        if self.0.lock().call.strong_count() == 0 {
            return no_stream;
        }
        let request = request(Method::GET, &uri, session.as_deref(), headers);
        let request =
            (last_event.into_iter()).fold(request, |it, id| it.header("last-event-id", id));
        let errand = self.aside();
        match send(&errand, request, Vec::new()).await {
            Ok(response)
                if response.status().is_success() && is_of_type(&response, EVENT_STREAM) =>
            {
                Ok(events::read(errand, response.into_body()))
            }
            _ => no_stream,
        }
    }
}
