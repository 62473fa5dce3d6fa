//! Turns a call's outcome into the result that a model is shown.
//!
//! The result is never empty, its text is bounded, and it holds only images that every provider
//! takes.

use base64::prelude::{BASE64_STANDARD, Engine};
use imagesize::ImageType;
use serde_json::Value;
use toolcell_core::{Content, EmbeddedResource, Outcome, Output, Tool};

use crate::{ToolRequest, ToolResult};

/// The longest side, in pixels, that every provider takes in an image.
const MAX_IMAGE_SIDE: usize = 8000;
const MAX_IMAGE_BYTES: usize = 5_000_000;
const MAX_IMAGES: usize = 8;

fn text(text: impl Into<String>) -> Content {
    Content::Text { text: text.into() }
}

/// An image's media type, judged by its bytes, or None if a provider might refuse the image. A
/// refusal costs a request, and the images that were sent with the refused one.
fn image_type(base64: &str) -> Option<&'static str> {
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    let size = imagesize::blob_size(&bytes).ok()?;
    let fits = [size.width, size.height]
        .iter()
        .all(|side| (1..=MAX_IMAGE_SIDE).contains(side));
    match imagesize::image_type(&bytes).ok().filter(|_| fits)? {
        ImageType::Png => Some("image/png"),
        ImageType::Jpeg => Some("image/jpeg"),
        ImageType::Gif => Some("image/gif"),
        ImageType::Webp => Some("image/webp"),
        _ => None,
    }
}

pub fn interrupted(request: &ToolRequest) -> ToolResult {
    ToolResult::new(
        request,
        vec![text(
            "uncertain: the run was interrupted, and this call may or may not have run",
        )],
        true,
    )
}

/// Whether the tool declares a result. If it does, `null` is an answer such as "not found". If not,
/// `null` only means that the tool is done.
fn has_result(tool: &Tool) -> bool {
    tool.output_schema
        .as_ref()
        .is_some_and(|schema| schema["type"] != "null")
}

/// The result for `request`, with at most `max_text_bytes` of the outcome's text.
pub fn of(
    request: &ToolRequest,
    tool: Option<&Tool>,
    outcome: &Outcome,
    max_text_bytes: usize,
) -> ToolResult {
    let parts = match &outcome.result {
        // Providers refuse text that is only whitespace, and "[empty]" would be untrue of it.
        Ok(Output::Json(blank @ Value::String(plain)))
            if !plain.is_empty() && plain.trim().is_empty() =>
        {
            vec![text(format!("[only whitespace: {blank}]"))]
        }
        Ok(Output::Json(Value::String(plain))) => vec![text(plain)],
        Ok(Output::Json(Value::Null)) if !tool.is_some_and(has_result) => vec![text("done")],
        Ok(Output::Json(value)) => vec![text(value.to_string())],
        Ok(Output::Content(parts)) => parts.clone(),
        _ => outcome.error_text().into_iter().map(text).collect(),
    };
    let mut content = Vec::new();
    let mut room = max_text_bytes;
    let mut is_cut = false;
    let mut images = 0;
    for part in outcome.notices().map(text).chain(parts) {
        match part {
            Content::Text { text: mut whole }
            | Content::Resource {
                resource:
                    EmbeddedResource {
                        text: Some(mut whole),
                        ..
                    },
            } => {
                let kept = whole.floor_char_boundary(room);
                if kept < whole.len() {
                    is_cut = true;
                    room = 0;
                } else {
                    room -= kept;
                }
                whole.truncate(kept);
                content.extend((!whole.trim().is_empty()).then(|| text(whole)));
            }
            Content::Image { data, .. } if data.len() <= MAX_IMAGE_BYTES && images < MAX_IMAGES => {
                images += 1;
                content.push(match image_type(&data) {
                    Some(mime_type) => Content::Image { data, mime_type: mime_type.into() },
                    None => text(format!(
                        "[An image was left out: it is not a PNG, JPEG, GIF or WebP of up to {MAX_IMAGE_SIDE} pixels a side.]"
                    )),
                });
            }
            _ => is_cut = true,
        }
    }
    if is_cut {
        content.push(text(format!(
            "\n[The result was cut: it may hold {max_text_bytes} bytes of text, and {MAX_IMAGES} images \
             of 5 MB. Ask for less to see the rest.]"
        )));
    } else if content.is_empty() {
        content.push(text("[empty]"));
    }
    ToolResult::new(request, content, outcome.result.is_err())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_needs_a_whole_header_and_a_size_that_providers_take() {
        let of = |bytes: &[u8]| image_type(&BASE64_STANDARD.encode(bytes));
        assert_eq!(of(b"GIF89a\x40\x1f\x01\0\0\0"), Some("image/gif"));
        for bad in [
            &b"GIF89a\x41\x1f\x01\0\0\0"[..],
            b"GIF89a\0\0\x01\0\0\0",
            b"\x89PNG\r\n\x1a\n",
            b"<html>",
        ] {
            assert_eq!(of(bad), None, "{bad:?}");
        }
    }
}
