//! A result as it is kept under an idempotency key.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolcell_store::Digest;

use crate::{Content, ErrorKind, Output, ToolError};

const MAX_KEY_BYTES: usize = 256;

#[derive(Serialize, Deserialize)]
struct Kept {
    call: Digest,
    #[serde(default)]
    output: Value,
    content: Option<Vec<Content>>,
}

/// One call's idempotency key, with what tells that call from any other.
pub struct Replay {
    key: String,
    call: Digest,
}

impl Replay {
    pub fn new(key: &str, tool: &str, arguments: &Value) -> Result<Self, ToolError> {
        if key.is_empty() || key.len() > MAX_KEY_BYTES {
            return Err(ToolError::new(
                ErrorKind::InvalidArguments,
                format!("an idempotency key is a string of 1 to {MAX_KEY_BYTES} bytes"),
            ));
        }
        let mut call = json!([tool, arguments]);
        call.sort_all_objects();
        Ok(Self { key: key.to_owned(), call: Digest::of(call.to_string()) })
    }

    pub fn keep(self, output: Output) -> Result<(String, Vec<u8>), ToolError> {
        let (output, content) = match output {
            Output::Json(value) => (value, None),
            Output::Content(parts) => (Value::Null, Some(parts)),
            _ => return Err(ToolError::failed("this kind of result cannot be kept")),
        };
        Ok((
            self.key,
            serde_json::to_vec(&Kept { call: self.call, output, content }).map_err(ToolError::failed)?,
        ))
    }

    pub fn restore(&self, kept: &[u8]) -> Result<Output, ToolError> {
        let kept: Kept = serde_json::from_slice(kept)
            .map_err(|error| ToolError::failed(format!("the kept result is damaged: {error}")))?;
        if kept.call != self.call {
            return Err(ToolError::new(
                ErrorKind::InvalidArguments,
                "this idempotency key was used for a different call",
            )
            .with_hint("use a new key for each call, and the same one only to repeat it"));
        }
        Ok(kept.content.map_or(Output::Json(kept.output), Output::Content))
    }
}
