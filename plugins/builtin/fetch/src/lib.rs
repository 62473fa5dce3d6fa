//! `builtin:fetch`. A call reaches only its URL, and where that redirects.

mod body;
mod charset;
mod code;
mod controls;
mod dom;
mod download;
mod layout;
mod links;
mod lists;
mod markdown;
mod math;
mod page;
mod table;
mod text;
mod xhtml;

use toolcell_sdk::prelude::*;
use toolcell_sdk::{Caller, caller};
use url::{Position, Url};

use crate::body::{Body, Form};
use crate::text::shortened;

const MAX_REDIRECTS: usize = 10;
const MAX_BODY_BYTES: usize = 10_000_000;
/// The largest image that still fits the default `output` limit once it is in base64.
const MAX_IMAGE_BYTES: usize = 3_000_000;
const MAX_ERROR_BODY_BYTES: usize = 100_000;
const ERROR_CHARACTERS: usize = 500;

struct Fetch;

#[agent_tools]
impl Fetch {
    /// GET a URL. Gives HTML as Markdown, other text as is, or an image. Long text is paged.
    #[requires(optional(secret = "*"))]
    #[largest_result(page::MAX_RESULT_CHARACTERS as u32)]
    async fn fetch_url(
        &self,
        url: FetchUrl,
        /// Keep the HTML.
        raw: Option<bool>,
        /// Characters to skip.
        offset: Option<u32>,
        /// Characters; default 20000, at most 100000.
        limit: Option<u32>,
        /// From the previous page.
        digest: Option<String>,
    ) -> Result<Content> {
        if limit == Some(0) {
            bail!("limit must be at least 1");
        }
        let response = http::get(&url)
            .header("user-agent", "toolcell")
            .header("accept-encoding", "identity")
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

        let mut notes = String::new();
        if asked[..Position::AfterQuery] != found[..Position::AfterQuery] {
            notes += &format!("[Redirected to {}]\n", shortened(found.as_str()));
        }
        let refresh = response.header("refresh");
        notes.extend(refresh.and_then(|refresh| links::refresh_note(refresh, &found, &found)));

        let bytes = download::whole(response, MAX_BODY_BYTES).await?;
        let (decoded, form) = match Body::new(&bytes, content_type.as_deref()) {
            Body::Text(decoded, form) => (decoded, form),
            Body::Image(_) if bytes.len() > MAX_IMAGE_BYTES => {
                bail!("the image is larger than {MAX_IMAGE_BYTES} bytes")
            }
            Body::Image(mime_type) => return Ok(Image::new(bytes, mime_type).into()),
            Body::Binary => bail!(
                "the response is {} bytes of binary data, sent as {:.100}; only text and PNG, JPEG, GIF or WebP \
                 images can be shown",
                bytes.len(),
                content_type.as_deref().unwrap_or("no type")
            ),
        };
        notes.extend(decoded.warning);
        let text = match raw {
            Some(true) => decoded.text,
            _ => readable(decoded.text, form, &found)?,
        };
        let offset = offset.unwrap_or(0) as usize;
        let limit = limit.map(|limit| limit as usize);
        if caller() != Caller::Model {
            return Ok(page::as_asked(&text, offset, limit).into());
        }
        Ok(page::cut(&notes, &text, offset, limit, digest.as_deref())?.into())
    }
}

fn readable(text: String, form: Form, url: &Url) -> Result<String> {
    match form {
        Form::Plain => Ok(text),
        Form::Html => markdown::convert(&text, url),
        Form::Xhtml => markdown::convert(&xhtml::to_html(&text)?, url),
    }
}

/// The status, and the start of the body, which often says what was wrong.
async fn refusal(response: http::Response, url: &Url, content_type: Option<&str>) -> Error {
    let status = response.status();
    let message = format!("{} answered with status {status}", shortened(url.as_str()));
    let bytes = download::start(response, MAX_ERROR_BODY_BYTES).await;
    let text = match Body::new(&bytes.unwrap_or_default(), content_type) {
        Body::Text(decoded, form) => readable(decoded.text, form, url).unwrap_or_default(),
        Body::Image(_) | Body::Binary => String::new(),
    };
    match text.trim() {
        "" | markdown::NO_TEXT => Error::msg(message),
        text => Error::msg(format!("{message}: {text:.ERROR_CHARACTERS$}")),
    }
}
