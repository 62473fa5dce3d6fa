//! What providers refuse in a request's history. On Chat Completions, a model named `deepseek` or `gemini`
//! adds that provider's rule; on Messages, one named `thinking` wants its thinking back.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::render::{signature, thinking_signature};
use super::{Wire, is_plain, list, require, string};

/// Pairs calls with their results.
#[derive(Default)]
struct Calls<'a> {
    seen: HashSet<&'a str>,
    open: HashSet<&'a str>,
}

impl<'a> Calls<'a> {
    fn call(&mut self, id: &'a Value, name: &Value, arguments: &Value) -> Result<(), String> {
        require(is_plain(string(name), 64), "a call has an illegal name")?;
        require(arguments.is_object(), "a call has broken arguments")?;
        require(
            !string(id).is_empty() && self.seen.insert(string(id)),
            "a duplicate id",
        )?;
        self.open.insert(string(id));
        Ok(())
    }

    fn result(&mut self, id: &Value) -> Result<(), String> {
        require(self.open.remove(string(id)), "an orphan result")
    }

    fn all_answered(&self) -> Result<(), String> {
        require(self.open.is_empty(), "an unanswered call")
    }
}

pub fn check(wire: Wire, request: &Value) -> Result<(), String> {
    let (history, mut calls) = (list(&request[wire.history()]), Calls::default());
    require(!history.is_empty(), "empty content")?;
    require(
        wire == Wire::Gemini || request["stream"] == true,
        "this server only streams",
    )?;
    for at in 0..history.len() {
        match wire {
            Wire::Anthropic => anthropic(request, history, at, &mut calls),
            Wire::Chat => chat(string(&request["model"]), &history[at], &mut calls),
            Wire::Responses => responses(request, history, at, &mut calls),
            Wire::Gemini => gemini(history, at, &mut calls),
        }?;
    }
    calls.all_answered()
}

fn parsed(arguments: &Value) -> Value {
    serde_json::from_str(string(arguments)).unwrap_or_default()
}

fn not_blank(text: &Value) -> Result<(), String> {
    require(!string(text).trim().is_empty(), "empty content")
}

fn only_keys(object: &Value, known: &str) -> Result<(), String> {
    let mut keys = object.as_object().into_iter().flat_map(Map::keys);
    require(
        keys.all(|key| known.split(' ').any(|known| known == key)),
        "an unknown member",
    )
}

fn alternates(message: &Value, at: usize, model: &str) -> Result<(), String> {
    require(
        message["role"] == ["user", model][at % 2],
        "roles do not alternate",
    )
}

fn anthropic<'a>(
    request: &Value,
    history: &'a [Value],
    at: usize,
    calls: &mut Calls<'a>,
) -> Result<(), String> {
    let (message, blocks) = (&history[at], list(&history[at]["content"]));
    require(request["max_tokens"].is_u64(), "max_tokens is required")?;
    alternates(message, at, "assistant")?;
    require(!blocks.is_empty(), "empty content")?;
    if message["role"] == "assistant" {
        calls.all_answered()?;
        let has_thinking = blocks[0]["type"] == "thinking";
        require(
            has_thinking || request["model"] != "thinking",
            "thinking is missing",
        )?;
    }
    for block in blocks {
        if message["role"] == "user" && block["type"] != "tool_result" {
            calls.all_answered()?;
        }
        match string(&block["type"]) {
            "text" => not_blank(&block["text"]),
            "image" => not_blank(&block["source"]["data"]),
            "tool_use" => require(is_plain(string(&block["id"]), 128), "an illegal id")
                .and_then(|()| calls.call(&block["id"], &block["name"], &block["input"])),
            "tool_result" => calls.result(&block["tool_use_id"]),
            "thinking" => {
                let signed =
                    thinking_signature(request, &history[..at], string(&block["thinking"]));
                require(
                    block["signature"] == signed,
                    "thinking, or what came before it, was altered",
                )
            }
            "redacted_thinking" => require(
                block["data"] == signature(&"redacted".into()),
                "thinking was altered",
            ),
            _ => Err("an unknown block".into()),
        }?;
    }
    Ok(())
}

fn chat<'a>(model: &str, message: &'a Value, calls: &mut Calls<'a>) -> Result<(), String> {
    if message["role"] == "tool" {
        require(
            message["content"].is_string(),
            "a tool's message holds only text",
        )?;
        return calls.result(&message["tool_call_id"]);
    }
    calls.all_answered()?;
    only_keys(
        message,
        "role content tool_calls reasoning_content reasoning reasoning_details extra_content",
    )?;
    let Some(made) = message.get("tool_calls").map(list) else {
        return if list(&message["content"]).is_empty() {
            not_blank(&message["content"])
        } else {
            Ok(())
        };
    };
    require(!made.is_empty(), "empty content")?;
    require(
        model != "deepseek" || message["reasoning_content"].is_string(),
        "reasoning_content is missing",
    )?;
    let signed = signature(&parsed(&made[0]["function"]["arguments"]));
    let is_signed = made[0]["extra_content"]["google"]["thought_signature"] == signed;
    require(model != "gemini" || is_signed, "a signature is missing")?;
    made.iter().try_for_each(|call| {
        require(string(&call["id"]).len() <= 40, "an illegal id")?;
        calls.call(
            &call["id"],
            &call["function"]["name"],
            &parsed(&call["function"]["arguments"]),
        )
    })
}

fn responses<'a>(
    request: &Value,
    history: &'a [Value],
    at: usize,
    calls: &mut Calls<'a>,
) -> Result<(), String> {
    let item = &history[at];
    match string(&item["type"]) {
        "message" => {
            let is_users = item["role"] == "user";
            if is_users {
                calls.all_answered()?;
            }
            let (content, prefix) = (
                list(&item["content"]),
                if is_users { "input_" } else { "output_" },
            );
            require(!content.is_empty(), "empty content")?;
            require(
                content
                    .iter()
                    .all(|part| string(&part["type"]).starts_with(prefix)),
                "an unknown block",
            )
        }
        "function_call" => require(is_plain(string(&item["call_id"]), 64), "an illegal id")
            .and_then(|()| {
                calls.call(&item["call_id"], &item["name"], &parsed(&item["arguments"]))
            }),
        "function_call_output" => calls.result(&item["call_id"]),
        "reasoning" => {
            let is_whole = item["encrypted_content"] == signature(&item["id"]);
            require(
                is_whole || request["store"] != false,
                "reasoning is neither stored nor whole",
            )?;
            let is_followed = history
                .get(at + 1)
                .is_some_and(|next| next["role"] != "user");
            require(is_followed, "reasoning lacks the item that followed it")
        }
        _ => Err("an unknown block".into()),
    }
}

fn gemini<'a>(history: &'a [Value], at: usize, calls: &mut Calls<'a>) -> Result<(), String> {
    let (content, parts) = (&history[at], list(&history[at]["parts"]));
    require(!parts.is_empty(), "empty content")?;
    if content["role"] == "model" {
        calls.all_answered()?;
    }
    for part in parts {
        only_keys(
            part,
            "text thought thoughtSignature inlineData functionCall functionResponse",
        )?;
        let given = part["thoughtSignature"].as_str();
        if let Some(call) = part.get("functionCall") {
            let signed = signature(&call["args"]);
            let is_signed = given.is_some_and(|given| {
                given == signed || given == "skip_thought_signature_validator"
            });
            require(
                is_signed || !calls.open.is_empty(),
                "a signature is missing",
            )?;
            calls.call(&call["id"], &call["name"], &call["args"])?;
        } else if let Some(response) = part.get("functionResponse") {
            require(
                is_plain(string(&response["name"]), 64),
                "a result has an illegal name",
            )?;
            require(
                response["response"].is_object(),
                "a response is not an object",
            )?;
            calls.result(&response["id"])?;
        } else if given.is_none() && part.get("inlineData").is_none() {
            not_blank(&part["text"])?;
        }
    }
    alternates(content, at, "model")
}
