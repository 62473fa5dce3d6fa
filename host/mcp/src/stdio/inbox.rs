//! Reads each line of input as a message, or as the error to answer it with.
//!
//! However long a line is, only a bounded part of it is held in memory.

use std::io;

use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequest, CallToolRequestMethod, CallToolRequestParams, ClientJsonRpcMessage,
    ClientRequest, JsonObject, JsonRpcMessage, JsonRpcVersion2_0, RequestId, RequestMetaObject,
};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use toolcell_core::json::{self, MAX_ARGUMENT_BYTES, MAX_DEPTH};
use toolcell_core::text::without_bom;

use super::streams::Reader;
use crate::outline::Outline;
use crate::{batch, dense};

/// The longest line. It is well above the limit on arguments, so that arguments just past that
/// limit get a tool error, which a model sees.
pub(super) const MAX_LINE_BYTES: usize = 2 * MAX_ARGUMENT_BYTES;
const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Received {
    pub(super) message: ClientJsonRpcMessage,
    /// About how many bytes the message takes in memory.
    pub(super) weight: usize,
}

/// Why a line is not a message, and the id of the request that it seems to be.
pub(super) struct Refusal {
    pub(super) error: Box<ErrorData>,
    pub(super) id: Option<RequestId>,
}

pub(super) enum Line {
    One(Box<Result<Received, Refusal>>),
    Batch(Vec<Result<Received, Refusal>>),
}

impl From<Result<Received, Refusal>> for Line {
    fn from(message: Result<Received, Refusal>) -> Self {
        Self::One(Box::new(message))
    }
}

pub(super) struct Inbox {
    reader: BufReader<Reader>,
    line: Vec<u8>,
    /// The outline of the current line, once the line has outgrown the limit.
    oversized: Option<Outline>,
}

impl Inbox {
    pub(super) fn new(reader: Reader) -> Self {
        Self {
            reader: BufReader::with_capacity(BUFFER_BYTES, reader),
            line: Vec::new(),
            oversized: None,
        }
    }

    /// The next line, or `None` at the end of input. Dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> io::Result<Option<Line>> {
        loop {
            let room = MAX_LINE_BYTES + 1 - self.line.len();
            (&mut self.reader)
                .take(room as u64)
                .read_until(b'\n', &mut self.line)
                .await?;

            let parsed = if self.line.len() > MAX_LINE_BYTES && !self.line.ends_with(b"\n") {
                self.oversized.get_or_insert_default().feed(&self.line);
                None
            } else if let Some(mut outline) = self.oversized.take() {
                outline.feed(&self.line);
                let problem = format!(
                    "the message is larger than the limit of {} MiB",
                    MAX_LINE_BYTES >> 20
                );
                Some(
                    Err(Refusal {
                        error: ErrorData::invalid_request(problem, None).into(),
                        id: outline.request_id(),
                    })
                    .into(),
                )
            } else if self.line.is_empty() {
                return Ok(None);
            } else {
                let line = without_bom(&self.line).trim_ascii();
                if line.is_empty() {
                    None
                } else {
                    Some(read_batch(line).unwrap_or_else(|| read(line).into()))
                }
            };
            self.line.clear();
            self.line.shrink_to(BUFFER_BYTES);
            if parsed.is_some() {
                return Ok(parsed);
            }
        }
    }
}

/// A `tools/call` request with no unusual member. Parsing it directly is faster than rmcp's parser,
/// which buffers a message and tries each kind in turn.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PlainCall {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    id: RequestId,
    params: PlainParams,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PlainParams {
    name: String,
    arguments: Option<JsonObject>,
    #[serde(rename = "_meta")]
    meta: Option<JsonObject>,
}

/// None if `line` is not a batch, or has a fault that [`read`] will name.
fn read_batch(line: &[u8]) -> Option<Line> {
    if !line.starts_with(b"[") {
        return None;
    }
    dense::count(line).ok()?.split().ok()?;
    Some(match batch::split(line)? {
        Ok(texts) => Line::Batch(texts.iter().map(|text| read(text.as_bytes())).collect()),
        Err(problem) => Err(refuse(line, ErrorData::invalid_request(problem, None))).into(),
    })
}

fn read(line: &[u8]) -> Result<Received, Refusal> {
    let too_dense = |excess: String| {
        refuse(
            line,
            ErrorData::invalid_request(format!("the message holds {excess}"), None),
        )
    };
    let counted = dense::count(line).map_err(too_dense)?;
    let split = counted.split().map_err(too_dense)?;
    let text = split.as_ref().map_or(line, |(rest, _)| rest.as_bytes());
    let mut message = parse(text).map_err(|error| refuse(line, unparsed(&error)))?;
    if let Some((_, arguments)) = split
        && let JsonRpcMessage::Request(request) = &mut message
        && let ClientRequest::CallToolRequest(call) = &mut request.request
    {
        call.params.arguments = Some(arguments);
    }
    Ok(Received {
        message,
        weight: line.len() + counted.values * json::BYTES_PER_VALUE,
    })
}

fn parse(line: &[u8]) -> serde_json::Result<ClientJsonRpcMessage> {
    // The brace keeps out arrays, which serde would take as a struct's fields in order.
    let (Some(b'{'), Ok(call)) = (line.first(), serde_json::from_slice::<PlainCall>(line)) else {
        return serde_json::from_slice(line);
    };
    let mut params = CallToolRequestParams::new(call.params.name);
    params.arguments = call.params.arguments;
    let mut request = CallToolRequest::new(params);
    if let Some(meta) = call.params.meta {
        request.extensions.insert(RequestMetaObject::from(meta));
    }
    Ok(ClientJsonRpcMessage::request(
        ClientRequest::CallToolRequest(request),
        call.id,
    ))
}

fn unparsed(error: &serde_json::Error) -> ErrorData {
    if error.is_data() {
        ErrorData::invalid_request(
            "the line is not one JSON-RPC 2.0 request, notification or response",
            None,
        )
    } else {
        ErrorData::parse_error(format!("the line is not valid JSON: {error}"), None)
    }
}

/// Refuses `line` with `error`, unless it nests too deep, which is then the cause to name.
fn refuse(line: &[u8], mut error: ErrorData) -> Refusal {
    let outline = Outline::of(line);
    // The message and its `params` are two levels around the arguments.
    if outline.deepest() > MAX_DEPTH + 2 {
        error = ErrorData::invalid_request(
            format!("the message nests deeper than the limit of {MAX_DEPTH} levels"),
            None,
        );
    }
    Refusal {
        error: error.into(),
        id: outline.request_id(),
    }
}
