//! The one gate that every guest request passes.

mod client;
mod exchange;
mod headers;
mod secrets;
mod upload;

use std::sync::Arc;

use toolcell_core::policy::Authority;
use url::Url;
use wasmtime_wasi_http::{Error as HttpError, RequestOptions, WasiBody, WasiHttpHooks};

pub use self::client::Clients;
use self::exchange::Traffic;
use crate::{Record, lock};

type Done = Box<dyn Future<Output = Result<(), HttpError>> + Send>;
type Reply = Box<dyn Future<Output = Result<(http::Response<WasiBody>, Done), HttpError>> + Send>;

pub struct Gate(Arc<Traffic>);

impl Gate {
    pub fn new(clients: Arc<Clients>, authority: Arc<Authority>, record: Arc<Record>) -> Self {
        Self(Arc::new(Traffic::new(clients, authority, record)))
    }

    /// Parses the URL once: what is checked here is what is sent.
    fn admit(&self, request: &http::Request<WasiBody>) -> Result<Url, HttpError> {
        let url = Url::parse(&request.uri().to_string()).map_err(|_| HttpError::HttpRequestUriInvalid)?;
        let (Traffic { authority, redirects, .. }, method) = (&*self.0, request.method().as_str());
        if let Err(cause) = authority.http.check(method, &url, &lock(redirects)) {
            return Err(self.0.refuse(authority.http_denial(method, &url, cause)));
        }
        Ok(url)
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.0.note_call_ended();
    }
}

impl WasiHttpHooks for Gate {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Done,
    ) -> Reply {
        // Counted here, so that which requests pass the limit does not depend on when their tasks run.
        let admitted = self.admit(&request).and_then(|url| Ok((self.0.open_one()?, url)));
        let traffic = self.0.clone();
        Box::new(async move {
            let (slot, url) = admitted?;
            let response = traffic.exchange(slot, url, request, options.unwrap_or_default()).await?;
            Ok((response, Box::new(async { Ok(()) }) as Done))
        })
    }

    /// The client derives it from the checked URL.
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
