//! HTTP with a bound on every size and wait, and no way down from TLS.

use std::error::Error as _;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder, Response};
use tokio::time::timeout;
use toolcell_core::Error;
use url::{Host, Url};

use super::Progress;

/// For manifests, tokens, keys and signatures.
pub const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
const IDLE: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 16 << 10;

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether nobody on the way can read or change what is sent.
pub fn is_protected(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

/// Whether the server at `from` may send us on to `to`.
pub fn may_lead(from: &Url, to: &Url) -> bool {
    is_protected(to) && (to.scheme() == "https" || from.scheme() == "http")
}

pub fn client(first: &Url) -> Result<Client, Error> {
    // An embedder may have chosen a provider already.
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds in a fraction of the time"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let redirects = Policy::custom(|attempt| {
        if attempt.previous().len() > MAX_REDIRECTS {
            attempt.error("it redirects in a loop")
        } else if attempt.previous().iter().all(|from| may_lead(from, attempt.url())) {
            attempt.follow()
        } else {
            attempt.error("it redirects to plain HTTP, which is refused")
        }
    });
    let builder = Client::builder()
        .user_agent(concat!("toolcell/", env!("CARGO_PKG_VERSION")))
        .referer(false)
        .redirect(redirects);
    (if is_loopback(first) { builder.no_proxy() } else { builder })
        .build()
        .map_err(failed("cannot start TLS"))
}

/// Names the innermost cause and never the URL, which a redirect may have given a token.
fn failed(what: &str) -> impl Fn(reqwest::Error) -> Error {
    move |error| {
        let error = error.without_url();
        let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
        Error::new(format!("{what}: {}", cause.unwrap_or(&error)))
    }
}

fn silent() -> Error {
    Error::new(format!("the server sent nothing for {IDLE:?}; try again later"))
}

pub async fn send(request: RequestBuilder, upload_bytes: usize) -> Result<Response, Error> {
    let patience = IDLE + Duration::from_secs(upload_bytes as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND);
    timeout(patience, request.send()).await.map_err(|_| silent())?.map_err(failed("cannot reach the server"))
}

pub async fn read(mut response: Response, limit: u64, progress: Progress<'_>) -> Result<Vec<u8>, Error> {
    let total = response.content_length();
    check_size(total.unwrap_or_default(), limit)?;
    let mut bytes = Vec::new();
    loop {
        let chunk = timeout(IDLE, response.chunk()).await.map_err(|_| silent())?;
        let Some(chunk) = chunk.map_err(failed("the download broke off, so try again"))? else {
            return Ok(bytes);
        };
        check_size((bytes.len() + chunk.len()) as u64, limit)?;
        bytes.extend_from_slice(&chunk);
        progress(bytes.len() as u64, total);
    }
}

pub async fn read_document(response: Response) -> Result<Vec<u8>, Error> {
    read(response, MAX_DOCUMENT_BYTES, &|_, _| ()).await
}

pub fn check_size(size: u64, limit: u64) -> Result<(), Error> {
    if size > limit {
        return Err(Error::new(format!("the download is larger than the limit of {} MiB", limit >> 20)));
    }
    Ok(())
}

pub fn is_page(bytes: &[u8]) -> bool {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start().starts_with(b"<")
}
