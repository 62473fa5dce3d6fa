//! Puts together the tool calls of a Chat Completions stream from their fragments.
//!
//! Servers may leave out or reuse the index, repeat the id or the name in each fragment, and send
//! all of the arguments so far in place of the next piece.

use serde::de::IgnoredAny;
use serde_json::Value;

use super::json::{json_text, string};

/// One entry of a delta's `tool_calls`.
pub struct Fragment {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    signature: Option<Value>,
}

impl Fragment {
    pub fn new(delta: &Value, signature: Option<Value>) -> Self {
        Self {
            index: delta["index"].as_u64(),
            id: string(&delta["id"]).into(),
            name: string(&delta["function"]["name"]).into(),
            arguments: json_text(&delta["function"]["arguments"]),
            signature,
        }
    }
}

#[derive(Default)]
pub struct Call {
    index: Option<u64>,
    pub id: String,
    pub name: String,
    /// The pieces of the arguments, end to end.
    joined: String,
    /// The same, except that a piece which repeats all that came before it has replaced that.
    restated: String,
    pub signature: Option<Value>,
}

impl Call {
    /// The arguments' text. The API's own reading of the pieces wins whenever it makes sense.
    pub fn arguments(&self) -> &str {
        if self.joined == self.restated || is_json(&self.joined) {
            &self.joined
        } else {
            &self.restated
        }
    }

    pub fn is_whole(&self) -> bool {
        !self.name.is_empty() && is_json(self.arguments())
    }

    pub fn is_blank(&self) -> bool {
        self.id.is_empty() && self.name.is_empty() && self.joined.is_empty()
    }

    fn is_continued_by(&self, next: &Fragment) -> bool {
        if !self.id.is_empty() && !next.id.is_empty() && self.id != next.id {
            return false;
        } else if self.name.is_empty() || next.name.is_empty() {
            return true;
        }
        let is_repeat = self.name == next.name && self.restated == next.arguments;
        let begins_another =
            || next.arguments.starts_with('{') && self.restated.ends_with('}') && self.is_whole();
        (next.index.is_some() || !next.id.is_empty()) && (is_repeat || !begins_another())
    }

    fn extend(&mut self, next: Fragment) {
        if self.id.is_empty() {
            self.id = next.id;
        }
        if self.name != next.name {
            self.name += &next.name;
        }
        if next.arguments.starts_with(&self.restated) {
            self.restated.clear();
        }
        self.restated += &next.arguments;
        self.joined += &next.arguments;
        self.signature = next.signature.or(self.signature.take());
    }
}

/// Adds `next` to the call that it continues, or begins a call with it.
pub fn add(calls: &mut Vec<Call>, next: Fragment) {
    let is_in_place = |call: &Call| next.index.is_none() || call.index == next.index;
    let has_its_id = |call: &Call| !next.id.is_empty() && call.id == next.id;
    let found = (calls.iter())
        .rposition(|call| is_in_place(call) && has_its_id(call))
        .or_else(|| calls.iter().rposition(is_in_place))
        // With no name it cannot begin a call, so its id counts for more than its new index.
        .or_else(|| {
            calls
                .iter()
                .rposition(|call| next.name.is_empty() && has_its_id(call))
        });
    match found.filter(|&at| calls[at].is_continued_by(&next)) {
        Some(at) => calls[at].extend(next),
        None => {
            let mut call = Call {
                index: next.index,
                ..Call::default()
            };
            call.extend(next);
            calls.push(call);
        }
    }
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}
