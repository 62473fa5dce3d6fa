//! Writes requests for the OpenAI Responses API, and reads its streamed replies.
//!
//! Every request tells the provider to store nothing, so each carries the whole history.

use serde_json::{Value, json};
use toolcell_schema::dialect::Dialect;

use super::history;
use super::json::{count, data_url, json_text, list, string, without_blanks};
use super::retry::Retries;
use super::wire::{Decoder, Draft, Prompt, Wire};
use crate::{Finish, Message, Part, Role, ToolRequest, Usage};

pub const WIRE: Wire = Wire {
    provider: "openai",
    dialect: Dialect::OpenAiResponses,
    hosted_url: "https://api.openai.com",
    version: "v1",
    version_is_last: false,
    path: |_| "responses".into(),
    query: &[],
    headers: &[],
    url_variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
    key_variables: &["OPENAI_API_KEY"],
    key_header: ("authorization", "Bearer "),
    retries: Retries::ANTHROPIC_AND_OPENAI,
    hides_truncation: true,
    doubtful_member: None,
    takes_id: history::is_plain_id,
    encode,
    decoder: || Box::new(Items::default()),
};

fn encode(prompt: &Prompt) -> Value {
    let items = |message: &Message| {
        if message.role == Role::User {
            user(message)
        } else {
            assistant(message)
        }
    };
    // These models do not reason, and may refuse to be asked for reasoning.
    let may_reason = !["gpt-3", "gpt-4"]
        .iter()
        .any(|family| prompt.model.starts_with(family));
    without_blanks(json!({
        "model": prompt.model,
        "max_output_tokens": prompt.max_tokens,
        "stream": true,
        "store": false,
        "include": may_reason.then_some(["reasoning.encrypted_content"]),
        "instructions": prompt.system,
        "tools": prompt.tools,
        "input": prompt.messages.iter().flat_map(items).collect::<Value>(),
    }))
}

fn user(message: &Message) -> Vec<Value> {
    let (results, rest) = history::split_results(message);
    let outputs = results.into_iter().map(|result| {
        let output = match history::images_of(result).next() {
            None => Value::from(history::text_of(result)),
            Some(_) => history::parts_of(result)
                .filter_map(|part| content(&part))
                .collect(),
        };
        json!({"type": "function_call_output", "call_id": result.id, "output": output})
    });
    let said: Vec<_> = rest.iter().filter_map(content).collect();
    outputs
        .chain(
            (!said.is_empty()).then(|| json!({"type": "message", "role": "user", "content": said})),
        )
        .collect()
}

fn content(part: &Part) -> Option<Value> {
    match part {
        Part::Text { text } => Some(json!({"type": "input_text", "text": text})),
        Part::Image { data, mime_type } => Some(
            json!({"type": "input_image", "image_url": data_url(mime_type, data), "detail": "auto"}),
        ),
        _ => None,
    }
}

/// Encodes a model's message. A reasoning part's data has either `item`, a whole reasoning item, or
/// the `phase` of the message that follows.
fn assistant(message: &Message) -> Vec<Value> {
    let mut items = Vec::new();
    let mut phase = None;
    for part in &message.parts {
        match part {
            Part::Reasoning(reasoning) => {
                phase = reasoning.data.get("phase");
                // An item with only an id refers to the provider's storage, which is turned off.
                items.extend(reasoning.data.get("item").cloned().filter(|item| {
                    !string(&item["encrypted_content"]).is_empty()
                        || !list(&item["content"]).is_empty()
                }));
            }
            Part::Text { text } => items.push(without_blanks(json!({
                "type": "message",
                "role": "assistant",
                "phase": phase.take(),
                "content": [{"type": "output_text", "text": text, "annotations": []}],
            }))),
            Part::ToolRequest(request) => items.push(json!({
                "type": "function_call",
                "call_id": request.id,
                "name": request.name,
                "arguments": request.arguments.to_string(),
            })),
            _ => {}
        }
    }
    // The API refuses a reasoning item that no other item follows.
    while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
    items
}

/// Reads a reply one finished item at a time. Encrypted reasoning is whole only in a finished item,
/// and llama.cpp's fragments do not say which item they belong to.
#[derive(Default)]
struct Items {
    done: usize,
    /// What has been shown of a message that is not done.
    shown: String,
}

impl Items {
    fn keep(&mut self, item: &Value, reply: &mut Draft) {
        self.done += 1;
        let text_in = |key: &str| -> String {
            list(&item[key])
                .iter()
                .flat_map(|part| [string(&part["text"]), string(&part["refusal"])])
                .collect()
        };
        match string(&item["type"]) {
            "reasoning" => reply.keep_reasoning(
                &(text_in("summary") + &text_in("content")),
                json!({"item": item}),
            ),
            "message" => {
                let whole = text_in("content");
                let shown = std::mem::take(&mut self.shown);
                reply.unshown += whole.strip_prefix(&shown).unwrap_or_default();
                if let Some(phase) = item["phase"].as_str() {
                    reply.keep_reasoning("", json!({"phase": phase}));
                }
                reply.keep_text(if whole.is_empty() { shown } else { whole });
            }
            "function_call" => {
                let id = string(&item["call_id"]);
                let name = string(&item["name"]);
                let request = ToolRequest::from_json(id, name, &json_text(&item["arguments"]));
                let is_cut = matches!(string(&item["status"]), "incomplete" | "in_progress");
                let request = if is_cut {
                    request.unusable("its arguments were cut off")
                } else {
                    request
                };
                reply.keep_request(request);
            }
            _ => {}
        }
    }
}

impl Decoder for Items {
    fn read(&mut self, event: &Value, reply: &mut Draft) {
        match string(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => {
                self.shown += string(&event["delta"]);
                reply.unshown += string(&event["delta"]);
            }
            "response.output_item.done" => self.keep(&event["item"], reply),
            end @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let response = &event["response"];
                let usage = &event["response"]["usage"];
                let details = &usage["input_tokens_details"];
                for item in list(&response["output"]).iter().skip(self.done) {
                    self.keep(item, reply);
                }
                reply.usage = (usage.is_object()).then(|| {
                    Usage::new(
                        count(usage, &["input_tokens"]),
                        count(usage, &["output_tokens"]),
                    )
                    .with_cache(
                        count(details, &["cached_tokens"]),
                        count(details, &["cache_write_tokens"]),
                    )
                });
                let status = response["status"]
                    .as_str()
                    .unwrap_or(end.trim_start_matches("response."));
                reply.finish = Some(
                    match response["incomplete_details"]["reason"]
                        .as_str()
                        .unwrap_or(status)
                    {
                        "completed" => Finish::Complete,
                        "max_output_tokens" => Finish::Truncated,
                        other => Finish::Stopped(other.into()),
                    },
                );
                reply.is_over = true;
            }
            _ => {}
        }
    }

    fn close(self: Box<Self>, reply: &mut Draft) {
        reply.keep_text(self.shown);
    }
}
