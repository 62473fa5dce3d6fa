//! Decodes a body in the encoding that it declares, or else as UTF-8. Nothing is guessed.

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use quick_xml::Reader;
use quick_xml::events::Event;

use crate::dom;

/// How far into a document its own declaration is looked for.
const DECLARATION_BYTES: usize = 32 << 10;

pub struct Decoded {
    pub text: String,
    /// A note for the reader, if some bytes were not valid.
    pub warning: Option<String>,
}

/// A byte order mark comes first, then the header, the XML declaration and the `<meta>` element.
pub fn decode(bytes: &[u8], content_type: Option<&Mime>, is_html: bool) -> Decoded {
    let declared = Encoding::for_bom(bytes)
        .map(|(encoding, _)| encoding)
        .or_else(|| of_media_type(content_type?))
        .or_else(|| of_document(bytes, is_html));
    let (text, encoding, is_malformed) = declared.unwrap_or(UTF_8).decode(bytes);
    let warning = is_malformed.then(|| {
        let fault = match declared {
            Some(_) => format!("is not valid {}, which it declares", encoding.name()),
            None => "is not UTF-8, and no other encoding was found declared".into(),
        };
        format!("[The text {fault}. U+FFFD stands for what could not be read.]\n")
    });
    Decoded {
        text: text.into_owned(),
        warning,
    }
}

/// Parses a `Content-Type`. Malformed parameters do not hide the type itself.
pub fn media_type(value: &str) -> Option<Mime> {
    let whole = value.trim().trim_end_matches([';', ' ']).parse().ok();
    whole.or_else(|| value.split([';', ',']).next()?.trim().parse().ok())
}

fn of_media_type(mime: &Mime) -> Option<&'static Encoding> {
    let label = mime.get_param(mime::CHARSET)?;
    Encoding::for_label(label.as_str().trim_matches('\'').as_bytes())
}

fn of_document(bytes: &[u8], is_html: bool) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(DECLARATION_BYTES)]);
    let declared = of_xml(&start).or_else(|| is_html.then(|| of_meta(&start))?)?;
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    Some(declared.output_encoding())
}

fn of_xml(start: &str) -> Option<&'static Encoding> {
    match Reader::from_str(start.trim_start()).read_event() {
        Ok(Event::Decl(declaration)) => {
            Encoding::for_label(declaration.encoding()?.ok()?.as_bytes())
        }
        _ => None,
    }
}

fn of_meta(start: &str) -> Option<&'static Encoding> {
    let tree = dom::parse(start).ok()?;
    dom::find_map(&tree.root(), |node| {
        if node.tag_name() != Some("meta") {
            return None;
        }
        match node.attr("charset") {
            Some(label) => Encoding::for_label(label.as_bytes()),
            None => of_media_type(&media_type(&dom::http_equiv(node, "content-type")?)?),
        }
    })
}
