//! The HTTP client for downloads. Every size and wait is bounded, and no redirect leads from TLS to
//! plain HTTP.
//!
//! Redirects are followed in [`send`] and nowhere else, so that a credential stays with its origin
//! on every hop.

use std::error::Error as _;
use std::io::Read;
use std::time::{Duration, Instant};

use flate2::read::MultiGzDecoder;
use reqwest::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap,
    HeaderValue, LOCATION, RETRY_AFTER,
};
use reqwest::redirect::Policy;
use reqwest::{Body, Client, Method, Request, RequestBuilder, Response, StatusCode};
use tokio::time::timeout;
use toolcell_core::{Error, json, text};
use url::{Host, Url};

/// A callback that is told how many bytes of a component have come, and the total if that is known.
pub type Progress<'a> = &'a (dyn Fn(u64, Option<u64>) + Sync);

/// The largest manifest, token, key or signature.
pub const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
const IDLE: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 16 << 10;
const SLOWEST_DOWNLOAD_BYTES_PER_SECOND: u64 = 1 << 10;
/// The pause before each retry, unless the server names one.
const RETRY_PAUSES: [Duration; 3] = [
    Duration::from_millis(250),
    Duration::from_millis(500),
    Duration::from_secs(1),
];
/// A server that asks for a longer pause than this is not waited for.
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(10);

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether nobody on the way can read or change what is sent.
pub fn is_confidential(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

/// Whether the server at `from` may send us on to `to`.
pub fn may_lead(from: &Url, to: &Url) -> bool {
    is_confidential(to) && (to.scheme() == "https" || from.scheme() == "http")
}

pub fn client(first: &Url) -> Result<Client, Error> {
    // This fails, harmlessly, if an embedder has already installed a cryptography provider.
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds in a fraction of the time"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = || {
        let plain = (ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let builder = Client::builder()
            .user_agent(concat!("toolcell/", env!("CARGO_PKG_VERSION")))
            .default_headers(HeaderMap::from_iter([plain]))
            .redirect(Policy::none());
        if is_loopback(first) {
            builder.no_proxy()
        } else {
            builder
        }
    };
    match builder().build() {
        // Plain HTTP needs no certificates. A redirect to TLS then finds nobody trusted.
        Err(_) if first.scheme() == "http" => builder().tls_certs_only([]).build(),
        built => built,
    }
    .map_err(|error| {
        let error = failed("cannot start TLS")(error);
        Error::new(format!(
            "{error}; install the system's certificates, or name a file of them in SSL_CERT_FILE"
        ))
    })
}

/// Makes an error that names the innermost cause. It never names the URL, to which a redirect may
/// have added a token.
fn failed(what: &str) -> impl Fn(reqwest::Error) -> Error {
    move |error| {
        let error = error.without_url();
        let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
        Error::new(format!("{what}: {}", cause.unwrap_or(&error)))
    }
}

fn silent() -> Error {
    Error::new(format!(
        "the server sent nothing for {IDLE:?}; try again later"
    ))
}

/// A callback that is told of each redirect before it is followed, and can refuse it.
pub type OnRedirect<'a> = &'a (dyn Fn(&Url) -> Result<(), Error> + Sync);

/// How [`send`] treats a request's redirects.
#[derive(Clone, Copy, Default)]
pub struct Redirects<'a> {
    /// Whether the body is being published. Any other body may hold a credential, and stays with its origin.
    pub has_public_body: bool,
    pub check: Option<OnRedirect<'a>>,
}

/// Sends `request` and follows its redirects. Once one leaves the origin, no later hop has the request's credentials.
pub async fn send(request: RequestBuilder, redirects: Redirects<'_>) -> Result<Response, Error> {
    let (client, request) = request.build_split();
    let mut request = request.map_err(failed("cannot make the request"))?;
    for _ in 0..=MAX_REDIRECTS {
        let response = send_with_retries(&client, &request).await?;
        let Some(target) = redirect_target(&response)? else {
            return Ok(response);
        };
        redirects.check.map_or(Ok(()), |check| check(&target))?;
        redirect(
            &mut request,
            response.status(),
            target,
            redirects.has_public_body,
        )?;
    }
    Err(Error::new("it redirects in a loop"))
}

/// Whether an answer tells of the server's state at the moment, and not of what was asked for.
pub fn may_pass(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502..=504)
}

/// Sends `request` again, a few times, while its answer is one that may pass. Gives the last answer.
async fn send_with_retries(client: &Client, request: &Request) -> Result<Response, Error> {
    for usual_pause in RETRY_PAUSES {
        let response = send_once(client, request).await?;
        let asked = (response.headers().get(RETRY_AFTER))
            .and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let pause = asked.map_or(usual_pause, Duration::from_secs);
        if !may_pass(response.status()) || pause > LONGEST_RETRY_PAUSE {
            return Ok(response);
        }
        drop(response);
        tokio::time::sleep(pause).await;
    }
    send_once(client, request).await
}

async fn send_once(client: &Client, request: &Request) -> Result<Response, Error> {
    let upload_bytes = request
        .body()
        .and_then(Body::as_bytes)
        .map_or(0, <[u8]>::len);
    let patience =
        IDLE + Duration::from_secs(upload_bytes as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND);
    let copy = request
        .try_clone()
        .ok_or_else(|| Error::new("cannot send a streamed body"))?;
    timeout(patience, client.execute(copy))
        .await
        .map_err(|_| silent())?
        .map_err(failed("cannot reach the server"))
}

/// Where `response` redirects to, or None if it is not a redirect.
fn redirect_target(response: &Response) -> Result<Option<Url>, Error> {
    let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
    let Some(location) = response.headers().get(LOCATION).filter(|_| is_redirect) else {
        return Ok(None);
    };
    let target = (str::from_utf8(location.as_bytes()).ok())
        .and_then(|location| response.url().join(location).ok())
        .filter(|target| matches!(target.scheme(), "http" | "https"))
        .ok_or_else(|| Error::new("it redirects to something that is not an https:// URL"))?;
    if !may_lead(response.url(), &target) {
        return Err(Error::new("it redirects to plain HTTP, which is refused"));
    }
    Ok(Some(target))
}

/// Turns `request` into the next hop's.
fn redirect(
    request: &mut Request,
    status: StatusCode,
    target: Url,
    has_public_body: bool,
) -> Result<(), Error> {
    let keeps_method = match status {
        StatusCode::SEE_OTHER => false,
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => request.method() != Method::POST,
        _ => true,
    };
    if !keeps_method {
        *request.method_mut() = Method::GET;
        *request.body_mut() = None;
        request.headers_mut().remove(CONTENT_TYPE);
        request.headers_mut().remove(CONTENT_LENGTH);
    }
    if target.origin() != request.url().origin() {
        if request.body().is_some() && !has_public_body {
            return Err(withheld_from(&target));
        }
        // Only headers that are known to be harmless go on, so a new kind of credential needs no change here.
        let harmless = [ACCEPT, CONTENT_TYPE, CONTENT_LENGTH].into_iter();
        let kept: HeaderMap = harmless
            .filter_map(|name| {
                request
                    .headers()
                    .get(&name)
                    .cloned()
                    .map(|value| (name, value))
            })
            .collect();
        *request.headers_mut() = kept;
    }
    *request.url_mut() = target;
    Ok(())
}

/// The error for a request that needs credentials, and was redirected to `target`, which may not
/// have them.
pub fn withheld_from(target: &Url) -> Error {
    Error::new(format!(
        "it redirects to {}, which is not given the credentials of another server; tell its operator",
        target.origin().ascii_serialization()
    ))
}

/// `url` without the parts that may hold a token.
pub fn without_secrets(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// The body, decoded. It is held to `limit` both as it is sent and as it is decoded.
pub async fn read(
    response: Response,
    limit: u64,
    progress: Progress<'_>,
) -> Result<Vec<u8>, Error> {
    // Object stores send a file as it was uploaded, whatever the request accepts.
    let coding = (response.headers().get(CONTENT_ENCODING))
        .map(|coding| String::from_utf8_lossy(coding.as_bytes()).to_ascii_lowercase());
    match coding.as_deref().unwrap_or_default() {
        "gzip" | "x-gzip" => {
            let packed = read_as_sent(response, limit, progress).await?;
            let unpacked = tokio::task::spawn_blocking(move || gunzip(&packed, limit)).await;
            unpacked.map_err(|error| Error::new(error.to_string()))?
        }
        coding @ ("br" | "compress" | "deflate" | "zstd") => Err(Error::new(format!(
            "the server sent it encoded as {coding}; have it served plain, or as gzip"
        ))),
        // Some servers put a charset here, or other words that are no coding.
        _ => read_as_sent(response, limit, progress).await,
    }
}

fn gunzip(packed: &[u8], limit: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let mut decoder = MultiGzDecoder::new(packed).take(limit + 1);
    decoder.read_to_end(&mut bytes).map_err(|error| {
        Error::new(format!(
            "the server says that it is gzip, and it does not decode ({error}); tell its operator"
        ))
    })?;
    check_size(bytes.len() as u64, limit).map(|()| bytes)
}

async fn read_as_sent(
    mut response: Response,
    limit: u64,
    progress: Progress<'_>,
) -> Result<Vec<u8>, Error> {
    let total = response.content_length();
    check_size(total.unwrap_or_default(), limit)?;
    let mut bytes = Vec::new();
    let started = Instant::now();
    loop {
        let chunk = timeout(IDLE, response.chunk())
            .await
            .map_err(|_| silent())?;
        let Some(chunk) = chunk.map_err(failed("the download broke off, so try again"))? else {
            return Ok(bytes);
        };
        check_size((bytes.len() + chunk.len()) as u64, limit)?;
        bytes.extend_from_slice(&chunk);
        progress(bytes.len() as u64, total);
        let earned = Duration::from_secs(bytes.len() as u64 / SLOWEST_DOWNLOAD_BYTES_PER_SECOND);
        if started.elapsed() > IDLE + earned {
            return Err(Error::new(
                "the server sends less than 1 KiB a second; try again later",
            ));
        }
    }
}

pub async fn read_document(response: Response) -> Result<Vec<u8>, Error> {
    read(response, MAX_DOCUMENT_BYTES, &|_, _| ()).await
}

/// Parses a registry's JSON, unless it holds too many values.
pub fn parse<T: serde::de::DeserializeOwned>(document: &[u8]) -> serde_json::Result<T> {
    json::parse(document, json::MAX_VALUES)
}

pub fn check_size(size: u64, limit: u64) -> Result<(), Error> {
    if size > limit {
        return Err(Error::new(format!(
            "the download is larger than the limit of {} MiB",
            limit >> 20
        )));
    }
    Ok(())
}

pub fn is_page(bytes: &[u8]) -> bool {
    text::without_bom(bytes)
        .trim_ascii_start()
        .starts_with(b"<")
}

#[cfg(test)]
mod tests {
    use reqwest::header::{AUTHORIZATION, HeaderValue};

    use super::*;

    #[test]
    fn a_compressed_body_is_held_to_the_limit_as_it_is_decoded() {
        let mut packed = Vec::new();
        flate2::read::GzEncoder::new(std::io::repeat(0).take(1 << 20), Default::default())
            .read_to_end(&mut packed)
            .unwrap();
        assert_eq!(gunzip(&packed, 1 << 20).unwrap().len(), 1 << 20);
        let error = gunzip(&packed, (1 << 20) - 1).unwrap_err();
        assert!(error.to_string().contains("larger than the limit"));
    }

    #[test]
    fn another_scheme_host_or_port_gets_no_credential() {
        for (target, is_same_origin) in [
            ("https://registry.example/elsewhere", true),
            ("https://REGISTRY.example:443/", true),
            ("https://registry.example:8443/", false),
            ("https://blobs.registry.example/", false),
            ("https://registry.example@other.example/", false),
            ("http://registry.example:443/", false),
        ] {
            let mut request =
                Request::new(Method::POST, "https://registry.example/".parse().unwrap());
            request
                .headers_mut()
                .insert(AUTHORIZATION, HeaderValue::from_static("Basic bWU6cHc="));
            *request.body_mut() = Some("refresh_token=mine".into());
            let hop = |has_public_body| {
                let (mut next, status) =
                    (request.try_clone().unwrap(), StatusCode::TEMPORARY_REDIRECT);
                redirect(&mut next, status, target.parse().unwrap(), has_public_body).map(|()| next)
            };
            assert_eq!(
                hop(true).unwrap().headers().contains_key(AUTHORIZATION),
                is_same_origin,
                "{target}"
            );
            assert_eq!(hop(false).is_ok(), is_same_origin, "{target}");
        }
    }
}
