//! A client from before 2026 over HTTP, which can send each of its messages to any replica.

use std::io::{BufRead, BufReader, Lines};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::HttpServer;

#[derive(Clone)]
pub struct OlderClient {
    pub token: String,
    /// The `Mcp-Session-Id` that it sends, if that is not empty.
    pub label: String,
    /// The result of `initialize`.
    pub greeting: Value,
}

/// The messages in a response, as they come.
pub struct Messages(Lines<BufReader<TcpStream>>);

impl Iterator for Messages {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        self.0.find_map(|line| {
            let line = line.unwrap();
            let text = line.trim_start_matches("data: ");
            text.starts_with(['{', '['])
                .then(|| serde_json::from_str(text).unwrap())
        })
    }
}

impl Messages {
    /// The result in the next message, with which the response has to end.
    #[track_caller]
    pub fn result(mut self) -> Value {
        let mut reply = self.next().unwrap();
        assert!(reply["result"].is_object(), "{reply:#}");
        assert_eq!(self.next(), None);
        reply["result"].take()
    }
}

impl OlderClient {
    #[track_caller]
    pub fn connect(server: &HttpServer, token: &str, capabilities: Value) -> Self {
        let hello = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": capabilities,
            "clientInfo": {"name": "tests", "version": "1"},
        });
        let headers = format!("authorization: Bearer {token}\r\n");
        let (_, reply) = server.post(&headers, "initialize", hello);
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        let mut lines = head.lines();
        let label = lines.find_map(|line| line.strip_prefix("mcp-session-id: "));
        Self {
            token: token.into(),
            label: label.expect(&reply).into(),
            greeting: serde_json::from_str::<Value>(body).unwrap()["result"].take(),
        }
    }

    pub fn headers(&self) -> String {
        let token = format!("authorization: Bearer {}\r\n", self.token);
        match &*self.label {
            "" => token,
            label => format!("{token}mcp-session-id: {label}\r\n"),
        }
    }

    pub fn start(&self, server: &HttpServer, message: &Value) -> Messages {
        let socket = server.open("POST /mcp", &self.headers(), &message.to_string());
        Messages(BufReader::new(socket).lines())
    }

    pub fn start_call(
        &self,
        server: &HttpServer,
        id: u64,
        tool: &str,
        arguments: Value,
    ) -> Messages {
        let params = json!({"name": tool, "arguments": arguments});
        let call = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        self.start(server, &call)
    }

    fn status(&self, server: &HttpServer, message: Value) -> u16 {
        server
            .send("POST /mcp", &self.headers(), &message.to_string())
            .0
    }

    /// Gives the status.
    pub fn cancel(&self, server: &HttpServer, id: u64) -> u16 {
        let params = json!({"requestId": id});
        let notice =
            json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
        self.status(server, notice)
    }

    /// Gives the status.
    #[track_caller]
    pub fn answer(&self, server: &HttpServer, question: &Value, allow: bool) -> u16 {
        assert_eq!(question["method"], "elicitation/create", "{question:#}");
        let result = json!({"action": "accept", "content": {"allow": allow}});
        self.status(
            server,
            json!({"jsonrpc": "2.0", "id": question["id"], "result": result}),
        )
    }
}
