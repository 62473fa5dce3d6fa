//! Writes requests for OpenAI Chat Completions, and reads its streamed replies.
//!
//! Many other servers imitate this API loosely, so the reader accepts each known variation.

use serde_json::{Value, json};
use toolcell_schema::dialect::Dialect;

use super::chat_calls::{self, Call, Fragment};
use super::json::{count, data_url, list, string, without_blanks};
use super::retry::Retries;
use super::wire::{Decoder, Draft, MAX_CALLS, Prompt, Wire};
use super::{history, reasoning_details};
use crate::{Finish, Message, Part, Role, ToolRequest, Usage};

/// The keys under which servers send reasoning. It is sent back under the key by which it came.
const REASONING_KEYS: [&str; 2] = ["reasoning_content", "reasoning"];
/// The key under which Gemini's imitation of this API puts a signature.
const EXTRA: &str = "extra_content";
/// The reasons for ending a reply that another attempt may well avoid.
const MISHAPS: [&str; 5] = [
    "error",
    "insufficient_system_resource",
    "malformed_function_call",
    "network_error",
    "unexpected_tool_call",
];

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
    doubtful_member: Some("max_tokens"),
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
    let limit = if prompt.is_hosted || prompt.avoids_doubtful_member {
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
    reasoning_details: Vec<Value>,
    signature: Option<Value>,
    calls: Vec<Call>,
}

/// The answer's text in a delta's `content`, which some servers send as parts, with reasoning among them.
fn text_in(content: &Value) -> String {
    let parts = content
        .as_array()
        .map_or(std::slice::from_ref(content), Vec::as_slice);
    let texts = parts.iter().map(|part| match string(&part["type"]) {
        "text" | "output_text" => string(&part["text"]),
        _ => string(part),
    });
    texts.collect()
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
        for text in [&*text_in(&delta["content"]), string(&delta["refusal"])] {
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
        for piece in list(&delta["reasoning_details"]) {
            reasoning_details::add(&mut self.reasoning_details, piece, reply);
        }
        self.signature = signature_in(delta).or(self.signature.take());
        for call in list(&delta["tool_calls"]) {
            if call.get(EXTRA).is_some_and(|extra| !reply.may_keep(extra)) {
                return;
            }
            chat_calls::add(&mut self.calls, Fragment::new(call, signature_in(call)));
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
            other => {
                // Gemini's imitation writes `function_call_filter: MALFORMED_FUNCTION_CALL`.
                let last_word = other.rsplit(' ').next().unwrap_or(other).to_lowercase();
                reply.mishap = MISHAPS.contains(&&*last_word).then_some(last_word);
                Some(Finish::Stopped(other.into()))
            }
        };
    }

    fn close(mut self: Box<Self>, reply: &mut Draft) {
        // A signature that arrived outside any call belongs to the first call.
        let (calls, loose): (Vec<_>, Vec<_>) =
            (self.calls.drain(..)).partition(|call| !call.is_blank());
        // Some servers give no finish reason, and then only `[DONE]` shows that nothing is missing.
        if reply.finish.is_none()
            && reply.is_marked_done
            && !(calls.is_empty() && self.text.trim().is_empty())
            && calls.iter().all(Call::is_whole)
        {
            reply.finish = Some(Finish::Complete);
        }
        let mut loose = loose
            .into_iter()
            .find_map(|call| call.signature)
            .or(self.signature.take());
        if let Some(key) = self.reasoning_key {
            reply.keep_reasoning(&self.reasoning, json!({"message": {key: self.reasoning}}));
        }
        if !self.reasoning_details.is_empty() {
            let details = json!({"message": {"reasoning_details": self.reasoning_details}});
            reply.keep_reasoning("", details);
        }
        if let Some(signature) = loose.take_if(|_| calls.is_empty()) {
            reply.keep_reasoning("", json!({"message": {EXTRA: signature}}));
        }
        reply.keep_text(self.text);
        for call in calls {
            let request = ToolRequest::from_json(&call.id, &call.name, call.arguments());
            let signature = call.signature.or(loose.take());
            reply.keep_signed_request(request, signature.map(|it| json!({"call": it})));
        }
    }
}
