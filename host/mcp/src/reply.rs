//! Turns a call's outcome into an MCP result.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;
use toolcell_core::{Content, EmbeddedResource, Outcome, Output};

/// The result for `outcome`. A failed call is a result too, and not a protocol error, because the
/// model is meant to read it.
pub(crate) fn call_result(outcome: Outcome, output_schema: Option<&Value>) -> CallToolResult {
    let notices = outcome.notices().map(ContentBlock::text);
    let mut result = without_notices(outcome, output_schema);
    result.content.extend(notices);
    result
}

fn without_notices(outcome: Outcome, output_schema: Option<&Value>) -> CallToolResult {
    if let Some(text) = outcome.error_text() {
        return failure(text);
    }
    match outcome.result {
        Ok(Output::Json(value)) => json_result(value, output_schema),
        Ok(Output::Content(parts)) => match parts.into_iter().map(block).collect() {
            Some(blocks) => CallToolResult::success(blocks),
            None => failure(UNSUPPORTED),
        },
        _ => failure(UNSUPPORTED),
    }
}

const UNSUPPORTED: &str = "failed: the tool returned a kind of result that this server cannot send";

pub(crate) fn failure(text: impl Into<String>) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(text)])
}

fn json_result(value: Value, output_schema: Option<&Value>) -> CallToolResult {
    match toolcell_schema::mcp::structured(output_schema, value) {
        Ok(structured) => CallToolResult::structured(structured),
        Err(Value::String(text)) => CallToolResult::success(vec![ContentBlock::text(text)]),
        Err(_) => CallToolResult::success(Vec::new()),
    }
}

fn block(part: Content) -> Option<ContentBlock> {
    match part {
        Content::Text { text } => Some(ContentBlock::text(text)),
        Content::Image { data, mime_type } => Some(ContentBlock::image(data, mime_type)),
        Content::Audio { data, mime_type } => Some(ContentBlock::audio(data, mime_type)),
        Content::Resource {
            resource:
                EmbeddedResource {
                    uri,
                    mime_type,
                    text,
                    blob,
                    ..
                },
        } => Some(ContentBlock::resource(match text {
            Some(text) => ResourceContents::TextResourceContents {
                uri,
                mime_type,
                text,
                meta: None,
            },
            None => ResourceContents::BlobResourceContents {
                uri,
                mime_type,
                blob: blob?,
                meta: None,
            },
        })),
        _ => None,
    }
}
