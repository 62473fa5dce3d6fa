//! Turns a conversation's history into one that a provider accepts, even if another provider wrote
//! it.
//!
//! The conversation itself is never changed.

use sha2::{Digest, Sha256};
use toolcell_core::Content;

use crate::{Message, Part, Role, ToolResult};

/// The history to send to `provider`. In it roles alternate, results come first in their message,
/// and no text is blank. Once a reply has followed a message, that message is always sent in the
/// same form, because providers bind reasoning to all that came before it.
pub fn replay(messages: &[Message], provider: &str, takes_id: fn(&str) -> bool) -> Vec<Message> {
    let mut replayed: Vec<Message> = Vec::new();
    for message in messages {
        let mut parts = message.parts.clone();
        parts.retain(|part| match part {
            Part::Text { text } => !text.trim().is_empty(),
            Part::Reasoning(reasoning) => {
                reasoning.provider == provider && reasoning.data.is_object()
            }
            Part::Image { .. } => message.role == Role::User,
            _ => true,
        });
        if parts.iter().all(|part| matches!(part, Part::Reasoning(_))) {
            continue;
        }
        for part in &mut parts {
            let (id, name) = match part {
                Part::ToolRequest(request) => (&mut request.id, &mut request.name),
                Part::ToolResult(result) => (&mut result.id, &mut result.name),
                _ => continue,
            };
            *name = legal_name(name);
            if !takes_id(id) {
                *id = format!("call_{}", hex::encode(&Sha256::digest(id.as_bytes())[..12]));
            }
        }
        match replayed.last_mut() {
            Some(last) if last.role == message.role => last.parts.extend(parts),
            _ => replayed.push(Message::new(message.role, parts)),
        }
    }
    for message in &mut replayed {
        message
            .parts
            .sort_by_key(|part| !matches!(part, Part::ToolResult(_)));
    }
    replayed
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

pub fn is_plain_id(id: &str) -> bool {
    (1..=64).contains(&id.len()) && id.chars().all(is_plain)
}

fn legal_name(name: &str) -> String {
    let prefix = (!name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')).then_some('_');
    prefix
        .into_iter()
        .chain(name.chars().map(|c| if is_plain(c) { c } else { '_' }))
        .take(64)
        .collect()
}

/// A result's text, for a provider that takes its images elsewhere.
pub fn text_of(result: &ToolResult) -> String {
    let lines = result.content.iter().map(|content| match content {
        Content::Text { text } => text,
        _ => "[an image, which follows the results]",
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// A result's content, as the parts of a message.
pub fn parts_of(result: &ToolResult) -> impl Iterator<Item = Part> {
    result
        .content
        .iter()
        .cloned()
        .filter_map(|content| match content {
            Content::Text { text } => Some(Part::Text { text }),
            Content::Image { data, mime_type } => Some(Part::Image { data, mime_type }),
            _ => None,
        })
}

pub fn images_of(result: &ToolResult) -> impl Iterator<Item = Part> {
    parts_of(result).filter(|part| matches!(part, Part::Image { .. }))
}

/// Splits a user's message into its leading results and its other parts.
pub fn split_results(message: &Message) -> (Vec<&ToolResult>, &[Part]) {
    let results: Vec<_> = (message.parts.iter())
        .map_while(|part| {
            if let Part::ToolResult(result) = part {
                Some(result)
            } else {
                None
            }
        })
        .collect();
    let rest = &message.parts[results.len()..];
    (results, rest)
}
