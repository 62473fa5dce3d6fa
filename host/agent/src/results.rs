//! What a model is told of a call.

use serde_json::Value;
use toolcell_core::{Content, EmbeddedResource, Outcome, Output};

use crate::{ToolRequest, ToolResult};

/// What every provider takes.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGE_BYTES: usize = 5_000_000;
const MAX_IMAGES: usize = 8;

fn text(text: impl Into<String>) -> Content {
    Content::Text { text: text.into() }
}

pub fn interrupted(request: &ToolRequest) -> ToolResult {
    ToolResult::new(
        request,
        vec![text("uncertain: the run was interrupted, and this call may or may not have run")],
        true,
    )
}

pub fn of(request: &ToolRequest, outcome: &Outcome, max_text_bytes: usize) -> ToolResult {
    let parts = match &outcome.result {
        Ok(Output::Json(Value::String(plain))) => vec![text(plain)],
        Ok(Output::Json(Value::Null)) => vec![text("done")],
        Ok(Output::Json(value)) => vec![text(value.to_string())],
        Ok(Output::Content(parts)) => parts.clone(),
        _ => outcome.error_text().into_iter().map(text).collect(),
    };
    let (mut content, mut room, mut cut, mut images) = (Vec::new(), max_text_bytes, 0, 0);
    for part in parts {
        match part {
            Content::Text { text: mut whole }
            | Content::Resource { resource: EmbeddedResource { text: Some(mut whole), .. } } => {
                let kept = whole.floor_char_boundary(room);
                (room, cut) = (if kept < whole.len() { 0 } else { room - kept }, cut + whole.len() - kept);
                whole.truncate(kept);
                content.extend((!whole.trim().is_empty()).then(|| text(whole)));
            }
            Content::Image { ref data, ref mime_type }
                if IMAGE_TYPES.contains(&&**mime_type)
                    && data.len() <= MAX_IMAGE_BYTES
                    && images < MAX_IMAGES =>
            {
                images += 1;
                content.push(part);
            }
            _ => cut += 1,
        }
    }
    if cut > 0 {
        content.push(text(format!(
            "\n[The result was cut: it may hold {max_text_bytes} bytes of text, and {MAX_IMAGES} PNG, JPEG, GIF or WebP \
             images of 5 MB. Ask for less to see the rest.]"
        )));
    } else if content.is_empty() {
        content.push(text("[empty]"));
    }
    ToolResult::new(request, content, outcome.result.is_err())
}
