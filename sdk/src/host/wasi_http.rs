//! Sends one request over `wasi:http`, follows no redirect, and puts the host's error codes into
//! words.

use std::time::{Duration, Instant};

use url::Position;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, IncomingBody, Method, OutgoingBody, OutgoingRequest, Scheme, http_error_code,
};
use wasip2::io::streams::{InputStream, StreamError};

use super::reactor::ready;
use super::values::{Incoming, Outgoing};
use crate::failure::Kind;
use crate::{Context, Error, Result};

const CHUNK: u64 = 64 << 10;

pub(crate) struct Body {
    // The stream is a child of the body, so it has to be dropped first.
    stream: InputStream,
    _body: IncomingBody,
    deadline: Option<Instant>,
}

impl Body {
    pub fn give_up_after(&mut self, patience: Duration) {
        let end = Instant::now() + patience;
        self.deadline = Some(self.deadline.map_or(end, |deadline| deadline.min(end)));
    }

    pub async fn chunk(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            ready(self.stream.subscribe(), self.deadline).await?;
            match self.stream.read(CHUNK) {
                Ok(chunk) if chunk.is_empty() => {}
                Ok(chunk) => return Ok(Some(chunk)),
                Err(StreamError::Closed) => return Ok(None),
                Err(StreamError::LastOperationFailed(error)) => {
                    return Err(http_error_code(&error)
                        .map_or_else(|| Error::msg(error.to_debug_string()), explain));
                }
            }
        }
    }
}

pub(crate) async fn send(outgoing: &Outgoing) -> Result<Incoming<Body>> {
    let request = head(outgoing)?;
    let body = request
        .body()
        .ok()
        .context("the request has no body to write")?;
    let pending = outgoing_handler::handle(request, None).map_err(explain)?;
    // If the upload fails, the response says why.
    let _ = upload(body, outgoing).await;
    ready(pending.subscribe(), outgoing.deadline).await?;
    let response = pending
        .get()
        .and_then(Result::ok)
        .context("no response came")?
        .map_err(explain)?;
    let headers = response.headers().entries().into_iter();
    let headers = headers.map(|(name, value)| (name.to_ascii_lowercase(), header_text(value)));
    let body = response
        .consume()
        .ok()
        .context("the response has no body to read")?;
    let stream = body
        .stream()
        .ok()
        .context("the response has no body to read")?;
    Ok(Incoming {
        status: response.status(),
        headers: headers.collect(),
        body: Body {
            stream,
            _body: body,
            deadline: outgoing.deadline,
        },
    })
}

/// A header that is not UTF-8 is read as ISO-8859-1, as HTTP first defined it, which loses no byte.
fn header_text(value: Vec<u8>) -> String {
    String::from_utf8(value)
        .unwrap_or_else(|error| error.as_bytes().iter().copied().map(char::from).collect())
}

fn head(
    Outgoing {
        method,
        url,
        headers,
        body,
        ..
    }: &Outgoing,
) -> Result<OutgoingRequest> {
    let fields = Fields::new();
    for (name, value) in headers {
        let appended = fields.append(name, value.as_bytes());
        appended
            .ok()
            .with_context(|| format!("the header {name:?} is malformed or cannot be set"))?;
    }
    if !body.is_empty() || matches!(method.as_str(), "POST" | "PUT" | "PATCH") {
        fields.set("content-length", &[body.len().to_string().into_bytes()])?;
    }
    let request = OutgoingRequest::new(fields);
    request
        .set_method(&Method::Other(method.clone()))
        .ok()
        .context("that is not an HTTP method")?;
    let scheme = if url.scheme() == "https" {
        Scheme::Https
    } else {
        Scheme::Http
    };
    request
        .set_scheme(Some(&scheme))
        .and_then(|()| request.set_authority(Some(&url[Position::BeforeHost..Position::AfterPort])))
        .and_then(|()| {
            request.set_path_with_query(Some(&url[Position::BeforePath..Position::AfterQuery]))
        })
        .ok()
        .context("the URL holds a character that has to be percent-encoded, or is too long")?;
    Ok(request)
}

async fn upload(body: OutgoingBody, outgoing: &Outgoing) -> Result<()> {
    let mut rest = outgoing.body.as_slice();
    if !rest.is_empty() {
        let stream = body
            .write()
            .ok()
            .context("the request has no body to write")?;
        while !rest.is_empty() {
            ready(stream.subscribe(), outgoing.deadline).await?;
            let (now, later) = rest.split_at(stream.check_write()?.min(rest.len() as u64) as usize);
            stream.write(now)?;
            rest = later;
        }
        stream.flush()?;
        ready(stream.subscribe(), outgoing.deadline).await?;
    }
    OutgoingBody::finish(body, None).map_err(explain)
}

fn explain(code: ErrorCode) -> Error {
    let is_denied = matches!(
        code,
        ErrorCode::HttpRequestDenied | ErrorCode::DestinationIpProhibited
    );
    let message = match code {
        ErrorCode::HttpRequestDenied => "denied: this call may not make that request",
        ErrorCode::DestinationIpProhibited => "denied: that name leads to a private address",
        ErrorCode::DnsError(_) | ErrorCode::DnsTimeout => "the host's name could not be resolved",
        ErrorCode::ConnectionRefused => "the connection was refused",
        ErrorCode::ConnectionTerminated => "the connection was closed",
        ErrorCode::ConnectionTimeout | ErrorCode::ConnectionReadTimeout => {
            return Error::timed_out();
        }
        ErrorCode::ConnectionLimitReached => "this call has too many requests open",
        ErrorCode::TlsCertificateError => "the server's certificate is not trusted",
        ErrorCode::TlsProtocolError => "the TLS handshake failed",
        ErrorCode::HttpRequestBodySize(_) => "the request's body is too large",
        ErrorCode::HttpResponseBodySize(_) => "the response is larger than the download limit",
        ErrorCode::HttpResponseIncomplete => "the response was cut short",
        other => return Error::msg(format_args!("the request failed ({other:?})")),
    };
    Error::new(if is_denied { Kind::Denied } else { Kind::Other }, message)
}
