//! Admits a request, sends it, and counts the bytes that go each way.
//!
//! Only an [`Admitted`] request can be sent, and each is noted in the ledger before it leaves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::HeaderValue;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION, TRANSFER_ENCODING};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use toolcell_core::scrub::ScrubbedStream;
use toolcell_core::{Activity, Capability, Cause, Denial, ToolError, Touch, text};
use toolcell_policy::{Authority, Redirects, request_line, secret};
use url::Url;

use super::client::{Clients, request_error};
use super::error::RequestError;
use super::upload::{self, Gathered};
use super::{headers, secrets};
use crate::Ledger;

/// Marks each request to this machine, so that toolcell's page refuses it, whichever process serves that and at
/// whichever port. The page puts the same header on its refusal.
pub const SANDBOX_HEADER: &str = "toolcell-sandbox";
const MAX_UPLOAD_BYTES: u64 = 64 << 20;
const MAX_OPEN_REQUESTS: usize = 64;

/// The body of a request or of a response.
pub type Body = BoxStream<'static, Result<Bytes, RequestError>>;

/// How long a tool is willing to wait. The call's own timeout holds in any case.
#[derive(Clone, Copy, Default)]
pub struct Timeouts {
    /// From the start of the request to the head of the response.
    pub first_byte: Option<Duration>,
    pub between_bytes: Option<Duration>,
}

/// A request that the call's authority allows. Only the gate makes one.
pub struct Admitted {
    url: Url,
    /// Whether `origins` has sent it elsewhere than the tool believes.
    is_moved: bool,
    request: http::Request<Body>,
    /// Counts the request as open until its response is dropped.
    slot: OwnedSemaphorePermit,
}

/// The gate that all of one run's requests pass. It holds the counts that they share.
pub struct Gate {
    authority: Arc<Authority>,
    ledger: Arc<Ledger>,
    redirects: Mutex<Redirects>,
    clients: Arc<Clients>,
    open: Arc<Semaphore>,
    uploaded: AtomicU64,
    downloaded: AtomicU64,
    call_has_ended: AtomicBool,
}

/// A response's body on its way to the tool. Each chunk is counted against the limit, and has its secrets masked.
struct Download {
    gate: Arc<Gate>,
    response: reqwest::Response,
    /// None if the plugin has no secret to mask.
    scrubbing: Option<ScrubbedStream>,
    /// Whether the body is a stream of events, whose reader cannot wait for more bytes to get the end of a line.
    is_by_line: bool,
    longest_pause: Option<Duration>,
    _slot: OwnedSemaphorePermit,
    /// Dropping a request's body that the tool has not finished yet would make its last flush fail.
    _unfinished_upload: Option<Body>,
}

impl Download {
    fn into_body(self) -> Body {
        let chunks = stream::try_unfold(Some(self), |download| async move {
            match download {
                Some(download) => download.next_chunk().await,
                None => Ok(None),
            }
        });
        chunks.boxed()
    }

    /// Gives the next chunk that is not empty, together with the download if more may follow.
    async fn next_chunk(mut self) -> Result<Option<(Bytes, Option<Self>)>, RequestError> {
        loop {
            let chunk = within(self.longest_pause, self.response.chunk()).await?;
            let Some(mut chunk) = chunk.map_err(|_| RequestError::ResponseIncomplete)? else {
                let rest = self
                    .scrubbing
                    .map(ScrubbedStream::finish)
                    .filter(|rest| !rest.is_empty());
                return Ok(rest.map(|rest| (Bytes::from(rest), None)));
            };
            self.gate.count_download(chunk.len())?;
            if let Some(scrubbing) = &mut self.scrubbing {
                chunk = match self.is_by_line {
                    true => scrubbing.push_lines(&chunk).into(),
                    false => scrubbing.push(&chunk).into(),
                };
            }
            if !chunk.is_empty() {
                return Ok(Some((chunk, Some(self))));
            }
        }
    }
}

/// Whether a request is a GET or a HEAD with no body.
fn is_plain(request: &reqwest::Request) -> bool {
    matches!(*request.method(), http::Method::GET | http::Method::HEAD)
        && (request.body()).is_none_or(|body| body.as_bytes().is_some_and(<[u8]>::is_empty))
}

async fn within<T>(
    limit: Option<Duration>,
    work: impl Future<Output = T>,
) -> Result<T, RequestError> {
    match limit {
        Some(limit) => tokio::time::timeout(limit, work)
            .await
            .map_err(|_| RequestError::TimedOut),
        None => Ok(work.await),
    }
}

impl Gate {
    pub(crate) fn new(
        clients: Arc<Clients>,
        authority: Arc<Authority>,
        ledger: Arc<Ledger>,
    ) -> Self {
        let open = Arc::new(Semaphore::new(MAX_OPEN_REQUESTS));
        Self {
            authority,
            ledger,
            redirects: Mutex::default(),
            clients,
            open,
            uploaded: 0.into(),
            downloaded: 0.into(),
            call_has_ended: false.into(),
        }
    }

    pub(crate) fn note_call_ended(&self) {
        self.call_has_ended.store(true, Ordering::SeqCst);
    }

    /// Checks a request against the authority, and counts it as open.
    ///
    /// The URL is parsed once, so what is checked here is what is sent. This does not wait, so
    /// which requests exceed the limit on open ones does not depend on when their tasks run.
    pub fn admit(&self, request: http::Request<Body>) -> Result<Admitted, RequestError> {
        let url = Url::parse(&request.uri().to_string()).map_err(|_| RequestError::InvalidUrl)?;
        let moved = self.authority.grant().http.origins.url(&url);
        let (is_moved, url) = (moved.is_some(), moved.unwrap_or(url));
        let method = request.method().as_str();
        if let Err(cause) = self
            .authority
            .http
            .check(method, &url, &self.redirects.lock())
        {
            return Err(self.refuse(self.authority.http_denial(method, &url, cause)));
        }
        let slot = self.open.clone().try_acquire_owned().map_err(|_| {
            self.ledger.note_shortage(ToolError::fixed_limit(format!(
                "{MAX_OPEN_REQUESTS} open requests"
            )));
            RequestError::TooManyOpen
        })?;
        Ok(Admitted {
            url,
            is_moved,
            request,
            slot,
        })
    }

    /// Sends a request with the secrets for its origin, and gives the response with any secret
    /// masked.
    pub async fn send(
        self: Arc<Self>,
        Admitted {
            url,
            is_moved,
            request,
            slot,
        }: Admitted,
        timeouts: Timeouts,
    ) -> Result<http::Response<Body>, RequestError> {
        let line = request_line(request.method().as_str(), &url);
        let (mut request, unfinished) = self.outgoing(url.clone(), request).await?;
        let (method, is_plain) = (request.method().clone(), is_plain(&request));
        if let Some(watch) = self.ledger.watch()
            && !watch.may_send(method.as_str(), &url, is_plain).await
        {
            return Err(RequestError::Denied);
        }
        secrets::add(&self.authority, &mut request).map_err(|denial| self.refuse(denial))?;
        headers::remove_rivals_of_secrets(request.headers_mut());
        let is_local = secret::is_loopback(&url);
        if is_local {
            request
                .headers_mut()
                .insert(SANDBOX_HEADER, HeaderValue::from_static("1"));
        }
        let client = self
            .clients
            .get(&self.authority.grant().http, &url)
            .map_err(|error| request_error(&error))?;
        let query = url.query().map(|query| format!("?{query}"));
        let entry = format!("{line}{}", query.unwrap_or_default());
        let noted = self.ledger.touch(Touch::Request, &entry);
        noted.map_err(|_| RequestError::Denied)?;
        let span = self.ledger.span.of_http_request(method.as_str(), || {
            let masked = self.authority.grant().scrubber.bytes(line.as_bytes());
            let masked = String::from_utf8_lossy(&masked);
            Activity::shorten(masked.split_once(' ').unwrap_or_default().1).into_owned()
        });
        let response = within(timeouts.first_byte, client.execute(request)).await;
        match &response {
            Ok(Ok(response)) => span.note_status(response.status().as_u16()),
            Ok(Err(_)) => span.fail("no_response"),
            Err(_) => span.fail("timeout"),
        }
        drop(span);
        let response = response?;
        let mut response = response
            .map_err(|error| request_error(&error))
            .inspect_err(|error| {
                if matches!(error, RequestError::PrivateAddress) {
                    let resource =
                        format!("{line} (at a private address, outside `private-networks`)");
                    self.ledger
                        .deny(Denial::new(Capability::Http, resource, Cause::NotGranted));
                }
            })?;
        if is_local && response.headers().contains_key(SANDBOX_HEADER) {
            let denial = Denial::new(Capability::Http, line, Cause::Protected);
            return Err(
                self.refuse(denial.because("it is toolcell's own page, which no grant opens"))
            );
        }
        if secrets::may_echo(&self.authority, &url) && secrets::is_encoded(response.headers()) {
            let resource = format!("{line} (its compressed answer, which could hold a secret)");
            return Err(self.refuse(Denial::new(Capability::Http, resource, Cause::Protected)));
        }
        self.ledger.watch().inspect(|watch| watch.gets_answer(&url));
        let scrubber = self.authority.grant().scrubber.clone();
        let status = response.status();
        let mut headers = secrets::scrub_headers(&scrubber, std::mem::take(response.headers_mut()));
        // The tool would resolve a relative location against the URL that it wrote.
        if let Some(location) = headers.get_mut(LOCATION).filter(|_| is_moved)
            && let Ok(absolute) = url.join(&String::from_utf8_lossy(location.as_bytes()))
            && let Ok(absolute) = absolute.as_str().parse()
        {
            *location = absolute;
        }
        if let Some(location) = headers.get(LOCATION).filter(|_| status.is_redirection()) {
            let location = String::from_utf8_lossy(location.as_bytes());
            self.authority
                .http
                .note_redirect(&url, &location, &mut self.redirects.lock());
        }
        self.count_download(
            headers
                .iter()
                .map(|(name, value)| name.as_str().len() + value.len())
                .sum(),
        )?;

        let download = Download {
            gate: self,
            response,
            scrubbing: (!scrubber.is_empty()).then(|| scrubber.stream()),
            is_by_line: (headers.get(CONTENT_TYPE))
                .is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream")),
            longest_pause: timeouts.between_bytes,
            _slot: slot,
            _unfinished_upload: unfinished,
        };
        let mut reply = http::Response::new(download.into_body());
        *reply.status_mut() = status;
        *reply.headers_mut() = headers;
        Ok(reply)
    }

    fn refuse(&self, denial: Denial) -> RequestError {
        self.ledger.deny(denial);
        RequestError::Denied
    }

    /// Builds the request to send. If the tool has written the whole body, this also gives the
    /// body's stream, which the tool may not have closed yet.
    async fn outgoing(
        self: &Arc<Self>,
        url: Url,
        request: http::Request<Body>,
    ) -> Result<(reqwest::Request, Option<Body>), RequestError> {
        let (mut parts, body) = request.into_parts();
        let declared_length: Option<u64> = parts
            .headers
            .get(CONTENT_LENGTH)
            .and_then(|length| length.to_str().ok()?.parse().ok());
        headers::remove_overrides(&mut parts.headers);
        let has_body = declared_length.is_some()
            || !matches!(parts.method, http::Method::GET | http::Method::HEAD);
        let mut request = reqwest::Request::new(parts.method, url);
        *request.headers_mut() = parts.headers;
        if !has_body {
            return Ok((request, None));
        }
        let mut rest = self.clone().metered(body);
        match upload::gather(&mut rest, declared_length).await? {
            Gathered::Whole(bytes) => {
                request
                    .headers_mut()
                    .insert(CONTENT_LENGTH, bytes.len().into());
                *request.body_mut() = Some(bytes.into());
                Ok((request, Some(rest)))
            }
            Gathered::Beginning(bytes) => {
                match declared_length {
                    Some(length) => request.headers_mut().insert(CONTENT_LENGTH, length.into()),
                    None => request
                        .headers_mut()
                        .insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
                };
                let whole = stream::iter([Ok(Bytes::from(bytes))]).chain(rest);
                *request.body_mut() = Some(reqwest::Body::wrap_stream(whole));
                Ok((request, None))
            }
        }
    }

    /// Wraps a request's body, so that its bytes count against the upload limit.
    fn metered(self: Arc<Self>, body: Body) -> Body {
        Box::pin(stream::try_unfold(
            (self, body),
            |(gate, mut body)| async move {
                let Some(chunk) = body.next().await else {
                    // The body of a tool that has died ends as if it were complete, and a server must not take it so.
                    let was_cut_short = gate.call_has_ended.load(Ordering::SeqCst);
                    return if was_cut_short {
                        Err(RequestError::ConnectionCut)
                    } else {
                        Ok(None)
                    };
                };
                let data = chunk?;
                gate.count_upload(data.len())?;
                Ok(Some((data, (gate, body))))
            },
        ))
    }

    fn count_upload(&self, bytes: usize) -> Result<(), RequestError> {
        if self.uploaded.fetch_add(bytes as u64, Ordering::Relaxed) + bytes as u64
            > MAX_UPLOAD_BYTES
        {
            self.ledger.pass_limit(ToolError::fixed_limit(format!(
                "{} uploaded",
                text::size(MAX_UPLOAD_BYTES)
            )));
            return Err(RequestError::UploadTooLarge);
        }
        Ok(())
    }

    fn count_download(&self, bytes: usize) -> Result<(), RequestError> {
        let limit = self.authority.limits.download;
        if self.downloaded.fetch_add(bytes as u64, Ordering::Relaxed) + bytes as u64 > limit {
            self.ledger.pass_limit(ToolError::past_limit(
                "the call received more",
                "download",
                limit,
            ));
            return Err(RequestError::DownloadTooLarge { limit });
        }
        Ok(())
    }
}
