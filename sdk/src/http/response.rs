//! Reads a response's body as bytes, text or JSON. Text that is not valid in its encoding is an
//! error, and is never silently altered.

use std::fmt;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use serde::de::DeserializeOwned;

use super::Error;
use crate::Context;
use crate::executor::block_on;
use crate::failure::Kind;
use crate::host::{Body, Incoming};

type Result<T> = std::result::Result<T, Error>;

const QUOTED_BYTES: usize = 500;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A response whose body has not been read.
pub struct Response {
    pub(super) incoming: Incoming<Body>,
    pub(super) url: String,
    pub(super) label: String,
}

impl Response {
    /// The status code.
    pub fn status(&self) -> u16 {
        self.incoming.status
    }

    /// The URL that answered, after any redirects.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The first header of this name, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers()
            .find(|(other, _)| other.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }

    /// Every header, with its name in lower case.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.incoming
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Fails unless the status is from 200 to 299. The error quotes the start of the body, where a
    /// server says what was wrong, and waits up to a second for that.
    pub fn error_for_status(mut self) -> Result<Self> {
        let status = self.status();
        if (200..300).contains(&status) {
            return Ok(self);
        }
        let mut message = format!("{}: the server answered with status {status}", self.label);
        self.incoming.body.give_up_after(Duration::from_secs(1));
        let start = block_on(self.chunk()).ok().flatten().unwrap_or_default();
        let start = String::from_utf8_lossy(&start[..start.len().min(QUOTED_BYTES)]);
        let words = Vec::from_iter(start.split_whitespace()).join(" ");
        if !words.is_empty() && !words.contains(char::is_control) {
            message += &format!(": {words}");
        }
        Err(Error(crate::Error::new(Kind::Status(status), message)))
    }

    /// The next piece of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Vec<u8>>> {
        self.incoming
            .body
            .chunk()
            .await
            .context(&self.label)
            .map_err(Error)
    }

    /// The body's first `limit` bytes, or all of a shorter one. The rest is not waited for.
    pub async fn bytes_up_to(mut self, limit: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < limit
            && let Some(chunk) = self.chunk().await?
        {
            bytes.extend_from_slice(&chunk[..chunk.len().min(limit - bytes.len())]);
        }
        Ok(bytes)
    }

    /// The whole body.
    pub async fn bytes(self) -> Result<Vec<u8>> {
        self.bytes_up_to(usize::MAX).await
    }

    /// The body, decoded by its byte order mark, or else by the `charset` of its `Content-Type`, or else as
    /// UTF-8. Bytes that are not valid there are an error; [`bytes`](Self::bytes) gives those.
    pub async fn text(self) -> Result<String> {
        let declared = self.declared_encoding();
        let label = self.label.clone();
        let body = self.bytes().await?;
        let (encoding, mark) = Encoding::for_bom(&body).unwrap_or((declared.unwrap_or(UTF_8), 0));
        let text = encoding.decode_without_bom_handling_and_without_replacement(&body[mark..]);
        let name = encoding.name();
        text.map(String::from)
            .with_context(|| {
                format!("{label}: the response is not valid {name} text; read it with `bytes`")
            })
            .map_err(Error)
    }

    fn declared_encoding(&self) -> Option<&'static Encoding> {
        let mut parameters = self
            .header("content-type")?
            .split(';')
            .filter_map(|pair| pair.split_once('='));
        let (_, charset) =
            parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
        Encoding::for_label_no_replacement(charset.trim().trim_matches(['"', '\'']).as_bytes())
    }

    /// The body, decoded from JSON.
    pub async fn json<T: DeserializeOwned>(self) -> Result<T> {
        let context = format!(
            "{}: the response (status {}) is not the JSON expected",
            self.label,
            self.status()
        );
        serde_json::from_slice(without_mark(&self.bytes().await?))
            .context(context)
            .map_err(Error)
    }
}

fn without_mark(body: &[u8]) -> &[u8] {
    body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body)
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {}", self.status(), self.label)
    }
}
