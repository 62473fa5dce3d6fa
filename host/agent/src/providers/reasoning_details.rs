//! Puts together the `reasoning_details` that gateways add to a Chat Completions stream.
//!
//! A signature covers a whole block of reasoning, so the block has to go back in one piece.

use serde_json::Value;

use super::json::string;
use super::wire::Draft;

/// The members that come in pieces. Encrypted `data` comes whole.
const STREAMED: [&str; 2] = ["text", "summary"];

/// Adds `piece` to the last block if it continues that, and otherwise as a block of its own.
pub fn add(blocks: &mut Vec<Value>, piece: &Value, reply: &mut Draft) {
    let Some(members) = piece.as_object() else {
        return;
    };
    let Some(Value::Object(block)) = blocks.last_mut().filter(|last| continues(last, piece)) else {
        blocks.extend(reply.may_keep(piece).then(|| piece.clone()));
        return;
    };
    for (key, value) in members {
        match block.get_mut(key) {
            Some(Value::String(text)) if STREAMED.contains(&key.as_str()) => *text += string(value),
            Some(known) if !is_blank(known) || is_blank(value) => {}
            _ if reply.may_keep(value) => drop(block.insert(key.clone(), value.clone())),
            _ => return,
        }
    }
}

fn continues(block: &Value, piece: &Value) -> bool {
    let agrees =
        |key: &str| is_blank(&block[key]) || is_blank(&piece[key]) || block[key] == piece[key];
    // A signature ends its block, and a gateway may give the next block the same index.
    let follows_signature = !is_blank(&block["signature"])
        && is_blank(&piece["signature"])
        && !is_blank(&piece["text"]);
    ["type", "index", "id", "signature"].into_iter().all(agrees)
        && is_blank(&piece["data"])
        && !follows_signature
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value == ""
}
