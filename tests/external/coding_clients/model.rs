//! A model that does one job with a client's tools, and keeps what the client showed it.

use std::io::{self, Write as _};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Request, Server, Stream, head};

/// Far more than a megabyte needs. It ends the job if pages make no progress.
const MAX_PAGES: usize = 200;

/// How a client has its model find and call an MCP server's tools.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Claude Code shows only their names, until the model loads them.
    Search,
    /// Codex has the models that it knows write JavaScript.
    Script,
    /// Codex gives any other model a namespace of functions.
    Function,
}

#[derive(Clone, Default)]
pub struct Seen {
    /// The first request, and the result of looking for tools.
    pub offer: String,
    /// Each page, without its note.
    pub pages: Vec<String>,
    pub edit: String,
    pub denial: String,
}

enum Awaited {
    Prompt,
    Tools,
    Page,
    Edit,
    Denial,
}

pub struct Model {
    pub server: Server,
    job: Arc<Mutex<Job>>,
}

struct Job {
    style: Style,
    awaited: Awaited,
    seen: Seen,
    turn: usize,
}

impl Model {
    /// It reads `big.txt` to its end, edits `note.txt`, and tries to write outside the project.
    pub fn start(style: Style) -> Self {
        let job = Arc::new(Mutex::new(Job {
            style,
            awaited: Awaited::Prompt,
            seen: Seen::default(),
            turn: 0,
        }));
        let shared = job.clone();
        let server = Server::answering(move |request, stream| {
            shared.lock().unwrap().answer(request, stream)
        });
        Self { server, job }
    }

    pub fn seen(&self) -> Seen {
        self.job.lock().unwrap().seen.clone()
    }
}

impl Job {
    fn answer(&mut self, request: &Request, stream: &mut dyn Stream) -> io::Result<()> {
        let route = request.path().split('?').next();
        if !matches!(route, Some("/v1/messages" | "/v1/responses")) {
            return head(stream, "404 Not Found", 0);
        }
        let body: Value = serde_json::from_str(&request.body)?;
        let call = self.next_call(&body);
        self.turn += 1;
        let events = match self.style {
            Style::Search => anthropic_events(&self.id(), call),
            Style::Script | Style::Function => responses_events(&self.id(), call),
        };
        let mut text = Vec::new();
        for event in events {
            let kind = event["type"].as_str().unwrap();
            write!(text, "event: {kind}\ndata: {event}\n\n")?;
        }
        head(
            stream,
            "200 OK\r\ncontent-type: text/event-stream",
            text.len(),
        )?;
        stream.write_all(&text)
    }

    fn id(&self) -> String {
        format!("call_{}", self.turn)
    }

    /// Notes the last call's result, and gives the next call unless the job is done.
    fn next_call(&mut self, request: &Value) -> Option<Value> {
        let result = result_of(&self.id(), request);
        match self.awaited {
            Awaited::Prompt => {
                self.seen.offer = request.to_string();
                self.awaited = Awaited::Tools;
                self.look_for_tools().or_else(|| self.next_call(request))
            }
            Awaited::Tools => {
                self.seen.offer += &result;
                self.awaited = Awaited::Page;
                Some(self.call("read_file", &json!({"path": "big.txt"})))
            }
            Awaited::Page => {
                let (page, next) = split_page(&result);
                self.seen.pages.push(page.to_owned());
                if let Some(next) = next.filter(|_| self.seen.pages.len() < MAX_PAGES) {
                    return Some(self.call("read_file", &next));
                }
                self.awaited = Awaited::Edit;
                let edits = json!([{"old_text": "draft", "new_text": "final"}]);
                Some(self.call("edit_file", &json!({"path": "note.txt", "edits": edits})))
            }
            Awaited::Edit => {
                self.seen.edit = result;
                self.awaited = Awaited::Denial;
                let arguments = json!({"path": "../outside/new.txt", "content": "text"});
                Some(self.call("write_file", &arguments))
            }
            Awaited::Denial => {
                self.seen.denial = result;
                None
            }
        }
    }

    fn look_for_tools(&self) -> Option<Value> {
        match self.style {
            Style::Search => {
                let names =
                    ["read", "edit", "write"].map(|verb| format!("mcp__toolcell__{verb}_file"));
                let query = format!("select:{}", names.join(","));
                Some(json!({"name": "ToolSearch", "input": {"query": query}}))
            }
            Style::Script => Some(script("text(ALL_TOOLS.map(tool => tool.name).join(' '))")),
            Style::Function => None,
        }
    }

    fn call(&self, tool: &str, arguments: &Value) -> Value {
        match self.style {
            Style::Search => json!({"name": format!("mcp__toolcell__{tool}"), "input": arguments}),
            Style::Script => script(&format!(
                "text((await tools.mcp__toolcell__{tool}({arguments})).content[0].text)"
            )),
            Style::Function => json!({
                "type": "function_call",
                "namespace": "mcp__toolcell",
                "name": tool,
                "arguments": arguments.to_string(),
            }),
        }
    }
}

fn script(code: &str) -> Value {
    json!({"type": "custom_tool_call", "name": "exec", "input": code})
}

/// The text that a request gives as the result of a call. Codex puts a part of its own before it.
fn result_of(id: &str, request: &Value) -> String {
    let blocks = items(&request["messages"]).flat_map(|message| items(&message["content"]));
    let mut results = blocks
        .map(|block| (&block["tool_use_id"], &block["content"]))
        .chain(items(&request["input"]).map(|item| (&item["call_id"], &item["output"])));
    let Some((_, result)) = results.rfind(|(call, _)| *call == id) else {
        return String::new();
    };
    let text = items(result)
        .next_back()
        .map_or(result, |part| &part["text"]);
    text.as_str().unwrap_or_default().to_owned()
}

fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}

/// A page's text, and the arguments that its note gives for the next page.
fn split_page(result: &str) -> (&str, Option<Value>) {
    let Some((before, arguments)) = result.rsplit_once(" Continue with ") else {
        return (result, None);
    };
    let (page, place) = before.rsplit_once('[').unwrap();
    let mut next = json!({"path": "big.txt"});
    for argument in arguments.trim_end_matches(".]").split(", ") {
        let (key, value) = argument.split_once('=').unwrap();
        next[key] = match key {
            "digest" => json!(value),
            _ => json!(value.parse::<u64>().unwrap()),
        };
    }
    // The line break before the note on a cut line is not the file's.
    let added = usize::from(place.ends_with("is cut."));
    (&page[..page.len() - added], Some(next))
}

/// Both formats report little usage, so that the client does not stop to summarise.
fn anthropic_events(id: &str, call: Option<Value>) -> Vec<Value> {
    let (block, delta, stop) = match call {
        Some(call) => (
            json!({"type": "tool_use", "id": id, "name": call["name"], "input": {}}),
            json!({"type": "input_json_delta", "partial_json": call["input"].to_string()}),
            "tool_use",
        ),
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": "Done."}),
            "end_turn",
        ),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let message = json!({"id": id, "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn responses_events(id: &str, call: Option<Value>) -> Vec<Value> {
    let item = match call {
        Some(mut call) => {
            call["call_id"] = json!(id);
            call
        }
        None => {
            let content = json!([{"type": "output_text", "text": "Done."}]);
            json!({"type": "message", "role": "assistant", "content": content})
        }
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1, "total_tokens": 2});
    vec![
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}
