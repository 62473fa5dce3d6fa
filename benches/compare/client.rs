//! A light MCP client, since it shares the cores with the server that it measures.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::Result;

/// A call and its right answer, both as functions of the request's id.
#[derive(Clone, Copy)]
pub struct Exchange {
    pub tool: &'static str,
    pub arguments: fn(u64) -> String,
    pub expected_text: fn(u64) -> String,
}

pub struct Client {
    server: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    line: String,
    last_id: u64,
}

#[derive(Deserialize)]
struct Reply<'a> {
    id: u64,
    #[serde(borrow)]
    result: CallResult<'a>,
}

#[derive(Deserialize)]
struct CallResult<'a> {
    #[serde(borrow)]
    content: [Text<'a>; 1],
    #[serde(default, rename = "isError")]
    is_error: bool,
}

#[derive(Deserialize)]
struct Text<'a> {
    #[serde(borrow)]
    text: Cow<'a, str>,
}

impl Client {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let requests = server.stdin.take().ok_or("no stdin")?;
        let replies = BufReader::new(server.stdout.take().ok_or("no stdout")?);
        let mut client = Self { server, requests, replies, line: String::new(), last_id: 0 };

        let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "compare", "version": "1"},
        }});
        client.send(hello.to_string())?;
        let reply: Value = serde_json::from_str(client.receive()?)?;
        if !reply["result"].is_object() {
            return Err(format!("the handshake failed: {reply}").into());
        }
        client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string())?;
        Ok(client)
    }

    /// Keeps `in_flight` calls running for `duration`. Their requests must fit in a pipe together.
    pub fn calls_a_second(
        &mut self,
        exchange: &Exchange,
        in_flight: usize,
        duration: Duration,
    ) -> Result<f64> {
        let (start, first_id) = (Instant::now(), self.last_id);
        let mut unanswered = HashSet::new();
        loop {
            while unanswered.len() < in_flight && start.elapsed() < duration {
                unanswered.insert(self.call(exchange)?);
            }
            if unanswered.is_empty() {
                return Ok((self.last_id - first_id) as f64 / start.elapsed().as_secs_f64());
            }
            let line = self.receive()?;
            let is_right = serde_json::from_str(line).is_ok_and(|Reply { id, result }| {
                unanswered.remove(&id)
                    && !result.is_error
                    && result.content[0].text == (exchange.expected_text)(id)
            });
            if !is_right {
                return Err(format!("wrong reply: {line:?}").into());
            }
        }
    }

    fn call(&mut self, exchange: &Exchange) -> Result<u64> {
        self.last_id += 1;
        let (id, tool, arguments) = (self.last_id, exchange.tool, (exchange.arguments)(self.last_id));
        self.send(format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}}}}"#
        ))?;
        Ok(id)
    }

    /// One write for each message, as real clients do.
    fn send(&mut self, message: String) -> Result<()> {
        Ok(self.requests.write_all((message + "\n").as_bytes())?)
    }

    fn receive(&mut self) -> Result<&str> {
        self.line.clear();
        match self.replies.read_line(&mut self.line)? {
            0 => Err("the server hung up".into()),
            _ => Ok(&self.line),
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
