//! Writes requests for the Anthropic Messages API, and reads its streamed replies.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use toolcell_schema::dialect::Dialect;

use super::history;
use super::json::{count, json_text, string, without_blanks};
use super::retry::Retries;
use super::wire::{Decoder, Draft, Prompt, Wire};
use crate::{Finish, Message, Part, Role, ToolRequest, Usage};

/// The limit on a reply's tokens if the user gives none. The API demands one.
const MAX_TOKENS: u32 = 16_384;

pub const WIRE: Wire = Wire {
    provider: "anthropic",
    dialect: Dialect::Anthropic,
    hosted_url: "https://api.anthropic.com",
    version: "v1",
    version_is_last: true,
    path: |_| "messages".into(),
    query: &[],
    headers: &[("anthropic-version", "2023-06-01")],
    url_variables: &["ANTHROPIC_BASE_URL"],
    key_variables: &["ANTHROPIC_API_KEY"],
    key_header: ("x-api-key", ""),
    retries: Retries::ANTHROPIC_AND_OPENAI,
    hides_truncation: false,
    doubtful_member: Some("cache_control"),
    takes_id: history::is_plain_id,
    encode,
    decoder: || Box::new(Blocks::default()),
};

fn encode(prompt: &Prompt) -> Value {
    without_blanks(json!({
        "model": prompt.model,
        "max_tokens": prompt.max_tokens.unwrap_or(MAX_TOKENS),
        "stream": true,
        // At the top level this caches up to the newest message, and leaves the history as it is.
        "cache_control": (!prompt.avoids_doubtful_member).then(|| json!({"type": "ephemeral"})),
        "system": prompt.system,
        "tools": prompt.tools,
        "messages": prompt.messages.iter().map(message).collect::<Value>(),
    }))
}

fn message(message: &Message) -> Value {
    let role = if message.role == Role::User {
        "user"
    } else {
        "assistant"
    };
    json!({"role": role, "content": message.parts.iter().map(block).collect::<Value>()})
}

fn block(part: &Part) -> Value {
    match part {
        Part::Text { text } => json!({"type": "text", "text": text}),
        Part::Image { data, mime_type } => {
            json!({"type": "image", "source": {"type": "base64", "media_type": mime_type, "data": data}})
        }
        Part::ToolRequest(request) => {
            json!({"type": "tool_use", "id": request.id, "name": request.name, "input": request.arguments})
        }
        Part::ToolResult(result) => {
            // The API refuses an image in a failure.
            let parts = history::parts_of(result)
                .filter(|part| !result.is_error || part.as_text().is_some());
            let content: Value = parts.map(|part| block(&part)).collect();
            json!({"type": "tool_result", "tool_use_id": result.id, "content": content, "is_error": result.is_error})
        }
        Part::Reasoning(reasoning) => reasoning.data.clone(),
    }
}

#[derive(Default)]
struct Blocks {
    by_index: BTreeMap<u64, Block>,
}

#[derive(Default)]
struct Block {
    start: Value,
    /// The block's text, thinking or arguments so far.
    body: String,
    signature: String,
}

impl Decoder for Blocks {
    fn read(&mut self, event: &Value, reply: &mut Draft) {
        let index = event["index"].as_u64().unwrap_or_default();
        let delta = &event["delta"];
        match string(&event["type"]) {
            "message_start" => read_usage(&event["message"]["usage"], reply),
            "content_block_start" if reply.may_keep(&event["content_block"]) => {
                let start = event["content_block"].clone();
                reply.unshown += string(&start["text"]);
                let body = [string(&start["text"]), string(&start["thinking"])].concat();
                self.by_index.insert(
                    index,
                    Block {
                        body,
                        signature: string(&start["signature"]).into(),
                        start,
                    },
                );
            }
            "content_block_delta" => {
                let Some(block) = self.by_index.get_mut(&index) else {
                    return;
                };
                reply.unshown += string(&delta["text"]);
                block
                    .body
                    .extend(["text", "thinking", "partial_json"].map(|key| string(&delta[key])));
                block.signature += string(&delta["signature"]);
            }
            "message_delta" => {
                read_usage(&event["usage"], reply);
                reply.finish = delta["stop_reason"]
                    .as_str()
                    .map(finish)
                    .or(reply.finish.take());
            }
            "message_stop" => reply.is_over = true,
            _ => {}
        }
    }

    fn close(self: Box<Self>, reply: &mut Draft) {
        for Block {
            mut start,
            body,
            signature,
        } in self.by_index.into_values()
        {
            match string(&start["type"]) {
                "text" => reply.keep_text(body),
                "tool_use" => {
                    // Some servers put the whole input in the start event.
                    let arguments = if body.trim().is_empty() {
                        json_text(&start["input"])
                    } else {
                        body
                    };
                    let request = ToolRequest::from_json(
                        string(&start["id"]),
                        string(&start["name"]),
                        &arguments,
                    );
                    reply.keep_request(request);
                }
                // Thinking that was cut off before its signature would be refused.
                "thinking" if signature.is_empty() && reply.finish != Some(Finish::Complete) => {}
                "thinking" => {
                    start["thinking"] = body.as_str().into();
                    start["signature"] = signature.into();
                    reply.keep_reasoning(&body, start);
                }
                "redacted_thinking" => reply.keep_reasoning("", start),
                _ => {}
            }
        }
    }
}

/// Updates the reply's usage. The counts are running totals, and a later event may leave some out.
fn read_usage(usage: &Value, reply: &mut Draft) {
    if usage.is_object() {
        let before = reply.usage.unwrap_or_default();
        let read = count(usage, &["cache_read_input_tokens"]).max(before.cache_read_tokens);
        let written = count(usage, &["cache_creation_input_tokens"]).max(before.cache_write_tokens);
        // Unlike the others, this API leaves cached tokens out of `input_tokens`.
        let input = count(usage, &["input_tokens"])
            .saturating_add(read)
            .saturating_add(written);
        let output = count(usage, &["output_tokens"]);
        let whole = Usage::new(
            input.max(before.input_tokens),
            output.max(before.output_tokens),
        );
        reply.usage = Some(whole.with_cache(read, written));
    }
}

fn finish(reason: &str) -> Finish {
    match reason {
        "end_turn" | "tool_use" | "stop_sequence" => Finish::Complete,
        "max_tokens" | "model_context_window_exceeded" => Finish::Truncated,
        other => Finish::Stopped(other.into()),
    }
}
