//! `wasi:http` over the broker's gate. It only translates, and no request has another way out.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use toolcell_broker::Broker;
use toolcell_broker::http::{Body, RequestError, Timeouts};
use wasmtime_wasi_http::{Error as HttpError, RequestOptions, WasiBody, WasiHttpHooks};

type Done = Box<dyn Future<Output = Result<(), HttpError>> + Send>;
type Reply = Box<dyn Future<Output = Result<(http::Response<WasiBody>, Done), HttpError>> + Send>;

/// Sends a guest's requests. Dropping it tells the broker that the guest has stopped.
pub struct Requests(pub Arc<Broker>);

impl Drop for Requests {
    fn drop(&mut self) {
        self.0.end_uploads();
    }
}

/// Converts a request's body for the broker, and leaves out its trailers.
fn from_guest(body: WasiBody) -> Body {
    body.into_data_stream()
        .map_err(|error| RequestError::Upload(Box::new(error)))
        .boxed()
}

fn to_guest(body: Body) -> WasiBody {
    BodyExt::boxed_unsync(StreamBody::new(
        body.map_ok(Frame::data).map_err(wasi_error),
    ))
}

fn timeouts(options: RequestOptions) -> Timeouts {
    let connecting = options.connect_timeout.unwrap_or_default();
    let first_byte = options
        .first_byte_timeout
        .map(|limit| limit.saturating_add(connecting));
    Timeouts {
        first_byte,
        between_bytes: options.between_bytes_timeout,
    }
}

fn wasi_error(error: RequestError) -> HttpError {
    match error {
        RequestError::InvalidUrl => HttpError::HttpRequestUriInvalid,
        RequestError::Denied => HttpError::HttpRequestDenied,
        RequestError::PrivateAddress => HttpError::DestinationIpProhibited,
        RequestError::TooManyOpen => HttpError::ConnectionLimitReached,
        RequestError::UploadTooLarge => HttpError::HttpRequestBodySize(None),
        RequestError::DownloadTooLarge { limit } => HttpError::HttpResponseBodySize(Some(limit)),
        RequestError::NameNotFound => HttpError::DnsError {
            rcode: None,
            info_code: None,
        },
        RequestError::Certificate => HttpError::TlsCertificateError,
        RequestError::Tls => HttpError::TlsProtocolError,
        RequestError::Configuration => HttpError::ConfigurationError,
        RequestError::ConnectionRefused => HttpError::ConnectionRefused,
        RequestError::ConnectionCut => HttpError::ConnectionTerminated,
        RequestError::TimedOut => HttpError::ConnectionReadTimeout,
        RequestError::ResponseIncomplete => HttpError::HttpResponseIncomplete,
        RequestError::Upload(error) => error
            .downcast()
            .map_or(HttpError::ConnectionTerminated, |error| *error),
    }
}

impl WasiHttpHooks for Requests {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Done,
    ) -> Reply {
        let gate = self.0.http().clone();
        let admitted = gate.admit(request.map(from_guest)).map_err(wasi_error);
        Box::new(async move {
            let response = gate
                .send(admitted?, timeouts(options.unwrap_or_default()))
                .await
                .map_err(wasi_error)?;
            Ok((response.map(to_guest), Box::new(async { Ok(()) }) as Done))
        })
    }

    /// wasmtime must not set the `Host` header, since the client derives it from the checked URL.
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn p2_outgoing_body_buffer_chunks(&mut self) -> usize {
        4
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        64 << 10
    }
}
