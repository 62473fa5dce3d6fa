//! Sends an admitted request, and meters what goes each way.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::HeaderValue;
use http::header::{CONTENT_LENGTH, LOCATION, TRANSFER_ENCODING};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use toolcell_core::policy::{Authority, Redirects, request_line};
use toolcell_core::scrub::ScrubbedStream;
use toolcell_core::{Capability, Cause, Denial, ToolError};
use url::Url;
use wasmtime_wasi_http::{Error as HttpError, RequestOptions, WasiBody};

use super::client::{Clients, wasi_error};
use super::upload::{self, Gathered};
use super::{headers, secrets};
use crate::touched::Touch;
use crate::{Record, failure, lock};

const MAX_UPLOAD_BYTES: u64 = 64 << 20;
const MAX_OPEN_REQUESTS: usize = 64;

/// What the guest has yet to write of a request's body.
type Upload = BoxStream<'static, Result<Bytes, HttpError>>;

/// All of one call's requests.
pub struct Traffic {
    pub authority: Arc<Authority>,
    pub record: Arc<Record>,
    pub redirects: Mutex<Redirects>,
    clients: Arc<Clients>,
    open: Arc<Semaphore>,
    uploaded: AtomicU64,
    downloaded: AtomicU64,
    call_has_ended: AtomicBool,
}

async fn within<T>(
    limit: Option<Duration>,
    late: HttpError,
    work: impl Future<Output = T>,
) -> Result<T, HttpError> {
    match limit {
        Some(limit) => tokio::time::timeout(limit, work).await.map_err(|_| late),
        None => Ok(work.await),
    }
}

impl Traffic {
    pub fn new(clients: Arc<Clients>, authority: Arc<Authority>, record: Arc<Record>) -> Self {
        let open = Arc::new(Semaphore::new(MAX_OPEN_REQUESTS));
        Self {
            authority,
            record,
            redirects: Mutex::default(),
            clients,
            open,
            uploaded: 0.into(),
            downloaded: 0.into(),
            call_has_ended: false.into(),
        }
    }

    pub fn note_call_ended(&self) {
        self.call_has_ended.store(true, Ordering::SeqCst);
    }

    /// Counts a request as open, until its response is dropped.
    pub fn open_one(&self) -> Result<OwnedSemaphorePermit, HttpError> {
        self.open.clone().try_acquire_owned().map_err(|_| {
            self.record.note_shortage(failure::fixed_limit(format!("{MAX_OPEN_REQUESTS} open requests")));
            HttpError::ConnectionLimitReached
        })
    }

    pub async fn exchange(
        self: Arc<Self>,
        slot: OwnedSemaphorePermit,
        url: Url,
        request: http::Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<http::Response<WasiBody>, HttpError> {
        let line = request_line(request.method().as_str(), &url);
        let (mut request, unfinished) = self.outgoing(url.clone(), request).await?;
        secrets::add(&self.authority, &mut request).map_err(|denial| self.refuse(denial))?;
        headers::remove_rivals_of_secrets(request.headers_mut());
        let client =
            self.clients.get(&self.authority.grant().http, &url).map_err(|error| wasi_error(&error))?;
        self.record.touch(
            Touch::Request,
            &format!("{line}{}", url.query().map(|query| format!("?{query}")).unwrap_or_default()),
        );
        let patience = options
            .first_byte_timeout
            .map(|limit| limit.saturating_add(options.connect_timeout.unwrap_or_default()));
        let response = within(patience, HttpError::ConnectionReadTimeout, client.execute(request)).await?;
        let mut response = response.map_err(|error| wasi_error(&error)).inspect_err(|error| {
            if matches!(error, HttpError::DestinationIpProhibited) {
                let resource = format!("{line} (at a private address, outside `private-networks`)");
                self.record.deny(Denial::new(Capability::Http, resource, Cause::NotGranted));
            }
        })?;
        if secrets::may_echo(&self.authority, &url) && secrets::is_encoded(response.headers()) {
            let resource = format!("{line} (its compressed answer, which could hold a secret)");
            return Err(self.refuse(Denial::new(Capability::Http, resource, Cause::Protected)));
        }
        let scrubber = self.authority.grant().scrubber.clone();
        let (status, headers) =
            (response.status(), secrets::scrub_headers(&scrubber, std::mem::take(response.headers_mut())));
        if let Some(location) = headers.get(LOCATION).filter(|_| status.is_redirection()) {
            let location = String::from_utf8_lossy(location.as_bytes());
            self.authority.http.note_redirect(&url, &location, &mut lock(&self.redirects));
        }
        self.count_download(headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum())?;

        let pause = options.between_bytes_timeout;
        let scrubbing = (!scrubber.is_empty()).then(|| scrubber.stream());
        // Dropping a body that the guest has not finished yet would make its last flush fail.
        let held = (slot, unfinished);
        let chunks = stream::try_unfold(Some((self, response, held, scrubbing)), move |state| async move {
            let Some((traffic, mut response, held, mut scrubbing)) = state else { return Ok(None) };
            loop {
                let chunk = within(pause, HttpError::ConnectionReadTimeout, response.chunk()).await?;
                let Some(mut chunk) = chunk.map_err(|_| HttpError::HttpResponseIncomplete)? else {
                    let rest = scrubbing.map(ScrubbedStream::finish).filter(|rest| !rest.is_empty());
                    return Ok(rest.map(|rest| (Frame::data(rest.into()), None)));
                };
                traffic.count_download(chunk.len())?;
                if let Some(scrubbing) = &mut scrubbing {
                    chunk = scrubbing.push(&chunk).into();
                }
                if !chunk.is_empty() {
                    return Ok(Some((Frame::data(chunk), Some((traffic, response, held, scrubbing)))));
                }
            }
        });
        let mut reply = http::Response::new(BodyExt::boxed_unsync(StreamBody::new(chunks)));
        (*reply.status_mut(), *reply.headers_mut()) = (status, headers);
        Ok(reply)
    }

    pub fn refuse(&self, denial: Denial) -> HttpError {
        self.record.deny(denial);
        HttpError::HttpRequestDenied
    }

    /// The request to send, and the guest's end of a body that it has written in full but may not have finished.
    async fn outgoing(
        self: &Arc<Self>,
        url: Url,
        request: http::Request<WasiBody>,
    ) -> Result<(reqwest::Request, Option<Upload>), HttpError> {
        let (mut parts, body) = request.into_parts();
        let declared_length: Option<u64> =
            parts.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        headers::remove_overrides(&mut parts.headers);
        let has_body =
            declared_length.is_some() || !matches!(parts.method, http::Method::GET | http::Method::HEAD);
        let mut request = reqwest::Request::new(parts.method, url);
        *request.headers_mut() = parts.headers;
        if !has_body {
            return Ok((request, None));
        }
        let mut rest = self.clone().metered(body);
        match upload::gather(&mut rest, declared_length).await? {
            Gathered::Whole(bytes) => {
                request.headers_mut().insert(CONTENT_LENGTH, bytes.len().into());
                *request.body_mut() = Some(bytes.into());
                Ok((request, Some(rest)))
            }
            Gathered::Beginning(bytes) => {
                match declared_length {
                    Some(length) => request.headers_mut().insert(CONTENT_LENGTH, length.into()),
                    None => {
                        request.headers_mut().insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"))
                    }
                };
                let whole = stream::iter([Ok(Bytes::from(bytes))]).chain(rest);
                *request.body_mut() = Some(reqwest::Body::wrap_stream(whole));
                Ok((request, None))
            }
        }
    }

    /// The bytes of a request's body, counted against the limit. Trailers are left out.
    fn metered(self: Arc<Self>, body: WasiBody) -> Upload {
        Box::pin(stream::try_unfold((self, body), |(traffic, mut body)| async move {
            let Some(frame) = body.frame().await else {
                // wasmtime ends the body of a dead guest as if it were complete, and a server must not take it so.
                let was_cut_short = traffic.call_has_ended.load(Ordering::SeqCst);
                return if was_cut_short { Err(HttpError::ConnectionTerminated) } else { Ok(None) };
            };
            let data = frame?.into_data().unwrap_or_default();
            traffic.count_upload(data.len())?;
            Ok(Some((data, (traffic, body))))
        }))
    }

    fn count_upload(&self, bytes: usize) -> Result<(), HttpError> {
        if self.uploaded.fetch_add(bytes as u64, Ordering::Relaxed) + bytes as u64 > MAX_UPLOAD_BYTES {
            self.record
                .pass_limit(failure::fixed_limit(format!("{} uploaded", failure::size(MAX_UPLOAD_BYTES))));
            return Err(HttpError::HttpRequestBodySize(None));
        }
        Ok(())
    }

    fn count_download(&self, bytes: usize) -> Result<(), HttpError> {
        let limit = self.authority.limits.download;
        if self.downloaded.fetch_add(bytes as u64, Ordering::Relaxed) + bytes as u64 > limit {
            self.record.pass_limit(ToolError::past_limit("the call received more", "download", limit));
            return Err(HttpError::HttpResponseBodySize(Some(limit)));
        }
        Ok(())
    }
}
