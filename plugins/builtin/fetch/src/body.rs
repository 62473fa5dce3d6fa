//! What a response's bytes are, and their text.

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use mime::Mime;

const SNIFFED_BYTES: usize = 4096;

pub enum Body {
    Html(String),
    Text(String),
    /// An image, with its MIME type.
    Image(String),
    Binary,
}

impl Body {
    pub fn new(bytes: &[u8], content_type: Option<&str>) -> Self {
        let mime =
            content_type.and_then(|value| value.trim_end_matches([';', ' ']).parse::<Mime>().ok());
        let declared = mime.as_ref().and_then(|mime| mime.get_param(mime::CHARSET));
        let declared = declared.and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
        let start =
            String::from_utf8_lossy(&bytes[..bytes.len().min(SNIFFED_BYTES)]).to_ascii_lowercase();
        let opening = start.trim_start_matches('\u{feff}').trim_start();
        let is_wide = Encoding::for_bom(bytes)
            .map(|(encoding, _)| encoding)
            .or(declared);
        let is_wide = is_wide.is_some_and(|encoding| !encoding.is_ascii_compatible());
        let declared =
            declared.or_else(|| attribute_encoding(opening.strip_prefix("<?xml")?, "encoding"));
        let html = || decode(bytes, declared.or_else(|| meta_charset(&start)));
        match mime.as_ref().map(Mime::essence_str) {
            Some(image @ ("image/png" | "image/jpeg" | "image/gif" | "image/webp")) => {
                Self::Image(image.into())
            }
            Some("text/html") => Self::Html(html()),
            Some("application/xhtml+xml") => {
                Self::Html(close_empty_elements(&escape_cdata(&html())))
            }
            None if opening.starts_with("<!doctype html") || opening.starts_with("<html") => {
                Self::Html(html())
            }
            Some("application/pdf") => Self::Binary,
            // Servers give source files and data every kind of label, so the bytes decide.
            _ if start.contains('\0') && !is_wide => Self::Binary,
            _ => Self::Text(decode(bytes, declared)),
        }
    }
}

/// Decodes a body as text. A byte order mark wins over `declared`.
fn decode(bytes: &[u8], declared: Option<&'static Encoding>) -> String {
    let encoding = declared.unwrap_or_else(|| {
        if str::from_utf8(bytes).is_ok() {
            UTF_8
        } else {
            WINDOWS_1252
        }
    });
    encoding.decode(bytes).0.into_owned()
}

fn meta_charset(lowercase: &str) -> Option<&'static Encoding> {
    lowercase
        .split("<meta")
        .skip(1)
        .find_map(|tag| attribute_encoding(tag, "charset"))
}

/// The encoding that the attribute `name` gives, in the tag that `rest` begins within.
fn attribute_encoding(rest: &str, name: &str) -> Option<&'static Encoding> {
    let (_, value) = rest.split('>').next()?.split_once(name)?;
    let label = value
        .trim_start_matches([' ', '=', '"', '\''])
        .split([' ', '"', '\'', ';', '/'])
        .next()?;
    // A tag that could be read as ASCII is not in UTF-16, whatever it says.
    Some(Encoding::for_label(label.as_bytes())?.output_encoding())
}

/// An HTML parser takes a CDATA section for a comment.
fn escape_cdata(mut xhtml: &str) -> String {
    let mut html = String::new();
    while let Some((before, rest)) = xhtml.split_once("<![CDATA[")
        && let Some((text, after)) = rest.split_once("]]>")
    {
        html.extend([before, &text.replace('&', "&amp;").replace('<', "&lt;")]);
        xhtml = after;
    }
    html + xhtml
}

/// To an HTML parser `<script/>` stays open, and takes the rest of the page with it.
fn close_empty_elements(xhtml: &str) -> String {
    let mut html = String::new();
    for piece in xhtml.split_inclusive('>') {
        html += piece;
        if let Some((_, tag)) = piece.strip_suffix("/>").and_then(|piece| piece.rsplit_once('<'))
            // `</br>` would be a second line break.
            && let Some(name) = tag.split_whitespace().next().filter(|name| *name != "br")
        {
            html.extend(["</", name, ">"]);
        }
    }
    html
}
