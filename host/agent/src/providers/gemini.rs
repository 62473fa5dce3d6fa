//! Writes requests for Gemini's `streamGenerateContent`, and reads its streamed replies.
//!
//! Gemini signs some parts of a reply, and each signature is sent back on the part that it came
//! with.

use serde_json::{Value, json};
use toolcell_schema::dialect::Dialect;

use super::history;
use super::json::{count, json_text, list, string, without_blanks};
use super::retry::Retries;
use super::wire::{Decoder, Draft, Prompt, Wire};
use crate::{Finish, Message, Part, Role, ToolRequest, Usage};

/// What Gemini takes in place of a signature, on a call that it did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";
/// The reason for which a reply ends before it is finished.
const UNFINISHED: &str = "CONTINUATION";
/// The reasons for ending a reply that another attempt may well avoid.
const MISHAPS: [&str; 2] = ["MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"];

pub const WIRE: Wire = Wire {
    provider: "gemini",
    dialect: Dialect::Gemini,
    hosted_url: "https://generativelanguage.googleapis.com",
    version: "v1beta",
    version_is_last: true,
    path: |model| {
        let has_collection = model.starts_with("models/") || model.starts_with("tunedModels/");
        format!(
            "{}{model}:streamGenerateContent",
            if has_collection { "" } else { "models/" }
        )
    },
    query: &[("alt", "sse")],
    headers: &[],
    url_variables: &["GOOGLE_GEMINI_BASE_URL"],
    key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    key_header: ("x-goog-api-key", ""),
    retries: Retries::GEMINI,
    hides_truncation: false,
    doubtful_member: None,
    takes_id: history::is_plain_id,
    encode,
    decoder: || Box::new(Candidate::default()),
};

fn encode(prompt: &Prompt) -> Value {
    let content = |message: &Message| match message.role {
        Role::User => json!({"role": "user", "parts": user(message)}),
        Role::Assistant => json!({"role": "model", "parts": model(message)}),
    };
    without_blanks(json!({
        "generationConfig": prompt.max_tokens.map(|most| json!({"maxOutputTokens": most})),
        "systemInstruction": prompt.system.map(|system| json!({"parts": [{"text": system}]})),
        "continuationToken": prompt.continuation,
        "tools": prompt.tools,
        "contents": prompt.messages.iter().map(content).collect::<Value>(),
    }))
}

/// Encodes a user's message. Images follow the function responses, because only some models take an
/// image inside one.
fn user(message: &Message) -> Vec<Value> {
    let (results, rest) = history::split_results(message);
    let responses = results.iter().map(|result| {
        let key = if result.is_error { "error" } else { "output" };
        let response = json!({key: history::text_of(result)});
        json!({"functionResponse": {"id": result.id, "name": result.name, "response": response}})
    });
    let others = results
        .iter()
        .copied()
        .flat_map(history::images_of)
        .chain(rest.iter().cloned());
    let others = others.filter_map(|part| match part {
        Part::Text { text } => Some(json!({"text": text})),
        Part::Image { data, mime_type } => {
            Some(json!({"inlineData": {"mimeType": mime_type, "data": data}}))
        }
        _ => None,
    });
    responses.chain(others).collect()
}

/// Encodes a model's message. A reasoning part's data has either a whole `part`, or the `signature`
/// of the part that follows.
fn model(message: &Message) -> Vec<Value> {
    let mut parts = Vec::new();
    let mut signature = None;
    let mut is_first_call = true;
    for part in &message.parts {
        match part {
            Part::Reasoning(reasoning) => {
                signature = reasoning.data["signature"].as_str();
                parts.extend(reasoning.data.get("part").cloned());
            }
            Part::Text { text } => {
                parts.push(without_blanks(
                    json!({"text": text, "thoughtSignature": signature.take()}),
                ));
            }
            Part::ToolRequest(request) => {
                // Gemini signs only the first of parallel calls. An unusable request has lost its
                // arguments, so its signature no longer fits it.
                let signature = signature
                    .take()
                    .filter(|_| request.problem.is_none())
                    .or(is_first_call.then_some(UNSIGNED));
                is_first_call = false;
                let call =
                    json!({"id": request.id, "name": request.name, "args": request.arguments});
                parts.push(without_blanks(
                    json!({"functionCall": call, "thoughtSignature": signature}),
                ));
            }
            _ => {}
        }
    }
    parts
}

#[derive(Default)]
struct Candidate {
    /// The latest run of unsigned text. A signed part must not be joined to its neighbours.
    text: String,
    /// The latest reason for ending the reply.
    reason: String,
    continuation: Option<String>,
}

impl Candidate {
    fn keep(&mut self, part: &Value, reply: &mut Draft) {
        let text = string(&part["text"]);
        let signature = part["thoughtSignature"].as_str();
        let call = part.get("functionCall").filter(|call| call.is_object());
        let is_thought = part["thought"] == true;
        if !is_thought {
            reply.unshown += text;
        }
        if call.is_none() && signature.is_none() && !is_thought {
            self.text += text;
            return;
        }
        reply.keep_text(std::mem::take(&mut self.text));
        let signature = signature.map(|signature| json!({"signature": signature}));
        if let Some(call) = call {
            let id = string(&call["id"]);
            let name = string(&call["name"]);
            let request = ToolRequest::from_json(id, name, &json_text(&call["args"]));
            reply.keep_signed_request(request, signature);
            return;
        }
        if is_thought || text.trim().is_empty() {
            reply.keep_reasoning(text, json!({"part": part}));
        } else if let Some(signature) = signature {
            reply.keep_reasoning("", signature);
        }
        if !is_thought {
            reply.keep_text(text.into());
        }
    }
}

impl Decoder for Candidate {
    fn read(&mut self, event: &Value, reply: &mut Draft) {
        let candidate = &event["candidates"][0];
        let usage = &event["usageMetadata"];
        for part in list(&candidate["content"]["parts"]) {
            self.keep(part, reply);
        }
        if usage.is_object() {
            let output = count(usage, &["candidatesTokenCount", "thoughtsTokenCount"]);
            let whole = Usage::new(count(usage, &["promptTokenCount"]), output);
            reply.usage = Some(whole.with_cache(count(usage, &["cachedContentTokenCount"]), 0));
        }
        if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
            reply.finish = Some(Finish::Stopped(format!("the prompt was blocked: {reason}")));
            reply.is_over = true;
            self.reason.clear();
            return;
        }
        let token = string(&candidate["continuationToken"]);
        if !token.is_empty() {
            self.continuation = Some(token.into());
        }
        let reason = string(&candidate["finishReason"]);
        reply.finish = Some(match reason {
            "" | "FINISH_REASON_UNSPECIFIED" => return,
            "STOP" => Finish::Complete,
            "MAX_TOKENS" => Finish::Truncated,
            other => Finish::Stopped(format!("{other} {}", string(&candidate["finishMessage"]))),
        });
        self.reason = reason.into();
    }

    fn close(self: Box<Self>, reply: &mut Draft) {
        reply.keep_text(self.text);
        match &*self.reason {
            UNFINISHED => reply.continuation = self.continuation,
            "STOP" if reply.is_blank() => reply.mishap = Some("it is empty".into()),
            reason if MISHAPS.contains(&reason) => reply.mishap = Some(reason.into()),
            _ => {}
        }
    }
}
