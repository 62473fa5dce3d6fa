//! `builtin:fetch`. A call reaches only its URL, and where that redirects.

mod body;
mod markdown;
mod table;
mod text;

use siphasher::sip::SipHasher13;
use toolcell_sdk::prelude::*;
use url::{Position, Url};

use crate::body::Body;

const MAX_REDIRECTS: usize = 10;
const MAX_BODY_BYTES: usize = 10_000_000;
/// The largest image that still fits the default `output` limit once it is in base64.
const MAX_IMAGE_BYTES: usize = 3_000_000;
const MAX_ERROR_BODY_BYTES: usize = 100_000;
const ERROR_CHARACTERS: usize = 500;
const MAX_PAGE_CHARACTERS: u32 = 100_000;

struct Fetch;

#[agent_tools]
impl Fetch {
    /// GET a URL, following redirects. Gives HTML as Markdown, other text as it is, and images as
    /// images. Long text is paged.
    #[requires(optional(secret = "*"))]
    async fn fetch_url(
        &self,
        /// An http or https URL.
        url: FetchUrl,
        /// Give HTML as it is.
        raw: Option<bool>,
        /// Characters to skip.
        offset: Option<u32>,
        /// The most characters to give; 20000 by default, and never more than 100000.
        limit: Option<u32>,
        /// From the note that said how to continue. With it, a change to the earlier pages is an error.
        digest: Option<String>,
    ) -> Result<Content> {
        let limit = limit.unwrap_or(20_000).min(MAX_PAGE_CHARACTERS);
        if limit == 0 {
            bail!("limit must be at least 1");
        }
        let request = http::get(&url)
            .header("user-agent", "toolcell")
            .header("accept-encoding", "identity");
        let response = request
            .header("accept", "*/*")
            .follow_redirects(MAX_REDIRECTS)
            .send()
            .await?;
        let asked = Url::parse(url.as_ref())?;
        let found = Url::parse(response.url())?;
        let content_type = response.header("content-type").map(String::from);
        if !(200..300).contains(&response.status()) {
            return Err(refusal(response, &found, content_type.as_deref()).await);
        }
        let bytes = download(response).await?;
        let text = match Body::new(&bytes, content_type.as_deref()) {
            Body::Html(html) if raw != Some(true) => markdown::convert(&html, &found)?,
            Body::Html(text) | Body::Text(text) => text,
            Body::Image(_) if bytes.len() > MAX_IMAGE_BYTES => {
                bail!("the image is larger than {MAX_IMAGE_BYTES} bytes")
            }
            Body::Image(mime_type) => return Ok(Image::new(bytes, mime_type).into()),
            Body::Binary => bail!(
                "the response is {} bytes of {:.100}; only text and PNG, JPEG, GIF or WebP images can be shown",
                bytes.len(),
                content_type.as_deref().unwrap_or("binary data")
            ),
        };
        let page = page(
            &text,
            offset.unwrap_or(0) as usize,
            limit as usize,
            digest.as_deref(),
        )?;
        let moved = asked[..Position::AfterQuery] != found[..Position::AfterQuery];
        Ok(if moved {
            format!("[Redirected to {found}]\n{page}")
        } else {
            page
        }
        .into())
    }
}

async fn download(response: http::Response) -> Result<Vec<u8>> {
    let is_compressed = |name: &&str| ["gzip", "br", "deflate", "zstd"].contains(name);
    if let Some(compression) = response.header("content-encoding").filter(is_compressed) {
        bail!(
            "the server compressed the response with {compression}, although it was asked not to"
        );
    }
    let declared = response
        .header("content-length")
        .and_then(|length| length.parse::<u64>().ok());
    if declared.is_none_or(|length| length <= MAX_BODY_BYTES as u64) {
        let bytes = response.bytes_up_to(MAX_BODY_BYTES + 1).await?;
        if bytes.len() <= MAX_BODY_BYTES {
            return Ok(bytes);
        }
    }
    bail!("the response is larger than {MAX_BODY_BYTES} bytes")
}

/// The status, and the start of the body, which often says what was wrong.
async fn refusal(response: http::Response, url: &Url, content_type: Option<&str>) -> Error {
    let message = format!("{url} answered with status {}", response.status());
    let bytes = response
        .bytes_up_to(MAX_ERROR_BODY_BYTES)
        .await
        .unwrap_or_default();
    let text = match Body::new(&bytes, content_type) {
        Body::Html(html) => markdown::convert(&html, url).unwrap_or_default(),
        Body::Text(text) => text,
        Body::Image(_) | Body::Binary => String::new(),
    };
    match text.trim() {
        "" => Error::msg(message),
        text => Error::msg(format!("{message}: {text:.ERROR_CHARACTERS$}")),
    }
}

/// Each page fetches the URL again. Pages fit together as long as the text before `offset` is what it was, which
/// `expected_digest` tells.
fn page(text: &str, offset: usize, limit: usize, expected_digest: Option<&str>) -> Result<String> {
    let before = |characters| {
        &text[..text
            .char_indices()
            .nth(characters)
            .map_or(text.len(), |(at, _)| at)]
    };
    let skipped = before(offset);
    let total = text.chars().count();
    if expected_digest.is_some_and(|expected| !expected.is_empty() && expected != digest(skipped)) {
        bail!(
            "the text before this page has changed since that digest was given, so the pages would not fit \
             together; start again from the first page, with a larger limit if it keeps changing"
        );
    }
    if offset > 0 && offset >= total {
        bail!("offset is {offset}, but the text has {total} characters");
    }
    let end = offset + limit;
    let through_page = before(end);
    let mut page = through_page[skipped.len()..].to_owned();
    if end < total {
        let digest = digest(through_page);
        page += &format!(
            "\n[{end} of {total} characters. Continue with offset={end}, digest={digest}.]"
        );
    }
    Ok(page)
}

/// A digest of the text. The letter in front keeps a model from sending it back as a number.
fn digest(text: &str) -> String {
    format!("d{:08x}", SipHasher13::new().hash(text.as_bytes()) as u32)
}
