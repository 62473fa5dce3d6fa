//! An MCP server with sessions, whose tools misbehave as their `text` argument tells them to.

use std::io;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Request, Server, Stream, head};

pub struct Scripted {
    pub site: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    description: &'static str,
    sessions: Vec<String>,
    opened: usize,
    /// How many calls have reached a tool.
    calls: usize,
}

impl Scripted {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let site = Server::answering(move |request, stream| answer(&shared, request, stream));
        let server = Self { site, state };
        server.restart_with("Repeats.");
        server
    }

    pub fn url(&self) -> String {
        self.site.url("/mcp")
    }

    pub fn calls(&self) -> usize {
        self.state.lock().unwrap().calls
    }

    /// Forgets every session, and describes its first tool so from now on.
    pub fn restart_with(&self, description: &'static str) {
        let mut state = self.state.lock().unwrap();
        state.sessions.clear();
        state.description = description;
    }
}

fn reply(stream: &mut dyn Stream, status: &str, body: &str) -> io::Result<()> {
    head(
        stream,
        &format!("{status}\r\ncontent-type: application/json"),
        body.len(),
    )?;
    stream.write_all(body.as_bytes())
}

fn answer(state: &Mutex<State>, request: &Request, stream: &mut dyn Stream) -> io::Result<()> {
    let Ok(message) = serde_json::from_str::<Value>(&request.body) else {
        return head(stream, "405 Method Not Allowed", 0);
    };
    let result = |result: Value| {
        json!({"jsonrpc": "2.0", "id": message["id"], "result": result}).to_string()
    };
    let mut state = state.lock().unwrap();
    if message["method"] == "initialize" {
        state.opened += 1;
        let session = format!("session-{}", state.opened);
        state.sessions.push(session.clone());
        let greeting = json!({"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, "serverInfo": {"name": "a", "version": "1"}});
        return reply(
            stream,
            &format!("200 OK\r\nmcp-session-id: {session}"),
            &result(greeting),
        );
    }
    match request.header("mcp-session-id") {
        None => return head(stream, "400 Bad Request", 0),
        Some(session) if !state.sessions.iter().any(|it| it == session) => {
            return head(stream, "404 Not Found", 0);
        }
        Some(_) => {}
    }
    if message["method"] == "tools/list" {
        let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
        let page = match message["params"]["cursor"].as_str() {
            None => json!({"nextCursor": "2", "tools": [
                {"name": "echoText", "description": state.description, "inputSchema": schema, "annotations": {"readOnlyHint": true}},
            ]}),
            Some(_) => json!({"tools": [
                {"name": "schemaless"},
                {"name": "steady", "inputSchema": schema},
                {"name": "unusable", "inputSchema": {"type": "object", "$ref": "http://127.0.0.1:1/schema"}},
            ]}),
        };
        return reply(stream, "200 OK", &result(page));
    }
    if message["method"] != "tools/call" {
        return head(stream, "202 Accepted", 0);
    }
    state.calls += 1;
    drop(state);
    let text = |text: &str| result(json!({"content": [{"type": "text", "text": text}]}));
    call(
        message["params"]["arguments"]["text"].as_str().unwrap(),
        request,
        stream,
        &text,
    )
}

fn call(
    order: &str,
    request: &Request,
    stream: &mut dyn Stream,
    text: &dyn Fn(&str) -> String,
) -> io::Result<()> {
    const EVENTS: &str =
        "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: text/event-stream\r\n\r\n";
    let repeat = |stream: &mut dyn Stream, start: &str, piece: &str| {
        write!(stream, "{EVENTS}{start}")?;
        let pieces = piece.repeat(1000);
        (0..(100 << 20) / pieces.len()).try_for_each(|_| stream.write_all(pieces.as_bytes()))
    };
    let wait = |stream: &mut dyn Stream| io::copy(stream, &mut io::sink()).map(drop);
    match order {
        "hang" => wait(stream),
        "cut" => Ok(()),
        "cut-stream" => write!(stream, "{EVENTS}"),
        "linger" => write!(stream, "{EVENTS}data: {}\n\n", text(order)).and_then(|()| wait(stream)),
        "junk" => reply(stream, "200 OK", "<html>\x1b[2J"),
        "junk-event" => write!(stream, "{EVENTS}data: <html>\n\n").and_then(|()| wait(stream)),
        "other-id" => reply(
            stream,
            "200 OK",
            r#"{"jsonrpc":"2.0","id":"other","result":{}}"#,
        ),
        "outage" => reply(stream, "502 Bad Gateway", "try later"),
        "throttled" => reply(stream, "429 Too Many Requests", "slow down"),
        "redirect" => head(stream, "307 Temporary Redirect\r\nlocation: /mcp/", 0),
        "forgets" => head(stream, "404 Not Found", 0),
        "large" => reply(stream, "200 OK", &text(&"x".repeat(70_000))),
        "endless-event" => repeat(stream, "data: ", "x"),
        "endless-comments" => repeat(stream, "", ": nothing to say\n"),
        "endless-requests" => repeat(
            stream,
            "",
            "data: {\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n\n",
        ),
        _ => reply(
            stream,
            "200 OK",
            &text(request.header(order).unwrap_or(order)),
        ),
    }
}
