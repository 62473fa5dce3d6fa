//! Writes requests for OpenAI Chat Completions, and reads its streamed replies.
//!
//! Many other servers imitate this API loosely, so the reader accepts each known variation.

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use toolcell_schema::dialect::Dialect;

use super::history;
use super::json::{count, data_url, json_text, list, string, without_blanks};
use super::retry::Retries;
use super::wire::{Decoder, Draft, MAX_CALLS, Prompt, Wire};
use crate::{Finish, Message, Part, Role, ToolRequest, Usage};

/// The keys under which servers send reasoning. It is sent back under the key by which it came.
const REASONING_KEYS: [&str; 2] = ["reasoning_content", "reasoning"];
/// The key under which Gemini's imitation of this API puts a signature.
const EXTRA: &str = "extra_content";

pub const WIRE: Wire = Wire {
    provider: "openai-chat",
    dialect: Dialect::OpenAi,
    hosted_url: "https://api.openai.com",
    version: "v1",
    version_is_last: false,
    path: |_| "chat/completions".into(),
    query: &[],
    headers: &[],
    url_variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
    key_variables: &["OPENAI_API_KEY"],
    key_header: ("authorization", "Bearer "),
    retries: Retries::ANTHROPIC_AND_OPENAI,
    hides_truncation: true,
    // Kimi's ids, such as `functions.read_file:0`, mean something to the model.
    takes_id: |id| (1..=40).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic()),
    encode,
    decoder: || Box::new(Choice::default()),
};

fn encode(prompt: &Prompt) -> Value {
    let mut messages = Vec::from_iter(
        prompt
            .system
            .map(|system| json!({"role": "system", "content": system})),
    );
    for message in &prompt.messages {
        match message.role {
            Role::User => messages.extend(user(message)),
            Role::Assistant => messages.push(assistant(message)),
        }
    }
    // DeepSeek wants `reasoning_content` in every reply, even one that had no reasoning or came
    // from another model.
    if prompt.model.to_lowercase().contains("deepseek")
        || messages
            .iter()
            .any(|message| message.get("reasoning_content").is_some())
    {
        for reply in messages
            .iter_mut()
            .filter(|message| message["role"] == "assistant")
        {
            if REASONING_KEYS.iter().all(|key| reply.get(key).is_none()) {
                reply["reasoning_content"] = "".into();
            }
        }
    }
    // OpenAI's newer models refuse `max_tokens`, and not every other server knows the key that
    // replaced it.
    let limit = if prompt.is_hosted {
        "max_completion_tokens"
    } else {
        "max_tokens"
    };
    without_blanks(json!({
        "model": prompt.model,
        limit: prompt.max_tokens,
        "stream": true,
        "stream_options": {"include_usage": true},
        "tools": prompt.tools,
        "messages": messages,
    }))
}

/// Encodes a user's message. A `tool` message holds only text, so the images of results follow in a
/// `user` message.
fn user(message: &Message) -> Vec<Value> {
    let (results, rest) = history::split_results(message);
    let mut messages: Vec<_> = (results.iter())
        .map(|result| json!({"role": "tool", "tool_call_id": result.id, "content": history::text_of(result)}))
        .collect();
    let parts: Vec<_> = results
        .into_iter()
        .flat_map(history::images_of)
        .chain(rest.iter().cloned())
        .collect();
    if !parts.is_empty() {
        let content = match parts.iter().map(Part::as_text).collect::<Option<Vec<_>>>() {
            Some(texts) => Value::from(texts.join("\n\n")),
            None => parts.iter().filter_map(content).collect(),
        };
        messages.push(json!({"role": "user", "content": content}));
    }
    messages
}

fn content(part: &Part) -> Option<Value> {
    match part {
        Part::Text { text } => Some(json!({"type": "text", "text": text})),
        Part::Image { data, mime_type } => {
            Some(json!({"type": "image_url", "image_url": {"url": data_url(mime_type, data)}}))
        }
        _ => None,
    }
}

/// Encodes a model's message. A reasoning part's data has either `message`, with members to add to
/// this message, or `call`, with the signature of the next call.
fn assistant(message: &Message) -> Value {
    let text = Some(message.text()).filter(|text| !text.is_empty());
    let mut reply = json!({"role": "assistant", "content": text});
    let mut calls = Vec::new();
    let mut signature = None;
    for part in &message.parts {
        match part {
            Part::Reasoning(reasoning) => {
                signature = reasoning.data.get("call");
                for (key, value) in reasoning.data["message"].as_object().into_iter().flatten() {
                    reply[key] = value.clone();
                }
            }
            Part::ToolRequest(request) => calls.push(without_blanks(json!({
                "id": request.id,
                "type": "function",
                "function": {"name": request.name, "arguments": request.arguments.to_string()},
                EXTRA: signature.take(),
            }))),
            _ => {}
        }
    }
    if !calls.is_empty() {
        reply["tool_calls"] = calls.into();
    }
    reply
}

#[derive(Default)]
struct Choice {
    text: String,
    reasoning: String,
    reasoning_key: Option<&'static str>,
    signature: Option<Value>,
    calls: Vec<Call>,
}

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    signature: Option<Value>,
}

impl Call {
    /// Whether the fragment `next` belongs to this call. Servers may leave out or reuse the index,
    /// and may repeat the id or the name in each fragment.
    fn is_continued_by(&self, next: &Self) -> bool {
        if !self.id.is_empty() && !next.id.is_empty() && self.id != next.id {
            return false;
        } else if self.name.is_empty() || next.name.is_empty() {
            return true;
        }
        let is_whole = || {
            self.arguments.ends_with('}')
                && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
        };
        (next.index.is_some() || !next.id.is_empty())
            && !(next.arguments.starts_with('{') && is_whole())
    }
}

impl Choice {
    fn read_call(&mut self, delta: &Value) {
        let next = Call {
            index: delta["index"].as_u64(),
            id: string(&delta["id"]).into(),
            name: string(&delta["function"]["name"]).into(),
            arguments: json_text(&delta["function"]["arguments"]),
            signature: signature_in(delta),
        };
        let is_in_place = |call: &Call| next.index.is_none() || call.index == next.index;
        let by_id = |call: &Call| is_in_place(call) && !next.id.is_empty() && call.id == next.id;
        let found = self
            .calls
            .iter()
            .rposition(by_id)
            .or_else(|| self.calls.iter().rposition(is_in_place));
        match found
            .map(|at| &mut self.calls[at])
            .filter(|call| call.is_continued_by(&next))
        {
            Some(call) => {
                if call.id.is_empty() {
                    call.id = next.id;
                }
                if call.name != next.name {
                    call.name += &next.name;
                }
                call.arguments += &next.arguments;
                call.signature = next.signature.or(call.signature.take());
            }
            None => self.calls.push(next),
        }
    }
}

fn read_usage(usage: &Value) -> Usage {
    let details = &usage["prompt_tokens_details"];
    // DeepSeek and Kimi have keys of their own for the same count.
    let read = count(details, &["cached_tokens"])
        .max(count(usage, &["prompt_cache_hit_tokens"]))
        .max(count(usage, &["cached_tokens"]));
    Usage::new(
        count(usage, &["prompt_tokens"]),
        count(usage, &["completion_tokens"]),
    )
    .with_cache(read, count(details, &["cache_write_tokens"]))
}

fn signature_in(delta: &Value) -> Option<Value> {
    delta.get(EXTRA).filter(|extra| extra.is_object()).cloned()
}

impl Decoder for Choice {
    fn read(&mut self, event: &Value, reply: &mut Draft) {
        let choice = &event["choices"][0];
        let usage = &event["usage"];
        let delta = &choice["delta"];
        if usage.is_object() {
            reply.usage = Some(read_usage(usage));
        }
        for text in [string(&delta["content"]), string(&delta["refusal"])] {
            self.text += text;
            reply.unshown += text;
        }
        if let Some(key) = REASONING_KEYS
            .into_iter()
            .find(|key| !string(&delta[key]).is_empty())
        {
            self.reasoning += string(&delta[key]);
            self.reasoning_key = Some(key);
        }
        self.signature = signature_in(delta).or(self.signature.take());
        for call in list(&delta["tool_calls"]) {
            if call.get(EXTRA).is_some_and(|extra| !reply.may_keep(extra)) {
                return;
            }
            self.read_call(call);
            if self.calls.len() > MAX_CALLS {
                reply.finish = Some(Finish::Stopped(format!(
                    "it holds more than {MAX_CALLS} calls"
                )));
                reply.is_over = true;
                return;
            }
        }
        reply.finish = match string(&choice["finish_reason"]) {
            "" => return,
            "stop" | "tool_calls" | "function_call" | "eos" | "eos_token" | "end_turn"
            | "stop_sequence" => reply.finish.take().or(Some(Finish::Complete)),
            "length" | "model_length" => Some(Finish::Truncated),
            other => Some(Finish::Stopped(other.into())),
        };
    }

    fn close(mut self: Box<Self>, reply: &mut Draft) {
        // A signature that arrived outside any call belongs to the first call.
        let (calls, loose): (Vec<_>, Vec<_>) = (self.calls.drain(..)).partition(|call| {
            !(call.id.is_empty() && call.name.is_empty() && call.arguments.is_empty())
        });
        let mut loose = loose
            .into_iter()
            .find_map(|call| call.signature)
            .or(self.signature.take());
        if let Some(key) = self.reasoning_key {
            reply.keep_reasoning(&self.reasoning, json!({"message": {key: self.reasoning}}));
        }
        if let Some(signature) = loose.take_if(|_| calls.is_empty()) {
            reply.keep_reasoning("", json!({"message": {EXTRA: signature}}));
        }
        reply.keep_text(self.text);
        for call in calls {
            if let Some(signature) = call.signature.or(loose.take()) {
                reply.keep_reasoning("", json!({"call": signature}));
            }
            reply.keep_request(ToolRequest::from_json(call.id, call.name, &call.arguments));
        }
    }
}
