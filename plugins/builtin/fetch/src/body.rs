//! What a response's bytes are. Servers give files every kind of label, so the bytes decide wherever they can.

use mime::Mime;

use crate::charset::{self, Decoded};

const SNIFFED_BYTES: usize = 4096;

pub enum Body {
    Text(Decoded, Form),
    /// An image, with its MIME type.
    Image(&'static str),
    Binary,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Plain,
    Html,
    Xhtml,
}

impl Body {
    pub fn new(bytes: &[u8], content_type: Option<&str>) -> Self {
        let start = &bytes[..bytes.len().min(SNIFFED_BYTES)];
        if let Some(mime_type) = image_type(start) {
            return Self::Image(mime_type);
        }
        let mime = content_type.and_then(charset::media_type);
        let label = mime.as_ref().map_or("", Mime::essence_str);
        let is_labelled_as_text = label.starts_with("text/")
            || ["json", "xml", "javascript"]
                .iter()
                .any(|kind| label.ends_with(kind));
        let opening = String::from_utf8_lossy(start).to_ascii_lowercase();
        let opening = opening.trim_start_matches('\u{feff}').trim_start();
        let opens_as_html = opening.starts_with("<!doctype html") || opening.starts_with("<html");
        let form = match label {
            "text/html" => Form::Html,
            "application/xhtml+xml" => Form::Xhtml,
            _ if opens_as_html && !is_labelled_as_text => Form::Html,
            _ => Form::Plain,
        };
        if opening.starts_with("%pdf-") || (label == "application/pdf" && form == Form::Plain) {
            return Self::Binary;
        }

        let decoded = charset::decode(bytes, mime.as_ref(), form != Form::Plain);
        let start = &decoded.text[..decoded.text.floor_char_boundary(SNIFFED_BYTES)];
        // Text may show any one of these signs, such as a stray byte or a careless label.
        let signs_of_binary = [
            !is_labelled_as_text && form == Form::Plain,
            decoded.warning.is_some(),
            start.bytes().any(is_rare_in_text),
        ];
        let signs = signs_of_binary.into_iter().filter(|sign| *sign).count();
        if signs > 1 || (form == Form::Plain && start.contains('\0')) {
            return Self::Binary;
        }
        Self::Text(decoded, form)
    }
}

/// The control characters, but for whitespace, separators and those that a terminal's log has.
fn is_rare_in_text(byte: u8) -> bool {
    matches!(byte, 0..=0x06 | 0x10..=0x19)
}

fn image_type(start: &[u8]) -> Option<&'static str> {
    let is_gif = start.starts_with(b"GIF87a") || start.starts_with(b"GIF89a");
    let is_webp = start.starts_with(b"RIFF") && start.get(8..12) == Some(b"WEBP");
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        // Text can begin as these two do, but it has no zero byte.
        _ if is_gif && start.contains(&0) => Some("image/gif"),
        _ if is_webp && start.contains(&0) => Some("image/webp"),
        _ => None,
    }
}
